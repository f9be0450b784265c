//! A hub and two members, with each test run in both directions.

use std::process::Stdio;

use serde_json::{Value, json};
use soloist_tests::{Fate, Fleet, Link, Member, Scene, Signal, free_port, wait_until};
use soloist_transport::v1::agent_client::AgentClient;
use soloist_transport::{Address, Remote, message, v1};

use crate::processes;

#[derive(Clone, Copy, PartialEq)]
enum Dialler {
    Agent,
    Hub,
}

/// Each member has its own state directory, so commands find only the hub. All traffic with it
/// goes over TLS through `links`.
struct Site {
    dialler: Dialler,
    hub_port: u16,
    api_ports: [u16; 3],
    links: [Link; 3],
    scene: Scene,
}

const IDS: [&str; 3] = ["a", "b", "c"];

impl Site {
    fn new(dialler: Dialler) -> Self {
        let (scene, hub_port, api_ports) = (Scene::new(), free_port(), IDS.map(|_| free_port()));
        let links =
            api_ports.map(|port| Link::to(if dialler == Dialler::Agent { hub_port } else { port }));
        scene.ok("keys create keys");
        scene.write("token", scene.ok("hub token create --group default"));
        let site = Self { dialler, hub_port, api_ports, links, scene };
        site.list(&[0, 1]);
        site
    }

    fn list(&self, members: &[usize]) {
        let entry = |index: &usize| {
            let mut entry = json!({"address": format!("localhost:{}", self.links[*index].port), "caCertFile": "ca.crt"});
            match index {
                0 => entry["jwtKeyFile"] = json!("jwt.key"),
                _ => {
                    (entry["certFile"], entry["keyFile"]) =
                        (json!("client.crt"), json!("client.key"))
                }
            }
            entry
        };
        self.scene.write(
            "keys/agents.yaml",
            json!({"agents": Value::from_iter(members.iter().map(entry))}).to_string(),
        );
    }

    fn hub(&self) -> Member {
        let flags = match self.dialler {
            Dialler::Agent => format!(
                "--listen 127.0.0.1:{} --tls-cert-file keys/server.crt --tls-key-file keys/server.key",
                self.hub_port
            ),
            Dialler::Hub => "--agents-file keys/agents.yaml".to_owned(),
        };
        let hub = self.scene.start(
            "hub",
            &mut self
                .scene
                .soloist("hub", &format!("hub serve --external-url https://hub.example {flags}")),
        );
        hub.until_logged("the hub is running");
        hub
    }

    fn member(&self, index: usize, flags: &str) -> Member {
        let way = match self.dialler {
            Dialler::Agent => format!(
                "--hub-address https://localhost:{} --hub-ca-cert-file keys/ca.crt --token-file token",
                self.links[index].port
            ),
            Dialler::Hub => format!(
                "--api-listen 127.0.0.1:{} --api-cert-file keys/server.crt --api-key-file keys/server.key --api-jwt-file keys/jwt.pub --api-mtls --api-ca-cert-file keys/ca.crt",
                self.api_ports[index]
            ),
        };
        let (id, lease) = (IDS[index], self.scene.path("lease"));
        let words =
            format!("agent --state-dir {id} --lease file://{} {way} {flags}", lease.display());
        self.scene.start(
            id,
            self.scene
                .soloist(id, &words)
                .env("POD_NAME", format!("pod-{id}"))
                .env("POD_NAMESPACE", "jobs"),
        )
    }

    /// A leader `a` and a standby `b`, which the hub has.
    fn pair(&self, flags: &str) -> [Member; 2] {
        let leader = self.member(0, flags);
        leader.until_logged("leading");
        let standby = self.member(1, flags);
        standby.until_logged("standing by");
        self.until_connected(&["a", "b"]);
        [leader, standby]
    }

    #[track_caller]
    fn until_connected(&self, ids: &[&str]) -> Value {
        self.scene.until("hub agents", |list| {
            list["agents"].as_array().unwrap().iter().map(|agent| &agent["member"]["id"]).eq(ids)
        })
    }

