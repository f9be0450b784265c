//! Reads a run's stdout and stderr as fast as it writes them, and cuts them into lines.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError};

use soloist_runner::{Lines, OutputSink, RunSpec, Stdio, Stream};
use tokio::net::unix::pipe::Receiver;

/// A line that grows past this is passed on in pieces.
const LONGEST_WAITING_LINE: usize = 64 * 1024;
/// How much of a run's output is kept, not counting the latest read.
const TAIL_BYTES: usize = 16 * 1024;
/// The most that a pipe can hold.
const PIPE_BYTES: u64 = 1024 * 1024;

/// The end of a run's output.
#[derive(Clone, Default)]
pub(crate) struct Tail(Arc<Mutex<(VecDeque<Lines>, usize)>>);

impl Tail {
    pub(crate) fn lines(&self) -> Vec<Lines> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).0.iter().cloned().collect()
    }

    fn push(&self, lines: Lines) {
        let cost = |lines: &Lines| lines.bytes.len() + size_of::<Lines>();
        let (kept, size) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while *size > TAIL_BYTES
            && let Some(oldest) = kept.pop_front()
        {
            *size -= cost(&oldest);
        }
        *size += cost(&lines);
        kept.push_back(lines);
    }
}

#[derive(Clone)]
struct Destination {
    workload: String,
    sink: Option<Arc<dyn OutputSink>>,
    tail: Tail,
}

pub(crate) struct Capture {
    pipes: Option<[Pipe; 2]>,
    tail: Tail,
}

impl Capture {
    /// The reading side, and the stdout and stderr to give to the run, unless it inherits ours.
    pub(crate) fn open(spec: &RunSpec) -> io::Result<(Self, Option<[OwnedFd; 2]>)> {
        let tail = Tail::default();
        let sink = match &spec.stdio {
            Stdio::Inherited => return Ok((Self { pipes: None, tail }, None)),
            Stdio::Forwarded(sink) => Some(sink.clone()),
            _ => None,
        };
        let destination = Destination { workload: spec.name.clone(), sink, tail: tail.clone() };
        let open = |stream| -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            let cutter =
                LineCutter { stream, waiting: Vec::new(), destination: destination.clone() };
            Ok((Pipe { reader: Receiver::from_owned_fd(reader.into())?, cutter }, writer.into()))
        };
        let (stdout, stderr) = (open(Stream::Stdout)?, open(Stream::Stderr)?);
        Ok((Self { pipes: Some([stdout.0, stderr.0]), tail }, Some([stdout.1, stderr.1])))
    }

    pub(crate) fn tail(&self) -> Tail {
        self.tail.clone()
    }

    /// Passes output on until `ended`, and then what the pipes still hold.
    pub(crate) async fn until<T>(self, ended: impl Future<Output = T>) -> T {
        let Some([mut stdout, mut stderr]) = self.pipes else { return ended.await };
        let pump = async {
            tokio::join!(stdout.pump(), stderr.pump());
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            ending = ended => ending,
            never = pump => never,
        };
        stdout.drain();
        stderr.drain();
        ending
    }
}

struct Pipe {
    reader: Receiver,
    cutter: LineCutter,
}

impl Pipe {
    async fn pump(&mut self) {
        while self.reader.readable().await.is_ok() && self.read_once() {
            // A flood must leave room for other tasks.
            tokio::task::yield_now().await;
        }
    }

    /// Says whether the pipe is still open. Not async, so that idle runs hold no buffer.
    fn read_once(&mut self) -> bool {
        let mut buffer = [0; 64 * 1024];
        match self.reader.try_read(&mut buffer) {
            Ok(length) => {
                self.cutter.feed(&buffer[..length]);
                length > 0
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        }
    }

    /// Does not wait for the end: a process that is none of ours may hold the pipe open.
    fn drain(mut self) {
        let mut rest = Vec::new();
        if let Ok(pipe) = self.reader.into_nonblocking_fd() {
            let _ = File::from(pipe).take(PIPE_BYTES).read_to_end(&mut rest);
        }
        self.cutter.feed(&rest);
        self.cutter.pass_on(&[]);
    }
}

struct LineCutter {
    stream: Stream,
    waiting: Vec<u8>,
    destination: Destination,
}

impl LineCutter {
    fn feed(&mut self, bytes: &[u8]) {
        let (whole, rest) = bytes
            .split_at(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1));
        if !whole.is_empty() {
            self.pass_on(whole);
        }
        self.waiting.extend_from_slice(rest);
        if self.waiting.len() >= LONGEST_WAITING_LINE {
            self.pass_on(&[]);
        }
    }

    fn pass_on(&mut self, more: &[u8]) {
        let bytes = [&std::mem::take(&mut self.waiting), more].concat();
        if !bytes.is_empty() {
            let lines = Lines::new(self.stream, bytes);
            self.destination
                .sink
                .iter()
                .for_each(|sink| sink.write(&self.destination.workload, lines.clone()));
            self.destination.tail.push(lines);
        }
    }
}
