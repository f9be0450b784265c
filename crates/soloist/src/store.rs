//! Picks the lease store.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use soloist_lease::{Group, LeaseStore, Password, StoreError, StoreErrorKind};
use soloist_lease_file::FileStore;
use soloist_lease_kube::KubeStore;
use soloist_lease_postgres::{PostgresOptions, PostgresStore};
use soloist_lease_redis::{RedisOptions, RedisStore};
use tracing::info;
use url::Url;

use crate::failure::Failure;
use crate::kube::Cluster;

/// It has no flag, as anyone can read a command line.
const PASSWORD_VARIABLE: &str = "SOLOIST_LEASE_PASSWORD";

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub(crate) struct Flags {
    /// Where the lease is kept: file:///DIR, k8s://NAMESPACE, redis://HOST, rediss://HOST or
    /// postgres://HOST/DATABASE [default: a file under the state directory]
    #[arg(long, env = "SOLOIST_LEASE", value_name = "URL", hide_env_values = true)]
    #[allow(rustdoc::broken_intra_doc_links, rustdoc::bare_urls, reason = "it is help text")]
    lease: Option<String>,
    /// A file with the password for Redis or PostgreSQL; or set SOLOIST_LEASE_PASSWORD
    #[arg(long, env = "SOLOIST_LEASE_PASSWORD_FILE", value_name = "FILE")]
    lease_password_file: Option<PathBuf>,
    #[command(flatten)]
    cluster: Cluster,
}

/// All that it takes to open a group's store, in this process or in the guard, which has the same
/// variables and working directory.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Store {
    group: String,
    place: Place,
    flags: Flags,
}

#[derive(Clone, Serialize, Deserialize)]
enum Place {
    File(PathBuf),
    Kube { namespace: Option<String> },
    Redis(String),
    Postgres(String),
}

impl Store {
    pub(crate) fn choose(
        flags: &Flags,
        group: &Group,
        runs_pods: bool,
        state_dir: impl FnOnce() -> Result<PathBuf, Failure>,
    ) -> Result<Self, Failure> {
        let place = match &flags.lease {
            Some(url) => {
                Place::parse(url).map_err(|cause| Failure::usage(format!("--lease {cause}")))?
            }
            None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                return Err(Failure::usage(
                    "in a Pod the default lease would cover that Pod alone, and every replica would lead; choose a store with --lease, such as k8s://",
                ));
            }
            None => Place::File(state_dir()?.join("leases")),
        };
        let store = Self { group: group.to_string(), place, flags: flags.clone() };
        store.refuse_unused_flags(runs_pods).map_err(Failure::usage)?;
        if let (None, Place::File(folder)) = (&flags.lease, &store.place) {
            info!(
                "the lease is kept in {}, so it covers one user on one host; choose another with --lease",
                folder.display()
            );
        }
        Ok(store)
    }

    /// They show that another store was meant, and the wrong store means two leaders.
    fn refuse_unused_flags(&self, runs_pods: bool) -> Result<(), &'static str> {
        let Flags { cluster, lease, .. } = &self.flags;
        match &self.place {
            Place::File(_) | Place::Kube { .. } if self.password().is_some() => Err(
                "a lease password is for Redis and PostgreSQL; remove it, or choose one of those with --lease",
            ),
            Place::Kube { namespace: Some(named) }
                if cluster.namespace.as_ref().is_some_and(|flag| flag != named) =>
            {
                Err("--lease and --namespace name different namespaces; remove one")
            }
            Place::Kube { .. } => Ok(()),
            _ if *cluster == Cluster::default() => Ok(()),
            _ if runs_pods && lease.is_some() => Ok(()),
            _ if runs_pods => Err(
                "with --kubeconfig, --context or --namespace, say where the lease is too: --lease k8s://, or another store",
            ),
            _ => Err(
                "--kubeconfig, --context and --namespace are for a lease in Kubernetes; remove them, or add --lease k8s://",
            ),
        }
    }

    /// The cluster and namespace for Pods, which are the lease's if that is in Kubernetes.
    pub(crate) fn cluster(&self) -> Cluster {
        let mut cluster = self.flags.cluster.clone();
        if let Place::Kube { namespace: Some(namespace) } = &self.place {
            cluster.namespace = Some(namespace.clone());
        }
        cluster
    }

    /// The same for members that name the store alike, and with no trace of a password.
    pub(crate) fn fingerprint(&self) -> String {
        let place = match &self.place {
            Place::File(folder) => folder.display().to_string(),
            Place::Kube { .. } => serde_json::json!(self.cluster()).to_string(),
            Place::Redis(url) | Place::Postgres(url) => url
                .rsplit('@')
                .next()
                .and_then(|url| url.split('?').next())
                .unwrap_or_default()
                .to_owned(),
        };
        Sha256::digest(place).iter().take(6).map(|byte| format!("{byte:02x}")).collect()
    }

    pub(crate) fn may_use_tls(&self) -> bool {
        match &self.place {
            Place::File(_) => false,
            Place::Redis(url) => !url.starts_with("redis:"),
            Place::Kube { .. } | Place::Postgres(_) => true,
        }
    }

    fn password(&self) -> Option<Password> {
        let variable =
            || std::env::var(PASSWORD_VARIABLE).ok().filter(|password| !password.is_empty());
        self.flags
            .lease_password_file
            .as_ref()
            .map(Password::file)
            .or_else(|| variable().map(Password::text))
    }

    /// Fails on bad settings, and never because the store is down.
    pub(crate) async fn open(&self) -> Result<Arc<dyn LeaseStore>, StoreError> {
        let group = Group::new(&self.group)
            .map_err(|error| StoreError::new(StoreErrorKind::Other, error.to_string()))?;
        Ok(match &self.place {
            Place::File(folder) => Arc::new(FileStore::open(folder, &group)?),
            Place::Kube { .. } => Arc::new(KubeStore::new(self.cluster().options(), &group).await?),
            Place::Redis(url) => {
                let options = self
                    .password()
                    .into_iter()
                    .fold(RedisOptions::parse(url)?, RedisOptions::password);
                Arc::new(RedisStore::new(options, &group)?)
            }
            Place::Postgres(url) => {
                let options = self
                    .password()
                    .into_iter()
                    .fold(PostgresOptions::parse(url)?, PostgresOptions::password);
                Arc::new(PostgresStore::new(options, &group)?)
            }
        })
    }
}

impl Place {
    /// The error does not quote the URL, which may hold a password.
    fn parse(url: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        match scheme.to_lowercase().as_str() {
            "file" => {
                let url = Url::parse(url)
                    .ok()
                    .filter(|url| url.query().is_none() && url.fragment().is_none());
                let folder = url.and_then(|url| url.to_file_path().ok());
                folder.map(Self::File).ok_or(
                    "needs an absolute path, with three slashes, as in file:///var/lib/soloist",
                )
            }
            "k8s" => Ok(Self::Kube {
                namespace: Some(rest.trim_end_matches('/').to_owned())
                    .filter(|name| !name.is_empty()),
            }),
            "redis" | "rediss" => Ok(Self::Redis(url.to_owned())),
            "postgres" | "postgresql" => Ok(Self::Postgres(url.to_owned())),
            _ => Err(
                "must start with file://, k8s://, redis://, rediss://, postgres:// or postgresql://",
            ),
        }
    }
}
