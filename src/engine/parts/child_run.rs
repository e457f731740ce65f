//! What a run needs of its sub-agents.
//!
//! A sub-agent is a whole run, and a run is built from these parts. So the parts cannot name its
//! type, and the run hands them the means to open one.

use anyhow::Result;

use super::RunFiles;
use crate::domain::{Entry, Event, RunId, RunSpec};
use crate::engine::Agent;
use crate::exec::Interrupt;
use crate::machine::State;

/// A sub-agent's run, as its parent sees it.
pub trait ChildRun {
    fn state(&self) -> &State;

    fn stored_entries(&self) -> Result<Vec<Entry>>;

    fn files(&mut self) -> &mut RunFiles;

    /// Makes the child stop when its parent does, and use the parent's key and address.
    fn answer_to(&mut self, interrupt: &Interrupt, main_provider: &str);

    fn record(&mut self, event: Event) -> Result<()>;

    /// Works until the child comes to rest.
    fn drive(&mut self) -> Result<()>;

    /// Settles what the child had in flight when its process died, and starts nothing new.
    fn come_to_rest(&mut self) -> Result<()>;
}

pub type OpenChild = Box<dyn ChildRun>;

/// The two ways to open a sub-agent's run.
#[derive(Clone, Copy)]
pub struct ChildRuns {
    /// Gives `None` if no run has this id yet.
    pub load: fn(&Agent, &RunId) -> Result<Option<OpenChild>>,
    /// The id is that of the parent.
    pub create: fn(&Agent, &RunId, RunSpec) -> Result<OpenChild>,
}
