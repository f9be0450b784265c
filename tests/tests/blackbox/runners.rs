//! What must hold on every runner, and then what is particular to containers and to Pods.

mod containers;
mod in_cluster;
mod in_pods;
mod registry;

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Value, json};
use soloist_tests::{Answer, Ground, Place, Scene, Signal, is_alive, wait_until};

use crate::processes;

const SECRET: &str = "pl4nted-s3cret";

/// A scene on a ground. The scene goes first.
struct Stage {
    scene: Scene,
    ground: Arc<Ground>,
}

impl Stage {
    fn new(place: Place) -> Self {
        let ground = Ground::shared(place);
        Self { scene: Scene::above(&ground), ground }
    }

    /// These fields, for a workload that runs there with the scene as its working directory.
    fn config(&self, mut fields: Value) -> Value {
        fields["resource"] = self.ground.resource().into();
        if self.ground.place != Place::Exec {
            // The host lends the witness its libraries.
            let folder = self.scene.path("").display().to_string();
            let lent = ["/lib", "/lib64"]
                .into_iter()
                .filter(|folder| std::path::Path::new(folder).exists());
            fields["mounts"] = lent
                .map(|folder| format!("{folder}:{folder}:ro"))
                .chain([format!("{folder}:{folder}")])
                .collect();
            fields["workingDir"] = folder.into();
        }
        fields
    }

    fn task(&self, id: &str, flags: &str, script: &str) -> std::process::Command {
        let mut command = self
            .scene
            .soloist(id, &format!("task run {} --json {flags} -- sh -c", self.ground.resource()));
        command.arg(script);
        command
    }

    /// The group's containers, or Pods and Secrets.
    fn objects(&self) -> Vec<String> {
        self.ground.labelled(&format!("soloist.dev/group={}", self.scene.group()))
    }
}

/// Runs a test of `task run`, and checks that it leaves nothing. They take turns, as their runs look alike.
fn leaving_nothing(place: Place, test: impl FnOnce(&Stage)) {
    static TURN: Mutex<()> = Mutex::new(());
    let stage = Stage::new(place);
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let before = stage.ground.labelled("soloist.dev/workload=task");
    test(&stage);
    assert_eq!(stage.ground.labelled("soloist.dev/workload=task"), before);
}

fn result(answer: &Answer) -> Value {
    serde_json::from_str(&answer.out).unwrap_or_else(|_| panic!("{answer:?}"))
}

