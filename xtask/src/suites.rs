//! Which test suites this machine can run.
//!
//! A test that needs more than Rust is marked `ignore`, and lives in a module named as its suite.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::setup::has_kubernetes;
use crate::shell::{cargo, command, is_installed, is_root, run, succeeds};

struct Suite {
    module: &'static str,
    is_possible: fn() -> bool,
    needs: &'static str,
}

const SUITES: &[Suite] = &[
    Suite { module: "as_root", is_possible: is_root, needs: "to be run as root" },
    Suite {
        module: "in_namespaces",
        is_possible: || succeeds("unshare --map-root-user --pid --fork --mount-proc true"),
        needs: "`unshare` (Debian: util-linux), and user namespaces to be allowed",
    },
    Suite {
        module: "in_docker",
        is_possible: docker_answers,
        needs: "a running Docker engine (Debian: docker.io)",
    },
    Suite {
        module: "with_grpcurl",
        is_possible: || is_installed("grpcurl"),
        needs: "grpcurl (conda-forge, by micromamba)",
    },
    Suite {
        module: "on_redis",
        is_possible: || ["redis-server", "redis-cli", "openssl"].into_iter().all(is_installed),
        needs: "Redis and OpenSSL (Debian: redis-server, openssl)",
    },
    Suite {
        module: "on_postgres",
        is_possible: || ["initdb", "psql", "pgbouncer", "openssl"].into_iter().all(is_installed),
        needs: "PostgreSQL, PgBouncer and OpenSSL (Debian: postgresql, pgbouncer, openssl)",
    },
    Suite {
        module: "on_kube",
        is_possible: || has_kubernetes() && is_installed("openssl") && is_installed("unshare"),
        needs: "etcd, kube-apiserver, kube-scheduler and kubectl (conda-forge, by micromamba), and OpenSSL",
    },
];

pub(crate) fn test(filter: Option<&str>) -> Result<()> {
    let _docker = Docker::start_if_idle();
    let skipped: Vec<_> = SUITES.iter().filter(|suite| !(suite.is_possible)()).collect();
    let mut test = cargo("test --workspace --locked --no-fail-fast -- --include-ignored");
    // Most tests spend their time waiting for leases.
    test.args(["--test-threads", "4"]).args(filter);
    for suite in &skipped {
        test.arg("--skip").arg(format!("{}::", suite.module));
    }
    let outcome = run(&mut test);
    for suite in &skipped {
        println!("SKIPPED the suite `{}`, which needs {}", suite.module, suite.needs);
    }
    if !skipped.is_empty() {
        println!("`cargo xtask setup` installs what can be installed");
    }
    ensure!(
        skipped.is_empty() || std::env::var_os("CI").is_none(),
        "in CI, no suite may be skipped"
    );
    outcome
}

fn docker_answers() -> bool {
    succeeds("docker version")
}

/// A Docker daemon that we started, and stop again.
struct Docker(Child);

impl Docker {
    fn start_if_idle() -> Option<Self> {
        (is_root() && is_installed("dockerd") && !docker_answers()).then_some(())?;
        let mut daemon = command("dockerd --bridge=none --iptables=false");
        let mut daemon = Self(daemon.stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?);
        let began = Instant::now();
        while !docker_answers()
            && daemon.0.try_wait().ok()?.is_none()
            && began.elapsed() < Duration::from_secs(60)
        {
            std::thread::sleep(Duration::from_millis(200));
        }
        Some(daemon)
    }
}

impl Drop for Docker {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) && succeeds(&format!("kill -TERM {}", self.0.id()))
        {
            let _ = self.0.wait();
        }
    }
}
