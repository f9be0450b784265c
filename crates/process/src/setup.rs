//! What to run and where: the fields that processes, tasks and cron jobs share. Their doc comments
//! are the schema's descriptions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use soloist_lease::Term;
use soloist_runner::{Env, Error, Habitat, Placement, Resource, RunSpec, Runner, Secrets};
use soloist_workload::{Command, Parts, Period, Problem, Variables};

use crate::ProcessFactory;
use crate::secrets::SecretSource;

const WORKLOAD: &str = "SOLOIST_WORKLOAD";
const OF_THE_TERM: [&str; 2] = ["SOLOIST_FENCING_TOKEN", "SOLOIST_LEADER_ID"];

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Launch {
    /// What to run. A string runs under /bin/sh -c; a list runs as it is. An image's own by default.
    pub(crate) command: Option<Command>,
    /// Where to run it: exec://, docker://IMAGE, podman://IMAGE or k8s://IMAGE.
    #[schemars(with = "String")]
    pub(crate) resource: Resource,
    /// Variables to add to its environment.
    pub(crate) env: Variables,
    /// Secrets, which it reads from the JSON file named in _CREDENTIALS.
    pub(crate) secrets: BTreeMap<String, SecretSource>,
    /// Where it starts. By default the manifest's folder, or the image's.
    pub(crate) working_dir: Option<PathBuf>,
    /// Whom it runs as: USER or USER:GROUP, by name or number. By default the agent's user, or the image's.
    #[schemars(extend("type" = ["string", "integer", "null"]))]
    pub(crate) user: Option<String>,
    /// Workloads that must be ready before it starts, and that stop after it.
    #[schemars(extend("type" = ["array", "string"]))]
    depends_on: Vec<String>,
    /// Notes for people and tools, shown with its status.
    pub(crate) labels: Variables,
    /// How long it gets between its stop signal and the kill. The agent's --grace by default.
    grace_period: Option<Period>,
}

/// Whether Soloist itself sets the variable of this name for workloads.
pub fn is_reserved(name: &str) -> bool {
    [WORKLOAD, Secrets::VARIABLE, "SOLOIST_SCHEDULED_TIME"].contains(&name)
        || OF_THE_TERM.contains(&name)
}

pub(crate) fn variables_of(term: &Term) -> Env {
    OF_THE_TERM
        .map(str::to_owned)
        .into_iter()
        .zip([term.token().to_string(), term.leader_id().to_owned()])
        .collect()
}

impl Launch {
    fn problems(&self, habitat: Habitat) -> Vec<Problem> {
        let (is_host, target) = (habitat == Habitat::Host, self.resource.target());
        let is_image = !target.is_empty() && target.bytes().all(|byte| byte.is_ascii_graphic());
        let user: Vec<_> = self.user.iter().flat_map(|user| user.split(':')).collect();
        let mut problems = Problem::among([
            (is_host && self.command.is_none(), "command", "is missing; name a program to run"),
            (
                self.resource.scheme() == "exec" && !target.is_empty(),
                "resource",
                "`exec://` takes nothing after it; name the program in `command`",
            ),
            (
                !is_host && !is_image,
                "resource",
                "needs an image's name after `://`, such as example/app:3",
            ),
            (user.len() > 2 || user.contains(&""), "user", "write USER or USER:GROUP"),
            (
                habitat == Habitat::Pod && user.iter().any(|id| id.parse::<u32>().is_err()),
                "user",
                "Kubernetes takes only numbers; write UID or UID:GID",
            ),
            (
                !is_host && self.working_dir.as_ref().is_some_and(|folder| folder.is_relative()),
                "workingDir",
                "is a folder in the image, so write an absolute path",
            ),
        ]);
        let reserved = self.env.0.keys().filter(|name| {
            is_reserved(name) && (*name != Secrets::VARIABLE || !self.secrets.is_empty())
        });
        problems.extend(
            reserved
                .map(|name| Problem::at(&["env", name], "is set by Soloist; choose another name")),
        );
        problems
    }
}

#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) name: String,
    pub(crate) launch: Launch,
    pub(crate) placement: Placement,
    pub(crate) habitat: Habitat,
    factory: ProcessFactory,
}

