//! Probes, metrics and the dashboard.

use serde_json::{Value, json};
use soloist_tests::{Member, Scene, Signal, fetch, free_port, wait_until};

const SECRET: &str = "pl4nted-s3cret";
const MARKUP: &str = "<img src=x onerror=window.broken=1>";

/// A member or a hub, and where it is observed.
struct Watched {
    process: Member,
    url: String,
}

impl Watched {
    fn start(scene: &Scene, id: &str, words: &str) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let process = scene.start(
            id,
            &mut scene.soloist(id, &format!("{words} --observability-listen {address}")),
        );
        let watched = Self { process, url: format!("http://{address}") };
        watched.until("/readyz", 200);
        watched
    }

    fn get(&self, path: &str) -> (u16, String) {
        fetch(&[&format!("{}{path}", self.url)])
    }

    #[track_caller]
    fn until(&self, path: &str, code: u16) {
        wait_until(&format!("{code} at {path}"), || self.get(path).0 == code);
    }

    /// Waits until the first sample that starts like this passes.
    #[track_caller]
    fn until_metric(&self, start: &str, passes: impl Fn(f64) -> bool) {
        wait_until(start, || {
            let (_, metrics) = self.get("/metrics");
            metrics
                .lines()
                .find(|line| line.starts_with(start))
                .is_some_and(|line| passes(line.rsplit(' ').next().unwrap().parse().unwrap()))
        });
    }
}

/// A hub, and then the leader `first` and the standby `second`.
fn fleet(scene: &Scene) -> [Watched; 3] {
    let entry = |workload_type, name, config| json!({"type": workload_type, "name": name, "config": config});
    let workloads = [
        entry("process", "steady", json!({"command": "exec ./witness .", "env": {"KEY": SECRET}})),
        entry("process", "broken", json!({"command": [MARKUP], "maxRestarts": 1})),
        entry(
            "task",
            "telling",
            json!({"command": "echo key=$KEY; false", "env": {"KEY": SECRET}}),
        ),
        entry(
            "cronjob",
            "often",
            json!({"command": "true", "schedule": "* * * * * *", "input": {"OTHER": SECRET}}),
        ),
    ];
    scene.write("soloist.yaml", json!(workloads).to_string());
    scene.write("token", scene.ok("hub token create --group default"));
    let address = format!("127.0.0.1:{}", free_port());
    let hub = Watched::start(scene, "hub", &format!("hub serve --listen {address}"));
    let agent = |id| {
        Watched::start(
            scene,
            id,
            &format!(
                "agent -f soloist.yaml --lease-duration 4s --hub-address http://{address} --token-file token"
            ),
        )
    };
    let first = agent("first");
    first.until("/leader", 200);
    [hub, first, agent("second")]
}

#[test]
fn probes_and_metrics_follow_a_failover() {
    let scene = Scene::new();
    let [hub, first, second] = fleet(&scene);
    assert_eq!(
        ["/livez", "/readyz", "/leader", "/nothing"].map(|path| second.get(path).0),
        [200, 200, 503, 404]
    );
    assert_eq!(fetch(&["--data", "x", &format!("{}/status", first.url)]).0, 405);
    for (watched, sample, value) in [
        (&first, "soloist_leader{group=\"default\"}", 1.0),
        (&second, "soloist_leader{", 0.0),
        (&first, "soloist_standbys{", 1.0),
        (&first, "soloist_hub_connected{", 1.0),
        (
            &first,
            "soloist_workload_phase{group=\"default\",workload=\"broken\",type=\"process\",phase=\"failed\"}",
            1.0,
        ),
        (&first, "soloist_workload_restarts_total{group=\"default\",workload=\"broken\"", 1.0),
        (&second, "soloist_leader_transitions_total{", 0.0),
        (&hub, "soloist_hub_agents{", 2.0),
    ] {
        watched.until_metric(sample, |found| found == value);
    }
    for sample in [
        "soloist_lease_remaining_seconds",
        "soloist_cron_last_success",
        "soloist_store_call_duration_seconds_count",
    ] {
        first.until_metric(sample, |found| found > 0.0);
    }
    for watched in [&hub, &first] {
        wait_until("the task's last line", || watched.get("/status").1.contains("key=$KEY"));
        let told = ["/status", "/metrics", "/dashboard.json?group=default"]
            .map(|path| watched.get(path).1);
        assert!(told[0].contains("steady") && !told.concat().contains(SECRET), "{told:?}");
    }

    first.process.signal(Signal::SIGSTOP);
    second.until("/leader", 200);
    second.until_metric("soloist_leader{", |leads| leads == 1.0);
    first.process.thaw();
    first.until_metric("soloist_leader{", |leads| leads == 0.0);
    first.until_metric("soloist_guard_kills_total", |kills| kills >= 1.0);
    second.until_metric("soloist_leader_transitions_total", |count| count == 1.0);
    hub.until_metric("soloist_hub_leader_transitions_total", |count| count == 1.0);
    assert_eq!(serde_json::from_str::<Value>(&first.get("/status").1).unwrap()["leader"], "second");
    hub.until("/leader?group=default", 200);
    drop([first, second]);
    hub.until_metric("soloist_hub_group_led", |is_led| is_led == 0.0);
    assert_eq!(["/leader", "/readyz"].map(|path| hub.get(path).0), [503, 200]);
}

