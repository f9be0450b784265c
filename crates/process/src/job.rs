//! A run to completion, as tasks and cron jobs make them: its input, its time limit, and its retries.

mod outcome;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use soloist_lease::{RecordError, Term};
use soloist_runner::{
    Env, Error as RunnerError, Habitat, Progress, RunState, Runner, RunnerContext, Secrets,
};
use soloist_workload::{Error, Halt, Parts, Period, Problem, WorkloadConfig};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

pub use self::outcome::Outcome;
use crate::TaskFactory;
use crate::setup::{Setup, is_reserved, unless_term_over, variables_of};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LAST_CHANCE: Duration = Duration::from_secs(2);
/// In place of no limit.
const AGES: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Fields {
    /// Each key becomes a variable. What is not text arrives as JSON.
    input: Map<String, Value>,
    /// How long each attempt may take, with its start. No limit by default.
    timeout: Option<Period>,
    /// How often a failure is tried again.
    retries: u32,
}

impl Fields {
    fn problems(&self, env: Option<&Env>) -> Vec<Problem> {
        let problem = |name: &String| match name {
            _ if name.is_empty() || name.contains(|c: char| c == '=' || c.is_control()) => {
                Some("cannot be a variable's name; remove `=` and control characters")
            }
            _ if is_reserved(name) => Some("is set by Soloist; choose another name"),
            _ if env.is_some_and(|env| env.contains_key(name)) => {
                Some("is in `env` too; remove one")
            }
            _ => None,
        };
        let mut problems = Problem::among([(
            self.timeout.is_some_and(|limit| limit.get().is_zero()),
            "timeout",
            "must be above zero; leave it out for no limit",
        )]);
        problems.extend(
            self.input
                .keys()
                .filter_map(|name| Some(Problem::at(&["input", name], problem(name)?))),
        );
        problems
    }
}

/// What a task or a cron job runs.
pub struct Job {
    setup: Setup,
    fields: Fields,
    fingerprint: String,
}

/// The occasion for running a [`Job`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Errand {
    /// The term that it runs under.
    pub term: Option<Term>,
    /// Ends it early.
    pub halt: Halt,
    /// Tells it from the job's other runs.
    pub instance: Option<String>,
    /// Variables on top of the job's.
    pub env: Env,
    /// Secrets in place of the job's.
    pub secrets: Option<Secrets>,
    /// Is told what it waits for.
    pub on_progress: Progress,
}

impl Errand {
    /// An errand outside any group.
    pub fn new(halt: Halt, on_progress: Progress) -> Self {
        Self { term: None, halt, instance: None, env: Env::new(), secrets: None, on_progress }
    }

    /// Has it run under `term`, and be told of that in its variables.
    #[must_use]
    pub fn under(mut self, term: &Term) -> Self {
        self.env.extend(variables_of(term));
        Self { term: Some(term.clone()), ..self }
    }

    /// Repeats a call on the term's records until it works. `None` means that the errand was halted
    /// first. Even then it is tried for a moment, as work that is not recorded is done again.
    pub async fn insist<T, Call: Future<Output = Result<T, RecordError>>>(
        &self,
        call: impl Fn() -> Call,
    ) -> Option<T> {
        let calls = async {
            let mut pause = Duration::from_millis(100);
            loop {
                match call().await {
                    Ok(answer) => return Some(answer).inspect(|_| (self.on_progress)("")),
                    Err(RecordError::Fenced(..)) => return None,
                    Err(error) => {
                        (self.on_progress)(&format!("waiting for the lease store: {error}"))
                    }
                }
                sleep(pause).await;
                pause = LAST_CHANCE.min(pause * 2);
            }
        };
        let give_up = async {
            self.halt.token().cancelled().await;
            sleep(LAST_CHANCE).await;
        };
        tokio::select! { answer = calls => answer, () = give_up => None }
    }
}

/// How an [`Errand`] ended.
#[non_exhaustive]
pub enum Finish {
    /// It ran to its end, or to its time limit. Record the outcome, and then clean up.
    Done(Outcome, Remains),
    /// It was halted or its term ended, and it is gone.
    Interrupted,
    /// It goes on, for the next leader to adopt.
    Detached,
}

