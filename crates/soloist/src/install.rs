//! `install`: copies this program, for an image that has no shell or `cp`.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use atomic_write_file::AtomicWriteFile;

use crate::failure::Failure;
use crate::output::note;

pub(crate) fn run(folder: &Path) -> Result<ExitCode, Failure> {
    let path = folder.join("soloist");
    let copy = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        // By a rename, as an earlier copy may be running.
        let mut copy = AtomicWriteFile::open(&path)?;
        io::copy(&mut File::open("/proc/self/exe")?, &mut copy)?;
        copy.set_permissions(Permissions::from_mode(0o755))?;
        copy.commit()
    };
    copy().map_err(|error| {
        Failure::usage(format!(
            "cannot write {}: {error}; choose a writable folder",
            path.display()
        ))
    })?;
    note(&format!("installed {}", path.display()));
    if cfg!(not(target_feature = "crt-static")) {
        note(
            "warning: this build needs the C library that it was built with; `cargo xtask dist` makes one that runs in any image",
        );
    }
    Ok(ExitCode::SUCCESS)
}
