//! Turns manifest files into validated configs, or into a list of problems with their positions.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("soloist.yaml");
//! std::fs::write(&path, "workloads: []\nworkloads: []\n")?;
//! let refusal = soloist_manifest::load(&[&path], &soloist_workload::Catalog::new()).unwrap_err();
//! assert!(refusal.to_string().contains("soloist.yaml:2:1: "));
//! # Ok::<(), std::io::Error>(())
//! ```

mod entries;
mod files;
mod import;
mod schema;
mod settings;
mod tree;
mod yaml;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

pub use files::files;
pub use import::{Import, ImportFormat, ImportOptions, import};
pub use schema::schema;
pub use settings::{load_settings, parse_value};
use soloist_workload::{Catalog, Problem, WorkloadConfig, suggest};

use crate::entries::Entry;
use crate::tree::{Flaw, Position};

const MOST_WORKLOADS: usize = 10_000;
const MOST_SHOWN: usize = 100;

/// Why manifests were refused: every problem found, in the order of files and lines.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Refusal(Vec<Diagnostic>);

impl Refusal {
    /// The problems.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<_> = self.0.iter().take(MOST_SHOWN).map(Diagnostic::to_string).collect();
        lines.extend(
            (self.0.len() > MOST_SHOWN).then(|| format!("and {} more", self.0.len() - MOST_SHOWN)),
        );
        f.write_str(&lines.join("\n"))
    }
}

/// One problem, shown as `FILE:LINE:COLUMN: MESSAGE`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The file, as it was named.
    pub file: PathBuf,
    /// The line and column, both from 1, unless it is about the whole file.
    pub position: Option<(usize, usize)>,
    /// What is wrong, and the likely fix.
    pub message: String,
}

impl Diagnostic {
    fn new(file: &Path, flaw: Flaw) -> Self {
        Self {
            file: file.to_owned(),
            position: flaw.position.map(|Position { line, column }| (line, column)),
            message: flaw.message,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let position =
            self.position.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
        let text = format!("{}{position}: {}", self.file.display(), self.message);
        text.chars().try_for_each(|c| {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { write!(f, "{c}") }
        })
    }
}

/// Reads files, and the manifests in folders, as one set of workloads.
pub fn load(paths: &[impl AsRef<Path>], catalog: &Catalog) -> Result<Vec<WorkloadConfig>, Refusal> {
    let texts = files(paths)?.into_iter().map(|file| (files::read_text(&file), file));
    load_texts(texts, files::folder_of, catalog)
}

/// Reads a manifest that is in no file here. Errors call it `name`, and relative paths start at `folder`.
pub fn load_text(
    name: &str,
    text: &str,
    folder: &Path,
    catalog: &Catalog,
) -> Result<Vec<WorkloadConfig>, Refusal> {
    let text = (files::decode_text(text.into()), name.into());
    load_texts([text].into_iter(), |_| Some(folder.to_owned()), catalog)
}

/// A manifest file's text, in whichever encoding it was saved.
pub fn read_text(file: &Path) -> Result<String, Refusal> {
    files::read_text(file).map_err(|flaw| Refusal(vec![Diagnostic::new(file, flaw)]))
}

fn load_texts(
    texts: impl Iterator<Item = (Result<String, Flaw>, PathBuf)>,
    folder_of: impl Fn(&Path) -> Option<PathBuf>,
    catalog: &Catalog,
) -> Result<Vec<WorkloadConfig>, Refusal> {
    let mut diagnostics = Vec::new();
    let mut entries: Vec<(PathBuf, Entry)> = Vec::new();
    let mut all_were_read = true;
    for (text, file) in texts {
        let mut flaws = Vec::new();
        match text.and_then(|text| entries::read(&text, &mut flaws)) {
            Ok(found) => entries.extend(found.into_iter().map(|entry| (file.clone(), entry))),
            Err(fatal) => {
                all_were_read = false;
                flaws.push(fatal);
            }
        }
        if let Some((file, entry)) = entries.get(MOST_WORKLOADS) {
            let flaw = entry.flaw(&Problem::at(
                &[],
                "more than 10,000 workloads; split them into several groups",
            ));
            return Err(Refusal(vec![Diagnostic::new(file, flaw)]));
        }
        diagnostics.extend(flaws.into_iter().map(|flaw| Diagnostic::new(&file, flaw)));
    }

    let mut report = |(file, entry): &(PathBuf, Entry), problem: &Problem| {
        diagnostics.push(Diagnostic::new(file, entry.flaw(problem)))
    };
    let (mut origins, mut configs) = (Vec::new(), Vec::new());
    for origin in &entries {
        let (config, problems) = origin.1.config();
        problems.iter().for_each(|problem| report(origin, problem));
        if let Some(mut config) = config {
            config.folder = folder_of(&origin.0);
            origins.push(origin);
            configs.push(config);
        }
    }
    let names: Vec<_> = entries.iter().filter_map(|(_, entry)| entry.name()).collect();
    let validated = catalog.validate(&configs);
    let unknown = if all_were_read { unknown_dependencies(&configs, &names) } else { Vec::new() };
    for (index, problem) in validated.as_ref().err().into_iter().flatten().chain(&unknown) {
        report(origins[*index], problem);
    }
    diagnostics.sort();
    diagnostics.dedup();
    validated.ok().filter(|_| diagnostics.is_empty()).ok_or(Refusal(diagnostics))
}

fn unknown_dependencies(configs: &[WorkloadConfig], names: &[String]) -> Vec<(usize, Problem)> {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let known: HashSet<_> = names.iter().copied().collect();
    let needs = configs.iter().enumerate().flat_map(|(index, config)| {
        config.depends_on().into_iter().enumerate().map(move |need| (index, need))
    });
    let unknown = needs.filter(|(_, (_, name))| !known.contains(name.as_str())).take(MOST_SHOWN);
    let problem = |position: usize, name: &str| {
        Problem::at(
            &["config", "dependsOn", &position.to_string()],
            format!("there is no workload {name:?}; {}", suggest(name, &names)),
        )
    };
    unknown.map(|(index, (position, name))| (index, problem(position, &name))).collect()
}
