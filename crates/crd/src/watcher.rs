use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::select_all;
use kube::api::DynamicObject;
use kube::{Api, Client};
use soloist_kube_fence::{Error, News, Site, follow, label_value};
use soloist_lease::Term;
use soloist_manager::{Feed, Manager, Sight};
use soloist_workload::Wanted;
use tokio::sync::watch;
use tracing::warn;

use crate::admission::Admission;
use crate::limits::Limits;
use crate::report::Reporter;
use crate::resource::{Kind, Resource};

const CONNECT_AGAIN_AFTER: Duration = Duration::from_secs(5);
const MOST_NEWS_AT_ONCE: usize = 256;

/// Feeds a group's custom resources to its leader's manager, each named `NAMESPACE/NAME`, and writes
/// their status. Give it to the agent as its [`Feed`].
pub struct CrdWatcher {
    site: Site,
    namespaces: BTreeSet<String>,
    limits: Limits,
}

/// How far one kind has been read in one namespace.
#[derive(Default)]
struct Reading {
    is_read: bool,
    trouble: Option<Error>,
}

impl CrdWatcher {
    /// A watcher of the site's own namespace. The site must have a group.
    pub fn new(site: Site) -> Self {
        Self { site, namespaces: BTreeSet::new(), limits: Limits::default() }
    }

    /// Watches these namespaces instead. `*` stands for all.
    #[must_use]
    pub fn namespaces(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { namespaces: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Lets resources name these service accounts, each as `NAME` or `NAMESPACE/NAME`.
    #[must_use]
    pub fn allow_service_accounts(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.limits.service_accounts = names.into_iter().map(Into::into).collect();
        self
    }

    fn watched<'a>(&'a self, client: &'a Client) -> Vec<&'a str> {
        match &self.namespaces {
            none if none.is_empty() => vec![client.default_namespace()],
            some if some.contains(Wanted::EVERYWHERE) => vec![Wanted::EVERYWHERE],
            some => some.iter().map(String::as_str).collect(),
        }
    }

    async fn try_to_follow(
        &self,
        term: &Term,
        manager: &Manager,
        sight: &watch::Sender<Sight>,
    ) -> Result<(), Error> {
        let (client, group) = (self.site.client().await?, label_value(self.site.group()?.as_str()));
        let kinds: Vec<_> = manager
            .catalog()
            .factories()
            .map(|factory| Kind::of(factory.workload_type()))
            .collect();
        let (mut readings, mut streams) = (BTreeMap::new(), Vec::new());
        for (namespace, kind) in self
            .watched(&client)
            .into_iter()
            .flat_map(|namespace| kinds.iter().map(move |kind| (namespace, kind)))
        {
            let api: Api<DynamicObject> = match namespace {
                Wanted::EVERYWHERE => Api::all_with(client.clone(), &kind.api),
                one => Api::namespaced_with(client.clone(), one, &kind.api),
            };
            readings.insert((namespace, kind.api.plural.as_str()), Reading::default());
            streams.push(
                follow(api, "", Resource::from).map(move |news| (namespace, kind, news)).boxed(),
            );
        }
        let mut batches = select_all(streams).ready_chunks(MOST_NEWS_AT_ONCE);
        let mut admission =
            Admission::new(manager, &self.limits, Reporter::new(client.clone(), term, manager));
        let mut unwritable = admission.reporter.troubles.subscribe();
        let is_own = |resource: &Resource| resource.owner() == group && !resource.is_deleted;
        loop {
            let batch = tokio::select! { Some(batch) = batches.next() => batch, _ = unwritable.changed() => Vec::new() };
            for (namespace, kind, news) in batch {
                let reading = readings.entry((namespace, &kind.api.plural)).or_default();
                let only = Some(namespace).filter(|namespace| *namespace != Wanted::EVERYWHERE);
                match news {
                    News::Changed(resource) if is_own(&resource) => admission.note(kind, resource),
                    News::Changed(resource) | News::Gone(resource) => {
                        admission.forget(kind, &resource)
                    }
                    News::All(all) => {
                        admission.replace(kind, only, all.into_iter().filter(is_own).collect());
                        *reading = Reading { is_read: true, trouble: None };
                    }
                    News::Trouble(error) => {
                        // Without its definition, a kind has no resources.
                        reading.is_read |= matches!(error, Error::Refused { code: 404, .. });
                        reading.trouble = Some(error);
                    }
                }
            }
            // Which of two kinds has a name must not depend on which answers first.
            if readings.values().all(|reading| reading.is_read || reading.trouble.is_some()) {
                admission.weigh().await;
                let unread = readings
                    .iter()
                    .filter(|(_, reading)| !reading.is_read)
                    .map(|((namespace, _), _)| (*namespace).to_owned());
                let unwritable = unwritable
                    .borrow_and_update()
                    .iter()
                    .map(|(what, error)| {
                        format!("the {what} of custom resources cannot be written: {error}")
                    })
                    .collect::<Vec<_>>();
                show(
                    sight,
                    Some(unread.collect()),
                    warnings(&readings).into_iter().chain(unwritable).collect(),
                );
            }
        }
    }
}

/// One for each cause, and not for each kind and namespace.
fn warnings(readings: &BTreeMap<(&str, &str), Reading>) -> Vec<String> {
    let (mut undefined, mut others) = (BTreeSet::new(), BTreeMap::new());
    for ((namespace, plural), reading) in readings {
        match &reading.trouble {
            Some(Error::Refused { code: 404, .. }) => _ = undefined.insert(*plural),
            Some(error) => _ = others.entry(namespace).or_insert(error),
            None => {}
        }
    }
    let names = Vec::from_iter(undefined).join(", ");
    let undefined = (!names.is_empty()).then(|| {
        format!("the cluster has no CRD for {names}; run `soloist crds | kubectl apply -f -`")
    });
    let unreadable = others.into_iter().map(|(namespace, error)| {
        let advice = if matches!(error, Error::Refused { code: 403, .. }) { "; grant `list` and `watch` on all resources of soloist.dev" } else { "" };
        format!("the custom resources in {namespace} cannot be read, so they stay as they are: {error}{advice}")
    });
    undefined.into_iter().chain(unreadable).collect()
}

fn show(
    sight: &watch::Sender<Sight>,
    unread: Option<BTreeSet<String>>,
    warnings: BTreeSet<String>,
) {
    sight.send_if_modified(|sight| {
        let before = sight.clone();
        warnings
            .difference(&before.warnings)
            .for_each(|new| warn!(name: "config.unreadable", "{new}"));
        (sight.unread, sight.warnings) = (unread.unwrap_or(before.unread.clone()), warnings);
        *sight != before
    });
}

#[async_trait]
impl Feed for CrdWatcher {
    async fn follow(&self, term: &Term, manager: &Manager, sight: &watch::Sender<Sight>) {
        while let Err(error) = self.try_to_follow(term, manager, sight).await {
            show(sight, None, [format!("custom resources cannot be read: {error}")].into());
            tokio::time::sleep(CONNECT_AGAIN_AFTER).await;
        }
    }
}
