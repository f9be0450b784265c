//! Files that are generated from the code.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, command, conda_program, root, run};

pub(crate) fn generate(only_check: bool) -> Result<()> {
    // As for the tests. With other features, most dependencies would be built a second time.
    run(&mut cargo("test --workspace --all-features --locked --no-run --quiet"))?;
    let soloist = |argument: &str| -> Result<_> {
        let mut soloist = Command::new(std::env::current_exe()?.with_file_name("soloist"));
        soloist.arg(argument).env_clear();
        Ok(soloist)
    };
    let helm = "template soloist deploy/helm/soloist --namespace soloist --kube-version 1.34.0";
    let files = [
        ("docs/manifest.schema.json", soloist("schema")?),
        ("deploy/helm/soloist/crds/crds.yaml", soloist("crds")?),
        ("deploy/soloist.yaml", command(&format!("{} {helm}", conda_program("helm").display()))),
    ];
    for (file, mut printer) in files {
        let printed = printer.stderr(Stdio::inherit()).output();
        let printed =
            printed.with_context(|| format!("cannot make {file}; run `cargo xtask setup`"))?;
        ensure!(printed.status.success(), "cannot make {file}");
        let path = root().join(file);
        if fs::read(&path).ok().as_ref() != Some(&printed.stdout) {
            ensure!(!only_check, "{file} is out of date; run `cargo xtask codegen`");
            fs::write(path, printed.stdout)?;
            println!("wrote {file}");
        }
    }
    Ok(())
}
