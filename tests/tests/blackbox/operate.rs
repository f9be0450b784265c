//! Showing and steering a group from its own members.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use soloist_tests::{Member, Scene, free_port, is_alive, wait_until};

use crate::processes;

const PRIVATE: &str =
    "--private-api-listen 127.0.0.1:0 --private-api-jwt-file keys/private-api.secret";

/// A leader `a` and a standby `b`, with flags of their own.
fn pair(scene: &Scene, configs: Value, flags: [&str; 2]) -> [Member; 2] {
    scene.ok("keys create keys");
    scene.write("soloist.yaml", processes(configs));
    let leader = scene.agent("a", flags[0]);
    leader.until_logged("leading");
    let standby = scene.agent("b", flags[1]);
    standby.until_logged("standing by");
    scene.until("status", |status| status["members"][1]["id"] == "b");
    [leader, standby]
}

#[test]
fn a_standby_forwards_and_status_says_why_each_workload_is_not_running() {
    let scene = Scene::new();
    let configs = json!({
        "broken": {"command": ["/missing"], "restart": "never"},
        "needy": {"command": "sleep 600", "dependsOn": ["broken"]},
        "witness": {"command": "./witness . drain=300"},
    });
    let tls = format!(
        "{PRIVATE} --private-api-cert-file keys/server.crt --private-api-key-file keys/server.key --private-api-ca-cert-file keys/ca.crt"
    );
    let _members = pair(&scene, configs, [&tls, &tls]);
    let first = scene.nth_start(1);

    let status =
        scene.until("status --member b", |status| status["workloads"][0]["phase"] == "failed");
    assert_eq!(
        [&status["group"], &status["id"], &status["role"], &status["leader"]],
        ["default", "b", "standby", "a"]
    );
    assert_eq!((&status["token"], &status["warnings"]), (&json!(first.token), &json!([])));
    assert_eq!(status["members"][1]["version"], env!("CARGO_PKG_VERSION"));
    assert!(status["workloads"][0]["reason"].to_string().contains("was not found"));
    assert_eq!(status["workloads"][1]["reason"], "waiting for \"broken\" to be ready");
    let table = scene.ok("status");
    assert!(
        table.contains("witness   process  running  yes") && !table.contains('\x1b'),
        "{table}"
    );

    assert_eq!(scene.json("restart witness --member b")["restarts"], 1);
    assert!(!is_alive(first.pid));
    let second = scene.nth_start(2);
    assert_eq!(scene.json("start witness --member b")["restarts"], 1, "it was running");
    assert_eq!(scene.json("start broken --member b")["restarts"], 1, "it had finished");
    assert_eq!(scene.json("stop witness --member b")["phase"], "stopped");
    assert!(!is_alive(second.pid));
    scene.fails("stop witnes --member b", 2, "did you mean `witness`?");
    assert!(scene.ok("events --member b").contains("witness: an operator has asked for a stop"));

    scene.fails("step-down --to c --member b", 2, "`c` is not a standby");
    assert_eq!(scene.json("step-down --to b --member b")["leader"], "b");
    assert_eq!(
        scene.json("status --member a")["workloads"][2]["reason"],
        "an operator has stopped it"
    );
    scene.ok("start witness --member a");
    assert_eq!(scene.nth_start(3).leader, "b");
}

#[test]
fn a_named_successor_wins_and_the_dead_are_forgotten() {
    let scene = Scene::new();
    let [_a, mut b] = pair(&scene, json!({}), ["--lease-duration 6s"; 2]);
    let _others = ["c", "d"].map(|id| scene.agent(id, "--lease-duration 6s"));
    scene.until("status", |status| status["members"][3]["id"] == "d");
    for id in ["d", "b", "c", "a"] {
        assert_eq!(scene.json(&format!("step-down --to {id}"))["leader"], id);
    }
    b.kill_with_guard();
    scene.until("status", |status| status["members"][1]["role"] == "silent");
    scene.fails("step-down --to b", 2, "not a standby");
    scene.until("status", |status| status["members"][1]["id"] == "c");
}

