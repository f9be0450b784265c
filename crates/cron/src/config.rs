//! The fields of a `cronjob` beyond a task's. Their doc comments are the schema's descriptions.

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use soloist_workload::Problem;

use crate::schedule::Schedule;

/// A command that runs on a schedule.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct CronConfig {
    /// When it runs: five fields as in a crontab, six with seconds first, or @daily and the like.
    pub(crate) schedule: Option<String>,
    /// The schedule's time zone, such as Europe/Berlin.
    pub(crate) time_zone: String,
    /// What happens when a slot comes while a run is under way.
    pub(crate) concurrency: Concurrency,
    /// What happens to slots that came while nobody led.
    pub(crate) missed: Missed,
    /// What happens to a run that was cut short, as by a failover.
    pub(crate) on_interrupt: OnInterrupt,
    /// Start no runs, except those that are triggered.
    pub(crate) suspend: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Concurrency {
    /// The slot is missed.
    Forbid,
    /// The run is stopped first.
    Replace,
    /// Both run.
    Allow,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Missed {
    /// The latest runs at once.
    Latest,
    /// None runs.
    Skip,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OnInterrupt {
    /// It is only reported.
    Skip,
    /// It runs again.
    Rerun,
}

impl Default for CronConfig {
    fn default() -> Self {
        Self {
            schedule: None,
            time_zone: "UTC".to_owned(),
            concurrency: Concurrency::Forbid,
            missed: Missed::Latest,
            on_interrupt: OnInterrupt::Skip,
            suspend: false,
        }
    }
}

impl CronConfig {
    pub(crate) fn schedule(&self) -> Result<Schedule, Vec<Problem>> {
        let zone = TimeZone::get(&self.time_zone).ok().filter(|zone| zone.iana_name().is_some());
        let written = self
            .schedule
            .as_deref()
            .ok_or_else(|| "is missing; write one like \"30 2 * * *\" or \"@hourly\"".to_owned());
        let schedule = written
            .and_then(|written| Schedule::parse(written, zone.clone().unwrap_or(TimeZone::UTC)));
        let mut problems = Problem::among([(
            zone.is_none(),
            "timeZone",
            "is not a known time zone; write one like Europe/Berlin or UTC",
        )]);
        problems.extend(schedule.as_ref().err().map(|error| Problem::at(&["schedule"], error)));
        schedule.ok().filter(|_| problems.is_empty()).ok_or(problems)
    }
}
