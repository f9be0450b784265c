//! The agent's own log. A stalled stderr must not hold up the election, so it goes through a queue.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::Arc;

use soloist_logs::Diagnostics;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::cli::{LogFormat, LogLevel, Logging};

pub(crate) fn start(flags: &Logging) -> io::Result<Arc<Diagnostics>> {
    let level = match flags.log_level {
        LogLevel::Off => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    let queue = Arc::new(Diagnostics::start(unlocked(io::stderr())?)?);
    let layer = tracing_subscriber::fmt::layer().with_writer(queue.clone()).with_target(false);
    let layer = match flags.log_format {
        LogFormat::Text => layer
            .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    // Libraries stay silent: they repeat themselves at every retry, and may log credentials.
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("soloist", level))
        .init();
    Ok(queue)
}

/// A standard stream without its lock, which a stalled write would keep.
pub(crate) fn unlocked(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}
