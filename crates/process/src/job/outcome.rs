use serde::Serialize;
use serde_json::Value;
use soloist_runner::{Env, Error, Lines, RunEnd, Secrets};
use soloist_workload::Period;

const FAILED: &str = "States.TaskFailed";
const LONGEST_CAUSE: usize = 4096;
const SHORTEST_MASKED: usize = 4;
const LONGEST_SUMMARY: usize = 300;

/// How a job ended. As JSON, it is what `soloist task run --json` prints.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// Whether it exited with code 0, in time.
    pub success: bool,
    /// Its exit code, unless it never started.
    pub exit_code: Option<i32>,
    /// The JSON that it printed as its result.
    pub output: Option<Value>,
    /// The name of its failure: its own `Error`, `States.TaskFailed` or `States.Timeout`.
    pub error: Option<String>,
    /// Its own `Cause`, or else the end of its log, with no secret in it.
    pub cause: Option<String>,
    /// One line for people.
    #[serde(skip)]
    pub summary: String,
}

impl Outcome {
    /// The `error` of a job that has run out of time.
    pub const TIMEOUT: &str = "States.Timeout";

    /// The outcome to show for a job that was halted.
    pub fn interrupted() -> Self {
        let summary = "it was interrupted".to_owned();
        Self {
            success: false,
            exit_code: None,
            output: None,
            error: Some(FAILED.to_owned()),
            cause: Some(summary.clone()),
            summary,
        }
    }

    pub(crate) fn timed_out(limit: Period, state: &str, end: Option<&RunEnd>) -> Self {
        let summary = format!("timed out after {limit}: {state}");
        Self {
            success: false,
            exit_code: end.map(|end| end.exit_code),
            output: None,
            error: Some(Self::TIMEOUT.to_owned()),
            cause: Some(summary.clone()),
            summary,
        }
    }

    pub(crate) fn of(
        end: &RunEnd,
        output: Result<Option<Value>, Error>,
        logs: &[Lines],
        secrets: &Secrets,
        env: &Env,
    ) -> Self {
        let exit_code = Some(end.exit_code);
        let (output, reason) = match output {
            Ok(output) if end.exit_code == 0 => {
                return Self {
                    success: true,
                    exit_code,
                    output,
                    error: None,
                    cause: None,
                    summary: end.reason.clone(),
                };
            }
            Err(error) if end.exit_code == 0 => (None, error.to_string()),
            output => (output.ok().flatten(), end.reason.clone()),
        };
        let own = |key: &str| {
            let value = output.as_ref()?.get(key).filter(|value| !value.is_null())?;
            Some(secrets.redact(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        };
        let tail = secrets.redact(&String::from_utf8_lossy(
            &logs.iter().flat_map(|lines| lines.bytes.to_vec()).collect::<Vec<_>>(),
        ));
        let tail =
            tail[tail.ceil_char_boundary(tail.len().saturating_sub(LONGEST_CAUSE))..].trim_end();
        // The log cannot tell of an end that was not the program's own doing.
        let is_plain_exit = reason.starts_with("exited");
        let cause = own("Cause").unwrap_or(match tail {
            "" => reason.clone(),
            tail if is_plain_exit => tail.to_owned(),
            tail => format!("{tail}\n{reason}"),
        });
        let last_word = own("Error")
            .into_iter()
            .chain(own("Cause"))
            .reduce(|error, cause| format!("{error}: {cause}"));
        let last_word =
            last_word.or(tail.lines().last().filter(|_| is_plain_exit).map(str::to_owned));
        let summary = last_word
            .map(|word| without_values(word, env))
            .map_or(reason.clone(), |word| format!("{reason}: {word:.LONGEST_SUMMARY$}"))
            .replace(char::is_control, " ");
        let error = Some(own("Error").unwrap_or(FAILED.to_owned()));
        Self { success: false, exit_code, output, error, cause: Some(cause), summary }
    }
}

/// A summary goes to the dashboard, which asks for no credentials.
fn without_values(text: String, env: &Env) -> String {
    let mut variables: Vec<_> =
        env.iter().filter(|(_, value)| value.len() >= SHORTEST_MASKED).collect();
    variables.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    variables.iter().fold(text, |text, (name, value)| text.replace(*value, &format!("${name}")))
}
