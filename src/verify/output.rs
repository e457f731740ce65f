//! Reads what a check's output and exit status say.

use std::collections::BTreeMap;
use std::path::Path;

use super::evidence::evidence;
use super::results;
use crate::domain::{Check, CheckKind, CheckRun, CheckStatus, Obstacle, Results, Standing};
use crate::ecosystem;
use crate::exec::Exit;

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

/// How a check's command came to its end.
pub struct Ended<'a> {
    pub exit: &'a Exit,
    pub output: &'a str,
    pub junit_reports: &'a [String],
    /// It holds the whole output.
    pub log: Option<&'a Path>,
}

/// What we have kept from a check.
#[derive(Default)]
pub struct Confinement {
    pub is_sandboxed: bool,
    /// The names of variables.
    pub withheld: Vec<String>,
}

pub fn read_run(check: &Check, ended: &Ended, confinement: &Confinement) -> CheckRun {
    let Ended { exit, output, .. } = *ended;
    let mut results = Results::default();
    if check.kind >= CheckKind::Check {
        results = results::parse(output, ended.junit_reports);
    }
    let has_failures = results.counts.is_some_and(|counts| counts.failed > 0);
    let none_ran = results.counts.is_some() && results.ran() == 0;
    let mut signs = ecosystem::every(|one| one.missing_program);
    let is_missing = results.counts.is_none() && signs.any(|sign| output.contains(sign));
    let mut signs = ecosystem::every(|one| one.unknown_task);
    let is_mistyped = check.standing == Standing::Added
        && results.counts.is_none_or(|counts| counts.passed == 0)
        && signs.any(|sign| output.contains(sign));
    let status = match exit {
        _ if is_mistyped && *exit != Exit::Code(0) => CheckStatus::Unavailable,
        _ if has_failures => CheckStatus::Fail,
        // Some runners exit with 5 when they find no tests.
        Exit::Code(0 | 5) if none_ran => CheckStatus::Skipped,
        Exit::Code(0) => CheckStatus::Pass,
        Exit::Code(code) if *code == 127 || is_missing => CheckStatus::Unavailable,
        _ => CheckStatus::Fail,
    };
    let mut run = CheckRun {
        status,
        results,
        timed_out: *exit == Exit::TimedOut,
        // A container reports a signal as a shell does.
        was_killed: matches!(exit, Exit::Signal(_) | Exit::Code(137)),
        can_narrow: ecosystem::narrow(check, &["any"]).is_some(),
        ..CheckRun::default()
    };
    match status {
        CheckStatus::Pass => {}
        CheckStatus::Skipped => run.evidence = "no tests ran".into(),
        CheckStatus::Fail | CheckStatus::Unavailable => {
            run.evidence = evidence(output, ended.log) + &last_words(exit, output);
            run.obstacle = obstacle(output, &run.evidence, confinement);
            if !has_failures {
                run.findings = findings(output);
            }
        }
    }
    run
}

fn last_words(exit: &Exit, output: &str) -> String {
    match exit {
        Exit::TimedOut => "\n[it timed out; limits.check_timeout allows more]".into(),
        Exit::OutOfMemory => "\n[it ran out of memory]".into(),
        Exit::Signal(signal) => format!("\n[killed by signal {signal}]"),
        Exit::Code(0) => "\n[it exited with 0, but it reports tests that fail]".into(),
        Exit::Code(code) if output.trim().is_empty() => format!("[exit {code}, no output]"),
        Exit::Code(_) | Exit::Stopped | Exit::Running => String::new(),
    }
}

fn obstacle(output: &str, evidence: &str, confinement: &Confinement) -> Option<Obstacle> {
    let mut words = evidence.split(|c: char| !c.is_alphanumeric() && c != '_');
    if let Some(name) = words.find(|word| confinement.withheld.iter().any(|name| name == word)) {
        return Some(Obstacle::Variable { name: name.into() });
    }
    if !confinement.is_sandboxed {
        None
    } else if OFFLINE_SIGNS.iter().any(|sign| output.contains(sign)) {
        Some(Obstacle::Network)
    } else if evidence.to_lowercase().contains("read-only file system") {
        Some(Obstacle::Writing)
    } else {
        None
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
            // Which job of a build stops first is chance.
            && !line.contains("make: ***") && !line.contains("make[")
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
