//! Reads a workload's files as they grow and rotate. A reader that stalls costs the writer nothing.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use crate::files::Files;

const CHUNK: usize = 64 * 1024;
const GAP: &[u8] =
    b"[soloist: output may be missing here, as its files rotated before it was read]\n";

/// A place in a workload's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub(crate) inode: u64,
    pub(crate) offset: u64,
}

impl Position {
    /// Reads what its `Display` wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let (inode, offset) = text.split_once('+')?;
        Some(Self { inode: inode.parse().ok()?, offset: offset.parse::<u64>().ok()?.min(1 << 62) })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}+{}", self.inode, self.offset)
    }
}

/// Where to start reading.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Start {
    /// With the oldest output that is kept.
    Oldest,
    /// This many lines before the end.
    Tail(u32),
    /// At the last [`mark`](crate::Logs::mark).
    Mark,
    /// Where an earlier reader had come to.
    At(Position),
}

pub(crate) struct Part {
    file: File,
    inode: u64,
    length: u64,
}

impl Part {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let found = file.metadata()?;
        Ok(Self { file, inode: found.ino(), length: found.len() })
    }

    fn read(&self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; most];
        let length = self.file.read_at(&mut bytes, offset)?;
        bytes.truncate(length);
        Ok(bytes)
    }
}

/// Reads one workload's output. Its calls wait for the disk.
pub struct Reader {
    files: Arc<Files>,
    name: String,
    part: Option<Part>,
    offset: u64,
    has_gap: bool,
}

impl Reader {
    pub(crate) fn open(files: Arc<Files>, name: &str, start: Start) -> io::Result<Self> {
        let (parts, marked) = files.parts(name)?;
        let position = match start {
            Start::Oldest => None,
            Start::Tail(lines) => tail(&parts, lines)?,
            Start::Mark => marked.or(tail(&parts, 0)?),
            Start::At(position) => Some(position),
        };
        let found = position.and_then(|at| {
            Some((parts.iter().position(|part| part.inode == at.inode)?, at.offset))
        });
        let has_gap = found.is_none() && position.is_some_and(|at| at != Position::default());
        let (index, offset) = found.unwrap_or_default();
        Ok(Self {
            files,
            name: name.to_owned(),
            part: parts.into_iter().nth(index),
            offset,
            has_gap,
        })
    }

    /// How far it has come.
    pub fn position(&self) -> Position {
        Position { inode: self.part.as_ref().map_or(0, |part| part.inode), offset: self.offset }
    }

    /// The next bytes, in whole lines where it can. There are none when it has caught up.
    pub fn read(&mut self) -> io::Result<Vec<u8>> {
        while !std::mem::take(&mut self.has_gap) {
            // Listed first: once a part is seen to have a successor, nothing more is written to it.
            let (mut parts, _) = self.files.parts(&self.name)?;
            let mut bytes =
                self.part.as_ref().map_or(Ok(Vec::new()), |part| part.read(self.offset, CHUNK))?;
            if let Some(last) = bytes.iter().rposition(|byte| *byte == b'\n') {
                bytes.truncate(last + 1);
            }
            self.offset += bytes.len() as u64;
            let own = parts.iter().position(|part| part.inode == self.position().inode);
            let next = own.map_or(0, |own| own + 1);
            if !bytes.is_empty() || next == parts.len() {
                return Ok(bytes);
            }
            self.offset = 0;
            self.has_gap = self.part.replace(parts.swap_remove(next)).is_some() && own.is_none();
        }
        Ok(GAP.to_vec())
    }
}

/// Where the last `lines` lines begin, unless there are no more than that.
fn tail(parts: &[Part], mut lines: u32) -> io::Result<Option<Position>> {
    let mut is_last_byte = true;
    for part in parts.iter().rev() {
        let mut end = part.length;
        while end > 0 {
            let start = end.saturating_sub(CHUNK as u64);
            for (index, byte) in part.read(start, (end - start) as usize)?.iter().enumerate().rev()
            {
                if std::mem::take(&mut is_last_byte) || *byte == b'\n' {
                    let Some(fewer) = lines.checked_sub(1) else {
                        return Ok(Some(Position {
                            inode: part.inode,
                            offset: start + index as u64 + 1,
                        }));
                    };
                    lines = fewer;
                }
            }
            end = start;
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rest(reader: &mut Reader) -> String {
        let chunks =
            std::iter::repeat_with(|| reader.read().unwrap()).take_while(|chunk| !chunk.is_empty());
        String::from_utf8(chunks.flatten().collect()).unwrap()
    }

    #[test]
    fn readers_start_where_they_are_asked_to_follow_rotations_and_mark_gaps() {
        let folder = tempfile::tempdir().unwrap();
        let files = Arc::new(Files::open(folder.path(), 20).unwrap());
        let open = |start| Reader::open(files.clone(), "w", start).unwrap();
        let mut early = open(Start::Tail(0));
        files.append("w", b"1\n2\n3\n").unwrap();
        assert_eq!(rest(&mut early), "1\n2\n3\n");
        files.mark();
        assert_eq!(rest(&mut open(Start::Mark)), "");
        files.append("w", b"4\n5\n6").unwrap();

        let resumed = Start::At(Position::parse(&early.position().to_string()).unwrap());
        let starts =
            [Start::Tail(0), Start::Tail(2), Start::Tail(5), Start::Tail(6), Start::Mark, resumed];
        let expected = ["", "5\n6", "2\n3\n4\n5\n6", "1\n2\n3\n4\n5\n6", "4\n5\n6", "4\n5\n6"];
        assert_eq!(starts.map(|start| rest(&mut open(start))), expected);

        files.append("w", "\nxxx".repeat(9).as_bytes()).unwrap();
        assert!(rest(&mut early).starts_with("4\n[soloist: output may be missing"));
        assert!(
            rest(&mut open(Start::At(Position { inode: 1, offset: 0 })))
                .starts_with("[soloist: output")
        );
    }
}
