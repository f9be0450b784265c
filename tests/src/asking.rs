//! Commands that end by themselves, and what they say.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{Scene, wait_for};

/// How a command ended.
#[derive(Debug)]
pub struct Answer {
    /// Its exit code.
    pub code: i32,
    /// Its stdout.
    pub out: String,
    /// Its stderr.
    pub err: String,
}

impl Answer {
    /// Runs the command to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdout(Stdio::piped()).stderr(Stdio::piped()).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Scene {
    /// Runs `soloist` with these words.
    pub fn ask(&self, words: &str) -> Answer {
        Answer::of(&mut self.soloist("asking", words))
    }

    /// The same, for a command that must succeed. Gives its stdout.
    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        let answer = self.ask(words);
        assert_eq!(answer.code, 0, "{words}: {answer:?}");
        answer.out
    }

    /// The same, with `--json`.
    #[track_caller]
    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{words} --json"))).unwrap()
    }

    /// Checks that a command exits with this code, and has this in its error.
    #[track_caller]
    pub fn fails(&self, words: &str, code: i32, complaint: &str) {
        let answer = self.ask(words);
        assert!(answer.code == code && answer.err.contains(complaint), "{words}: {answer:?}");
    }

    /// Repeats a command with `--json` until what it prints passes, and gives that.
    #[track_caller]
    pub fn until(&self, words: &str, passes: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("`{words}` to show a change"), || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            serde_json::from_str(&self.ask(&format!("{words} --json")).out).ok().filter(&passes)
        })
    }
}
