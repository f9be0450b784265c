//! The small languages within supervisord's values.
//!
//! What is known only when a program starts, such as `%(ENV_HOME)s`, is kept as a shell expansion between two
//! NULs. No file that is read has one.

use crate::import::shell_word;

const LATER: char = '\0';
pub(super) const DEPENDS_ON_THE_HOST: &str =
    "cannot depend on the agent's environment or host; write its value";
const WIDEST_NUMBER: usize = 20;

/// Fills in `%(NAME)s` and `%(NAME)02d`.
pub(super) fn expand(text: &str, known: &[(&str, String)]) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('%') {
        expanded += before;
        if let Some(after) = after.strip_prefix('%') {
            (expanded, rest) = (expanded + "%", after);
            continue;
        }
        let malformed = || "has a `%` that is not `%%`, `%(NAME)s` or `%(NAME)02d`".to_owned();
        let (name, format) = after
            .strip_prefix('(')
            .and_then(|after| after.split_once(')'))
            .ok_or_else(malformed)?;
        let digits = &format[..format.find(|c: char| !c.is_ascii_digit()).ok_or_else(malformed)?];
        rest = format[digits.len()..].strip_prefix(['s', 'd', 'i']).ok_or_else(malformed)?;
        let width = digits.parse().unwrap_or(0).min(WIDEST_NUMBER);
        let variable = name.strip_prefix("ENV_").filter(|variable| is_a_variable(variable));
        expanded += &match (known.iter().find(|(own, _)| *own == name), variable) {
            (Some((_, value)), _) if digits.starts_with('0') => format!("{value:0>width$}"),
            (Some((_, value)), _) => format!("{value:>width$}"),
            (None, Some(variable)) => format!("{LATER}${{{variable}?}}{LATER}"),
            (None, None) if name == "host_node_name" => format!("{LATER}$(uname -n){LATER}"),
            (None, None) => {
                return Err(format!("has `%({name:.60})`, which supervisord does not know"));
            }
        };
    }
    Ok(expanded + rest)
}

pub(super) fn is_a_variable(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn needs_a_shell(expanded: &str) -> bool {
    expanded.contains(LATER)
}

/// As one word.
pub(super) fn for_a_shell(expanded: &str) -> String {
    let piece = |(index, piece): (usize, &str)| match index % 2 {
        0 if piece.is_empty() && !expanded.is_empty() => String::new(),
        0 => shell_word(piece),
        _ => format!("\"{piece}\""),
    };
    expanded.split(LATER).enumerate().map(piece).collect()
}

/// Splits a command as Python's shlex does, where a backslash in double quotes escapes only `"` and itself.
pub(super) fn words(command: &str) -> Result<Vec<String>, String> {
    let (mut words, mut word, mut quote, mut characters) =
        (Vec::new(), None::<String>, None, command.chars().peekable());
    while let Some(character) = characters.next() {
        if quote.is_none() && character.is_ascii_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, character) {
            (None, '\\') => word.push(characters.next().ok_or("ends in a backslash; remove it")?),
            (Some('"'), '\\') => {
                word.push(characters.next_if(|next| matches!(next, '"' | '\\')).unwrap_or('\\'))
            }
            (None, '"' | '\'' | LATER) | (Some(_), _)
                if quote.is_none_or(|open| open == character) =>
            {
                quote = quote.xor(Some(character));
                word.extend((character == LATER).then_some(LATER));
            }
            _ => word.push(character),
        }
    }
    match quote {
        Some(_) => Err(
            "has a quote that is not closed; note that ` ;` and ` #` begin a comment even there"
                .to_owned(),
        ),
        None => Ok(words.into_iter().chain(word).collect()),
    }
}

/// Reads `A="b,c",D=e`.
pub(super) fn pairs(text: &str) -> Result<Vec<(String, String)>, String> {
    let malformed = || "write it as NAME=\"VALUE\",NAME=\"VALUE\"".to_owned();
    let (mut pairs, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (name, after) = rest.split_once('=').ok_or_else(malformed)?;
        let after = after.trim_start();
        let (value, after) = match after.chars().next() {
            Some(quote @ ('"' | '\'')) => after[1..].split_once(quote).ok_or_else(malformed)?,
            _ => {
                let (value, after) = after.split_at(after.find([',', '\n']).unwrap_or(after.len()));
                (value.trim_end(), after)
            }
        };
        // supervisord strips every quote at either end, not only the outer pair.
        pairs.push((name.trim().to_owned(), value.trim_matches(['"', '\'']).to_owned()));
        let after = after.trim_start();
        rest = after
            .strip_prefix(',')
            .or(after.is_empty().then_some(""))
            .ok_or_else(malformed)?
            .trim_start();
    }
    Ok(pairs)
}

pub(super) fn plain(text: &str) -> Result<String, String> {
    if needs_a_shell(text) { Err(DEPENDS_ON_THE_HOST.to_owned()) } else { Ok(text.to_owned()) }
}

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    match plain(text)?.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("write true or false".to_owned()),
    }
}

pub(super) fn number(text: &str) -> Result<u32, String> {
    plain(text)?.parse().map_err(|_| "write a whole number".to_owned())
}
