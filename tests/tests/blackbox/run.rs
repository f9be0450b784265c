//! `soloist run` as a wrapper for one command.

use std::fs::File;

use soloist_tests::{Scene, Signal, is_alive, wait_until};

#[test]
fn the_command_gets_the_standard_streams_and_its_end_releases_the_lease() {
    let scene = Scene::new();
    scene.write("input", b"one\n\0two");
    let mut command = scene.soloist("a", "run job --lease-duration 1h --log-level off -- sh -c");
    command.arg("cat; echo oops >&2; exit 3").stdin(File::open(scene.path("input")).unwrap());
    assert_eq!(scene.start("a", &mut command).exit_code(), 3);
    assert_eq!([scene.read("a.out"), scene.read("a.err")], ["one\n\0two", "oops\n"]);

    assert_eq!(
        scene.run("b", "--no-wait", "kill -USR1 $$").exit_code(),
        128 + Signal::SIGUSR1 as i32
    );
    for (program, code) in [("no-such-program", 127), ("./input", 126)] {
        let mut failed =
            scene.start("c", &mut scene.soloist("c", &format!("run job --no-wait -- {program}")));
        assert_eq!(failed.exit_code(), code);
        assert!(failed.log().contains(program));
    }
}

#[test]
fn no_wait_exits_75_while_another_leads_even_under_the_same_id() {
    let scene = Scene::new();
    let _leader = scene.run("a", "--id twin", "./witness .");
    scene.nth_start(1);
    assert_eq!(scene.run("b", "--id twin --no-wait", "./witness .").exit_code(), 75);
    assert_eq!(
        scene.start("c", &mut scene.soloist("c", "run other-group --no-wait -- true")).exit_code(),
        0
    );
    assert_eq!(scene.starts().len(), 1);
}

#[test]
fn a_second_signal_kills() {
    let scene = Scene::new();
    let mut leader = scene.run("a", "--grace 1h", "./witness . stubborn");
    let first = scene.nth_start(1);
    leader.signal(Signal::SIGTERM);
    scene.lines("witness.log", 2);
    leader.signal(Signal::SIGINT);
    assert_eq!(leader.exit_code(), 130);
    assert!(!is_alive(first.pid));
    assert_eq!(scene.run("b", "--no-wait", "true").exit_code(), 0);
}

#[test]
fn the_command_gets_its_own_variables_and_nothing_else_of_the_agents() {
    let scene = Scene::new();
    let report = r#"env | grep ^SOLOIST_ | sort | sed 's/TOKEN=[0-9]*$/TOKEN/'; ulimit -Sn; ls /proc/self/fd | cmp - before 2>&1; exec grep -E "Sig(Blk|Ign)" /proc/self/status"#;
    let mut command = scene.command("a", "sh");
    command.args([
        "-c",
        r#"ulimit -Sn 512; ls /proc/self/fd > before; exec ./soloist run job -- sh -c "$0""#,
        report,
    ]);
    assert_eq!(scene.start("a", &mut command).exit_code(), 0);
    // Signal 32 belongs to glibc, which lets nobody reset it.
    let seen = scene.read("a.out").replace("80000000\n", "00000000\n");
    let expected = "SOLOIST_FENCING_TOKEN\nSOLOIST_LEADER_ID=a\nSOLOIST_WORKLOAD=job\n512\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n";
    assert_eq!(seen, expected);
}

#[test]
fn a_leader_whose_lease_is_deleted_kills_its_command_and_stands_by() {
    let scene = Scene::new();
    let leader = scene.run("a", "--lease-duration 2s --grace 1h", "./witness . stubborn");
    let first = scene.nth_start(1);
    std::fs::rename(scene.path("state/leases/job/v1/lease"), scene.path("deleted")).unwrap();
    wait_until("the kill", || !is_alive(first.pid));
    leader.until_logged("the lease record is gone");
    assert!(scene.nth_start(2).token > first.token);
}

#[test]
fn a_dead_guards_agent_spares_processes_that_it_did_not_start() {
    let scene = Scene::new();
    let mut command = scene.command("a", "sh");
    command.args(["-c", "(while [ -e soloist ]; do sleep 0.1; done) & echo $! > sidecar; exec ./soloist run job -- ./witness ."]);
    let mut agent = scene.start("a", &mut command);
    scene.nth_start(1);
    agent.signal_guard(Signal::SIGKILL);
    scene.nth_start(2);
    assert!(is_alive(scene.read("sidecar").trim().parse().unwrap()));
}

#[test]
fn a_command_that_finished_while_its_agent_was_frozen_is_not_run_again() {
    let scene = Scene::new();
    let mut leader = scene.run(
        "a",
        "--lease-duration 2s",
        "echo >> runs; until [ -e go ]; do sleep 0.01; done; exit 5",
    );
    scene.lines("runs", 1);
    leader.signal(Signal::SIGSTOP);
    scene.write("go", "");
    assert_eq!(scene.run("b", "", "true").exit_code(), 0);
    leader.thaw();
    assert_eq!((leader.exit_code(), scene.read("runs").len()), (5, 1));
}

#[test]
fn no_wait_does_not_give_way_to_a_dead_holder_for_ever() {
    let scene = Scene::new();
    let mut dead = scene.run("a", "--lease-duration 2s", "./witness .");
    scene.nth_start(1);
    dead.kill_with_guard();
    wait_until("a run to go ahead", || scene.run("b", "--no-wait", "true").exit_code() == 0);
}

#[test]
fn the_command_gets_further_descriptors_too() {
    let scene = Scene::new();
    let mut command = scene.command("a", "sh");
    command.args(["-c", "exec ./soloist run job -- sh -c 'echo passed >&7' 7>seven"]);
    assert_eq!(
        (scene.start("a", &mut command).exit_code(), scene.read("seven").as_str()),
        (0, "passed\n")
    );
}
