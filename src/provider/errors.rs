//! Tells providers' errors apart. Status codes alone do not: a 429 can mean wait a second, come
//! back tomorrow, shrink the request or pay the bill.

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::headers;
use super::json::text_or_json;
use crate::domain::{ErrorClass, Millis, ModelError, WINDOW_PER_REPLY};

const MESSAGE_BYTES_MAX: usize = 600;
/// A smaller number in an error is taken to be something other than a size in tokens.
const PLAUSIBLE_TOKENS_MIN: u64 = 512;

/// Phrases in the lower-cased body, in the order in which they decide.
const SIGNS: &[(ErrorClass, &[&str])] = &[
    // First, because these bodies quote the model, which may have written any of the others.
    (
        ErrorClass::BadCall,
        &[
            "tool_use_failed",
            "failed to parse tool call",
            "error parsing tool call",
        ],
    ),
    (ErrorClass::RateLimit, &["in_flight_budget_exhausted"]),
    (
        ErrorClass::DailyQuota,
        &["per day", "perday", "per-day", "(tpd)", "(rpd)"],
    ),
    (
        ErrorClass::TooLarge,
        &["request too large", "request_too_large"],
    ),
    (
        ErrorClass::NoCredit,
        &[
            "insufficient_quota",
            "credit balance",
            "credit_balance",
            "spend_limit",
            "usage_limit",
            "usage limits",
            "billing_error",
            "insufficient balance",
        ],
    ),
    (
        ErrorClass::RateLimit,
        &[
            "rate_limit",
            "rate limit",
            "slow_down",
            "resource_exhausted",
        ],
    ),
    (
        ErrorClass::TooLarge,
        &[
            "context_length_exceeded",
            "exceeds the context window",
            "prompt is too long",
            "prompt too long",
            "reduce the length of the messages",
            "maximum context length",
            "exceeds the maximum number of tokens",
            "input token count",
            "exceeds the available context size",
            "greater than the context length",
        ],
    ),
    (
        ErrorClass::StaleReasoning,
        &[
            "bound to a different conversation",
            "invalid `signature`",
            "invalid_encrypted_content",
            "item with id 'rs_",
        ],
    ),
    (
        ErrorClass::Auth,
        &[
            "api key not valid",
            "invalid_api_key",
            "authentication_error",
        ],
    ),
];
/// The size that is allowed follows one of these.
const LIMIT_LEADS: &[&str] = &[
    "maximum context length is ",
    "tokens > ",
    "too large for model with ",
    "available context size (",
    "\"n_ctx\":",
    "tokens allowed (",
    ": limit ",
];
/// The time to wait follows one of these.
const WAIT_LEADS: &[&str] = &["try again in ", "retry in ", "\"retrydelay\":"];

pub fn cut() -> ModelError {
    ModelError::new(ErrorClass::Network, "the stream ended before the reply did")
}

pub fn truncated() -> ModelError {
    ModelError::new(ErrorClass::Truncated, "the reply ran into the output limit")
}

pub fn refused() -> ModelError {
    ModelError::new(
        ErrorClass::Rejected,
        "the provider's filter stopped the reply",
    )
}

/// An error that arrives after status 200. Unless it says otherwise, it is the server's.
pub fn in_stream(error: &Value) -> ModelError {
    let status = ["code", "status_code"]
        .iter()
        .find_map(|name| error[name].as_u64())
        .and_then(|code| u16::try_from(code).ok());
    let default = if error["type"] == "invalid_request_error" {
        400
    } else {
        500
    };
    classify(
        status.unwrap_or(default),
        &HeaderMap::new(),
        &error.to_string(),
        jiff::Timestamp::now().as_millisecond(),
    )
}

/// Reads a failed response: what kind of failure it is, how long to wait, and what size would fit.
pub fn classify(status: u16, headers: &HeaderMap, body: &str, now: Millis) -> ModelError {
    let lower = body.to_lowercase();
    let class = class_of(status, headers, &lower);
    let tokens_max = match class {
        ErrorClass::TooLarge => tokens_allowed(&lower),
        _ => None,
    };
    ModelError {
        class,
        message: format!("{} (HTTP {status})", message_in(body)),
        wait_ms: wait_ms(class, headers, &lower, now),
        tokens_max,
    }
}

