//! Before a run that is left alone parks on a call, the model is told once and may find another
//! way. If it finds none, the run parks as though it had never been told.

use std::sync::Arc;

use super::detour_log::WayBack;
use super::hook_progress::Round;
use super::illegal::require;
use super::open_call::Stage;
use super::{Illegal, State};
use crate::context;
use crate::domain::*;

/// A model that keeps running into approvals needs a person.
const DETOURS_MAX: u32 = 3;
const LATER_CALL: &str = "Not run: an earlier call needs approval.";

impl State {
    /// For an ask that no one was there to answer: the event that tells the model. `None` if the
    /// run parks.
    pub(crate) fn detour(&self) -> Option<Event> {
        let (call, _) = self.question()?;
        let permissions = &self.run.settings.permissions;
        let is_left_alone = matches!(self.run.kind, RunKind::Task | RunKind::Queued)
            && permissions.on_ask == OnAsk::Park
            && permissions.mode != Mode::Ask;
        let is_news = self.detours.count < DETOURS_MAX && !self.detours.was_raised(call);
        // Without another request, the run would stop where it could have waited.
        let can_go_on = self.tripped_guard().is_none() && !self.has_started_calls();
        // A transcript cannot choose another way.
        let is_replayed = self.model().is_some_and(|model| model.transcript.is_some());
        if is_left_alone && is_news && can_go_on && !is_replayed {
            Some(Event::DetourOffered {
                call: call.id.clone(),
            })
        } else {
            None
        }
    }

    /// Whether the model has answered the notice with no call at all.
    pub(super) fn is_at_dead_end(&self) -> bool {
        self.detours.way_back.is_some() && self.timeline.claim().is_some()
    }

    fn has_started_calls(&self) -> bool {
        self.calls
            .iter()
            .any(|open| matches!(open.stage, Stage::Started(..) | Stage::Ran(..)))
    }

    /// The results go straight into the conversation, so that no streak counts them.
    pub(super) fn take_detour(&mut self, id: &str) -> Result<(), Illegal> {
        let notice = match self.question() {
            Some((call, decision)) if call.id == id => context::detour_notice(&decision.reason),
            _ => return Err(Illegal(format!("call {id} is not asking"))),
        };
        require(!self.has_started_calls(), "a detour waits for calls")?;
        let calls = std::mem::take(&mut self.calls);
        let messages = self.timeline.messages.len();
        for (index, open) in calls.iter().enumerate() {
            let result = match &open.stage {
                Stage::Done(result) => result.clone(),
                _ if index == 0 => ToolResult::error(notice.as_str()),
                _ => ToolResult::error(LATER_CALL),
            };
            self.timeline.push(Message::Tool {
                call: open.call.id.clone(),
                output: result.output,
                failed: result.failed,
                images: result.images,
            });
        }
        self.hooks.forget(&[Round::BeforeCall]);
        self.detours.raise(&calls[0].call);
        self.detours.count += 1;
        self.detours.way_back = Some(WayBack {
            messages,
            compaction: self.timeline.compaction.clone(),
            calls,
        });
        Ok(())
    }

    pub(super) fn drop_detour(&mut self) -> Result<(), Illegal> {
        require(self.is_at_dead_end(), "only a dead end is dropped")?;
        let Some(way_back) = self.detours.way_back.take() else {
            return Ok(());
        };
        // What else was said meanwhile waits behind the calls, as it would have.
        for message in self.timeline.messages.split_off(way_back.messages) {
            let still_holds = match &*message {
                Message::User { .. } => true,
                Message::Notice { topic, .. } => *topic != NoticeTopic::BadReply,
                Message::Assistant(_) | Message::Tool { .. } => false,
            };
            if still_holds {
                self.queued.push(Arc::unwrap_or_clone(message));
            }
        }
        self.timeline.step -= 1;
        self.timeline.compact(way_back.compaction);
        self.calls = way_back.calls;
        self.epoch += 1;
        Ok(())
    }

    /// The question of a run at rest is in front of a person.
    pub(super) fn leave_question_to_a_person(&mut self) {
        if let Some((call, _)) = self.question() {
            let call = call.clone();
            self.detours.raise(&call);
        }
    }
}
