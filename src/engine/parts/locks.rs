//! The locks that keep runs and operations from changing the user's checkout at the same time.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{RunFiles, SharedContext};
use crate::domain::Event;
use crate::engine::{Frontend, Live};
use crate::machine::State;
use crate::workspace::CheckoutLock;

const LOCK_RETRY: Duration = Duration::from_millis(5);
/// A shorter wait is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(1);
const WAITING: &str = "waiting for another run or operation that is changing this checkout";

impl RunFiles {
    /// Lets other runs in the same checkout see whether this one has background jobs.
    pub(super) fn show_jobs(&mut self, shared: &SharedContext, state: &State) {
        let place = &state.run.place;
        if state.jobs.is_empty() {
            // A sub-agent only borrows the sign, which may stand for its parent's jobs.
            if !state.is_child() {
                self.jobs_sign = None;
            }
        } else if place.in_place() && self.jobs_sign.is_none() {
            let folder = shared.agent.dirs.project(&place.origin);
            self.jobs_sign = CheckoutLock::for_jobs(&folder, shared.site().name()).ok();
        }
    }

    pub(super) fn release_change(&mut self) {
        self.change_lock = None;
    }

    pub(super) fn lock_for_operation(
        &mut self,
        shared: &SharedContext,
        progress: &mut dyn Frontend,
    ) -> Result<Vec<Event>> {
        self.settle();
        self.release_change();
        let mut events = Vec::new();
        self.operation_lock = Some(lock_checkout(shared, progress, &mut events)?);
        Ok(events)
    }

    pub(super) fn release_operation(&mut self) {
        self.operation_lock = None;
    }
}

/// Waits for the lock. A long wait adds `Waited` to `events`, so that no budget counts it.
pub(super) fn lock_checkout(
    shared: &SharedContext,
    progress: &mut dyn Frontend,
    events: &mut Vec<Event>,
) -> Result<CheckoutLock> {
    let folder = shared.agent.dirs.project(&shared.run.place.origin);
    let started = Instant::now();
    let mut has_said_so = false;
    loop {
        if let Some(lock) = CheckoutLock::try_take(&folder)? {
            if has_said_so {
                events.push(Event::Waited);
            }
            return Ok(lock);
        }
        if !has_said_so && started.elapsed() > QUIET_WAIT {
            progress.live(Live::Blocked(WAITING));
            has_said_so = true;
        }
        shared.interrupt.sleep(LOCK_RETRY)?;
    }
}
