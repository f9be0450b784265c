//! The hub's files. Each is replaced whole and synced, so a kill or a power cut leaves the old or the new.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

use atomic_write_file::AtomicWriteFile;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::Error;

pub(crate) fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    |error| Error::Disk(path.to_owned(), error)
}

pub(crate) fn make_folder(folder: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed(folder))
}

pub(crate) fn lock(folder: &Path) -> Result<File, Error> {
    make_folder(folder)?;
    let file = File::create(folder.join("lock")).map_err(failed(folder))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::InUse(folder.to_owned())),
        Err(TryLockError::Error(error)) => Err(failed(folder)(error)),
    }
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => serde_json::from_slice(&bytes.map_err(failed(path))?)
            .map(Some)
            .map_err(|error| Error::Corrupt(path.to_owned(), error)),
    }
}

pub(crate) fn write(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let replace = || {
        let mut file = AtomicWriteFile::open(path)?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.write_all(&serde_json::to_vec(value)?)?;
        file.commit()
    };
    replace().map_err(failed(path))
}

pub(crate) fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub(crate) fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
