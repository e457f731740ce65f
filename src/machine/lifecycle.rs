//! What it does to a run to be forked, started, ended, orphaned by a crash, or imported.

use std::sync::Arc;

use super::gate::{Gate, SetupStage};
use super::hook_progress::Round;
use super::illegal::require;
use super::open_call::Stage;
use super::{Illegal, State};
use crate::domain::*;

impl State {
    /// Starts from another run's messages, and from its starting tree and its tree at that step.
    pub(super) fn take_fork(
        &mut self,
        messages: &[Arc<Message>],
        trees: Option<&(TreeId, TreeId)>,
    ) -> Result<(), Illegal> {
        require(
            self.spent.steps == 0,
            "a fork comes before the run's own steps",
        )?;
        self.timeline = Default::default();
        for message in messages {
            self.timeline.push((**message).clone());
        }
        if let Some((base, tree)) = trees {
            let step = self.timeline.step;
            self.timeline.save_tree(base, Cause::Run, step);
            self.timeline.save_tree(tree, Cause::Run, step);
        }
        Ok(())
    }

    pub(super) fn take_start(&mut self) -> Result<(), Illegal> {
        require(self.pending.is_none(), "files are on the move")?;
        require(
            self.disposal.is_none(),
            "the run's changes were applied or discarded",
        )?;
        if !self.is_conversation() || self.ending.is_none() {
            self.jobs.retain(|id, _| self.terminals.contains(id));
        }
        // A person may have mended what made a check fail. In a conversation they say so with
        // /verify.
        if !self.is_conversation() {
            self.memory.forget_all_but_passed_baselines();
        }
        self.away = false;
        self.hooks.cut_short();
        self.batch.go_stale();
        match self.ending.take() {
            Some(Ending::Stopped { .. }) => self.streaks = Default::default(),
            // The first model's quota may be back, too.
            Some(Ending::WaitingQuota { .. }) => self.use_model(0),
            Some(Ending::Failed { .. }) => self.failure = None,
            Some(Ending::Finished { .. } | Ending::Unverified { .. }) => {
                self.timeline.gate = Gate::Idle;
            }
            _ => {}
        }
        Ok(())
    }

    /// The process that drove the run is gone, and its background jobs with it, apart from those
    /// on a terminal.
    pub(super) fn lose_process(&mut self) {
        self.let_go();
        self.jobs.retain(|id, _| self.terminals.contains(id));
    }

    pub(super) fn take_ending(&mut self, ending: &Ending) -> Result<(), Illegal> {
        if let Ending::Finished { tree } = ending {
            let report = self.timeline.current_report();
            let verdict = report.map(|report| self.verdict(report));
            let proven = verdict == Some(Ok(tree.clone())) && self.ledger.watch.is_none();
            require(proven, "only a pass on the current tree finishes a run")?;
        }
        // However the wait ends, the next step is to try again.
        if matches!(ending, Ending::WaitingQuota { .. }) {
            self.failure = None;
        }
        self.let_go();
        self.leave_question_to_a_person();
        // Background processes end with the run, but a conversation's outlast its turns.
        if !self.is_conversation() {
            self.jobs.clear();
        }
        self.hooks.forget(&[Round::End]);
        self.hooks.end_is_news =
            self.phase.is_working() && !matches!(ending, Ending::Interrupted | Ending::Cancelled);
        self.timeline.verify_requested = false;
        self.ending = Some(ending.clone());
        Ok(())
    }

    /// No process goes on with whatever is in flight.
    fn let_go(&mut self) {
        self.away = true;
        self.memory.forget_all_but_baselines();
        self.memory.has_planned_baselines = false;
        self.ledger.mark_late();
        self.hooks.cut_short();
        for open in &mut self.calls {
            open.orphaned = true;
        }
        if matches!(self.timeline.gate, Gate::Running(_)) {
            self.timeline.gate = Gate::Idle;
        }
        if self.setup != SetupStage::Passed {
            self.setup = SetupStage::Due;
        }
    }

    /// The run was imported from a file. Whatever was decided or proven elsewhere is void.
    pub(super) fn take_import(&mut self, place: &Place, settings: &Settings) {
        if self.run.place.in_place() {
            // The run gets a worktree here, where the user's edits would be delivered with its own.
            for point in &mut self.timeline.checkpoints {
                if point.cause != Cause::Run {
                    point.cause = Cause::Revealed;
                }
            }
        }
        self.run.place = place.clone();
        self.run.settings = settings.clone();
        self.run.kind = RunKind::Task;
        self.run.batch = None;
        for check in &mut self.checks {
            check.trusted = false;
        }
        self.lose_process();
        self.jobs.clear();
        self.void_open_calls();
        self.hooks.forget(&[Round::BeforeCall, Round::Finish]);
        self.use_model(0);
        self.setup = SetupStage::Due;
        self.planning = None;
        self.pending = None;
        self.disposal = None;
        self.operations.clear();
        self.tip = None;
        self.ledger = Default::default();
        self.unclear.clear();
        self.timeline.displaced.clear();
        self.void_check_results();
        if self.ending != Some(Ending::Cancelled) {
            self.ending = Some(Ending::Interrupted);
        }
    }

    /// No decision from another machine holds, and no call from there can be recovered.
    fn void_open_calls(&mut self) {
        self.reconsider(|stage| matches!(stage, Stage::Asking(_) | Stage::Allowed(_)));
        if let Some(way_back) = &mut self.detours.way_back {
            for open in &mut way_back.calls {
                open.approved = None;
            }
        }
        for open in &mut self.calls {
            open.approved = None;
            open.stage = match std::mem::replace(&mut open.stage, Stage::New) {
                Stage::Started(..) => Stage::Done(ToolResult::error(
                    "The run moved to another machine during this call; its outcome is unknown.",
                )),
                Stage::Ran(_, result) | Stage::Done(result) => Stage::Done(result),
                Stage::New | Stage::Asking(_) | Stage::Allowed(_) => Stage::New,
            };
        }
        self.deliver_results();
    }

    /// Only checks that ran on this machine count on it.
    fn void_check_results(&mut self) {
        self.memory = Default::default();
        self.installs.clear();
        self.timeline.waived.clear();
        self.timeline.report = None;
        self.timeline.gate = Gate::Idle;
        self.timeline.test_changes_accepted = false;
    }
}