#[test]
fn without_the_leader_a_standby_reports_what_the_store_knows_and_names_the_hop() {
    let own_port = format!("127.0.0.1:{}", free_port());
    let secret = "--private-api-jwt-file keys/private-api.secret";
    let cases = [
        ([String::new(), String::new()], "it has no --private-api-jwt-file"),
        ([String::new(), secret.to_owned()], "that has no --private-api-listen"),
        (
            [PRIVATE.to_owned(), "--private-api-jwt-file other.secret".to_owned()],
            "the private API of `a` refused the call: the token is signed with a key",
        ),
        (
            [
                format!("{PRIVATE} --private-api-advertise 127.0.0.1:{}", free_port()),
                secret.to_owned(),
            ],
            "cannot reach the private API of the leader `a`",
        ),
        // A loop.
        (
            [
                format!("{PRIVATE} --private-api-advertise {own_port}"),
                format!("{secret} --private-api-listen {own_port}"),
            ],
            "leads to `b`, which stands by",
        ),
    ];
    for ([leaders, standbys], complaint) in cases {
        let scene = Scene::new();
        scene.write("other.secret", "x".repeat(32));
        let _members = pair(
            &scene,
            json!({"idle": {"command": "sleep 600"}, "off": {"command": "sleep 600"}}),
            [&leaders, &standbys],
        );
        scene.ok("stop off");
        let status = scene.json("status --member b");
        assert_eq!([&status["leader"], &status["members"][0]["role"]], ["a", "leader"]);
        assert_eq!(
            [&status["workloads"][0]["phase"], &status["workloads"][1]["phase"]],
            ["unknown", "stopped"]
        );
        assert!(status["warnings"][0].as_str().unwrap().contains(complaint), "{status}");
        scene.fails("restart idle --member b --timeout 1s", 1, complaint);
    }
}

#[test]
fn run_can_be_steered_from_a_state_directory_of_any_length() {
    let scene = Scene::new();
    let dir = format!("--state-dir {}", "long/".repeat(30));
    let mut member = scene.run("a", &dir, "exec ./witness .");
    scene.nth_start(1);
    let sockets = scene.path(&"long/".repeat(30)).join("sockets/job");
    let socket = sockets.read_dir().unwrap().next().unwrap().unwrap();
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    scene.fails(&format!("logs job {dir}"), 1, "does not apply");
    scene.fails(&format!("reload {dir}"), 1, "does not apply");
    let _other =
        scene.start("other", &mut scene.soloist("other", &format!("run other {dir} -- sleep 600")));
    wait_until("a second group", || {
        scene.ask(&format!("status {dir}")).err.contains("choose one with --group: job, other")
    });
    for (starts, words) in
        [(2, "restart job"), (2, "stop job"), (3, "start job"), (4, "step-down --group job")]
    {
        scene.ok(&format!("{words} {dir}"));
        scene.nth_start(starts);
    }
    member.stop();
    assert_eq!((scene.starts().len(), sockets.read_dir().unwrap().count()), (4, 0));
}

#[test]
fn fifty_calls_at_once_on_a_crashing_workload_never_give_two_copies() {
    let scene = Scene::new();
    // Its shell crashes, and leaves a copy that is slow to go.
    let config = json!({"command": "./witness . drain=40 & sleep 0.05; exit 1", "backoff": {"initial": "1ms", "max": "1ms"}});
    let _members = pair(&scene, json!({"crash": config}), [PRIVATE; 2]);
    scene.nth_start(2);
    std::thread::scope(|threads| {
        for (verb, member) in
            ["restart", "stop", "start"].iter().cycle().zip(["a", "b"].iter().cycle()).take(50)
        {
            let scene = &scene;
            threads
                .spawn(move || scene.ok(&format!("{verb} crash --member {member} --timeout 45s")));
        }
    });
    let is_stopped = scene.json("status")["workloads"][0]["stoppedByOperator"].clone();
    scene.ok("step-down");
    let status = scene.json("status");
    assert_eq!(
        (&status["leader"], &status["workloads"][0]["stoppedByOperator"]),
        (&json!("b"), &is_stopped),
        "the store agrees"
    );
    scene.ok("stop crash");
    assert!(scene.starts().iter().all(|start| !is_alive(start.pid)));
}

