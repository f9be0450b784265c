//! Which version of each custom resource the manager has.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use soloist_manager::{Manager, Source};
use soloist_workload::Problem;
use tokio::sync::watch;
use tokio::task::{JoinSet, yield_now};
use tracing::{error, info};

use crate::limits::Limits;
use crate::report::{Reporter, Standing};
use crate::resource::{Kind, Resource};

/// A namespace, a name, and a kind.
type Id = (String, String, String);

struct Tracked {
    kind: Arc<Kind>,
    standing: watch::Sender<Standing>,
    /// The latest that the watch has brought, until it has been weighed.
    unweighed: Option<Resource>,
    /// Dropping it ends the reports.
    reporting: JoinSet<()>,
}

pub(crate) struct Admission<'a> {
    pub(crate) manager: &'a Manager,
    pub(crate) limits: &'a Limits,
    pub(crate) reporter: Reporter,
    tracked: BTreeMap<Id, Tracked>,
    /// Whether what was refused for the sake of others, as for its name, might pass now.
    has_changed: bool,
}

fn id(kind: &Kind, resource: &Resource) -> Id {
    (resource.namespace.clone(), resource.name.clone(), kind.api.kind.clone())
}

fn source((namespace, name, kind): &Id) -> Source {
    Source::Resource(format!("{kind} {namespace}/{name}"))
}

impl<'a> Admission<'a> {
    pub(crate) fn new(manager: &'a Manager, limits: &'a Limits, reporter: Reporter) -> Self {
        Self { manager, limits, reporter, tracked: BTreeMap::new(), has_changed: false }
    }

    pub(crate) fn note(&mut self, kind: &Arc<Kind>, resource: Resource) {
        let id = id(kind, &resource);
        if self
            .tracked
            .get(&id)
            .is_some_and(|earlier| earlier.standing.borrow().resource.uid != resource.uid)
        {
            self.drop(&id);
        }
        let tracked = self.tracked.entry(id).or_insert_with(|| Tracked {
            kind: kind.clone(),
            standing: watch::Sender::new(Standing {
                resource: resource.clone(),
                applied: None,
                refusal: None,
            }),
            unweighed: Some(resource.clone()),
            reporting: JoinSet::new(),
        });
        // Most versions differ only in the status.
        if tracked.unweighed.is_none()
            && tracked.standing.borrow().resource.generation == resource.generation
        {
            tracked.standing.send_modify(|standing| standing.resource = resource);
        } else {
            tracked.unweighed = Some(resource);
        }
    }

    pub(crate) fn forget(&mut self, kind: &Kind, resource: &Resource) {
        self.drop(&id(kind, resource));
    }

    /// Makes `all` the whole of this kind in one namespace, or with `None` in all of them.
    pub(crate) fn replace(
        &mut self,
        kind: &Arc<Kind>,
        namespace: Option<&str>,
        all: Vec<Resource>,
    ) {
        let all: BTreeMap<_, _> =
            all.into_iter().map(|resource| (id(kind, &resource), resource)).collect();
        let is_gone = |id: &&Id| {
            id.2 == kind.api.kind
                && namespace.is_none_or(|namespace| id.0 == namespace)
                && !all.contains_key(*id)
        };
        for id in self.tracked.keys().filter(is_gone).cloned().collect::<Vec<_>>() {
            self.drop(&id);
        }
        all.into_values().for_each(|resource| self.note(kind, resource));
    }

    fn drop(&mut self, id: &Id) {
        if self.tracked.remove(id).is_some()
            && self.manager.apply(&source(id), &[]).is_ok_and(|changes| !changes.removed.is_empty())
        {
            self.has_changed = true;
            info!(name: "config.applied", workload = %format!("{}/{}", id.0, id.1), "its {} has gone", id.2);
        }
    }

    /// Gives the manager what is new. Of two with one name, the one that was running wins, or else the older.
    pub(crate) async fn weigh(&mut self) {
        let rank = |(id, tracked): (&Id, &Tracked)| {
            let resource = tracked.unweighed.as_ref()?;
            Some((resource.status["appliedSpec"].is_null(), resource.created, id.clone()))
        };
        let mut due: Vec<_> = self.tracked.iter().filter_map(rank).collect();
        due.sort();
        for (.., id) in due {
            self.admit(&id);
            yield_now().await;
        }
        if std::mem::take(&mut self.has_changed) {
            let refused = self.tracked.iter().filter(|(_, tracked)| {
                tracked
                    .standing
                    .borrow()
                    .refusal
                    .as_ref()
                    .is_some_and(|refusal| refusal.is_for_others)
            });
            for id in refused.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                self.admit(&id);
            }
        }
    }

    fn admit(&mut self, id: &Id) {
        let Some(tracked) = self.tracked.get_mut(id) else { return };
        let mut standing = tracked.standing.borrow().clone();
        let is_new =
            tracked.unweighed.take().map(|resource| standing.resource = resource).is_some();
        let (resource, workload) = (&standing.resource, standing.resource.workload());
        let apply = |spec: &Value| {
            let config = self.limits.config(
                &tracked.kind.workload_type,
                resource,
                spec,
                self.manager.catalog(),
            );
            match self
                .manager
                .apply(&source(id), &[config.map_err(|problems| Refusal::new(problems, false))?])
            {
                Ok(_) => Ok(spec.clone()),
                Err(soloist_manager::Error::Invalid(problems)) => {
                    Err(Refusal::new(problems.into_iter().map(|(_, problem)| problem), true))
                }
                Err(other) => Err(Refusal::new([Problem::at(&[], other)], true)),
            }
        };
        let outcome = apply(&resource.spec);
        // An earlier leader may have left an earlier version running.
        let earlier =
            || standing.applied.clone().or_else(|| apply(resource.status.get("appliedSpec")?).ok());
        standing.applied = outcome.clone().ok().or_else(earlier);
        standing.refusal = outcome.err();
        match &standing.refusal {
            None if resource.status["appliedSpec"] == resource.spec => {}
            None => {
                info!(name: "config.applied", %workload, "applied generation {} of its {}", resource.generation, id.2)
            }
            Some(refusal) if is_new => {
                error!(name: "config.refused", %workload, "its {} is refused: {}", id.2, refusal.message)
            }
            Some(_) => {}
        }
        self.has_changed |= standing.refusal.is_none();
        tracked.standing.send_replace(standing);
        if tracked.reporting.is_empty() {
            tracked.reporting.spawn(
                self.reporter.clone().report(tracked.kind.clone(), tracked.standing.subscribe()),
            );
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) message: String,
    is_for_others: bool,
}

impl Refusal {
    fn new(problems: impl IntoIterator<Item = Problem>, is_for_others: bool) -> Self {
        let as_in_the_resource = |mut problem: Problem| {
            problem
                .path
                .iter_mut()
                .take(1)
                .filter(|key| *key == "config")
                .for_each(|key| "spec".clone_into(key));
            problem.to_string()
        };
        let message = problems.into_iter().map(as_in_the_resource).collect::<Vec<_>>().join("; ");
        Self { message: format!("{message:.1000}"), is_for_others }
    }
}
