//! Picks the lease store.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use soloist_lease::{Group, LeaseStore, StoreError, StoreErrorKind};
use soloist_lease_file::FileStore;
use tracing::info;
use url::Url;

use crate::failure::Failure;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Where the lease is kept: file:///DIR [default: a file under the state directory]
    #[arg(long, env = "SOLOIST_LEASE", value_name = "URL", hide_env_values = true)]
    lease: Option<String>,
}

/// All that it takes to open a group's store, in this process or in the guard.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Store {
    group: String,
    place: Place,
}

#[derive(Clone, Serialize, Deserialize)]
enum Place {
    File(PathBuf),
}

impl Store {
    pub(crate) fn choose(
        flags: &Flags,
        group: &Group,
        state_dir: impl FnOnce() -> Result<PathBuf, Failure>,
    ) -> Result<Self, Failure> {
        let place = match &flags.lease {
            Some(url) => {
                Place::parse(url).map_err(|cause| Failure::usage(format!("--lease {cause}")))?
            }
            None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                return Err(Failure::usage(
                    "in a Pod the default lease would cover that Pod alone, and every replica would lead; choose a store with --lease",
                ));
            }
            None => {
                let folder = state_dir()?.join("leases");
                info!(
                    "the lease is kept in {}, so it covers one user on one host; choose another with --lease",
                    folder.display()
                );
                Place::File(folder)
            }
        };
        Ok(Self { group: group.to_string(), place })
    }

    /// Fails on bad settings, and never because the store is down.
    pub(crate) async fn open(&self) -> Result<Arc<dyn LeaseStore>, StoreError> {
        let group = Group::new(&self.group)
            .map_err(|error| StoreError::new(StoreErrorKind::Other, error.to_string()))?;
        Ok(match &self.place {
            Place::File(folder) => Arc::new(FileStore::open(folder, &group)?),
        })
    }
}

impl Place {
    /// The error does not quote the URL, which may hold a password.
    fn parse(url: &str) -> Result<Self, &'static str> {
        match url.split_once("://").map(|(scheme, _)| scheme.to_lowercase()).as_deref() {
            Some("file") => {
                let url = Url::parse(url)
                    .ok()
                    .filter(|url| url.query().is_none() && url.fragment().is_none());
                let folder = url.and_then(|url| url.to_file_path().ok());
                folder.map(Self::File).ok_or(
                    "needs an absolute path, with three slashes, as in file:///var/lib/soloist",
                )
            }
            _ => Err("must be a URL like file:///DIR"),
        }
    }
}
