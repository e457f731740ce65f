//! Reads what a check's output and exit status say.

use std::collections::BTreeMap;

use crate::context::clip;
use crate::domain::{Check, CheckKind, CheckRun, CheckStatus, Results};
use crate::exec::Exit;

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

const MISSING_PROGRAM: &[&str] = &[
    "No module named pytest",
    "No module named mypy",
    "No module named flake8",
    "no such command: `",
    "is not installed for the toolchain",
    "npx canceled due to missing packages",
];

pub fn read_run(check: &Check, exit: &Exit, output: &str, junit_reports: &[String]) -> CheckRun {
    let is_test = check.kind >= CheckKind::Check;
    let results = if is_test {
        Results::parse(output, junit_reports)
    } else {
        Results::default()
    };
    let none_ran = results.counts.is_some() && results.ran() == 0;
    let missing =
        results.counts.is_none() && MISSING_PROGRAM.iter().any(|sign| output.contains(sign));
    let status = match exit {
        // Both Python runners exit with 5 when they find no tests.
        Exit::Code(0 | 5) if none_ran => CheckStatus::Skipped,
        Exit::Code(0) => CheckStatus::Pass,
        Exit::Code(code) if *code == 127 || missing => CheckStatus::Unavailable,
        _ => CheckStatus::Fail,
    };
    let ending = match exit {
        Exit::TimedOut => "\n[it timed out; limits.check_timeout allows more]".into(),
        Exit::OutOfMemory => "\n[it ran out of memory]".into(),
        Exit::Signal(signal) => format!("\n[killed by signal {signal}]"),
        Exit::Code(code) if output.trim().is_empty() => format!("[exit {code}, no output]"),
        _ => String::new(),
    };
    let evidence = match status {
        CheckStatus::Pass => String::new(),
        CheckStatus::Skipped => "no tests ran".into(),
        _ => evidence(output) + &ending,
    };
    CheckRun {
        status,
        results,
        evidence,
        findings: if is_test {
            BTreeMap::new()
        } else {
            findings(output)
        },
        timed_out: *exit == Exit::TimedOut,
    }
}

/// A linter's lines without their numbers, which edits shift.
pub fn findings(output: &str) -> BTreeMap<String, usize> {
    let mut findings = BTreeMap::new();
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
