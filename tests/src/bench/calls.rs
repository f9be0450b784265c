//! A task in Docker, and a status call through a hub.

use std::path::Path;
use std::process::Command;

use soloist_transport::v1::GetStatusRequest;
use soloist_transport::v1::agent_client::AgentClient;
use soloist_transport::{GROUP_HEADER, Remote};

use super::{Series, millis, now, peer, report};
use crate::{Backend, BackendKind, CommandOutput, IMAGE, Sandbox, free_port, program};

/// Takes the two in turns, so that whatever else the machine does falls on both.
fn in_turns(names: [&str; 2], trials: usize, mut work: impl FnMut(usize)) -> [Series; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for which in [0, 1].repeat(trials) {
        let began = now();
        work(which);
        times[which].push(millis(now() - began));
    }
    [0, 1].map(|which| Series::new(names[which], std::mem::take(&mut times[which])))
}

/// `task run`, and `docker run`.
pub(super) fn task(soloist: &Path, docker: &Path) -> [Series; 2] {
    let backend = Backend::shared(BackendKind::Docker);
    let sandbox = Sandbox::with_backend(&backend).with_program(soloist);
    let mut commands = [
        sandbox.soloist("task", &format!("task run docker://{IMAGE} -- true")),
        Command::new(docker),
    ];
    commands[1].args(["run", "--rm", IMAGE, "true"]);
    in_turns(["soloist task run", "docker run --rm"], 31, |which| {
        assert_eq!(CommandOutput::of(&mut commands[which]).code, 0)
    })
}

/// A status call through a hub's tunnel, and a direct one.
pub(super) fn status(soloist: &Path) -> [Series; 2] {
    let sandbox = Sandbox::new().with_program(soloist);
    let [tunnels, hub, direct] = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
    sandbox.write("token", sandbox.ok("hub token create --group job"));
    let _hub = sandbox.start(
        "hub",
        &mut sandbox.soloist(
            "hub",
            &format!("hub serve --listen {tunnels} --api-listen {hub} --api-insecure-no-auth"),
        ),
    );
    let flags = format!(
        "--hub-address http://{tunnels} --token-file token --api-listen {direct} --api-insecure-no-auth"
    );
    let _agent = sandbox.run("a", &flags, "exec ./witness .");
    sandbox
        .until("hub agents", |reply| reply["agents"][0]["member"]["presence"]["role"] == "leader");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _entered = runtime.enter();
    let remote = |address: String| {
        Remote::new("it", format!("http://{address}").parse().unwrap())
            .header(GROUP_HEADER, "job")
            .unwrap()
    };
    let mut clients =
        [hub, direct].map(|address| AgentClient::new(remote(address).client().unwrap()));
    let call = |which: usize| {
        drop(runtime.block_on(clients[which].get_status(GetStatusRequest::default())).unwrap())
    };
    in_turns(["through the tunnel", "directly"], 1001, call)
}

/// `task run` beside `docker run`, and a call through a hub's tunnel beside a direct one.
pub fn calls() {
    if let Some(docker) = peer("docker") {
        let [ours, theirs] = task(&program("soloist"), &docker);
        report("A task in Docker, ms", &[ours], &[theirs], Some(1.0));
    }
    let [ours, theirs] = status(&program("soloist"));
    report("A status call, ms", &[ours], &[theirs], Some(3.0));
}
