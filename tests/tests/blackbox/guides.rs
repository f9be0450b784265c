//! Follows the pages in `docs/guides`, and compares what their commands print with what they show.

mod machines;
mod page;

use std::process::Command;

use soloist_tests::{CommandOutput, Sandbox, Signal, repository, wait_until};

use self::page::{Block, Page, is_shown_by};

#[test]
#[ignore = "builds a program; run `cargo xtask test`"]
fn a_rust_program_elects_a_leader() {
    let (sandbox, mut page) = (Sandbox::new(), Page::read("rust"));
    let blocks = page.take_rest();
    let [Block::Script(create), Block::File { text, .. }, Block::Script(build), ..] = &blocks[..]
    else {
        panic!("{blocks:?}")
    };
    let example = std::fs::read_to_string(repository("examples/leader/src/main.rs")).unwrap();
    assert!(example.ends_with(text.as_str()), "the guide's program is not the example's");

    // The crates that this workspace has fetched are enough.
    std::os::unix::fs::symlink(repository(""), sandbox.path("soloist-source")).unwrap();
    let lock = repository("Cargo.lock");
    let script =
        format!("{create}cp {} .\ncat > src/main.rs <<'EOF'\n{text}EOF\n{build}", lock.display());
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script]).current_dir(sandbox.path(""));
    shell.env("CARGO_NET_OFFLINE", "true").env_remove("CARGO_TARGET_DIR");
    shell.env("CARGO_PROFILE_DEV_DEBUG", "false");
    let built = CommandOutput::of(&mut shell);
    assert_eq!(built.code, 0, "{}", built.err);

    let [Block::Command(first), Block::Command(second)] = &blocks[3..] else { panic!() };
    let start = |id: &str, line: &str| {
        let mut command = sandbox.command(id, sandbox.path("counter").join(line));
        sandbox.start(id, command.env("TMPDIR", sandbox.path("")))
    };
    let mut leader = start("first", &first.line);
    sandbox.lines("first.out", 3);
    let _standby = start("second", &second.line);
    assert_eq!(sandbox.lines("second.out", 1), ["campaigning"]);
    leader.signal(Signal::SIGINT);
    assert_eq!(leader.exit_code(), 0);
    assert!(is_shown_by(&sandbox.read("first.out"), &first.output, &[]));
    wait_until("the takeover", || is_shown_by(&sandbox.read("second.out"), &second.output, &[]));
}

mod on_three_machines {
    use soloist_tests::{wait_for, wait_until};

    use super::machines::{HOSTS, Machines};
    use super::page::Page;