/// What a finished run has left. Until it is cleaned up, the next leader can get the result from a Pod.
#[must_use]
pub struct Remains(Option<Box<Underway>>);

impl Remains {
    /// Removes it.
    pub async fn clean_up(self) -> Result<(), Error> {
        let Some(remains) = self.0 else { return Ok(()) };
        unless_term_over(remains.runner.cleanup(&remains.run).await).map_err(Error::new)
    }
}

/// A run that has been started or adopted.
pub struct Underway {
    runner: Arc<dyn Runner>,
    run: RunnerContext,
    secrets: Secrets,
}

impl Job {
    /// Reads its fields from among a config's. `None` means that `parts` has problems.
    pub fn read(
        parts: &mut Parts<'_>,
        entry: &WorkloadConfig,
        factory: &TaskFactory,
    ) -> Option<Self> {
        let (setup, _) = Setup::read(parts, &entry.name, &factory.0);
        let fields = parts.take(|fields: &Fields| {
            fields.problems(setup.as_ref().map(|setup| &setup.launch.env.0))
        });
        let (setup, fields) = setup.zip(fields)?;
        Some(Self {
            fingerprint: fingerprint(&setup, &fields),
            setup: setup.settle(entry.folder.as_deref()),
            fields,
        })
    }

    /// The schema `own`, with a job's fields too.
    pub fn schema(own: Value) -> Value {
        Setup::schema(Parts::join_schemas(own, [Parts::schema::<Fields>()]))
    }

    /// The validated fields `own`, with this job's too.
    pub fn to_value(&self, own: Value) -> Result<Value, Vec<Problem>> {
        self.setup.to_value(Parts::join([json!(self.fields), own]))
    }

    /// The detail `labels`, for a status.
    pub fn labels(&self) -> (String, Value) {
        self.setup.labels()
    }

    pub(crate) fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// As [`Routine::clear`](soloist_workload::Routine::clear).
    pub async fn clear(&self) -> Result<(), Error> {
        self.setup.clear().await
    }

    /// As [`Routine::objects`](soloist_workload::Routine::objects).
    pub async fn objects(&self) -> Result<Vec<Value>, Error> {
        self.setup.objects(&self.setup.spec(None), self.input().collect()).await
    }

