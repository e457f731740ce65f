//! Tells providers' errors apart. Status codes alone do not: a 429 can mean wait a second, come
//! back tomorrow, shrink the request or pay the bill.

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::headers;
use crate::domain::{ErrorClass, Millis, ModelError, WINDOW_PER_REPLY};

const MESSAGE_BYTES_MAX: usize = 600;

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

pub fn classify(status: u16, headers: &HeaderMap, body: &str, now: Millis) -> ModelError {
    let lower = body.to_lowercase();
    let by_status = match status {
        401 | 403 => ErrorClass::Auth,
        402 => ErrorClass::NoCredit,
        413 => ErrorClass::TooLarge,
        429 if headers::never_recovers(headers) => ErrorClass::NoCredit,
        429 => ErrorClass::RateLimit,
        408 | 409 | 498 | 500.. => ErrorClass::Overloaded,
        _ => ErrorClass::Rejected,
    };
    let by_sign = SIGNS
        .iter()
        .find(|(_, signs)| signs.iter().any(|sign| lower.contains(sign)))
        .map(|(class, _)| *class);
    let class = match (by_sign, by_status) {
        (Some(ErrorClass::RateLimit), ErrorClass::NoCredit) if status == 429 => by_status,
        (Some(ErrorClass::RateLimit), ErrorClass::TooLarge) => by_status,
        (Some(ErrorClass::TooLarge), ErrorClass::NoCredit) => by_status,
        (sign, status) => sign.unwrap_or(status),
    };
    let after = |leads: &[&str]| {
        leads
            .iter()
            .find_map(|lead| Some(lower.split_once(lead)?.1.trim_start_matches([' ', '"'])))
    };
    let in_body = || {
        headers::duration(
            after(WAIT_LEADS)?
                .split([' ', '"'])
                .next()?
                .trim_end_matches('.'),
        )
    };
    let number = |text: &str| {
        text.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse::<u64>()
            .ok()
    };
    // OpenRouter repeats its headers in the body.
    let at_epoch = || {
        Some(
            (number(after(&["\"x-ratelimit-reset\":"])?)? as i64)
                .saturating_sub(now)
                .max(0),
        )
    };
    let limited = matches!(class, ErrorClass::RateLimit | ErrorClass::DailyQuota);
    // Gemini suggests a few seconds even when the day's quota is gone.
    let hinted = if lower.contains("perday") {
        None
    } else {
        headers::retry_after(headers, now).or_else(in_body)
    };
    let mut wait_ms = hinted.or_else(at_epoch);
    if wait_ms.is_none() && limited {
        wait_ms = headers::reset_of_spent_limit(headers, now);
    }
    ModelError {
        class,
        message: format!("{} (HTTP {status})", message_in(body)),
        wait_ms,
        tokens_max: after(LIMIT_LEADS)
            .and_then(number)
            .filter(|max| class == ErrorClass::TooLarge && *max >= 512)
            // A limit on output alone: this window leaves the reply no more than that.
            .map(|max| {
                if lower.contains("(otpm)") {
                    max.saturating_mul(WINDOW_PER_REPLY)
                } else {
                    max
                }
            }),
    }
}

fn message_in(body: &str) -> String {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let root = parsed.get(0).unwrap_or(&parsed);
    let error = root.get("error").unwrap_or(root);
    let found = [
        error.get("message"),
        error.get("detail"),
        error.get("title"),
        Some(error).filter(|error| error.is_string()),
    ];
    let message = found.into_iter().flatten().next().map(|message| {
        message
            .as_str()
            .map_or_else(|| message.to_string(), str::to_owned)
    });
    let message = message.unwrap_or_else(|| {
        body.split_whitespace()
            .take(200)
            .collect::<Vec<_>>()
            .join(" ")
    });
    message[..message.floor_char_boundary(MESSAGE_BYTES_MAX)].to_owned()
}
