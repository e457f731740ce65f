//! The effects of the gate: a survey of the change, and one check on one tree.

mod background;
mod recall;
mod reports;
mod trial;
mod uses;

use std::collections::BTreeSet;

use anyhow::{Context, Result};

pub use recall::{known_failures, remember_failures};

use super::{Commands, Judge, SharedContext};
use crate::domain::*;
use crate::ecosystem;
use crate::engine::Frontend;
use crate::machine::{self, State, TrialOrder};
use crate::policy::AccessRequest;
use crate::workspace::{Surroundings, Workspace, freshen};
use background::BackgroundBaselines;
use trial::{CheckCopy, WorkspaceActivity};

/// Runs the checks of one run: in its workspace, in a copy, or in the background.
#[derive(Default)]
pub struct Checks {
    /// What lies beside the checkpointed files, such as dependencies, as of the latest survey.
    around: Surroundings,
    activity: WorkspaceActivity,
    /// `None` before its first use, and while the background has it.
    copy: Option<CheckCopy>,
    background: BackgroundBaselines,
}

impl Checks {
    /// `GateOpened`, unless the run's files have to be looked at again first.
    pub fn survey(
        &mut self,
        shared: &SharedContext,
        workspace: &Workspace,
        state: &State,
        checked: Option<&TreeId>,
    ) -> Result<Event> {
        let mut taken = state.ledger.byproducts.clone();
        taken.retain(|path| workspace.has_taken_over(path, &state.ledger));
        if !taken.is_empty() && checked.is_none() {
            return Ok(Event::ByproductsTaken { paths: taken });
        }
        let trees = &workspace.objects;
        let own = state
            .own_changes(trees)?
            .context("the run has no checkpoint")?;
        let base = state.base_to_judge(trees, &own)?;
        let mut survey = machine::survey(trees, &base, &own.tree, checked)?;
        // A file that was changed and changed back may have been built in between.
        let mut touched = BTreeSet::new();
        for pair in state.timeline.checkpoints.windows(2) {
            if pair[1].cause == Cause::Run {
                let changes = trees.changes(&pair[0].tree, &pair[1].tree)?;
                touched.extend(changes.into_iter().map(|change| change.path));
            }
        }
        let around = workspace.surroundings(
            &state.ledger,
            &state.installs,
            state.timeline.users_versions(),
        );
        self.take_stock(shared, around, &mut survey)?;
        self.activity.touched.extend(touched);
        self.activity.has_jobs = !state.jobs.is_empty();
        if state.is_conversation() {
            let judged = match &state.timeline.report {
                Some(report) => &report.tree,
                None => &base,
            };
            let news = trees.changes(judged, &own.tree)?;
            survey.only_prose =
                !news.is_empty() && news.iter().all(|change| is_prose(&change.path));
            survey.durations_ms = recall::durations(shared, &state.gate_checks())?;
        }
        Ok(Event::GateOpened { survey })
    }

    /// Completes a survey of the trees with what lies beside them.
    pub fn take_stock(
        &mut self,
        shared: &SharedContext,
        mut around: Surroundings,
        survey: &mut Survey,
    ) -> Result<()> {
        if survey
            .files
            .iter()
            .any(|path| ecosystem::is_build_file(path))
        {
            around.leftovers.append(&mut around.configured);
        }
        survey.strays = around.strays();
        survey.known_failures = known_failures(shared)?;
        self.around = around;
        self.activity = WorkspaceActivity {
            touched: survey.files.iter().cloned().collect(),
            has_jobs: false,
        };
        Ok(())
    }

    /// Plans the checks on the files as they were before the change. A result that another run has
    /// stored is reused, and the rest are left to the background.
    pub fn plan_baselines(
        &mut self,
        judge: &mut Judge,
        mut around: Surroundings,
        orders: Vec<TrialOrder>,
    ) -> Result<Vec<Event>> {
        let shared = judge.shared;
        self.stop();
        // The model may be changing the worktree's dependencies while we copy them.
        let are_the_users = around.installs == 0 && shared.run.settings.verify.setup.is_none();
        if are_the_users && let Some(originals) = &around.originals {
            around.own.retain(|path| originals.join(path).exists());
            around.source.clone_from(originals);
        }
        let mut events = Vec::new();
        let mut allowed = Vec::new();
        // A check that has a result makes its fallback, which comes next, needless.
        let mut needless = None;
        for order in orders {
            if needless.take().as_ref() == Some(&order.check.command) {
                continue;
            }
            if let Some(event) = recall::shared_result(shared, &around, &order)? {
                needless = order.check.fallback;
                events.push(event);
            } else if let Some(decision) = permission_with_builds(judge, &order)? {
                allowed.push((order, decision));
            }
        }
        let checks = allowed
            .iter()
            .map(|(order, decision)| (order.check.command.clone(), decision.clone()));
        events.push(Event::BaselinesStarted {
            checks: checks.collect(),
        });
        self.background.plan(allowed, around);
        Ok(events)
    }

