//! Model requests: making the history fit, and what each kind of failure leads to.

use super::{Effect, Failure, OpenCall, Stage, State};
use crate::context::{self, Situation};
use crate::domain::*;

const ATTEMPTS_MAX: u32 = 7;
const BAD_REPLIES_MAX: u32 = 3;
/// A longer wait parks the run, so that no process has to stay alive for it.
pub const SHORT_WAIT_MS_MAX: i64 = 120_000;
/// For a spent quota whose provider does not say when it returns.
const QUOTA_WAIT_MS: i64 = 3_600_000;
const FIRST_BACKOFF_MS: i64 = 500;

impl State {
    pub(super) fn request(&self) -> Effect {
        match &self.failure {
            Some(failure) if !failure.handled => self.after(failure),
            _ => self.make_room(false).unwrap_or(Effect::CallModel),
        }
    }

    /// The next way to shorten the history, if it is too long or `anyway`.
    pub fn make_room(&self, anyway: bool) -> Option<Effect> {
        let model = self.model()?;
        let timeline = &self.timeline;
        let room_bytes = self
            .gauge
            .room_bytes(model.window().saturating_sub(model.reply_tokens()));
        if !anyway && timeline.view_bytes <= room_bytes {
            return None;
        }
        let situation = Situation {
            messages: &timeline.messages,
            now: &timeline.compaction,
            room_bytes: room_bytes.min(timeline.view_bytes),
            plan: &timeline.plan,
            instructions: &timeline.instructions,
            jobs: &self.jobs,
        };
        Some(match context::compact(&situation)? {
            compaction if compaction.tier == Tier::Summary => Effect::Summarise(compaction),
            compaction => Effect::Record(free(compaction)),
        })
    }

    fn after(
        &self,
        Failure {
            error,
            at,
            attempts,
            ..
        }: &Failure,
    ) -> Effect {
        let fail = || {
            self.end(Ending::Failed {
                reason: error.class.to_string(),
                message: error.message.clone(),
            })
        };
        let backoff_ms = FIRST_BACKOFF_MS << (attempts - 1).min(6);
        let wait_ms = error.wait_ms.unwrap_or(backoff_ms);
        let after = |wait_ms: i64| at.saturating_add(wait_ms);
        let spent = *attempts >= ATTEMPTS_MAX;
        let compaction = &self.timeline.compaction;
        let length = self.timeline.messages.len();
        match error.class {
            ErrorClass::StaleReasoning if compaction.reasoning_from < length => {
                Effect::Record(free(Compaction {
                    reasoning_from: length,
                    ..compaction.clone()
                }))
            }
            ErrorClass::NoCredit
            | ErrorClass::Auth
            | ErrorClass::Rejected
            | ErrorClass::StaleReasoning => fail(),
            // The refusal may have taught us a smaller window, and with it a smaller reply cap.
            ErrorClass::TooLarge if *attempts == 1 && error.tokens_max.is_some() => {
                self.make_room(false).unwrap_or(Effect::CallModel)
            }
            ErrorClass::TooLarge => self.make_room(true).unwrap_or_else(fail),
            ErrorClass::EmptyReply | ErrorClass::BadCall | ErrorClass::Truncated => {
                if *attempts > BAD_REPLIES_MAX {
                    fail()
                } else {
                    Effect::CallModel
                }
            }
            ErrorClass::DailyQuota => {
                self.out_of_quota(after(error.wait_ms.unwrap_or(QUOTA_WAIT_MS)), error)
            }
            _ if wait_ms > SHORT_WAIT_MS_MAX => self.out_of_quota(after(wait_ms), error),
            ErrorClass::RateLimit if spent => self.out_of_quota(after(wait_ms.max(60_000)), error),
            _ if spent => fail(),
            _ => Effect::Wait {
                until: after(wait_ms),
                why: error.message.clone(),
            },
        }
    }

    fn out_of_quota(&self, until: Millis, error: &ModelError) -> Effect {
        match self.run.settings.models.get(self.model_index + 1) {
            Some(fallback) => Effect::Record(Event::ModelSwitched {
                model: fallback.id(),
            }),
            None => self.end(Ending::WaitingQuota {
                until,
                message: error.message.clone(),
            }),
        }
    }

    pub(super) fn use_model(&mut self, index: usize) {
        self.model_index = index;
        self.epoch += 1;
        self.failure = None;
    }

    pub(super) fn take_reply(&mut self, reply: &Reply, usage: Usage, cost_usd: Option<f64>) {
        self.failure = None;
        self.gauge.learn(self.timeline.view_bytes, usage.input);
        self.spent.steps += 1;
        self.spent.pay(usage, cost_usd);
        let open = |call: &ToolCall| OpenCall {
            call: call.clone(),
            tool: call.name.clone(),
            stage: Stage::New,
            orphaned: false,
            unwanted: false,
        };
        self.calls = reply.calls.iter().map(open).collect();
        self.timeline.push(Message::Assistant(reply.clone()));
    }

    pub(super) fn take_failure(&mut self, error: &ModelError) {
        let earlier = self.failure.take();
        let attempts = earlier.as_ref().map_or(0, |failure| failure.attempts) + 1;
        // The same request would fail the same way, so the model has to hear of these.
        if earlier.is_none_or(|earlier| earlier.error.class != error.class) {
            self.queued
                .extend(context::after_failure(error).map(|text| Message::Notice { text }));
        }
        let refused_tokens = self.request_tokens();
        if error.class == ErrorClass::TooLarge
            && let Some(model) = self.run.settings.models.get_mut(self.model_index)
        {
            let stated = error.tokens_max.filter(|max| *max < model.window());
            // Otherwise our estimate was off, so leave more slack from now on.
            let guessed = (model.window() * 7 / 8).min(refused_tokens.max(4096) * 5 / 4);
            model.context_window = Some(stated.unwrap_or(guessed));
        }
        self.failure = Some(Failure {
            error: error.clone(),
            at: self.updated_at,
            attempts,
            handled: false,
        });
    }
}

fn free(compaction: Compaction) -> Event {
    Event::Compacted {
        compaction,
        usage: Usage::default(),
        cost_usd: None,
    }
}
