use serde::{Deserialize, Serialize};

/// The signals that can ask a program to stop, with the numbers that are the same on every Linux.
const SIGNALS: [(&str, Option<&str>); 10] = [
    ("SIGHUP", Some("1")),
    ("SIGINT", Some("2")),
    ("SIGQUIT", Some("3")),
    ("SIGABRT", Some("6")),
    ("SIGKILL", Some("9")),
    ("SIGALRM", Some("14")),
    ("SIGTERM", Some("15")),
    ("SIGUSR1", None),
    ("SIGUSR2", None),
    ("SIGWINCH", None),
];

/// A signal's full name. It may be written in any case, without `SIG`, or as a number.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct StopSignal(pub(crate) String);

impl Default for StopSignal {
    fn default() -> Self {
        Self("SIGTERM".to_owned())
    }
}

impl TryFrom<String> for StopSignal {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let full = format!("SIG{}", written.trim().to_uppercase().trim_start_matches("SIG"));
        match SIGNALS.iter().find(|(name, number)| *name == full || *number == Some(&written)) {
            Some((name, _)) => Ok(Self((*name).to_owned())),
            None => Err(format!(
                "unknown signal; use one of: {}",
                SIGNALS.map(|(name, _)| name).join(", ")
            )),
        }
    }
}
