//! The flags that choose a Kubernetes cluster, for a lease and for Pods.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use soloist_lease_kube::KubeOptions;
use soloist_runner_kube::{KubeRunner, PodOptions};

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize)]
pub(crate) struct Cluster {
    /// The kubeconfig to use [default: as kubectl finds it, or a Pod's own credentials]
    #[arg(long, env = "SOLOIST_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, env = "SOLOIST_CONTEXT")]
    context: Option<String>,
    /// The Kubernetes namespace [default: the lease's, the context's, or the Pod's]
    #[arg(long, env = "SOLOIST_NAMESPACE")]
    pub(crate) namespace: Option<String>,
}

impl Cluster {
    pub(crate) fn options(&self) -> KubeOptions {
        let options = self.kubeconfig.iter().fold(KubeOptions::default(), KubeOptions::kubeconfig);
        let options = self.context.iter().fold(options, KubeOptions::context);
        self.namespace.iter().fold(options, KubeOptions::namespace)
    }

    pub(crate) fn runner(&self, pods: PodOptions) -> KubeRunner {
        let options = self.options();
        let connect = move || {
            let options = options.clone();
            async move { options.client().await.map_err(|error| error.to_string()) }
        };
        KubeRunner::new(connect, pods)
    }
}
