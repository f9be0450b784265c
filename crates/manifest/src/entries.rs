//! Finds the workload entries in a file, whichever way they are laid out.

use serde::Deserialize;
use serde_json::{Map, Value};
use soloist_workload::{Problem, WorkloadConfig, decode, suggest};

use crate::tree::{Content, Flaw, Node};
use crate::yaml;

const ENTRY_KEYS: [&str; 3] = ["type", "name", "config"];

/// What should be `{type, name, config}`.
pub(crate) struct Entry(Node);

#[derive(Deserialize)]
struct Fields {
    #[serde(rename = "type")]
    workload_type: Option<String>,
    name: Option<String>,
    config: Option<serde::de::IgnoredAny>,
}

impl Entry {
    /// The config, if enough of it is there to be checked further, and the entry's own problems.
    pub(crate) fn config(&self) -> (Option<WorkloadConfig>, Vec<Problem>) {
        let mut value = self.0.to_value();
        let fields = value
            .get_mut("config")
            .map(|fields| std::mem::replace(fields, Value::Object(Map::new())));
        let mut config = None;
        let outcome = decode(&value, |entry: &Fields| {
            if let (Some(workload_type), Some(name), Some(fields)) =
                (&entry.workload_type, &entry.name, fields)
            {
                config = Some(WorkloadConfig::new(workload_type, name, fields));
            }
            let given =
                [entry.workload_type.is_some(), entry.name.is_some(), entry.config.is_some()];
            let missing = ENTRY_KEYS.into_iter().zip(given).filter(|(_, given)| !given);
            missing
                .map(|(key, _)| {
                    Problem::at(&[key], "is missing; each workload has `type`, `name` and `config`")
                })
                .collect()
        });
        (config, outcome.err().unwrap_or_default())
    }

    /// Its name, whatever else is wrong with it.
    pub(crate) fn name(&self) -> Option<String> {
        let Content::Mapping(keys) = self.0.content.as_ref() else { return None };
        decode(&keys.get("name")?.to_value(), |_| Vec::new()).ok()
    }

    pub(crate) fn flaw(&self, problem: &Problem) -> Flaw {
        Flaw::at(self.0.locate(&problem.path), problem)
    }
}

/// The entries of all the documents in `text`. Problems that allow reading on go to `flaws`.
pub(crate) fn read(text: &str, flaws: &mut Vec<Flaw>) -> Result<Vec<Entry>, Flaw> {
    let mut entries = Vec::new();
    let mut says_something = false;
    for document in yaml::parse(text, flaws)? {
        match document.content.as_ref() {
            Content::Scalar(Value::Null) => continue,
            Content::Scalar(_) => flaws
                .push(Flaw::at(document.position, "expected `workloads:` and a list of workloads")),
            Content::List(items) => entries.extend(items.iter().cloned()),
            Content::Mapping(keys) => {
                let mut keys = keys.clone();
                keys.retain(|key, _| !key.starts_with("x-") && key != "$schema");
                if keys.is_empty() {
                    continue;
                }
                if !keys.contains_key("workloads")
                    && ENTRY_KEYS.iter().any(|key| keys.contains_key(*key))
                {
                    entries.push(Node::new(document.position, Content::Mapping(keys)));
                } else {
                    keys.into_iter().for_each(|(key, node)| match (key.as_str(), node.content.as_ref()) {
                        ("workloads", Content::List(items)) => entries.extend(items.iter().cloned()),
                        ("workloads", _) => flaws.push(Flaw::at(node.position, "`workloads` must be a list, with `- ` before each; for none, write `workloads: []`")),
                        _ => flaws.push(Flaw::at(node.position, format!("unknown key {key:?}; {}", suggest(&key, &["workloads", "x-ANYTHING"])))),
                    });
                }
            }
        }
        says_something = true;
    }
    if says_something {
        Ok(entries.into_iter().map(Entry).collect())
    } else {
        Err(Flaw::whole("is empty; to run nothing, write `workloads: []`"))
    }
}
