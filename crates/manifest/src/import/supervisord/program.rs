//! One `[program:x]`.

use std::collections::BTreeMap;

use serde_json::json;

use super::ini::{Origin, Setting};
use super::values::{self, boolean, for_a_shell, needs_a_shell, number, plain};
use crate::MOST_WORKLOADS;
use crate::import::writer::{Fields, Writer};

/// What programs get from `[supervisord]`.
pub(super) const INHERITED: [&str; 4] = ["environment", "directory", "user", "umask"];
const CARRIED: [&str; 10] = [
    "command",
    "process_name",
    "numprocs",
    "numprocs_start",
    "autostart",
    "autorestart",
    "startsecs",
    "startretries",
    "stopsignal",
    "stopwaitsecs",
];

pub(super) struct Program<'a> {
    pub(super) name: &'a str,
    pub(super) group: Option<&'a str>,
    pub(super) origin: &'a Origin,
    pub(super) settings: BTreeMap<&'a str, &'a Setting>,
    pub(super) daemon: &'a BTreeMap<String, Setting>,
}

/// Where a value is wrong, and how.
type Fault<'a> = (&'a Origin, String);

impl<'a> Program<'a> {
    pub(super) fn import(&self, out: &mut Writer<'_>) {
        if let Err((origin, message)) = self.try_to_import(out) {
            origin.refuse(out, message);
        }
    }

