//! Installs what the test suites need.

use anyhow::Result;

use crate::shell::{command, is_installed, is_root, run};

/// Each program, and the Debian package that has it.
const PROGRAMS: &[(&str, &str)] = &[("unshare", "util-linux"), ("dockerd", "docker.io")];

pub(crate) fn install() -> Result<()> {
    let missing: Vec<_> = PROGRAMS
        .iter()
        .filter(|(program, _)| !is_installed(program))
        .map(|(_, package)| package)
        .collect();
    if !missing.is_empty() {
        let sudo = if is_root() { "" } else { "sudo " };
        let apt = |arguments| {
            command(&format!(
                "{sudo}env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 -qq {arguments}"
            ))
        };
        run(&mut apt("update"))?;
        run(apt("install --yes --no-install-recommends").args(missing))?;
    }
    println!("everything that the tests use is installed");
    Ok(())
}
