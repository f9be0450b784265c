//! Kubernetes objects, without a cluster.

use serde_json::{Value, json};

use crate::{refusal, soloist};

const JOB: &str = "{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {volumes: [{secret: {defaultMode: 0440}}], containers: [{name: c}]}}}}";

#[test]
fn objects_are_rendered_without_a_cluster() {
    let manifest = format!(
        "- {{type: persistent, name: db, config: {{image: a, ports: [1], volumes: [{{name: d, mountPath: /d, size: 1Gi, accessMode: ReadWriteMany}}]}}}}\n\
         - {{type: batch, name: train, config: {{nodes: 3, object: {JOB}}}}}"
    );
    let (code, printed) =
        soloist("render --json --group eu --namespace shop m.yaml", manifest, &[]);
    assert_eq!(code, 0, "{printed}");
    let items = serde_json::from_str::<Value>(&printed).unwrap()["items"].take();
    let names =
        items.as_array().unwrap().iter().map(|item| {
            json!([item["kind"], item["metadata"]["namespace"], item["metadata"]["name"]])
        });
    let expected = [
        ("PersistentVolumeClaim", "d-eu-db-0"),
        ("Service", "eu-db"),
        ("StatefulSet", "eu-db"),
        ("Job", "eu-train"),
    ];
    assert_eq!(names.collect::<Vec<_>>(), expected.map(|(kind, name)| json!([kind, "shop", name])));
    let job = &items[3]["spec"];
    assert_eq!(
        [&job["parallelism"], &job["template"]["spec"]["volumes"][0]["secret"]["defaultMode"]],
        [3, 0o440]
    );
}

#[test]
fn what_kubernetes_objects_cannot_be_is_refused() {
    let train_job = "{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, spec: {runtimeRef: {name: r}, podSpecOverrides: []}}";
    for (workload_type, config, complaint) in [
        ("service", "image: a, standbys: 1".to_owned(), "standbys: needs `command`"),
        ("service", "image: a, leaseDuration: 5s".to_owned(), "no effect without `standbys`"),
        (
            "persistent",
            "image: a, command: b, standbys: 1, volumes: [{name: d, mountPath: /d, size: 1Gi}]"
                .to_owned(),
            "ReadWriteMany",
        ),
        (
            "batch",
            "object: {apiVersion: v1, kind: Pod, spec: {}}".to_owned(),
            "no adapter for v1 Pod",
        ),
        ("batch", format!("object: {JOB}, nodes: 0"), "nodes: a job cannot have 0 nodes"),
        (
            "batch",
            format!("object: {train_job}, labels: {{a: b}}"),
            "labels: a TrainJob of Kubeflow Trainer 2.0 cannot",
        ),
        ("batch", format!("object: {train_job}, env: {{a: b}}"), "under `spec.trainer`"),
    ] {
        let printed = refusal(format!("{{type: {workload_type}, name: w, config: {{{config}}}}}"));
        assert!(printed.contains(complaint), "{printed}");
    }
}

#[test]
fn a_dry_run_of_a_bisection_prints_its_first_job() {
    let (code, printed) = soloist("bisect -f m.yaml --nodes b,a,c --dry-run --json", JOB, &[]);
    assert_eq!(code, 0, "{printed}");
    let spec = serde_json::from_str::<Value>(&printed).unwrap()["items"][0]["spec"].take();
    assert_eq!(
        (&spec["completions"], spec.to_string().matches("metadata.name").count()),
        (&json!(3), 3)
    );
    for (flags, complaint) in [
        ("--nodes a", "needs 2 nodes"),
        ("--nodes a,b --selector c", "cannot be used with"),
        ("--nodes a,b --repeat 0", "--repeat"),
    ] {
        let (code, printed) = soloist(&format!("bisect -f m.yaml --dry-run {flags}"), JOB, &[]);
        assert!(code == 2 && printed.contains(complaint), "{printed}");
    }
}
