//! The hosts that a run's commands have tried.

use crate::domain::Summary;

pub const HOSTS_SHOWN: usize = 20;

/// The lists that are not empty, each with its label.
pub fn host_groups(summary: &Summary) -> Vec<(&'static str, &[String])> {
    let mut groups = vec![
        ("hosts contacted", summary.hosts_contacted.as_slice()),
        ("hosts refused", summary.hosts_refused.as_slice()),
    ];
    groups.retain(|(_, hosts)| !hosts.is_empty());
    groups
}
