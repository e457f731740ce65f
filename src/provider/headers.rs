//! Rate-limit headers, in each provider's spelling.

use reqwest::header::HeaderMap;

use crate::domain::{Millis, Model, Quirk};

/// A per-minute limit, and how much of it is left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gauge {
    pub limit: u32,
    pub remaining: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    pub requests: Option<Gauge>,
    pub tokens: Option<Gauge>,
}

/// `{}` stands for `limit`, `remaining` or `reset`.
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

fn get<'a>(headers: &'a HeaderMap, pattern: &str, part: &str) -> Option<&'a str> {
    Some(
        headers
            .get(pattern.replace("{}", part))?
            .to_str()
            .ok()?
            .trim(),
    )
}

pub fn allowance(headers: &HeaderMap, model: &Model) -> Option<Allowance> {
    headers
        .keys()
        .any(|name| name.as_str().contains("ratelimit"))
        .then_some(())?;
    let gauge = |patterns: &[&str]| {
        patterns.iter().find_map(|pattern| {
            let number = |part| get(headers, pattern, part)?.parse::<u32>().ok();
            Some(Gauge {
                limit: number("limit").filter(|limit| *limit > 0)?,
                remaining: number("remaining")?,
            })
        })
    };
    let requests = if model.has(Quirk::DailyRequestHeaders) {
        None
    } else {
        gauge(REQUESTS)
    };
    Some(Allowance {
        requests,
        tokens: gauge(TOKENS),
    })
}

pub fn never_recovers(headers: &HeaderMap) -> bool {
    REQUESTS
        .iter()
        .chain(TOKENS)
        .any(|pattern| get(headers, pattern, "limit") == Some("0"))
}

pub fn retry_after(headers: &HeaderMap, now: Millis) -> Option<i64> {
    let exact = get(headers, "retry-after-ms", "").and_then(|text| duration(&format!("{text}ms")));
    exact.or_else(|| wait(get(headers, "retry-after", "")?, now))
}

pub fn reset_of_spent_limit(headers: &HeaderMap, now: Millis) -> Option<i64> {
    let spent = REQUESTS
        .iter()
        .filter(|pattern| get(headers, pattern, "remaining") == Some("0"));
    spent
        .chain(TOKENS)
        .find_map(|pattern| wait(get(headers, pattern, "reset")?, now))
}

fn wait(text: &str, now: Millis) -> Option<i64> {
    let date = || {
        text.parse()
            .or_else(|_| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text))
            .ok()
    };
    duration(text).or_else(|| Some((jiff::Timestamp::as_millisecond(date()?) - now).max(0)))
}

/// `2`, `0.5`, `120ms` or `2m59.56s`, in milliseconds, rounded up.
pub fn duration(text: &str) -> Option<i64> {
    let seconds = text
        .parse::<f64>()
        .ok()
        .or_else(|| Some(humantime::parse_duration(text).ok()?.as_secs_f64()))?;
    (seconds >= 0.0).then(|| (seconds * 1000.0 - 1e-6).ceil().min(1e12) as i64)
}
