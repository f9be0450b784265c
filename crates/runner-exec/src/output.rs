//! Reads a run's stdout and stderr as fast as it writes them.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use soloist_runner::{Reporter, RunSpec, Stdio, Stream};
use tokio::net::unix::pipe::Receiver;

/// The most that a pipe can hold.
const PIPE_BYTES: u64 = 1024 * 1024;

pub(crate) struct Capture(Option<[Pipe; 2]>);

impl Capture {
    /// The reading side, and the stdout and stderr to give to the run, unless it inherits ours.
    pub(crate) fn open(spec: &RunSpec) -> io::Result<(Self, Option<[OwnedFd; 2]>)> {
        if matches!(spec.stdio, Stdio::Inherited) {
            return Ok((Self(None), None));
        }
        let open = |stream| -> io::Result<_> {
            let (reader, writer) = io::pipe()?;
            Ok((Pipe { reader: Receiver::from_owned_fd(reader.into())?, stream }, writer.into()))
        };
        let (stdout, stderr) = (open(Stream::Stdout)?, open(Stream::Stderr)?);
        Ok((Self(Some([stdout.0, stderr.0])), Some([stdout.1, stderr.1])))
    }

    /// Passes output on until `ended`, and then what the pipes still hold.
    pub(crate) async fn until<T>(self, ended: impl Future<Output = T>, to: &Reporter) -> T {
        let Some([stdout, stderr]) = self.0 else { return ended.await };
        let pump = async {
            tokio::join!(stdout.pump(to), stderr.pump(to));
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            ending = ended => ending,
            never = pump => never,
        };
        stdout.drain(to);
        stderr.drain(to);
        ending
    }
}

struct Pipe {
    reader: Receiver,
    stream: Stream,
}

impl Pipe {
    async fn pump(&self, to: &Reporter) {
        while self.reader.readable().await.is_ok() && self.read_once(to) {
            // A flood must leave room for other tasks.
            tokio::task::yield_now().await;
        }
    }

    /// Says whether the pipe is still open. Not async, so that idle runs hold no buffer.
    fn read_once(&self, to: &Reporter) -> bool {
        let mut buffer = [0; 64 * 1024];
        match self.reader.try_read(&mut buffer) {
            Ok(length) => {
                to.feed(self.stream, &buffer[..length]);
                length > 0
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        }
    }

    /// Does not wait for the end: a process that is none of ours may hold the pipe open.
    fn drain(self, to: &Reporter) {
        let mut rest = Vec::new();
        if let Ok(pipe) = self.reader.into_nonblocking_fd() {
            let _ = File::from(pipe).take(PIPE_BYTES).read_to_end(&mut rest);
        }
        to.feed(self.stream, &rest);
    }
}
