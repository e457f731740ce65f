//! The gate: which trial comes next, and what the trials add up to.
//!
//! The report is worked out afresh from the results so far. The first result that it needs and
//! does not have is the next trial.

mod baselines;
mod choice;
mod compare;
mod coverage;
mod judge;
mod known;
mod memory;
mod repeats;
mod run;
mod setup;
mod weakening;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use choice::{given_checks, relevant_checks};
#[cfg(test)]
pub use compare::compare;
pub use known::Terms;

pub(super) use memory::Memory;
pub(super) use setup::Setup;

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
    /// For a turn of a conversation: without the checks that are known to be slow.
    Brisk,
    Thorough,
    /// The model or a person has asked, so the checks run even if nothing has changed.
    Requested,
}

/// One check, on one tree.
#[derive(Clone, Debug, PartialEq)]
pub struct TrialOrder {
    pub check: Check,
    pub trial: Trial,
    pub tree: TreeId,
    /// Outside the workspace, these have to have run on the tree first.
    pub after: Vec<Check>,
    /// The names of the tests that are of interest. Empty for all.
    pub only: Vec<String>,
    /// The files of which we want to know whether it uses them.
    pub watched: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrialKey {
    name: String,
    command: String,
    trial: Trial,
    tree: TreeId,
}

impl TrialKey {
    fn of(check: &Check, trial: Trial, tree: &TreeId) -> Self {
        Self {
            name: check.name.clone(),
            command: check.command.clone(),
            trial,
            tree: tree.clone(),
        }
    }

    /// Of the trial that the event starts or settles.
    fn named_by(event: &Event) -> Option<Self> {
        match event {
            Event::CheckStarted {
                name,
                command,
                trial,
                tree,
                ..
            }
            | Event::CheckSettled {
                name,
                command,
                trial,
                tree: Some(tree),
                ..
            } => Some(Self {
                name: name.clone(),
                command: command.clone(),
                trial: *trial,
                tree: tree.clone(),
            }),
            _ => None,
        }
    }
}

impl TrialOrder {
    pub fn new(check: &Check, trial: Trial, tree: &TreeId) -> Self {
        Self {
            check: check.clone(),
            trial,
            tree: tree.clone(),
            after: Vec::new(),
            only: Vec::new(),
            watched: Vec::new(),
        }
    }

    pub fn key(&self) -> TrialKey {
        TrialKey::of(&self.check, self.trial, &self.tree)
    }

    /// Only the starting tree is the same for other runs, whose ignored files may differ.
    pub fn is_shared(&self) -> bool {
        self.trial == Trial::Baseline
    }

    /// A failure may have been mended outside the project since, and would then excuse a new one.
    pub fn is_worth_sharing(&self, run: &CheckRun) -> bool {
        self.is_shared() && run.status == CheckStatus::Pass
    }

    pub fn settled(&self, run: CheckRun) -> Event {
        Event::CheckSettled {
            name: self.check.name.clone(),
            command: self.check.command.clone(),
            trial: self.trial,
            tree: Some(self.tree.clone()),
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

    pub fn finished(&self, run: CheckRun) -> Event {
        Event::CheckFinished {
            name: self.check.name.clone(),
            trial: self.trial,
            status: run.status,
            counts: run.results.counts,
            duration_ms: run.duration_ms,
            run,
        }
    }
}

/// A check that has run on the current tree, and perhaps on the starting one.
#[derive(Clone, Debug, PartialEq)]
pub struct Tried {
    pub check: Check,
    /// The checks whose output it may need.
    pub after: Vec<Check>,
    pub now: Arc<CheckRun>,
    pub before: Option<Arc<CheckRun>>,
}

impl Tried {
    fn order(&self, trial: Trial, tree: &TreeId) -> TrialOrder {
        TrialOrder {
            after: self.after.clone(),
            ..TrialOrder::new(&self.check, trial, tree)
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReadingOrder {
    pub base: TreeId,
    pub tree: TreeId,
    pub checks: Vec<Check>,
    pub tried: Vec<Tried>,
    /// The commands with which the run has installed packages.
    pub installs: Vec<String>,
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

#[derive(Clone, Debug, PartialEq)]
pub struct Trials {
    checks: Vec<Check>,
    depth: Depth,
    terms: Terms,
    survey: Survey,
    results: BTreeMap<TrialKey, Arc<CheckRun>>,
    reading: Option<TestReading>,
    started: Option<(TrialKey, Decision)>,
    /// The files changed under the checks for the second time, to this.
    unsteady: Option<Survey>,
}

impl Trials {
    pub fn new(checks: Vec<Check>, depth: Depth, terms: Terms, survey: Survey) -> Self {
        Self {
            checks,
            depth,
            terms,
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
                self.results
                    .retain(|key, _| key.trial.is_on_starting_tree());
                self.survey = survey.clone();
                self.reading = None;
                self.started = None;
                self.unsteady = None;
            }
            Event::GateOpened { survey } => self.unsteady = Some(survey.clone()),
            Event::CheckSettled { run, .. } => {
                if let Some(key) = TrialKey::named_by(event) {
                    self.results.insert(key, Arc::new(run.clone()));
                }
            }
            Event::CheckStarted { decision, .. } => {
                self.started = TrialKey::named_by(event).map(|key| (key, decision.clone()));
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
    let mut files = Vec::new();
    for change in trees.changes(base, tree)? {
        // A name that is not UTF-8 cannot be stored.
        files.push(change.path.to_string_lossy().into_owned().into());
    }
    let rewritten = trees.changes(checked.unwrap_or(tree), tree)?;
    Ok(Survey {
        base: base.clone(),
        tree: tree.clone(),
        files,
        only_prose: false,
        known_failures: Default::default(),
        strays: Vec::new(),
        durations_ms: BTreeMap::new(),
        rewritten: rewritten
            .iter()
            .map(|change| change.path.display().to_string())
            .collect(),
    })
}
