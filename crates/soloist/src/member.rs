//! `run` and `agent`: puts a member of a group together, runs it, and takes it apart.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use serde_json::json;
use soloist_agent::{Agent, ManifestFiles, Reloader};
use soloist_guard::Guard;
use soloist_leader::{CancellationToken, LeaderElector};
use soloist_lease::Group;
use soloist_logs::Logs;
use soloist_manager::Manager;
use soloist_process::ProcessFactory;
use soloist_runner::{Registry, RunnerSource, Stdio};
use soloist_runner_exec::ExecRunner;
use soloist_workload::{Catalog, WorkloadConfig};

use crate::failure::Failure;
use crate::signals::Signals;
use crate::store::Store;
use crate::terminal::Terminal;
use crate::{cli, guard, logging};

pub(crate) fn runners(exec: impl Into<RunnerSource>) -> Registry {
    let mut runners = Registry::new();
    runners.register_scheme("exec", exec);
    runners
}

pub(crate) fn catalog(processes: ProcessFactory) -> Catalog {
    let mut catalog = Catalog::new();
    catalog.register(processes);
    catalog
}

pub(crate) fn run(flags: cli::Run, logging: &cli::Logging) -> Result<ExitCode, Failure> {
    as_member(&flags.member, &flags.name, logging, async |member, elector| {
        let finished = Arc::new(OnceLock::new());
        let (code, shutdown) = (finished.clone(), member.shutdown.clone());
        let processes =
            member.processes.clone().stdio(Stdio::Inherited).on_finish(move |exit_code| {
                code.get_or_init(|| exit_code);
                shutdown.cancel();
            });
        let manager = Manager::new(catalog(processes));
        let config = json!({"command": flags.command, "restart": "never"});
        manager
            .add_workload(WorkloadConfig::new("process", flags.name.as_str(), config))
            .map_err(Failure::usage)?;

        let agent = Agent::new(elector, manager, member.guard.clone()).stand_by(!flags.no_wait);
        let terminal = Terminal::save();
        let outcome = member.serve(agent, None).await;
        terminal.filter(|_| finished.get().is_none()).inspect(|terminal| terminal.restore());
        finished.get().map_or(outcome, |code| Ok(ExitCode::from(*code as u8)))
    })
}

pub(crate) fn agent(flags: cli::Agent, logging: &cli::Logging) -> Result<ExitCode, Failure> {
    as_member(&flags.member, &flags.group, logging, async |member, elector| {
        let folder = state_dir(&flags.member)?.join("logs").join(flags.group.as_str());
        let logs = Logs::start(logging::unlocked(std::io::stdout())?, &folder, flags.log_max_size)
            .map_err(|error| {
                Failure::usage(format!(
                    "cannot keep logs in {}: {error}; choose a writable --state-dir",
                    folder.display()
                ))
            })?;
        let logs = Arc::new(logs);
        let manager =
            Manager::new(catalog(member.processes.clone().stdio(Stdio::Forwarded(logs.clone()))));
        let files = tokio::select! {
            files = ManifestFiles::load(flags.files.clone(), &manager) => files?,
            _ = member.signals.next_stop() => return Ok(ExitCode::SUCCESS),
        };

        let reloader = files.reloader();
        let outcome = member
            .serve(Agent::new(elector, manager, member.guard.clone()).follow(files), Some(reloader))
            .await;
        logs.finish();
        outcome
    })
}

/// What `run` and `agent` have in common.
struct Member {
    signals: Signals,
    shutdown: CancellationToken,
    guard: Guard,
    processes: ProcessFactory,
}

fn as_member(
    flags: &cli::Member,
    group: &Group,
    logging: &cli::Logging,
    body: impl AsyncFnOnce(&mut Member, LeaderElector) -> Result<ExitCode, Failure>,
) -> Result<ExitCode, Failure> {
    let log = logging::start(logging)?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (mut member, elector) = Member::assemble(flags, group).await?;
        let outcome = body(&mut member, elector).await;
        member.guard.shut_down().await;
        outcome
    });
    // A read of a hung disk must not hold up the exit.
    runtime.shutdown_background();
    log.finish();
    outcome
}

impl Member {
    async fn assemble(
        flags: &cli::Member,
        group: &Group,
    ) -> Result<(Self, LeaderElector), Failure> {
        // First, since as PID 1 a signal that has no handler is lost.
        let signals = Signals::listen()?;
        let store = Store::choose(&flags.store, group, || state_dir(flags))?;
        let id = flags
            .id
            .clone()
            .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
        let elector = LeaderElector::new(store.open().await.map_err(Failure::usage)?, id)
            .lease_duration(flags.lease_duration);
        let guard = guard::start(store, elector.holder().clone(), flags.isolation).await?;

        let exec = ExecRunner::new(guard.clone())
            .secrets_fallback(state_dir(flags).unwrap_or(std::env::temp_dir()));
        let processes = ProcessFactory::new(Arc::new(runners(exec)))
            .default_grace(flags.grace.get())
            .default_cool_down(flags.lease_duration);
        Ok((Self { signals, shutdown: CancellationToken::new(), guard, processes }, elector))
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

fn state_dir(flags: &cli::Member) -> Result<PathBuf, Failure> {
    let from =
        |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || {
        std::env::home_dir().filter(|home| home.is_absolute()).map(|home| home.join(".local/state"))
    };
    let chosen = flags
        .state_dir
        .clone()
        .or_else(|| Some(from("XDG_STATE_HOME").or_else(home)?.join("soloist")));
    let chosen = chosen
        .ok_or_else(|| Failure::usage("this user has no home folder; choose a --state-dir"))?;
    Ok(std::path::absolute(chosen)?)
}
