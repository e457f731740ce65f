//! The one door through which a run's state changes.

use super::{Disposal, Stage, State, phases};
use crate::context;
use crate::domain::*;

/// An event that cannot follow the ones before it.
#[derive(Debug, PartialEq)]
pub struct Illegal(pub String);

impl std::fmt::Display for Illegal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "illegal transition: {}", self.0)
    }
}

impl std::error::Error for Illegal {}

pub(super) fn require(holds: bool, rule: &str) -> Result<(), Illegal> {
    if holds {
        Ok(())
    } else {
        Err(Illegal(rule.to_owned()))
    }
}

impl State {
    /// After an error the state is spoilt: drop it, and store nothing.
    #[expect(clippy::disallowed_methods)]
    pub fn apply(&mut self, entry: &Entry) -> Result<(), Illegal> {
        require(
            entry.seq == self.seq + 1,
            "entries must be numbered without gaps",
        )?;
        let from = self.phase;
        // These follow a wait, or a time in which no process held the run.
        let idle = matches!(
            entry.event,
            Event::Waited
                | Event::AskAnswered { .. }
                | Event::Started
                | Event::SettingsChanged { .. }
                | Event::MessageSent { .. }
                | Event::Imported { .. }
                | Event::Relocated { .. }
                | Event::MoveStarted { .. }
                | Event::Told { .. }
        );
        if from.is_working() && !idle {
            self.spent.work_ms += entry.at.saturating_sub(self.updated_at).max(0);
        }
        (self.seq, self.updated_at) = (entry.seq, entry.at);
        self.just_looked =
            matches!(entry.event, Event::Checkpointed { .. }) && self.checkpoint_due().is_none();
        self.checking = match entry.event {
            Event::CheckStarted {
                trial: Trial::Current,
                ..
            } => true,
            Event::Checkpointed { .. }
            | Event::GateClosed { .. }
            | Event::ToolFinished { .. }
            | Event::Imported { .. } => false,
            _ => self.checking,
        };
        self.change(&entry.event)?;
        if self.calls.is_empty() {
            std::mem::take(&mut self.queued)
                .into_iter()
                .for_each(|m| self.timeline.push(m));
        }
        self.phase = self.derive_phase(from == Phase::Queued && entry.event != Event::Started);
        // Undoing a rollback brings back an outcome that was legal when it was reached.
        if phases::is_legal(from, self.phase) || entry.event == Event::MoveFinished {
            return Ok(());
        }
        Err(Illegal(format!(
            "from {from} to {} at entry {}",
            self.phase, entry.seq
        )))
    }

    fn derive_phase(&self, unstarted: bool) -> Phase {
        match &self.ending {
            Some(ending) => ending.phase(),
            None if unstarted => Phase::Queued,
            None if self.prompt.is_none() => Phase::Preparing,
            None if !self.calls.is_empty() => Phase::Acting,
            None if self.timeline.claim().is_some() || self.timeline.verify_requested => {
                Phase::Verifying
            }
            None => Phase::Thinking,
        }
    }

