//! Passes a Pod's log on, with no line lost or repeated when the stream breaks.

use std::pin::pin;
use std::time::Duration;

use futures::AsyncBufReadExt;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::LogParams;
use soloist_kube_fence::{Error, call};
use soloist_kube_pod::MAIN;
use soloist_runner::{Reporter, RunEnd, Stream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::follow::Run;

const PAUSE: Duration = Duration::from_millis(500);
/// How long the log of a Pod that has ended may be silent, and how often it is asked for.
const TIME_TO_DRAIN: Duration = Duration::from_secs(10);
const LAST_TRIES: usize = 5;

#[derive(Clone)]
pub(crate) enum Stage {
    Waiting,
    Running,
    Over(RunEnd),
}

impl Stage {
    pub(crate) fn advance(&mut self, to: Self) -> bool {
        let moves = matches!((&*self, &to), (Self::Waiting, _) | (Self::Running, Self::Over(_)));
        if moves {
            *self = to;
        }
        moves
    }
}

/// Returns the run's end, once all that it printed has been passed on.
pub(crate) async fn pass_on(
    run: &Run,
    mut stage: watch::Receiver<Stage>,
    reporter: &Reporter,
    replays: bool,
) -> RunEnd {
    let mut place = Place { second: (!replays).then(Timestamp::now), ..Place::default() };
    let _ = stage.wait_for(|stage| !matches!(stage, Stage::Waiting)).await;
    let (mut last_tries, mut has_warned) = (0, false);
    loop {
        let now = stage.borrow().clone();
        let outcome =
            read(run, matches!(now, Stage::Running), &mut place, reporter, stage.clone()).await;
        if let Err(error @ Error::Refused { code: 403, .. }) = &outcome
            && !std::mem::replace(&mut has_warned, true)
        {
            warn!("the log of the Pod {} cannot be read: {error}", run.claim.id);
        }
        match now {
            Stage::Over(end)
                if !matches!(outcome, Err(Error::Unreachable(_)))
                    || last_tries == LAST_TRIES
                    || run.gone.is_cancelled() =>
            {
                return end;
            }
            Stage::Over(_) => {
                last_tries += 1;
                sleep(PAUSE).await;
            }
            _ => {
                _ = timeout(
                    if has_warned { TIME_TO_DRAIN } else { PAUSE },
                    stage.wait_for(|stage| matches!(stage, Stage::Over(_))),
                )
                .await
            }
        }
    }
}

async fn read(
    run: &Run,
    follow: bool,
    place: &mut Place,
    reporter: &Reporter,
    mut stage: watch::Receiver<Stage>,
) -> Result<(), Error> {
    let options = LogParams {
        container: Some(MAIN.to_owned()),
        follow,
        timestamps: true,
        since_time: place.rewind(),
        ..LogParams::default()
    };
    let name = run.pod.name_any();
    let mut log = pin!(call(run.pods.log_stream(&name, &options)).await?);
    loop {
        let silence = async {
            let _ = stage.wait_for(|stage| matches!(stage, Stage::Over(_))).await;
            sleep(TIME_TO_DRAIN).await;
        };
        let bytes = tokio::select! {
            bytes = log.fill_buf() => bytes.map_err(|error| Error::Unreachable(error.to_string()))?,
            () = silence => return Ok(()),
        };
        let length = bytes.len();
        if length == 0 {
            return Ok(());
        }
        reporter.feed(Stream::Stdout, &place.take(bytes));
        log.consume_unpin(length);
    }
}

/// How far the log has been passed on. A stream can only be resumed at a whole second.
#[derive(Default)]
struct Place {
    second: Option<Timestamp>,
    /// The bytes that have been passed on since that second began, and those that this stream has had.
    passed: usize,
    seen: usize,
    /// The time at the start of the present line, until the space that ends it.
    stamp: Option<Vec<u8>>,
}

impl Place {
    fn rewind(&mut self) -> Option<Timestamp> {
        (self.seen, self.stamp) = (0, Some(Vec::new()));
        self.second = self.second.and_then(|time| Timestamp::from_second(time.as_second()).ok());
        self.second
    }

    /// Gives those of these bytes that are new, without their timestamps.
    fn take(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut new = Vec::new();
        for mut piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let ends_line = piece.ends_with(b"\n");
            if let Some(mut stamp) = self.stamp.take() {
                let length = piece
                    .iter()
                    .position(|byte| *byte == b' ')
                    .map_or(piece.len(), |space| space + 1);
                stamp.extend(piece[..length].iter().take(64));
                piece = &piece[length..];
                if !stamp.ends_with(b" ") && !ends_line && stamp.len() < 64 {
                    self.stamp = Some(stamp);
                    continue;
                }
                let time = String::from_utf8_lossy(&stamp).trim().parse::<Timestamp>().ok();
                let second = time.and_then(|time| Timestamp::from_second(time.as_second()).ok());
                if second > self.second {
                    (self.second, self.passed, self.seen) = (second, 0, 0);
                }
                // A line with no time is the kubelet's own, such as that the log is gone.
                piece = if second.is_some() { piece } else { &[] };
            }
            new.extend_from_slice(&piece[self.passed.saturating_sub(self.seen).min(piece.len())..]);
            self.seen += piece.len();
            self.passed = self.passed.max(self.seen);
            self.stamp = ends_line.then(Vec::new);
        }
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_breaks_anywhere_is_resumed_with_nothing_lost_or_repeated() {
        let lines = [
            ("01.5", "one\n"),
            ("02.1", "two words\n"),
            ("02.1", "\n"),
            ("02.9", "three\n"),
            ("03.0", "no end"),
        ];
        let log = |since: Option<Timestamp>| {
            let stamped =
                lines.iter().map(|(time, text)| (format!("2027-01-01T00:00:{time}Z"), text));
            stamped
                .filter(|(time, _)| time.parse().ok() >= since)
                .map(|(time, text)| format!("{time} {text}"))
                .collect::<String>()
        };
        for cut in 0..=log(None).len() {
            let mut place = Place::default();
            let mut passed = Vec::new();
            let first = log(place.rewind());
            passed.extend(first.as_bytes()[..cut].chunks(7).flat_map(|bytes| place.take(bytes)));
            let second = log(place.rewind());
            passed.extend(place.take(second.as_bytes()));
            assert_eq!(
                String::from_utf8(passed).unwrap(),
                "one\ntwo words\n\nthree\nno end",
                "cut at {cut}"
            );
        }
    }
}
