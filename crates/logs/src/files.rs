//! Each workload's output, byte for byte, in `NAME.log` and the older `NAME.log.1` to `NAME.log.4`.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::reader::{Part, Position};

const PARTS: u64 = 5;

pub(crate) struct Files {
    folder: PathBuf,
    part_bytes: u64,
    /// How many marks have been made. Making one must not wait for the disk.
    marks: AtomicU64,
    /// Where each workload's output after a mark began. Locked while files are written or renamed.
    beginnings: Mutex<HashMap<String, (u64, Position)>>,
}

impl Files {
    pub(crate) fn open(folder: &Path, most_bytes: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            part_bytes: (most_bytes / PARTS).max(1),
            marks: AtomicU64::default(),
            beginnings: Mutex::default(),
        })
    }

    pub(crate) fn mark(&self) {
        self.marks.fetch_add(1, Ordering::SeqCst);
    }

    /// A workload's files, oldest first, and where its output since the last mark begins.
    pub(crate) fn parts(&self, name: &str) -> io::Result<(Vec<Part>, Option<Position>)> {
        let beginnings = self.beginnings();
        let parts = (0..PARTS).rev().filter_map(|age| match Part::open(&self.part(name, age)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened),
        });
        let beginning =
            beginnings.get(name).filter(|(mark, _)| *mark == self.marks.load(Ordering::SeqCst));
        Ok((parts.collect::<Result<_, _>>()?, beginning.map(|(_, position)| *position)))
    }

    fn beginnings(&self) -> MutexGuard<'_, HashMap<String, (u64, Position)>> {
        self.beginnings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No file is kept open: another agent that shares the folder may have rotated it since.
    pub(crate) fn append(&self, name: &str, mut lines: &[u8]) -> io::Result<()> {
        let (mut beginnings, mark) = (self.beginnings(), self.marks.load(Ordering::SeqCst));
        while !lines.is_empty() {
            let mut file =
                File::options().append(true).create(true).mode(0o600).open(self.part(name, 0))?;
            let found = file.metadata()?;
            let used = found.len();
            if beginnings.get(name).is_none_or(|(earlier, _)| *earlier != mark) {
                beginnings
                    .insert(name.to_owned(), (mark, Position { inode: found.ino(), offset: used }));
            }
            let room = usize::try_from(self.part_bytes.saturating_sub(used)).unwrap_or(usize::MAX);
            if lines.len() <= room {
                return file.write_all(lines);
            }
            let whole_lines =
                lines[..room].iter().rposition(|byte| *byte == b'\n').map(|last| last + 1);
            let (now, later) =
                lines.split_at(whole_lines.unwrap_or(if used == 0 { room } else { 0 }));
            file.write_all(now)?;
            self.rotate(name)?;
            lines = later;
        }
        Ok(())
    }

    fn rotate(&self, name: &str) -> io::Result<()> {
        for age in (1..PARTS - 1).rev() {
            // The older parts may not exist yet.
            let _ = fs::rename(self.part(name, age), self.part(name, age + 1));
        }
        fs::rename(self.part(name, 0), self.part(name, 1))
    }

    fn part(&self, name: &str, age: u64) -> PathBuf {
        let name = name.replace('/', "%");
        let name = name.replace('/', "%2F");
        self.folder.join(if age == 0 { format!("{name}.log") } else { format!("{name}.log.{age}") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_whole_lines_are_kept_within_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files::open(folder.path(), 50).unwrap();
        files.append("w", &[b'x'; 99]).unwrap();
        files
            .append(
                "w",
                (100..120).map(|number| format!("{number}\n")).collect::<String>().as_bytes(),
            )
            .unwrap();
        let part = |age| fs::read_to_string(files.part("w", age)).unwrap();
        assert_eq!([part(4), part(0)], ["110\n111\n", "118\n119\n"]);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 5);
    }
}