    #[expect(clippy::disallowed_methods, clippy::too_many_lines)]
    fn change(&mut self, event: &Event) -> Result<(), Illegal> {
        match event {
            Event::RunCreated { .. } => return require(false, "a run is created once"),
            Event::Forked {
                messages, trees, ..
            } => {
                require(
                    self.spent.steps == 0,
                    "a fork comes before the run's own steps",
                )?;
                self.timeline = Default::default();
                messages
                    .iter()
                    .for_each(|message| self.timeline.push((**message).clone()));
                for tree in trees.iter().flat_map(|(base, tree)| [base, tree]) {
                    self.timeline.save(tree, self.timeline.step, false);
                }
            }
            Event::Imported { place, settings } => self.arrive(place, settings),
            Event::Relocated { place } => self.run.place = place.clone(),
            Event::SettingsChanged { settings } => {
                if settings.models != self.run.settings.models {
                    self.use_model(0);
                }
                if settings.permissions != self.run.settings.permissions {
                    self.reconsider(|stage| matches!(stage, Stage::Asking(_)));
                }
                self.run.settings = (**settings).clone();
            }
            Event::ModeChanged { mode } => {
                self.run.settings.permissions.mode = *mode;
                self.reconsider(|stage| matches!(stage, Stage::Asking(_) | Stage::Allowed(_)));
            }
            Event::Started => self.start()?,
            Event::Prepared { prompt, checks } => {
                require(
                    self.prompt.is_none(),
                    "a run's prompt and checks are fixed once",
                )?;
                self.gauge.prompt_bytes = prompt.bytes();
                self.prompt = Some(prompt.clone().into());
                self.checks.clone_from(checks);
            }
            Event::MessageSent { text, images } => {
                self.queued
                    .extend(self.asides.drain(..).map(|text| Message::Notice { text }));
                self.queued.push(Message::User {
                    text: text.clone(),
                    images: images.clone(),
                });
                self.sent_back.clear();
                (self.streaks, self.objections) = (Default::default(), 0);
                if self.is_conversation() {
                    self.spent_before_turn = self.spent;
                }
                // A person who stopped the agent and says something else does not want the rest.
                if self.is_conversation() && self.ending.is_some() {
                    self.drop_calls("Not run: the user interrupted.");
                }
            }
            Event::Told { text } if self.ending.is_some() => self.asides.push(text.clone()),
            Event::Told { text } => self.queued.push(Message::Notice { text: text.clone() }),
            Event::VerifyRequested => {
                require(self.calls.is_empty(), "the gate waits for open calls")?;
                (self.timeline.verify_requested, self.timeline.judged) = (true, false);
            }
            Event::HookStarted { event, command } => {
                self.hook_in_flight = Some((*event, command.clone()));
            }
            Event::HooksFinished { event, output } => self.take_hooks(*event, output.as_deref()),
            Event::LimitsLearned { limits } => {
                self.run
                    .settings
                    .models
                    .get_mut(self.model_index)
                    .into_iter()
                    .for_each(|model| model.limits = *limits);
            }
            Event::Noted { text } => self.notes.push(text.clone()),
            Event::ModelReplied {
                reply,
                usage,
                cost_usd,
            } => {
                require(self.phase == Phase::Thinking, "a reply needs a request")?;
                self.take_reply(reply, *usage, *cost_usd);
            }
            Event::ModelFailed { error } => {
                require(
                    self.phase == Phase::Thinking,
                    "a failed request needs a request",
                )?;
                self.take_failure(error);
            }
            Event::ModelSwitched { .. } => self.use_model(self.model_index + 1),
            Event::Waited => self
                .failure
                .iter_mut()
                .for_each(|failure| failure.handled = true),
            Event::Compacted {
                compaction,
                usage,
                cost_usd,
            } => {
                self.spent.pay(*usage, *cost_usd);
                self.timeline.compact(compaction.clone());
                self.epoch += 1;
                self.failure = None;
            }
            Event::ToolRejected { call, .. }
            | Event::ToolDecided { call, .. }
            | Event::AskAnswered { call, .. }
            | Event::ToolStarted { call, .. }
            | Event::ToolReset { call }
            | Event::ToolFinished { call, .. } => self.advance_call(call, event)?,
            Event::Checkpointed { tree } => self.take_checkpoint(tree),
            Event::ByproductsFound { paths } => self.byproducts.extend_from_slice(paths),
            Event::CheckStarted { decision, .. } => {
                require(
                    decision.decision == Verdict::Allow,
                    "a check needs permission",
                )?;
            }
            Event::CheckFinished { trial, status, .. } => {
                self.set_up |= *trial == Trial::Setup && *status == CheckStatus::Pass;
            }
            Event::GateClosed { report } => {
                require(
                    self.timeline.tree() == Some(&report.tree),
                    "the gate judges the files",
                )?;
                let differs = self.timeline.base() != Some(&report.tree);
                require(differs || !report.changed, "the starting tree is no change")?;
                self.timeline.report = Some(report.clone());
                self.timeline.judged = true;
            }
            Event::SentBack { reason } => {
                let report = self.timeline.report.as_ref();
                let report = report.ok_or(Illegal("evidence needs a report".into()))?;
                self.sent_back.push((*reason, report.tree.clone()));
                self.queued.push(Message::Notice {
                    text: context::send_back(*reason, report),
                });
            }
            Event::ChangesListed {
                files,
                not_on_branch,
            } => self.changes = (files.clone(), not_on_branch.clone()),
            Event::TestChangesAccepted => self.timeline.test_changes_accepted = true,
            Event::Ended { ending } => {
                if let Ending::Finished { tree } = ending {
                    let verdict = self.timeline.current_report().map(|r| self.verdict(r));
                    let proven = verdict == Some(Ok(tree.clone())) && self.unsaved.is_none();
                    require(proven, "only a pass on the current tree finishes a run")?;
                }
                // However the wait ends, the next step is to try again.
                self.failure
                    .take_if(|_| matches!(ending, Ending::WaitingQuota { .. }));
                self.timeline.verify_requested = false;
                self.ending = Some(ending.clone());
            }
            Event::MoveStarted { plan } => self.pending_move = Some(plan.clone()),
            Event::MoveAbandoned => self.pending_move = None,
            Event::MoveFinished => self.finish_move()?,
            Event::Discarded => self.disposal = Some(Disposal::Discarded),
        }
        Ok(())
    }

