//! Where an agent answers calls: on listeners, and through a tunnel to a hub.

use std::sync::Arc;
use std::time::{Duration, Instant};

use soloist_logs::Logs;
use soloist_observe::Observer;
use soloist_transport::v1::{agent_server, member_server};
use soloist_transport::{Address, Backoff, Client, Listener, Remote, tunnel};
use tokio::task::JoinSet;
use tonic::service::Routes;
use tracing::level_filters::LevelFilter;
use tracing::warn;

use crate::api::{Api, Watched, check_addressee};
use crate::state::State;
use crate::{Error, Events};

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a member says of itself, besides its id.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct About {
    /// The program's version.
    pub version: String,
    /// The commit that it was built from.
    pub commit: String,
    /// Its Pod, if it runs in one.
    pub pod: Option<String>,
    /// That Pod's namespace.
    pub namespace: Option<String>,
}

/// Where an agent answers calls, and with what. By default it answers nowhere.
#[derive(Default)]
pub struct ApiOptions {
    pub(crate) doors: Doors,
    pub(crate) facilities: Facilities,
}

#[derive(Default)]
pub(crate) struct Doors {
    listeners: Vec<Listener>,
    private: Option<Listener>,
    hub: Option<Client>,
    observer: Option<Observer>,
}

type Peers = Box<dyn Fn(&str, Address) -> Remote + Send + Sync>;
type SetLevel = Box<dyn Fn(LevelFilter) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Facilities {
    pub(crate) about: About,
    pub(crate) events: Events,
    pub(crate) logs: Option<Arc<Logs>>,
    pub(crate) peers: Option<Peers>,
    /// Soloist's own, and gRPC's.
    pub(crate) log_levels: Option<(SetLevel, SetLevel)>,
}

impl ApiOptions {
    /// Serves the API here too.
    #[must_use]
    pub fn listen(mut self, listener: Listener) -> Self {
        self.doors.listeners.push(listener);
        self
    }

    /// Serves the private API here. Have the elector advertise its address.
    #[must_use]
    pub fn listen_to_peers(mut self, listener: Listener) -> Self {
        self.doors.private = Some(listener);
        self
    }

    /// Forwards calls while standing by. `remote` gets what to call the leader, and its address.
    #[must_use]
    pub fn forward(
        mut self,
        remote: impl Fn(&str, Address) -> Remote + Send + Sync + 'static,
    ) -> Self {
        self.facilities.peers = Some(Box::new(remote));
        self
    }

    /// Keeps a tunnel open to this hub, and serves the API through it.
    #[must_use]
    pub fn dial_hub(mut self, hub: Client) -> Self {
        self.doors.hub = Some(hub);
        self
    }

    /// Serves probes, metrics and the dashboard here.
    #[must_use]
    pub fn observe(mut self, observer: Observer) -> Self {
        self.doors.observer = Some(observer);
        self
    }

    /// Sets what the member says of itself.
    #[must_use]
    pub fn about(mut self, about: About) -> Self {
        self.facilities.about = about;
        self
    }

    /// Serves these events.
    #[must_use]
    pub fn events(mut self, events: Events) -> Self {
        self.facilities.events = events;
        self
    }

    /// Serves workloads' output from these logs, and finishes them as the agent ends.
    #[must_use]
    pub fn logs(mut self, logs: Arc<Logs>) -> Self {
        self.facilities.logs = Some(logs);
        self
    }

    /// Lets callers set the level of Soloist's own log, and of gRPC's.
    #[must_use]
    pub fn log_levels(
        mut self,
        own: impl Fn(LevelFilter) + Send + Sync + 'static,
        grpc: impl Fn(LevelFilter) + Send + Sync + 'static,
    ) -> Self {
        self.facilities.log_levels = Some((Box::new(own), Box::new(grpc)));
        self
    }
}

impl Doors {
    /// The tasks end soon after the agent starts to close.
    pub(crate) async fn serve(self, state: &Arc<State>) -> Result<JoinSet<()>, Error> {
        let mut tasks = JoinSet::new();
        let (api, addressed) = (Api::new(state.clone()), state.clone());
        let check = move |request| check_addressee(&addressed, request);
        if let Some(observer) = self.observer {
            let watched = Arc::new(Watched::new(api.clone(), self.hub.is_some()));
            tasks.spawn(watched.clone().keep_timeline());
            tasks.spawn(observer.serve(watched, state.closing.clone()));
        }
        if let Some(listener) = self.private {
            let service =
                agent_server::AgentServer::with_interceptor(api.for_peers(), check.clone());
            let routes = soloist_transport::routes(&[agent_server::SERVICE_NAME])
                .await?
                .add_service(service);
            tasks.spawn(listener.serve(routes, state.closing.clone()));
        }
        let routes =
            soloist_transport::routes(&[agent_server::SERVICE_NAME, member_server::SERVICE_NAME])
                .await?
                .add_service(agent_server::AgentServer::with_interceptor(
                    api.clone(),
                    check.clone(),
                ))
                .add_service(member_server::MemberServer::with_interceptor(api, check));
        for listener in self.listeners {
            tasks.spawn(listener.serve(routes.clone(), state.closing.clone()));
        }
        if let Some(hub) = self.hub {
            tasks.spawn(keep_dialling(hub, routes, state.clone()));
        }
        Ok(tasks)
    }
}

async fn keep_dialling(hub: Client, routes: Routes, state: Arc<State>) {
    let (mut backoff, mut last_complaint) = (Backoff::up_to(LONGEST_PAUSE), String::new());
    loop {
        let began = Instant::now();
        let Err(error) = tunnel::serve(hub.clone(), routes.clone(), &state.closing).await else {
            return;
        };
        if began.elapsed() > LONGEST_PAUSE {
            backoff.reset();
        }
        if last_complaint != error.message() {
            error.message().clone_into(&mut last_complaint);
            warn!(name: "hub.failed", "{}; dialling again", last_complaint.replace(char::is_control, " "));
        }
        state.closing.run_until_cancelled(backoff.pause()).await;
    }
}
