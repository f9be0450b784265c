//! The `task` type.

use serde_json::json;
use soloist_tests::{Scene, Signal};

use crate::manifest;

#[test]
fn a_task_succeeds_once_for_each_version_whoever_leads() {
    let scene = Scene::new();
    let write = |folder: &str, word: &str| {
        let task = json!({"type": "task", "name": "migrate", "config": {"command": "echo $word $SOLOIST_LEADER_ID >> ../runs", "input": {"word": word}}});
        let app = json!({"type": "process", "name": "app", "config": {"command": "cd ..; exec ./witness .", "dependsOn": ["migrate"]}});
        scene.write(&format!("{folder}/soloist.yaml"), json!([task, app]).to_string());
    };
    let start = |id: &str, flags: &str| {
        scene.start(id, &mut scene.soloist(id, &format!("agent -f {id}/soloist.yaml {flags}")))
    };
    write("a", "one");
    write("b", "one");
    let mut a = start("a", "");
    scene.nth_start(1);
    assert_eq!(scene.read("runs"), "one a\n");
    write("a", "two");
    scene.lines("runs", 2);
    scene.until("status", |status| status["workloads"][1]["phase"] == "succeeded");

    // Its manifest is stale, and in another folder.
    let _b = start("b", "--grace 3s");
    a.stop();
    assert_eq!(scene.nth_start(2).leader, "b");
    scene.ok("restart migrate");
    scene.until("status", |status| status["workloads"][1]["phase"] == "succeeded");
    assert_eq!(scene.read("runs"), "one a\ntwo a\n");
    scene.ok("trigger migrate");
    assert_eq!(scene.lines("runs", 3)[2], "one b");
    scene.fails("trigger app", 1, "can be triggered");
}

#[test]
fn an_interrupted_task_runs_again_and_a_failing_one_is_retried_and_says_why() {
    let scene = Scene::new();
    let failing =
        r#"echo try >> tries; echo '{"Error": "Quota", "Cause": "the disk is full"}'; exit 4"#;
    let tasks = json!({"failing": {"command": failing, "retries": 1}, "long": {"command": "./witness ."}, "slow": {"command": "sleep 600", "timeout": "100ms"}});
    scene.write("soloist.yaml", manifest("task", tasks));
    let a = scene.agent("a", "");
    let status = scene.until("status", |status| {
        status["workloads"][0]["phase"] == "failed" && status["workloads"][2]["phase"] == "failed"
    });
    assert_eq!(status["workloads"][0]["reason"], "exited with code 4: Quota: the disk is full");
    assert_eq!(
        (&status["workloads"][2]["details"]["error"], scene.read("tries").as_str()),
        (&json!("States.Timeout"), "try\ntry\n")
    );
    scene.fails("trigger long", 1, "it is running");

    // The witness exits with code 0 when it is told to stop, which is no success.
    scene.nth_start(1);
    let _b = scene.agent("b", "");
    a.signal(Signal::SIGTERM);
    assert_eq!(scene.nth_start(2).leader, "b");
}