#[test]
fn logs_and_events_are_followed_across_failovers() {
    let scene = Scene::new();
    let script = r#"trap 'echo "$SOLOIST_LEADER_ID ends"; exit' TERM; printf '%s\n' one two "$SOLOIST_LEADER_ID begins"; sleep 600 & wait"#;
    let [mut a, _b] = pair(&scene, json!({"talk": {"command": script}}), [PRIVATE; 2]);
    wait_until("some output", || scene.ok("logs talk -n 2") == "two\na begins\n");
    let _followers = [("logs", "logs talk -f -n 1 --member b"), ("events", "events -f --json")]
        .map(|(id, words)| scene.start(id, &mut scene.soloist(id, words)));
    scene.lines("logs.out", 1);
    scene.lines("events.out", 1);
    a.stop();
    assert_eq!(scene.lines("logs.out", 5), ["a begins", "a ends", "one", "two", "b begins"]);

    let events = || {
        scene
            .read("events.out")
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .collect::<Vec<_>>()
    };
    let count = |member: &str, kind: &str| {
        events().iter().filter(|event| event["member"] == member && event["kind"] == kind).count()
    };
    wait_until("the new leader's events", || count("b", "workload.started") == 1);
    assert_eq!(
        [count("a", "term.began"), count("a", "term.ended"), count("b", "term.began")],
        [1; 3]
    );
}

#[test]
fn reload_and_log_level_act_on_the_member_that_is_asked() {
    let scene = Scene::new();
    scene.write("b.yaml", "[]");
    let [a, b] =
        pair(&scene, json!({}), [PRIVATE, &format!("{PRIVATE} -f b.yaml --log-level info")]);
    scene.write("b.yaml", "{type: process, name: new, config: {comand: x}}");
    scene.fails("reload --member b", 2, "b.yaml:1:37: config.comand");
    scene.write("b.yaml", processes(json!({"new": {"command": "true"}})));
    assert_eq!(scene.json("reload --member b")["member"], "b");
    scene.until("status", |status| status["warnings"].to_string().contains("configs differ"));

    scene.ok("log-level --grpc trace --member b");
    scene.ok("status --member b");
    b.until_logged("/soloist.v1.Agent/GetStatus");
    assert!(!b.log().contains("eyJ"), "a JWT is in the log");
    scene.ok("log-level OFF --member a");
    scene.ok("step-down");
    assert!(!a.log().contains("the term is over") && !a.log().contains("GetStatus"));
    scene.ok("step-down");
    assert!(scene.ok("events").contains("the term is over"), "events do not depend on the level");
}

#[test]
fn nothing_starts_while_the_record_of_stops_is_damaged() {
    let scene = Scene::new();
    let mut first = scene.run("a", "", "exec ./witness .");
    scene.nth_start(1);
    scene.ok("stop job");
    first.stop();
    for entry in scene.path("state/leases/job/v1/stopped").read_dir().unwrap().flatten() {
        std::fs::write(entry.path(), "garbage").unwrap();
    }
    let _second = scene.run("b", "", "exec ./witness .");
    scene.until("status", |status| {
        status["workloads"][0]["reason"].to_string().contains("repair it or remove it")
    });
    assert_eq!(scene.starts().len(), 1);
    std::fs::remove_dir_all(scene.path("state/leases/job/v1/stopped")).unwrap();
    scene.nth_start(2);
}
