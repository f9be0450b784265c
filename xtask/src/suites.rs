//! Which test suites this machine can run.
//!
//! A test that needs more than Rust is marked `ignore`, and lives in a module named as its suite.

use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::measure::UNDER_TEST;
use crate::setup::{SPANNER_EMULATOR, has_kubernetes};
use crate::shell::{cargo, command, is_installed, is_root, run, succeeds};
use crate::workspace::Workspace;
use crate::{lanes, release};

struct Suite {
    module: &'static str,
    is_possible: fn() -> bool,
    needs: &'static str,
}

const NEEDS_REDIS: &str = "Redis 7 and OpenSSL (Debian: redis-server, openssl)";

const SUITES: &[Suite] = &[
    Suite { module: "as_root", is_possible: is_root, needs: "to be run as root" },
    Suite {
        module: "in_namespaces",
        is_possible: || succeeds("unshare --map-root-user --pid --fork --mount-proc true"),
        needs: "`unshare` (Debian: util-linux), and user namespaces to be allowed",
    },
    Suite {
        module: "on_hosts",
        is_possible: || {
            is_root()
                && ["ip", "iptables", "curl", "nginx", "haproxy"].into_iter().all(is_installed)
        },
        needs: "root, to make network namespaces (Debian: iproute2, iptables, curl, nginx-light, haproxy)",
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
        module: "with_the_release",
        is_possible: release::is_in_history,
        needs: "the git history back to the latest release (`git fetch --unshallow`)",
    },
    Suite {
        module: "under_systemd",
        is_possible: || {
            docker_answers() && ["busybox", "/lib/systemd/systemd"].into_iter().all(is_installed)
        },
        needs: "what `in_docker` needs, and systemd's programs, which need not be running (Debian: systemd)",
    },
    Suite {
        module: "on_three_machines",
        is_possible: || {
            let programs = ["busybox", "/lib/systemd/systemd", "initdb", "nginx", "cron", "curl"];
            is_root() && docker_answers() && programs.into_iter().all(is_installed)
        },
        needs: "root, what `under_systemd` needs, PostgreSQL, nginx, cron and curl",
    },
    Suite {
        module: "beside_the_old_tools",
        is_possible: || {
            is_root()
                && ["supervisord", "cron", "systemd-analyze", "unshare"]
                    .into_iter()
                    .all(is_installed)
        },
        needs: "root, supervisord, cron and systemd's programs (Debian: supervisor, cron, systemd)",
    },
    Suite {
        module: "with_cgroups",
        is_possible: || is_root() && Path::new("/sys/fs/cgroup/memory").exists(),
        needs: "root, and cgroup v1",
    },
    Suite {
        module: "behind_nginx",
        is_possible: || is_installed("nginx"),
        needs: "nginx (Debian: nginx-light)",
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
    Suite { module: "on_redis", is_possible: has_redis, needs: NEEDS_REDIS },
    Suite {
        module: "on_postgres",
        is_possible: || ["initdb", "psql", "pgbouncer", "openssl"].into_iter().all(is_installed),
        needs: "PostgreSQL, PgBouncer and OpenSSL (Debian: postgresql, pgbouncer, openssl)",
    },
    Suite { module: "on_sentinel", is_possible: has_redis, needs: NEEDS_REDIS },
    Suite { module: "on_redis_cluster", is_possible: has_redis, needs: NEEDS_REDIS },
    Suite {
        module: "on_etcd",
        is_possible: || ["etcd", "etcdctl", "curl", "openssl"].into_iter().all(is_installed),
        needs: "etcd (conda-forge, by micromamba), curl and OpenSSL",
    },
    Suite {
        module: "on_mysql",
        is_possible: || {
            ["mariadbd", "mariadb-install-db", "mariadb", "openssl"].into_iter().all(is_installed)
        },
        needs: "MariaDB and OpenSSL (Debian: mariadb-server, openssl)",
    },
    Suite {
        module: "on_s3",
        is_possible: || ["minio", "curl", "openssl"].into_iter().all(is_installed),
        needs: "MinIO (conda-forge, by micromamba), curl and OpenSSL",
    },
    Suite {
        module: "on_spanner",
        is_possible: || [SPANNER_EMULATOR, "curl", "openssl"].into_iter().all(is_installed),
        needs: "Spanner's emulator (Google's apt repository: google-cloud-cli-spanner-emulator), curl and OpenSSL",
    },
    Suite {
        module: "on_kube",
        is_possible: || has_kubernetes() && is_installed("openssl") && is_installed("unshare"),
        needs: "etcd, kube-apiserver, kube-scheduler and kubectl (conda-forge, by micromamba), and OpenSSL",
    },
];

/// The black-box tests run `binary`, or else the one that is built with them.
pub(crate) fn test(filter: Option<&str>, binary: Option<&Path>) -> Result<()> {
    let _docker = Docker::start_if_idle();
    let skipped: Vec<_> = SUITES.iter().filter(|suite| !(suite.is_possible)()).collect();
    let patterns: Vec<_> = skipped.iter().map(|suite| format!("{}::", suite.module)).collect();
    let (workspace, programs) = (Workspace::read()?, lanes::build()?);
    let target = workspace.folder("target_directory")?;
    if release::is_in_history() {
        release::link(&workspace, &release::binary(&workspace)?, "debug")?;
    }
    let variables: Vec<_> = binary.map(|binary| (UNDER_TEST, binary)).into_iter().collect();
    let outcome = match filter {
        Some(filter) => run(cargo("test --workspace --all-features --locked --no-fail-fast --")
            .envs(variables)
            .args([filter, "--include-ignored", "--test-threads", "2"])
            .args(patterns.iter().flat_map(|pattern| ["--skip", pattern]))),
        None => lanes::run_all(&programs, &patterns, &variables, &target.join("test-logs")),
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

fn has_redis() -> bool {
    ["redis-server", "redis-cli", "openssl"].into_iter().all(is_installed)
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
