//! Installs what the test suites need.

use anyhow::{Result, ensure};

use crate::shell::{command, conda_prefix, is_installed, is_root, run};

/// Each program, and the Debian package that has it.
const PROGRAMS: &[(&str, &str)] = &[
    ("unshare", "util-linux"),
    ("dockerd", "docker.io"),
    ("podman", "podman"),
    ("catatonit", "catatonit"),
    ("busybox", "busybox-static"),
    ("containerd", "containerd"),
    ("runc", "runc"),
    ("/usr/lib/cni/bridge", "containernetworking-plugins"),
    ("iptables", "iptables"),
    ("ip", "iproute2"),
    ("strip", "binutils"),
    ("curl", "curl"),
    ("jq", "jq"),
    ("openssl", "openssl"),
    ("redis-server", "redis-server"),
    ("initdb", "postgresql"),
    ("pgbouncer", "pgbouncer"),
];

pub(crate) fn has_kubernetes() -> bool {
    ["etcd", "kube-apiserver", "kube-scheduler", "kubelet", "kubectl"].into_iter().all(is_installed)
}

pub(crate) fn install() -> Result<()> {
    let missing: Vec<_> = PROGRAMS
        .iter()
        .filter(|(program, _)| !is_installed(program))
        .map(|(_, package)| package)
        .collect();
    if !missing.is_empty() {
        let sudo = if is_root() { "" } else { "sudo " };
        let apt = |arguments| {
            command(&format!(
                "{sudo}env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 -qq {arguments}"
            ))
        };
        run(&mut apt("update"))?;
        run(apt("install --yes --no-install-recommends").args(missing))?;
    }
    if !has_kubernetes() || !is_installed("grpcurl") || !is_installed("helm") {
        ensure!(
            is_installed("micromamba"),
            "Kubernetes, Helm and grpcurl come from conda-forge; install micromamba, and run this again"
        );
        let packages = "etcd grpcurl kubernetes-helm=3.19.0 kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3";
        run(command(&format!(
            "micromamba create --quiet --yes --channel conda-forge {packages} --prefix"
        ))
        .arg(conda_prefix()))?;
    }
    println!("everything that the tests use is installed");
    Ok(())
}