    /// Pushes the witness, which says `word` as it starts, and gives each member's outcome.
    fn push(&self, word: &str) -> Vec<Value> {
        self.scene.write("push.yaml", processes(json!({"w": {"command": format!("echo {word} $SOLOIST_LEADER_ID; exec ./witness .")}})));
        let results = self.scene.json("hub push --group default -f push.yaml --wait");
        results["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| result["outcome"].clone())
            .collect()
    }
}

fn calls_work_on_a_standby_and_across_a_failover(site: &Site) {
    let (scene, _hub) = (&site.scene, site.hub());
    let [a, _b] = site.pair("--accept-config --private-api-listen 127.0.0.1:0 --private-api-jwt-file keys/private-api.secret");
    let agent = &site.until_connected(&["a", "b"])["agents"][1];
    assert_eq!(
        [&agent["member"]["pod"], &agent["member"]["namespace"], &agent["member"]["version"]],
        ["pod-b", "jobs", env!("CARGO_PKG_VERSION")]
    );
    let status = scene.json("status --member b");
    assert_eq!(
        status["hub"],
        json!({"agentId": agent["agentId"], "externalUrl": "https://hub.example"})
    );
    assert_eq!(
        scene.json(&format!("status --member {}", agent["agentId"].as_str().unwrap()))["id"],
        "b"
    );

    assert_eq!(site.push("first"), ["applied"; 2]);
    let leader = scene.nth_start(1).leader;
    // The first to have a config takes over from one that has none.
    if leader != "a" {
        scene.ok("step-down --to a");
        scene.nth_start(2);
    }
    let starts = scene.starts().len();
    let _followers = [("any", ""), ("standby", "--member b")].map(|(id, flags)| {
        scene.start(id, &mut scene.soloist(id, &format!("logs w -f -n 1 {flags}")))
    });
    let said = |lines: &[&str]| {
        ["any.out", "standby.out"].map(|file| assert_eq!(scene.lines(file, lines.len()), lines))
    };
    said(&["first a"]);
    assert_eq!(scene.json("status --member b")["workloads"][0]["phase"], "running");
    scene.ok("restart w --member b");
    said(&["first a", "first a"]);
    scene.nth_start(starts + 1);

    a.signal(Signal::SIGKILL);
    assert_eq!(scene.nth_start(starts + 2).leader, "b");
    site.until_connected(&["b"]);
    site.list(&[1]);
    scene.until("hub agents", |list| list["unreachable"] == json!([]));
    assert_eq!(scene.json("status")["leader"], "b");
    scene.ok("restart w");
    scene.nth_start(starts + 3);
    assert_eq!(site.push("second"), ["applied"]);
    said(&["first a", "first a", "first b", "first b", "second b"]);
}

fn pushed_configs_outlast_refusals_and_the_hub(site: &Site) {
    let (scene, mut hub) = (&site.scene, site.hub());
    scene.write("none.yaml", "[]");
    let mut a = site.member(0, "--accept-config");
    a.until_logged("leading");
    let b = site.member(1, "-f none.yaml");
    site.until_connected(&["a", "b"]);
    assert_eq!(site.push("good"), ["applied", "skipped"]);
    drop(b);
    site.until_connected(&["a"]);
    let starts = wait_for_leader(scene, "a");

    scene.write("bad.yaml", "- {type: process, name: w, config: {comand: x}}\n");
    let refused = scene.ask("hub push --group default -f bad.yaml --wait");
    assert!(
        refused.code == 1
            && refused.out.contains("refused  bad.yaml:1:37: config.comand: unknown key"),
        "{refused:?}"
    );
    assert_eq!(scene.starts().len(), starts);

    // A newcomer gets the last good one, from a hub that has been killed since.
    hub.signal(Signal::SIGKILL);
    hub.exit_code();
    site.list(&[0, 1, 2]);
    hub = site.hub();
    let mut c = site.member(2, "--accept-config");
    c.until_logged("applied a pushed config");
    assert!(!c.log().contains("refused"), "what all have refused is not offered again");
    scene.fails("hub push --group default -f bad.yaml", 2, "bad.yaml:1:37");
    hub.stop();

    c.stop();
    let c = site.member(2, "--accept-config");
    c.until_logged("standing by");
    a.stop();
    assert_eq!(scene.nth_start(starts + 1).leader, "c");
    assert_eq!(scene.lines("c.out", 1), ["w | good c"]);

    // One that has no config gives way to one that has.
    c.signal(Signal::SIGTERM);
    let b = site.member(1, "--accept-config");
    b.until_logged("leading");
    let _a = site.member(0, "--accept-config");
    assert_eq!(scene.nth_start(starts + 2).leader, "a");
}

/// Waits until the latest start is this member's, and gives the number of starts.
fn wait_for_leader(scene: &Scene, id: &str) -> usize {
    wait_until("the member to run the witness", || {
        scene.starts().last().is_some_and(|start| start.leader == id)
    });
    scene.starts().len()
}

fn losing_the_hub_restarts_nothing(site: &Site) {
    let (scene, mut hub) = (&site.scene, site.hub());
    scene.write("soloist.yaml", processes(json!({"w": {"command": "./witness ."}})));
    let members = site.pair("-f soloist.yaml --lease-duration 3s");
    let copy = scene.nth_start(1);
    let have_noticed = |times| {
        members.iter().for_each(|member| {
            wait_until("the agent to notice", || {
                member.log().matches("lost the hub").count() >= times
            })
        })
    };

    hub.signal(Signal::SIGKILL);
    hub.exit_code();
    have_noticed(1);
    let hub = site.hub();
    site.until_connected(&["a", "b"]);

    site.links.iter().for_each(|link| link.set(|_, _| Fate::Vanish));
    scene.fails("restart w --timeout 1s", 1, "member of `default`");
    have_noticed(2);
    site.until_connected(&[]);
    hub.until_logged("an agent has gone");
    scene.fails("status", 1, "no member of `default` is connected to the hub");
    site.links.iter().for_each(Link::heal);
    site.until_connected(&["a", "b"]);

    // The hub finds the leader without any private API.
    assert_eq!(scene.json("status")["role"], "leader");
    assert_eq!(scene.sightings(), [copy]);
}

fn calls_wait_for_the_next_leader_without_a_private_api(site: &Site) {
    let (scene, _hub) = (&site.scene, site.hub());
    scene.write(
        "soloist.yaml",
        processes(json!({"w": {"command": "echo $SOLOIST_LEADER_ID; exec ./witness ."}})),
    );
    let flags = "-f soloist.yaml --lease-duration 3s";
    let [mut a, mut b] = site.pair(flags);
    let _follower = scene.start("logs", &mut scene.soloist("logs", "logs w -f"));
    scene.lines("logs.out", 1);
    a.kill_with_guard();
    site.until_connected(&["b"]);
    scene.ok("start w");
    scene.lines("logs.out", 2);

    b.stop();
    let _a = site.member(0, flags);
    assert_eq!(scene.lines("logs.out", 3), ["a", "b", "a"]);
}

fn a_stalled_reader_and_an_oversized_message_harm_nothing_else(site: &Site) {
    let (scene, _hub) = (&site.scene, site.hub());
    let flood = "echo waiting; until [ -e go ]; do sleep 0.01; done; for i in $(seq 100); do seq -f %999.0f 100; sleep 0.01; done; echo done; sleep 600";
    scene.write(
        "soloist.yaml",
        processes(json!({"flood": {"command": flood}, "w": {"command": "./witness ."}})),
    );
    let _members = site.pair("-f soloist.yaml --lease-duration 3s");
    let copy = scene.nth_start(1);
    let mut stalled = [(); 3].map(|()| {
        scene.start("stalled", scene.soloist("stalled", "logs flood -f").stdout(Stdio::piped()))
    });
    for reader in &mut stalled {
        std::io::Read::read_exact(reader.process.stdout.as_mut().unwrap(), &mut [0; 8]).unwrap();
    }
    let _lively = scene.start("lively", &mut scene.soloist("lively", "logs flood -f"));
    scene.write("go", "");
    assert_eq!(scene.lines("lively.out", 10_002).last().unwrap(), "done");

    crate::block_on(async {
        let hub = Remote::new("the hub", Address::unix(scene.path("state/hub/hub.sock")));
        let mut agent = AgentClient::new(hub.client().unwrap());
        let refusal = agent
            .restart(message!(WorkloadRequest { name: "w".repeat(8 << 20) }))
            .await
            .unwrap_err();
        assert!(refusal.message().contains("too large"), "{refusal}");
        agent.get_status(v1::GetStatusRequest::default()).await.unwrap();
    });
    scene.ok("restart flood");
    scene.lines("lively.out", 10_003);
    assert_eq!(scene.sightings(), [copy]);
    assert_eq!(scene.read("a.err").matches("connected to the hub").count(), 1);
}

macro_rules! in_both_directions {
    ($($test:ident)+) => {
        mod agent_dials {
            $(#[test] fn $test() { super::$test(&super::Site::new(super::Dialler::Agent)) })+
        }
        mod hub_dials {
            $(#[test] fn $test() { super::$test(&super::Site::new(super::Dialler::Hub)) })+
        }
    };
}

in_both_directions!(calls_work_on_a_standby_and_across_a_failover pushed_configs_outlast_refusals_and_the_hub losing_the_hub_restarts_nothing calls_wait_for_the_next_leader_without_a_private_api a_stalled_reader_and_an_oversized_message_harm_nothing_else);

#[test]
fn an_agent_that_dials_opens_no_port() {
    let site = Site::new(Dialler::Agent);
    let _hub = site.hub();
    let member = site.member(0, "--accept-config");
    site.until_connected(&["a"]);
    let files = std::fs::read_dir(format!("/proc/{}/fd", member.pid())).unwrap().flatten();
    let own: Vec<_> =
        files.filter_map(|file| Some(file.path().read_link().ok()?.to_str()?.to_owned())).collect();
    let table = ["tcp", "tcp6"]
        .map(|name| std::fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default())
        .concat();
    let sockets = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let mut states: Vec<_> = sockets
        .filter(|fields| own.contains(&format!("socket:[{}]", fields[9])))
        .map(|fields| fields[3])
        .collect();
    states.dedup();
    assert_eq!(states, ["01"], "only an established connection");
}

#[test]
fn the_list_of_agents_is_followed_and_binds_each_to_its_group() {
    let site = Site::new(Dialler::Hub);
    let (scene, hub) = (&site.scene, site.hub());
    let [a, _b] = site.pair("--accept-config");
    site.list(&[0, 1, 2]);
    let _c = site.member(2, "--accept-config --group another");
    scene.until("hub agents", |list| {
        list["unreachable"][0]["error"].to_string().contains("of the group `another`")
    });

    scene.write("none.yaml", "[]");
    scene.fails("hub push --group default -f none.yaml --wait", 1, "not applied by 1 of the 3");

    scene.write("keys/agents.yaml", "agents: [{adress: x}]");
    hub.until_logged("agents.yaml:1:11: agents.0.adress: unknown key");
    site.until_connected(&["a", "b"]);
    site.list(&[1]);
    assert_eq!(site.until_connected(&["b"])["unreachable"], json!([]));
    a.until_logged("lost the hub");
    scene.fails("hub serve --listen 127.0.0.1:0", 2, "another hub is using");
}

#[test]
fn a_hub_holds_a_thousand_agents_and_pushes_to_them_all() {
    let fleet = Fleet::start();
    fleet.connect(1000);
    assert_eq!(fleet.push(4096), 1000);
}
