//! Custom resources, on an API server with no nodes. A service of no replicas is ready there.

mod on_kube {
    use std::sync::Arc;

    use serde_json::{Value, json};
    use soloist_tests::{Crowd, Member, Scene, Service, Store, wait_long};

    struct Desk {
        scene: Scene,
        server: Arc<Service>,
    }

    fn idle(version: u32) -> Value {
        json!({"image": format!("example/app:{version}"), "replicas": 0, "ports": [80]})
    }

    impl Desk {
        fn new() -> Self {
            let server = Service::start(Store::Kube);
            Self { scene: Scene::on(server.clone()), server }
        }

        fn agent(&self, id: &str, flags: &str) -> Member {
            self.scene
                .start(id, &mut self.scene.soloist(id, &format!("agent --watch-crds {flags}")))
        }

        fn try_apply(&self, kind: &str, metadata: Value, spec: Value) -> Result<String, String> {
            let resource = json!({"apiVersion": "soloist.dev/v1alpha1", "kind": format!("Workload{kind}"), "metadata": metadata, "spec": spec});
            std::fs::write(self.server.path("resource.json"), resource.to_string()).unwrap();
            self.server.try_admin("apply --filename resource.json")
        }

        fn apply(&self, kind: &str, name: &str, spec: Value) {
            self.try_apply(kind, json!({"name": name}), spec).unwrap();
        }

        /// Waits until the latest generation's condition has this reason, and gives its message.
        #[track_caller]
        fn until(&self, resource: &str, reason: &str) -> String {
            let mut found = Value::Null;
            wait_long(&format!("{resource} to be {reason}"), || {
                found = serde_json::from_str(
                    &self.server.admin(&format!("get {resource} --output json")),
                )
                .unwrap();
                found["status"]["conditions"][0]["reason"] == reason
                    && found["status"]["observedGeneration"] == found["metadata"]["generation"]
            });
            found["status"]["conditions"][0]["message"].as_str().unwrap().to_owned()
        }

        /// Each Deployment as `NAMESPACE/NAME=IMAGE`.
        fn deployments(&self) -> String {
            let each =
                "{.metadata.namespace}/{.metadata.name}={.spec.template.spec.containers[0].image},";
            self.server.admin(&format!("get deployments --all-namespaces --output jsonpath={{range.items[*]}}{each}{{end}}")).replace("example/app:", "")
        }

        #[track_caller]
        fn until_deployed(&self, expected: &str) {
            wait_long(expected, || self.deployments() == expected);
        }
    }

    #[test]
    #[ignore = "needs a server; run `cargo xtask test`"]
    fn resources_are_followed_live_and_after_a_gap_and_a_bad_edit_changes_nothing() {
        let desk = Desk::new();
        let mut leader = desk.agent("a", "");
        desk.scene.until("status", |status| {
            status["warnings"].to_string().contains("soloist crds | kubectl apply")
        });
        desk.server.install_crds(&desk.scene);
        for name in ["edited", "gone", "spoilt"] {
            desk.apply("Service", name, idle(1));
        }
        desk.server.admin("wait --for condition=Ready workloadservices --all --timeout 60s");
        desk.scene.until("status", |status| status["warnings"] == json!([]));
        desk.apply("Service", "spoilt", json!({"image": "example/app:2", "standbys": 1}));
        assert!(
            desk.until("workloadservice/spoilt", "Invalid")
                .starts_with("spec.standbys: needs `command`")
        );
        desk.apply("Persistent", "edited", idle(1));
        assert!(
            desk.until("workloadpersistent/edited", "Invalid")
                .contains("another source has a workload of this name")
        );
        desk.scene.ok("stop default/gone");
        desk.until("workloadservice/gone", "Stopped");
        desk.scene.ok("start default/gone");
        desk.until("workloadservice/gone", "Ready");

        leader.stop();
        desk.apply("Service", "edited", idle(2));
        desk.apply("Service", "new", idle(1));
        desk.server.admin("delete workloadservice gone");
        let _leader = desk.agent("b", "");
        desk.until_deployed("default/edited=2,default/new=1,default/spoilt=1,");
        desk.server.admin("delete deployment spoilt");
        desk.server.admin("delete workloadservice edited");
        desk.until_deployed("default/new=1,default/spoilt=1,");
        desk.until("workloadpersistent/edited", "Ready");
        let events = desk.server.admin("get events --field-selector involvedObject.name=spoilt --output jsonpath={.items[*].reason}");
        assert!(events.ends_with("Ready Invalid"), "{events}");
    }

