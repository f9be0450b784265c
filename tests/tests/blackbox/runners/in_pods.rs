//! Pods, on a real kubelet.

mod batch;
mod bisect;
mod objects;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};
use soloist_kube_fence::{Error, Fence, Site};
use soloist_lease::{BootTime, Deadline, Group, MemoryStore, TermControl, Token};
use soloist_lease_kube::KubeOptions;
use soloist_runner::{RunSpec, conformance};
use soloist_runner_kube::KubeRunner;
use soloist_tests::{IMAGE, Place, Service, Signal, Store, wait_until};

use super::Stage;
use crate::{manifest, processes};

super::every_runner_tests!(Pods);
super::tests_in!(Pods: running_out_of_memory_is_named);

fn admin(stage: &Stage) -> KubeOptions {
    KubeOptions::default().kubeconfig(stage.ground.path("cluster/admin.kubeconfig"))
}

fn witness(stage: &Stage, version: u32) -> Value {
    stage.config(json!({"command": "exec ./witness . drain=1500", "env": {"VERSION": version}}))
}

fn until_phase(stage: &Stage, leader: &str, phase: &str) -> Value {
    stage.scene.until("status", |status| {
        status["leader"] == leader && status["workloads"][0]["phase"] == phase
    })
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn conforms() {
    let stage = Stage::new(Place::Pods);
    let [runner, another] = [(); 2].map(|()| {
        let options = admin(&stage);
        let connect = move || {
            let options = options.clone();
            async move { Ok(options.client().await.unwrap()) }
        };
        KubeRunner::new(Site::new(connect))
    });
    let (resource, spec) =
        (stage.ground.resource().parse().unwrap(), RunSpec::new(stage.scene.group(), [""; 0]));
    crate::block_on(conformance::check(&runner, Some(&another), &resource, &spec));
    assert_eq!(stage.ground.labelled(&format!("soloist.dev/workload={}", spec.name)), [""; 0]);
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn a_deposed_term_can_neither_change_nor_delete_what_a_newer_one_has_stamped() {
    let stage = Stage::new(Place::Pods);
    crate::block_on(async {
        let api = kube::Api::<ConfigMap>::default_namespaced(admin(&stage).client().await.unwrap());
        let term = |token| {
            TermControl::begin(
                Token::new(token),
                "test",
                Deadline::after(BootTime::now(), Duration::from_secs(3600)),
                Arc::new(MemoryStore::new()),
            )
        };
        let (old, new, name) = (term(1), term(2), stage.scene.group());
        let fence = |group: &str, term: &TermControl| {
            Fence::new(api.clone(), &Group::new(group).unwrap(), term.term())
        };
        let as_created = fence(name, &old)
            .create(serde_json::from_value(json!({"metadata": {"name": name}})).unwrap())
            .await
            .unwrap();
        assert!(matches!(
            fence("another", &new).delete(&as_created, None).await,
            Err(Error::Foreign(_))
        ));
        fence(name, &new).stamp(&as_created).await.unwrap().unwrap();

        assert_eq!(fence(name, &old).delete(&as_created, None).await, Err(Error::TermOver));
        assert_eq!(fence(name, &old).stamp(&as_created).await, Err(Error::TermOver));
        assert!(!old.term().is_active() && api.get(name).await.is_ok());
        fence(name, &new).delete(&as_created, None).await.unwrap();
        assert_eq!(fence(name, &new).list("").await, Ok(Vec::new()));
    });
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn a_pod_is_adopted_through_every_failover_and_replaced_only_when_it_has_ended() {
    let stage = Stage::new(Place::Pods);
    let scene = &stage.scene;
    scene.write("soloist.yaml", processes(json!({"w": witness(&stage, 1)})));
    let mut leader = scene.agent("0", "--lease-duration 5s");
    let copy = scene.nth_start(1);
    for (index, signal) in
        [Signal::SIGTERM, Signal::SIGKILL, Signal::SIGSTOP].into_iter().enumerate()
    {
        let id = (index + 1).to_string();
        let standby = scene.agent(&id, "--lease-duration 5s");
        standby.until_logged("standing by");
        leader.signal(signal);
        standby.until_logged("adopted its Pod");
        if signal == Signal::SIGSTOP {
            leader.thaw();
            leader.until_logged("the term is over");
        }
        until_phase(&stage, &id, "running");
        leader = standby;
    }
    assert_eq!(scene.sightings(), [copy]);

    scene.ok("restart w");
    scene.nth_start(2);
    // A new version, and then a new name and runner, each while nobody leads.
    let changes =
        [json!({"w": witness(&stage, 2)}), json!({"renamed": {"command": "./witness ."}})];
    for (index, configs) in changes.into_iter().enumerate() {
        leader.stop();
        scene.write("soloist.yaml", processes(configs));
        leader = scene.agent("next", "");
        scene.nth_start(3 + index);
    }
    assert_eq!(stage.objects(), [""; 0]);
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn a_pod_that_was_never_adopted_goes_with_its_workload() {
    let stage = Stage::new(Place::Pods);
    let scene = &stage.scene;
    scene.write("soloist.yaml", processes(json!({"w": witness(&stage, 1)})));
    let mut leader = scene.agent("a", "");
    scene.nth_start(1);
    leader.stop();
    let mut waiting = witness(&stage, 1);
    waiting["dependsOn"] = json!(["x"]);
    scene.write(
        "soloist.yaml",
        processes(json!({"w": waiting, "x": {"command": ["/missing"], "restart": "never"}})),
    );
    let _leader = scene.agent("b", "");
    until_phase(&stage, "b", "pending");
    scene.ok("stop w");
    assert_eq!(stage.objects(), [""; 0]);
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn a_leader_in_another_cluster_starts_no_pod_until_a_handover_has_stopped_them() {
    let stage = Stage::new(Place::Pods);
    let (scene, other) = (&stage.scene, Service::start(Store::Kube));
    other.admin("create serviceaccount default");
    scene.write("soloist.yaml", processes(json!({"w": witness(&stage, 1)})));
    let mut here = scene.agent("a", "");
    scene.nth_start(1);
    let kubeconfig =
        other.kubeconfig(&format!("https://127.0.0.1:{}", other.port), "ca.crt", "admin");
    let _there =
        scene.start("b", scene.soloist("b", "agent -f soloist.yaml").env("KUBECONFIG", kubeconfig));
    here.stop();
    scene.until("status", |status| {
        status["workloads"][0]["reason"].to_string().contains("in another cluster")
    });
    assert_eq!(other.admin("get pods --output name"), "");

    let mut here = scene.agent("a", "--on-handover stop");
    scene.until("status", |status| status["members"][0]["id"] == "a");
    scene.ok("step-down --to a");
    until_phase(&stage, "a", "running");
    here.stop();
    assert_eq!((stage.objects().len(), scene.starts().len()), (0, 1));
    wait_until("a Pod in the other cluster", || !other.admin("get pods --output name").is_empty());
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn runs_of_tasks_and_cron_jobs_go_on_through_a_failover_and_their_results_are_kept() {
    let stage = Stage::new(Place::Pods);
    let scene = &stage.scene;
    let config = stage.config(
        json!({"command": "echo $SOLOIST_WORKLOAD >> starts; until [ -e go ]; do sleep 0.1; done"}),
    );
    let mut cron = config.clone();
    cron["schedule"] = json!("0 0 29 2 *");
    scene.write("soloist.yaml", json!([{"type": "cronjob", "name": "cron", "config": cron}, {"type": "task", "name": "once", "config": config}]).to_string());
    let leader = scene.agent("a", "");
    until_phase(&stage, "a", "scheduled");
    scene.ok("trigger cron");
    scene.lines("starts", 2);
    leader.signal(Signal::SIGKILL);
    scene.write("go", "");
    let _leader = scene.agent("b", "");
    let status = scene.until("status", |status| {
        status["leader"] == "b"
            && status["workloads"][0]["phase"] == "scheduled"
            && status["workloads"][1]["phase"] == "succeeded"
    });
    assert_eq!(status["workloads"][0]["details"]["lastResult"]["state"], "succeeded");
    // A cron job removes its Pods after it has shown their results.
    wait_until("the Pods to go", || stage.objects().is_empty());
    assert_eq!(scene.lines("starts", 2).len(), 2);
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn every_field_reaches_the_pod_with_the_least_privileges() {
    let stage = Stage::new(Place::Pods);
    let (scene, ground, name) = (&stage.scene, &stage.ground, stage.scene.group());
    for words in [
        format!("create namespace {name}"),
        format!("-n {name} create serviceaccount agent"),
        format!("-n {name} create configmap settings --from-literal A=a"),
        format!("-n {name} create secret generic login --from-literal B=b"),
        format!(
            "-n {name} create role pods --resource pods --verb get,list,watch,create,patch,delete"
        ),
        format!("-n {name} create role logs --resource pods/log,events --verb get,list"),
        format!("-n {name} create role secrets --resource secrets --verb create,delete"),
        format!(
            "create clusterrole {name} --resource namespaces --resource-name kube-system --verb get"
        ),
        format!(
            "create clusterrolebinding {name} --clusterrole {name} --serviceaccount {name}:agent"
        ),
    ] {
        ground.admin(&words);
    }
    for role in ["pods", "logs", "secrets"] {
        ground.admin(&format!(
            "-n {name} create rolebinding {role} --role {role} --serviceaccount {name}:agent"
        ));
    }
    let admins = std::fs::read_to_string(ground.path("cluster/admin.kubeconfig")).unwrap();
    let admins_token = std::fs::read_to_string(ground.path("cluster/pki/admin.token")).unwrap();
    scene.write(
        "kubeconfig",
        admins
            .replace(admins_token.trim(), &ground.admin(&format!("-n {name} create token agent"))),
    );
    scene.write("key", "k");
    let config = json!({
        "resource": ground.resource(),
        "command": "echo $A $B $(cat /a/A /b/B) $(id -u):$(id -g) $PWD $(cat $_CREDENTIALS); exec sleep 600",
        "namespace": name, "user": "7:8", "workingDir": "/tmp", "secrets": {"key": {"file": "key"}},
        "configMaps": ["settings", "settings:/a"], "secretRefs": ["login", "login:/b"], "imagePullSecrets": ["login"],
        "annotations": {"team": "data"}, "nodeSelector": {"kubernetes.io/hostname": "n1"}, "ports": [8080], "pullPolicy": "never",
        "tolerations": [{"key": "gpu", "operator": "exists", "effect": "NoSchedule"}], "resources": {"requests": {"cpu": "10m"}},
        "sidecars": [{"name": "web", "image": IMAGE, "command": "echo ok > /tmp/ready; exec httpd -f -p $PORT -h /tmp", "env": {"PORT": 8080}}],
        "readiness": {"http": "http://localhost:8080/ready", "interval": "1s"},
    });
    scene.write("soloist.yaml", processes(json!({"w": config})));
    let _leader = scene.start(
        "a",
        scene
            .soloist("a", "agent -f soloist.yaml --service-account agent")
            .env("KUBECONFIG", scene.path("kubeconfig")),
    );
    assert_eq!(scene.lines("a.out", 1), [r#"w | a b ab 7:8 /tmp {"key":"k"}"#]);
    scene.until("status", |status| status["workloads"][0]["healthy"] == true);
    let pod =
        serde_json::from_str::<Value>(&ground.admin(&format!("-n {name} get pods --output json")))
            .unwrap()["items"][0]
            .take();
    let (spec, main) = (&pod["spec"], &pod["spec"]["containers"][0]);
    let seen = json!([
        pod["metadata"]["annotations"]["team"],
        spec["serviceAccountName"],
        spec["tolerations"][0]["operator"],
        spec["imagePullSecrets"][0]["name"],
        main["ports"][0]["containerPort"],
        main["resources"]["requests"]["cpu"]
    ]);
    assert_eq!(seen, json!(["data", "agent", "Exists", "login", 8080, "10m"]));
    assert!(!spec.to_string().contains(&scene.json("status")["token"].to_string()));
    scene.ok("step-down");
    until_phase(&stage, "a", "running");
    scene.ok("stop w");
    assert_eq!(stage.objects(), [""; 0]);
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn a_pod_that_cannot_start_ends_or_says_why() {
    let stage = Stage::new(Place::Pods);
    let cases = [
        (json!({"resource": "k8s://Bad..name"}), "failed", "name is not valid"),
        (json!({"resource": "k8s://127.0.0.1:1/missing"}), "failed", "cannot be pulled"),
        (
            json!({"resource": "k8s://localhost/missing", "pullPolicy": "never"}),
            "failed",
            "does not have the image",
        ),
        (json!({"secretRefs": ["missing"]}), "failed", "secret \\\"missing\\\" not found"),
        (json!({"namespace": "missing"}), "failed", "Kubernetes says"),
        (json!({"nodeSelector": {"no": "such"}}), "pending", "cannot be scheduled"),
        (json!({"configMaps": ["missing:/m"]}), "pending", "configmap \\\"missing\\\" not found"),
    ];
    let configs = cases.iter().enumerate().map(|(index, (config, ..))| {
        let mut config = config.clone();
        config.as_object_mut().unwrap().entry("resource").or_insert(stage.ground.resource().into());
        (format!("t{index}"), config)
    });
    stage.scene.write("soloist.yaml", manifest("task", configs.collect()));
    let mut leader = stage.scene.agent("a", "--on-handover stop");
    for (index, (_, phase, reason)) in cases.iter().enumerate() {
        stage.scene.until("status", |status| {
            status["workloads"][index]["phase"] == *phase
                && status["workloads"][index]["reason"].to_string().contains(reason)
        });
    }
    leader.stop();
    assert_eq!(stage.objects(), [""; 0]);
}

#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn a_drained_task_has_failed_and_one_that_finished_unled_has_succeeded_however_late_that_is_seen() {
    let stage = Stage::new(Place::Pods);
    let (scene, own) =
        (&stage.scene, format!("--selector soloist.dev/group={}", stage.scene.group()));
    let script = "trap 'exit 0' TERM; echo start >> starts; until [ -e go ]; do sleep 0.1; done";
    scene.write(
        "soloist.yaml",
        manifest(
            "task",
            json!({"t": stage.config(json!({"command": script, "timeout": "15s", "retries": 1}))}),
        ),
    );
    let mut leader = scene.agent("a", "");
    scene.lines("starts", 1);
    stage.ground.admin(&format!("delete pods {own} --wait=false"));
    leader.until_logged("its Pod was deleted or evicted");
    scene.lines("starts", 2);
    leader.stop();
    scene.write("go", "");
    // The length of the outage, not a wait for anything.
    std::thread::sleep(Duration::from_secs(15));
    let mut leader = scene.agent("b", "");
    until_phase(&stage, "b", "succeeded");
    assert_eq!(scene.lines("starts", 2).len(), 2);

    std::fs::remove_file(scene.path("go")).unwrap();
    scene.ok("trigger t");
    scene.lines("starts", 3);
    leader.stop();
    scene.agent("c", "").until_logged("adopted its Pod");
}
