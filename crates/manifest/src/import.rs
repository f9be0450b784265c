//! Turns other programs' files into a manifest, and says what it cannot carry over.

mod crontab;
mod highlander;
mod supervisord;
mod writer;

use std::path::Path;

use soloist_workload::Catalog;

use self::highlander::Highlander;
use self::supervisord::Supervisord;
use self::writer::Writer;
use crate::tree::Flaw;
use crate::{Diagnostic, Refusal, files};

/// What can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImportFormat {
    /// A user's crontab.
    Crontab,
    /// A crontab that names a user on each line.
    SystemCrontab,
    /// supervisord's config.
    Supervisord,
    /// k8-highlander's config, or its custom resources.
    Highlander,
}

/// What the files do not say themselves.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// What they are. By default, each one's path and lines tell.
    pub format: Option<ImportFormat>,
    /// The host's time zone, if it has a name.
    pub time_zone: Option<String>,
}

/// What has come of an import.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Import {
    /// The manifest, as YAML.
    pub manifest: String,
    /// The shell command that runs it, once it is saved as `soloist.yaml`. It has no password.
    pub command: String,
    /// What is left out of it, or works differently.
    pub warnings: Vec<Diagnostic>,
}

/// Makes one manifest of these files, whose every workload `catalog` has validated.
pub fn import(
    paths: &[impl AsRef<Path>],
    options: &ImportOptions,
    catalog: &Catalog,
) -> Result<Import, Refusal> {
    let (mut out, mut supervisord, mut highlander) =
        (Writer::new(catalog), Supervisord::default(), Highlander::default());
    for path in paths.iter().map(AsRef::as_ref) {
        match read_text(path) {
            _ if crontab::is_ignored_by_cron(path) => {
                out.warn(path, Flaw::whole("is left out, as cron ignores a file with such a name; to import it, copy it elsewhere"));
            }
            Ok(text) if text.trim().is_empty() && paths.len() == 1 => {
                out.refuse(path, Flaw::whole("is empty; check the command that made it"))
            }
            Ok(text) => match options.format.or_else(|| guess_format(&text)) {
                Some(ImportFormat::Supervisord) => supervisord.read(path, &text, &mut out),
                Some(ImportFormat::Highlander) => highlander.read(path, &text, &mut out),
                _ => crontab::import(path, &text, options, &mut out),
            },
            Err(flaw) => out.refuse(path, flaw),
        }
    }
    // These refer to each other across files.
    supervisord.finish(&mut out);
    highlander.finish(&mut out);
    out.finish()
}

fn read_text(path: &Path) -> Result<String, Flaw> {
    files::read_text(path).map(|text| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// By its first line that says something. No line of a crontab begins like these.
fn guess_format(text: &str) -> Option<ImportFormat> {
    let first =
        text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
    let key = first.split_once(':').map(|(key, _)| key.trim().trim_matches(['"', '\'']));
    if first.starts_with([';', '[']) {
        Some(ImportFormat::Supervisord)
    } else if first.starts_with("---")
        || first.starts_with(['{', '%'])
        || key.is_some_and(|key| key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)))
    {
        Some(ImportFormat::Highlander)
    } else {
        None
    }
}

/// A word for a shell.
fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "@%+=:,./-_".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
