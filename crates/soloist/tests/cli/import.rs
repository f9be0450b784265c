//! `soloist import`.

use serde_json::{Value, json};

use crate::{configs, run, soloist};

const HIGHLANDER: &str = include_str!("../../../../examples/import/highlander.yaml");

/// The validated configs, by name, and all that was said of them.
fn import(file: &str) -> (Value, String) {
    let (code, manifest, said) = run("import m.yaml", file, &[("TZ", "UTC")]);
    assert_eq!(code, 0, "{said}");
    let configs = configs(&manifest);
    (
        configs
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| (entry["name"].as_str().unwrap(), entry["config"].clone()))
            .collect(),
        said,
    )
}

fn picked<const N: usize>(config: &Value, keys: [&str; N]) -> Value {
    keys.map(|key| config[key].clone()).to_vec().into()
}

#[test]
fn crontabs_are_imported_with_their_users_and_zones_and_what_is_lost_is_flagged() {
    let crontab = "MAILTO=ops\r\nA='1 '\n# Rotate.\n17 *\t* * *\troot    cd / && run-parts /x\nCRON_TZ=Asia/Tokyo\n@daily root run-parts /y\n@reboot root /z\n";
    let (_, manifest) = soloist("import m.yaml", crontab, &[("TZ", "Europe/Berlin")]);
    assert!(manifest.contains("  # Rotate.\n"));
    let configs = configs(manifest);
    let fields = |index: usize| {
        ["schedule", "timeZone", "user", "command", "env"].map(|key| &configs[index]["config"][key])
    };
    assert_eq!(
        json!(fields(0)),
        json!(["17 * * * *", "Europe/Berlin", "root", "cd / && run-parts /x", {"A": "1 "}])
    );
    assert_eq!(
        json!([&configs[1]["name"], fields(1)[1], &configs[2]]),
        json!(["run-parts-2", "Asia/Tokyo", null])
    );

    let (_, users) =
        soloist("import m.yaml", "# Mac\r@daily backup --full\r@daily /bin/true x\r", &[]);
    assert!(users.contains("\"backup --full\"") && !users.contains("user:"), "{users}");
    assert_eq!(soloist("import m.yaml", "", &[]).0, 2);
    let (code, errors) = soloist("import m.yaml", "0 0 30 2 * true\nnonsense\n* * * * *\n", &[]);
    assert_eq!(
        (code, errors.lines().map(|line| &line[..10]).collect::<Vec<_>>()),
        (2, vec!["m.yaml:1:1", "m.yaml:2:1", "m.yaml:3:1"])
    );
}

#[test]
fn supervisords_programs_keep_their_words_variables_and_policies() {
    assert!(import(include_str!("../../../../examples/import/crontab")).1.contains("MAILTO"));
    let (all, said) = import(include_str!("../../../../examples/import/supervisord.conf"));
    let argv = ["/srv/shop/api", "--listen", "127.0.0.1:9000", "--motd", "open all day"];
    assert_eq!(
        picked(
            &all["api"],
            [
                "command",
                "workingDir",
                "user",
                "restart",
                "stopSignal",
                "gracePeriod",
                "maxRestarts"
            ]
        ),
        json!([argv, "/srv/shop", "www-data", "always", "SIGQUIT", "30s", 3])
    );
    let script = "exec /srv/shop/worker --shard 1 --cache \"${HOME?}\"/cache";
    assert_eq!(
        picked(&all["worker-01"], ["command", "env", "restart"]),
        json!([script, {"LOAD": "50%", "QUEUES": "mail,billing", "REGION": "eu"}, "on-failure"])
    );
    assert!(said.contains("m.yaml:11:1: `stdout_logfile` is left out"), "{said}");

    let (all, said) = import(
        "[include]\nfiles=*.ini\n[program:a b]\nCOMMAND: sh -c \"echo \\$A;\\\"\" ''\n  %(here)s\n[program:off]\ncommand=x\nautostart=no\n",
    );
    assert_eq!(
        (all.as_object().unwrap().len(), &all["a-b"]["command"]),
        (1, &json!(["sh", "-c", "echo \\$A;\"", "", "/HERE"]))
    );
    assert!(said.contains("no file matches") && said.contains("autostart=false"), "{said}");
    for (line, complaint) in [
        ("command=date +%F", "`%`"),
        ("command='a", "not closed"),
        ("user=a", "no `command`"),
        ("nonsense", "no line of"),
        ("command=a\nnumprocs=%(ENV_N)s", "write its value"),
        ("command=a\n[include]\nfiles=%(ENV_DIR)s/*.ini", "write its value"),
    ] {
        let (code, said) = soloist("import m.yaml", format!("[program:a]\n{line}"), &[]);
        assert!(code == 2 && said.contains(complaint), "{said}");
    }
}

