//! Model requests, paced by what all runs know of the provider's limits.

use anyhow::{Context, Result};
use secrecy::ExposeSecret;

use super::Host;
use crate::context::{self, Gauge};
use crate::domain::*;
use crate::engine::Live;
use crate::engine::driver::{Pause, World};
use crate::engine::journal::Journal;
use crate::engine::models::learned_limits;
use crate::machine::State;
use crate::provider::{Completion, Delta, Request, pace};
use crate::store::Topic;

/// A request that is not the run's own next one.
struct Aside {
    prompt: Prompt,
    history: [std::sync::Arc<Message>; 1],
}

impl Host {
    pub(super) fn next_reply(&mut self, journal: &mut Journal) -> Result<Event> {
        self.check_batch_budget(journal.state())?;
        let model = journal
            .state()
            .model()
            .context("the run has no model; resume it with --model")?
            .clone();
        let estimate = journal.state().request_tokens();
        Ok(match self.exchange(journal, &model, estimate, None)? {
            Ok((mut reply, usage)) => {
                reply.text = self.secrets.redactor.redact(&reply.text).into_owned();
                for call in &mut reply.calls {
                    call.arguments = self.secrets.keep(&call.arguments)?;
                }
                Event::ModelReplied {
                    reply,
                    usage,
                    cost_usd: model.price.map(|price| price.of(usage)),
                }
            }
            Err(error) => Event::ModelFailed { error },
        })
    }

    /// Without a summary, the planned outline stands: a compaction cannot fail.
    pub(super) fn write_summary(
        &mut self,
        journal: &mut Journal,
        planned: Compaction,
    ) -> Result<Event> {
        let state = journal.state();
        let main = state.model().context("the run has no model")?;
        let model = state
            .run
            .settings
            .cheap_model
            .as_ref()
            .unwrap_or(main)
            .clone();
        let room = |model: &Model, gauge: Gauge| {
            gauge.room_bytes(model.window().saturating_sub(model.reply_tokens()))
        };
        let (room_bytes, timeline) = (
            room(main, state.gauge).min(state.timeline.view_bytes),
            &state.timeline,
        );
        let (prompt, message) = context::summary_request(
            &timeline.messages,
            &timeline.compaction,
            &planned,
            room(&model, Gauge::default()) * 3 / 4,
        );
        let estimate = Gauge::default().tokens(prompt.bytes() + message.bytes());
        journal
            .frontend
            .live(Live::Busy("summarising the conversation"));
        Ok(
            match self.exchange(
                journal,
                &model,
                estimate,
                Some(Aside {
                    prompt,
                    history: [message.into()],
                }),
            )? {
                Ok((reply, usage)) => {
                    let compaction = context::with_summary(
                        planned,
                        &self.secrets.redactor.redact(&reply.text),
                        room_bytes,
                    );
                    Event::Compacted {
                        compaction,
                        usage,
                        cost_usd: model.price.map(|price| price.of(usage)),
                    }
                }
                Err(_) => Event::Compacted {
                    compaction: Compaction {
                        tier: Tier::Cut,
                        ..planned
                    },
                    usage: Usage::default(),
                    cost_usd: None,
                },
            },
        )
    }

    fn check_batch_budget(&mut self, state: &State) -> Result<()> {
        let Some(batch) = state.run.batch.as_ref().filter(|_| !self.own_budget) else {
            return Ok(());
        };
        let (tokens, cost) = self.store()?.batch_spent(&batch.name)?;
        let spent = [
            (batch.tokens.is_some_and(|max| tokens >= max), Guard::Tokens),
            (
                batch.cost_usd.is_some_and(|max| cost >= max && cost > 0.0),
                Guard::Cost,
            ),
        ];
        spent
            .into_iter()
            .find(|(spent, _)| *spent)
            .map_or(Ok(()), |(_, reason)| {
                Err(Pause(Ending::Stopped { reason }).into())
            })
    }

