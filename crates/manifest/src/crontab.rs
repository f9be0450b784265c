//! Turns crontabs into a manifest, and says what it cannot carry over.

mod accounts;
mod line;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::{Map, Value, json};
use soloist_workload::{Catalog, WorkloadConfig};

use self::line::{Job, Line};
use crate::tree::{Flaw, Position};
use crate::{Diagnostic, Refusal, files};

const HEADER: &str = "\
# Unlike cron, Soloist skips a slot while the last run is under way (`concurrency: forbid`), and after
# an outage runs the latest slot that it has missed (`missed: latest`).
";

/// What a crontab does not say itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CrontabOptions {
    /// Whether each line names a user. By default, the file's path and lines tell.
    pub is_system: Option<bool>,
    /// The host's time zone, if it has a name.
    pub time_zone: Option<String>,
}

/// What has come of an import.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Import {
    /// The manifest, as YAML.
    pub manifest: String,
    /// What is left out of it, or works differently.
    pub warnings: Vec<Diagnostic>,
}

/// Makes one manifest of these crontabs. `catalog` must have the type `cronjob`.
pub fn import_crontabs(
    paths: &[impl AsRef<Path>],
    options: &CrontabOptions,
    catalog: &Catalog,
) -> Result<Import, Refusal> {
    let mut importer = Importer {
        options,
        catalog,
        entries: String::new(),
        names: HashSet::new(),
        warnings: Vec::new(),
        errors: Vec::new(),
    };
    for path in paths.iter().map(AsRef::as_ref) {
        match files::read_text(path) {
            _ if accounts::is_ignored_by_cron(path) => {
                importer.warnings.push(Diagnostic::new(path, Flaw::whole("is left out, as cron ignores a file with such a name; to import it, copy it elsewhere")));
            }
            Ok(text) if text.trim().is_empty() && paths.len() == 1 => importer.errors.push(
                Diagnostic::new(path, Flaw::whole("is empty; check the command that made it")),
            ),
            Ok(text) => importer.read(path, &text.replace("\r\n", "\n").replace('\r', "\n")),
            Err(flaw) => importer.errors.push(Diagnostic::new(path, flaw)),
        }
    }
    let Importer { entries, warnings, errors, .. } = importer;
    let manifest = if entries.is_empty() {
        "workloads: []\n".to_owned()
    } else {
        format!("{HEADER}workloads:\n{entries}")
    };
    if errors.is_empty() { Ok(Import { manifest, warnings }) } else { Err(Refusal(errors)) }
}

