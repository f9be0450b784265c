//! supervisord's `[program:x]` sections, as `process` workloads.

mod ini;
mod program;
mod values;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use glob::MatchOptions;

use self::ini::Section;
use self::values::DEPENDS_ON_THE_HOST;
use super::writer::Writer;

#[derive(Default)]
pub(super) struct Supervisord {
    /// In the order of their first mention.
    sections: Vec<Section>,
    files: HashSet<PathBuf>,
}

impl Supervisord {
    /// Also reads the files that it includes. Those cannot include others.
    pub(super) fn read(&mut self, path: &Path, text: &str, out: &mut Writer<'_>) {
        self.merge(path, text, out);
        let Some(include) = self.remove("include") else { return };
        let Some(files) = include.settings.get("files") else { return };
        let folder = glob::Pattern::escape(&include.origin.folder().to_string_lossy());
        for pattern in files.value.split_whitespace() {
            let pattern = pattern.replace("%(here)s", &folder);
            if pattern.contains("%(") {
                files.origin.refuse(out, format!("files: {pattern:?} {DEPENDS_ON_THE_HOST}"));
                continue;
            }
            let pattern = Path::new(&folder).join(pattern);
            let as_a_shell =
                MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
            let found = glob::glob_with(&pattern.to_string_lossy(), as_a_shell);
            let found: Vec<_> = found.into_iter().flatten().flatten().collect();
            if found.is_empty() {
                files.origin.warn(out, format!("no file matches {pattern:?}; if there are any, name them in the command too"));
            }
            for file in found {
                match super::read_text(&file) {
                    Ok(text) => self.merge(&file, &text, out),
                    Err(flaw) => out.refuse(&file, flaw),
                }
            }
        }
        self.remove("include").iter().for_each(|nested| {
            nested
                .origin
                .warn(out, "[include] is left out, as supervisord ignores it in an included file")
        });
    }

    /// A section that comes twice is one, and its later settings win.
    fn merge(&mut self, path: &Path, text: &str, out: &mut Writer<'_>) {
        if !self.files.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned())) {
            return;
        }
        for section in ini::parse(path, text, out) {
            match self.sections.iter_mut().find(|earlier| earlier.name == section.name) {
                Some(earlier) => earlier.settings.extend(section.settings),
                None => self.sections.push(section),
            }
        }
    }

    fn remove(&mut self, name: &str) -> Option<Section> {
        self.sections
            .iter()
            .position(|section| section.name == name)
            .map(|index| self.sections.remove(index))
    }

    pub(super) fn finish(mut self, out: &mut Writer<'_>) {
        let defaults = self.remove("DEFAULT").map(|section| section.settings).unwrap_or_default();
        let mut daemon =
            self.remove("supervisord").map(|section| section.settings).unwrap_or_default();
        if daemon
            .get("nodaemon")
            .is_some_and(|nodaemon| values::boolean(nodaemon.value.trim()) == Ok(true))
        {
            for (key, setting) in
                ["directory", "umask"].iter().filter_map(|key| daemon.remove_entry(*key))
            {
                setting.origin.warn(
                    out,
                    format!("`{key}` is left out, as supervisord ignores it with nodaemon=true"),
                );
            }
        }
        for (key, setting) in
            daemon.iter().filter(|(key, _)| !program::INHERITED.contains(&key.as_str()))
        {
            setting
                .origin
                .warn(out, format!("`{key}` is left out, as it is about supervisord itself"));
        }
        let mut groups = BTreeMap::new();
        for section in &self.sections {
            match section.name.split_once(':') {
                Some(("program", _)) => {}
                Some(("group", group)) => {
                    let members = section
                        .settings
                        .get("programs")
                        .into_iter()
                        .flat_map(|programs| programs.value.split(','));
                    groups.extend(members.map(|member| (member.trim(), group)));
                    section.origin.warn(out, "a group becomes the label `group`, and its programs are started and stopped one by one, with no priority");
                }
                _ => section.origin.warn(
                    out,
                    format!(
                        "[{}] is left out; only [program:x] sections are imported",
                        section.name
                    ),
                ),
            }
        }
        for section in &self.sections {
            if let Some(name) = section.name.strip_prefix("program:").map(str::trim) {
                let settings = defaults
                    .iter()
                    .chain(&section.settings)
                    .map(|(key, setting)| (key.as_str(), setting))
                    .collect();
                program::Program {
                    name,
                    group: groups.get(name).copied(),
                    origin: &section.origin,
                    settings,
                    daemon: &daemon,
                }
                .import(out);
            }
        }
    }
}
