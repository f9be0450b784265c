//! What this host knows of the users and programs that a crontab names.

use std::path::Path;

use super::line::first_word;

const SHELL_WORDS: [&str; 12] = [
    "cd", "if", "for", "while", "case", "exec", "export", "source", "command", "set", "umask",
    "ulimit",
];

fn home_in_passwd(user: &str) -> Option<String> {
    let passwd = std::fs::read_to_string("/etc/passwd").ok()?;
    passwd
        .lines()
        .find(|entry| entry.split(':').next() == Some(user))?
        .split(':')
        .nth(5)
        .map(str::to_owned)
}

/// The home folder of a user, or with `None` of the caller.
pub(super) fn home_of(user: Option<&str>) -> Option<String> {
    let home =
        user.map_or_else(|| Some(std::env::home_dir()?.display().to_string()), home_in_passwd);
    home.filter(|home| Path::new(home).is_dir())
}

pub(super) fn is_system_path(path: &Path) -> bool {
    std::path::absolute(path).is_ok_and(|path| {
        path.ends_with("etc/crontab")
            || path.parent().is_some_and(|folder| folder.ends_with("cron.d"))
    })
}

/// Whose crontab it is, if it lies in cron's spool.
pub(super) fn owner_of(path: &Path) -> Option<&str> {
    let folder = std::path::absolute(path).ok()?.parent()?.to_owned();
    path.file_name()?.to_str().filter(|_| {
        folder.ends_with("spool/cron")
            || folder.ends_with("cron/crontabs")
            || folder.ends_with("cron/tabs")
    })
}

/// Whether a command of several words starts with a name that is no program's.
pub(super) fn starts_with_stranger(command: &str, search_path: Option<&str>) -> bool {
    let Some((word, _)) = first_word(command).filter(|(_, rest)| !rest.is_empty()) else {
        return false;
    };
    let folders =
        format!("{}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", search_path.unwrap_or_default());
    word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        && !SHELL_WORDS.contains(&word)
        && !folders
            .split(':')
            .any(|folder| !folder.is_empty() && Path::new(folder).join(word).is_file())
}

/// Whether each command could start with a user, and one surely does.
pub(super) fn start_with_users(commands: &[&str], search_path: Option<&str>) -> bool {
    let could = |command: &&str| {
        first_word(command).is_some_and(|(word, rest)| {
            !rest.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        })
    };
    let does = |command: &&str| {
        starts_with_stranger(command, search_path)
            && first_word(command).and_then(|(word, _)| home_in_passwd(word)).is_some()
    };
    commands.iter().all(could) && commands.iter().any(does)
}

/// The backups that editors and package managers leave in `cron.d` have a `.` or a `~` in their names.
pub(crate) fn is_ignored_by_cron(path: &Path) -> bool {
    is_system_path(path)
        && path.file_name().is_some_and(|name| name.to_string_lossy().contains(['.', '~', '#']))
}
