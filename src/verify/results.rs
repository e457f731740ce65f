//! Reads each test's result out of a check's output: JUnit reports, TAP, the usual closing counts,
//! and whatever an ecosystem knows of its own runners.

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{Counts, Results};
use crate::ecosystem::{self, Tally};

pub fn parse(output: &str, junit_reports: &[String]) -> Results {
    let mut tally = Tally::default();
    for report in junit_reports {
        read_junit(report, &mut tally);
    }
    let has_report = !tally.tests.is_empty();
    for one in ecosystem::ALL {
        (one.read_results)(output, &mut tally);
    }
    read_tap(output, &mut tally);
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
    results.counts = match tally.stated.or_else(|| summary(output)) {
        // A second run of the same runner overwrites the report of the first.
        Some(stated) if stated.failed > 0 && named.failed == 0 => Some(stated),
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

/// Closing counts such as `3 passed, 1 failed in 2s`, which many runners print alike.
fn summary(output: &str) -> Option<Counts> {
    let mut counts = None::<Counts>;
    for line in output
        .lines()
        .map(|line| line.trim().trim_matches(['=', ' ']))
    {
        let words: Vec<&str> = line
            .split([' ', ',', ';', '|'])
            .filter(|word| !word.is_empty())
            .take(40)
            .collect();
        let is_pytest = words
            .first()
            .is_some_and(|word| word.parse::<u32>().is_ok())
            && line.contains(" in ")
            && line.contains('s');
        let is_closing = line.starts_with("test result:")
            || line.starts_with("Tests:")
            || line.starts_with("Tests ") && !line.starts_with("Tests run");
        if line.starts_with("no tests ran")
            || line.ends_with("[no test files]")
            || line.starts_with("No tests found")
        {
            counts.get_or_insert_default();
        }
        let pairs: Vec<(&str, &str)> = match words.as_slice() {
            ["#" | "ℹ", word, number] => vec![(*number, *word)],
            [
                number,
                word @ ("passing" | "failing" | "pending" | "pass" | "fail" | "skip"),
                ..,
            ] if words.len() <= 3 => {
                vec![(*number, *word)]
            }
            _ if is_pytest || is_closing => {
                words.windows(2).map(|pair| (pair[0], pair[1])).collect()
            }
            _ => continue,
        };
        for (number, word) in pairs
            .into_iter()
            .filter_map(|(number, word)| Some((number.parse::<u32>().ok()? as usize, word)))
        {
            match word {
                "passed" | "passing" | "pass" => counts.get_or_insert_default().passed += number,
                "failed" | "failing" | "fail" | "error" | "errors"
                    if word != "errors" || line.contains("passed") || line.contains("failed") =>
                {
                    counts.get_or_insert_default().failed += number;
                }
                "skipped" | "ignored" | "pending" | "skip" | "todo" | "xfailed" | "deselected" => {
                    counts.get_or_insert_default().skipped += number;
                }
                _ => {}
            }
        }
    }
    // `go test` without -v names no test that passes.
    counts
        .filter(|counts| counts.ran() > 0 || !output.lines().any(|line| line.starts_with("ok  \t")))
}
