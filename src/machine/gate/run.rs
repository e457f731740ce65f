//! The gate as a part of a run: when it opens, what it remembers, and the set-up command.

use std::sync::Arc;

use super::{Depth, Gate, GateStep, RECALL_MS, TrialOrder, Trials, given_checks};
use crate::domain::*;
use crate::machine::{Effect, Look, State};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Setup {
    #[default]
    Due,
    Started(Decision),
    Passed,
    Failed(String),
}

/// The checks that passed on one tree, and left it as it was.
#[derive(Clone, Debug, PartialEq)]
pub struct Passes {
    tree: TreeId,
    sandbox: SandboxKind,
    /// With the time at which each ran.
    runs: Vec<(Check, Arc<CheckRun>, Millis)>,
}

impl State {
    pub fn gate_checks(&self) -> Vec<Check> {
        let given = &self.run.settings.verify.checks;
        if given.is_empty() {
            self.checks.clone()
        } else {
            given_checks(given)
        }
    }

    /// The gate's report, or else the effect that brings it nearer.
    pub(in crate::machine) fn run_gate(&self) -> Result<Report, Box<Effect>> {
        let (Gate::Running(trials), Some(tree)) = (&self.timeline.gate, self.timeline.tree())
        else {
            return Err(Box::new(self.open_gate(None)));
        };
        let effect = match (trials.next(tree), self.checkpoint_due()) {
            (GateStep::Plan(order), _) => Effect::PlanTrial(order),
            (GateStep::Run(order, decision), _) => Effect::RunTrial(order, decision),
            (GateStep::ReadTests(order), _) => Effect::ReadTests(order),
            (GateStep::Resurvey(checked), _) => self.open_gate(Some(checked)),
            (GateStep::Close(_), Some(look)) => Effect::Checkpoint(look),
            (GateStep::Close(report), None) => return Ok(report),
        };
        Err(Box::new(effect))
    }

    fn open_gate(&self, checked: Option<TreeId>) -> Effect {
        match self.checkpoint_due() {
            Some(look) => Effect::Checkpoint(look),
            None if !self.just_looked => Effect::Checkpoint(Look::BeforeChange(Scope::Everything)),
            None => Effect::Survey { checked },
        }
    }

    pub(in crate::machine) fn take_gate_event(&mut self, event: &Event) {
        match (&mut self.timeline.gate, event) {
            (Gate::Running(trials), _) => trials.take(event),
            (_, Event::GateOpened { survey }) => self.timeline.gate = self.new_gate(survey),
            (
                _,
                Event::CheckStarted {
                    trial: Trial::Setup,
                    decision,
                    ..
                },
            ) => {
                self.setup = Setup::Started(decision.clone());
            }
            (
                _,
                Event::CheckFinished {
                    trial: Trial::Setup,
                    status: CheckStatus::Pass,
                    ..
                },
            ) => {
                self.setup = Setup::Passed;
            }
            (
                _,
                Event::CheckFinished {
                    trial: Trial::Setup,
                    run,
                    ..
                }
                | Event::CheckSettled {
                    trial: Trial::Setup,
                    run,
                    ..
                },
            ) => {
                self.setup = Setup::Failed(run.evidence.clone());
            }
            _ => {}
        }
    }

    fn new_gate(&self, survey: &Survey) -> Gate {
        let requested = self.timeline.verify_requested;
        let depth = if self.has_open_calls() {
            Depth::Quick
        } else if self.is_conversation() && !requested {
            Depth::Brisk
        } else {
            Depth::Thorough
        };
        let mut trials = Trials::new(self.gate_checks(), depth, survey.clone());
        if !requested {
            for (check, run, _) in self.passes_on(&survey.tree) {
                let key = (check.name, check.command, Trial::Current);
                trials.results.insert(key, run);
            }
        }
        Gate::Running(Box::new(trials))
    }

    /// The remembered passes that still count.
    fn passes_on(&self, tree: &TreeId) -> Vec<(Check, Arc<CheckRun>, Millis)> {
        let Some(passes) = &self.passes else {
            return Vec::new();
        };
        if passes.tree != *tree || passes.sandbox != self.run.settings.sandbox.kind {
            return Vec::new();
        }
        let checks = self.gate_checks();
        let mut runs = passes.runs.clone();
        runs.retain(|(passed, _, at)| {
            let same = |check: &Check| check.name == passed.name && check.dir == passed.dir;
            self.updated_at - at < RECALL_MS && checks.iter().any(same)
        });
        runs
    }

    /// Ends the trials, and remembers their passes if the tree stayed as it was.
    pub(in crate::machine) fn close_gate(&mut self) {
        let Gate::Running(trials) = std::mem::take(&mut self.timeline.gate) else {
            return;
        };
        let tree = trials.survey.tree;
        if self.timeline.tree() != Some(&tree) {
            return;
        }
        let earlier = self.passes_on(&tree);
        let mut runs = Vec::new();
        for ((name, command, trial), run) in trials.results {
            let check = trials.checks.iter().find(|check| check.name == name);
            let (Some(check), Trial::Current, CheckStatus::Pass) = (check, trial, run.status)
            else {
                continue;
            };
            // Using a pass again does not make it younger.
            let recalled = earlier
                .iter()
                .find(|(_, known, _)| Arc::ptr_eq(known, &run));
            let at = recalled.map_or(self.updated_at, |(.., at)| *at);
            runs.push((
                Check {
                    command,
                    ..check.clone()
                },
                run,
                at,
            ));
        }
        let sandbox = self.run.settings.sandbox.kind;
        self.passes = Some(Passes {
            tree,
            sandbox,
            runs,
        });
    }

    /// `None` once the worktree is set up, or if it need not be.
    pub(in crate::machine) fn set_up(&self, tree: &TreeId) -> Option<Effect> {
        let setup = self.run.settings.verify.setup.as_ref()?;
        if self.run.place.in_place() || self.is_child() {
            return None;
        }
        let order = || TrialOrder {
            check: Check {
                name: "setup".into(),
                kind: CheckKind::Build,
                command: setup.command.clone(),
                fallback: None,
                dir: setup.dir.clone(),
                detected: false,
                trusted: setup.trusted,
            },
            trial: Trial::Setup,
            tree: tree.clone(),
        };
        match &self.setup {
            Setup::Due => Some(match self.checkpoint_due() {
                Some(look) => Effect::Checkpoint(look),
                None => Effect::PlanTrial(order()),
            }),
            Setup::Started(decision) => Some(Effect::RunTrial(order(), decision.clone())),
            Setup::Passed if self.is_setting_up() => self.checkpoint_due().map(Effect::Checkpoint),
            Setup::Passed => None,
            Setup::Failed(evidence) => Some(self.end(Ending::Failed {
                reason: "setup".into(),
                message: format!("the set-up command `{}` failed: {evidence}", setup.command),
            })),
        }
    }
}
