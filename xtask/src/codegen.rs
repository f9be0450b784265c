//! Files that are generated from the code.

use std::fs;
use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::shell::{cargo, root};

/// Each file, and the arguments with which `soloist` prints it.
const GENERATED: [(&str, &str); 1] = [("docs/manifest.schema.json", "schema")];

pub(crate) fn generate(only_check: bool) -> Result<()> {
    for (file, arguments) in GENERATED {
        let printed = cargo(&format!("run --quiet --bin soloist -- {arguments}"))
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(printed.status.success(), "`soloist {arguments}` failed");
        let path = root().join(file);
        if fs::read(&path).ok().as_ref() != Some(&printed.stdout) {
            ensure!(!only_check, "{file} is out of date; run `cargo xtask codegen`");
            fs::write(path, printed.stdout)?;
            println!("wrote {file}");
        }
    }
    Ok(())
}
