use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};
use soloist_lease::{Group, Term, TermEnd};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use crate::register::Register;
use crate::{Error, call};

/// One group's place in one cluster. It connects when it is first needed. Clones share the connection,
/// and the register of what the group has there.
#[derive(Clone)]
pub struct Site {
    pub(crate) shared: Arc<Shared>,
    group: Option<Group>,
    service_account: Option<String>,
    stops_on_handover: bool,
}

pub(crate) struct Shared {
    connect: Box<dyn Fn() -> BoxFuture<'static, Result<Client, String>> + Send + Sync>,
    client: OnceCell<Client>,
    /// The UID of `kube-system`.
    cluster: OnceCell<String>,
    turns: [Mutex<()>; 64],
    pub(crate) register: Register,
}

impl Site {
    /// A site that gets its client from `connect`, and its default namespace from that client.
    pub fn new<Connecting>(connect: impl Fn() -> Connecting + Send + Sync + 'static) -> Self
    where
        Connecting: Future<Output = Result<Client, String>> + Send + 'static,
    {
        let shared = Shared {
            connect: Box::new(move || connect().boxed()),
            client: OnceCell::new(),
            cluster: OnceCell::new(),
            turns: std::array::from_fn(|_| Mutex::default()),
            register: Register::default(),
        };
        Self {
            shared: Arc::new(shared),
            group: None,
            service_account: None,
            stops_on_handover: false,
        }
    }

    /// Sets whose objects they are. Whatever is done under a term needs it.
    #[must_use]
    pub fn with_group(self, group: Group) -> Self {
        Self { group: Some(group), ..self }
    }

    /// Sets the service account of Pods that name none.
    #[must_use]
    pub fn with_service_account(self, name: impl Into<String>) -> Self {
        Self { service_account: Some(name.into()), ..self }
    }

    /// With `true`, a graceful handover removes the objects, so that a leader in another cluster can make its own.
    #[must_use]
    pub fn stop_on_handover(self, stops_on_handover: bool) -> Self {
        Self { stops_on_handover, ..self }
    }

    /// Whose objects they are.
    pub fn group(&self) -> Result<&Group, Error> {
        let unknown = || Error::NoCluster("a site needs a group for this".to_owned());
        self.group.as_ref().ok_or_else(unknown)
    }

    /// The service account of Pods that name none.
    pub fn service_account(&self) -> Option<&str> {
        self.service_account.as_deref()
    }

    /// Its client.
    pub async fn client(&self) -> Result<Client, Error> {
        let Shared { client, connect, .. } = self.shared.as_ref();
        client.get_or_try_init(connect).await.cloned().map_err(Error::NoCluster)
    }

    pub(crate) async fn cluster(&self) -> Result<&str, Error> {
        let find = async || {
            let system =
                call(Api::<Namespace>::all(self.client().await?).get("kube-system")).await?;
            Ok::<_, Error>(system.uid().unwrap_or_default())
        };
        Ok(self.shared.cluster.get_or_try_init(find).await?)
    }

    /// Hold this to book a workload, and from finding that it has nothing left until it is struck off.
    pub async fn turn(&self, workload: &str) -> MutexGuard<'_, ()> {
        let (turns, mut hasher) = (&self.shared.turns, DefaultHasher::new());
        workload.hash(&mut hasher);
        turns[hasher.finish() as usize % turns.len()].lock().await
    }

    /// Whether the term has ended in such a way that its objects are to be removed too.
    pub fn ends_objects_of(&self, term: &Term) -> bool {
        self.stops_on_handover
            && matches!(
                term.ended().now_or_never(),
                Some(TermEnd::ShuttingDown | TermEnd::SteppedDown(_))
            )
    }

    /// Does `work` for as long as the term lasts, and for `more` if its objects are to end with it.
    pub async fn within<T>(
        &self,
        term: &Term,
        more: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let over = async {
            term.ended().await;
            if self.ends_objects_of(term) {
                tokio::time::sleep(more).await;
            }
        };
        tokio::select! { biased; () = over => None, outcome = work => Some(outcome) }
    }
}
