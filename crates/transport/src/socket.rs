//! Unix sockets that only their owner can use, at paths of any length.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio::net::{UnixListener, UnixStream};

use crate::Address;

/// The most that `sun_path` holds.
const LONGEST_PATH: usize = 107;

/// A listening socket, whose file goes when it does.
pub(crate) struct Socket {
    listener: UnixListener,
    path: PathBuf,
    file: fs::Metadata,
}

impl Socket {
    /// Takes the place of a socket that nobody listens on, and of nothing else.
    pub(crate) async fn bind(path: &Path) -> io::Result<Self> {
        if path.symlink_metadata().is_ok() && !Address::unix(path).is_abandoned().await {
            return Err(ErrorKind::AddrInUse.into());
        }
        // Under another name until it listens, so that nobody takes it for a stale one.
        let hidden = path.with_file_name(format!(".{:x}", fastrand::u64(..)));
        let listener = UnixListener::bind(shortened(&hidden)?.0)?;
        let mut socket = Self { listener, file: hidden.metadata()?, path: hidden };
        fs::set_permissions(&socket.path, Permissions::from_mode(0o600))?;
        fs::rename(&socket.path, path)?;
        socket.path = path.to_owned();
        Ok(socket)
    }

    pub(crate) async fn accept(&self) -> io::Result<UnixStream> {
        loop {
            let (stream, _) = self.listener.accept().await?;
            // Another user may have connected before the mode was set.
            if [0, self.file.uid()].contains(&stream.peer_cred()?.uid()) {
                return Ok(stream);
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.path.symlink_metadata().is_ok_and(|found| found.ino() == self.file.ino()) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub(crate) async fn connect(path: &Path) -> io::Result<UnixStream> {
    let (path, _folder) = shortened(path)?;
    UnixStream::connect(path).await
}

/// Another path to the same place, which holds for as long as the file is open.
fn shortened(path: &Path) -> io::Result<(PathBuf, Option<File>)> {
    match path.parent().zip(path.file_name()).filter(|_| path.as_os_str().len() > LONGEST_PATH) {
        Some((folder, name)) => {
            let folder = File::open(folder)?;
            Ok((
                Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name),
                Some(folder),
            ))
        }
        None => Ok((path.to_owned(), None)),
    }
}
