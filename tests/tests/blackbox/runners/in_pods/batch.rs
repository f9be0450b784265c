//! Batches as Jobs, under Kubernetes's own controller.

use serde_json::{Value, json};
use soloist_tests::{IMAGE, Place, Signal, wait_long};

use super::{Stage, until_phase};
use crate::manifest;

/// Has the scene as its working directory, and the host's libraries for the witness.
fn write(stage: &Stage, command: &str, more: Value) {
    let scene = stage.scene.path("").display().to_string();
    let folders = ["/lib", "/lib64", &scene]
        .into_iter()
        .filter(|folder| std::path::Path::new(folder).exists())
        .enumerate();
    let volumes: Value = folders
        .clone()
        .map(|(index, path)| json!({"name": format!("v{index}"), "hostPath": {"path": path}}))
        .collect();
    let mounts: Value = folders
        .map(|(index, path)| json!({"name": format!("v{index}"), "mountPath": path}))
        .collect();
    let container =
        json!({"name": "train", "image": IMAGE, "workingDir": scene, "volumeMounts": mounts});
    let mut spec = json!({"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "volumes": volumes, "containers": [container]}}});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let config = json!({"object": {"apiVersion": "batch/v1", "kind": "Job", "spec": spec}, "command": command, "gracePeriod": 5});
    stage.scene.write("soloist.yaml", manifest("batch", json!({"w": config})));
}

fn left(stage: &Stage) -> String {
    stage.ground.admin(&format!(
        "get jobs,pods --selector soloist.dev/group={} --output name",
        stage.scene.group()
    ))
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn it_is_adopted_and_its_next_version_waits_for_its_pods() {
    let stage = Stage::new(Place::Pods);
    let scene = &stage.scene;
    write(&stage, "echo hello from $SOLOIST_WORKLOAD; exec ./witness . drain=2500", json!({}));
    let first = scene.agent("a", "");
    let copy = scene.nth_start(1);
    let second = scene.agent("b", "");
    second.until_logged("standing by");
    first.signal(Signal::SIGKILL);
    until_phase(&stage, "b", "running");
    assert!(scene.ok("logs w").ends_with(" | hello from w\n"));
    write(&stage, "true", json!({"backofLimit": 1}));
    scene.until("status", |status| {
        status["workloads"][0]["reason"].to_string().contains("the earlier version stays")
    });
    assert_eq!(scene.sightings(), [copy]);

    write(&stage, "exec ./witness . drain=2500", json!({}));
    scene.nth_start(2);
    scene.ok("stop w");
    assert_eq!(left(&stage), "");
    scene.ok("start w");
    scene.nth_start(3);
    scene.write("soloist.yaml", "workloads: []");
    wait_long("it to go", || left(&stage).is_empty());
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn it_runs_once_for_each_version_even_if_its_object_goes() {
    let stage = Stage::new(Place::Pods);
    let scene = &stage.scene;
    let until_reason = |leader: &str, reason: &str| {
        scene.until("status", |status| {
            status["leader"] == leader
                && status["workloads"][0]["reason"].to_string().contains(reason)
        })
    };
    write(&stage, "echo good >> runs", json!({"ttlSecondsAfterFinished": 0}));
    let mut leader = scene.agent("a", "");
    until_phase(&stage, "a", "succeeded");
    wait_long("its time to live to end", || left(&stage).is_empty());
    leader.stop();
    leader = scene.agent("b", "");
    until_phase(&stage, "b", "succeeded");
    assert_eq!(scene.read("runs"), "good\n");

    write(&stage, "echo bad >> runs; exit 3", json!({}));
    until_reason("b", "BackoffLimitExceeded");
    leader.stop();
    let _leader = scene.agent("c", "");
    until_phase(&stage, "c", "failed");
    assert_eq!(scene.read("runs"), "good\nbad\n");
    scene.ok("trigger w");
    scene.lines("runs", 3);

    write(&stage, "true", json!({"suspend": true}));
    assert_eq!(until_reason("c", "Suspended")["workloads"][0]["phase"], "pending");
    stage.ground.admin(&format!("delete job {}-w", scene.group()));
    until_reason("c", "deleted before it was seen to end");
    write(&stage, "echo good >> runs", json!({"ttlSecondsAfterFinished": 0}));
    until_phase(&stage, "c", "succeeded");
    assert_eq!((scene.read("runs").as_str(), left(&stage).as_str()), ("good\nbad\nbad\n", ""));
}