    fn start(&mut self) -> Result<(), Illegal> {
        require(self.pending_move.is_none(), "files are on the move")?;
        require(
            self.disposal.is_none(),
            "the run's changes were applied or discarded",
        )?;
        if !self.is_conversation() || self.ending.is_none() {
            self.jobs.clear();
        }
        match self.ending.take() {
            Some(Ending::Stopped { .. }) => self.streaks = Default::default(),
            // The first model's quota may be back, too.
            Some(Ending::WaitingQuota { .. }) => self.use_model(0),
            Some(Ending::Failed { .. }) => self.failure = None,
            Some(Ending::Finished { .. } | Ending::Unverified { .. }) => {
                self.timeline.judged = false;
            }
            _ => {}
        }
        Ok(())
    }

    #[expect(clippy::disallowed_methods)]
    fn arrive(&mut self, place: &Place, settings: &Settings) {
        (self.run.place, self.run.settings) = (place.clone(), settings.clone());
        self.checks
            .iter_mut()
            .for_each(|check| check.trusted = false);
        for open in self
            .calls
            .iter_mut()
            .filter(|open| matches!(open.stage, Stage::Started(..)))
        {
            open.stage = Stage::Done(ToolResult::error(
                "The run moved to another machine during this call; its outcome is unknown.",
            ));
        }
        self.reconsider(|stage| !matches!(stage, Stage::Done(_)));
        self.deliver_results();
        self.use_model(0);
        (self.run.kind, self.run.batch) = (RunKind::Task, None);
        (self.set_up, self.pending_move, self.disposal) = (false, None, None);
        // Only checks that ran here count here.
        (self.timeline.report, self.timeline.test_changes_accepted) = (None, false);
        self.ending = self
            .ending
            .take()
            .filter(|ending| *ending == Ending::Cancelled)
            .or(Some(Ending::Interrupted));
        self.before_rollbacks.clear();
        self.byproducts.clear();
    }

    #[expect(clippy::disallowed_methods)]
    fn reconsider(&mut self, void: impl Fn(&Stage) -> bool) {
        let open = self.calls.iter_mut().filter(|open| void(&open.stage));
        open.for_each(|open| open.stage = Stage::New);
    }

    fn take_hooks(&mut self, point: HookPoint, output: Option<&str>) {
        self.hook_in_flight = None;
        self.start_hooks_ran = true;
        self.timeline.hooks_consulted = point == HookPoint::PreFinish;
        self.objections += u32::from(point == HookPoint::PreFinish && output.is_some());
        match output {
            Some(text) if self.objections > super::next::OBJECTIONS_MAX => {
                self.notes.push(text.to_owned());
            }
            Some(text) => self.queued.push(Message::Notice {
                text: text.to_owned(),
            }),
            None => {}
        }
        if self.keeps_checkpoints() {
            self.unsaved = Some((Scope::Everything, self.timeline.step));
        }
    }

    fn take_checkpoint(&mut self, tree: &TreeId) {
        let (step, outside) = match self.unsaved.take() {
            Some((_, step)) => (step, false),
            // In a worktree at work, only the run's own jobs and checks change files.
            None => (
                self.timeline.step,
                self.run.place.in_place() || !self.phase.is_working(),
            ),
        };
        let first = self.timeline.tree().is_none();
        if self.timeline.save(tree, step, outside && !first) {
            self.streaks.files_changed();
            if self.phase == Phase::Finished {
                self.ending = Some(Ending::Interrupted);
            }
        }
    }

    fn finish_move(&mut self) -> Result<(), Illegal> {
        let plan = self
            .pending_move
            .take()
            .ok_or(Illegal("no move was started".into()))?;
        let (timeline, ending) = match plan.goal {
            Goal::Apply => {
                self.disposal = Some(Disposal::Applied);
                return Ok(());
            }
            Goal::Rollback { step } => {
                require(step <= self.timeline.step, "a rollback goes back")?;
                // Every call needs a result, also in a timeline that may be brought back.
                self.drop_calls("Not run: the run was rolled back.");
                let rewound = self.timeline.rewound(step, &plan.to);
                let ending = self
                    .ending
                    .clone()
                    .filter(|end| *end != Ending::WaitingApproval);
                self.before_rollbacks
                    .push((self.timeline.clone(), ending, plan.to.clone()));
                self.rollbacks += 1;
                (rewound, None)
            }
            Goal::UndoRollback => {
                let before = self.before_rollbacks.pop();
                let (mut timeline, ending, _) = before.ok_or(Illegal("nothing to undo".into()))?;
                let edited = timeline.save(&plan.to, timeline.step, true);
                self.calls.clear();
                (timeline, ending.filter(|_| !edited))
            }
        };
        self.timeline = timeline;
        if self.phase != Phase::Cancelled {
            self.ending = ending.or(Some(Ending::Interrupted));
        }
        self.seen.clear();
        self.asides.clear();
        self.sent_back.clear();
        (self.streaks, self.unsaved, self.failure) = (Default::default(), None, None);
        self.epoch += 1;
        Ok(())
    }
}
