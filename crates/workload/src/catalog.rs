use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use soloist_lease::Group;

use crate::problem::unspelled;
use crate::{Problem, WorkloadConfig, WorkloadFactory, dependency_cycles, suggest};

/// The types of workload that a program knows.
#[derive(Clone, Default)]
pub struct Catalog {
    factories: BTreeMap<String, Arc<dyn WorkloadFactory>>,
}

impl Catalog {
    /// A catalog with no types.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a type, in place of any earlier one of its name.
    pub fn register(&mut self, factory: impl WorkloadFactory + 'static) {
        self.factories.insert(unspelled(factory.workload_type()), Arc::new(factory));
    }

    /// The types, by name.
    pub fn factories(&self) -> impl Iterator<Item = &Arc<dyn WorkloadFactory>> {
        self.factories.values()
    }

    /// Checks configs that are to run together, and returns them in their validated form.
    /// Each problem comes with the index of its config.
    pub fn validate(
        &self,
        configs: &[WorkloadConfig],
    ) -> Result<Vec<WorkloadConfig>, Vec<(usize, Problem)>> {
        let mut problems = dependency_cycles(&configs.iter().collect::<Vec<_>>());
        let mut names = HashSet::new();
        let mut validated = Vec::new();
        for (index, config) in configs.iter().enumerate() {
            // A name goes into paths and keys, as a group's does.
            let mut parts = config.name.splitn(if config.is_namespaced { 2 } else { 1 }, '/');
            if let Some(error) = parts.find_map(|part| Group::new(part).err()) {
                problems.push((index, Problem::at(&["name"], error)));
            } else if !names.insert(&config.name) {
                let message =
                    format!("an earlier workload is also named `{}`; rename one", config.name);
                problems.push((index, Problem::at(&["name"], message)));
            }
            match self.validate_one(config) {
                Ok(config) => validated.push(config),
                Err(found) => problems.extend(found.into_iter().map(|problem| (index, problem))),
            }
        }
        if problems.is_empty() { Ok(validated) } else { Err(problems) }
    }

    fn validate_one(&self, config: &WorkloadConfig) -> Result<WorkloadConfig, Vec<Problem>> {
        let Some(factory) = self.factories.get(&unspelled(&config.workload_type)) else {
            let known: Vec<_> = self.factories().map(|factory| factory.workload_type()).collect();
            return Err(vec![Problem::at(
                &["type"],
                format!("unknown type; {}", suggest(&config.workload_type, &known)),
            )]);
        };
        match factory.validate(config) {
            Ok(fields) => Ok(WorkloadConfig {
                is_namespaced: config.is_namespaced,
                ..WorkloadConfig::new(factory.workload_type(), &config.name, fields)
            }),
            Err(problems) => {
                Err(problems.into_iter().map(|problem| problem.under("config")).collect())
            }
        }
    }
}
