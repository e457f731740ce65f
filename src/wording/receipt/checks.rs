//! The evidence: what each check found, and what the checks do not show.

use console::style;

use super::files::FILES_MAX;
use crate::domain::{CheckResult, CheckStatus, Summary, first_few, first_paths};
use crate::wording::text::{counts, dim, mark, one_line, safe, warning};

const NAMES_MAX: usize = 6;
const EVIDENCE_LINES_MAX: usize = 12;

/// How a test's result compares with its result at the start of the run.
#[derive(Clone, Copy, PartialEq)]
pub enum TestGroup {
    Fixed,
    NewlyFailing,
    AlreadyFailing,
    /// Already failing, and a person has accepted that.
    KnownFailures,
    Flaky,
}

impl TestGroup {
    pub fn label(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::NewlyFailing => "newly failing",
            Self::AlreadyFailing => "already failing",
            Self::KnownFailures => "known failures",
            Self::Flaky => "flaky",
        }
    }
}

/// The groups that have any tests, each with the tests' names.
pub fn groups(check: &CheckResult) -> Vec<(TestGroup, &[String])> {
    let old_failures = if check.accepted {
        TestGroup::KnownFailures
    } else {
        TestGroup::AlreadyFailing
    };
    let mut groups = vec![
        (TestGroup::Fixed, check.fixed.as_slice()),
        (TestGroup::NewlyFailing, check.newly_failing.as_slice()),
        (old_failures, check.already_failing.as_slice()),
        (TestGroup::Flaky, check.flaky.as_slice()),
    ];
    groups.retain(|(_, names)| !names.is_empty());
    groups
}

/// A check's result in a few words.
pub fn outcome(check: &CheckResult) -> String {
    let counts = counts(check.counts);
    match check.status {
        CheckStatus::Fail if check.accepted && !counts.is_empty() => counts,
        CheckStatus::Fail if !check.blocks() => "fails, no worse than before".into(),
        CheckStatus::Skipped | CheckStatus::Unavailable => {
            let why = check.evidence.lines().last().unwrap_or_default();
            format!("{}: {}", check.status, one_line(why, 240))
        }
        status if counts.is_empty() => status.to_string(),
        _ => counts,
    }
}

/// What follows the command of a check that the model added.
pub fn added_note(check: &CheckResult) -> &'static str {
    if check.added {
        " (added by the model)"
    } else {
        ""
    }
}

/// Whether the run's new tests prove its change, if that was tried.
pub fn new_tests(summary: &Summary) -> Option<&'static str> {
    if summary.new_tests_fail_without_change? {
        Some("the new tests fail without the change")
    } else {
        Some("the new tests pass without the change too")
    }
}

/// Each check's result, and then the reasons to doubt them.
pub fn check_lines(summary: &Summary) -> Vec<String> {
    let mut lines = Vec::new();
    for check in &summary.checks {
        lines.push(result_line(check));
        lines.extend(detail_lines(check));
    }
    for check in &summary.checks {
        if !check.accepted
            && let Some(obstacle) = &check.obstacle
        {
            lines.push(format!("  {}", warning(&obstacle.to_string())));
        }
    }
    if let Some(text) = new_tests(summary) {
        lines.push(format!("    {text}"));
    }
    if !summary.not_covered.is_empty() {
        let names = first_paths(&summary.not_covered, FILES_MAX);
        let text = format!("no build or test exercised: {names}");
        lines.push(format!("  {}", warning(&text)));
    }
    for fact in summary.test_changes.iter().take(FILES_MAX) {
        lines.push(format!("  {}", warning(fact)));
    }
    if summary.test_changes.len() > FILES_MAX {
        lines.push("    and more, which `status --json` lists".into());
    }
    lines
}

fn result_line(check: &CheckResult) -> String {
    let sign = if check.status == CheckStatus::Pass || check.blocks() {
        mark(!check.blocks())
    } else {
        style("-").yellow().to_string()
    };
    // After its first word, a check's name has its folder, or a number that tells it from another.
    let place = match check.name.split_once(' ') {
        Some((_, dir)) if dir.parse::<u32>().is_err() => format!(" in {dir}"),
        _ => String::new(),
    };
    format!(
        "  {sign} {}{}{} {}",
        one_line(&check.command, 160),
        safe(&place),
        added_note(check),
        dim(outcome(check))
    )
}

/// The tests by name, and the end of the output where no name explains a failure.
fn detail_lines(check: &CheckResult) -> Vec<String> {
    let groups = groups(check);
    let mut lines = Vec::new();
    for &(group, names) in &groups {
        let names = first_few(names, NAMES_MAX);
        lines.push(format!("    {}: {}", group.label(), safe(&names)));
    }
    let names_a_failure = groups.iter().any(|(group, _)| *group != TestGroup::Fixed);
    if check.blocks() && !names_a_failure {
        let evidence: Vec<_> = check.evidence.lines().collect();
        let first = evidence.len().saturating_sub(EVIDENCE_LINES_MAX);
        for line in &evidence[first..] {
            lines.push(dim(format!("    {}", safe(line))));
        }
    }
    lines
}
