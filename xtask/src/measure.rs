//! Runs the test package's programs that take measurements.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::{cargo, root, run};
use crate::workspace::Workspace;
use crate::{dist, release};

/// Names the `soloist` that tests and measurements run, in place of the one that is built with them.
pub(crate) const UNDER_TEST: &str = "SOLOIST_UNDER_TEST";

/// Runs one of them against the optimised binary.
pub(crate) fn measure(program: &str, arguments: &[String]) -> Result<()> {
    measure_binary(program, arguments, std::env::var_os(UNDER_TEST).as_ref().map(Path::new))
}

pub(crate) fn bench(parts: &[String]) -> Result<()> {
    if !parts.iter().any(|part| part == "release") {
        return measure("bench", parts);
    }
    let workspace = Workspace::read()?;
    release::link(&workspace, &release::static_binary(&workspace)?, "release")?;
    measure_binary("bench", parts, Some(&dist::build()?))
}

fn measure_binary(program: &str, arguments: &[String], binary: Option<&Path>) -> Result<()> {
    let mut build = cargo("build --release --package soloist-tests --bins");
    let mut program = Command::new(root().join("target/release").join(program));
    match binary {
        Some(binary) => program.env(UNDER_TEST, binary),
        None => build.args(["--package", "soloist"]),
    };
    run(&mut build)?;
    run(program.args(arguments))
}
