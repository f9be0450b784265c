use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use soloist_lease::{Holder, LeaseStore, StoreError, Term, TermEnd, Token};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::driver::Driver;
use crate::election::{Event, Settings};
use crate::{BoxError, Error, Pulse};

/// One contender for a group's lease.
///
/// It renews on a thread of its own, so a busy runtime costs no lease, and campaigns again after
/// any loss or outage.
pub struct LeaderElector {
    store: Arc<dyn LeaseStore>,
    settings: Settings,
    abort_at_deadline: bool,
    standing: watch::Sender<Standing>,
    pulse: Pulse,
    has_run: AtomicBool,
}

/// The election as one contender last saw it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Standing {
    /// Who holds the lease, if that is known.
    pub leader: Option<Holder>,
    /// Whether the leader has been seen to renew, or by the wall clocks did so within its lease.
    pub leader_seems_alive: bool,
    /// The leader's token.
    pub token: Option<Token>,
    /// How long standbys wait for the leader: its L, which a hold lengthens.
    pub lease: Option<Duration>,
    /// The address that the leader advertises.
    pub address: Option<String>,
    /// Whether any call to the store has come to an end yet.
    pub has_asked_store: bool,
    /// Why the last call to the store failed, if it did.
    pub store_error: Option<StoreError>,
}

impl LeaderElector {
    /// The lease durations that [`Self::run`] accepts.
    pub const LEASE_DURATIONS: RangeInclusive<Duration> =
        Duration::from_secs(1)..=Duration::from_secs(24 * 60 * 60);

    /// A contender known to users as `id`, with a lease of 15 s. Ids need not be unique.
    pub fn new(store: Arc<dyn LeaseStore>, id: impl Into<String>) -> Self {
        let settings = Settings {
            me: Holder::unique(id),
            lease: Duration::from_secs(15),
            address: None,
            store_may_lose_writes: store.may_lose_writes(),
        };
        let standing = watch::Sender::default();
        Self {
            store,
            settings,
            abort_at_deadline: false,
            standing,
            pulse: Pulse::default(),
            has_run: AtomicBool::new(false),
        }
    }

    /// Sets L: how long others wait for a silent leader. Work must stop at 0.7 L of silence.
    #[must_use]
    pub fn lease_duration(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// Publishes an address in the lease while leading, for standbys to find.
    #[must_use]
    pub fn advertise(mut self, address: impl Into<String>) -> Self {
        self.settings.address = Some(address.into());
        self
    }

    /// Aborts the whole process if a term's work has not stopped at 0.95 L since the last renewal.
    /// This is the only way to end code that will not end itself.
    #[must_use]
    pub fn abort_at_deadline(mut self, abort: bool) -> Self {
        self.abort_at_deadline = abort;
        self
    }

    /// This contender, as the lease record names it.
    pub fn holder(&self) -> &Holder {
        &self.settings.me
    }

    /// The store that it competes in.
    pub fn store(&self) -> &Arc<dyn LeaseStore> {
        &self.store
    }

    /// Its L.
    pub fn lease(&self) -> Duration {
        self.settings.lease
    }

    /// Follows who leads and whether the store answers.
    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    /// For a liveness probe.
    pub fn pulse(&self) -> Pulse {
        self.pulse.clone()
    }

    /// Campaigns until `cancel` fires, then hands over and returns. An elector runs once.
    ///
    /// The future from `on_started_leading` is dropped when its term ends; the term goes on if it
    /// finishes first. Then `on_stopped_leading` is awaited, with the lease still renewed where it
    /// can be. `Ok` says that the work is gone, and releases the lease; an error leaves it to expire.
    pub async fn run<Started, Stopped>(
        &self,
        cancel: CancellationToken,
        mut on_started_leading: impl FnMut(Term) -> Started,
        mut on_stopped_leading: impl FnMut() -> Stopped,
    ) -> Result<(), Error>
    where
        Started: Future<Output = ()>,
        Stopped: Future<Output = Result<(), BoxError>>,
    {
        let (events, mut terms) = self.start_thread()?;
        let serve_terms = async {
            while let Some(term) = terms.recv().await {
                info!(name: "term.began", token = %term.token(), "leading");
                let work = on_started_leading(term.clone());
                let end = tokio::select! {
                    biased;
                    end = term.ended() => end,
                    () = work => term.ended().await,
                };
                info!(name: "term.ended", token = %term.token(), "the term is over: {end}");
                let stopped = on_stopped_leading().await;
                if let Err(error) = &stopped {
                    warn!(name: "lease.abandoned", "the lease is left to expire, as its work may still be running: {error}");
                }
                let step_down =
                    if let TermEnd::SteppedDown(request) = end { Some(request) } else { None };
                let _ = events.send(Event::Stopped { gone: stopped.is_ok(), step_down }).await;
            }
        };
        let quit_when_cancelled = async {
            cancel.cancelled().await;
            let _ = events.send(Event::Quit).await;
            std::future::pending::<()>().await;
        };
        tokio::select! {
            biased;
            () = quit_when_cancelled => {}
            () = serve_terms => {}
        }
        if cancel.is_cancelled() { Ok(()) } else { Err(Error::Crashed) }
    }

    fn start_thread(&self) -> Result<(mpsc::Sender<Event>, mpsc::Receiver<Term>), Error> {
        if !Self::LEASE_DURATIONS.contains(&self.settings.lease) {
            return Err(Error::LeaseDuration(self.settings.lease));
        }
        // A second run would share this holder's identity, and take its lease for its own.
        if self.has_run.swap(true, Ordering::SeqCst) {
            return Err(Error::AlreadyRun);
        }
        let (events, incoming) = mpsc::channel(2);
        let (outgoing, terms) = mpsc::channel(1);
        let driver = Driver {
            settings: self.settings.clone(),
            store: self.store.clone(),
            abort_at_deadline: self.abort_at_deadline,
            standing: self.standing.clone(),
            pulse: self.pulse.clone(),
            terms: outgoing,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::Thread)?;
        let election = move || {
            runtime.block_on(driver.run(incoming));
            runtime.shutdown_background();
        };
        std::thread::Builder::new()
            .name("election".into())
            .spawn(election)
            .map_err(Error::Thread)?;
        Ok((events, terms))
    }
}
