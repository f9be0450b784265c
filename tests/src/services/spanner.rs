//! Spanner's emulator, with one empty database. It keeps nothing across a restart.

use std::process::Command;

use nix::sys::signal::Signal;

use super::{Daemon, Service, output_of};
use crate::wait_long;

pub(super) const DATABASE: &str = "projects/shop/instances/main/databases/app";
const FOLDER: &str = "/usr/lib/google-cloud-sdk/bin/cloud_spanner_emulator";

pub(super) fn start(service: &Service) -> Vec<Daemon> {
    let Service { host, port, inner_port, .. } = service;
    let flags = format!(
        "--hostname {host} --grpc_port {port} --http_port {inner_port} --grpc_binary {FOLDER}/emulator_main"
    );
    let gateway =
        service.daemon(service.command(format!("{FOLDER}/gateway_main"), &flags), Signal::SIGKILL);
    let post = |path, body| output_of(client(service, path).args(["--data", body]));
    let instance =
        r#"{"instanceId": "main", "instance": {"config": "emulator-config", "nodeCount": 1}}"#;
    wait_long("the emulator", || post("projects/shop/instances", instance).is_ok());
    post("projects/shop/instances/main/databases", r#"{"createStatement": "CREATE DATABASE app"}"#)
        .unwrap();
    vec![gateway]
}

pub(super) fn client(service: &Service, path: &str) -> Command {
    service.curl(&format!("http://{}:{}/v1/{path}", service.host, service.inner_port))
}
