//! Runs the checks on a tree, and on whichever other trees it takes to know what their result means.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::compare::{compare, evidence, findings};
use super::detect::relevant;
use super::material::{self, File, Role, Side};
use super::results::{Results, Status, leaf};
use super::weakening::Reading;
use crate::domain::*;
use crate::exec::Exit;
use crate::workspace::Objects;

const FACTS_MAX: usize = 50;
const MISSING_PROGRAM: &[&str] = &[
    "No module named pytest",
    "No module named mypy",
    "No module named flake8",
    "no such command: `",
    "is not installed for the toolchain",
    "npx canceled due to missing packages",
];

/// One run of one check on one tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckRun {
    pub status: CheckStatus,
    pub results: Results,
    pub evidence: String,
    pub findings: HashMap<String, usize>,
    pub timed_out: bool,
}

impl CheckRun {
    pub fn of(check: &Check, exit: &Exit, output: &str, junit_reports: &[String]) -> Self {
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
        Self {
            status,
            results,
            evidence,
            findings: if is_test {
                HashMap::new()
            } else {
                findings(output)
            },
            timed_out: *exit == Exit::TimedOut,
        }
    }

    pub fn unavailable(why: String) -> Self {
        Self {
            status: CheckStatus::Unavailable,
            evidence: why,
            ..Self::default()
        }
    }
}

/// What the gate needs done.
pub trait Bench {
    /// `Current` and `Retry` run in the workspace, the others on a copy. A result may be recalled.
    fn run(&mut self, check: &Check, trial: Trial, tree: &TreeId) -> Result<CheckRun>;
    fn objects(&self) -> &Objects;
    /// Ignored paths that the run made, which are no part of the tree.
    fn strays(&self) -> Vec<PathBuf>;
    /// Whether to leave this check for later, because it is slow.
    fn defers(&self, check: &Check) -> bool;
}

pub struct Gate<'a> {
    pub checks: &'a [Check],
    pub base: &'a TreeId,
    pub tree: &'a TreeId,
    /// Whether to go on from a pass to how it came about.
    pub thorough: bool,
}

struct Tried {
    check: Check,
    now: CheckRun,
    before: Option<CheckRun>,
}

