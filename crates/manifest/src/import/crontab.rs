//! Crontabs, as `cronjob` workloads.

mod accounts;
mod line;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

pub(super) use self::accounts::is_ignored_by_cron;
use self::line::{Job, Line};
use super::writer::{Fields, Writer};
use super::{ImportFormat, ImportOptions};
use crate::tree::{Flaw, Position};

const HEADER: &str = "\
# Unlike cron, Soloist skips a slot while the last run is under way (`concurrency: forbid`), and after
# an outage runs the latest slot that it has missed (`missed: latest`).
";

pub(super) fn import(path: &Path, text: &str, options: &ImportOptions, out: &mut Writer<'_>) {
    let lines: Vec<_> = text.lines().map(line::parse).collect();
    let is_system = match options.format {
        Some(format) => format == ImportFormat::SystemCrontab,
        None => accounts::is_system_path(path) || guess_users(path, &lines, out),
    };
    let (mut env, mut zone, mut comments) =
        (BTreeMap::new(), options.time_zone.clone(), Vec::new());
    for (index, line) in lines.iter().enumerate() {
        let here = |message: &str| Flaw::at(Position { line: index + 1, column: 1 }, message);
        match line {
            Line::Comment(comment) => {
                comments.push(*comment);
                continue;
            }
            Line::Blank => {}
            Line::Variable("CRON_TZ", "") => zone.clone_from(&options.time_zone),
            Line::Variable("CRON_TZ", value) => zone = Some((*value).to_owned()),
            Line::Variable(name, value) => match line::caveat(name, value) {
                Some(caveat) => out.warn(path, here(&format!("{name} is left out: {caveat}"))),
                None => {
                    if *name == "TZ" {
                        out.warn(path, here("TZ reaches the commands, and does not move their schedules; for that, set `timeZone`"));
                    }
                    env.insert(*name, *value);
                }
            },
            Line::Job(job) if job.schedule.eq_ignore_ascii_case("@reboot") => {
                out.warn(path, here("this @reboot line is left out; for a command that each new leader runs, write a `process`"));
            }
            Line::Job(job) => {
                let mut warnings = Vec::new();
                if !is_system && options.format.is_none() && accounts::starts_with_stranger(job.rest, env.get("PATH").copied()) {
                    warnings.push("its first word is no program on this host; if it names a user, add --format system-crontab");
                }
                if zone.is_none() {
                    warnings.push("this host's time zone has no name, so UTC is used; set `timeZone`, or TZ for this command");
                }
                let owner = if is_system { None } else { accounts::owner_of(path) };
                // A long block is the file's own header, and not about this job.
                let comments = if comments.len() <= 3 { &comments[..] } else { &[] };
                let draft = config(job, is_system, owner, &env, zone.as_deref().unwrap_or("UTC"), &mut warnings);
                match draft.and_then(|(name, fields)| out.add("cronjob", &name, fields, comments)) {
                    Ok(_) => warnings.iter().for_each(|warning| out.warn(path, here(warning))),
                    Err(error) => out.refuse(path, here(&error)),
                }
                out.header = HEADER;
            }
            Line::Unknown => out.refuse(path, here("this is no crontab line; write a schedule of five fields and a command, or NAME=VALUE")),
        }
        comments.clear();
    }
}

fn guess_users(path: &Path, lines: &[Line<'_>], out: &mut Writer<'_>) -> bool {
    let commands = lines
        .iter()
        .filter_map(|line| if let Line::Job(job) = line { Some(job.rest) } else { None });
    let search_path = lines.iter().find_map(|line| {
        if let Line::Variable("PATH", folders) = line { Some(*folders) } else { None }
    });
    let has_users = accounts::start_with_users(&commands.collect::<Vec<_>>(), search_path);
    if has_users {
        out.warn(path, Flaw::whole("is read as a system crontab, with a user on each line; if it is not, add --format crontab"));
    }
    has_users
}

fn config(
    job: &Job<'_>,
    is_system: bool,
    owner: Option<&str>,
    env: &BTreeMap<&str, &str>,
    zone: &str,
    warnings: &mut Vec<&str>,
) -> Result<(String, Fields), String> {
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
    Ok((line::name_for(command), fields.into()))
}
