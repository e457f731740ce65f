//! The one door through which a run's state changes: [`State::apply`], with one arm for each event.

use super::batch_budget::BatchBudget;
use super::gate::Gate;
use super::illegal::require;
use super::ownership::Actor;
use super::{Illegal, State, phases};
use crate::context;
use crate::domain::*;

/// Whether the event follows a wait, or a time in which no process held the run.
fn follows_idle_time(event: &Event) -> bool {
    matches!(
        event,
        Event::Waited
            | Event::AskAnswered { .. }
            | Event::Started
            | Event::Recovered
            | Event::SettingsChanged { .. }
            | Event::RightsChanged { .. }
            | Event::MessageSent { .. }
            | Event::Imported { .. }
            | Event::Relocated { .. }
            | Event::MoveStarted { .. }
            | Event::Told { .. }
    )
}

impl State {
    /// Rebuilds a run from its journal alone. It fails if an entry cannot follow those before it.
    pub fn fold<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Result<Self, Illegal> {
        let mut entries = entries.into_iter();
        let mut state = match entries.next() {
            Some(Entry {
                event: Event::RunCreated { run },
                seq: 1,
                at,
            }) => Self::new((**run).clone(), *at),
            _ => return Err(Illegal("a journal must open with run_created".into())),
        };
        for entry in entries {
            state.apply(entry)?;
        }
        Ok(state)
    }

    /// Folds one entry in. After an error the state is half changed: drop it, and store nothing.
    pub(crate) fn apply(&mut self, entry: &Entry) -> Result<(), Illegal> {
        require(
            entry.seq == self.seq + 1,
            "entries must be numbered without gaps",
        )?;
        let from = self.phase;
        let event = &entry.event;
        self.count_entry(entry);
        self.change(event)?;
        if self.calls.is_empty() {
            for message in std::mem::take(&mut self.queued) {
                self.timeline.push(message);
            }
        }
        self.phase = self.phase_after(from, event);
        // An undo brings back an outcome that was legal when it was reached.
        if phases::is_legal(from, self.phase) || *event == Event::MoveFinished {
            return Ok(());
        }
        Err(Illegal(format!(
            "from {from} to {} at entry {}",
            self.phase, entry.seq
        )))
    }

    /// What every entry does: it moves the clock on, and ends what held only just after the last.
    fn count_entry(&mut self, entry: &Entry) {
        let event = &entry.event;
        if self.phase.is_working() && !follows_idle_time(event) {
            self.spent.work_ms += entry.at.saturating_sub(self.updated_at).max(0);
        }
        self.seq = entry.seq;
        self.updated_at = entry.at;
        let is_remark = matches!(event, Event::Noted { .. } | Event::HostsVisited { .. });
        if !is_remark && *event != Event::CheckoutShared {
            self.just_looked =
                matches!(event, Event::Checkpointed { .. }) && self.checkpoint_due().is_none();
        }
        let may_follow_an_end = is_remark
            || matches!(
                event,
                Event::HookStarted { .. } | Event::HookFinished { .. }
            );
        if !may_follow_an_end {
            self.hooks.end_is_news = false;
        }
    }

    /// No event sets the phase. It follows from the rest of the state.
    fn phase_after(&self, from: Phase, event: &Event) -> Phase {
        if let Some(ending) = &self.ending {
            ending.phase()
        } else if from == Phase::Queued && *event != Event::Started {
            Phase::Queued
        } else if self.prompt.is_none() {
            Phase::Preparing
        } else if !self.calls.is_empty() {
            Phase::Acting
        } else if self.is_at_dead_end() {
            Phase::Thinking
        } else if self.timeline.claim().is_some() || self.timeline.verify_requested {
            Phase::Verifying
        } else {
            Phase::Thinking
        }
    }

    #[expect(clippy::too_many_lines, reason = "one arm for each event")]
    fn change(&mut self, event: &Event) -> Result<(), Illegal> {
        match event {
            Event::RunCreated { .. } => return require(false, "a run is created once"),
            Event::Forked {
                messages, trees, ..
            } => self.take_fork(messages, trees.as_ref())?,
            Event::Imported { place, settings } => self.take_import(place, settings),
            Event::Relocated { place } => self.run.place = place.clone(),
            Event::SettingsChanged { settings } => self.take_settings(settings),
            Event::RightsChanged { rights } => self.take_rights(rights),
            Event::ModeChanged { mode } => self.take_mode(*mode),
            Event::PlanRequested { then } => {
                self.take_mode(Mode::ReadOnly);
                self.planning = Some(*then);
                self.tell(context::plan_notice(*then));
            }
            Event::Started => self.take_start()?,
            Event::Recovered => self.lose_process(),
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
            Event::MessageSent {
                text,
                images,
                paths,
            } => self.take_message(text, images, paths),
            Event::Told { text } => self.tell(text.clone()),
            Event::VerifyRequested => {
                require(self.calls.is_empty(), "the gate waits for open calls")?;
                self.timeline.verify_requested = true;
                self.timeline.gate = Gate::Idle;
            }
            Event::HookStarted { event, command } => self.take_hook_start(*event, command),
            Event::HookFinished {
                event,
                passed,
                said,
            } => self.take_hook_end(*event, *passed, said),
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
            Event::DetourOffered { call } => self.take_detour(call)?,
            Event::DetourDropped => self.drop_detour()?,
            Event::HostsVisited { visits } => self.visited.add(visits),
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
                    topic: NoticeTopic::SentBack,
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
                if tip.is_some() {
                    self.tip.clone_from(tip);
                }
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
}
