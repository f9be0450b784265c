//! The bookkeeping that every runner needs: its runs, their output, and their events.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use serde_json::Value;
use tokio::sync::{broadcast, watch};

use crate::transcript::Transcript;
use crate::{
    Error, EventKind, Lines, OutputSink, RunEnd, RunEvent, RunSpec, RunState, RunnerContext, Stdio,
    Stream,
};

/// A runner's runs, each with a `T` of the runner's own.
pub struct Ledger<T> {
    runs: Mutex<HashMap<String, (Reporter, T)>>,
    events: broadcast::Sender<RunEvent>,
}

impl<T> Default for Ledger<T> {
    fn default() -> Self {
        Self { runs: Mutex::default(), events: broadcast::Sender::new(1024) }
    }
}

impl<T: Clone> Ledger<T> {
    /// Enters a run. `spec` is `None` for one that another process has started.
    pub fn open(&self, run: RunnerContext, spec: Option<&RunSpec>, own: T) -> Reporter {
        let sink = spec.and_then(|spec| match &spec.stdio {
            Stdio::Forwarded(sink) => Some((spec.name.clone(), sink.clone())),
            _ => None,
        });
        let transcript = Mutex::new(Transcript::new(spec.is_none_or(|spec| spec.has_output)));
        let reporter = Reporter(Arc::new(Shared {
            run: watch::Sender::new(run.clone()),
            transcript,
            sink,
            events: self.events.clone(),
        }));
        lock(&self.runs).insert(run.id.clone(), (reporter.clone(), own));
        let _ = self.events.send(RunEvent::new(EventKind::Create, run));
        reporter
    }

    /// The run with this id.
    pub fn find(&self, id: &str) -> Result<(Reporter, T), Error> {
        lock(&self.runs).get(id).cloned().ok_or_else(|| Error::UnknownRun(id.to_owned()))
    }

    /// Forgets a run, and tells of that if it `is_gone`.
    pub fn close(&self, id: &str, is_gone: bool) {
        if let Some((reporter, _)) = lock(&self.runs).remove(id).filter(|_| is_gone) {
            let _ = self.events.send(RunEvent::new(EventKind::Delete, reporter.run()));
        }
    }

    /// As [`Runner::wait`](crate::Runner::wait).
    pub fn wait(
        &self,
        timeout: Option<Duration>,
        events: &[EventKind],
    ) -> BoxStream<'static, RunEvent> {
        let wanted = events.to_vec();
        stream::unfold(self.events.subscribe(), |mut all| async {
            Some((all.recv().await.ok()?, all))
        })
        .filter(move |event| future::ready(wanted.contains(&event.kind)))
        .take_until(tokio::time::sleep(timeout.unwrap_or(Duration::MAX)))
        .boxed()
    }
}

/// One run in a [`Ledger`]. Clones share it.
#[derive(Clone)]
pub struct Reporter(Arc<Shared>);

struct Shared {
    run: watch::Sender<RunnerContext>,
    transcript: Mutex<Transcript>,
    sink: Option<(String, Arc<dyn OutputSink>)>,
    events: broadcast::Sender<RunEvent>,
}

impl Reporter {
    /// Takes some of the run's output, cut anywhere.
    pub fn feed(&self, stream: Stream, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.pass_on(stream, bytes);
        }
    }

    fn pass_on(&self, stream: Stream, bytes: &[u8]) {
        let lines = lock(&self.0.transcript).feed(stream, bytes);
        if let Some((lines, (workload, sink))) = lines.zip(self.0.sink.as_ref()) {
            sink.write(workload, lines);
        }
    }

    /// Changes the run, unless it has ended.
    pub fn update(&self, change: impl FnOnce(&mut RunnerContext)) {
        self.0.run.send_if_modified(|run| {
            let before = run.clone();
            if before.end().is_none() {
                change(run);
            }
            let has_changed = *run != before;
            if has_changed {
                // Sent first, so that it comes before the event of whoever then cleans up.
                let _ = self.0.events.send(RunEvent::new(EventKind::Update, run.clone()));
            }
            has_changed
        });
    }

    /// Ends the run, once all its output has been fed.
    pub fn end(&self, end: RunEnd) {
        self.pass_on(Stream::Stdout, &[]);
        self.pass_on(Stream::Stderr, &[]);
        self.update(|run| run.state = RunState::Ended(end));
    }

    /// The run as it is now.
    pub fn run(&self) -> RunnerContext {
        self.0.run.borrow().clone()
    }

    /// Waits until the run `passes`, and gives it.
    pub async fn until(&self, passes: impl FnMut(&RunnerContext) -> bool) -> RunnerContext {
        self.0.run.subscribe().wait_for(passes).await.map_or_else(|_| self.run(), |run| run.clone())
    }

    /// As [`Runner::logs`](crate::Runner::logs).
    pub fn logs(&self) -> Vec<Lines> {
        lock(&self.0.transcript).tail()
    }

    /// As [`Runner::output`](crate::Runner::output).
    pub fn output(&self) -> Result<Option<Value>, Error> {
        lock(&self.0.transcript).output()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
