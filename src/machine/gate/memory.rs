//! The results that a run has from its earlier trials, for as long as their inputs hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::order::{RECALL_MS, TrialKey};
use crate::domain::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrialMemory {
    /// With the time at which each ran.
    results: BTreeMap<TrialKey, (Arc<CheckRun>, Millis)>,
    /// This process has seen to it that the baselines run in the background.
    pub has_planned_baselines: bool,
    /// The commands whose old failures the model has been told of.
    pub told: Vec<String>,
}

impl TrialMemory {
    /// The results that are young enough to count.
    pub fn recall(&self, now: Millis) -> BTreeMap<TrialKey, Arc<CheckRun>> {
        let mut results = BTreeMap::new();
        for (key, (run, at)) in &self.results {
            if now - at < RECALL_MS {
                results.insert(key.clone(), run.clone());
            }
        }
        results
    }

    /// Remembers a result. One that was only recalled keeps its age.
    pub fn keep(&mut self, key: TrialKey, run: Arc<CheckRun>, now: Millis) {
        if let Some((known, at)) = self.results.get(&key)
            && *known == run
            && now - at < RECALL_MS
        {
            return;
        }
        self.results.insert(key, (run, now));
    }

    pub fn has(&self, key: &TrialKey, now: Millis) -> bool {
        self.results
            .get(key)
            .is_some_and(|(_, at)| now - at < RECALL_MS)
    }

    /// For when something that no tree holds may have changed: ignored files, temporary ones, a
    /// server.
    pub fn forget_all_but_baselines(&mut self) {
        self.results.retain(|key, (run, _)| {
            key.trial.is_on_starting_tree() && run.status != CheckStatus::Unavailable
        });
    }

    /// For when dependencies or settings have changed, so that what failed at the start may pass.
    pub fn forget_all_but_passed_baselines(&mut self) {
        self.results.retain(|key, (run, _)| {
            key.trial == Trial::Baseline && run.status == CheckStatus::Pass
        });
        self.has_planned_baselines = false;
    }
}