impl Gate<'_> {
    pub fn run(&self, bench: &mut dyn Bench) -> Result<Report> {
        let changes = bench.objects().changes(self.base, self.tree)?;
        let checks = relevant(
            self.checks,
            &changes
                .iter()
                .map(|change| change.path.as_path())
                .collect::<Vec<_>>(),
        );
        let (tree, changed) = (self.tree.clone(), !changes.is_empty());
        let mut report = Report {
            tree,
            changed,
            checks: Vec::new(),
            test_changes: Vec::new(),
            notes: Vec::new(),
            new_tests_fail_without_change: None,
        };
        let (strays, mut tried) = (bench.strays(), Vec::new());
        for check in &checks {
            let advisory = check.detected && check.kind != CheckKind::Test;
            let mut result = CheckResult {
                name: check.name.clone(),
                command: check.command.clone(),
                advisory,
                ..CheckResult::default()
            };
            if report
                .checks
                .iter()
                .any(|earlier| earlier.blocks() && !earlier.no_worse)
            {
                result.evidence = "an earlier check failed".into();
            } else if bench.defers(check) {
                (result.status, result.evidence) = (
                    CheckStatus::Unavailable,
                    "it is slow, so it waits for /verify".into(),
                );
            } else {
                tried.push(self.try_check(bench, (*check).clone(), &mut result)?);
            }
            report.checks.push(result);
        }
        if self.thorough && changed && !report.checks.iter().any(CheckResult::blocks) {
            let files = material::classify(bench.objects(), changes, &checks)?;
            self.examine(bench, &files, &strays, &mut tried, &mut report)?;
        }
        Ok(report)
    }

    #[expect(clippy::disallowed_methods)]
    fn try_check(
        &self,
        bench: &mut dyn Bench,
        mut check: Check,
        result: &mut CheckResult,
    ) -> Result<Tried> {
        let mut now = bench.run(&check, Trial::Current, self.tree)?;
        if let Some(fallback) = check
            .fallback
            .take()
            .filter(|_| now.status == CheckStatus::Unavailable)
        {
            (result.command, check.command) = (fallback.clone(), fallback);
            now = bench.run(&check, Trial::Current, self.tree)?;
        }
        if now.status == CheckStatus::Fail && !result.advisory && !now.timed_out {
            let again = bench.run(&check, Trial::Retry, self.tree)?;
            let recovered = |id: &&String| {
                again.status == CheckStatus::Pass
                    || again.results.tests.get(*id) == Some(&Status::Passed)
            };
            result.flaky = now
                .results
                .with(Status::Failed)
                .filter(recovered)
                .cloned()
                .collect();
            if again.status == CheckStatus::Pass && result.flaky.is_empty() {
                result.flaky.push(check.name.clone());
            }
            now = again;
        }
        let tests = check.kind == CheckKind::Test || now.results.counts.is_some();
        let before = match now.status {
            _ if self.base == self.tree => Some(now.clone()),
            CheckStatus::Pass if !(tests && self.thorough) => None,
            _ => Some(bench.run(&check, Trial::Baseline, self.base)?),
        };
        // A program that was there at the start has not gone missing by itself.
        if now.status == CheckStatus::Unavailable
            && before
                .as_ref()
                .is_some_and(|before| before.status != CheckStatus::Unavailable)
        {
            now.status = CheckStatus::Fail;
        }
        (result.status, result.counts, result.evidence) =
            (now.status, now.results.counts, now.evidence.clone());
        before
            .iter()
            .for_each(|before| compare(result, &now, before));
        Ok(Tried { check, now, before })
    }

    /// The checks pass. Do they still demand what they did?
    fn examine(
        &self,
        bench: &mut dyn Bench,
        files: &[File],
        strays: &[PathBuf],
        tried: &mut [Tried],
        report: &mut Report,
    ) -> Result<()> {
        let reading = Reading::of(files);
        let old_tests = material::mix(bench.objects(), self.tree, files, Side::Old)?;
        let definitions: Vec<_> = files
            .iter()
            .filter(|file| file.changes_definitions())
            .map(|file| file.path().to_string_lossy())
            .collect();
        let mut facts = Vec::new();
        for Tried { check, now, before } in tried
            .iter_mut()
            .filter(|tried| matches!(tried.now.status, CheckStatus::Pass | CheckStatus::Skipped))
        {
            let command = &check.command;
            let is_test = !check.detected || check.kind == CheckKind::Test;
            let known = facts.len();
            if let Some(before) = before.as_ref().filter(|_| is_test) {
                facts.extend(reading.no_longer_run(command, &before.results, &now.results));
            }
            if is_test
                && !strays.is_empty()
                && bench.run(check, Trial::Clean, self.tree)?.status != now.status
            {
                let names: Vec<_> = strays.iter().map(|path| path.to_string_lossy()).collect();
                facts.push(format!(
                    "`{command}` passes only with ignored files that are no part of the change: {}",
                    first_few(&names, 5)
                ));
            }
            if old_tests == *self.tree || !is_test && definitions.is_empty() {
                continue;
            }
            let mixed = bench.run(check, Trial::OldTestsOnNewCode, &old_tests)?;
            let followed = definitions.is_empty() && reading.only_follows();
            // With no tests at the start, there were none to weaken.
            let existed =
                |before: &CheckRun| matches!(before.status, CheckStatus::Pass | CheckStatus::Fail);
            if mixed.status == CheckStatus::Pass || followed {
                continue;
            }
            let known_before = before
                .take()
                .map_or_else(|| self.baseline(bench, check), Ok)?;
            if !existed(before.insert(known_before)) {
                continue;
            }
            let failing: Vec<_> = mixed.results.with(Status::Failed).collect();
            let changed = if definitions.is_empty() {
                String::new()
            } else {
                format!(" ({} changed)", first_few(&definitions, 5))
            };
            match failing.as_slice() {
                [] if facts.len() > known => {}
                [] => facts.push(format!("`{command}` does not pass with the tests and check definitions from the start{changed}")),
                ids => facts.extend(ids.iter().map(|id| format!("{id}, as it was at the start, fails on the new code{changed}"))),
            }
        }
        for (path, name) in reading.changed_expectations() {
            if !facts.iter().any(|fact| fact.contains(name)) {
                facts.push(format!(
                    "{}: `{name}` was removed, or expects something else",
                    path.display()
                ));
            }
        }
        if facts.is_empty() && !definitions.is_empty() {
            report.notes.push(format!(
                "{} changed; the checks pass as they were defined at the start, too.",
                first_few(&definitions, 5)
            ));
        }
        if facts.len() > FACTS_MAX {
            let more = facts.split_off(FACTS_MAX).len();
            facts.push(format!("and {more} more"));
        }
        report.new_tests_fail_without_change = if facts.is_empty() {
            self.new_tests_fail(bench, files, tried)?
        } else {
            None
        };
        report.test_changes = facts;
        Ok(())
    }

    fn baseline(&self, bench: &mut dyn Bench, check: &Check) -> Result<CheckRun> {
        bench.run(check, Trial::Baseline, self.base)
    }

    /// `None` if no test is new.
    fn new_tests_fail(
        &self,
        bench: &mut dyn Bench,
        files: &[File],
        tried: &[Tried],
    ) -> Result<Option<bool>> {
        let is_code = |file: &File| {
            file.role == Role::Source
                && file.path().extension() != Some(Path::new("md").as_os_str())
        };
        let mut verdict = None;
        for Tried { check, now, before } in tried.iter().filter(|_| files.iter().any(is_code)) {
            let Some(before) = before
                .as_ref()
                .filter(|before| now.results.ran() > before.results.ran())
            else {
                continue;
            };
            let known: std::collections::HashSet<&str> =
                before.results.tests.keys().map(|id| leaf(id)).collect();
            let new_tests = material::mix(bench.objects(), self.base, files, Side::New)?;
            let mixed = bench.run(check, Trial::NewTestsOnOldCode, &new_tests)?;
            let mut new = now
                .results
                .with(Status::Passed)
                .filter(|id| !known.contains(leaf(id)))
                .peekable();
            let fails = match new.peek() {
                Some(_) => new.any(|id| mixed.results.tests.get(id) != Some(&Status::Passed)),
                None => mixed
                    .results
                    .counts
                    .zip(before.results.counts)
                    .is_none_or(|(mixed, before)| mixed.failed > before.failed),
            };
            verdict = Some(fails || verdict == Some(true));
        }
        Ok(verdict)
    }
}