/// The body's words decide, except where the status is the more specific of the two.
fn class_of(status: u16, headers: &HeaderMap, lower: &str) -> ErrorClass {
    let by_status = match status {
        401 | 403 => ErrorClass::Auth,
        402 => ErrorClass::NoCredit,
        413 => ErrorClass::TooLarge,
        429 if headers::never_recovers(headers) => ErrorClass::NoCredit,
        429 => ErrorClass::RateLimit,
        408 | 409 | 498 | 500.. => ErrorClass::Overloaded,
        _ => ErrorClass::Rejected,
    };
    let found = SIGNS
        .iter()
        .find(|(_, signs)| signs.iter().any(|sign| lower.contains(sign)));
    let Some(&(by_sign, _)) = found else {
        return by_status;
    };
    match (by_sign, by_status) {
        (ErrorClass::RateLimit, ErrorClass::NoCredit) if status == 429 => by_status,
        (ErrorClass::RateLimit, ErrorClass::TooLarge) => by_status,
        (ErrorClass::TooLarge, ErrorClass::NoCredit) => by_status,
        _ => by_sign,
    }
}

/// The first wait that the response names, from the most exact source to the least.
fn wait_ms(class: ErrorClass, headers: &HeaderMap, lower: &str, now: Millis) -> Option<i64> {
    // Gemini suggests a few seconds even when the day's quota is gone.
    if !lower.contains("perday") {
        let suggested = headers::retry_after(headers, now).or_else(|| wait_in_body(lower));
        if suggested.is_some() {
            return suggested;
        }
    }
    // OpenRouter repeats its headers in the body.
    if let Some(reset_at) = number_after(lower, &["\"x-ratelimit-reset\":"]) {
        return Some((reset_at as i64).saturating_sub(now).max(0));
    }
    match class {
        ErrorClass::RateLimit | ErrorClass::DailyQuota => {
            headers::reset_of_spent_limit(headers, now)
        }
        _ => None,
    }
}

fn wait_in_body(lower: &str) -> Option<i64> {
    let word = text_after(lower, WAIT_LEADS)?.split([' ', '"']).next()?;
    headers::duration(word.trim_end_matches('.'))
}

/// The context window that the error names or implies.
fn tokens_allowed(lower: &str) -> Option<u64> {
    let limit = number_after(lower, LIMIT_LEADS)?;
    if limit < PLAUSIBLE_TOKENS_MIN {
        return None;
    }
    // For a limit on output alone, give the window whose share for the reply is that limit.
    if lower.contains("(otpm)") {
        return Some(limit.saturating_mul(WINDOW_PER_REPLY));
    }
    Some(limit)
}

/// What follows the first of `leads` that `text` holds.
fn text_after<'a>(text: &'a str, leads: &[&str]) -> Option<&'a str> {
    let (_, after) = leads.iter().find_map(|lead| text.split_once(*lead))?;
    Some(after.trim_start_matches([' ', '"']))
}

fn number_after(text: &str, leads: &[&str]) -> Option<u64> {
    let after = text_after(text, leads)?;
    let digits = after.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}

/// The sentence for a person in an error's body, or else the start of the body.
fn message_in(body: &str) -> String {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let root = parsed.get(0).unwrap_or(&parsed);
    let error = root.get("error").unwrap_or(root);
    let field = ["message", "detail", "title"]
        .into_iter()
        .find_map(|name| error.get(name));
    let message = match field {
        Some(field) => text_or_json(field),
        None if error.is_string() => text_or_json(error),
        None => {
            let words: Vec<&str> = body.split_whitespace().take(200).collect();
            words.join(" ")
        }
    };
    message[..message.floor_char_boundary(MESSAGE_BYTES_MAX)].to_owned()
}
