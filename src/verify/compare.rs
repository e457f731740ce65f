//! Sets a check's result beside its result on the starting tree.

use std::collections::HashMap;

use super::CheckRun;
use super::results::Status::{Failed, Passed};
use crate::context::clip;
use crate::domain::{CheckResult, CheckStatus};

const EVIDENCE_BYTES_MAX: usize = 5000;
/// The output from the first of these on is about the failures.
const FAILURE_HEADINGS: &[&str] = &[
    "= FAILURES =",
    "= ERRORS =",
    "\nfailures:\n",
    "\n======================================================================\n",
    "failing tests:",
];
const PASSING_STARTS: &[&str] = &[
    "ok ",
    "✔",
    "✓",
    "--- PASS",
    "=== RUN",
    "=== PAUSE",
    "=== CONT",
    "PASS ",
    "Compiling ",
    "# Subtest:",
    "TAP version",
    "duration_ms:",
    "type: 'test'",
];

/// Fills in what was fixed, what broke, and what was broken before.
pub fn compare(result: &mut CheckResult, now: &CheckRun, before: &CheckRun) {
    let failed_before = |id: &&String| before.results.tests.get(*id) == Some(&Failed);
    // A runner that names only failures shows a fix by its silence.
    let passes = |id: &&String| {
        now.results.tests.get(*id).map_or(
            !now.results.is_complete() && now.results.ran() > 0,
            |status| *status == Passed,
        )
    };
    result.fixed = before
        .results
        .with(Failed)
        .filter(passes)
        .cloned()
        .collect();
    if now.status != CheckStatus::Fail {
        return;
    }
    let (old, new): (Vec<_>, Vec<_>) = now.results.with(Failed).partition(failed_before);
    (result.already_failing, result.newly_failing) = (
        old.into_iter().cloned().collect(),
        new.into_iter().cloned().collect(),
    );
    let failures = |run: &CheckRun| run.results.counts.map(|counts| counts.failed);
    result.no_worse = before.status == CheckStatus::Fail
        && match (failures(now), failures(before)) {
            // A linter that crashes finds nothing.
            _ if result.advisory
                && (now.timed_out || now.findings.is_empty() && !before.findings.is_empty()) =>
            {
                false
            }
            _ if result.advisory => now
                .findings
                .iter()
                .all(|(finding, times)| before.findings.get(finding) >= Some(times)),
            (Some(failed), Some(earlier)) => {
                result.newly_failing.is_empty()
                    && failed <= earlier
                    && now.results.ran() >= before.results.ran()
            }
            (None, None) => true,
            _ => false,
        };
}

/// A linter's lines without their numbers, which edits shift.
pub fn findings(output: &str) -> HashMap<String, usize> {
    let mut findings = HashMap::new();
    let is_finding = |line: &&str| {
        let placed = line
            .split([':', '('])
            .skip(1)
            .any(|part| part.starts_with(|c: char| c.is_ascii_digit()));
        let quoted_source = line
            .trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ')
            .starts_with('|');
        (placed || line.starts_with("error"))
            && !quoted_source
            && !line.contains("could not compile")
            && !line.contains("_logs/")
    };
    for line in output.lines().filter(is_finding) {
        let words = line
            .split(|c: char| c.is_ascii_digit() || c.is_whitespace())
            .filter(|word| !word.is_empty());
        *findings
            .entry(words.collect::<Vec<_>>().join(" "))
            .or_default() += 1;
    }
    findings
}

/// The part of a log that says what failed.
pub fn evidence(output: &str) -> String {
    let heading = FAILURE_HEADINGS
        .iter()
        .filter_map(|heading| output.find(heading))
        .min();
    let from = heading.map_or(0, |at| output[..at].rfind('\n').map_or(0, |end| end + 1));
    let from = if output[from..]
        .lines()
        .nth(1)
        .is_some_and(|line| line.is_empty() || line.starts_with("====="))
        && !output[from..].starts_with('=')
    {
        heading.unwrap_or(0)
    } else {
        from
    };
    let passing = |line: &str| {
        let line = line.trim();
        PASSING_STARTS.iter().any(|start| line.starts_with(start))
            || line.ends_with("... ok")
            || ["", "---", "..."].contains(&line)
            || line.contains("(node:internal/")
            || line.contains("(node:async_hooks")
    };
    let lines: Vec<&str> = output[from..]
        .lines()
        .filter(|line| !passing(line))
        .collect();
    clip(&lines.join("\n"), EVIDENCE_BYTES_MAX).into_owned()
}
