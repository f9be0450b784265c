//! Black-box tests of the `soloist` binary, linked as one program.

#![allow(clippy::unwrap_used, reason = "tests")]

mod adapters;
mod address;
mod beside_the_old_tools;
mod credentials;
mod cron;
mod cron_changes;
mod cut_off;
mod damage;
mod deploy;
mod faults;
mod guides;
mod harness;
mod hosts;
mod hub;
mod maintenance;
mod notices;
mod observe;
mod operate;
mod outcomes;
mod output;
mod placement;
mod process;
mod programs;
mod reload;
mod resources;
mod ride_out;
mod run;
mod runners;
mod runs;
mod standbys;
mod stores;
mod surroundings;
mod tasks;
mod team;
mod with_the_release;

use serde_json::{Value, json};

const EVERY_SECOND: &str = "* * * * * *";
const NEVER_SOON: &str = "0 0 29 2 *";

/// A manifest of `process` workloads, from a mapping of names to configs.
fn processes(configs: Value) -> String {
    manifest("process", configs)
}

fn manifest(workload_type: &str, configs: Value) -> String {
    let entry = |(name, config)| json!({"type": workload_type, "name": name, "config": config});
    Value::from_iter(configs.as_object().unwrap().iter().map(entry)).to_string()
}

/// A manifest's entry.
fn entry(workload_type: &str, name: &str, config: Value) -> Value {
    json!({"type": workload_type, "name": name, "config": config})
}

/// The workload of this name in a status, or null.
fn workload<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut all = status["workloads"].as_array().into_iter().flatten();
    all.find(|workload| workload["name"] == name).unwrap_or(&Value::Null)
}

fn warns_of(status: &Value, text: &str) -> bool {
    status["warnings"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|own| own.as_str().unwrap().contains(text))
}

/// Runs a test's calls of the API.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// For each named function of the parent module, declares a test that runs it on this store.
macro_rules! tests_on {
    (File: $($test:ident)+) => {$(
        #[test]
        fn $test() {
            super::$test(soloist_tests::Store::File);
        }
    )+};
    ($store:ident: $($test:ident)+) => {$(
        #[test]
        #[ignore = "needs a server; run `cargo xtask test`"]
        fn $test() {
            super::$test(soloist_tests::Store::$store);
        }
    )+};
}
use tests_on;

/// Makes a module of these tests for each store, or only for each that has a server.
macro_rules! tests_on_each {
    (store: $($test:ident)+) => {
        mod on_file { crate::tests_on!(File: $($test)+); }
        crate::tests_on_each!(server: $($test)+);
    };
    (server: $($test:ident)+) => {
        mod on_redis { crate::tests_on!(Redis: $($test)+); }
        mod on_postgres { crate::tests_on!(Postgres: $($test)+); }
        mod on_kube { crate::tests_on!(Kube: $($test)+); }
        mod on_etcd { crate::tests_on!(Etcd: $($test)+); }
        mod on_mysql { crate::tests_on!(Mysql: $($test)+); }
        mod on_s3 { crate::tests_on!(S3: $($test)+); }
        mod on_spanner { crate::tests_on!(Spanner: $($test)+); }
        mod on_sentinel { crate::tests_on!(Sentinel: $($test)+); }
        mod on_redis_cluster { crate::tests_on!(RedisCluster: $($test)+); }
    };
}
use tests_on_each;
