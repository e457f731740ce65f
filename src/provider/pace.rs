//! Keeps requests within a model's per-minute limits.
//!
//! A limit is an allowance that refills evenly over a minute, so one number describes it: the time
//! at which it will be whole again. Each booking moves that time on, and has to wait if it would
//! move it more than a minute ahead. The times are a [`Pace`] in the database, which all processes
//! share and which survives a restart.
//!
//! No rate-limiting library is used. Requests and tokens are booked together or not at all, a
//! booking is corrected afterwards, and the provider's headers change the limit. A limiter such as
//! governor's allows none of that, and would have to be rebuilt for every call.

use std::time::Duration;

use super::headers::{Allowance, LimitGauge};
use crate::domain::{Millis, Pace, RateLimits};

const MINUTE: Duration = Duration::from_mins(1);
const MINUTE_MS: i64 = 60_000;

/// When the allowance is whole again after taking `amount`, or else how many milliseconds to wait.
fn take(
    per_minute: Option<u32>,
    amount: u64,
    whole_at: Millis,
    now: Millis,
) -> Result<Millis, i64> {
    let Some(limit @ 1..) = per_minute else {
        return Ok(whole_at);
    };
    // More than a minute's worth waits for all of it, and then lets the provider decide.
    let amount = amount.clamp(1, u64::from(limit)) as u32;
    let refill_one = MINUTE / limit;
    let refill_all = refill_one * limit;
    // The cap keeps a clock that was set back from causing a long wait.
    let owed_ms = (whole_at - now).clamp(0, 2 * MINUTE_MS);
    let until_whole = Duration::from_millis(owed_ms as u64) + refill_one * amount;
    if until_whole > refill_all {
        return Err((until_whole - refill_all).as_millis() as i64 + 1);
    }
    Ok(now + until_whole.as_millis() as i64)
}

/// Books one request, or says how many milliseconds to wait before trying again.
pub fn reserve(pace: &mut Pace, limits: RateLimits, tokens: u64, now: Millis) -> Result<(), i64> {
    let requests = take(limits.requests_per_minute, 1, pace.requests_whole_at, now);
    let tokens = take(limits.tokens_per_minute, tokens, pace.tokens_whole_at, now);
    match (requests, tokens) {
        (Ok(requests), Ok(tokens)) => {
            pace.requests_whole_at = requests;
            pace.tokens_whole_at = tokens;
            Ok(())
        }
        (Err(wait), Ok(_)) | (Ok(_), Err(wait)) => Err(wait),
        (Err(for_requests), Err(for_tokens)) => Err(for_requests.max(for_tokens)),
    }
}

/// Replaces a booking's estimate of tokens with what was really used, and with what the provider
/// says.
pub fn correct(
    pace: &mut Pace,
    limits: RateLimits,
    (booked, used): (u64, u64),
    allowance: Option<Allowance>,
    now: Millis,
) {
    if let Some(limit @ 1..) = limits.tokens_per_minute {
        pace.tokens_whole_at += refill_ms(used, limit) - refill_ms(booked, limit);
    }
    let Some(allowance) = allowance else {
        return;
    };
    // Other runs may have booked since, so the provider can only add to what we know.
    if let Some(gauge) = allowance.requests {
        pace.limits.requests_per_minute = Some(gauge.limit);
        pace.requests_whole_at = pace.requests_whole_at.max(whole_at(gauge, now));
    }
    if let Some(gauge) = allowance.tokens {
        pace.limits.tokens_per_minute = Some(gauge.limit);
        pace.tokens_whole_at = pace.tokens_whole_at.max(whole_at(gauge, now));
    }
}

/// When the allowance will be whole again, by the provider's count.
fn whole_at(gauge: LimitGauge, now: Millis) -> Millis {
    let spent = gauge.limit.saturating_sub(gauge.remaining);
    now + refill_ms(u64::from(spent), gauge.limit) + 1
}

/// How long `amount` takes to come back. It is a minute at most.
fn refill_ms(amount: u64, per_minute: u32) -> i64 {
    amount.min(u64::from(per_minute)) as i64 * MINUTE_MS / i64::from(per_minute)
}
