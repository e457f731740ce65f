//! The hosts that were contacted or refused.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use url::Url;

use super::hosts::host_label;
use crate::domain::{HostVisit, VisitOutcome};

/// For each outcome, so that a flood of refusals cannot hide a contact.
const HOSTS_MAX: usize = 64;

#[derive(Default)]
pub struct VisitLog(Mutex<BTreeSet<HostVisit>>);

impl VisitLog {
    pub fn record(&self, url: &Url, outcome: VisitOutcome) {
        let mut visits = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let alike = visits.iter().filter(|visit| visit.outcome == outcome);
        if alike.count() < HOSTS_MAX {
            let host = host_label(url);
            visits.insert(HostVisit { host, outcome });
        }
    }

    pub fn take(&self) -> Vec<HostVisit> {
        let mut visits = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::take(&mut *visits).into_iter().collect()
    }
}

/// Recorded when dropped, so that a request counts even if its client hangs up before the answer.
pub struct OpenVisit<'a> {
    pub log: &'a VisitLog,
    pub url: &'a Url,
    pub outcome: Option<VisitOutcome>,
}

impl Drop for OpenVisit<'_> {
    fn drop(&mut self) {
        if let Some(outcome) = self.outcome.take() {
            self.log.record(self.url, outcome);
        }
    }
}