/// A name for a job, and its fields in the order that they are written.
type Draft = (String, Vec<(&'static str, Value)>);

struct Importer<'a> {
    options: &'a CrontabOptions,
    catalog: &'a Catalog,
    entries: String,
    names: HashSet<String>,
    warnings: Vec<Diagnostic>,
    errors: Vec<Diagnostic>,
}

impl Importer<'_> {
    fn read(&mut self, path: &Path, text: &str) {
        let lines: Vec<_> = text.lines().map(line::parse).collect();
        let is_system = self
            .options
            .is_system
            .unwrap_or_else(|| accounts::is_system_path(path) || self.guess_users(path, &lines));
        let (mut env, mut zone, mut comments) =
            (BTreeMap::new(), self.options.time_zone.clone(), Vec::new());
        for (index, line) in lines.iter().enumerate() {
            let here = |message: String| {
                Diagnostic::new(path, Flaw::at(Position { line: index + 1, column: 1 }, message))
            };
            match line {
                Line::Comment(comment) => {
                    comments.push(*comment);
                    continue;
                }
                Line::Blank => {}
                Line::Variable("CRON_TZ", value) => zone = Some((*value).to_owned()).filter(|zone| !zone.is_empty()).or(self.options.time_zone.clone()),
                Line::Variable(name, value) => match line::caveat(name, value) {
                    Some(caveat) => self.warnings.push(here(format!("{name} is left out: {caveat}"))),
                    None => {
                        if *name == "TZ" {
                            self.warnings.push(here("TZ reaches the commands, and does not move their schedules; for that, set `timeZone`".to_owned()));
                        }
                        env.insert(*name, *value);
                    }
                },
                Line::Job(job) if job.schedule.eq_ignore_ascii_case("@reboot") => {
                    self.warnings.push(here("this @reboot line is left out; for a command that each new leader runs, write a `process`".to_owned()));
                }
                Line::Job(job) => {
                    let mut warnings = Vec::new();
                    if !is_system && self.options.is_system.is_none() && accounts::starts_with_stranger(job.rest, env.get("PATH").copied()) {
                        warnings.push("its first word is no program on this host; if it names a user, add --format system-crontab");
                    }
                    if zone.is_none() {
                        warnings.push("this host's time zone has no name, so UTC is used; set `timeZone`, or TZ for this command");
                    }
                    let owner = if is_system { None } else { accounts::owner_of(path) };
                    match config(job, is_system, owner, &env, zone.as_deref().unwrap_or("UTC"), &mut warnings).and_then(|config| self.add(config, &comments)) {
                        Ok(()) => self.warnings.extend(warnings.into_iter().map(|warning| here(warning.to_owned()))),
                        Err(error) => self.errors.push(here(error)),
                    }
                }
                Line::Unknown => self.errors.push(here("this is no crontab line; write a schedule of five fields and a command, or NAME=VALUE".to_owned())),
            }
            comments.clear();
        }
    }

    fn guess_users(&mut self, path: &Path, lines: &[Line<'_>]) -> bool {
        let commands = lines
            .iter()
            .filter_map(|line| if let Line::Job(job) = line { Some(job.rest) } else { None });
        let search_path = lines.iter().find_map(|line| {
            if let Line::Variable("PATH", folders) = line { Some(*folders) } else { None }
        });
        let has_users = accounts::start_with_users(&commands.collect::<Vec<_>>(), search_path);
        if has_users {
            self.warnings.push(Diagnostic::new(path, Flaw::whole("is read as a system crontab, with a user on each line; if it is not, add --format crontab")));
        }
        has_users
    }

    fn add(&mut self, (stem, fields): Draft, comments: &[&str]) -> Result<(), String> {
        let mut names =
            (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}-{number}") });
        let name = names.find(|name| !self.names.contains(name)).unwrap_or_default();
        let config: Map<_, _> =
            fields.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect();
        if let Err(problems) =
            self.catalog.validate(&[WorkloadConfig::new("cronjob", &name, config.into())])
        {
            let problems: Vec<_> = problems
                .iter()
                .map(|(_, problem)| problem.to_string().replace("config.", ""))
                .collect();
            return Err(problems.join("; "));
        }
        // A long block is the file's own header, and not about this job.
        for comment in comments.iter().filter(|_| comments.len() <= 3) {
            self.entries += &format!("  {}\n", comment.replace(is_unprintable, " "));
        }
        self.entries +=
            &format!("  - type: cronjob\n    name: {}\n    config:\n", quoted(&json!(name)));
        self.entries
            .extend(fields.iter().map(|(key, value)| format!("      {key}: {}\n", quoted(value))));
        self.names.insert(name);
        Ok(())
    }
}

fn config(
    job: &Job<'_>,
    is_system: bool,
    owner: Option<&str>,
    env: &BTreeMap<&str, &str>,
    zone: &str,
    warnings: &mut Vec<&str>,
) -> Result<Draft, String> {
    let (user, command) = if is_system {
        line::first_word(job.rest).map_or((None, ""), |(user, command)| (Some(user), command))
    } else {
        (owner, job.rest)
    };
    if command.trim().is_empty() {
        return Err(format!(
            "this line has no command{}",
            if is_system {
                " after its user; for a user's crontab, add --format crontab"
            } else {
                ""
            }
        ));
    }
    if user.is_some_and(|user| user.contains('/')) {
        return Err(
            "this line names no user; add one, or for a user's crontab --format crontab".to_owned()
        );
    }
    let script = line::script(command);
    if line::leaves_work_behind(&script) {
        warnings.push("what a job leaves in the background is ended with it; have this wait for its work, or make that a `process`");
    }
    let command_field = match env.get("SHELL") {
        None | Some(&"/bin/sh") => json!(script),
        Some(shell) => json!([shell, "-c", script]),
    };
    let home = env.get("HOME").map(|home| (*home).to_owned()).or_else(|| accounts::home_of(user));
    if home.is_none() {
        warnings.push("its user has no home folder on this host, so it starts in the manifest's folder; set `workingDir`");
    }
    let fields = [
        ("schedule", json!(job.schedule)),
        ("timeZone", json!(zone)),
        ("command", command_field),
        ("user", json!(user)),
        ("workingDir", json!(home)),
        ("env", if env.is_empty() { Value::Null } else { json!(env) }),
    ];
    Ok((
        line::name_for(command),
        fields.into_iter().filter(|(_, value)| !value.is_null()).collect(),
    ))
}

fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

/// JSON is YAML, once what YAML cannot hold as it is has been escaped.
fn quoted(value: &Value) -> String {
    value
        .to_string()
        .chars()
        .map(|c| if is_unprintable(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect()
}
