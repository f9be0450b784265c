//! Ordering, with workloads that only take notes, on a paused clock.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use soloist_lease::{BootTime, Deadline, MemoryStore, TermControl, Token};
use soloist_workload::{Error as WorkloadError, Phase, WorkloadFactory};
use tokio::sync::watch;

use super::*;

#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    /// The notes so far, once every task has run as far as it can.
    async fn take(&self) -> Vec<String> {
        tokio::time::sleep(Duration::from_secs(3600)).await;
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

struct Noter(WorkloadConfig, Notes, watch::Sender<WorkloadStatus>);

impl Noter {
    async fn step(&self, step: &str, phase: Phase) -> Result<(), WorkloadError> {
        tokio::time::sleep(Duration::from_secs(self.0.config[step].as_u64().unwrap_or(0))).await;
        if self.0.config["fails"] == step {
            return Err(WorkloadError::new("broken"));
        }
        self.1.0.lock().unwrap().push(format!("{step} {}", self.0.name));
        self.2.send_modify(|status| {
            (status.phase, status.healthy) = (phase, phase == Phase::Running)
        });
        Ok(())
    }
}

#[async_trait]
impl Workload for Noter {
    fn name(&self) -> &str {
        &self.0.name
    }
    fn workload_type(&self) -> &str {
        "noter"
    }
    async fn start(&self, _: Term) -> Result<(), WorkloadError> {
        self.step("start", Phase::Running).await
    }
    async fn stop(&self) -> Result<(), WorkloadError> {
        if self.status().healthy { self.step("stop", Phase::Stopped).await } else { Ok(()) }
    }
    fn watch(&self) -> watch::Receiver<WorkloadStatus> {
        self.2.subscribe()
    }
}

impl WorkloadFactory for Notes {
    fn workload_type(&self) -> &str {
        "noter"
    }
    fn schema(&self) -> Value {
        json!({})
    }
    fn validate(&self, config: &WorkloadConfig) -> Result<Value, Vec<Problem>> {
        Ok(config.config.clone())
    }
    fn build(&self, config: &WorkloadConfig) -> Result<Arc<dyn Workload>, WorkloadError> {
        Ok(Arc::new(Noter(config.clone(), self.clone(), watch::Sender::default())))
    }
}

fn apply(manager: &Manager, configs: Value) -> Result<Changes, Error> {
    let configs = configs
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, config)| WorkloadConfig::new("noter", name, config.clone()));
    manager.apply(&Source::Files, &configs.collect::<Vec<_>>())
}

fn leading(configs: Value) -> (Manager, Notes, TermControl) {
    let (mut catalog, notes) = (Catalog::new(), Notes::default());
    catalog.register(notes.clone());
    let manager = Manager::new(catalog);
    apply(&manager, configs).unwrap();
    let deadline = Deadline::after(BootTime::now(), Duration::from_secs(3600));
    let term = TermControl::begin(Token::new(1), "test", deadline, Arc::new(MemoryStore::new()));
    manager.start_all(term.term());
    (manager, notes, term)
}

#[tokio::test(start_paused = true)]
async fn dependencies_start_first_and_stop_last() {
    let (manager, notes, _term) =
        leading(json!({"app": {"dependsOn": ["db"], "stop": 9}, "db": {"start": 9}, "other": {}}));
    assert_eq!(notes.take().await, ["start other", "start db", "start app"]);
    manager.stop_all().await.unwrap();
    assert_eq!(notes.take().await, ["stop other", "stop app", "stop db"]);
}

#[tokio::test(start_paused = true)]
async fn only_what_changed_restarts_and_never_beside_its_old_self() {
    let (manager, notes, _term) =
        leading(json!({"same": {"dependsOn": ["slow"]}, "slow": {"stop": 9}}));
    notes.take().await;
    for version in 1..4 {
        let changes =
            apply(&manager, json!({"same": {"dependsOn": ["slow"]}, "slow": {"version": version}}))
                .unwrap();
        assert_eq!(changes, Changes { changed: vec!["slow".into()], ..Changes::default() });
    }
    assert_eq!(notes.take().await, ["stop slow", "start slow"]);
}

