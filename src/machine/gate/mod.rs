//! The gate: which trial comes next, and what the trials add up to.
//!
//! The report is worked out afresh from the results so far. The first result that it needs and
//! does not have is the next trial.

mod choice;
mod compare;
mod judge;
mod run;
mod weakening;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use choice::{given_checks, relevant_checks};
#[cfg(test)]
pub use compare::compare;
pub(super) use run::{Passes, Setup};

use crate::domain::*;

/// Dependencies outside the tree change too, so an old result is not trusted for long.
pub const RECALL_MS: Millis = 6 * 3_600_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Gate {
    #[default]
    Idle,
    Running(Box<Trials>),
    /// It has answered the model's latest claim.
    Judged(Report),
}

/// How far the gate goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// For the model's own use: do the checks pass?
    Quick,
    /// For a turn of a conversation: a verdict, without the checks that are known to be slow.
    Brisk,
    /// From a pass, it goes on to how that came about.
    Thorough,
}

/// One check, on one tree.
#[derive(Clone, Debug, PartialEq)]
pub struct TrialOrder {
    pub check: Check,
    pub trial: Trial,
    pub tree: TreeId,
}

impl TrialOrder {
    /// Only the starting tree is the same for other runs, whose ignored files may differ.
    pub fn is_shared(&self) -> bool {
        self.trial == Trial::Baseline
    }

    pub fn is_worth_sharing(&self, run: &CheckRun) -> bool {
        let ran = matches!(run.status, CheckStatus::Pass | CheckStatus::Fail);
        self.is_shared() && ran && !run.timed_out
    }

    pub fn settled(&self, run: CheckRun) -> Event {
        Event::CheckSettled {
            name: self.check.name.clone(),
            command: self.check.command.clone(),
            trial: self.trial,
            run,
        }
    }

    /// The answer to [`GateStep::Plan`], if another run's result from `at` still counts.
    pub fn recalled(&self, run: CheckRun, at: Millis, now: Millis) -> Option<Event> {
        (now - at < RECALL_MS).then(|| self.settled(run))
    }

    /// The answer to [`GateStep::Plan`], given what the permission table says of the command.
    pub fn decided(&self, mut decision: Decision) -> Event {
        if decision.decision == Verdict::Ask && self.check.trusted {
            decision.decision = Verdict::Allow;
            decision.reason = "it is one of the run's checks".into();
            decision.narrow_rules.clear();
        }
        let remedy = match decision.decision {
            Verdict::Allow => {
                return Event::CheckStarted {
                    name: self.check.name.clone(),
                    command: self.check.command.clone(),
                    trial: self.trial,
                    tree: self.tree.clone(),
                    decision,
                };
            }
            Verdict::Ask => "; `codeagent trust` allows this repository's own commands",
            Verdict::Deny => "",
        };
        let why = format!("not run ({}: {}){remedy}", decision.rule, decision.reason);
        self.settled(CheckRun::unavailable(why))
    }

    pub fn finished(&self, run: CheckRun, duration_ms: i64) -> Event {
        Event::CheckFinished {
            name: self.check.name.clone(),
            trial: self.trial,
            status: run.status,
            counts: run.results.counts,
            duration_ms,
            run,
        }
    }
}

