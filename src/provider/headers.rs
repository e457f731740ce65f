//! Rate-limit headers, in each provider's spelling.

use reqwest::header::HeaderMap;

use crate::domain::{Millis, Model, Quirk};

/// A per-minute limit, and how much of it is left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LimitGauge {
    /// How many are allowed in a minute.
    pub limit: u32,
    /// How many can be used now.
    pub remaining: u32,
}

/// What a provider's response says of its per-minute limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    /// The limit on requests.
    pub requests: Option<LimitGauge>,
    /// The limit on tokens.
    pub tokens: Option<LimitGauge>,
}

/// Patterns of header names, in which `{}` stands for `limit`, `remaining` or `reset`.
const REQUESTS: &[&str] = &[
    "x-ratelimit-{}-requests",
    "anthropic-ratelimit-requests-{}",
    "x-ratelimit-{}-req-minute",
];
const TOKENS: &[&str] = &[
    "x-ratelimit-{}-tokens",
    "anthropic-ratelimit-input-tokens-{}",
    "anthropic-ratelimit-tokens-{}",
    "x-ratelimit-{}-tokens-minute",
];

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let value = headers.get(name)?.to_str().ok()?;
    Some(value.trim())
}

/// The header whose name is `pattern` with `part` filled in.
fn get<'a>(headers: &'a HeaderMap, pattern: &str, part: &str) -> Option<&'a str> {
    header(headers, &pattern.replace("{}", part))
}

/// `None` if the provider says nothing of rate limits.
pub fn allowance(headers: &HeaderMap, model: &Model) -> Option<Allowance> {
    if !headers
        .keys()
        .any(|name| name.as_str().contains("ratelimit"))
    {
        return None;
    }
    let requests = if model.has(Quirk::DailyRequestHeaders) {
        None
    } else {
        REQUESTS.iter().find_map(|pattern| gauge(headers, pattern))
    };
    let tokens = TOKENS.iter().find_map(|pattern| gauge(headers, pattern));
    Some(Allowance { requests, tokens })
}

fn gauge(headers: &HeaderMap, pattern: &str) -> Option<LimitGauge> {
    let limit: u32 = get(headers, pattern, "limit")?.parse().ok()?;
    let remaining: u32 = get(headers, pattern, "remaining")?.parse().ok()?;
    if limit == 0 {
        return None;
    }
    Some(LimitGauge { limit, remaining })
}

/// Whether some limit is zero, so that no wait helps.
pub fn never_recovers(headers: &HeaderMap) -> bool {
    REQUESTS
        .iter()
        .chain(TOKENS)
        .any(|pattern| get(headers, pattern, "limit") == Some("0"))
}

/// How many milliseconds the provider asks us to wait.
pub fn retry_after(headers: &HeaderMap, now: Millis) -> Option<i64> {
    if let Some(text) = header(headers, "retry-after-ms")
        && let Some(wait_ms) = duration(&format!("{text}ms"))
    {
        return Some(wait_ms);
    }
    wait(header(headers, "retry-after")?, now)
}

/// Milliseconds until the limit on requests resets if none remain, or else the limit on tokens.
pub fn reset_of_spent_limit(headers: &HeaderMap, now: Millis) -> Option<i64> {
    let spent = REQUESTS
        .iter()
        .filter(|pattern| get(headers, pattern, "remaining") == Some("0"));
    spent
        .chain(TOKENS)
        .find_map(|pattern| wait(get(headers, pattern, "reset")?, now))
}

/// A duration, or the time until a date, in milliseconds.
fn wait(text: &str, now: Millis) -> Option<i64> {
    if let Some(wait_ms) = duration(text) {
        return Some(wait_ms);
    }
    let date = match text.parse::<jiff::Timestamp>() {
        Ok(date) => date,
        Err(_) => jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(text)
            .ok()?,
    };
    Some((date.as_millisecond() - now).max(0))
}

/// `2`, `0.5`, `120ms` or `2m59.56s`, in milliseconds, rounded up.
pub fn duration(text: &str) -> Option<i64> {
    let seconds = match text.parse::<f64>() {
        Ok(seconds) => seconds,
        Err(_) => humantime::parse_duration(text).ok()?.as_secs_f64(),
    };
    if seconds < 0.0 || seconds.is_nan() {
        return None;
    }
    // The small amount keeps an error of floating point from rounding up to the next millisecond.
    let milliseconds = (seconds * 1000.0 - 1e-6).ceil();
    Some(milliseconds.min(1e12) as i64)
}
