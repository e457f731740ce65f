//! The results that a run has from its earlier trials, for as long as their inputs hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{RECALL_MS, TrialKey};
use crate::domain::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    /// With the time at which each ran.
    results: BTreeMap<TrialKey, (Arc<CheckRun>, Millis)>,
    /// This process has seen to it that the baselines run in the background.
    pub has_planned_baselines: bool,
    /// The model knows what fails at the start, for these commands.
    pub told: Vec<String>,
}

impl Memory {
    pub fn recall(&self, now: Millis) -> BTreeMap<TrialKey, Arc<CheckRun>> {
        let mut results = BTreeMap::new();
        for (key, (run, at)) in &self.results {
            if now - at < RECALL_MS {
                results.insert(key.clone(), run.clone());
            }
        }
        results
    }

    /// Using a result again does not make it younger.
    pub fn keep(&mut self, key: TrialKey, run: Arc<CheckRun>, now: Millis) {
        let known = self.results.get(&key);
        if !known.is_some_and(|(known, at)| *known == run && now - at < RECALL_MS) {
            self.results.insert(key, (run, now));
        }
    }

    pub fn has(&self, key: &TrialKey, now: Millis) -> bool {
        self.results
            .get(key)
            .is_some_and(|(_, at)| now - at < RECALL_MS)
    }

    /// A command can change what no tree holds: ignored files, temporary ones, a server.
    pub fn forget_all_but_baselines(&mut self) {
        self.results.retain(|key, (run, _)| {
            key.trial.is_on_starting_tree() && run.status != CheckStatus::Unavailable
        });
    }

    /// With other dependencies or settings, what failed at the start may not.
    pub fn forget_all_but_passed_baselines(&mut self) {
        self.results.retain(|key, (run, _)| {
            key.trial == Trial::Baseline && run.status == CheckStatus::Pass
        });
        self.has_planned_baselines = false;
    }
}
