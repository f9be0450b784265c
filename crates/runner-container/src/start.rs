//! The order of a start. Until its keeper is under the guard, a container cannot run.

use async_trait::async_trait;
use bollard::query_parameters::ListContainersOptions;
use soloist_lease::{Term, Token};
use soloist_runner::{Env, Error, Resource, RunSpec, RunnerContext, Secrets};
use soloist_workload::{Custodian, Wanted};
use tokio::time::timeout;
use tracing::info;

use crate::follow::{Follower, attach};
use crate::keeper::{Keepers, TOKEN_LABEL};
use crate::{Container, ContainerRunner, TIME_TO_END};

impl ContainerRunner {
    pub(crate) async fn start(
        &self,
        resource: &Resource,
        env: &Env,
        secrets: &Secrets,
        spec: &RunSpec,
    ) -> Result<RunnerContext, Error> {
        let guarded = match (&self.keepers, &spec.term) {
            (_, Some(term)) if !term.is_active() => return Err(Error::TermOver),
            (None, Some(_)) => {
                return Err(Error::not_started(
                    "a container under a term needs a runner with keepers",
                ));
            }
            (keepers, term) => keepers.as_ref().zip(term.as_ref()),
        };
        let prepared = async {
            self.engine.client().await?;
            self.remove_doubtful().await?;
            match guarded {
                Some((keepers, term)) => self.sweep(keepers, term.token()).await,
                None => Ok(()),
            }
        };
        spec.cancel.run_until_cancelled(prepared).await.unwrap_or(Err(Error::Cancelled))?;

        let name = format!("soloist-{}-{:08x}", spec.name.replace('/', "."), fastrand::u32(..));
        let id = self.create(&name, resource.target(), env, secrets, spec).await?;
        let started = async {
            let prepared = spec.cancel.run_until_cancelled(async {
                self.give_secrets(&id, secrets).await?;
                // First, so that nothing is lost of a container that exits at once, whatever its log driver.
                attach(&self.engine, &id).await
            });
            let output = prepared.await.unwrap_or(Err(Error::Cancelled))?;
            let keeper = match guarded {
                Some((keepers, term)) => {
                    Some((keepers.start(term, &self.engine, &id, spec).await?, spec.grace))
                }
                None => crate::keeper::start(&self.engine, &id)
                    .await
                    .map(|()| None)
                    .map_err(refused_start)?,
            };
            Ok((output, Container { keeper, ..Container::default() }))
        };
        let (output, container) = match started.await {
            Ok(started) => started,
            Err(error) => {
                self.doubtful.lock().await.push(id);
                let _ = self.remove_doubtful().await;
                return Err(error);
            }
        };
        let mut run = RunnerContext::new(resource.clone(), id);
        run.details.insert("container".to_owned(), name.into());
        let reporter = self.runs.open(run.clone(), Some(spec), container.clone());
        tokio::spawn(
            Follower { engine: self.engine.clone(), reporter, container, term: spec.term.clone() }
                .follow(output),
        );
        Ok(run)
    }

    /// Nothing starts until this has succeeded.
    async fn remove_doubtful(&self) -> Result<(), Error> {
        let mut doubtful = self.doubtful.lock().await;
        while let Some(id) = doubtful.last() {
            self.remove_leftover(id).await?;
            doubtful.pop();
        }
        Ok(())
    }

    async fn remove_leftover(&self, id: &str) -> Result<(), Error> {
        let removed = timeout(TIME_TO_END, self.engine.remove_for_good(id)).await;
        removed.map_err(|_| {
            Error::not_started(format!(
                "{} has not removed the earlier container {id:.12}",
                self.engine
            ))
        })
    }

    /// Removes a container that cannot be running, if the engine lets it.
    pub(crate) async fn discard(&self, name: &str) {
        let _ = timeout(TIME_TO_END / 10, self.engine.remove_for_good(name)).await;
    }

    /// Removes the group's containers of older terms, once in each term.
    async fn sweep(&self, keepers: &Keepers, token: Token) -> Result<(), Error> {
        let mut swept_by = self.swept_by.lock().await;
        if *swept_by >= Some(token) {
            return Ok(());
        }
        let labels = keepers.labels(token).into_iter().filter(|(key, _)| *key != TOKEN_LABEL);
        let filters =
            [("label".to_owned(), labels.map(|(key, value)| format!("{key}={value}")).collect())];
        let options = ListContainersOptions {
            all: true,
            filters: Some(filters.into()),
            ..Default::default()
        };
        let containers = self
            .engine
            .client()
            .await?
            .list_containers(Some(options))
            .await
            .map_err(|failure| self.engine.explain(&failure))?;
        for container in containers {
            let theirs = container
                .labels
                .and_then(|labels| labels.get(TOKEN_LABEL)?.parse().ok().map(Token::new));
            if let Some(id) = container.id.filter(|_| theirs.is_some_and(|theirs| theirs < token)) {
                info!("removing the container {id:.12}, which an earlier term has left");
                self.remove_leftover(&id).await?;
            }
        }
        *swept_by = Some(token);
        Ok(())
    }
}

#[async_trait]
impl Custodian for ContainerRunner {
    /// An engine that is down holds up no other workload, as each start here sweeps too.
    async fn take_over(&self, term: &Term, wanted: &Wanted) -> Result<(), soloist_workload::Error> {
        let scheme = if self.engine.is_podman { "podman://" } else { "docker://" };
        let is_used = wanted.configs.values().any(|wanted| {
            wanted.config["resource"].as_str().is_some_and(|resource| resource.starts_with(scheme))
        });
        if let Some(keepers) = self.keepers.as_ref().filter(|_| is_used) {
            let _ = timeout(TIME_TO_END / 10, self.sweep(keepers, term.token())).await;
        }
        Ok(())
    }

    async fn hand_over(&self, _: &Term) {}
}

pub(crate) fn refused_start(reason: String) -> Error {
    let is_not_found = ["executable file", "no such file or directory"]
        .iter()
        .any(|sign| reason.to_lowercase().contains(sign))
        && reason.contains("exec");
    Error::NotStarted {
        message: format!("the container did not start: {reason}"),
        exit_code: if is_not_found { 127 } else { 126 },
    }
}
