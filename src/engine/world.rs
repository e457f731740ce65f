//! Everything outside the machine, as the driver sees it.

use super::Frontend;
use crate::domain::{Ending, Event, Halt};
use crate::machine::{Effect, State};

/// Performs effects: `Parts` for a real run, and a fake in the simulation.
pub trait World {
    /// Does one thing, and says what came of it.
    fn perform(
        &mut self,
        effect: Effect,
        state: &State,
        progress: &mut dyn Frontend,
    ) -> Result<Vec<Event>, Stop>;

    /// Whether a person is asking to stop.
    fn halted(&self) -> Result<(), Halt>;
}

/// An effect did not get to its end, so the run comes to rest.
#[derive(Debug)]
pub struct Stop {
    /// What the effect had done until then.
    pub events: Vec<Event>,
    pub error: anyhow::Error,
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self {
            events: Vec::new(),
            error: error.into(),
        }
    }
}

/// A sub-agent has come to rest in a way that holds for its parent too.
#[derive(Debug)]
pub struct Pause(pub Ending);

impl std::fmt::Display for Pause {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.phase().fmt(out)
    }
}

impl std::error::Error for Pause {}
