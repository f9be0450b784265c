//! `run` and `agent`: puts a member of a group together, runs it, and takes it apart.

use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use serde_json::json;
use soloist_agent::{About, Agent, ApiOptions, ManifestFiles, PushedConfig, Reloader};
use soloist_guard::Guard;
use soloist_kube_fence::Site;
use soloist_kube_pod::LeaderLabel;
use soloist_kube_workloads::KubeWorkloads;
use soloist_leader::{CancellationToken, LeaderElector};
use soloist_lease::Group;
use soloist_logs::Logs;
use soloist_manager::Manager;
use soloist_process::ProcessFactory;
use soloist_runner::Stdio;
use soloist_runner_container::{ContainerRunner, Engine, Keepers};
use soloist_runner_exec::ExecRunner;
use soloist_runner_kube::KubeRunner;
use soloist_workload::{Workload, WorkloadConfig};

use crate::failure::Failure;
use crate::logging::Log;
use crate::signals::Signals;
use crate::store::Store;
use crate::terminal::Terminal;
use crate::types::{self, KEEPER_ARGUMENTS, catalog};
use crate::{cli, guard, logging};

pub(crate) fn run(flags: cli::Run, logging: &cli::Logging) -> Result<ExitCode, Failure> {
    as_member(&flags.member, &flags.name, None, logging, async |member, elector, api| {
        let finished = Arc::new(OnceLock::new());
        let (code, shutdown) = (finished.clone(), member.shutdown.clone());
        let processes =
            member.processes.clone().stdio(Stdio::Inherited).on_finish(move |exit_code| {
                code.get_or_init(|| exit_code);
                shutdown.cancel();
            });
        let manager = Manager::new(catalog(processes, &KubeWorkloads::new(member.site.clone())));
        let config = json!({"command": flags.command, "restart": "never", "readiness": flags.readiness, "liveness": flags.liveness});
        let name = flags.workload_name.as_deref().unwrap_or(flags.name.as_str());
        let config = match name.split_once('/') {
            Some((namespace, name)) => {
                WorkloadConfig::new("process", name, config).within(namespace)
            }
            None => WorkloadConfig::new("process", name, config),
        };
        manager.add_workload(config).map_err(Failure::usage)?;

        let command = manager.workload(name);
        let agent = Agent::new(flags.name.clone(), elector, manager, member.guard.clone())
            .api(api)
            .stand_by(!flags.no_wait);
        let agent = member.label_pod(agent, &flags.member, &flags.name, command).await?;
        let terminal = Terminal::save();
        let outcome = member.serve(agent, None).await;
        terminal.filter(|_| finished.get().is_none()).inspect(|terminal| terminal.restore());
        finished.get().map_or(outcome, |code| Ok(ExitCode::from(*code as u8)))
    })
}

pub(crate) fn agent(flags: cli::Agent, logging: &cli::Logging) -> Result<ExitCode, Failure> {
    if flags.accept_config && !flags.member.endpoints.can_meet_a_hub() {
        return Err(Failure::usage(
            "no hub could reach this agent to push a config; add --hub-address or --api-listen",
        ));
    }
    flags.resources.check().map_err(Failure::usage)?;
    if flags.files.is_empty() && !flags.accept_config && !flags.resources.watch_crds {
        return Err(Failure::usage(
            "there is nothing to run; add -f FILE, --watch-crds or --accept-config",
        ));
    }
    as_member(&flags.member, &flags.group, Some(&flags), logging, async |member, elector, api| {
        let state_dir = flags.member.state_dir.root()?;
        let folder = state_dir.join("logs").join(flags.group.as_str());
        let logs = Logs::start(logging::unlocked(std::io::stdout())?, &folder, flags.log_max_size)
            .map_err(|error| {
                Failure::usage(format!(
                    "cannot keep logs in {}: {error}; choose a writable --state-dir",
                    folder.display()
                ))
            })?;
        let logs = Arc::new(logs);
        let objects = flags.objects.workloads(&member.site, flags.member.grace);
        let processes = member.processes.clone().stdio(Stdio::Forwarded(logs.clone()));
        let manager = Manager::new(catalog(processes, &objects));
        let agent = Agent::new(flags.group.clone(), elector, manager.clone(), member.guard.clone())
            .api(api.logs(logs));
        let agent = member.label_pod(agent, &flags.member, &flags.group, None).await?;
        let agent = flags.resources.watcher(&member.site).into_iter().fold(agent, Agent::feed);
        let mut agent = agent.custodian(objects).custodian(member.pods.clone());
        for engine in [Engine::docker(), Engine::podman()] {
            agent = agent.custodian(ContainerRunner::new(engine).keepers(member.keepers.clone()));
        }
        let mut reloader = None;
        if !flags.files.is_empty() {
            let files = tokio::select! {
                files = ManifestFiles::load(flags.files.clone(), &manager) => files?,
                _ = member.signals.next_stop() => return Ok(ExitCode::SUCCESS),
            };
            reloader = Some(files.reloader());
            agent = agent.follow(files);
        } else {
            member.signals.ignore_hangups();
        }
        if flags.accept_config {
            let file = state_dir.join("pushed").join(format!("{}.json", flags.group));
            agent =
                agent.accept_config(PushedConfig::open(file, std::env::current_dir()?, &manager)?);
        }
        member.serve(agent, reloader).await
    })
}