    #[test]
    #[ignore = "needs an engine and systemd; run `cargo xtask test`"]
    fn a_crontab_moves_to_three_servers() {
        // Neither job may be due during the test.
        let hour = (jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
        let crontab =
            format!("30 {hour} * * * /srv/shop/report --daily\n0 {hour} * * 0 /srv/shop/sync");
        let machines = Machines::set_up();
        machines.on_each(&format!(
            "mkdir -p /srv/shop /var/spool/cron/crontabs && cd /srv/shop
             printf '#!/bin/sh\necho 412 orders are in the report' > report
             printf '#!/bin/sh\necho synced' > sync && chmod +x report sync
             [ $(hostname) != web-1 ] || echo '{crontab}' | crontab -"
        ));
        machines.follow(Page::read("crontab").take_rest());
    }

    #[test]
    #[ignore = "needs an engine and systemd; run `cargo xtask test`"]
    fn a_service_becomes_highly_available() {
        let (machines, mut page) = (Machines::set_up(), Page::read("service"));
        machines.on_each("cd /var/lib; mkdir nginx; cd nginx; mkdir body proxy fastcgi uwsgi scgi");
        machines.follow(page.take_until("## 5."));
        machines.follow_with_any_of(&["web-1", "web-3"], page.take_until("Let the agent go on"));
        machines.follow_with_any_of(&["web-1", "web-2", "web-3"], page.take_rest());
    }

    #[test]
    #[ignore = "needs an engine and systemd; run `cargo xtask test`"]
    fn a_failed_deploy_is_rolled_back_and_a_rebooted_host_runs_the_latest_revision() {
        let mut machines = Machines::set_up();
        machines.follow(Page::read("deploy").take_rest());

        machines.run_ok("web-1", "soloist drain web-1 --timeout 1h");
        machines.reboot("web-1", |machines| {
            let manifest =
                "[{type: process, name: poller, config: {command: echo latest; exec sleep 1d}}]";
            machines.run_ok(
                "web-2",
                &format!("echo '{manifest}' | soloist apply --wait -f /dev/stdin"),
            );
        });
        machines.run_ok("web-1", "soloist undrain web-1");
        wait_until("web-1 to lead", || {
            machines.run("web-1", "soloist step-down --to web-1").code == 0
        });
        wait_until("the latest poller", || {
            machines.run("web-1", "pgrep -u soloist -f '^sleep 1d$'").code == 0
        });
    }

    /// A rebalance counts only the members that have joined, and only then does a move get this refusal.
    fn reboot_drained(machines: &mut Machines, host: &str) {
        machines.reboot(host, |_| {});
        wait_until("the host to join, still drained", || {
            let refusal = machines.run("web-1", &format!("soloist move poller-1 --to {host}")).out;
            refusal.contains("that member is drained")
        });
    }

    /// The pollers on each host, once all three run.
    fn pollers(machines: &Machines) -> [usize; 3] {
        wait_for("three pollers", || {
            let counts = HOSTS.map(|host| {
                machines.run(host, "pgrep -u soloist -f '^sleep infinity$'").out.lines().count()
            });
            (counts.iter().sum::<usize>() == 3).then_some(counts)
        })
    }

    #[test]
    #[ignore = "needs an engine and systemd; run `cargo xtask test`"]
    fn workloads_are_spread_and_each_host_is_rebooted() {
        let (mut machines, mut page) = (Machines::set_up(), Page::read("spread"));
        machines.follow(page.take_until("See who runs what"));
        machines.run("web-1", "soloist rebalance");
        machines.follow_with_any_of(&HOSTS, page.take_until("Now reboot"));
        reboot_drained(&mut machines, "web-3");
        machines.follow_with_any_of(&HOSTS, page.take_rest());

        for (index, host) in [(1, "web-2"), (0, "web-1")] {
            machines.run_ok("web-1", &format!("soloist drain {host} --timeout 1h"));
            reboot_drained(&mut machines, host);
            assert_eq!(pollers(&machines)[index], 0);
            machines.run_ok("web-1", &format!("soloist undrain {host}; soloist rebalance"));
            assert_eq!(pollers(&machines), [1, 1, 1]);
        }
    }

    #[test]
    #[ignore = "needs an engine and systemd; run `cargo xtask test`"]
    fn a_group_is_upgraded() {
        let machines = Machines::set_up();
        machines.apply("[{type: process, name: poller, config: {command: exec sleep 1d}}]");
        machines.follow(Page::read("upgrade").take_rest());
    }

    #[test]
    #[ignore = "needs an engine and systemd; run `cargo xtask test`"]
    fn each_page_at_night_is_dealt_with() {
        let (machines, mut page) = (Machines::set_up(), Page::read("on-call"));
        let manifest = |poller: &str| {
            format!(
                "[{{type: process, name: poller, config: {{command: '{poller}'}}}},
                  {{type: cronjob, name: backup, config: {{schedule: 30 2 29 2 *, command: ./backup}}}}]"
            )
        };
        let backup = |script: &str| {
            machines.on_each(&format!(
                "cd /srv/soloist; printf '#!/bin/sh\n{script}' > backup; chmod +x backup"
            ));
        };
        backup("echo no space left on device >&2; exit 3");
        machines.apply(&manifest("exec sleep 1d"));
        machines.run("web-1", "soloist trigger backup --slot last --wait");
        machines.follow(page.take_until("Mend the cause"));
        backup("echo 2.1 GB copied");
        machines.follow(page.take_until("## A workload keeps restarting"));

        let broken = manifest("echo there is no region ue-west >&2; exit 2");
        machines.run("web-1", &format!("soloist apply -f /dev/stdin <<'EOF'\n{broken}\nEOF"));
        machines.follow(page.take_until("## The database is down"));

        machines.database.crash();
        machines.follow(page.take_until("## A host is down"));
        machines.database.start_again();

        machines.until_all_vote();
        machines.power_off("web-1");
        machines.follow_with_any_of(&["web-2", "web-3"], page.take_rest());
    }
}
