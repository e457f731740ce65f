//! The hosts that a run's commands have tried, for its receipt.

use std::collections::BTreeSet;

use crate::domain::{HostVisit, VisitOutcome};

/// For each outcome, so that a flood of refusals cannot hide a host that was reached.
const HOSTS_MAX: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct VisitedHosts(BTreeSet<HostVisit>);

impl VisitedHosts {
    pub fn add(&mut self, visits: &[HostVisit]) {
        for visit in visits {
            let alike = self.0.iter().filter(|known| known.outcome == visit.outcome);
            if alike.count() < HOSTS_MAX {
                self.0.insert(visit.clone());
            }
        }
    }

    pub fn all(&self) -> Vec<HostVisit> {
        self.0.iter().cloned().collect()
    }

    pub fn contacted(&self) -> Vec<String> {
        self.hosts(|outcome| outcome == VisitOutcome::Contacted)
    }

    pub fn refused(&self) -> Vec<String> {
        self.hosts(|outcome| outcome != VisitOutcome::Contacted)
    }

    /// Sorted and distinct.
    fn hosts(&self, counts: fn(VisitOutcome) -> bool) -> Vec<String> {
        let mut hosts = Vec::new();
        for visit in &self.0 {
            if counts(visit.outcome) {
                hosts.push(visit.host.clone());
            }
        }
        hosts.dedup();
        hosts
    }
}