    #[test]
    #[ignore = "needs a server; run `cargo xtask test`"]
    fn a_resource_gains_none_of_the_agents_rights_and_fails_alone() {
        let desk = Desk::new();
        desk.server.install_crds(&desk.scene);
        let _leader = desk.agent("a", "--allow-service-accounts default/reader,elsewhere/admin");
        let cases = [
            ("resource", json!("exec://")),
            ("resource", json!("docker://example/app")),
            ("namespace", json!("kube-system")),
            ("secrets", json!({"key": {"file": "/etc/hostname"}})),
            ("mounts", json!(["/:/host"])),
            ("ports", json!(["80:80"])),
            (
                "annotations",
                json!(["container.apparmor.security.beta.kubernetes.io/main=unconfined"]),
            ),
            ("serviceAccount", json!("admin")),
            ("dependsOn", json!("kube-system/other")),
        ];
        for (index, (key, value)) in cases.iter().enumerate() {
            let mut spec = json!({"resource": "k8s://example/app", "command": "touch ran"});
            spec[key] = value.clone();
            desk.apply("Process", &format!("p{index}"), spec);
        }
        desk.apply("Service", "good", json!({"image": "example/app:1", "replicas": 0, "serviceAccount": "reader", "pullPolicy": "IfNotPresent"}));
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": {"hostPID": true}}}});
        desk.apply("Batch", "b", json!({"object": job}));
        assert!(
            desk.until("workloadbatch/b", "Invalid")
                .starts_with("spec.object.spec.template.spec.hostPID: ")
        );
        desk.until("workloadservice/good", "Ready");
        for (index, (key, _)) in cases.iter().enumerate() {
            let message = desk.until(&format!("workloadprocess/p{index}"), "Invalid");
            assert!(message.starts_with(&format!("spec.{key}: ")), "{message}");
        }
        assert_eq!(desk.scene.json("status")["workloads"].as_array().unwrap().len(), 1);

        for (spec, complaint) in [
            (json!({}), "spec.image: Required"),
            (json!({"image": "a", "replicas": -1}), "spec.replicas"),
            (json!({"image": "a", "pullPolicy": "often"}), "spec.pullPolicy"),
            (json!({"image": "a", "securityContext": {"privileged": true}}), "unknown field"),
        ] {
            let refusal = desk.try_apply("Service", json!({"name": "refused"}), spec).unwrap_err();
            assert!(refusal.contains(complaint), "{refusal}");
        }
    }

    #[test]
    #[ignore = "needs a server; run `cargo xtask test`"]
    fn groups_and_namespaces_keep_apart_and_what_cannot_be_read_is_spared() {
        let desk = Desk::new();
        desk.server.install_crds(&desk.scene);
        for (namespace, group, version) in [
            ("default", "default", 1),
            ("kube-public", "default", 2),
            ("kube-system", "default", 3),
        ] {
            let metadata = json!({"name": "web", "namespace": namespace, "labels": {"soloist.dev/group": group}});
            desk.try_apply("Service", metadata, idle(version)).unwrap();
        }
        desk.scene.write("soloist.yaml", crate::manifest("service", json!({"web": idle(4)})));
        let flags = "--watch-namespaces default,kube-public";
        let (mut first, _other) =
            (desk.agent("a", flags), desk.agent("eu", "--group eu -f soloist.yaml"));
        let all = "default/eu-web=4,default/web=1,kube-public/web=2,";
        desk.until_deployed(all);
        first.stop();

        desk.server.admin("create clusterrole objects --resource leases,namespaces,deployments,replicasets,services,pods --verb *");
        desk.server.admin("create clusterrolebinding objects --clusterrole objects --user member");
        let kubeconfig = desk.server.kubeconfig(
            &format!("https://127.0.0.1:{}", desk.server.port),
            "ca.crt",
            "member",
        );
        desk.server.admin("delete workloadservice web");
        let _leader = desk.agent("b", &format!("{flags} --kubeconfig {kubeconfig}"));
        desk.scene.until("status --group default", |status| {
            status["warnings"].to_string().contains("grant `list` and `watch`")
        });
        desk.scene.fails("stop default/web --group default", 2, "has no workload");
        assert_eq!(desk.deployments(), all);

        desk.server
            .admin("create clusterrolebinding all --clusterrole cluster-admin --user member");
        desk.until_deployed("default/eu-web=4,kube-public/web=2,");
        desk.until("--namespace kube-public workloadservice/web", "Ready");
        desk.server.admin(
            "--namespace kube-public label workloadservice web --overwrite soloist.dev/group=eu",
        );
        assert!(
            desk.until("--namespace kube-public workloadservice/web", "Invalid")
                .starts_with("its group cannot change")
        );
        assert_eq!(desk.deployments(), "default/eu-web=4,kube-public/web=2,");
    }

    #[test]
    #[ignore = "needs a server; run `cargo xtask test`"]
    fn each_resource_takes_a_few_calls_and_then_none() {
        const COUNT: usize = 200;
        let crowd = Crowd::start(COUNT);
        let calls = crowd.until_ready();
        assert!(calls < COUNT as u64 * 12, "{calls} calls");
        assert_eq!(crowd.writes_while_idle(3), [""; 0]);
    }
}
