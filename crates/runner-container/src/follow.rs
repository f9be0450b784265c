//! Follows a container's output and its end, on two calls that the engine answers when there is news.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::errors::Error as Failure;
use bollard::query_parameters::{AttachContainerOptions, LogsOptions};
use futures::StreamExt;
use futures::stream::BoxStream;
use soloist_lease::Term;
use soloist_runner::{Error, Reporter, RunEnd, RunState, RunnerContext, Stream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::engine::is_missing;
use crate::{Container, ContainerRunner, Engine};

/// The pause after a call that has broken, as when the engine restarts.
const PAUSE: Duration = Duration::from_millis(500);
/// How long output may be silent, after the container's end, before it is taken to be over.
const TIME_TO_DRAIN: Duration = Duration::from_secs(10);

type Output = BoxStream<'static, Result<LogOutput, Failure>>;

pub(crate) async fn attach(engine: &Engine, id: &str) -> Result<Output, Error> {
    let options =
        AttachContainerOptions { stream: true, stdout: true, stderr: true, ..Default::default() };
    let attached = engine
        .client()
        .await?
        .attach_container(id, Some(options))
        .await
        .map_err(|failure| engine.explain(&failure))?;
    Ok(attached.output.boxed())
}

impl ContainerRunner {
    /// Follows a container that another process has started.
    pub(crate) async fn pick_up(&self, run: &RunnerContext) -> Result<(), Error> {
        let client = self.engine.client().await?;
        let found = client.inspect_container(&run.id, None).await;
        let found = found.map_err(|failure| {
            if is_missing(&failure) {
                Error::UnknownRun(run.id.clone())
            } else {
                self.engine.explain(&failure)
            }
        })?;
        let is_running = found.state.and_then(|state| state.running) == Some(true);
        let output = client.logs(
            &run.id,
            Some(LogsOptions {
                follow: is_running,
                stdout: true,
                stderr: true,
                ..Default::default()
            }),
        );

        let (mut run, container) = (run.clone(), Container::default());
        run.state = RunState::Running;
        let reporter = self.runs.open(run, None, container.clone());
        tokio::spawn(
            Follower {
                engine: self.engine.clone(),
                reporter: reporter.clone(),
                container,
                term: None,
            }
            .follow(output.boxed()),
        );
        reporter.until(|run| is_running || run.end().is_some()).await;
        Ok(())
    }
}

pub(crate) struct Follower {
    pub(crate) engine: Engine,
    pub(crate) reporter: Reporter,
    pub(crate) container: Container,
    pub(crate) term: Option<Term>,
}

impl Follower {
    pub(crate) async fn follow(self, output: Output) {
        let (id, exited) = (self.reporter.run().id, CancellationToken::new());
        let until_end = async {
            let end = tokio::select! {
                biased;
                end = self.until_exit(&id) => end,
                end = self.until_unkept(&id) => end,
            };
            exited.cancel();
            end
        };
        let (mut end, ()) = tokio::join!(until_end, self.pass_on(&id, output, &exited));
        // Past the deadline it was the guard that ended it.
        let is_overdue =
            self.term.as_ref().is_some_and(|term| term.deadline().stop_at.remaining().is_zero());
        end.interrupted |= self.container.was_stopped.load(Ordering::SeqCst) || is_overdue;
        self.reporter.end(end);
    }

    async fn pass_on(&self, id: &str, mut output: Output, exited: &CancellationToken) {
        loop {
            let silence = async {
                exited.cancelled().await;
                sleep(TIME_TO_DRAIN).await;
            };
            let piece = tokio::select! {
                biased;
                piece = output.next() => piece,
                () = silence => return,
            };
            match piece {
                Some(Ok(LogOutput::StdErr { message })) => {
                    self.reporter.feed(Stream::Stderr, &message)
                }
                Some(Ok(other)) => self.reporter.feed(Stream::Stdout, other.as_ref()),
                _ if exited.run_until_cancelled(sleep(PAUSE)).await.is_none() => return,
                // Not by attaching again: Podman would then make a container that has exited ready anew.
                _ => {
                    let Ok(client) = self.engine.client().await else { return };
                    let from_now = LogsOptions {
                        follow: true,
                        stdout: true,
                        stderr: true,
                        tail: "0".to_owned(),
                        ..Default::default()
                    };
                    output = client.logs(id, Some(from_now)).boxed();
                }
            }
        }
    }

    async fn until_exit(&self, id: &str) -> RunEnd {
        let Ok(client) = self.engine.client().await else { return std::future::pending().await };
        let code = loop {
            match client.wait_container(id, None).boxed().next().await {
                Some(Ok(exit)) if exit.status_code >= 0 => break exit.status_code,
                Some(Err(Failure::DockerContainerWaitError { code, .. })) => break code,
                Some(Err(failure)) if is_missing(&failure) => {
                    return RunEnd::new(137, "was removed");
                }
                _ => sleep(PAUSE).await,
            }
        };
        let is_suspect = code != 0 && !self.container.was_stopped.load(Ordering::SeqCst);
        let found = if is_suspect {
            timeout(TIME_TO_DRAIN, client.inspect_container(id, None))
                .await
                .ok()
                .and_then(Result::ok)
        } else {
            None
        };
        let found = found.unwrap_or_default();
        let is_out_of_memory = found.state.and_then(|state| state.oom_killed) == Some(true);
        // An engine can miss the kernel's notice, as Podman does under cgroup v1.
        if code == 137
            && !is_out_of_memory
            && found.host_config.and_then(|host| host.memory) > Some(0)
        {
            return RunEnd::new(
                137,
                "was killed, and most likely ran out of memory; raise its `resources`",
            );
        }
        RunEnd::of_container(code as i32, is_out_of_memory)
    }

    /// A container must not go on when its keeper has been killed.
    async fn until_unkept(&self, id: &str) -> RunEnd {
        let Some((keeper, _)) = &self.container.keeper else { return std::future::pending().await };
        self.container.was_stopped.fetch_or(keeper.ended().await.interrupted, Ordering::SeqCst);
        self.engine.remove_for_good(id).await;
        RunEnd::new(137, "was killed")
    }
}
