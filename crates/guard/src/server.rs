//! The guard process: one thread, one loop, and no call that waits for anything but the next event.

mod backstop;
mod cgroup;
mod events;
mod launch;
mod main_loop;
mod namespace;
mod run;
mod runs;
mod scheduling;
mod settings;

use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use soloist_lease::{BootTime, Token};

use self::backstop::Backstop;
use self::events::{Events, Sockets};
use self::launch::Launcher;
use self::main_loop::MainLoop;
use self::runs::Runs;
use crate::Error;
use crate::protocol::{Greeting, Request, Setup, VERSION, VERSION_VARIABLE, version_mismatch};
use crate::wire::Wire;

/// How long the caller of [`serve`] may take over a dead agent's lease.
const TIME_TO_RELEASE: Duration = Duration::from_secs(30);

/// The agent died during or after this term, and all of the term's processes are gone.
#[derive(Debug)]
#[non_exhaustive]
pub struct Orphaned {
    /// The agent's last term of a lease.
    pub token: Token,
    /// What the agent gave to [`Guard::protect_with_note`](crate::Guard::protect_with_note), or
    /// else to [`GuardOptions::note`](crate::GuardOptions::note).
    pub note: String,
}

/// Acts as the guard until the agent shuts it down or dies. Call it before starting any thread.
///
/// If it returns a term, the caller may release that term's lease, and must then exit: the process
/// is killed 30 s later.
pub fn serve() -> Result<Option<Orphaned>, Error> {
    let last = Mutex::new(None);
    serve_each(|term| *last.lock().unwrap_or_else(PoisonError::into_inner) = Some(term))?;
    Ok(last.into_inner().unwrap_or_else(PoisonError::into_inner))
}

/// As [`serve`], for an agent with any number of leases.
///
/// If the agent dies, `release` gets the last term of each lease, as soon as that term's processes
/// are gone. The calls run side by side. The process is killed 30 s after the last has begun.
pub fn serve_each(release: impl Fn(Orphaned) + Sync) -> Result<(), Error> {
    let Some(mut main_loop) = greet_agent()? else { return Ok(()) };
    scheduling::take_priority();
    // Threads are safe once the agent has died, as nothing is forked any more.
    let outcome = std::thread::scope(|scope| {
        let mut last = None;
        while !main_loop.is_finished() {
            let orphaned = main_loop.run_until_orphaned()?;
            let mut terms: Vec<_> =
                orphaned.into_iter().map(|(token, note)| Orphaned { token, note }).collect();
            last = terms.pop_if(|_| main_loop.is_finished());
            for term in terms {
                // Without a thread, that lease is left to expire.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || release(term));
            }
        }
        main_loop.kill_guard_at(BootTime::now() + TIME_TO_RELEASE)?;
        last.into_iter().for_each(&release);
        Ok(())
    });
    main_loop.prepare_to_exit();
    outcome
}

/// `None` means that the guard cannot work here. The agent then tells the user why.
fn greet_agent() -> Result<Option<MainLoop>, Error> {
    let (sockets, mut wire) = (Sockets::inherit()?, Wire::default());
    let (agents, own) =
        (std::env::var(VERSION_VARIABLE).unwrap_or("1".into()), VERSION.to_string());
    let (events, backstop) = (Events::new(&sockets)?, Backstop::new()?);
    let prepared = if agents == own {
        let setup = receive_setup(&sockets, &mut wire)?;
        Launcher::new(&setup).map(|launcher| (launcher, setup.note))
    } else {
        Err(version_mismatch(&agents, &own))
    };
    let greeting = match &prepared {
        Ok(_) => Greeting::Ready { version: VERSION },
        Err(reason) => Greeting::Unversioned(Err(reason.clone())),
    };
    wire.push(&greeting, Vec::new())?;
    wire.flush(&sockets.requests)?;
    Ok(prepared.ok().map(|(launcher, note)| {
        MainLoop::new(sockets, wire, events, backstop, Runs::new(launcher), note)
    }))
}

fn receive_setup(sockets: &Sockets, wire: &mut Wire) -> io::Result<Setup> {
    loop {
        poll(&mut [PollFd::new(&sockets.requests, PollFlags::IN)], None)?;
        wire.fill(&sockets.requests)?;
        if let Some(Request::Setup(setup)) = wire.pop()? {
            return Ok(setup);
        }
    }
}
