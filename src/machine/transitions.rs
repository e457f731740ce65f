//! The one door through which a run's state changes.

use super::gate::{Gate, Setup};
use super::hooks::Round;
use super::ownership::Actor;
use super::{BatchBudget, Stage, State, phases};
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

/// Whether the event follows a wait, or a time in which no process held the run.
fn follows_idle_time(event: &Event) -> bool {
    matches!(
        event,
        Event::Waited
            | Event::AskAnswered { .. }
            | Event::Started
            | Event::Recovered
            | Event::SettingsChanged { .. }
            | Event::MessageSent { .. }
            | Event::Imported { .. }
            | Event::Relocated { .. }
            | Event::MoveStarted { .. }
            | Event::Told { .. }
    )
}

impl State {
    /// After an error the state is spoilt: drop it, and store nothing.
    pub fn apply(&mut self, entry: &Entry) -> Result<(), Illegal> {
        require(
            entry.seq == self.seq + 1,
            "entries must be numbered without gaps",
        )?;
        let from = self.phase;
        let event = &entry.event;
        if from.is_working() && !follows_idle_time(event) {
            self.spent.work_ms += entry.at.saturating_sub(self.updated_at).max(0);
        }
        self.seq = entry.seq;
        self.updated_at = entry.at;
        if !matches!(event, Event::Noted { .. } | Event::CheckoutShared) {
            self.just_looked =
                matches!(event, Event::Checkpointed { .. }) && self.checkpoint_due().is_none();
        }
        if !matches!(
            event,
            Event::HookStarted { .. } | Event::HookFinished { .. } | Event::Noted { .. }
        ) {
            self.hooks.end_is_news = false;
        }
        self.change(event)?;
        if self.calls.is_empty() {
            for message in std::mem::take(&mut self.queued) {
                self.timeline.push(message);
            }
        }
        self.phase = self.derive_phase(from == Phase::Queued && *event != Event::Started);
        // An undo brings back an outcome that was legal when it was reached.
        if phases::is_legal(from, self.phase) || *event == Event::MoveFinished {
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

    #[expect(clippy::too_many_lines, reason = "one arm for each event")]
    fn change(&mut self, event: &Event) -> Result<(), Illegal> {
        match event {
            Event::RunCreated { .. } => return require(false, "a run is created once"),
            Event::Forked {
                messages, trees, ..
            } => self.take_past(messages, trees.as_ref())?,
            Event::Imported { place, settings } => self.arrive(place, settings),
            Event::Relocated { place } => self.run.place = place.clone(),
            Event::SettingsChanged { settings } => self.take_settings(settings),
            Event::ModeChanged { mode } => self.take_mode(*mode),
            Event::PlanRequested { then } => {
                self.take_mode(Mode::ReadOnly);
                self.planning = Some(*then);
                self.tell(context::plan_notice(*then));
            }
            Event::Started => self.take_start()?,
            Event::Recovered => self.lose_owner(),
            Event::BatchTallied { tokens, cost_usd } => {
                self.batch = BatchBudget::Tallied {
                    tokens: *tokens,
                    cost_usd: *cost_usd,
                };
            }
            Event::BatchLeft => self.batch = BatchBudget::Left,
            Event::Prepared { prompt, checks } => {
                require(
                    self.prompt.is_none(),
                    "a run's prompt and checks are fixed once",
                )?;
                self.gauge.prompt_bytes = prompt.bytes();
                self.prompt = Some(prompt.clone().into());
                self.checks.clone_from(checks);
            }
            Event::MessageSent { text, images } => self.take_message(text, images),
            Event::Told { text } => self.tell(text.clone()),
            Event::VerifyRequested => {
                require(self.calls.is_empty(), "the gate waits for open calls")?;
                self.timeline.verify_requested = true;
                self.timeline.gate = Gate::Idle;
            }
            Event::HookStarted { event, command } => {
                self.hooks.start(*event, command);
                if *event != HookPoint::RunEnd {
                    self.watch(Actor::Run, Scope::Everything);
                }
            }
            Event::HookFinished {
                event,
                passed,
                said,
            } => {
                self.hooks.finish(*event, *passed, said);
                if *event != HookPoint::RunEnd {
                    self.ledger.pause(self.updated_at);
                } else if !passed {
                    self.notes.push(said.clone());
                }
            }
            Event::HooksFinished { event, output } => self.take_hooks(*event, output.as_deref()),
            Event::LimitsLearned { limits } => {
                if let Some(model) = self.run.settings.models.get_mut(self.model_index) {
                    model.limits = *limits;
                }
            }
            Event::Noted { text } => self.notes.push(text.clone()),
            Event::ModelReplied {
                reply,
                usage,
                cost_usd,
            } => {
                require(self.phase == Phase::Thinking, "a reply needs a request")?;
                self.hooks.forget(&[Round::Finish]);
                self.ledger.seal();
                self.batch.go_stale();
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
            Event::Waited => {
                if let Some(failure) = &mut self.failure {
                    failure.handled = true;
                }
            }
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
            | Event::ToolRan { call, .. }
            | Event::ToolFinished { call, .. } => self.advance_call(call, event)?,
            Event::Checkpointed {
                tree,
                layers,
                displaced,
                unclear,
            } => {
                self.take_checkpoint(tree, layers, displaced)?;
                self.unclear.extend_from_slice(unclear);
            }
            Event::CheckpointsDropped => {
                self.timeline.drop_checkpoints();
                self.operations.clear();
                self.unclear.clear();
                self.ledger = Default::default();
            }
            Event::ChildFollowed {
                child,
                until,
                spells,
            } => {
                self.followed.insert(child.clone(), *until);
                self.ledger.adopt(spells);
            }
            Event::CopiesFound { files } => self.timeline.copies.extend_from_slice(files),
            Event::CheckoutShared => self.ledger.is_shared = true,
            Event::ByproductsFound { paths } => self.ledger.byproducts.extend_from_slice(paths),
            Event::ByproductsTaken { paths } => {
                self.ledger.byproducts.retain(|path| !paths.contains(path));
                self.watch(Actor::Run, Scope::Everything);
                self.ledger.confirm(paths.iter().cloned());
                self.ledger.seal();
            }
            Event::BaselinesStarted { checks } => {
                let are_allowed = checks
                    .iter()
                    .all(|(_, decision)| decision.decision == Verdict::Allow);
                require(are_allowed, "a check needs permission")?;
                self.memory.has_planned_baselines = true;
            }
            Event::CheckStarted {
                decision, trial, ..
            } => {
                require(
                    decision.decision == Verdict::Allow,
                    "a check needs permission",
                )?;
                let actor = if *trial == Trial::Setup {
                    Actor::Setup
                } else {
                    Actor::Check
                };
                self.watch(actor, Scope::Everything);
                self.take_gate_event(event);
            }
            Event::CheckFinished { .. } => {
                self.ledger.pause(self.updated_at);
                self.take_gate_event(event);
            }
            Event::GateOpened { .. } | Event::CheckSettled { .. } | Event::TestsRead { .. } => {
                self.take_gate_event(event);
            }
            Event::GateClosed { report } => self.take_report(report)?,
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
                tip,
            } => {
                self.listed = self.timeline.tree().cloned();
                self.diff.clone_from(files);
                self.not_on_branch.clone_from(not_on_branch);
                self.tip = tip.clone().or(self.tip.take());
            }
            Event::TestChangesAccepted => self.timeline.test_changes_accepted = true,
            Event::GapsAccepted => {
                let report = self.timeline.report.as_mut();
                let report = report.ok_or(Illegal("there is no report to accept".into()))?;
                report.accept();
                self.timeline.waived.clone_from(&report.not_covered);
            }
            Event::Ended { ending } => self.take_ending(ending)?,
            Event::MoveStarted { plan } => self.start_move(plan)?,
            Event::MoveResumed { files } => self.resume_move(files)?,
            Event::Committed { commit } => self.commit = Some(commit.clone()),
            Event::MoveAbandoned => self.abandon_move(),
            Event::MoveFinished => self.finish_move()?,
            Event::Discarded => self.take_discard(),
        }
        Ok(())
    }

    fn take_past(
        &mut self,
        messages: &[std::sync::Arc<Message>],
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
        for tree in trees.iter().flat_map(|(base, tree)| [base, tree]) {
            let layer = Layer {
                tree: tree.clone(),
                cause: Cause::Run,
                modes: ModeChanges::new(),
            };
            self.timeline.save(&layer, self.timeline.step);
        }
        Ok(())
    }

    fn take_settings(&mut self, settings: &Settings) {
        if settings.models != self.run.settings.models {
            self.use_model(0);
        }
        if settings.permissions != self.run.settings.permissions {
            self.reconsider(|stage| matches!(stage, Stage::Asking(_)));
        }
        if settings.permissions.mode != Mode::ReadOnly {
            self.planning = None;
        }
        if settings.verify.checks != self.run.settings.verify.checks {
            self.timeline.added_checks.clear();
            self.timeline.kept_checks.clear();
        }
        if settings.sandbox != self.run.settings.sandbox {
            self.memory.forget_all_but_passed_baselines();
        }
        self.run.settings = settings.clone();
    }

    fn take_mode(&mut self, mode: Mode) {
        self.run.settings.permissions.mode = mode;
        self.planning = None;
        self.reconsider(|stage| matches!(stage, Stage::Asking(_) | Stage::Allowed(_)));
    }

    fn tell(&mut self, text: String) {
        if self.ending.is_some() {
            self.asides.push(text);
        } else {
            self.queued.push(Message::Notice { text });
        }
    }

    fn take_message(&mut self, text: &str, images: &[Image]) {
        self.queued
            .extend(self.asides.drain(..).map(|text| Message::Notice { text }));
        self.queued.push(Message::User {
            text: text.to_owned(),
            images: images.to_vec(),
        });
        self.sent_back.clear();
        self.streaks = Default::default();
        self.hooks.objections = 0;
        if !self.is_conversation() {
            return;
        }
        self.spent_before_turn = self.spent;
        // A person who stopped the agent and says something else does not want the rest.
        if self.ending.is_some() {
            self.drop_calls("Not run: the user interrupted.");
        }
    }

    fn take_start(&mut self) -> Result<(), Illegal> {
        require(self.pending.is_none(), "files are on the move")?;
        require(
            self.disposal.is_none(),
            "the run's changes were applied or discarded",
        )?;
        if !self.is_conversation() || self.ending.is_none() {
            self.jobs.clear();
        }
        // A person may have mended what made a check fail. In a conversation they say so with /verify.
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

    /// No process goes on with whatever is in flight.
    fn let_go(&mut self) {
        self.away = true;
        self.memory.forget_all_but_baselines();
        self.memory.has_planned_baselines = false;
        self.ledger.look_away();
        self.hooks.cut_short();
        for open in &mut self.calls {
            open.orphaned = true;
        }
        if matches!(self.timeline.gate, Gate::Running(_)) {
            self.timeline.gate = Gate::Idle;
        }
        if self.setup != Setup::Passed {
            self.setup = Setup::Due;
        }
    }

    fn lose_owner(&mut self) {
        self.let_go();
        self.jobs.clear();
    }

    fn take_ending(&mut self, ending: &Ending) -> Result<(), Illegal> {
        if let Ending::Finished { tree } = ending {
            let verdict = self
                .timeline
                .current_report()
                .map(|report| self.verdict(report));
            let proven = verdict == Some(Ok(tree.clone())) && self.ledger.watch.is_none();
            require(proven, "only a pass on the current tree finishes a run")?;
        }
        // However the wait ends, the next step is to try again.
        if matches!(ending, Ending::WaitingQuota { .. }) {
            self.failure = None;
        }
        self.let_go();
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

    fn take_report(&mut self, report: &Report) -> Result<(), Illegal> {
        require(
            self.timeline.tree() == Some(&report.tree),
            "the gate judges the files",
        )?;
        let has_moved = self.timeline.checkpoints.len() > 1;
        require(
            has_moved || !report.changed,
            "the starting tree is no change",
        )?;
        // Format 1 records no look after checks that changed nothing.
        self.ledger.close();
        self.close_gate();
        self.timeline.report = Some(report.clone());
        self.timeline.gate = Gate::Judged(report.clone());
        Ok(())
    }

    fn arrive(&mut self, place: &Place, settings: &Settings) {
        if self.run.place.in_place() {
            // It gets a worktree here, where edits by hand would be delivered.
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
        self.lose_owner();
        for open in &mut self.calls {
            open.stage = match std::mem::replace(&mut open.stage, Stage::New) {
                Stage::Started(..) => Stage::Done(ToolResult::error(
                    "The run moved to another machine during this call; its outcome is unknown.",
                )),
                Stage::Ran(_, result) | Stage::Done(result) => Stage::Done(result),
                Stage::New | Stage::Asking(_) | Stage::Allowed(_) => Stage::New,
            };
        }
        self.deliver_results();
        self.hooks.forget(&[Round::BeforeCall, Round::Finish]);
        self.use_model(0);
        self.setup = Setup::Due;
        self.planning = None;
        self.pending = None;
        self.disposal = None;
        self.operations.clear();
        self.tip = None;
        self.ledger = Default::default();
        self.unclear.clear();
        self.timeline.displaced.clear();
        // Only checks that ran here count here.
        self.memory = Default::default();
        self.installs.clear();
        self.timeline.waived.clear();
        self.timeline.report = None;
        self.timeline.gate = Gate::Idle;
        self.timeline.test_changes_accepted = false;
        if self.ending != Some(Ending::Cancelled) {
            self.ending = Some(Ending::Interrupted);
        }
    }

    fn reconsider(&mut self, is_void: impl Fn(&Stage) -> bool) {
        for open in &mut self.calls {
            if is_void(&open.stage) {
                open.stage = Stage::New;
            }
        }
    }

    /// From now until the next checkpoint, changes within `scope` are this actor's.
    pub(super) fn watch(&mut self, actor: Actor, scope: Scope) {
        if self.keeps_checkpoints() {
            self.ledger
                .begin(actor, scope, self.timeline.step, self.seq, self.updated_at);
        }
    }

    fn take_checkpoint(
        &mut self,
        tree: &TreeId,
        layers: &[Layer],
        displaced: &[Displaced],
    ) -> Result<(), Illegal> {
        require(
            layers.last().is_none_or(|last| last.tree == *tree),
            "the layers lead to the tree",
        )?;
        let watch = self.ledger.close();
        let step = watch
            .as_ref()
            .map_or(self.timeline.step, |watch| watch.step);
        let before = self.timeline.tree().cloned();
        for layer in layers {
            self.timeline.save(layer, step);
        }
        // Without layers, this is format 1, or a sub-agent's look that found nothing of its own.
        let is_ours = watch.is_some_and(|watch| watch.actor == Actor::Run)
            || !self.run.place.in_place() && self.phase.is_working();
        let cause = if is_ours { Cause::Run } else { Cause::User };
        self.timeline.save(
            &Layer {
                tree: tree.clone(),
                cause,
                modes: ModeChanges::new(),
            },
            step,
        );
        for file in displaced {
            self.ledger.displaced.insert(file.path.clone());
            self.timeline.displaced.push((step, file.clone()));
        }
        if before.as_ref() == Some(tree) {
            return Ok(());
        }
        self.streaks.files_changed();
        if matches!(self.timeline.gate, Gate::Judged(_)) {
            self.timeline.gate = Gate::Idle;
        }
        // What a run in place has finished stays so while the user works on.
        if self.phase == Phase::Finished && !self.run.place.in_place() {
            self.ending = Some(Ending::Interrupted);
        }
        Ok(())
    }
}
