//! Stops and starts of single workloads. However they cross, a start waits for every earlier stop.

use std::collections::BTreeSet;

use soloist_workload::Phase;

use crate::roster::Parting;
use crate::{Error, Manager};

impl Manager {
    /// Makes these the names that stay stopped, through new terms and changes of config.
    /// It does not wait for stops and starts.
    pub fn keep_stopped(&self, names: BTreeSet<String>) {
        let mut roster = self.roster.lock();
        let earlier = std::mem::replace(&mut roster.kept_stopped, names.clone());
        drop(roster.halt(Parting::Stop, |slot| names.contains(&slot.config.name)));
        roster.launch_if_leading(&self.roster, |slot| earlier.contains(&slot.config.name));
    }

    /// The names that stay stopped.
    pub fn kept_stopped(&self) -> BTreeSet<String> {
        self.roster.lock().kept_stopped.clone()
    }

    /// Stops a workload, keeps it stopped, and waits until it has gone. Its dependents are left alone.
    pub async fn stop_workload(&self, name: &str) -> Result<(), Error> {
        let stopped = {
            let mut roster = self.roster.lock();
            roster.slots.get(name).ok_or_else(|| Error::Unknown(name.to_owned()))?;
            roster.kept_stopped.insert(name.to_owned());
            roster.halt_one(name)
        };
        stopped.await
    }

    /// Starts a workload that is kept stopped or has finished. Any other is left alone.
    pub async fn start_workload(&self, name: &str) -> Result<(), Error> {
        self.relaunch(name, |phase| matches!(phase, Phase::Succeeded | Phase::Failed)).await
    }

    /// Stops a workload and starts it again. It waits for the stop.
    pub async fn restart_workload(&self, name: &str) -> Result<(), Error> {
        self.relaunch(name, |_| true).await
    }

    async fn relaunch(&self, name: &str, must_stop: impl Fn(Phase) -> bool) -> Result<(), Error> {
        let stopped = {
            let mut roster = self.roster.lock();
            roster.kept_stopped.remove(name);
            let slot = roster.slots.get(name).ok_or_else(|| Error::Unknown(name.to_owned()))?;
            let stopped = (slot.launch.is_some() && must_stop(slot.status().phase))
                .then(|| roster.halt_one(name));
            if let Some(slot) = roster.slots.get_mut(name).filter(|_| stopped.is_some()) {
                slot.earlier_restarts = slot.earlier_restarts.saturating_add(1);
            }
            roster.launch_if_leading(&self.roster, |slot| slot.config.name == name);
            stopped
        };
        futures::future::OptionFuture::from(stopped).await.unwrap_or(Ok(()))
    }
}
