//! Printing. Control characters in text from elsewhere are escaped, and only terminals get colour.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anstyle::{AnsiColor, Style};
use clap::Args;
use clap::builder::BoolishValueParser;
use prost_types::Timestamp;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::failure::Failure;

pub(crate) const BOLD: Style = Style::new().bold();

/// Writes to stdout, and returns `false` if the reader has closed it.
pub(crate) fn write_stdout(
    write: impl FnOnce(&mut io::Stdout) -> io::Result<()>,
) -> Result<bool, Failure> {
    match write(&mut io::stdout()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

pub(crate) fn print(data: impl AsRef<[u8]>) -> Result<ExitCode, Failure> {
    write_stdout(|stdout| stdout.write_all(data.as_ref())).map(|_| ExitCode::SUCCESS)
}

pub(crate) fn write_styled(text: &str) -> Result<bool, Failure> {
    write_stdout(|_| anstream::stdout().write_all(text.as_bytes()))
}

/// Prints a line on stderr.
pub(crate) fn note(message: &str) {
    let _ = soloist_logs::write_as_text(&mut io::stderr(), "", message.as_bytes());
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long, env = "SOLOIST_JSON", value_parser = BoolishValueParser::new())]
    pub(crate) json: bool,
}

impl Format {
    /// Prints a reply as JSON, or as the text that `to_text` makes.
    pub(crate) fn print<T: serde::Serialize>(
        self,
        reply: &T,
        to_text: impl FnOnce(&T) -> String,
    ) -> Result<ExitCode, Failure> {
        if self.json {
            return print(json_text(&format!("{:#}\n", json!(reply))));
        }
        write_styled(&to_text(reply)).map(|_| ExitCode::SUCCESS)
    }
}

/// JSON lets DEL and the C1 controls stand as they are, and a terminal may obey them.
pub(crate) fn json_text(json: &str) -> String {
    replace_chars(json, |c| {
        (c.is_control() && c != '\n').then(|| format!("\\u{:04x}", u32::from(c)))
    })
}

/// Keeps each character for which `replacement` gives nothing.
fn replace_chars(text: &str, replacement: impl Fn(char) -> Option<String>) -> String {
    let mut replaced = String::with_capacity(text.len());
    for c in text.chars() {
        match replacement(c) {
            Some(replacement) => replaced.push_str(&replacement),
            None => replaced.push(c),
        }
    }
    replaced
}

/// Prints Kubernetes objects as YAML or JSON, for kubectl. Those that name no namespace get `namespace`.
pub(crate) fn print_objects(
    mut objects: Vec<Value>,
    namespace: Option<&str>,
    format: Format,
) -> Result<ExitCode, Failure> {
    for object in objects.iter_mut().filter(|object| object["metadata"]["namespace"].is_null()) {
        namespace.iter().for_each(|namespace| object["metadata"]["namespace"] = json!(namespace));
    }
    if format.json {
        return print(format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": objects})
        ));
    }
    print(serde_saphyr::to_string_multiple(&objects).map_err(Failure::other)?)
}

/// Joins words as a sentence does: `a, b or c`.
pub(crate) fn join_words(words: &[impl AsRef<str>], conjunction: &str) -> String {
    let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => {
            format!("{} {conjunction} {last}", others.join(", "))
        }
        _ => words.concat(),
    }
}

/// The value on one line, with control characters escaped.
pub(crate) fn escaped(value: impl Display) -> String {
    let turns_direction = |c| matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    replace_chars(&value.to_string(), |c| {
        (c.is_control() || turns_direction(c)).then(|| c.escape_default().to_string())
    })
}

pub(crate) fn styled(style: Style, value: impl Display) -> String {
    format!("{style}{}{style:#}", escaped(value))
}

/// The colour of a role, phase, outcome or level.
pub(crate) fn colour(word: &str) -> Style {
    match word {
        "leader" | "running" | "scheduled" | "succeeded" | "applied" | "healthy" => {
            AnsiColor::Green.on_default()
        }
        "pending" | "backoff" | "stopping" | "stopped" | "interrupted" | "missed" | "unknown"
        | "warn" | "inconclusive" => AnsiColor::Yellow.on_default(),
        "failed" | "silent" | "refused" | "unreachable" | "error" | "faulty" | "faulty link" => {
            AnsiColor::Red.on_default()
        }
        _ => Style::new(),
    }
}

/// Columns under headings. The one named `coloured` holds words that have a [`colour`].
/// A column with an empty heading is left out.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    coloured: &str,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [headings.map(escaped)]
        .into_iter()
        .chain(rows.into_iter().map(|row| row.map(escaped)))
        .collect();
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        for ((cell, width), heading) in
            row.iter().zip(widths).zip(headings).filter(|(_, heading)| !heading.is_empty())
        {
            let style = match index {
                0 => BOLD,
                _ if heading == coloured => colour(cell),
                _ => Style::new(),
            };
            let _ = write!(table, "{style}{cell}{style:#}{:1$}", "", width - cell.width() + 2);
        }
        table.truncate(table.trim_end().len());
        table.push('\n');
    }
    table
}

fn system_time(time: Option<Timestamp>) -> Option<SystemTime> {
    // RFC 3339 ends with the year 9999.
    time.filter(|time| (0..253_402_300_800).contains(&time.seconds))?.normalized().try_into().ok()
}

pub(crate) fn format_time(time: Option<Timestamp>) -> String {
    system_time(time)
        .map_or("-".to_owned(), |time| humantime::format_rfc3339_seconds(time).to_string())
}

/// The time since then, in its two largest units.
pub(crate) fn format_age(time: Option<Timestamp>) -> String {
    system_time(time).map_or("-".to_owned(), |time| {
        let age = humantime::format_duration(Duration::from_secs(
            time.elapsed().unwrap_or_default().as_secs(),
        ));
        age.to_string().split(' ').take(2).collect()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn json_has_no_character_that_a_terminal_obeys() {
        let value = serde_json::json!(["\u{9b}2J\x7f\x1b\né"]);
        let text = super::json_text(&value.to_string());
        assert!(!text.contains(char::is_control));
        assert_eq!(text.parse::<serde_json::Value>().unwrap(), value);
    }

    #[test]
    fn cells_line_up_and_stay_text() {
        let rows =
            [["日本", "failed", ""], ["\x1b[2J\n", "odd", "x"]].map(|row| row.map(str::to_owned));
        let table = super::table(["A", "B", "C"], "B", rows);
        assert!(table.contains("\x1b[31mfailed"));
        let lines =
            ["A            B       C", "日本         failed", "\\u{1b}[2J\\n  odd     x", ""];
        assert_eq!(anstream::adapter::strip_str(&table).to_string(), lines.join("\n"));
    }
}
