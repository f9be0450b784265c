use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use soloist_workload::decode;

use crate::tree::{Flaw, Node};
use crate::{Diagnostic, Refusal, files, yaml};

/// Reads a file of one document that is not a manifest, as leniently and with the same errors.
pub fn load_settings<T: DeserializeOwned>(file: &Path) -> Result<T, Refusal> {
    let mut flaws = Vec::new();
    let documents = files::read_text(file).and_then(|text| yaml::parse(&text, &mut flaws));
    let settings = documents.and_then(only_one).map_err(|fatal| vec![fatal]).and_then(|document| {
        let mut value = document.to_value();
        if let Value::Object(keys) = &mut value {
            keys.retain(|key, _| !key.starts_with("x-"));
        }
        decode(&value, |_| Vec::new()).map_err(|problems| {
            problems
                .iter()
                .map(|problem| Flaw::at(document.locate(&problem.path), problem))
                .collect()
        })
    });
    match settings {
        Ok(settings) if flaws.is_empty() => return Ok(settings),
        other => flaws.extend(other.err().unwrap_or_default()),
    }
    let mut diagnostics: Vec<_> =
        flaws.into_iter().map(|flaw| Diagnostic::new(file, flaw)).collect();
    diagnostics.sort();
    Err(Refusal(diagnostics))
}

/// Reads one value, such as a flag's, as a manifest would.
pub fn parse_value(text: &str) -> Result<Value, String> {
    let mut flaws = Vec::new();
    let document = yaml::parse(text, &mut flaws).and_then(only_one);
    flaws
        .pop()
        .map_or(document, Err)
        .map(|document| document.to_value())
        .map_err(|flaw| flaw.message)
}

fn only_one(documents: Vec<Node>) -> Result<Node, Flaw> {
    let mut documents = documents.into_iter().filter(|document| !document.is_null());
    match (documents.next(), documents.next()) {
        (Some(document), None) => Ok(document),
        (_, Some(second)) => {
            Err(Flaw::at(second.position, "a second document; put everything in one"))
        }
        (None, _) => Err(Flaw::whole("is empty")),
    }
}
