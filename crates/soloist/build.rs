//! Notes the commit that is being built, unless `SOLOIST_COMMIT` gives it.

use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .args(arguments)
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn main() {
    println!("cargo::rerun-if-env-changed=SOLOIST_COMMIT");
    let history = git(&["rev-parse", "--path-format=absolute", "--git-path", "logs/HEAD"]);
    if let Some(history) = history.filter(|path| std::path::Path::new(path).exists()) {
        println!("cargo::rerun-if-changed={history}");
    }
    // An unpacked release may lie within some other repository.
    let own = || {
        git(&["ls-files", "--error-unmatch", "build.rs"]).and(git(&[
            "rev-parse",
            "--short=12",
            "HEAD",
        ]))
    };
    let commit = std::env::var("SOLOIST_COMMIT").ok().or_else(own);
    println!("cargo::rustc-env=BUILT_FROM={}", commit.unwrap_or_default());
}
