//! Which test suites this machine can run.
//!
//! A test that needs more than Rust is marked `ignore`, and lives in a module named as its suite.

use std::path::Path;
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
        is_possible: || docker_answers() && is_installed("busybox"),
        needs: "a running Docker engine, and a static busybox (Debian: docker.io, busybox-static)",
    },
    Suite {
        module: "in_podman",
        is_possible: || {
            is_root()
                && ["podman", "runc", "catatonit", "docker", "busybox"]
                    .into_iter()
                    .all(is_installed)
        },
        needs: "root, and Podman (Debian: podman, runc, catatonit, docker.io, busybox-static)",
    },
    Suite {
        module: "in_pods",
        is_possible: can_have_nodes,
        needs: "root, cgroup v1, kubelet (conda-forge, by micromamba) and containerd with CNI plugins",
    },
    Suite {
        module: "in_cluster",
        is_possible: || can_have_nodes() && is_installed("helm") && is_installed("strip"),
        needs: "what `in_pods` needs, Helm (conda-forge, by micromamba) and `strip` (Debian: binutils)",
    },
    Suite {
        module: "with_grpcurl",
        is_possible: || is_installed("grpcurl"),
        needs: "grpcurl (conda-forge, by micromamba)",
    },
    Suite {
        module: "with_promtool",
        is_possible: || is_installed("promtool"),
        needs: "promtool (Debian: prometheus)",
    },
    Suite {
        module: "in_a_browser",
        is_possible: || is_installed("chromedriver"),
        needs: "Chromium and its driver (Debian: chromium-driver)",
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
    let pass = |arguments: &str| {
        let mut test = cargo(&format!(
            "test --workspace --all-features --locked --no-fail-fast {arguments} --include-ignored"
        ));
        for suite in &skipped {
            test.arg("--skip").arg(format!("{}::", suite.module));
        }
        run(&mut test)
    };
    // Most tests spend their time waiting for leases. Containers would starve those of CPU.
    let outcome = match filter {
        Some(filter) => pass(&format!("-- {filter} --test-threads 2")),
        None => pass("-- --skip runners:: --test-threads 4")
            .and(pass("--test blackbox -- runners:: --test-threads 2")),
    };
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

fn can_have_nodes() -> bool {
    let programs =
        ["containerd", "runc", "/usr/lib/cni/bridge", "busybox", "ip", "curl", "jq", "openssl"];
    is_root()
        && has_kubernetes()
        && programs.into_iter().all(is_installed)
        && Path::new("/sys/fs/cgroup/memory").exists()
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