    #[expect(clippy::disallowed_methods)]
    fn exchange(
        &mut self,
        journal: &mut Journal,
        model: &Model,
        estimate: u64,
        aside: Option<Aside>,
    ) -> Result<Result<(Reply, Usage), ModelError>> {
        // A summary has a connection of its own, as each keeps its serialised history.
        let slot = format!("{} {}", model.id(), aside.is_some());
        if !self.connections.contains_key(&slot) {
            let connection = self
                .agent
                .connect(&self.config, model, &self.override_provider)?;
            connection
                .key
                .iter()
                .for_each(|key| self.secrets.redactor.learn(key.expose_secret()));
            self.connections.insert(slot.clone(), connection);
        }
        let pace_name = self.connections[&slot].pace_name.clone();
        // New text can be denser than what the estimate learned from. What is not used comes back.
        let booked = estimate + estimate / 4 + model.output_cap().unwrap_or(0);
        if let Err(refusal) = self.take_turn(journal, model, &pace_name, booked)? {
            return Ok(Err(refusal));
        }
        let (state, frontend) = journal.split();
        let (own_prompt, unshortened) = (
            state.prompt.clone().unwrap_or_default(),
            Compaction::default(),
        );
        let request = Request {
            model,
            prompt: aside.as_ref().map_or(&own_prompt, |aside| &aside.prompt),
            history: aside
                .as_ref()
                .map_or(&state.timeline.messages, |aside| &aside.history[..]),
            compaction: if aside.is_some() {
                &unshortened
            } else {
                &state.timeline.compaction
            },
            epoch: state.epoch,
            run: &state.run.id,
            limits: &state.run.settings.limits,
            interrupt: &self.interrupt,
        };
        let mut show = |live| aside.is_none().then(|| frontend.live(live));
        show(Live::Thinking);
        let provider = &mut self
            .connections
            .get_mut(&slot)
            .context("it was just connected")?
            .provider;
        let outcome = provider.complete(&request, &mut |delta| match delta {
            _ if aside.is_some() => {}
            Delta::Text(text) => frontend.live(Live::Text(text)),
            Delta::Reasoning(text) => frontend.live(Live::Reasoning(text)),
        });
        let allowance = provider.allowance();
        let outcome = outcome
            .and_then(|completion| completion.settle(&request))
            .map(|Completion { reply, usage }| {
                let guess = Usage {
                    input: estimate,
                    output: Message::Assistant(reply.clone()).bytes() as u64 / 4,
                    ..Usage::default()
                };
                (reply, usage.unwrap_or(guess))
            });
        if outcome.is_err() {
            self.halted()?;
        }
        let outcome = outcome.map_err(|error| ModelError {
            message: self.secrets.redactor.redact(&error.message).into_owned(),
            ..error
        });
        let refusal = outcome
            .as_ref()
            .err()
            .filter(|error| matches!(error.class, ErrorClass::RateLimit | ErrorClass::DailyQuota));
        if allowance.is_some() || refusal.is_some() || model.limits != RateLimits::default() {
            let used = outcome
                .as_ref()
                .map_or(0, |(_, usage)| usage.total().saturating_sub(usage.cached));
            let now = self.agent.now();
            let learned =
                self.store()?
                    .change_fact(Topic::Pace, &pace_name, |slot: &mut Option<Pace>| {
                        let pace = slot.get_or_insert_default();
                        pace::correct(pace, model.limits, (booked, used), allowance, now);
                        pace.blocked = refusal
                            .and_then(|error| {
                                Some((now.saturating_add(error.wait_ms?), error.clone()))
                            })
                            .or(pace.blocked.take());
                        pace.limits
                    })?;
            let limits = learned_limits(model, learned);
            if aside.is_none() && !model.limits_fixed && limits != model.limits {
                journal.record(Event::LimitsLearned { limits })?;
            }
        }
        Ok(outcome)
    }

    /// Waits until the limits allow the request. The inner error is a refusal that still holds.
    fn take_turn(
        &mut self,
        journal: &mut Journal,
        model: &Model,
        pace_name: &str,
        tokens: u64,
    ) -> Result<Result<(), ModelError>> {
        let now = self.agent.now();
        let blocked = self
            .store()?
            .fact::<Pace>(Topic::Pace, pace_name)?
            .and_then(|pace| pace.blocked)
            .filter(|(until, _)| *until > now);
        match (blocked, std::mem::take(&mut self.doubts_quota)) {
            (Some((until, _)), true) if until - now > crate::machine::SHORT_WAIT_MS_MAX => {
                self.store()?
                    .change_fact(Topic::Pace, pace_name, |slot: &mut Option<Pace>| {
                        slot.get_or_insert_default().blocked = None;
                    })?;
            }
            (Some((until, error)), _) => {
                return Ok(Err(ModelError {
                    wait_ms: Some(until - now),
                    ..error
                }));
            }
            (None, _) => {}
        }
        while model.limits != RateLimits::default() {
            let now = self.agent.now();
            let book = |slot: &mut Option<Pace>| {
                pace::reserve(slot.get_or_insert_default(), model.limits, tokens, now)
            };
            let Err(wait_ms) = self.store()?.change_fact(Topic::Pace, pace_name, book)? else {
                break;
            };
            self.wait(journal, now + wait_ms, "keeping within the rate limit")?;
            journal.commit_one(Event::Waited)?;
        }
        Ok(Ok(()))
    }
}