#[test]
fn highlanders_workloads_and_settings_carry_over_without_its_password() {
    let (all, said) = import(HIGHLANDER);
    assert_eq!(
        picked(&all["feed"], ["resource", "command", "secretRefs", "restart"]),
        json!([
            "k8s://example/feed:3",
            "set -e\n./prepare\nexec ./feed --region \"$REGION\"",
            ["feed-keys:/etc/secrets/feed-keys"],
            "on-failure"
        ])
    );
    assert_eq!(all["feed"]["sidecars"][0]["command"], json!(["proxy", "--port", "8081"]));
    assert_eq!(
        [&all["feed"]["resources"]["limits"]["memory"], &all["queue"]["volumes"][0]["size"]],
        ["256Mi", "5Gi"]
    );
    assert_eq!(
        [
            &all["admin"]["ports"][0],
            &all["admin"]["readiness"]["http"],
            &all["invoices"]["schedule"]
        ],
        ["80:8080/tcp", "http://localhost:8080/ready", "15 4 * * *"]
    );
    for told in [
        "--lease 'postgres://shop@db.example/shop?sslmode=require' --group shop",
        "`restartPolicy` is left out",
        "`name` is left out",
        "start empty",
    ] {
        assert!(said.contains(told), "{said}");
    }
    assert!(!format!("{:?}", run("import m.yaml", HIGHLANDER, &[])).contains("example-password"));

    let (config, resource) = HIGHLANDER.split_once("---").unwrap();
    let (code, said) = soloist("import m.yaml", config, &[]);
    assert!(code == 2 && said.contains("no file has the WorkloadService default/admin"), "{said}");
    assert_eq!(import(resource).0["admin"], all["admin"]);
}

#[test]
fn supervisords_quirks_are_followed() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(".off.conf"), "[program:off]\ncommand=x\n").unwrap();
    let (all, said) = import(&format!(
        "[supervisord]\nnodaemon=true\ndirectory=/other\n[include]\nfiles={}/*.conf\n[program:a]\ncommand=x\nenvironment=B=b , Q=\"'x'\"\n",
        folder.path().display()
    ));
    assert_eq!(picked(&all["a"], ["workingDir", "env"]), json!(["/HERE", {"B": "b", "Q": "x"}]));
    assert!(all["off"].is_null() && said.contains("nodaemon=true"), "{said}");
}

#[test]
fn highlanders_zeros_and_odd_settings_give_a_command_that_the_agent_takes() {
    let (all, said) = import(
        "tenant: my team
port: ':8080'
terminationGracePeriod: 30000000000
storageType: db
databaseURL: postgres://db/shop?pool_max_conns=5&sslmode=require
workloads:
  processes: [{name: feed, image: feed, maxRestarts: -1}]
  services:
    - {name: dns, image: dns, replicas: 0, healthCheckPath: /, healthCheckPort: 0, ports: [{containerPort: 53, protocol: UDP}]}
",
    );
    assert_eq!(picked(&all["dns"], ["ports", "readiness"]), json!([["53/udp"], null]));
    for told in [
        "--lease 'postgres://db/shop?sslmode=require' --group my-team --observability-listen 0.0.0.0:8080\n",
        "pool_max_conns",
        "add --grace",
        "`replicas: 0` becomes 1",
        "both a path and a port",
    ] {
        assert!(said.contains(told), "{told}: {said}");
    }
}
