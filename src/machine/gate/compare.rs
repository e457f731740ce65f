//! Sets a check's result beside its result on the starting tree.

use std::collections::HashMap;

use crate::domain::TestStatus::Failed;
use crate::domain::{CheckResult, CheckRun, CheckStatus, Obstacle, Results, family};

/// Fills in what was fixed, what broke, and what was broken before.
pub fn compare(result: &mut CheckResult, now: &CheckRun, before: &CheckRun) {
    let newly_failing = new_failures(&now.results, &before.results);
    for id in now.results.with(Failed) {
        if newly_failing.binary_search(id).is_err() {
            result.already_failing.push(id.clone());
        }
    }
    result.newly_failing = newly_failing;
    for id in before.results.with(Failed) {
        if now.results.shows_a_pass(id) {
            result.fixed.push(id.clone());
        }
    }
    result.no_worse = now.status == CheckStatus::Fail && is_no_worse(now, before);
}

/// Whether `now` fails in no way in which `before` does not.
pub fn is_no_worse(now: &CheckRun, before: &CheckRun) -> bool {
    if now.status != CheckStatus::Fail {
        return true;
    }
    if before.status != CheckStatus::Fail || (now.timed_out && !before.timed_out) {
        return false;
    }
    match (now.results.counts, before.results.counts) {
        (Some(counts), Some(earlier)) if counts.failed > 0 => {
            counts.failed <= earlier.failed
                && new_failures(&now.results, &before.results).is_empty()
        }
        // No test explains the failure.
        (Some(_), Some(earlier)) => earlier.failed == 0 && finds_no_more(now, before),
        (None, None) => finds_no_more(now, before),
        (Some(_), None) | (None, Some(_)) => false,
    }
}

/// Whether a linter or compiler says nothing more often than it did before.
fn finds_no_more(now: &CheckRun, before: &CheckRun) -> bool {
    // A linter that crashes finds nothing.
    if now.findings.is_empty() && !before.findings.is_empty() {
        return false;
    }
    now.findings
        .iter()
        .all(|(finding, times)| before.findings.get(finding) >= Some(times))
}

/// The tests that fail now and did not before, sorted. The cases of a table-driven test are a
/// family, in which an old failure may have a new id: ids can be random, and added rows shift the
/// numbers.
pub fn new_failures(now: &Results, before: &Results) -> Vec<String> {
    let sizes = family_sizes(now);
    let earlier_sizes = family_sizes(before);
    // For each family, how many old failures may live on under another id.
    let mut renumbered: HashMap<&str, usize> = HashMap::new();
    for id in before.with(Failed) {
        let has_grown = sizes.get(family(id)) > earlier_sizes.get(family(id));
        let is_gone = !now.tests.contains_key(id) && now.is_complete();
        if !now.failed(id) && (is_gone || (has_grown && is_numbered(id, before))) {
            *renumbered.entry(family(id)).or_default() += 1;
        }
    }
    let mut new = Vec::new();
    for id in now.with(Failed).filter(|id| !before.failed(id)) {
        let may_be_old = !before.passed(id) || is_numbered(id, before);
        match renumbered.get_mut(family(id)) {
            Some(left @ 1..) if may_be_old => *left -= 1,
            _ => new.push(id.clone()),
        }
    }
    new
}

/// Whether the id is only a position in its family. Runners number the cases that they cannot
/// print: `row0`, `row1`, or `#00`, `#01`.
fn is_numbered(id: &str, results: &Results) -> bool {
    let start = family(id).len();
    let Some(digit) = id[start..].find(|c: char| c.is_ascii_digit()) else {
        return false;
    };
    let stem = &id[..start + digit];
    let first = format!("{stem}0");
    let mut later = results.tests.range(first.clone()..);
    stem.ends_with(|c: char| c.is_alphabetic() || c == '#' || c == '_')
        && later
            .next()
            .is_some_and(|(other, _)| other.starts_with(&first))
}

fn family_sizes(results: &Results) -> HashMap<&str, usize> {
    let mut sizes = HashMap::new();
    for id in results.tests.keys() {
        *sizes.entry(family(id)).or_default() += 1;
    }
    sizes
}

/// Whether the check wanted to download something before it ran any test.
pub(super) fn could_not_start(run: &CheckRun) -> bool {
    run.obstacle == Some(Obstacle::Network) && run.results.ran() == 0
}
