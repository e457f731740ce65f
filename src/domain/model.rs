//! Which model a run talks to, and how a request to it can fail.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Millis, Usage, is_default};

/// Everything needed to reach a model again, except its key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Model {
    /// The provider's name, such as `openai`.
    pub provider: String,
    /// The provider's own name for the model.
    pub name: String,
    /// Where the provider's API is.
    pub base_url: String,
    /// The API that the server speaks.
    pub wire: Wire,
    /// The environment variable that holds the key. `None` if the server needs no key.
    pub key_variable: Option<String>,
    /// Where the server departs from that API.
    #[serde(skip_serializing_if = "is_default")]
    pub quirks: Vec<Quirk>,
    /// For a replay: the transcript that stands in for a model.
    #[serde(skip_serializing_if = "is_default")]
    pub transcript: Option<PathBuf>,
    /// The most tokens that a request and its reply may hold, if known.
    pub context_window: Option<u64>,
    /// The most tokens that a reply may hold, if known.
    pub max_output_tokens: Option<u64>,
    /// Whether it can read pictures.
    pub images: bool,
    /// Whether it can reason before it answers.
    pub reasoning: bool,
    /// Whether it was trained to edit files by patches.
    pub patches: bool,
    /// Passed to the provider.
    pub temperature: Option<f64>,
    /// Passed to the provider.
    pub reasoning_effort: Option<String>,
    /// The rate limits to which requests are paced.
    pub limits: RateLimits,
    /// The user set `limits`, so the provider's headers do not replace them.
    pub limits_fixed: bool,
    /// What it costs, if known.
    pub price: Option<Price>,
}

/// The format of requests and replies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Wire {
    /// OpenAI's Chat Completions, which most servers speak.
    #[default]
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
}

/// Where a server departs from the common form of its wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Quirk {
    /// It wants `max_completion_tokens` in place of `max_tokens`.
    MaxCompletionTokens,
    /// It refuses `stream_options`.
    NoStreamOptions,
    /// The id of a tool call has to be nine letters or digits.
    NineCharacterIds,
    /// A user's message may not directly follow a tool's result.
    NoUserAfterTool,
    /// Each of the model's turns has to carry `reasoning_content`, even if empty.
    AlwaysReasoningContent,
    /// The first tool call of a turn has to carry a thought signature.
    ThoughtSignatures,
    /// It caches prompts for Anthropic's models only when asked by `cache_control`.
    CacheControl,
    /// Its headers give the limit on requests per day, not per minute.
    DailyRequestHeaders,
}

/// Assumed for a model whose context window we do not know.
const UNKNOWN_WINDOW: u64 = 128_000;
/// Beyond this, every step costs more than a summary loses, unless the user says otherwise.
pub(crate) const DEFAULT_WINDOW_MAX: u64 = 240_000;
const LEAN_WINDOW_MAX: u64 = 16_384;
/// A reply may take the window divided by this.
pub(crate) const WINDOW_PER_REPLY: u64 = 5;
pub(crate) const DEFAULT_OUTPUT_MAX: u64 = 32_000;

impl Model {
    /// `provider/name`, as settings and `--model` give it.
    pub fn id(&self) -> String {
        format!("{}/{}", self.provider, self.name)
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// The most tokens that one request may hold, reply included. A limit on tokens per minute caps
    /// it too.
    pub fn window(&self) -> u64 {
        let window = self.context_window.unwrap_or(UNKNOWN_WINDOW);
        match self.limits.tokens_per_minute {
            Some(per_minute) => window.min(u64::from(per_minute)),
            None => window,
        }
    }

    /// Whether its window is so small that prompts have to be sparing.
    pub(crate) fn is_lean(&self) -> bool {
        self.window() <= LEAN_WINDOW_MAX
    }

    /// The room that is kept for the reply.
    pub(crate) fn reply_tokens(&self) -> u64 {
        self.max_output_tokens
            .unwrap_or(DEFAULT_OUTPUT_MAX)
            .min(self.window() / WINDOW_PER_REPLY)
            .max(16)
    }

    /// The limit on the reply's tokens to send with a request. An unknown model may refuse a cap
    /// above its own, so it gets one only where one is needed.
    pub fn output_cap(&self) -> Option<u64> {
        let needed = self.is_lean()
            || self.limits.tokens_per_minute.is_some()
            || self.wire == Wire::Messages;
        if needed || self.max_output_tokens.is_some() {
            Some(self.reply_tokens())
        } else {
            None
        }
    }
}

/// How fast a provider lets us go. `None` means no known limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RateLimits {
    /// The most requests in a minute.
    pub requests_per_minute: Option<u32>,
    /// The most tokens in a minute.
    pub tokens_per_minute: Option<u32>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For input that is not cached.
    pub input: f64,
    /// For input read from the cache. `None` means the same as `input`.
    pub cached: Option<f64>,
    /// For input written to the cache. `None` means the same as `input`.
    pub cache_write: Option<f64>,
    /// For output.
    pub output: f64,
    /// Higher prices for requests above a size.
    pub long: Option<LongPrice>,
}

/// The surcharge on a long request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LongPrice {
    /// It applies to requests with more input tokens than this.
    pub above: u64,
    /// Multiplies the price of input.
    pub input_times: f64,
    /// Multiplies the price of output.
    pub output_times: f64,
}

impl Price {
    /// What these tokens cost, in US dollars.
    pub(crate) fn of(self, usage: Usage) -> f64 {
        let fresh = usage
            .input
            .saturating_sub(usage.cached)
            .saturating_sub(usage.cache_written);
        let input = fresh as f64 * self.input
            + usage.cached as f64 * self.cached.unwrap_or(self.input)
            + usage.cache_written as f64 * self.cache_write.unwrap_or(self.input);
        let output = usage.output as f64 * self.output;
        let per_million = match self.long {
            Some(long) if usage.input > long.above => {
                input * long.input_times + output * long.output_times
            }
            _ => input + output,
        };
        per_million / 1e6
    }
}

/// What all runs know about one model's rate limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pace {
    /// As the provider's headers last gave them.
    pub limits: RateLimits,
    /// When the allowance of requests, and of tokens, will be whole again.
    pub requests_whole_at: Millis,
    pub tokens_whole_at: Millis,
    /// A refusal that holds for every run until then.
    pub blocked: Option<(Millis, ModelError)>,
}

/// Why a request to a model failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelError {
    /// Decides whether the run retries, waits, compacts or fails.
    pub class: ErrorClass,
    /// The provider's words, or ours.
    pub message: String,
    /// How long the provider asked us to wait.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait_ms: Option<i64>,
    /// The size in tokens that the provider says a request may have.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokens_max: Option<u64>,
}

impl ModelError {
    /// An error that names no wait and no size.
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            wait_ms: None,
            tokens_max: None,
        }
    }
}

/// The kinds of failed request that call for different responses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorClass {
    /// Too many requests or tokens for now.
    RateLimit,
    /// The day's allowance is used up.
    DailyQuota,
    /// The account cannot pay.
    NoCredit,
    /// The key is missing or refused.
    Auth,
    /// The request holds more than the model or the account allows.
    TooLarge,
    /// The provider is busy, or has a fault of its own.
    Overloaded,
    /// No connection, a cut stream or a silent one.
    Network,
    /// The reply has neither text nor calls.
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
