//! Sets a check's result beside its result on the starting tree.

use crate::domain::TestStatus::{Failed, Passed};
use crate::domain::{CheckResult, CheckRun, CheckStatus};

/// Fills in what was fixed, what broke, and what was broken before.
pub fn compare(result: &mut CheckResult, now: &CheckRun, before: &CheckRun) {
    // A runner that names only failures shows a fix by its silence.
    let silence_is_a_pass = !now.results.is_complete() && now.results.ran() > 0;
    for id in before.results.with(Failed) {
        let status = now.results.tests.get(id);
        if status.map_or(silence_is_a_pass, |status| *status == Passed) {
            result.fixed.push(id.clone());
        }
    }
    if now.status != CheckStatus::Fail {
        return;
    }
    for id in now.results.with(Failed) {
        if before.results.tests.get(id) == Some(&Failed) {
            result.already_failing.push(id.clone());
        } else {
            result.newly_failing.push(id.clone());
        }
    }
    result.no_worse = before.status == CheckStatus::Fail
        && if result.advisory {
            finds_no_more(now, before)
        } else {
            result.newly_failing.is_empty() && fails_no_more(now, before)
        };
}

fn finds_no_more(now: &CheckRun, before: &CheckRun) -> bool {
    // A linter that crashes finds nothing.
    if now.timed_out || now.findings.is_empty() && !before.findings.is_empty() {
        return false;
    }
    now.findings
        .iter()
        .all(|(finding, times)| before.findings.get(finding) >= Some(times))
}

fn fails_no_more(now: &CheckRun, before: &CheckRun) -> bool {
    match (now.results.counts, before.results.counts) {
        (Some(now), Some(before)) => now.failed <= before.failed && now.ran() >= before.ran(),
        (None, None) => true,
        _ => false,
    }
}