fn task_run_keeps_the_contract(place: Place) {
    leaving_nothing(place, |stage| {
        stage.scene.write("secrets.json", json!({"key": SECRET}).to_string());
        let run = |flags: &str, script: &str| {
            Answer::of(&mut stage.task(
                "task",
                &format!("--secrets-file secrets.json {flags}"),
                script,
            ))
        };
        let answer = run(
            r#"--env A=b --input {"n":{"x":[1]},"s":"text"}"#,
            r#"echo "[\"$A$s\", $n, \"$_CREDENTIALS\"]""#,
        );
        let file = result(&answer)["output"][2].clone();
        assert_eq!(
            result(&answer),
            json!({"success": true, "exitCode": 0, "output": ["btext", {"x": [1]}, file], "error": null, "cause": null})
        );
        assert!(answer.code == 0 && !std::path::Path::new(file.as_str().unwrap()).exists());

        let answer = run(
            "",
            r#"echo __FLOE_OUTPUT__; echo '{"Error": "Quota", "Cause": "full"}'; sleep 0.1; echo noise >&2; exit 4"#,
        );
        assert_eq!(
            (answer.code, &result(&answer)["error"], &result(&answer)["cause"]),
            (4, &json!("Quota"), &json!("full"))
        );
        let answer = result(&run("", "cat $_CREDENTIALS; exit 1"));
        assert_eq!(
            [&answer["error"], &answer["cause"]],
            ["States.TaskFailed", r#"{"key":"[secret]"}"#]
        );

        let answer = run("--timeout 3s --grace 1s", "trap '' TERM; sleep 600");
        assert_eq!((answer.code, &result(&answer)["error"]), (124, &json!("States.Timeout")));
        let missing = stage.scene.ask(&format!("task run {} -- /missing", stage.ground.resource()));
        // Podman's init has a code of its own for that.
        assert_eq!(missing.code, if place == Place::Podman { 1 } else { 127 }, "{missing:?}");

        let mut task = stage
            .scene
            .start("task", &mut stage.task("task", "--grace 1h", "echo $$ begun; exec sleep 600"));
        task.until_logged("begun");
        task.signal(Signal::SIGINT);
        assert_eq!(task.exit_code(), 130);
        assert!(
            place != Place::Exec
                || !is_alive(task.log().split(' ').next().unwrap().parse().unwrap())
        );
    });
}

fn a_hundred_tasks_that_exit_at_once_report_their_lines_and_their_code(place: Place) {
    leaving_nothing(place, |stage| {
        std::thread::scope(|threads| {
            for first in 0..10 {
                threads.spawn(move || {
                    for number in (first..100).step_by(10) {
                        let answer = result(&Answer::of(&mut stage.task(
                            "task",
                            "",
                            &format!("echo one; echo {number} two; exit 3"),
                        )));
                        assert_eq!(
                            [&answer["exitCode"], &answer["cause"]],
                            [&json!(3), &json!(format!("one\n{number} two"))]
                        );
                    }
                });
            }
        });
    });
}

fn a_process_is_probed_restarted_and_stopped_and_its_secret_shows_nowhere(place: Place) {
    let stage = Stage::new(place);
    let (scene, ground) = (&stage.scene, &stage.ground);
    scene.write("key", SECRET);
    let probe = |file: &str| json!({"exec": format!("test {file}"), "interval": "1s", "timeout": "10s", "failureThreshold": 1});
    let script = "rm -f ill; cp $_CREDENTIALS seen; echo hello; exec ./witness .";
    let config = json!({"command": script, "secrets": {"key": {"file": "key"}}, "readiness": probe("-e ready"), "liveness": probe("! -e ill -o ! -e seen")});
    scene.write("soloist.yaml", processes(json!({"app": stage.config(config)})));
    let mut agent = scene.agent("a", "--log-level trace");
    let first = scene.nth_start(1);
    assert!(
        scene.read("seen").contains(SECRET)
            && first.leader == "a"
            && scene.json("status")["token"] == first.token
    );
    assert_eq!(
        scene.until("status", |status| status["workloads"][0]["phase"] == "running")["workloads"]
            [0]["healthy"],
        false
    );
    scene.write("ready", "");
    scene.until("status", |status| status["workloads"][0]["healthy"] == true);
    wait_until("its output", || scene.ok("logs app") == "hello\n");

    let described = match place {
        Place::Exec => String::new(),
        Place::Pods => ground.admin("get pods --output yaml"),
        _ => ground.admin(&format!("inspect {}", stage.objects()[0])),
    };
    let command_lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|process| std::fs::read_to_string(process.path().join("cmdline")).ok());
    assert!(
        ![described, command_lines.collect(), scene.ok("status --json"), scene.ok("events")]
            .concat()
            .contains(SECRET)
    );

    std::fs::remove_file(scene.path("seen")).unwrap();
    scene.write("ill", "");
    scene.write("seen", "");
    wait_until("a restart", || {
        scene.json("status")["workloads"][0]["restarts"].as_u64() >= Some(1)
    });
    scene.nth_start(2);
    scene.ok("stop app");
    assert_eq!(stage.objects(), [""; 0]);
    agent.stop();
    assert!(!agent.log().contains(SECRET));
}

fn running_out_of_memory_is_named(place: Place) {
    let stage = Stage::new(place);
    let config = json!({"resource": stage.ground.resource(), "command": ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M"], "resources": {"memory": "32Mi", "cpu": 0.5}});
    stage.scene.write("soloist.yaml", crate::manifest("task", json!({"hog": config})));
    let _agent = stage.scene.agent("a", "");
    let status = stage.scene.until("status", |status| status["workloads"][0]["phase"] == "failed");
    assert!(status["workloads"][0]["reason"].to_string().contains("ran out of memory"), "{status}");
    assert_eq!(stage.objects(), [""; 0]);
}

/// Makes a test in this place of each of these functions in the parent module.
macro_rules! tests_in {
    ($place:ident: $($test:ident)+) => {$(
        #[test]
        #[ignore = "needs an engine or a cluster; run `cargo xtask test`"]
        fn $test() {
            super::$test(soloist_tests::Place::$place);
        }
    )+};
}
use tests_in;

macro_rules! every_runner_tests {
    ($place:ident) => {
        crate::runners::tests_in!($place: task_run_keeps_the_contract a_hundred_tasks_that_exit_at_once_report_their_lines_and_their_code a_process_is_probed_restarted_and_stopped_and_its_secret_shows_nowhere);
    };
}
use every_runner_tests;

mod on_host {
    super::every_runner_tests!(Exec);
}

mod in_docker {
    super::every_runner_tests!(Docker);
    super::tests_in!(Docker: running_out_of_memory_is_named);
}

mod in_podman {
    super::every_runner_tests!(Podman);
    super::tests_in!(Podman: running_out_of_memory_is_named);
}
