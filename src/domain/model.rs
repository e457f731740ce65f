//! Which model a run talks to, and how a request to it can fail.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Millis, Usage, is_default};

/// Everything needed to reach a model again, except its key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    pub provider: String,
    pub name: String,
    pub base_url: String,
    pub wire: Wire,
    /// `None` if the server needs no key.
    pub key_variable: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub quirks: Vec<Quirk>,
    /// The transcript that stands in for a model.
    #[serde(skip_serializing_if = "is_default")]
    pub transcript: Option<PathBuf>,
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub images: bool,
    pub reasoning: bool,
    /// It was trained on `apply_patch`.
    pub patches: bool,
    pub temperature: Option<f64>,
    pub reasoning_effort: Option<String>,
    pub limits: RateLimits,
    /// The user set `limits`, so the provider's headers do not replace them.
    pub limits_fixed: bool,
    pub price: Option<Price>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wire {
    #[default]
    Chat,
    Responses,
    Messages,
}

/// Where a server departs from the common form of its wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quirk {
    MaxCompletionTokens,
    NoStreamOptions,
    NineCharacterIds,
    NoUserAfterTool,
    AlwaysReasoningContent,
    ThoughtSignatures,
    CacheControl,
    /// Its request headers count per day, not per minute.
    DailyRequestHeaders,
}

const UNKNOWN_WINDOW: u64 = 128_000;
/// Beyond this, every step costs more than a summary loses, unless the user says otherwise.
pub const DEFAULT_WINDOW_MAX: u64 = 240_000;
const LEAN_WINDOW_MAX: u64 = 16_384;
pub const WINDOW_PER_REPLY: u64 = 5;
pub const DEFAULT_OUTPUT_MAX: u64 = 32_000;

impl Model {
    pub fn id(&self) -> String {
        format!("{}/{}", self.provider, self.name)
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// The most that one request may hold, reply included. None can exceed a minute's tokens.
    pub fn window(&self) -> u64 {
        let per_minute = self.limits.tokens_per_minute.map_or(u64::MAX, u64::from);
        self.context_window
            .unwrap_or(UNKNOWN_WINDOW)
            .min(per_minute)
    }

    pub fn is_lean(&self) -> bool {
        self.window() <= LEAN_WINDOW_MAX
    }

    /// The room that is kept for the reply.
    pub fn reply_tokens(&self) -> u64 {
        self.max_output_tokens
            .unwrap_or(DEFAULT_OUTPUT_MAX)
            .min(self.window() / WINDOW_PER_REPLY)
            .max(16)
    }

    /// An unknown model may refuse a cap above its own, so it gets one only where one is needed.
    pub fn output_cap(&self) -> Option<u64> {
        let needed = self.is_lean()
            || self.limits.tokens_per_minute.is_some()
            || self.wire == Wire::Messages;
        (needed || self.max_output_tokens.is_some()).then(|| self.reply_tokens())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RateLimits {
    pub requests_per_minute: Option<u32>,
    pub tokens_per_minute: Option<u32>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cached: Option<f64>,
    pub cache_write: Option<f64>,
    pub output: f64,
    /// Higher prices for requests above a size.
    pub long: Option<LongPrice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongPrice {
    pub above: u64,
    pub input_times: f64,
    pub output_times: f64,
}

impl Price {
    pub fn of(self, usage: Usage) -> f64 {
        let fresh = usage
            .input
            .saturating_sub(usage.cached)
            .saturating_sub(usage.cache_written);
        let input = fresh as f64 * self.input
            + usage.cached as f64 * self.cached.unwrap_or(self.input)
            + usage.cache_written as f64 * self.cache_write.unwrap_or(self.input);
        let long = self.long.filter(|long| usage.input > long.above);
        let (input_times, output_times) =
            long.map_or((1.0, 1.0), |long| (long.input_times, long.output_times));
        (input * input_times + usage.output as f64 * self.output * output_times) / 1e6
    }
}

/// What all runs know about one model's rate limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// As the provider's headers last gave them.
    pub limits: RateLimits,
    /// When the allowance of requests, and of tokens, will be whole again.
    pub requests_whole_at: Millis,
    pub tokens_whole_at: Millis,
    /// A refusal that holds for every run until then.
    pub blocked: Option<(Millis, ModelError)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelError {
    pub class: ErrorClass,
    pub message: String,
    /// How long the provider asked us to wait.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait_ms: Option<i64>,
    /// The size that the provider says a request may have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokens_max: Option<u64>,
}

impl ModelError {
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            wait_ms: None,
            tokens_max: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorClass {
    RateLimit,
    DailyQuota,
    NoCredit,
    Auth,
    TooLarge,
    Overloaded,
    /// No connection, a cut stream or a silent one.
    Network,
    EmptyReply,
    /// The provider could not parse the model's call.
    BadCall,
    /// The provider no longer accepts reasoning from earlier turns.
    StaleReasoning,
    /// The reply ran into the output limit.
    Truncated,
    /// The provider refused the request, and would again.
    Rejected,
}
