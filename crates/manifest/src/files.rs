//! Which files make up a manifest, and their text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::tree::{Flaw, Position};
use crate::{Diagnostic, Refusal};

const LARGEST_FILE: u64 = 16 * 1024 * 1024;

/// The files that `paths` stand for. A folder stands for the `.yaml`, `.yml` and `.json` files
/// directly in it that are not hidden, in order of name.
pub fn files(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>, Refusal> {
    let mut files = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let refusal = |flaw| Refusal(vec![Diagnostic::new(path, flaw)]);
        let found = if path.is_dir() {
            in_folder(path).map_err(|error| refusal(unreadable(&error)))?
        } else {
            vec![path.to_owned()]
        };
        if found.is_empty() {
            return Err(refusal(Flaw::whole(
                "has no .yaml, .yml or .json file; to run nothing, add one with `workloads: []`",
            )));
        }
        files.extend(found);
    }
    Ok(files)
}

fn in_folder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if !name.starts_with('.')
            && [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
            && !entry.path().is_dir()
        {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Where a file's relative paths start. Links are not followed, so swapping one changes no config.
pub(crate) fn folder_of(file: &Path) -> Option<PathBuf> {
    if file.starts_with("/dev/fd") || file == Path::new("/dev/stdin") {
        return std::env::current_dir().ok();
    }
    Some(std::path::absolute(file).ok()?.parent()?.to_owned())
}

fn unreadable(error: &io::Error) -> Flaw {
    Flaw::whole(format!("cannot be read: {error}"))
}

pub(crate) fn read_text(file: &Path) -> Result<String, Flaw> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&error))?;
    decode_text(bytes)
}

pub(crate) fn decode_text(bytes: Vec<u8>) -> Result<String, Flaw> {
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(Flaw::whole("is larger than 16 MiB; split it into several files"));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text =
            char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok()
            .filter(|_| odd.is_empty())
            .ok_or_else(|| Flaw::whole("is not valid UTF-16; save it as UTF-8"))
    };
    let text = match bytes.as_slice() {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid =
                String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
            Flaw::at(Position::after(&valid), "this is not UTF-8; save the file as UTF-8")
        })?,
    };
    // The parser would take a NUL for the end of the file.
    match text.split_once('\0') {
        Some((before, _)) => {
            Err(Flaw::at(Position::after(before), "a NUL character; save the file as UTF-8 text"))
        }
        None => Ok(text.trim_start_matches('\u{FEFF}').to_owned()),
    }
}