    fn input(&self) -> impl Iterator<Item = (String, String)> {
        self.fields.input.iter().map(|(name, value)| {
            (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        })
    }

    /// Takes over the run that an earlier term has left for this errand, if there is one.
    pub async fn adopt(&self, errand: &Errand) -> Option<Underway> {
        (self.setup.habitat == Habitat::Pod).then_some(())?;
        self.start(errand, &errand.halt, true).await.ok()
    }

    /// Runs the job, or goes on with an adopted run. An error means that a run was not seen to end.
    pub async fn run(
        &self,
        errand: &Errand,
        mut adopted: Option<Underway>,
    ) -> Result<Finish, Error> {
        let (mut retries, mut pause) = (self.fields.retries, Duration::from_secs(1));
        loop {
            let outcome = match self.attempt(errand, adopted.take()).await.map_err(Error::new)? {
                Finish::Done(outcome, remains) if !outcome.success && retries > 0 => {
                    remains.clean_up().await.map(|()| outcome)?
                }
                finish => return Ok(finish),
            };
            warn!(name: "workload.exited", workload = %self.setup.name, "{}; trying again in {}", outcome.summary, Period::from(pause));
            if errand.halt.token().run_until_cancelled(sleep(pause)).await.is_none() {
                return Ok(Finish::Interrupted);
            }
            (retries, pause) = (retries - 1, LONGEST_PAUSE.min(pause * 2));
        }
    }

    async fn start(
        &self,
        errand: &Errand,
        halt: &Halt,
        only_adopts: bool,
    ) -> Result<Underway, RunnerError> {
        let prepared = halt.token().run_until_cancelled(async {
            let secrets = match &errand.secrets {
                Some(secrets) => secrets.clone(),
                None => self.setup.secrets().await?,
            };
            Ok((self.setup.runner().await?, secrets))
        });
        let (runner, secrets) = prepared.await.unwrap_or(Err(RunnerError::Cancelled))?;
        let mut spec = self.setup.spec(errand.term.as_ref());
        (spec.instance, spec.only_adopts) = (errand.instance.clone(), only_adopts);
        (spec.cancel, spec.on_progress) = (halt.token().clone(), errand.on_progress.clone());
        let env = self.setup.env(self.input().chain(errand.env.clone()).collect());
        let run = runner.run_async(&self.setup.launch.resource, &env, &secrets, &spec).await?;
        Ok(Underway { runner, run, secrets })
    }

    async fn attempt(
        &self,
        errand: &Errand,
        adopted: Option<Underway>,
    ) -> Result<Finish, RunnerError> {
        let (limit, began, halt) =
            (self.fields.timeout.map_or(AGES, Period::get), Instant::now(), errand.halt.child());
        let timer = async {
            sleep(limit).await;
            halt.token().cancel();
            std::future::pending().await
        };
        let started = match adopted {
            Some(underway) => Ok(underway),
            None => {
                tokio::select! { started = Box::pin(self.start(errand, &halt, false)) => started, never = timer => never }
            }
        };
        let unstarted = |outcome| Ok(Finish::Done(outcome, Remains(None)));
        let is_halted = || errand.halt.token().is_cancelled();
        let Underway { runner, mut run, secrets } = match started {
            Ok(underway) => underway,
            Err(RunnerError::Cancelled) if !is_halted() => {
                return unstarted(Outcome::timed_out(limit.into(), "it had not started", None));
            }
            Err(RunnerError::TermOver | RunnerError::Cancelled) => return Ok(Finish::Interrupted),
            Err(error) => {
                return unstarted(Outcome::of(
                    &error.into(),
                    Ok(None),
                    &[],
                    &Secrets::new(),
                    &Env::new(),
                ));
            }
        };

        let due = began + limit.saturating_sub(age_at_adoption(&run));
        let timed_out = tokio::select! {
            biased;
            ended = follow(runner.as_ref(), &mut run, &errand.on_progress) => ended.map(|()| false)?,
            () = errand.halt.token().cancelled() => false,
            () = sleep_until(due) => true,
        };
        if runner.is_running(&run) && errand.halt.detaches() && runner.detach(&run) {
            return Ok(Finish::Detached);
        }
        let state = if let RunState::Pending(reason) = &run.state {
            reason.clone()
        } else {
            "it was stopped".to_owned()
        };
        if runner.is_running(&run) {
            unless_term_over(runner.stop(&mut run).await)?;
        }
        let outcome = match run.end() {
            end if timed_out => Outcome::timed_out(limit.into(), &state, end),
            Some(end) if !end.interrupted => {
                let (output, logs) = (runner.output(&run).await, runner.logs(&run).await?);
                Outcome::of(end, output, &logs, &secrets, &self.setup.launch.env.0)
            }
            _ => return unless_term_over(runner.cleanup(&run).await).map(|()| Finish::Interrupted),
        };
        Ok(Finish::Done(outcome, Remains(Some(Box::new(Underway { runner, run, secrets })))))
    }
}

async fn follow(
    runner: &dyn Runner,
    run: &mut RunnerContext,
    on_progress: &Progress,
) -> Result<(), RunnerError> {
    while runner.is_running(run) {
        on_progress(if let RunState::Pending(reason) = &run.state { reason } else { "" });
        runner.until_changed(run).await?;
    }
    Ok(())
}

/// A time limit does not start afresh with each leader.
fn age_at_adoption(run: &RunnerContext) -> Duration {
    let created = run
        .details
        .get("adoptedPodCreatedAt")
        .and_then(Value::as_u64)
        .map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
    created.and_then(|created| created.elapsed().ok()).unwrap_or_default()
}

/// Covers what the job does, as it was written. So it is the same on members whose folders or
/// defaults differ, and in releases that have more fields.
fn fingerprint(setup: &Setup, fields: &Fields) -> String {
    let launch = &setup.launch;
    let what = json!([
        launch.command,
        launch.resource,
        launch.env,
        launch.user,
        launch.working_dir,
        Vec::from_iter(launch.secrets.keys()),
        setup.placement.mounts,
        fields.input
    ]);
    Sha256::digest(what.to_string()).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
