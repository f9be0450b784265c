//! Printing for people. What comes from elsewhere stays text, and colour is for terminals only.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anstyle::{AnsiColor, Style};
use prost_types::Timestamp;
use unicode_width::UnicodeWidthStr;

use crate::cli::Format;
use crate::failure::Failure;

pub(crate) const BOLD: Style = Style::new().bold();

/// Writes to stdout, and says whether anybody still reads it.
pub(crate) fn emit(write: impl FnOnce(&mut io::Stdout) -> io::Result<()>) -> Result<bool, Failure> {
    match write(&mut io::stdout()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

pub(crate) fn print(data: impl AsRef<[u8]>) -> Result<ExitCode, Failure> {
    emit(|stdout| stdout.write_all(data.as_ref())).map(|_| ExitCode::SUCCESS)
}

pub(crate) fn emit_styled(text: &str) -> Result<bool, Failure> {
    emit(|_| anstream::stdout().write_all(text.as_bytes()))
}

/// Says something on stderr.
pub(crate) fn note(message: &str) {
    let _ = soloist_logs::write_as_text(&mut io::stderr(), "", message.as_bytes());
}

impl Format {
    /// Prints a reply as JSON, or as `for_people` has it.
    pub(crate) fn print<T: serde::Serialize>(
        self,
        reply: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> Result<ExitCode, Failure> {
        if self.json {
            return print(format!("{:#}\n", serde_json::json!(reply)));
        }
        emit_styled(&for_people(reply)).map(|_| ExitCode::SUCCESS)
    }
}

/// The value on one line, with nothing in it that could steer a terminal.
pub(crate) fn text(value: impl Display) -> String {
    let escaped =
        |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    value.to_string().chars().map(escaped).collect()
}

pub(crate) fn styled(style: Style, value: impl Display) -> String {
    format!("{style}{}{style:#}", text(value))
}

/// The colour of a role, phase, outcome or level.
pub(crate) fn colour(word: &str) -> Style {
    match word {
        "leader" | "running" | "scheduled" | "succeeded" | "applied" | "healthy" => {
            AnsiColor::Green.on_default()
        }
        "pending" | "backoff" | "stopping" | "stopped" | "interrupted" | "unknown" | "warn"
        | "inconclusive" => AnsiColor::Yellow.on_default(),
        "failed" | "silent" | "refused" | "unreachable" | "error" | "faulty" | "faulty link" => {
            AnsiColor::Red.on_default()
        }
        _ => Style::new(),
    }
}

/// Columns under headings. The one named `coloured` holds words that have a [`colour`].
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    coloured: &str,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> =
        [headings.map(text)].into_iter().chain(rows.into_iter().map(|row| row.map(text))).collect();
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        for ((cell, width), heading) in row.iter().zip(widths).zip(headings) {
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

pub(crate) fn moment(time: Option<Timestamp>) -> String {
    system_time(time)
        .map_or("-".to_owned(), |time| humantime::format_rfc3339_seconds(time).to_string())
}

/// The time since then, in its two largest units.
pub(crate) fn age(time: Option<Timestamp>) -> String {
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