impl Setup {
    /// Gives the habitat even if there are problems, unless the resource is one of them.
    pub(crate) fn read(
        parts: &mut Parts<'_>,
        name: &str,
        factory: &ProcessFactory,
    ) -> (Option<Self>, Option<Habitat>) {
        let mut habitat = None;
        let launch = parts.take(|launch: &Launch| match factory.runners.check(&launch.resource) {
            Ok(found) => launch.problems(*habitat.insert(found)),
            Err(error) => vec![Problem::at(&["resource"], error)],
        });
        let placement = parts.take(|placement: &Placement| {
            habitat.map(|habitat| placement.problems(habitat)).unwrap_or_default()
        });
        let setup = || {
            Some(Self {
                name: name.to_owned(),
                launch: launch?,
                placement: placement?,
                habitat: habitat?,
                factory: factory.clone(),
            })
        };
        (setup(), habitat)
    }

    /// Fills in what depends on the agent and on the manifest's folder.
    pub(crate) fn settle(mut self, folder: Option<&Path>) -> Self {
        self.launch.grace_period.get_or_insert(self.factory.grace.into());
        let Some(folder) = folder else { return self };
        let absolute = |path: &Path| folder.join(path).components().collect::<PathBuf>();
        if self.habitat == Habitat::Host {
            self.launch.working_dir = Some(absolute(&self.launch.working_dir.unwrap_or_default()));
        }
        for source in self.launch.secrets.values_mut() {
            if let SecretSource::File(path) = source {
                *path = absolute(path);
            }
        }
        for mount in self.placement.mounts.iter_mut().filter(|mount| mount.is_path()) {
            mount.source = absolute(mount.source.as_ref()).display().to_string();
        }
        self
    }

    pub(crate) fn schema(own: Value) -> Value {
        Parts::join_schemas(own, [Parts::schema::<Launch>(), Parts::schema::<Placement>()])
    }

    pub(crate) fn to_value(&self, own: Value) -> Result<Value, Vec<Problem>> {
        let launch =
            serde_json::to_value(&self.launch).map_err(|error| vec![Problem::at(&[], error)])?;
        Ok(Parts::join([launch, self.placement.to_value(), own]))
    }

    pub(crate) fn labels(&self) -> (String, Value) {
        ("labels".to_owned(), json!(self.launch.labels))
    }

    pub(crate) async fn runner(&self) -> Result<Arc<dyn Runner>, Error> {
        self.factory.runners.for_resource(&self.launch.resource).await
    }

    pub(crate) async fn secrets(&self) -> Result<Secrets, Error> {
        crate::secrets::read_all(&self.launch.secrets).await.map_err(Error::not_started)
    }

    /// Its variables, with these on top.
    pub(crate) fn env(&self, more: Env) -> Env {
        self.launch
            .env
            .0
            .clone()
            .into_iter()
            .chain([(WORKLOAD.to_owned(), self.name.clone())])
            .chain(more)
            .collect()
    }

    pub(crate) fn spec(&self, term: Option<&Term>) -> RunSpec {
        let mut spec = RunSpec::new(&self.name, self.launch.command.iter().flat_map(Command::argv));
        (spec.term, spec.placement, spec.stdio) =
            (term.cloned(), self.placement.clone(), self.factory.stdio.clone());
        (spec.working_dir, spec.user) = (self.launch.working_dir.clone(), self.launch.user.clone());
        spec.grace = self.launch.grace_period.map_or(self.factory.grace, Period::get);
        spec
    }

    /// The Pod that a run with this spec and these further variables would be.
    pub(crate) async fn objects(
        &self,
        spec: &RunSpec,
        mut more: Env,
    ) -> Result<Vec<Value>, soloist_workload::Error> {
        if self.habitat != Habitat::Pod {
            return Ok(Vec::new());
        }
        more.extend(OF_THE_TERM.map(|name| (name.to_owned(), String::new())));
        let Launch { resource, secrets, .. } = &self.launch;
        let pod = self
            .runner()
            .await
            .and_then(|runner| runner.render(resource, &self.env(more), !secrets.is_empty(), spec));
        Ok(pod.map_err(soloist_workload::Error::new)?.into_iter().collect())
    }

    pub(crate) async fn clear(&self) -> Result<(), soloist_workload::Error> {
        let cleared = async {
            if self.habitat == Habitat::Pod {
                self.runner().await?.clear(&self.name).await
            } else {
                Ok(())
            }
        };
        unless_term_over(cleared.await).map_err(soloist_workload::Error::new)
    }
}

/// What is left of a run that outlives its term is the next leader's to end.
pub(crate) fn unless_term_over(outcome: Result<(), Error>) -> Result<(), Error> {
    outcome.or_else(|error| if error == Error::TermOver { Ok(()) } else { Err(error) })
}