    /// Starts the baselines that were planned, now that their permission is on record.
    pub fn go_on(&mut self, shared: &SharedContext) {
        self.background.start(shared, &mut self.copy);
    }

    /// The baselines that have ended since the last call.
    pub fn take_results(&mut self) -> Vec<Event> {
        self.background.take_results()
    }

    /// Ends the work in the background.
    pub fn stop(&mut self) {
        if let Some(copy) = self.background.stop() {
            self.copy = Some(copy);
        }
    }

    /// Whether the background has to be waited for before this trial can be planned.
    pub fn must_wait(&self, order: &TrialOrder) -> bool {
        !order.trial.is_in_workspace() && self.background.is_busy()
    }

    pub fn wait(
        &mut self,
        shared: &SharedContext,
        progress: &mut dyn Frontend,
    ) -> Result<Vec<Event>> {
        self.go_on(shared);
        Ok(self.background.wait(shared, progress)?)
    }

    /// Reuses a stored result of the trial, or else decides whether it may run.
    pub fn plan_trial(&self, judge: &mut Judge, order: &TrialOrder) -> Result<Event> {
        match recall::shared_result(judge.shared, &self.around, order)? {
            Some(event) => Ok(event),
            None => Ok(order.decided(permission(judge, order)?)),
        }
    }

    pub fn run_trial(
        &mut self,
        shared: &SharedContext,
        commands: &mut Commands,
        workspace: &Workspace,
        (order, decision): (&TrialOrder, &Decision),
        progress: &mut dyn Frontend,
    ) -> Result<Event> {
        self.go_on(shared);
        let mut runner = trial::CheckRunner {
            shared,
            commands,
            order,
            decision,
            progress,
        };
        let run = if order.trial.is_in_workspace() {
            // Builds have to look at each changed file again, and so show that they use it.
            for path in std::mem::take(&mut self.activity.touched) {
                freshen(&shared.run.place.workdir.join(path));
            }
            runner.in_workspace(&self.activity, &self.around)?
        } else {
            self.stop();
            let copy = self.copy.get_or_insert_with(|| CheckCopy::new(shared));
            runner.in_copy(copy, &workspace.objects, &self.around)?
        };
        recall::learn(shared, &self.around, order, &run)?;
        Ok(order.finished(run))
    }
}

/// The decision that lets a check run. `None` unless each of the builds before it may run too.
fn permission_with_builds(judge: &mut Judge, order: &TrialOrder) -> Result<Option<Decision>> {
    let mut last = None;
    for check in order.after.iter().chain([&order.check]) {
        let own = TrialOrder::new(check, order.trial, &order.tree);
        let Event::CheckStarted { decision, .. } = own.decided(permission(judge, &own)?) else {
            return Ok(None);
        };
        last = Some(decision);
    }
    Ok(last)
}

/// What the permission table says to the check's command.
fn permission(judge: &mut Judge, order: &TrialOrder) -> Result<Decision> {
    let shared = judge.shared;
    // The mode limits the model. The checks are ours to run.
    let permissions = Permissions {
        mode: Mode::WorkspaceWrite,
        on_ask: OnAsk::Park,
        ..shared.run.settings.permissions.clone()
    };
    let place = Place {
        subdir: order.check.dir.clone(),
        ..shared.run.place.clone()
    };
    let request = AccessRequest::Shell {
        command: trial::command_in(shared, &order.check.command, &place.workdir),
        // A set-up command is there to install things.
        network: order.trial == Trial::Setup && order.check.trusted,
        hosts: Vec::new(),
    };
    judge.decide(&permissions, &place, crate::policy::SHELL, &request)
}
