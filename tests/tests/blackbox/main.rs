//! Black-box tests of the `soloist` binary, linked as one program.

#![allow(clippy::unwrap_used, reason = "tests")]

mod adapters;
mod credentials;
mod cron;
mod damage;
mod faults;
mod hosts;
mod hub;
mod observe;
mod operate;
mod output;
mod process;
mod reload;
mod resources;
mod run;
mod runners;
mod stores;
mod tasks;

use serde_json::{Value, json};

/// A manifest of `process` workloads, from a mapping of names to configs.
fn processes(configs: Value) -> String {
    manifest("process", configs)
}

fn manifest(workload_type: &str, configs: Value) -> String {
    let entry = |(name, config)| json!({"type": workload_type, "name": name, "config": config});
    Value::from_iter(configs.as_object().unwrap().iter().map(entry)).to_string()
}

/// Runs a test's calls of the API.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Makes a test on this store of each of these functions in the parent module.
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
