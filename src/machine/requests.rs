//! Model requests: making the history fit, and what each kind of failure leads to.

use super::failure::RequestFailure;
use super::hook_progress::Round;
use super::open_call::OpenCall;
use super::{Effect, State};
use crate::context::{self, Situation};
use crate::domain::*;

const ATTEMPTS_MAX: u32 = 7;
const BAD_REPLIES_MAX: u32 = 3;
/// A longer wait parks the run, so that no process has to stay alive for it.
pub const SHORT_WAIT_MS_MAX: i64 = 120_000;
/// For a spent quota whose provider does not say when it returns.
const QUOTA_WAIT_MS: i64 = 3_600_000;
/// For a rate limit that has outlasted every attempt.
const RATE_LIMIT_WAIT_MS_MIN: i64 = 60_000;
const FIRST_BACKOFF_MS: i64 = 500;

impl State {
    /// The next request, or what has to come before it.
    pub(super) fn request(&self) -> Effect {
        match &self.failure {
            Some(failure) if !failure.handled => self.after_failure(failure),
            _ => self.call_model_if_it_fits(),
        }
    }

    fn call_model_if_it_fits(&self) -> Effect {
        if let Some(room_bytes) = self.room_bytes()
            && self.timeline.view_bytes > room_bytes
            && let Some(effect) = self.shorten_history()
        {
            return effect;
        }
        Effect::CallModel
    }

    /// How much history the model's window has room for. `None` if there is no model.
    fn room_bytes(&self) -> Option<usize> {
        let model = self.model()?;
        let tokens = model.window().saturating_sub(model.reply_tokens());
        Some(self.gauge.room_bytes(tokens))
    }

    /// The next way to shorten the history, if one is left.
    pub(crate) fn shorten_history(&self) -> Option<Effect> {
        let timeline = &self.timeline;
        let situation = Situation {
            messages: &timeline.messages,
            now: &timeline.compaction,
            room_bytes: self.room_bytes()?.min(timeline.view_bytes),
            plan: &timeline.plan,
            instructions: &timeline.instructions,
            jobs: &self.jobs,
        };
        let compaction = context::compact(&situation)?;
        if compaction.tier == Tier::Summary {
            Some(Effect::Summarise(compaction))
        } else {
            Some(record_at_no_cost(compaction))
        }
    }

    fn after_failure(&self, failure: &RequestFailure) -> Effect {
        let error = &failure.error;
        let compaction = &self.timeline.compaction;
        let length = self.timeline.messages.len();
        match error.class {
            ErrorClass::StaleReasoning if compaction.reasoning_from < length => {
                record_at_no_cost(Compaction {
                    reasoning_from: length,
                    ..compaction.clone()
                })
            }
            ErrorClass::NoCredit
            | ErrorClass::Auth
            | ErrorClass::Rejected
            | ErrorClass::StaleReasoning => self.give_up(error),
            // The refusal may have taught us a smaller window, and with it a smaller reply cap.
            ErrorClass::TooLarge if failure.attempts == 1 && error.tokens_max.is_some() => {
                self.call_model_if_it_fits()
            }
            ErrorClass::TooLarge => match self.shorten_history() {
                Some(effect) => effect,
                None => self.give_up(error),
            },
            ErrorClass::EmptyReply | ErrorClass::BadCall | ErrorClass::Truncated => {
                if failure.attempts > BAD_REPLIES_MAX {
                    self.give_up(error)
                } else {
                    Effect::CallModel
                }
            }
            ErrorClass::DailyQuota => {
                self.out_of_quota(failure, error.wait_ms.unwrap_or(QUOTA_WAIT_MS))
            }
            ErrorClass::RateLimit | ErrorClass::Overloaded | ErrorClass::Network => {
                self.back_off(failure)
            }
        }
    }

    /// For a failure that may pass by itself.
    fn back_off(&self, failure: &RequestFailure) -> Effect {
        let error = &failure.error;
        let backoff_ms = FIRST_BACKOFF_MS << (failure.attempts - 1).min(6);
        let wait_ms = error.wait_ms.unwrap_or(backoff_ms);
        if wait_ms > SHORT_WAIT_MS_MAX {
            self.out_of_quota(failure, wait_ms)
        } else if failure.attempts < ATTEMPTS_MAX {
            Effect::Wait {
                until: failure.at.saturating_add(wait_ms),
                why: error.message.clone(),
            }
        } else if error.class == ErrorClass::RateLimit {
            self.out_of_quota(failure, wait_ms.max(RATE_LIMIT_WAIT_MS_MIN))
        } else {
            self.give_up(error)
        }
    }

    fn give_up(&self, error: &ModelError) -> Effect {
        self.end(Ending::Failed {
            reason: FailureClass::Provider(error.class),
            message: error.message.clone(),
        })
    }

    /// Switches to the next model, or else parks the run.
    fn out_of_quota(&self, failure: &RequestFailure, wait_ms: i64) -> Effect {
        match self.run.settings.models.get(self.model_index + 1) {
            Some(fallback) => Effect::Record(Event::ModelSwitched {
                model: fallback.id(),
            }),
            None => self.end(Ending::WaitingQuota {
                until: failure.at.saturating_add(wait_ms),
                message: failure.error.message.clone(),
            }),
        }
    }

    pub(super) fn use_model(&mut self, index: usize) {
        self.model_index = index;
        self.epoch += 1;
        self.failure = None;
    }

    pub(super) fn take_reply(&mut self, reply: &Reply, usage: Usage, cost_usd: Option<f64>) {
        self.hooks.forget(&[Round::Finish]);
        self.ledger.seal();
        self.batch.go_stale();
        self.failure = None;
        self.gauge.learn(self.timeline.view_bytes, usage.input);
        self.spent.steps += 1;
        self.spent.pay(usage, cost_usd);
        if !reply.calls.is_empty() {
            self.detours.way_back = None;
        }
        self.calls = reply.calls.iter().map(OpenCall::new).collect();
        self.timeline.push(Message::Assistant(reply.clone()));
    }

    pub(super) fn take_failure(&mut self, error: &ModelError) {
        let earlier = self.failure.take();
        let attempts = match &earlier {
            Some(earlier) => earlier.attempts + 1,
            None => 1,
        };
        // After some failures the same request would fail the same way, so the model is told once.
        let is_new_class = earlier.is_none_or(|earlier| earlier.error.class != error.class);
        if is_new_class && let Some(text) = context::after_failure(error) {
            self.queued.push(Message::Notice {
                text,
                topic: NoticeTopic::BadReply,
            });
        }
        let refused_tokens = self.request_tokens();
        if error.class == ErrorClass::TooLarge
            && let Some(model) = self.run.settings.models.get_mut(self.model_index)
        {
            let window = match error.tokens_max {
                Some(stated) if stated < model.window() => stated,
                // Our estimate of the request was off, so leave more slack from now on.
                _ => (model.window() * 7 / 8).min(refused_tokens.max(4096) * 5 / 4),
            };
            model.context_window = Some(window);
        }
        self.failure = Some(RequestFailure {
            error: error.clone(),
            at: self.updated_at,
            attempts,
            handled: false,
        });
    }
}

/// For a compaction that needs no model.
fn record_at_no_cost(compaction: Compaction) -> Effect {
    Effect::Record(Event::Compacted {
        compaction,
        usage: Usage::default(),
        cost_usd: None,
    })
}
