use std::process::Command;

use nix::sys::signal::Signal;

use super::{Daemon, Service};

/// It saves only when told to, so a crash brings back an old state, or none.
pub(super) fn start(service: &Service) -> Vec<Daemon> {
    let Service { port, tls_port, .. } = service;
    let arguments = format!(
        "--bind 127.0.0.1 --port {port} --save 86400 1 --tls-port {tls_port} --tls-cert-file server.crt \
         --tls-key-file server.key --tls-ca-cert-file ca.crt --tls-auth-clients optional"
    );
    vec![service.daemon(service.command("redis-server", &arguments), Signal::SIGKILL)]
}

pub(super) fn client(service: &Service, words: &str) -> Command {
    service.command("redis-cli", &format!("-e -p {} {words}", service.port))
}
