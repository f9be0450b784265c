//! Runs a probe's command in the same surroundings as its workload.

use std::sync::Arc;
use std::time::Duration;

use soloist_lease::Term;
use soloist_runner::{Env, Error, Habitat, Runner, RunnerContext, Secrets, Stdio};
use soloist_workload::Command;
use tokio::time::timeout;

use crate::setup::Setup;

/// One run of a process, and all that it was started with.
#[derive(Clone)]
pub(crate) struct Launcher {
    pub(crate) setup: Arc<Setup>,
    pub(crate) term: Term,
    pub(crate) runner: Arc<dyn Runner>,
    pub(crate) env: Env,
    pub(crate) secrets: Secrets,
    pub(crate) run: RunnerContext,
}

impl Launcher {
    /// `None` means that it took too long.
    pub(crate) async fn probe(
        &self,
        command: &Command,
        limit: Duration,
    ) -> Option<Result<(), String>> {
        let exit_code = if self.setup.habitat == Habitat::Host {
            // A task of its own, so that it is cleaned up even if nobody waits for it any more.
            tokio::spawn(self.clone().run_beside(command.clone(), limit)).await.ok()?.transpose()?
        } else {
            timeout(limit, self.runner.execute(&self.run, &command.argv())).await.ok()?
        };
        Some(match exit_code {
            Ok(0) => Ok(()),
            Ok(code) => Err(format!("its command exited with code {code}")),
            Err(error) => Err(error.to_string()),
        })
    }

    async fn run_beside(self, command: Command, limit: Duration) -> Result<Option<i32>, Error> {
        let mut spec = self.setup.spec(Some(&self.term));
        spec.command = command.argv().into_iter().map(Into::into).collect();
        (spec.grace, spec.stdio, spec.has_output) = (Duration::ZERO, Stdio::Captured, false);
        let mut run =
            self.runner.run_async(&self.run.resource, &self.env, &self.secrets, &spec).await?;
        let _ = timeout(limit, self.runner.until_ended(&mut run)).await;
        self.runner.cleanup(&run).await?;
        Ok(run.end().map(|end| end.exit_code))
    }
}
