//! Keeps requests within a model's per-minute limits. The state is a [`Pace`] in the database, so
//! that all runs share it; governor does the arithmetic.

use std::cell::Cell;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::{Clock, FakeRelativeClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{NotKeyed, StateStore};
use governor::{Quota, RateLimiter};

use super::headers::{Allowance, Gauge};
use crate::domain::{Millis, Pace, RateLimits};

const MINUTE_MS: i64 = 60_000;

/// How long until the allowance is whole again.
struct Debt<'a>(&'a Cell<Nanos>);

impl StateStore for Debt<'_> {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, _: &NotKeyed, measure: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let (outcome, debt) = measure(Some(self.0.get()))?;
        self.0.set(debt);
        Ok(outcome)
    }
}

/// When the allowance is whole again after taking `amount`, or else how long to wait.
fn take(
    per_minute: Option<u32>,
    amount: u64,
    whole_at: Millis,
    now: Millis,
) -> Result<Millis, i64> {
    let Some(limit) = per_minute.and_then(NonZeroU32::new) else {
        return Ok(whole_at);
    };
    // More than a minute's worth waits for all of it, and then lets the provider decide.
    let amount = NonZeroU32::new(amount.min(limit.get().into()) as u32).unwrap_or(NonZeroU32::MIN);
    let debt =
        Cell::new(Duration::from_millis((whole_at - now).clamp(0, 2 * MINUTE_MS) as u64).into());
    let clock = FakeRelativeClock::default();
    let limiter = RateLimiter::<_, _, _, NoOpMiddleware<Nanos>>::new(
        Quota::per_minute(limit),
        Debt(&debt),
        clock.clone(),
    );
    match limiter.check_n(amount) {
        Ok(Err(not_until)) => Err(not_until.wait_time_from(clock.now()).as_millis() as i64 + 1),
        _ => Ok(now + Duration::from(debt.get()).as_millis() as i64),
    }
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
        _ => Err(requests.err().max(tokens.err()).unwrap_or_default()),
    }
}

/// Replaces a booking's estimate with what was really used, and with what the provider says.
pub fn correct(
    pace: &mut Pace,
    limits: RateLimits,
    (booked, used): (u64, u64),
    allowance: Option<Allowance>,
    now: Millis,
) {
    if let Some(limit) = limits.tokens_per_minute.filter(|limit| *limit > 0) {
        let share = |tokens: u64| tokens.min(limit.into()) as i64 * MINUTE_MS / i64::from(limit);
        pace.tokens_whole_at += share(used) - share(booked);
    }
    let Allowance { requests, tokens } = allowance.unwrap_or_default();
    let believe = |gauge: Option<Gauge>, limit: &mut Option<u32>, whole_at: &mut Millis| {
        let Some(gauge) = gauge else { return };
        let spent = i64::from(gauge.limit.saturating_sub(gauge.remaining));
        // Other runs may have booked since, so the provider can only add to what we know.
        *whole_at = (now + spent * MINUTE_MS / i64::from(gauge.limit) + 1).max(*whole_at);
        *limit = Some(gauge.limit);
    };
    believe(
        requests,
        &mut pace.limits.requests_per_minute,
        &mut pace.requests_whole_at,
    );
    believe(
        tokens,
        &mut pace.limits.tokens_per_minute,
        &mut pace.tokens_whole_at,
    );
}