/// A check that has run on the current tree, and perhaps on the starting one.
#[derive(Clone, Debug, PartialEq)]
pub struct Tried {
    pub check: Check,
    pub now: Arc<CheckRun>,
    pub before: Option<Arc<CheckRun>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadingOrder {
    pub base: TreeId,
    pub tree: TreeId,
    pub checks: Vec<Check>,
    pub tried: Vec<Tried>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GateStep {
    /// Recall the result, or have the command judged.
    Plan(TrialOrder),
    Run(TrialOrder, Decision),
    ReadTests(ReadingOrder),
    /// The files changed under the checks, which ran on this tree.
    Resurvey(TreeId),
    Close(Report),
}

/// A check's name, its command, and the trial.
type TrialKey = (String, String, Trial);

#[derive(Clone, Debug, PartialEq)]
pub struct Trials {
    checks: Vec<Check>,
    depth: Depth,
    survey: Survey,
    results: BTreeMap<TrialKey, Arc<CheckRun>>,
    reading: Option<TestReading>,
    started: Option<(TrialKey, Decision)>,
    /// The files changed under the checks for the second time, to this.
    unsteady: Option<Survey>,
}

impl Trials {
    pub fn new(checks: Vec<Check>, depth: Depth, survey: Survey) -> Self {
        Self {
            checks,
            depth,
            survey,
            results: BTreeMap::new(),
            reading: None,
            started: None,
            unsteady: None,
        }
    }

    /// `now` is the tree in the workspace. It has to be up to date only when no trial is left.
    pub fn next(&self, now: &TreeId) -> GateStep {
        let report = match self.report() {
            Ok(report) => report,
            Err(step) => {
                return match (*step, &self.started) {
                    (GateStep::Plan(order), Some((_, decision))) => {
                        GateStep::Run(order, decision.clone())
                    }
                    (step, _) => step,
                };
            }
        };
        match &self.unsteady {
            Some(survey) => GateStep::Close(void(report, survey)),
            None if *now == report.tree => GateStep::Close(report),
            None => GateStep::Resurvey(report.tree),
        }
    }

    /// Events that are not the gate's change nothing.
    pub fn take(&mut self, event: &Event) {
        match event {
            // Once is a formatter's doing, so the checks get one more try.
            Event::GateOpened { survey }
                if self.survey.rewritten.is_empty() || survey.rewritten.is_empty() =>
            {
                *self = Self::new(std::mem::take(&mut self.checks), self.depth, survey.clone());
            }
            Event::GateOpened { survey } => self.unsteady = Some(survey.clone()),
            Event::CheckSettled {
                name,
                command,
                trial,
                run,
            } => {
                let key = (name.clone(), command.clone(), *trial);
                self.results.insert(key, Arc::new(run.clone()));
            }
            Event::CheckStarted {
                name,
                command,
                trial,
                decision,
                ..
            } => {
                let key = (name.clone(), command.clone(), *trial);
                self.started = Some((key, decision.clone()));
            }
            Event::CheckFinished { run, .. } => {
                if let Some((key, _)) = self.started.take() {
                    self.results.insert(key, Arc::new(run.clone()));
                }
            }
            Event::TestsRead { reading } => self.reading = Some(reading.clone()),
            _ => {}
        }
    }
}

/// A result is about the tree that it ran on, and that tree is gone.
fn void(mut report: Report, now: &Survey) -> Report {
    report.checks.push(CheckResult {
        name: "stable".into(),
        command: "files stay as they were checked".into(),
        status: CheckStatus::Fail,
        evidence: format!(
            "these files changed each time that the checks ran, so no result holds for them: {}",
            first_few(&now.rewritten, 8)
        ),
        ..CheckResult::default()
    });
    report.changed = now.tree != now.base;
    report.tree = now.tree.clone();
    report
}

/// The part of a survey that the trees alone give. The checks have run on `checked` already.
pub fn survey(
    trees: &dyn Trees,
    base: &TreeId,
    tree: &TreeId,
    checked: Option<&TreeId>,
) -> anyhow::Result<Survey> {
    let mut folders = std::collections::BTreeSet::new();
    for change in trees.changes(base, tree)? {
        let folder = change.path.parent().unwrap_or(&change.path);
        folders.insert(folder.to_string_lossy().into_owned());
    }
    let rewritten = trees.changes(checked.unwrap_or(tree), tree)?;
    Ok(Survey {
        base: base.clone(),
        tree: tree.clone(),
        folders: folders.into_iter().map(Into::into).collect(),
        strays: Vec::new(),
        durations_ms: BTreeMap::new(),
        rewritten: rewritten
            .iter()
            .map(|change| change.path.display().to_string())
            .collect(),
    })
}
