//! The chart, the examples and hot standbys, on a cluster of several nodes.

use serde_json::{Value, json};
use soloist_tests::{Cluster, NodeFault, repository, volume, wait_long};

const LEADING_AGENT: &str = "soloist.dev/agents,soloist.dev/leader";

/// They share one cluster, as starting it takes a while.
#[test]
#[ignore = "needs a cluster; run `cargo xtask test`"]
fn the_chart_runs_the_examples_and_standbys_outlast_a_lost_node() {
    let cluster = Cluster::start(2);
    cluster.kubectl("create namespace soloist");
    cluster.kubectl("label namespace soloist pod-security.kubernetes.io/enforce=restricted");
    cluster.helm("--set leaseDuration=8s");
    let examples = repository("examples/kubernetes").display().to_string();
    cluster.scene.write("ledger/starts", "");
    cluster.apply(&volume("default", "data-ledger-0", &cluster.scene.path("ledger")));
    cluster.kubectl(&format!("apply --filename {examples}"));
    cluster.kubectl(&format!("wait --for condition=Ready --timeout 180s --filename {examples}"));
    wait_long("a run of the cron job", || {
        cluster.kubectl(
            "get workloadcronjob report --output jsonpath={.status.details.lastResult.state}",
        ) == "succeeded"
    });
    cluster.kubectl("delete workloadcronjob/report workloadbatch/train");

    no_failover_or_upgrade_restarts_a_pod(&cluster);
    a_standby_can_do_nothing_else(&cluster);
    cluster.kubectl(&format!("delete --ignore-not-found --filename {examples}"));
    wait_long("their objects to go", || {
        cluster.kubectl(
            "get all,leases,persistentvolumeclaims --selector soloist.dev/group --output name",
        ) == "persistentvolumeclaim/data-ledger-0"
    });

    a_lost_node_moves_the_workload_and_its_endpoint(&cluster);
}

/// Each running Pod of a workload, and how often its command has been restarted.
fn copies(cluster: &Cluster) -> Vec<Value> {
    let pods = cluster
        .pods("soloist.dev/workload")
        .into_iter()
        .filter(|pod| !pod["metadata"]["name"].to_string().contains("report"));
    pods.map(|pod| {
        json!([
            pod["metadata"]["uid"],
            pod["metadata"]["deletionTimestamp"],
            pod["status"]["containerStatuses"][0]["state"]["running"]
        ])
    })
    .collect()
}

fn no_failover_or_upgrade_restarts_a_pod(cluster: &Cluster) {
    let status = || {
        let status = cluster
            .ground
            .try_admin("--namespace soloist exec service/soloist -- soloist status --json");
        serde_json::from_str::<Value>(&status.unwrap_or_default()).unwrap_or_default()
    };
    let until_adopted_after = |token: &Value| {
        wait_long("a new leader to adopt them all", || {
            let status = status();
            let healthy = status["workloads"]
                .as_array()
                .map(|all| all.iter().filter(|workload| workload["healthy"] == true).count());
            status["token"] != *token && healthy == Some(5) && status["warnings"] == json!([])
        });
    };
    wait_long("five Pods to run", || {
        copies(cluster).iter().filter(|copy| copy[2].is_object()).count() == 5
            && copies(cluster).len() == 5
    });
    let (before, token) = (copies(cluster), status()["token"].take());
    cluster.kill_agent(&cluster.pods(LEADING_AGENT)[0]);
    until_adopted_after(&token);

    let token = status()["token"].take();
    cluster.helm("--reuse-values --set image.tag=next");
    wait_long("the old agents to go", || cluster.pods("soloist.dev/agents").len() == 2);
    until_adopted_after(&token);
    assert_eq!(copies(cluster), before);
}

fn a_standby_can_do_nothing_else(cluster: &Cluster) {
    let name =
        |selector: &str| cluster.pods(selector)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let (own, other) = (name("soloist.dev/standbys"), name("app.kubernetes.io/name=web"));
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "default"}});
    cluster.scene.write("lease.json", lease.to_string());
    // kubectl reads before it writes.
    cluster.kubectl(
        "create rolebinding reading --clusterrole view --serviceaccount default:soloist-standby",
    );
    for words in [
        format!("label pod {other} soloist.dev/leader=broker.standbys"),
        format!("label pod {own} --overwrite soloist.dev/leader=default"),
        format!("set image pod/{own} main=example/other"),
        format!("create --filename {}", cluster.scene.path("lease.json").display()),
    ] {
        let refusal = cluster
            .ground
            .try_admin(&format!("--as system:serviceaccount:default:soloist-standby {words}"))
            .unwrap_err();
        assert!(refusal.contains("a standby may"), "{words}: {refusal}");
    }
    cluster.kubectl("delete rolebinding reading");
}

fn a_lost_node_moves_the_workload_and_its_endpoint(cluster: &Cluster) {
    let scene = &cluster.scene;
    cluster.run_witness(json!({}));
    scene.nth_start(1);
    // The copy that takes no lease must have gone before any that does.
    cluster.run_witness(json!({"standbys": 1, "leaseDuration": "6s"}));
    scene.nth_start(2);
    for fault in [NodeFault::Partition, NodeFault::PowerCut] {
        let ((pod, node), earlier) = (cluster.until_standing_by(), scene.starts().len());
        cluster.lose(&node, fault);
        let successor = scene.nth_start(earlier + 1).leader;
        assert_ne!(successor, pod);
        wait_long("the endpoint to move", || cluster.endpoints("witness") == [successor.as_str()]);
        if matches!(fault, NodeFault::Partition) {
            cluster.revive(&node);
        }
    }
    assert!(scene.starts().len() >= 4);
}
