//! Collects an import's workloads, warnings and errors, and writes the manifest.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::{Map, Value, json};
use soloist_workload::{Catalog, WorkloadConfig};

use super::Import;
use crate::tree::Flaw;
use crate::{Diagnostic, MOST_WORKLOADS, Refusal};

/// A workload's fields, in the order that they are written. Those that are null or empty are left out.
pub(super) type Fields = Vec<(&'static str, Value)>;

pub(super) struct Writer<'a> {
    catalog: &'a Catalog,
    /// Comments for the top of the manifest.
    pub(super) header: &'static str,
    /// The agent's flags, each as a shell takes it.
    pub(super) flags: Vec<String>,
    entries: String,
    names: HashSet<String>,
    /// The last number that each name has been given.
    numbers: HashMap<String, usize>,
    warnings: Vec<Diagnostic>,
    errors: Vec<Diagnostic>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            header: "",
            flags: Vec::new(),
            entries: String::new(),
            names: HashSet::new(),
            numbers: HashMap::new(),
            warnings: Vec::new(),
            errors: Vec::new(),
        }
    }

    pub(super) fn warn(&mut self, file: &Path, flaw: Flaw) {
        self.warnings.push(Diagnostic::new(file, flaw));
    }

    pub(super) fn refuse(&mut self, file: &Path, flaw: Flaw) {
        self.errors.push(Diagnostic::new(file, flaw));
    }

    /// Gives the name that it has got, which is `wanted` if that is valid and free.
    pub(super) fn add(
        &mut self,
        workload_type: &str,
        wanted: &str,
        mut fields: Fields,
        comments: &[&str],
    ) -> Result<String, String> {
        if self.names.len() == MOST_WORKLOADS {
            return Err("more than 10,000 workloads; split them into several groups".to_owned());
        }
        let name = self.free_name(wanted);
        fields.retain(|(_, value)| ![json!(null), json!([]), json!({})].contains(value));
        let config: Map<_, _> =
            fields.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect();
        self.catalog
            .validate(&[WorkloadConfig::new(workload_type, &name, config.into())])
            .map_err(|problems| {
                problems
                    .iter()
                    .map(|(_, problem)| problem.to_string().replace("config.", ""))
                    .collect::<Vec<_>>()
                    .join("; ")
            })?;
        self.entries.extend(
            comments.iter().map(|comment| format!("  {}\n", comment.replace(is_unprintable, " "))),
        );
        self.entries +=
            &format!("  - type: {workload_type}\n    name: {}\n    config:\n", yaml(&json!(name)));
        self.entries
            .extend(fields.iter().map(|(key, value)| format!("      {key}: {}\n", yaml(value))));
        self.names.insert(name.clone());
        Ok(name)
    }

    fn free_name(&mut self, wanted: &str) -> String {
        let stem = valid_name(wanted);
        let mut name = stem.clone();
        while self.names.contains(&name) {
            let number = self.numbers.entry(stem.clone()).or_insert(1);
            *number += 1;
            name = format!("{stem:.56}-{number}");
        }
        name
    }

    pub(super) fn finish(self) -> Result<Import, Refusal> {
        let Self { header, flags, entries, mut warnings, mut errors, .. } = self;
        for diagnostics in [&mut warnings, &mut errors] {
            diagnostics.sort();
            diagnostics.dedup();
        }
        let command =
            flags.iter().fold("soloist agent -f soloist.yaml".to_owned(), |command, flag| {
                format!("{command} {flag}")
            });
        let workloads =
            if entries.is_empty() { " []\n".to_owned() } else { format!("\n{entries}") };
        let manifest = format!(
            "# Run it with: {}\n{header}workloads:{workloads}",
            command.replace(is_unprintable, " ")
        );
        if errors.is_empty() {
            Ok(Import { manifest, command, warnings })
        } else {
            Err(Refusal(errors))
        }
    }
}

/// The nearest name that a workload or a group can have.
pub(super) fn valid_name(wanted: &str) -> String {
    let name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-");
    let name = Some(name.trim_start_matches(['-', '_', '.'])).filter(|name| !name.is_empty());
    format!("{:.63}", name.unwrap_or("workload"))
}

fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

/// JSON is YAML, once what YAML cannot hold as it is has been escaped. A script reads better as a block.
fn yaml(value: &Value) -> String {
    let is_a_block = |text: &&str| {
        text.contains('\n')
            && text.trim() == *text
            && !text.contains(|c| c != '\n' && is_unprintable(c))
    };
    if let Some(script) = value.as_str().filter(is_a_block) {
        return script
            .lines()
            .fold("|-".to_owned(), |block, line| format!("{block}\n        {line}"));
    }
    let escaped = |c: char| {
        if is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }
    };
    value.to_string().chars().map(escaped).collect()
}
