//! The guard's process, and how it releases the lease of an agent that has died.

use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use soloist_guard::{Guard, GuardOptions};
use soloist_lease::{BootTime, Holder, StoreError};

use crate::cli::Isolation;
use crate::failure::Failure;
use crate::store::Store;

const TIME_TO_RELEASE: Duration = Duration::from_secs(10);

/// The flags keep the guard from reading, and perhaps refusing, the variables of the same names.
const ARGUMENTS: [&str; 3] = ["guard", "--log-level=off", "--log-format=text"];

/// What the agent leaves with its guard.
#[derive(Serialize, Deserialize)]
struct Will {
    store: Store,
    holder: Holder,
}

pub(crate) async fn start(
    store: Store,
    holder: Holder,
    isolation: Isolation,
) -> Result<Guard, Failure> {
    let arguments = ARGUMENTS.into_iter().chain(store.may_use_tls().then_some("--for-tls"));
    let will = serde_json::to_string(&Will { store, holder }).map_err(Failure::usage)?;
    let isolation = match isolation {
        Isolation::None => soloist_guard::Isolation::None,
        Isolation::PidNamespace => soloist_guard::Isolation::PidNamespace,
    };
    Guard::start(GuardOptions::new(arguments).note(will).isolation(isolation))
        .await
        .map_err(Failure::usage)
}

/// For work that has no lease to release.
pub(crate) async fn start_leaseless() -> Result<Guard, Failure> {
    Guard::start(GuardOptions::new(ARGUMENTS)).await.map_err(Failure::usage)
}

pub(crate) fn serve(for_tls: bool) -> Result<ExitCode, Failure> {
    if for_tls {
        // The first random bytes take tens of milliseconds, which must not fall within a takeover.
        let _ = aws_lc_rs::rand::fill(&mut [0]);
    }
    let Some(orphaned) = soloist_guard::serve()
        .map_err(Failure::usage)?
        .filter(|orphaned| !orphaned.note.is_empty())
    else {
        return Ok(ExitCode::SUCCESS);
    };
    let Will { store, holder } = serde_json::from_str(&orphaned.note).map_err(Failure::usage)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let released = runtime.block_on(async {
        let store = store.open().await?;
        let by = BootTime::now() + TIME_TO_RELEASE;
        soloist_leader::release(store.as_ref(), &holder, orphaned.token, by).await?;
        // If that fails, the next leader does it.
        let _ = soloist_agent::forget_member(store.as_ref(), &holder, by).await;
        Ok::<_, StoreError>(())
    });
    runtime.shutdown_background();
    let left = |error| {
        Failure::usage(format!(
            "the agent died and its workloads are gone, but its lease is left to expire: {error}"
        ))
    };
    released.map(|()| ExitCode::SUCCESS).map_err(left)
}
