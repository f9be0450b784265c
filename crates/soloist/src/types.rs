//! The runners and the types of workload that this program has.

use std::sync::Arc;

use soloist_cron::CronFactory;
use soloist_kube_fence::Site;
use soloist_kube_workloads::KubeWorkloads;
use soloist_process::ProcessFactory;
use soloist_runner::{Error, Habitat, Registry, RunnerSource};
use soloist_runner_container::{ContainerRunner, Engine, Keepers};
use soloist_runner_exec::ExecRunner;
use soloist_runner_kube::KubeRunner;
use soloist_workload::Catalog;

/// The flags keep a keeper from reading the variables of the same names.
pub(crate) const KEEPER_ARGUMENTS: [&str; 3] = ["keeper", "--log-level=off", "--log-format=text"];

/// No engine or cluster is looked for until a workload needs it.
pub(crate) fn processes(exec: ExecRunner, keepers: &Keepers, pods: KubeRunner) -> ProcessFactory {
    let containers = |engine: fn() -> Engine| {
        let keepers = keepers.clone();
        RunnerSource::lazy(move |_| {
            std::future::ready(Ok(
                Arc::new(ContainerRunner::new(engine()).keepers(keepers.clone())) as _,
            ))
        })
    };
    with_runners([exec.into(), containers(Engine::docker), containers(Engine::podman), pods.into()])
}

fn with_runners([exec, docker, podman, pods]: [RunnerSource; 4]) -> ProcessFactory {
    let mut runners = Registry::new();
    runners.register_scheme("exec", exec);
    runners.register_scheme("docker", docker.habitat(Habitat::Container));
    runners.register_scheme("podman", podman.habitat(Habitat::Container));
    runners.register_scheme("k8s", pods.habitat(Habitat::Pod));
    ProcessFactory::new(Arc::new(runners))
}

pub(crate) fn catalog(processes: ProcessFactory, objects: &KubeWorkloads) -> Catalog {
    let mut catalog = Catalog::new();
    objects.register(&mut catalog);
    catalog.register(CronFactory::new(processes.tasks()));
    catalog.register(processes.tasks());
    catalog.register(processes);
    catalog
}

const RUNS_NOTHING: &str = "this command runs nothing";

pub(crate) fn offline_site() -> Site {
    Site::new(|| async { Err(RUNS_NOTHING.to_owned()) })
}

/// The same schemes as an agent has, for commands that run nothing.
pub(crate) fn offline_processes(site: &Site) -> ProcessFactory {
    let none = || RunnerSource::lazy(|_| async { Err(Error::Unavailable(RUNS_NOTHING.into())) });
    with_runners([none(), none(), none(), KubeRunner::new(site.clone()).into()])
}

pub(crate) fn offline_catalog() -> Catalog {
    let site = offline_site();
    catalog(offline_processes(&site), &KubeWorkloads::new(site))
}
