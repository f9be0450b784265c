//! Events and logs. Each stream makes its next item only when the last has gone out, so a reader
//! that stalls holds one chunk and nothing else.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, stream};
use soloist_lease::Token;
use soloist_logs::{Logs, Position, Reader, Start};
use soloist_transport::{Retry, message, v1};
use soloist_workload::{Output, OutputRequest};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::spawn_blocking;
use tonic::codegen::BoxStream;
use tonic::{Response, Status};

use super::steer::no_such_workload;
use super::{Api, MOST_STREAMS, Reply};
use crate::state::State;

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// One stream's place among the others, and what ends it.
struct Follower {
    state: Arc<State>,
    follows: bool,
    term: Option<Token>,
    /// Set once there is only what has already happened left to send.
    ending: Option<Status>,
    _place: OwnedSemaphorePermit,
}

impl Follower {
    /// For a stream that has caught up: waits for `more`, or gives the stream's last item, if any.
    async fn wait<T>(&mut self, more: impl Future) -> Result<(), Option<Result<T, Status>>> {
        if !self.follows || self.ending.is_some() {
            self.follows = false;
            return Err(self.ending.take().map(Err));
        }
        self.ending = tokio::select! {
            _ = more => None,
            () = self.state.closing.cancelled() => Some(format!("`{}` is exiting", self.state.me.id)),
            (leader, _) = self.state.next_term(self.term) => Some(format!("`{}` has taken over", leader.id)),
        }
        .map(|reason| Retry::Untried.error(reason));
        Ok(())
    }
}

impl Api {
    fn follower(&self, follows: bool) -> Result<Follower, Status> {
        let place = self.streams.clone().try_acquire_owned().map_err(|_| {
            Status::resource_exhausted(format!(
                "`{}` already serves {MOST_STREAMS} streams of logs and events; close one",
                self.state.me.id
            ))
        })?;
        let term = self.state.leader().map(|(_, token)| token);
        Ok(Follower { state: self.state.clone(), follows, term, ending: None, _place: place })
    }

    pub(super) fn events(&self, request: v1::GetEventsRequest) -> Reply<BoxStream<v1::Event>> {
        let after =
            request.after.and_then(|time| time.try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH);
        let tail =
            request.tail.and_then(|count| self.state.facilities.events.before_last(count as usize));
        let events = stream::unfold(
            (self.follower(request.follow)?, tail.map_or(after, |tail| tail.max(after))),
            |(mut follower, after)| async move {
                let state = follower.state.clone();
                let mut more = state.facilities.events.watch();
                loop {
                    if let Some((time, mut event)) = state.facilities.events.after(after) {
                        event.member.clone_from(&state.me.id);
                        return Some((Ok(event), (follower, time)));
                    }
                    if let Err(last) = follower.wait(more.changed()).await {
                        return Some((last?, (follower, after)));
                    }
                }
            },
        );
        Ok(Response::new(events.boxed()))
    }

    pub(super) async fn logs(
        &self,
        logs: Arc<Logs>,
        request: v1::GetLogsRequest,
    ) -> Reply<BoxStream<v1::LogChunk>> {
        let v1::GetLogsRequest { name, follow, tail, cursor, .. } = request;
        let workload = self.state.manager.workload(&name);
        let workload = workload.ok_or_else(|| no_such_workload(&self.state, &name))?;
        let follower = self.follower(follow)?;
        let mut wanted = OutputRequest::default();
        wanted.after = humantime::parse_rfc3339(&cursor).ok();
        (wanted.follows, wanted.tail) =
            (follow, tail.filter(|_| wanted.after.is_none()).map(Into::into));
        if let Some(output) = workload.output(wanted) {
            return Ok(Response::new(relay(follower, output, cursor)));
        }
        let term = follower.term.unwrap_or_default().to_string();
        let start = match cursor.split_once('@') {
            Some((position, of_term)) if of_term == term => {
                Position::parse(position).map_or(Start::Mark, Start::At)
            }
            Some(_) => Start::Mark,
            None => tail.map_or(Start::Oldest, Start::Tail),
        };
        let reader = on_disk(move || logs.read(&name, start)).await?;
        let first = Ok(chunk(&follower, &reader, Vec::new()));
        let chunks =
            stream::try_unfold((follower, reader), |(mut follower, mut reader)| async move {
                loop {
                    let data;
                    (data, reader) = on_disk(move || Ok((reader.read()?, reader))).await?;
                    if !data.is_empty() {
                        return Ok(Some((chunk(&follower, &reader, data), (follower, reader))));
                    }
                    if let Err(last) = follower.wait(tokio::time::sleep(LOOK_EVERY)).await {
                        return last.transpose();
                    }
                }
            });
        Ok(Response::new(stream::iter([first]).chain(chunks).boxed()))
    }
}

/// For output that is kept where the workload runs. Its cursor is a time, which outlasts a term.
fn relay(follower: Follower, output: Output, cursor: String) -> BoxStream<v1::LogChunk> {
    let first = Ok(message!(LogChunk { cursor }));
    let chunks = stream::try_unfold((follower, output), |(mut follower, mut output)| async move {
        let mut next = None;
        while next.is_none() {
            let read = async { next = Some(output.next().await) };
            if !follower.follows {
                read.await;
            } else if let Err(last) = follower.wait(read).await {
                return last.transpose();
            }
        }
        let next = next.flatten().transpose();
        let lines = next.map_err(|error| Status::failed_precondition(error.to_string()))?;
        Ok(lines.map(|(time, data)| {
            let cursor = humantime::format_rfc3339_nanos(time).to_string();
            (message!(LogChunk { data, cursor }), (follower, output))
        }))
    });
    stream::iter([first]).chain(chunks).boxed()
}

fn chunk(follower: &Follower, reader: &Reader, data: Vec<u8>) -> v1::LogChunk {
    message!(LogChunk {
        data,
        cursor: format!("{}@{}", reader.position(), follower.term.unwrap_or_default())
    })
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T, Status> {
    let outcome = spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    outcome.map_err(|error| Status::internal(format!("the log cannot be read: {error}")))
}
