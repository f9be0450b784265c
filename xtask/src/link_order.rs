//! Links the static binary so that the functions which an agent calls lie together.
//!
//! They are a tenth of the code. The kernel maps code 64 KiB at a time, so in their usual order they
//! bring half of the rest into each agent's memory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::call_trace::called_functions;
use crate::shell::{command, output, root, run};

/// Where the linker keeps its arguments and inputs, so that linking again compiles nothing.
const LINKER_INPUTS: &str = "target/linker-inputs.tar";

/// Runs a `cargo rustc` that writes `binary`, and links that again in the better order.
pub(crate) fn build(cargo_rustc: &mut Command, binary: &Path) -> Result<()> {
    let libraries = output(&mut command("rustc --print target-libdir"))?;
    let linker = PathBuf::from(libraries.trim()).with_file_name("bin/gcc-ld/ld.lld");
    if !linker.exists() {
        eprintln!("warning: this Rust comes without lld, so agents will use more memory");
        return run(cargo_rustc);
    }
    run(cargo_rustc.args(["--", &format!("-Clink-arg=-Wl,--reproduce={LINKER_INPUTS}")]))?;
    let functions = called_functions(binary, include_str!("../typical-run.sh"));
    let Some(functions) = functions.context("cannot trace xtask/typical-run.sh")? else {
        eprintln!("warning: ptrace is not allowed here, so agents will use more memory");
        return Ok(());
    };
    link_again(&linker, &functions, binary)
}

fn link_again(linker: &Path, first_functions: &[String], binary: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("order.txt"), first_functions.join("\n"))?;
    run(command("tar --extract --strip-components 1 --file")
        .arg(root().join(LINKER_INPUTS))
        .current_dir(&folder))?;
    run(Command::new(linker)
        .args(["@response.txt", "--symbol-ordering-file=order.txt", "-o"])
        .arg(binary)
        .current_dir(&folder))
}
