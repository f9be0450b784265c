//! One line of a crontab.

pub(super) enum Line<'a> {
    Blank,
    Comment(&'a str),
    Variable(&'a str, &'a str),
    Job(Job<'a>),
    Unknown,
}

pub(super) struct Job<'a> {
    pub(super) schedule: String,
    /// The command, after the user in a system crontab.
    pub(super) rest: &'a str,
}

pub(super) fn first_word(text: &str) -> Option<(&str, &str)> {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    Some((word, rest.trim_start_matches([' ', '\t']))).filter(|_| !word.is_empty())
}

pub(super) fn parse(line: &str) -> Line<'_> {
    let line = line.trim();
    // cronie takes a leading dash to mean that the job is not logged.
    let timed = line.strip_prefix('-').unwrap_or(line);
    match timed.chars().next() {
        None => Line::Blank,
        Some('#') => Line::Comment(line),
        Some(first @ ('@' | '*' | '~' | '0'..='9')) => {
            let (mut fields, mut rest) = (Vec::new(), timed);
            for _ in 0..if first == '@' { 1 } else { 5 } {
                let Some((field, more)) = first_word(rest) else { return Line::Unknown };
                fields.push(field);
                rest = more;
            }
            Line::Job(Job { schedule: fields.join(" "), rest })
        }
        Some(_) => {
            let variable =
                line.split_once('=').map(|(name, value)| (unquoted(name), unquoted(value)));
            variable
                .filter(|(name, _)| !name.is_empty() && !name.contains(char::is_whitespace))
                .map_or(Line::Unknown, |(name, value)| Line::Variable(name, value))
        }
    }
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(text)
}

/// Why a variable that tells cron what to do cannot be carried over.
pub(super) fn caveat(name: &str, value: &str) -> Option<&'static str> {
    match name {
        "MAILTO" if value.is_empty() => Some("Soloist sends no mail anyway"),
        "MAILTO" | "MAILFROM" | "CONTENT_TYPE" | "CONTENT_TRANSFER_ENCODING" => {
            Some("Soloist sends no mail; see `soloist logs` and `soloist status`")
        }
        "RANDOM_DELAY" | "START_HOURS_RANGE" => Some("jobs start on time"),
        _ => None,
    }
}

/// The command as a shell script. In a crontab, what follows the first `%` is the command's input,
/// with each further `%` a newline, and `\%` is a plain `%`.
pub(super) fn script(command: &str) -> String {
    let (mut parts, mut characters) = (vec![String::new()], command.chars());
    while let Some(character) = characters.next() {
        let text = match character {
            '%' => {
                parts.push(String::new());
                continue;
            }
            '\\' => characters.next().map_or("\\".to_owned(), |next| {
                if next == '%' { "%".to_owned() } else { format!("\\{next}") }
            }),
            other => other.to_string(),
        };
        parts.last_mut().into_iter().for_each(|part| part.push_str(&text));
    }
    let script = parts.remove(0);
    // cron ends the input with a newline, unless it has one.
    parts.pop_if(|last| last.is_empty());
    if parts.is_empty() {
        return script;
    }
    let lines: Vec<_> =
        parts.iter().map(|line| format!("'{}'", line.replace('\'', r"'\''"))).collect();
    format!("printf '%s\\n' {} | {{ {script}\n}}", lines.join(" "))
}

/// The name of the program that seems to do the work.
pub(super) fn name_for(command: &str) -> String {
    const WRAPPERS: [&str; 16] = [
        "cd", "test", "[", "command", "env", "exec", "nice", "ionice", "sh", "bash", "python",
        "python3", "php", "perl", "node", "sudo",
    ];
    let steps = command.split(['&', ';', '|', '%', '(', '{']);
    let steps = steps.filter(|step| {
        !matches!(first_word(step.trim()), Some(("cd" | "test" | "[" | "command", _)))
    });
    let mut programs = steps
        .flat_map(str::split_whitespace)
        .filter(|word| !word.starts_with('-') && !word.contains('='))
        .filter_map(|word| word.rsplit('/').next());
    let program = programs.find(|program| !WRAPPERS.contains(program)).unwrap_or_default();
    let stem: String = program
        .split('.')
        .next()
        .unwrap_or_default()
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
        .take(40)
        .collect();
    if stem.starts_with(|first: char| first.is_ascii_alphabetic()) {
        stem
    } else {
        "job".to_owned()
    }
}

pub(super) fn leaves_work_behind(script: &str) -> bool {
    let script = script.trim_end();
    (script.ends_with('&') && !script.ends_with("\\&"))
        || script
            .split_whitespace()
            .any(|word| ["setsid", "disown", "screen", "tmux"].contains(&word))
}
