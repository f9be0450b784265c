//! Where secrets come from. They are read afresh for each run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use soloist_runner::Secrets;

const LARGEST_FILE: u64 = 1024 * 1024;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SecretSource {
    /// A text file, less its last line ending.
    File(PathBuf),
    /// A variable of the agent's.
    Env(String),
}

impl SecretSource {
    fn read(&self) -> Result<String, String> {
        match self {
            // The error for text that is not Unicode would quote it.
            Self::Env(name) => std::env::var(name)
                .map_err(|_| format!("the agent's variable {name:?} is not set to text")),
            Self::File(path) => {
                let mut text = String::new();
                match File::open(path)
                    .and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text))
                {
                    Ok(length) if length as u64 > LARGEST_FILE => {
                        Err(format!("{path:?} is larger than 1 MiB"))
                    }
                    Ok(_) => Ok(text
                        .strip_suffix("\r\n")
                        .or(text.strip_suffix('\n'))
                        .unwrap_or(&text)
                        .to_owned()),
                    Err(error) => Err(format!("{path:?}: {error}")),
                }
            }
        }
    }
}

pub(crate) async fn read_all(sources: &BTreeMap<String, SecretSource>) -> Result<Secrets, String> {
    if sources.is_empty() {
        return Ok(Secrets::new());
    }
    let read = |(name, source): (String, SecretSource)| match source.read() {
        Ok(secret) => Ok((name, secret)),
        Err(error) => Err(format!("cannot read the secret {name:?}: {error}")),
    };
    let sources = sources.clone();
    tokio::task::spawn_blocking(move || sources.into_iter().map(read).collect())
        .await
        .map_err(|error| error.to_string())?
}
