//! What the gate asks the world to do, and the events with which the world answers.

use std::path::PathBuf;
use std::sync::Arc;

use crate::domain::*;

/// Dependencies outside the tree change too, so an old result is not trusted for long.
pub const RECALL_MS: Millis = 6 * 3_600_000;

/// What the gate needs next.
#[derive(Clone, Debug, PartialEq)]
pub enum GateStep {
    /// Recall the trial's result, or have the permission table judge its command.
    Plan(TrialOrder),
    Run(TrialOrder, Decision),
    ReadTests(ReadingOrder),
    /// The files changed under the checks, which ran on this tree.
    Resurvey(TreeId),
    Close(Report),
}

/// A value, or else the step that has to come before it can be known.
pub(super) type OrNextStep<T> = Result<T, Box<GateStep>>;

/// An order for a trial: one check, on one tree.
#[derive(Clone, Debug, PartialEq)]
pub struct TrialOrder {
    pub check: Check,
    pub trial: Trial,
    pub tree: TreeId,
    /// In a copy outside the workspace, these checks have to run first, to build what it needs.
    pub after: Vec<Check>,
    /// The names of the tests that are of interest. Empty for all.
    pub only: Vec<String>,
    /// The files for which the result has to say whether the check used them.
    pub watched: Vec<PathBuf>,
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

    /// Whether other runs can use the result. Only the starting tree is the same for them, as their
    /// ignored files may differ.
    pub fn is_shared(&self) -> bool {
        self.trial == Trial::Baseline
    }

    /// Only a pass is shared. A failure may have been mended outside the project since, and would
    /// then excuse a new one.
    pub fn is_worth_sharing(&self, run: &CheckRun) -> bool {
        self.is_shared() && run.status == CheckStatus::Pass
    }

    /// The event for a result that is known without running the check now.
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
        if now - at < RECALL_MS {
            Some(self.settled(run))
        } else {
            None
        }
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

    /// The answer to [`GateStep::Run`].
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

/// Names a trial, so that its result can be found again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrialKey {
    name: String,
    pub(super) command: String,
    pub(super) trial: Trial,
    pub(super) tree: TreeId,
}

impl TrialKey {
    pub(super) fn of(check: &Check, trial: Trial, tree: &TreeId) -> Self {
        Self {
            name: check.name.clone(),
            command: check.command.clone(),
            trial,
            tree: tree.clone(),
        }
    }

    /// The key of the trial that the event starts or settles.
    pub(super) fn named_by(event: &Event) -> Option<Self> {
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

/// A check that has run on the current tree, and perhaps on the starting one.
#[derive(Clone, Debug, PartialEq)]
pub struct Tried {
    pub check: Check,
    /// The checks whose output it may need.
    pub after: Vec<Check>,
    /// The result on the current tree.
    pub now: Arc<CheckRun>,
    /// The baseline, if it was needed.
    pub before: Option<Arc<CheckRun>>,
}

impl Tried {
    /// An order to run the same check on this tree.
    pub(super) fn order(&self, trial: Trial, tree: &TreeId) -> TrialOrder {
        TrialOrder {
            after: self.after.clone(),
            ..TrialOrder::new(&self.check, trial, tree)
        }
    }
}

/// An order to compare the tests of `tree` with those of `base`. `TestsRead` answers it.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadingOrder {
    pub base: TreeId,
    pub tree: TreeId,
    pub checks: Vec<Check>,
    pub tried: Vec<Tried>,
    /// The commands with which the run has installed packages.
    pub installs: Vec<String>,
}
