//! The release that this version must stay compatible with, built from git history and cached.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::rustdoc;
use crate::shell::{cache, cargo, command, output, run, succeeds};
use crate::workspace::Workspace;

/// The commit of the latest release.
pub(crate) const COMMIT: &str = "80f74e3";

pub(crate) fn is_in_history() -> bool {
    succeeds(&format!("git cat-file -e {COMMIT}^{{commit}}"))
}

/// The release's `soloist` program.
pub(crate) fn binary(workspace: &Workspace) -> Result<PathBuf> {
    // `--examples` turns on the dev-dependencies' features, so the tests' dependencies are reused.
    let build = cargo("build --workspace --bin soloist --examples --all-features --locked");
    cached(workspace, "soloist", build, "debug/soloist")
}

/// The release's static `soloist` program, built as the release built it.
pub(crate) fn static_binary(workspace: &Workspace) -> Result<PathBuf> {
    cached(workspace, "soloist-static", cargo("xtask dist"), "dist/root/usr/local/bin/soloist")
}

/// Puts a program of the release in the folder of this profile's programs, where tests look for it.
pub(crate) fn link(workspace: &Workspace, program: &Path, profile: &str) -> Result<()> {
    let folder = workspace.folder("target_directory")?.join(profile);
    fs::create_dir_all(&folder)?;
    let link = folder.join("soloist-released");
    let _ = fs::remove_file(&link);
    Ok(std::os::unix::fs::symlink(program, link)?)
}

/// A folder with the rustdoc JSON of each of the release's libraries.
pub(crate) fn rustdoc_json(workspace: &Workspace) -> Result<PathBuf> {
    // The JSON's format changes with the toolchain.
    let version = output(&mut command("rustdoc --version"))?;
    let name = format!("rustdoc-{}", version.split(' ').nth(1).unwrap_or_default());
    cached(workspace, &name, rustdoc::json_command("--cap-lints allow"), "doc")
}

/// Gives the cache's entry `name`. If it is missing, `build` runs in a checkout of the release, and
/// `product` is moved there from that checkout's target folder.
fn cached(workspace: &Workspace, name: &str, mut build: Command, product: &str) -> Result<PathBuf> {
    let folder = cache().join(format!("release-{COMMIT}"));
    let entry = folder.join(name);
    if !entry.exists() {
        let checkout = folder.join(format!("checkout-{}", std::process::id()));
        let built = check_out(&checkout).and_then(|()| {
            run(build
                .current_dir(&checkout)
                .env("CARGO_TARGET_DIR", checkout.join("target"))
                // Dependencies are shared with this workspace. Cargo keeps the release's own crates
                // apart from ours, which have the same names and versions, only if a wrapper is set.
                .env("CARGO_BUILD_BUILD_DIR", workspace.folder("build_directory")?)
                .env("RUSTC_WORKSPACE_WRAPPER", "/usr/bin/env"))?;
            Ok(fs::rename(checkout.join("target").join(product), &entry)?)
        });
        let _ = fs::remove_dir_all(&checkout);
        built?;
    }
    Ok(entry)
}

fn check_out(folder: &Path) -> Result<()> {
    ensure!(is_in_history(), "this clone lacks the release {COMMIT}; run `git fetch --unshallow`");
    fs::create_dir_all(folder)?;
    let archive = folder.join("source.tar");
    run(command(&format!("git archive {COMMIT} --output")).arg(&archive))?;
    // With the commit's file times, Cargo could take another release's build for this one's.
    run(command("tar --extract --touch --file").arg(&archive).current_dir(folder))
}
