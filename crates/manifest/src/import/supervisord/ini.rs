//! INI, as Python's configparser reads it for supervisord.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::files::folder_of;
use crate::import::writer::Writer;
use crate::tree::{Flaw, Position};

const MOST_SECTIONS: usize = 20_000;

pub(super) struct Section {
    pub(super) name: String,
    pub(super) origin: Origin,
    pub(super) settings: BTreeMap<String, Setting>,
}

pub(super) struct Setting {
    pub(super) value: String,
    pub(super) origin: Origin,
}

pub(super) struct Origin {
    file: PathBuf,
    line: usize,
}

impl Origin {
    pub(super) fn folder(&self) -> PathBuf {
        folder_of(&self.file).unwrap_or_default()
    }

    pub(super) fn warn(&self, out: &mut Writer<'_>, message: impl ToString) {
        out.warn(&self.file, Flaw::at(Position { line: self.line, column: 1 }, message));
    }

    pub(super) fn refuse(&self, out: &mut Writer<'_>, message: impl ToString) {
        out.refuse(&self.file, Flaw::at(Position { line: self.line, column: 1 }, message));
    }
}

/// A comment begins at the start of a line or after a space, even within quotes.
fn without_comment(line: &str) -> &str {
    let is_a_start =
        |index: &usize| line[..*index].chars().next_back().is_none_or(char::is_whitespace);
    &line[..line
        .match_indices([';', '#'])
        .map(|(index, _)| index)
        .find(is_a_start)
        .unwrap_or(line.len())]
}

pub(super) fn parse(file: &Path, text: &str, out: &mut Writer<'_>) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    // The latest key, and its indentation. A line that is indented further goes on with its value.
    let mut open: Option<(String, usize)> = None;
    for (index, line) in text.lines().enumerate() {
        let (content, indent) =
            (without_comment(line).trim(), line.chars().take_while(|c| c.is_whitespace()).count());
        let origin = Origin { file: file.to_owned(), line: index + 1 };
        let continued = open
            .as_ref()
            .filter(|(_, own)| indent > *own)
            .and_then(|(key, _)| sections.last_mut()?.settings.get_mut(key));
        let header = content.strip_prefix('[').and_then(|rest| rest.rsplit_once(']'));
        if content.is_empty() {
            continue;
        } else if let Some(setting) = continued {
            setting.value.extend(["\n", content]);
        } else if let Some((name, _)) = header {
            if sections.len() == MOST_SECTIONS {
                origin.refuse(out, "more than 20,000 sections; split them into several groups");
                break;
            }
            open = None;
            sections.push(Section { name: name.to_owned(), origin, settings: BTreeMap::new() });
        } else if let Some((section, (key, value))) =
            sections.last_mut().zip(content.split_once(['=', ':']))
        {
            let key = key.trim().to_lowercase();
            section
                .settings
                .insert(key.clone(), Setting { value: value.trim().to_owned(), origin });
            open = Some((key, indent));
        } else {
            origin.refuse(out, "this is no line of a supervisord config; write [program:NAME], or KEY=VALUE below that");
        }
    }
    sections
}
