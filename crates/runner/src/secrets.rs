use std::fmt;

use serde_json::{Map, Value};

/// A run's secrets, by name. They show in no debug output.
#[derive(Clone, Default)]
pub struct Secrets(Map<String, Value>);

impl Secrets {
    /// The variable that has the path of a run's secrets file.
    pub const VARIABLE: &str = "_CREDENTIALS";

    /// No secrets.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text of the secrets file.
    pub fn expose_json(&self) -> String {
        Value::from(self.0.clone()).to_string()
    }

    /// The text without any secret of four characters or more, as a run may print one as it fails.
    pub fn redact(&self, text: &str) -> String {
        let (mut values, mut secrets): (Vec<_>, Vec<String>) =
            (self.0.values().collect(), Vec::new());
        while let Some(value) = values.pop() {
            match value {
                Value::Object(inner) => values.extend(inner.values()),
                Value::Array(inner) => values.extend(inner),
                Value::String(secret) => {
                    secrets.extend(secret.lines().map(|line| line.trim().to_owned()));
                    secrets.push(value.to_string().trim_matches('"').to_owned());
                }
                Value::Number(number) => secrets.push(number.to_string()),
                _ => {}
            }
        }
        secrets.retain(|secret| secret.len() >= 4);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }
}

impl<V: Into<Value>> FromIterator<(String, V)> for Secrets {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(secrets: I) -> Self {
        Self(secrets.into_iter().map(|(name, secret)| (name, secret.into())).collect())
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn each_line_and_number_is_redacted_however_it_is_printed() {
        let secrets = super::Secrets::from_iter([(
            "db".to_owned(),
            json!({"pin": 4815, "key": "first\nsecond"}),
        )]);
        assert_eq!(secrets.redact(r"4815, second, first\nsecond"), "[secret], [secret], [secret]");
    }
}