#[tokio::test(start_paused = true)]
async fn a_renamed_workload_waits_for_its_old_name_and_so_does_the_end_of_the_term() {
    let (manager, notes, _term) = leading(json!({"old": {"stop": 9}}));
    notes.take().await;
    apply(&manager, json!({"new": {"stop": 9}})).unwrap();
    assert_eq!(notes.take().await, ["stop old", "start new"]);

    apply(&manager, json!({"new": {"start": 1}, "newer": {"stop": 9}})).unwrap();
    assert_eq!(notes.take().await, ["stop new", "start newer", "start new"]);

    apply(&manager, json!({})).unwrap();
    manager.stop_all().await.unwrap();
    assert_eq!(*notes.0.lock().unwrap(), ["stop new", "stop newer"]);
}

#[tokio::test(start_paused = true)]
async fn what_failed_to_stop_is_not_replaced_and_fails_the_handover() {
    let (manager, notes, term) = leading(json!({"stuck": {"fails": "stop"}}));
    notes.take().await;
    apply(&manager, json!({"stuck": {}})).unwrap();
    assert!(notes.take().await.is_empty());
    assert_eq!(manager.statuses()["stuck"].phase, Phase::Failed);
    assert!(matches!(manager.stop_all().await, Err(Error::NotStopped(..))));
    manager.start_all(term.term());
    assert_eq!(notes.take().await, ["start stuck"]);
}

#[tokio::test(start_paused = true)]
async fn sources_keep_to_their_own_names_and_a_refusal_changes_nothing() {
    let (manager, notes, _term) = leading(json!({"file": {"dependsOn": ["direct"]}}));
    assert!(notes.take().await.is_empty());
    assert_eq!(manager.statuses()["file"].details["waitingFor"], "direct");

    let noters = manager.workload_manager("noter").unwrap();
    let direct = |config| noters.add_workload(WorkloadConfig::new("noter", "direct", config));
    assert!(
        direct(json!({"dependsOn": ["file"]}))
            .unwrap_err()
            .to_string()
            .contains("direct -> file -> direct")
    );
    direct(json!({})).unwrap();
    assert!(
        apply(&manager, json!({"direct": {}})).unwrap_err().to_string().contains("another source")
    );
    assert_eq!(notes.take().await, ["start direct", "start file"]);

    noters.stop().await.unwrap();
    assert!(noters.status().values().all(|status| status.phase == Phase::Stopped));
    noters.remove_workload("direct").await.unwrap();
    manager.cleanup().await.unwrap();
    assert!(manager.workloads().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stopped_workload_stays_stopped_and_its_slow_stop_holds_up_only_its_successors() {
    let (manager, notes, term) = leading(json!({"quick": {}, "slow": {"stop": 9}}));
    notes.take().await;
    let (stopped, restarted) =
        tokio::join!(manager.stop_workload("slow"), manager.restart_workload("quick"));
    stopped.and(restarted).unwrap();
    assert_eq!(notes.take().await, ["stop quick", "start quick", "stop slow"]);
    assert_eq!(manager.status("quick").unwrap().restarts, 1);

    manager.stop_all().await.unwrap();
    apply(&manager, json!({"slow": {"stop": 8}})).unwrap();
    manager.start_all(term.term());
    assert_eq!(notes.take().await, ["stop quick"]);

    manager.start_workload("slow").await.unwrap();
    assert_eq!(notes.take().await, ["start slow"]);
    manager.keep_stopped(["slow".to_owned()].into());
    apply(&manager, json!({"renamed": {}})).unwrap();
    assert_eq!(notes.take().await, ["stop slow", "start renamed"]);
}
