//! Model requests, paced by what all runs know of the provider's limits.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context, Result};
use secrecy::ExposeSecret;

use super::SharedContext;
use crate::context::{self, TokenGauge};
use crate::domain::*;
use crate::engine::choose::{ModelConnection, learned_limits};
use crate::engine::{Frontend, Live, Silent};
use crate::machine::{SHORT_WAIT_MS_MAX, State};
use crate::provider::{Completion, Delta, Request, pace};
use crate::store::Topic;

/// A summary has a connection of its own, as each keeps its serialised history.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Purpose {
    Turn,
    Summary,
}

/// The connections of one run, each opened on first use.
pub struct Models {
    connections: HashMap<(String, Purpose), ModelConnection>,
    /// The provider that `CODEAGENT_API_KEY` and `CODEAGENT_BASE_URL` are for.
    pub main_provider: String,
    /// A person asked to go on, so the next request is sent even if the quota was last seen used
    /// up.
    pub doubts_quota: bool,
}

/// What came of trying to send one request.
enum Exchange {
    /// Nothing was sent. The machine asks again.
    Waited,
    Failed(ModelError),
    Replied(Reply, Usage),
}

impl Models {
    pub fn new(main_provider: String) -> Self {
        Self {
            connections: HashMap::new(),
            main_provider,
            doubts_quota: false,
        }
    }

    pub fn disconnect(&mut self) {
        self.connections.clear();
    }

    pub(super) fn next_reply(
        &mut self,
        shared: &SharedContext,
        state: &State,
        progress: &mut dyn Frontend,
    ) -> Result<Vec<Event>> {
        let model = state
            .model()
            .context("the run has no model; resume it with --model")?;
        let prompt = state.prompt.clone().unwrap_or_default();
        let request = request(
            shared,
            state,
            model,
            &prompt,
            &state.timeline.messages,
            &state.timeline.compaction,
        );
        let (exchange, learned) = self.exchange(
            shared,
            &request,
            Purpose::Turn,
            state.request_tokens(),
            progress,
        )?;
        let mut events = Vec::new();
        if let Some(limits) = learned.map(|learned| learned_limits(model, learned))
            && !model.limits_fixed
            && limits != model.limits
        {
            events.push(Event::LimitsLearned { limits });
        }
        events.push(match exchange {
            Exchange::Waited => Event::Waited,
            Exchange::Failed(error) => Event::ModelFailed { error },
            Exchange::Replied(reply, usage) => Event::ModelReplied {
                reply,
                usage,
                cost_usd: model.price.map(|price| price.of(usage)),
            },
        });
        Ok(events)
    }

    /// Has the model summarise the history. If it cannot, the planned outline stands, so that a
    /// compaction never fails.
    pub(super) fn summarise(
        &mut self,
        shared: &SharedContext,
        state: &State,
        planned: Compaction,
        progress: &mut dyn Frontend,
    ) -> Result<Event> {
        let main = state.model().context("the run has no model")?;
        let model = state.run.settings.cheap_model.as_ref().unwrap_or(main);
        let timeline = &state.timeline;
        let room = |model: &Model, gauge: TokenGauge| {
            gauge.room_bytes(model.window().saturating_sub(model.reply_tokens()))
        };
        let request_bytes_max = room(model, TokenGauge::default()) * 3 / 4;
        let (prompt, message) = context::summary_request(
            &timeline.messages,
            &timeline.compaction,
            &planned,
            request_bytes_max,
        );
        let estimate = TokenGauge::default().tokens(prompt.bytes() + message.bytes());
        let history = [Arc::new(message)];
        let whole = Compaction::default();
        let request = request(shared, state, model, &prompt, &history, &whole);
        progress.live(Live::Busy("summarising the conversation"));
        let (exchange, _) =
            self.exchange(shared, &request, Purpose::Summary, estimate, progress)?;
        let event = match exchange {
            Exchange::Waited => Event::Waited,
            Exchange::Failed(_) => Event::Compacted {
                compaction: Compaction {
                    tier: Tier::Cut,
                    ..planned
                },
                usage: Usage::default(),
                cost_usd: None,
            },
            Exchange::Replied(reply, usage) => {
                let summary = shared.secrets.redactor.redact(&reply.text);
                let room_bytes = room(main, state.gauge).min(timeline.view_bytes);
                Event::Compacted {
                    compaction: context::with_summary(planned, &summary, room_bytes),
                    usage,
                    cost_usd: model.price.map(|price| price.of(usage)),
                }
            }
        };
        Ok(event)
    }