/// What `run` and `agent` have in common.
struct Member {
    signals: Signals,
    shutdown: CancellationToken,
    guard: Guard,
    processes: ProcessFactory,
    keepers: Keepers,
    site: Site,
    pods: KubeRunner,
}

fn as_member(
    flags: &cli::Member,
    group: &Group,
    agent: Option<&cli::Agent>,
    logging: &cli::Logging,
    body: impl AsyncFnOnce(&mut Member, LeaderElector, ApiOptions) -> Result<ExitCode, Failure>,
) -> Result<ExitCode, Failure> {
    let log = Log::start(logging)?;
    crate::block_on(async {
        let (mut member, elector, api) = Member::assemble(flags, group, agent).await?;
        let outcome = body(&mut member, elector, log.offer_to(api.about(about()))).await;
        member.guard.shut_down().await;
        outcome
    })
}

impl Member {
    async fn assemble(
        flags: &cli::Member,
        group: &Group,
        agent: Option<&cli::Agent>,
    ) -> Result<(Self, LeaderElector, ApiOptions), Failure> {
        // First, since as PID 1 a signal that has no handler is lost.
        let signals = Signals::listen()?;
        let store = Store::choose(&flags.store, group, agent.is_some() || flags.label_pod, || {
            flags.state_dir.root()
        })?;
        let id = flags.id.clone().unwrap_or_else(host_name);
        let (mut observer, mut records) =
            (flags.observe.open().await?, store.open().await.map_err(Failure::usage)?);
        if let Some(observer) = &mut observer {
            records = observer.measure_store(group.as_str(), records).map_err(Failure::other)?;
        }
        let elector = LeaderElector::new(records, id).lease_duration(flags.lease_duration);
        let (api, elector) = flags.endpoints.open(group, elector, &flags.state_dir).await?;
        let api = observer.into_iter().fold(api, ApiOptions::observe);
        let guard = guard::start(store.clone(), elector.holder().clone(), flags.isolation).await?;

        let exec = ExecRunner::new(guard.clone())
            .secrets_fallback(flags.state_dir.root().unwrap_or(std::env::temp_dir()));
        let keepers =
            Keepers::new(guard.clone(), KEEPER_ARGUMENTS, group.clone(), store.fingerprint());
        let site = agent.into_iter().fold(store.cluster().site(), |site, agent| {
            agent
                .objects
                .site(site, group)
                .stop_on_handover(agent.on_handover == cli::OnHandover::Stop)
        });
        let pods = KubeRunner::new(site.clone());
        let processes = types::processes(exec, &keepers, pods.clone())
            .default_grace(flags.grace.get())
            .default_cool_down(flags.lease_duration);
        Ok((
            Self {
                signals,
                shutdown: CancellationToken::new(),
                guard,
                processes,
                keepers,
                site,
                pods,
            },
            elector,
            api,
        ))
    }

    /// With a `command`, the Pod is labelled only while that is ready.
    async fn label_pod(
        &self,
        agent: Agent,
        flags: &cli::Member,
        group: &Group,
        command: Option<Arc<dyn Workload>>,
    ) -> Result<Agent, Failure> {
        if !flags.label_pod {
            return Ok(agent);
        }
        let pod = about().pod.ok_or_else(|| {
            Failure::usage(
                "--label-pod is for a member that runs in a Pod; remove it, or set POD_NAME",
            )
        })?;
        let client = self.site.client().await.map_err(Failure::usage)?;
        Ok(agent.custodian(LeaderLabel::new(
            client,
            &pod,
            group,
            command.map(|command| command.watch()),
        )))
    }

    async fn serve(
        &mut self,
        agent: Agent,
        reloader: Option<Reloader>,
    ) -> Result<ExitCode, Failure> {
        let mut running = std::pin::pin!(agent.run(self.shutdown.clone()));
        let killed_by = tokio::select! {
            biased;
            signal = self.signals.obey(&self.shutdown, &self.guard, reloader) => signal,
            outcome = &mut running => return Ok(outcome.map(|()| ExitCode::SUCCESS)?),
        };
        running.await?;
        Ok(ExitCode::from(128 + killed_by as u8))
    }
}

fn about() -> About {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let in_a_pod = variable("KUBERNETES_SERVICE_HOST");
    let own_namespace =
        || std::fs::read_to_string("/var/run/secrets/kubernetes.io/serviceaccount/namespace").ok();
    let mut about = About::default();
    (about.version, about.commit) =
        (env!("CARGO_PKG_VERSION").to_owned(), env!("BUILT_FROM").to_owned());
    about.pod = variable("POD_NAME").or(in_a_pod.as_ref().map(|_| host_name()));
    about.namespace = variable("POD_NAMESPACE").or(in_a_pod.and_then(|_| own_namespace()));
    about
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
