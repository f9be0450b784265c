//! What the parts of a running agent share.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use soloist_guard::Guard;
use soloist_leader::{CancellationToken, Pulse, Standing};
use soloist_lease::{Group, Holder, Term, Token};
use soloist_manager::{Feed, Manager, Sight};
use soloist_transport::v1::Welcome;
use soloist_workload::{Custodian, namespace_of};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};

use crate::members::Members;
use crate::serving::Facilities;
use crate::{Agent, ManifestFiles, PushedConfig, Reloader};

/// The most that an exit waits for callers and for the store.
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);
/// A feed changes one config at a time, and may have thousands.
const TIME_BETWEEN_HASHES: Duration = Duration::from_millis(250);
const TIME_TO_CALM: Duration = Duration::from_millis(1500);

pub(crate) struct State {
    pub(crate) group: Group,
    pub(crate) me: Holder,
    pub(crate) lease: Duration,
    pub(crate) manager: Manager,
    pub(crate) feed: Option<Box<dyn Feed>>,
    pub(crate) sight: watch::Sender<Sight>,
    pub(crate) custodians: Vec<Arc<dyn Custodian>>,
    pub(crate) standing: watch::Receiver<Standing>,
    pub(crate) pulse: Pulse,
    pub(crate) guard: Guard,
    /// Set from the start of a term until its workloads have gone.
    pub(crate) leading: watch::Sender<Option<Leading>>,
    /// Empty while this member has been given no config.
    pub(crate) config_hash: watch::Sender<String>,
    /// One for each hub that is attached.
    pub(crate) hubs: watch::Sender<Vec<Welcome>>,
    pub(crate) members: Members,
    pub(crate) reloader: Option<Reloader>,
    pub(crate) pushed: Option<Arc<PushedConfig>>,
    pub(crate) facilities: Facilities,
    /// Fires when the agent has handed over, and is about to end.
    pub(crate) closing: CancellationToken,
}

#[derive(Clone)]
pub(crate) struct Leading {
    pub(crate) term: Term,
    /// Why it cannot be steered yet, until it has taken over the record of stopped workloads.
    pub(crate) obstacle: Option<String>,
}

impl State {
    pub(crate) fn new(agent: &mut Agent) -> Self {
        let state = Self {
            group: agent.group.clone(),
            me: agent.elector.holder().clone(),
            lease: agent.elector.lease(),
            manager: agent.manager.clone(),
            feed: agent.feed.take(),
            sight: watch::Sender::default(),
            custodians: agent.custodians.clone(),
            standing: agent.elector.standing(),
            pulse: agent.elector.pulse(),
            guard: agent.guard.clone(),
            leading: watch::Sender::default(),
            config_hash: watch::Sender::default(),
            hubs: watch::Sender::default(),
            members: Members::new(agent.elector.store().clone()),
            reloader: agent.files.as_ref().map(ManifestFiles::reloader),
            pushed: agent.pushed.take().map(Arc::new),
            facilities: std::mem::take(&mut agent.api.facilities),
            closing: CancellationToken::new(),
        };
        state.config_hash.send_replace(state.hash());
        state
    }

    pub(crate) fn term(&self) -> Option<Term> {
        self.leading.borrow().as_ref().map(|leading| leading.term.clone())
    }

    /// Who leads, and in which term. A record of our own counts only while its term does.
    pub(crate) fn leader(&self) -> Option<(Holder, Token)> {
        self.term().map(|term| (self.me.clone(), term.token())).or_else(|| {
            let standing = self.standing.borrow();
            standing.leader.clone().filter(|leader| *leader != self.me).zip(standing.token)
        })
    }

    pub(crate) fn role(&self) -> &'static str {
        if self.term().is_some() { "leader" } else { "standby" }
    }

    /// Waits for a term other than this one, and gives its leader.
    pub(crate) async fn next_term(&self, known: Option<Token>) -> (Holder, Token) {
        let (mut standing, mut leading) = (self.standing.clone(), self.leading.subscribe());
        loop {
            if let Some(leader) = self.leader().filter(|(_, token)| Some(*token) != known) {
                return leader;
            }
            tokio::select! {
                Ok(()) = standing.changed() => {}
                _ = leading.changed() => {}
            }
        }
    }

    /// Never returns.
    pub(crate) async fn keep_hashing(self: &Arc<Self>) {
        let mut configs = self.manager.watch_configs();
        loop {
            let state = self.clone();
            if let Ok(hash) = spawn_blocking(move || state.hash()).await {
                self.config_hash
                    .send_if_modified(|own| std::mem::replace(own, hash.clone()) != hash);
            }
            let _ = configs.changed().await;
            if self.feed.is_some() {
                tokio::time::sleep(TIME_BETWEEN_HASHES).await;
            }
        }
    }

    /// Reading a manifest and starting its workloads takes twice the memory that running them does. Never returns.
    pub(crate) async fn keep_trimming(&self) {
        let (mut configs, mut leading) = (self.manager.watch_configs(), self.leading.subscribe());
        loop {
            // Not within a takeover.
            tokio::time::sleep(TIME_TO_CALM).await;
            let _ = spawn_blocking(soloist_guard::return_freed_memory).await;
            tokio::select! {
                _ = configs.changed() => {}
                _ = leading.changed() => {}
            }
        }
    }

    fn hash(&self) -> String {
        let awaits_a_push = self.pushed.as_ref().is_some_and(|pushed| pushed.is_empty());
        let mut configs = self.manager.configs();
        // Only the leader has those of custom resources.
        configs.retain(|config| namespace_of(&config.name).is_none());
        if awaits_a_push && self.reloader.is_none() && configs.is_empty() {
            return String::new();
        }
        let digest = Sha256::digest(serde_json::json!(configs).to_string());
        digest.iter().take(6).map(|byte| format!("{byte:02x}")).collect()
    }

    /// Lets followers have the last output, and the store know that this member has left.
    pub(crate) async fn close(&self, tasks: JoinSet<()>) {
        if let Some(logs) = self.facilities.logs.clone() {
            let _ = spawn_blocking(move || logs.finish()).await;
        }
        self.closing.cancel();
        let _ = tokio::time::timeout(TIME_TO_CLOSE, tasks.join_all()).await;
    }
}