    /// Sends one request, if the rate limits allow. Also returns the provider's limits, if anything
    /// is known of them.
    fn exchange(
        &mut self,
        shared: &SharedContext,
        request: &Request,
        purpose: Purpose,
        estimate: u64,
        progress: &mut dyn Frontend,
    ) -> Result<(Exchange, Option<RateLimits>)> {
        let model = request.model;
        let connection = match self.connections.entry((model.id(), purpose)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let connection =
                    shared
                        .agent
                        .connect(&shared.config, model, &self.main_provider)?;
                if let Some(key) = &connection.key {
                    shared.secrets.redactor.learn(key.expose_secret());
                }
                slot.insert(connection)
            }
        };
        let name = &connection.pace_name;
        if let Some(refusal) =
            standing_refusal(shared, name, std::mem::take(&mut self.doubts_quota))?
        {
            return Ok((Exchange::Failed(refusal), None));
        }
        // New text can be denser than what the estimate learned from. What is not used comes back.
        let booked = estimate + estimate / 4 + model.output_cap().unwrap_or(0);
        if let Some(until) = book(shared, model, name, booked)? {
            shared.wait(until, "keeping within the rate limit", progress)?;
            return Ok((Exchange::Waited, None));
        }
        let audience = if purpose == Purpose::Turn {
            progress
        } else {
            &mut Silent
        };
        audience.live(Live::Thinking);
        let outcome = connection
            .provider
            .complete(request, &mut |delta| match delta {
                Delta::Text(text) => audience.live(Live::Text(text)),
                Delta::Reasoning(text) => audience.live(Live::Reasoning(text)),
            });
        let exchange = match outcome.and_then(|completion| completion.settle(request)) {
            Ok(Completion { reply, usage }) => {
                let usage = usage.unwrap_or_else(|| Usage {
                    input: estimate,
                    output: Message::Assistant(reply.clone()).bytes() as u64 / 4,
                    ..Usage::default()
                });
                Exchange::Replied(reply, usage)
            }
            Err(mut error) => {
                shared.interrupt.check()?;
                // The message may be stored for other runs, outside any journal.
                error.message = shared.secrets.redactor.redact(&error.message).into_owned();
                Exchange::Failed(error)
            }
        };
        let learned = settle_booking(shared, model, connection, booked, &exchange)?;
        Ok((exchange, learned))
    }
}

fn request<'a>(
    shared: &'a SharedContext,
    state: &'a State,
    model: &'a Model,
    prompt: &'a Prompt,
    history: &'a [Arc<Message>],
    compaction: &'a Compaction,
) -> Request<'a> {
    Request {
        model,
        prompt,
        history,
        compaction,
        epoch: state.epoch,
        run: &state.run.id,
        limits: &state.run.settings.limits,
        interrupt: &shared.interrupt,
    }
}

/// A refusal that another request met, and that still holds.
fn standing_refusal(
    shared: &SharedContext,
    name: &str,
    is_doubted: bool,
) -> Result<Option<ModelError>> {
    let now = shared.agent.now();
    let store = shared.store()?;
    let pace = store.fact::<Pace>(Topic::Pace, name)?;
    let (until, error) = match pace.and_then(|pace| pace.blocked) {
        Some((until, error)) if until > now => (until, error),
        _ => return Ok(None),
    };
    if is_doubted && until - now > SHORT_WAIT_MS_MAX {
        store.change_fact(Topic::Pace, name, |slot: &mut Option<Pace>| {
            slot.get_or_insert_default().blocked = None;
        })?;
        return Ok(None);
    }
    Ok(Some(ModelError {
        wait_ms: Some(until - now),
        ..error
    }))
}

/// Reserves tokens under the rate limit. Returns when to try again, if there is no room now.
fn book(shared: &SharedContext, model: &Model, name: &str, tokens: u64) -> Result<Option<Millis>> {
    if model.limits == RateLimits::default() {
        return Ok(None);
    }
    let now = shared.agent.now();
    let reserve = |slot: &mut Option<Pace>| {
        pace::reserve(slot.get_or_insert_default(), model.limits, tokens, now)
    };
    match shared.store()?.change_fact(Topic::Pace, name, reserve)? {
        Ok(_) => Ok(None),
        Err(wait_ms) => Ok(Some(now + wait_ms)),
    }
}

/// Replaces the booked tokens by those used, and stores a refusal for other runs to see. Returns
/// the limits as they are now known.
fn settle_booking(
    shared: &SharedContext,
    model: &Model,
    connection: &ModelConnection,
    booked: u64,
    exchange: &Exchange,
) -> Result<Option<RateLimits>> {
    let allowance = connection.provider.allowance();
    let (used, refusal) = match exchange {
        Exchange::Replied(_, usage) => (usage.total().saturating_sub(usage.cached), None),
        Exchange::Failed(error)
            if matches!(error.class, ErrorClass::RateLimit | ErrorClass::DailyQuota) =>
        {
            (0, Some(error))
        }
        Exchange::Failed(_) | Exchange::Waited => (0, None),
    };
    if allowance.is_none() && refusal.is_none() && model.limits == RateLimits::default() {
        return Ok(None);
    }
    let now = shared.agent.now();
    shared.store()?.change_fact(
        Topic::Pace,
        &connection.pace_name,
        |slot: &mut Option<Pace>| {
            let pace = slot.get_or_insert_default();
            pace::correct(pace, model.limits, (booked, used), allowance, now);
            if let Some(error) = refusal
                && let Some(wait_ms) = error.wait_ms
            {
                pace.blocked = Some((now.saturating_add(wait_ms), error.clone()));
            }
            Some(pace.limits)
        },
    )
}