#[test]
fn it_is_served_with_tls_and_on_a_unix_socket() {
    let scene = Scene::new();
    scene.ok("keys create keys");
    let (port, authority, socket) =
        (free_port(), scene.path("keys/ca.crt"), scene.path("observe.sock"));
    let tls = "--observability-cert-file keys/server.crt --observability-key-file keys/server.key";
    let _members = [
        scene.run("a", &format!("--observability-listen 127.0.0.1:{port} {tls}"), "sleep 600"),
        scene.run("b", "--observability-listen unix:observe.sock", "sleep 600"),
    ];
    for arguments in [
        ["--cacert", authority.to_str().unwrap(), &format!("https://localhost:{port}/readyz")],
        ["--unix-socket", socket.to_str().unwrap(), "http://localhost/readyz"],
    ] {
        wait_until(arguments[2], || fetch(&arguments).0 == 200);
    }
}

mod on_redis {
    use soloist_tests::{Fate, Service, Store};

    use super::*;

    #[test]
    #[ignore = "needs a server; run `cargo xtask test`"]
    fn a_member_without_its_store_is_alive_and_not_ready() {
        let scene = Scene::on(Service::shared(Store::Redis));
        scene.write("soloist.yaml", "workloads: []");
        let link = scene.link();
        let member = Watched::start(
            &scene,
            "a",
            &format!(
                "agent -f soloist.yaml --group {} --lease-duration 3s --lease redis://127.0.0.1:{}",
                scene.group(),
                link.port
            ),
        );
        link.set(|_, _| Fate::Vanish);
        member.until("/readyz", 503);
        member.until_metric(
            &format!("soloist_store_errors_total{{group={:?},operation=\"read\"}}", scene.group()),
            |errors| errors > 0.0,
        );
        assert_eq!(member.get("/livez").0, 200);
        link.heal();
        member.until("/readyz", 200);
    }
}

mod with_promtool {
    use soloist_tests::{Answer, conda_program, repository};

    use super::*;

    #[test]
    #[ignore = "needs promtool; run `cargo xtask test`"]
    fn it_accepts_the_metrics_and_the_rules_which_name_only_metrics_that_exist() {
        let scene = Scene::new();
        let [hub, first, _second] = fleet(&scene);
        first.until_metric("soloist_cron_last_success", |_| true);
        let (rules, scrapes) = (
            repository("deploy/alerts.yaml"),
            [&hub, &first].map(|watched| watched.get("/metrics").1),
        );
        let promtool = || scene.command("promtool", conda_program("promtool"));
        let mut answers =
            vec![Answer::of(promtool().args(["check", "rules", "--lint-fatal"]).arg(&rules))];
        for scrape in &scrapes {
            scene.write("metrics", scrape);
            answers.push(Answer::of(
                promtool()
                    .args(["check", "metrics"])
                    .stdin(std::fs::File::open(scene.path("metrics")).unwrap()),
            ));
        }
        assert!(answers.iter().all(|answer| answer.code == 0), "{answers:?}");
        let rules = std::fs::read_to_string(rules).unwrap();
        for name in rules
            .split(|c: char| c != '_' && !c.is_ascii_alphabetic())
            .filter(|word| word.starts_with("soloist_"))
        {
            assert!(scrapes.concat().contains(&format!("\n{name}{{")), "{name}");
        }
    }
}

mod in_a_browser {
    use soloist_tests::Browser;

    use super::*;

    #[test]
    #[ignore = "needs Chromium; run `cargo xtask test`"]
    fn the_dashboard_follows_the_leader_keeps_markup_as_text_and_says_when_it_is_stale() {
        let scene = Scene::new();
        let browser = Browser::start(&scene);
        let [hub, mut first, mut second] = fleet(&scene);
        browser.open(&hub.url);
        browser.until_shown("tbody", MARKUP);
        browser.evaluate("document.querySelector('tbody a').click()");
        browser.until_shown("#standbys", "1 ready");

        browser.open(&second.url);
        browser.until_shown("#leader", "first");
        browser.evaluate("window.loadedOnce = true");
        first.process.stop();
        browser.until_shown("#leader", "second");
        browser.until_shown(".timeline", "firstsecond");
        browser.until_shown(".problems", MARKUP);
        assert_eq!(
            browser.evaluate("[window.loadedOnce, window.broken, document.images.length]"),
            json!([true, null, 0])
        );
        second.process.stop();
        browser.until_shown("#freshness", "Stale");
    }
}
