//! A *check* is one of the project's test, build or lint commands. This file turns its output and
//! exit status into a `CheckRun`: pass or fail, each test's result, the *evidence* (the lines that
//! explain a failure), the *findings* (a linter's or compiler's complaints), and the *obstacle*, if
//! our own sandbox seems to have caused the failure.

use std::collections::BTreeMap;
use std::path::Path;

use super::evidence::evidence;
use super::results;
use crate::domain::{Check, CheckKind, CheckRun, CheckStatus, Obstacle, Results, Standing};
use crate::ecosystem;
use crate::exec::Exit;

/// Some runners, such as pytest, exit with this when they find no tests.
const EXIT_NO_TESTS: i32 = 5;
/// A shell exits with this when it cannot find the program.
const EXIT_NOT_FOUND: i32 = 127;
/// A container reports SIGKILL as a shell does, with 128 + 9.
const EXIT_KILLED: i32 = 137;

/// What resolvers and sockets say where there is no network.
const OFFLINE_SIGNS: &[&str] = &[
    "Temporary failure in name resolution",
    "Name or service not known",
    "nodename nor servname provided",
    "Network is unreachable",
    "network is unreachable",
    "Could not resolve host",
    "Couldn't resolve host",
    "failed to lookup address",
    "getaddrinfo",
    "UnknownHostException",
    "dial tcp: lookup",
];

/// Lines with one of these differ from run to run. They name a log file, or the job of a parallel
/// build that happened to stop first.
const CHANCE_SIGNS: &[&str] = &["could not compile", "_logs/", "make: ***", "make["];

/// How a check's command came to its end.
pub struct Ended<'a> {
    pub exit: &'a Exit,
    pub output: &'a str,
    pub junit_reports: &'a [String],
    /// The file that holds the whole output.
    pub log: Option<&'a Path>,
}

/// What the check was not given, and so may have failed for want of.
#[derive(Default)]
pub struct Confinement {
    pub is_sandboxed: bool,
    /// The proxy turned one of its requests down.
    pub was_refused_a_host: bool,
    /// The names of the environment variables that were kept from it.
    pub withheld: Vec<String>,
}

/// Turns a check's exit status and output into its result.
pub fn read_run(check: &Check, ended: &Ended, confinement: &Confinement) -> CheckRun {
    let Ended { exit, output, .. } = *ended;
    let mut results = Results::default();
    let may_run_tests = check.kind >= CheckKind::Check;
    if may_run_tests {
        results = results::parse(output, ended.junit_reports);
    }
    let has_failures = has_failures(&results);
    let status = status_of(check, ended, &results);
    let mut run = CheckRun {
        status,
        results,
        timed_out: *exit == Exit::TimedOut,
        was_killed: matches!(exit, Exit::Signal(_) | Exit::Code(EXIT_KILLED)),
        // Whether the runner can be told to run single tests. Any name serves to find out.
        can_narrow: ecosystem::narrow(check, &["any"]).is_some(),
        ..CheckRun::default()
    };
    match status {
        CheckStatus::Pass => {}
        CheckStatus::Skipped => run.evidence = "no tests ran".into(),
        CheckStatus::Fail | CheckStatus::Unavailable => {
            run.evidence = evidence(output, ended.log) + &exit_note(exit, output);
            run.obstacle = obstacle(output, &run.evidence, confinement);
            if !has_failures {
                run.findings = findings(output);
            }
        }
    }
    run
}

fn has_failures(results: &Results) -> bool {
    results.counts.is_some_and(|counts| counts.failed > 0)
}

fn status_of(check: &Check, ended: &Ended, results: &Results) -> CheckStatus {
    let Ended { exit, output, .. } = *ended;
    let none_ran = results.counts.is_some() && results.ran() == 0;
    let lacks_its_program = results.counts.is_none()
        && ecosystem::every(|one| one.missing_program).any(|sign| output.contains(sign));
    // A check that the model has added may name a task that does not exist.
    let is_mistyped = check.standing == Standing::Added
        && results.counts.is_none_or(|counts| counts.passed == 0)
        && ecosystem::every(|one| one.unknown_task).any(|sign| output.contains(sign));
    match exit {
        _ if is_mistyped && *exit != Exit::Code(0) => CheckStatus::Unavailable,
        _ if has_failures(results) => CheckStatus::Fail,
        Exit::Code(0 | EXIT_NO_TESTS) if none_ran => CheckStatus::Skipped,
        Exit::Code(0) => CheckStatus::Pass,
        Exit::Code(code) if *code == EXIT_NOT_FOUND || lacks_its_program => {
            CheckStatus::Unavailable
        }
        _ => CheckStatus::Fail,
    }
}

/// A note on how the command ended, where its output does not show that.
fn exit_note(exit: &Exit, output: &str) -> String {
    match exit {
        Exit::TimedOut => "\n[it timed out; limits.check_timeout allows more]".into(),
        Exit::OutOfMemory => "\n[it ran out of memory]".into(),
        Exit::Signal(signal) => format!("\n[killed by signal {signal}]"),
        Exit::Code(0) => "\n[it exited with 0, but it reports tests that fail]".into(),
        Exit::Code(code) if output.trim().is_empty() => format!("[exit {code}, no output]"),
        Exit::Code(_) | Exit::Stopped | Exit::Running => String::new(),
    }
}

/// The part of the confinement that seems to have made the check fail.
fn obstacle(output: &str, evidence: &str, confinement: &Confinement) -> Option<Obstacle> {
    let mut words = evidence.split(|c: char| !c.is_alphanumeric() && c != '_');
    if let Some(name) = words.find(|word| confinement.withheld.iter().any(|name| name == word)) {
        return Some(Obstacle::Variable { name: name.into() });
    }
    if !confinement.is_sandboxed {
        None
    } else if confinement.was_refused_a_host
        || OFFLINE_SIGNS.iter().any(|sign| output.contains(sign))
    {
        Some(Obstacle::Network)
    } else if evidence.to_lowercase().contains("read-only file system") {
        Some(Obstacle::Writing)
    } else {
        None
    }
}

/// Counts each of a linter's or compiler's complaints, to compare them with those of another run.
/// Numbers are left out, as edits shift lines.
pub fn findings(output: &str) -> BTreeMap<String, usize> {
    let mut findings = BTreeMap::new();
    for line in output.lines().filter(|line| is_finding(line)) {
        let words: Vec<&str> = line
            .split(|c: char| c.is_ascii_digit() || c.is_whitespace())
            .filter(|word| !word.is_empty())
            .collect();
        *findings.entry(words.join(" ")).or_default() += 1;
    }
    findings
}

fn is_finding(line: &str) -> bool {
    // As in `a.py:3` or `a.ts(3,1)`.
    let has_position = line
        .split([':', '('])
        .skip(1)
        .any(|part| part.starts_with(|c: char| c.is_ascii_digit()));
    // As in ` 3 | let a = 1;`.
    let is_quoted_source = line
        .trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ')
        .starts_with('|');
    (has_position || line.starts_with("error"))
        && !is_quoted_source
        && !CHANCE_SIGNS.iter().any(|sign| line.contains(sign))
}
