//! HTTP through curl, and a headless Chromium through WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use crate::{CommandOutput, Member, Sandbox, free_port, wait_for, wait_until};

/// The status code, or 0 if there was no answer, and the body. `arguments` are curl's.
pub fn fetch(arguments: &[&str]) -> (u16, String) {
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--noproxy",
        "*",
        "--max-time",
        "40",
        "--write-out",
        "%{stderr}%{http_code}",
    ]);
    let CommandOutput { out, err, .. } = CommandOutput::of(curl.args(arguments));
    (err.parse().unwrap_or(0), out)
}

/// A browser that can reach only 127.0.0.1, and quits when dropped.
pub struct Browser {
    session: String,
    _driver: Member,
}

fn post(url: &str, body: &Value) -> Value {
    let (code, answer) = fetch(&["--json", &body.to_string(), url]);
    assert_eq!(code, 200, "{url}: {answer}");
    serde_json::from_str::<Value>(&answer).unwrap()["value"].take()
}

impl Browser {
    /// Starts one, with its files in the sandbox.
    pub fn start(sandbox: &Sandbox) -> Self {
        let (port, mut driver) = (free_port(), sandbox.command("browser", "chromedriver"));
        driver.env("HOME", sandbox.path("")).env("TMPDIR", sandbox.path(""));
        let driver = sandbox.start("browser", driver.arg(format!("--port={port}")));
        let root = format!("http://127.0.0.1:{port}");
        wait_until("the browser's driver", || fetch(&[&format!("{root}/status")]).0 == 200);
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let session = post(
            &format!("{root}/session"),
            &json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}),
        );
        Self {
            session: format!("{root}/session/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
        }
    }

    /// Loads a page.
    pub fn open(&self, url: &str) {
        post(&format!("{}/url", self.session), &json!({"url": url}));
    }

    /// The value of an expression in the page.
    pub fn evaluate(&self, expression: &str) -> Value {
        post(
            &format!("{}/execute/sync", self.session),
            &json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// Waits until the element that a selector finds has this in its text.
    #[track_caller]
    pub fn until_shown(&self, selector: &str, text: &str) {
        let shown = || self.evaluate(&format!("document.querySelector({selector:?})?.textContent"));
        wait_for(&format!("{text:?} in {selector}"), || {
            shown().as_str()?.contains(text).then_some(())
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        fetch(&["--request", "DELETE", &self.session]);
    }
}