    fn try_to_import(&self, out: &mut Writer<'_>) -> Result<(), Fault<'a>> {
        if self.read("autostart", 0, boolean)? == Some(false) {
            self.origin.warn(out, format!("`{}` is left out, as it has autostart=false and every workload starts; add it when you want it, or use `soloist stop`", self.name));
            return Ok(());
        }
        let (first, count) = (
            self.read("numprocs_start", 0, number)?.unwrap_or(0),
            self.read("numprocs", 0, number)?.unwrap_or(1),
        );
        if !(1..=MOST_WORKLOADS).contains(&(count as usize)) {
            return Err((self.origin, "numprocs: choose between 1 and 10,000".to_owned()));
        }
        for index in (0..count).map(|index| index.saturating_add(first)) {
            let wanted =
                self.read("process_name", index, plain)?.unwrap_or_else(|| self.name.to_owned());
            let fields = [self.launch(index, out)?, self.supervision(index)?].concat();
            let name =
                out.add("process", &wanted, fields, &[]).map_err(|error| (self.origin, error))?;
            if name != wanted {
                self.origin.warn(out, format!("{wanted:?} is named `{name}`, as names are unique and have only letters, digits, `-`, `_` and `.`"));
            }
        }
        let never_restarts = self.read("autorestart", first, restart)? == Some("never");
        for (key, setting) in &self.settings {
            caveat(key, &setting.value, never_restarts).iter().for_each(|caveat| {
                setting.origin.warn(out, format!("`{key}` is left out: {caveat}"))
            });
        }
        Ok(())
    }

    fn read<T>(
        &self,
        key: &str,
        index: u32,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Fault<'a>> {
        let inherited = || self.daemon.get(key).filter(|_| INHERITED.contains(&key));
        self.settings
            .get(key)
            .copied()
            .or_else(inherited)
            .map(|setting| self.parse(key, setting, index, parse))
            .transpose()
    }

    fn parse<T>(
        &self,
        key: &str,
        setting: &'a Setting,
        index: u32,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Fault<'a>> {
        let known = [
            ("program_name", self.name.to_owned()),
            ("group_name", self.group.unwrap_or(self.name).to_owned()),
            ("process_num", index.to_string()),
            (
                "numprocs",
                self.settings.get("numprocs").map_or("1", |count| &count.value).to_owned(),
            ),
            ("here", setting.origin.folder().display().to_string()),
        ];
        let parsed =
            values::expand(setting.value.trim(), &known).and_then(|expanded| parse(&expanded));
        parsed.map_err(|error| (&setting.origin, format!("{key}: {error}")))
    }

    /// supervisord runs no shell. One is put in front only for what cannot be known or set until the start.
    fn launch(&self, index: u32, out: &mut Writer<'_>) -> Result<Fields, Fault<'a>> {
        let argv = self
            .read("command", index, values::words)?
            .ok_or((self.origin, "this program has no `command`; add one".to_owned()))?;
        let mut env = BTreeMap::new();
        for setting in self
            .daemon
            .get("environment")
            .into_iter()
            .chain(self.settings.get("environment").copied())
        {
            env.extend(self.parse("environment", setting, index, values::pairs)?);
        }
        let (late, env): (BTreeMap<_, _>, BTreeMap<_, _>) = env
            .into_iter()
            .partition(|(name, value)| needs_a_shell(value) && values::is_a_variable(name));
        let mut folder = self.read("directory", index, |folder| Ok(folder.to_owned()))?;
        let exports: Vec<_> =
            late.iter().map(|(name, value)| format!("{name}={}", for_a_shell(value))).collect();
        let steps = [
            (!exports.is_empty()).then(|| format!("export {}", exports.join(" "))),
            folder
                .take_if(|folder| needs_a_shell(folder))
                .map(|folder| format!("cd {}", for_a_shell(&folder))),
            self.read("umask", index, umask)?,
        ];
        let mut steps: Vec<_> = steps.into_iter().flatten().collect();
        let command = if steps.is_empty() && !argv.iter().any(|word| needs_a_shell(word))
            || argv.is_empty()
        {
            json!(argv)
        } else {
            steps.push(
                argv.iter()
                    .fold("exec".to_owned(), |line, word| format!("{line} {}", for_a_shell(word))),
            );
            json!(steps.join(" && "))
        };
        if command.as_str().is_some_and(|script| script.contains("?}\"")) {
            self.origin.warn(out, "each %(ENV_NAME)s is read when the program starts, as one word; set NAME for the agent");
        }
        Ok(vec![
            ("command", command),
            ("workingDir", json!(folder)),
            ("user", json!(self.read("user", index, plain)?)),
            ("env", json!(env)),
        ])
    }

    /// supervisord gives up on a program that keeps ending within `startsecs`.
    fn supervision(&self, index: u32) -> Result<Fields, Fault<'a>> {
        let restart = self.read("autorestart", index, restart)?.unwrap_or("on-failure");
        let (settled, retries) = (
            self.read("startsecs", index, number)?.unwrap_or(1),
            self.read("startretries", index, number)?.unwrap_or(3),
        );
        let gives_up = restart != "never" && settled > 0;
        Ok(vec![
            ("restart", json!(restart)),
            // That first restart is also the one that follows a long run.
            ("maxRestarts", json!(gives_up.then_some(retries.max(1)))),
            ("backoff", json!(gives_up.then(|| json!({"resetAfter": format!("{settled}s")})))),
            ("stopSignal", json!(self.read("stopsignal", index, plain)?)),
            (
                "gracePeriod",
                json!(format!("{}s", self.read("stopwaitsecs", index, number)?.unwrap_or(10))),
            ),
            ("labels", json!(self.group.map(|group| json!({"group": group})))),
        ])
    }
}

fn restart(text: &str) -> Result<&'static str, String> {
    match boolean(&plain(text)?) {
        Ok(always) => Ok(if always { "always" } else { "never" }),
        Err(_) if text.eq_ignore_ascii_case("unexpected") => Ok("on-failure"),
        Err(_) => Err("write true, false or unexpected".to_owned()),
    }
}

fn umask(text: &str) -> Result<String, String> {
    let mask = u16::from_str_radix(plain(text)?.trim_start_matches("0o"), 8)
        .ok()
        .filter(|mask| *mask <= 0o777);
    mask.map(|mask| format!("umask {mask:03o}"))
        .ok_or_else(|| "write an octal number, such as 022".to_owned())
}

fn caveat(key: &str, value: &str, never_restarts: bool) -> Option<&'static str> {
    match key {
        "startsecs" | "startretries" if never_restarts => {
            Some("with autorestart=false, a failed start is not tried again")
        }
        "startretries" if value == "0" => Some("a failed start is tried once more"),
        _ if CARRIED.contains(&key) || INHERITED.contains(&key) => None,
        "exitcodes" => (value != "0").then_some("only 0 counts as success"),
        "stopasgroup" | "killasgroup" => (boolean(value) != Ok(true))
            .then_some("a stop always reaches all of a workload's processes"),
        "priority" => Some("workloads start side by side; for an order, set `dependsOn`"),
        _ if key == "redirect_stderr"
            || key.starts_with("stdout_")
            || key.starts_with("stderr_") =>
        {
            Some("all output goes to the agent's stdout and its own files; see `soloist logs`")
        }
        _ => Some("Soloist has nothing like it"),
    }
}
