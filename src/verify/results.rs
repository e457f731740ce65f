//! Reads each test's result out of what a test command left: JUnit XML reports, TAP lines, and the
//! output of the runners that `crate::ecosystem` knows for each language. There are two sources of
//! counts: the tests that are *named* one by one, and the totals that a runner has *stated* in its
//! summary, such as `3 passed, 1 failed`.

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{Counts, Results};
use crate::ecosystem::{self, Tally};

/// The tests that the output names, and the counts. The counts that a runner states in its summary
/// win where the named tests are evidently not all.
pub fn parse(output: &str, junit_reports: &[String]) -> Results {
    let mut tally = Tally::default();
    for report in junit_reports {
        read_junit(report, &mut tally);
    }
    let has_report = !tally.tests.is_empty();
    for one in ecosystem::ALL {
        (one.read_results)(output, &mut tally);
    }
    if !has_report {
        read_tap(output, &mut tally);
    }
    let mut results = Results {
        tests: tally.tests,
        counts: None,
    };
    let named = Counts {
        passed: results.with(Passed).count(),
        failed: results.with(Failed).count(),
        skipped: results.with(Skipped).count(),
    };
    let total = |counts: Counts| counts.ran() + counts.skipped;
    results.counts = match tally.stated {
        // A runner that is started twice overwrites its first report, failures and all.
        Some(stated) if stated.failed > 0 && named.failed == 0 => Some(stated),
        // A quiet runner names only some tests, such as those that fail.
        Some(stated) if !has_report && total(stated) > total(named) => Some(stated),
        None if results.tests.is_empty() => None,
        _ => Some(named),
    };
    results
}

fn read_junit(report: &str, tally: &mut Tally) {
    let Ok(document) = roxmltree::Document::parse(report) else {
        return;
    };
    for case in document.descendants() {
        if !case.has_tag_name("testcase") {
            continue;
        }
        let has = |tag: &str| case.children().any(|child| child.has_tag_name(tag));
        let status = if has("failure") || has("error") {
            Failed
        } else if has("skipped") {
            Skipped
        } else {
            Passed
        };
        let parts = ["classname", "name"].map(|name| case.attribute(name).unwrap_or_default());
        tally.add(parts.join("::").trim_start_matches(':'), status);
    }
}

/// Reads lines such as `ok 1 - title` and `not ok 2 - title`.
fn read_tap(output: &str, tally: &mut Tally) {
    for line in output.lines().map(str::trim) {
        let (rest, status) = match (line.strip_prefix("ok "), line.strip_prefix("not ok ")) {
            (Some(rest), _) => (rest, Passed),
            (_, Some(rest)) => (rest, Failed),
            _ => continue,
        };
        if rest.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            let title = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            tally.add_titled(title.trim_start().trim_start_matches("- "), status);
        }
    }
}
