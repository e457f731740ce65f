//! Events on their way from the machine to the disk, and from there to the front end.

use anyhow::Result;

use super::{Clock, Frontend};
use crate::domain::{Entry, Event, RunId, Summary};
use crate::machine::State;
use crate::store::Store;

/// Where entries become durable.
pub trait Log {
    fn append(
        &self,
        run: &RunId,
        entries: &[Entry],
        summary: Option<&Summary>,
        delivered: Option<i64>,
    ) -> Result<()>;
    fn inbox(&self, run: &RunId) -> Result<Vec<(i64, Event)>>;
}

impl Log for Store {
    fn append(
        &self,
        run: &RunId,
        entries: &[Entry],
        summary: Option<&Summary>,
        delivered: Option<i64>,
    ) -> Result<()> {
        Store::append(self, run, entries, summary, delivered)
    }

    fn inbox(&self, run: &RunId) -> Result<Vec<(i64, Event)>> {
        Store::inbox(self, run)
    }
}

pub struct Journal<'a> {
    state: &'a mut State,
    log: &'a dyn Log,
    clock: &'a dyn Clock,
    pub frontend: &'a mut dyn Frontend,
    /// Folded in, and not yet on disk. No effect may start while there are any.
    pending: Vec<Entry>,
    delivered: Option<i64>,
    /// The index says that the run is at work, which is all that it says while that lasts.
    indexed_as_working: bool,
    /// The state has left the journal behind, so nothing more may be stored.
    spoilt: bool,
}

impl<'a> Journal<'a> {
    /// `pending` are entries that `state` holds and the log does not.
    pub fn new(
        state: &'a mut State,
        pending: Vec<Entry>,
        log: &'a dyn Log,
        clock: &'a dyn Clock,
        frontend: &'a mut dyn Frontend,
    ) -> Self {
        Self {
            state,
            log,
            clock,
            frontend,
            pending,
            delivered: None,
            indexed_as_working: false,
            spoilt: false,
        }
    }

    pub fn state(&self) -> &State {
        self.state
    }

    /// For a front end that needs the state while it is called.
    pub fn split(&mut self) -> (&State, &mut dyn Frontend) {
        (self.state, self.frontend)
    }

    pub fn is_spoilt(&self) -> bool {
        self.spoilt
    }

    pub fn record(&mut self, event: Event) -> Result<()> {
        let entry = Entry {
            event,
            seq: self.state.seq + 1,
            at: self.clock.now(),
        };
        self.state
            .apply(&entry)
            .inspect_err(|_| self.spoilt = true)?;
        self.pending.push(entry);
        Ok(())
    }

    /// All that was recorded since the last commit costs one sync.
    pub fn commit(&mut self) -> Result<()> {
        anyhow::ensure!(!self.spoilt, "the run's state is ahead of its journal");
        if self.pending.is_empty() {
            return Ok(());
        }
        let working = self.state.phase.is_working();
        // A batch's budget is summed from the index.
        let summary = (!working || !self.indexed_as_working || self.state.run.batch.is_some())
            .then(|| self.state.summary());
        self.log
            .append(
                &self.state.run.id,
                &self.pending,
                summary.as_ref(),
                self.delivered.take(),
            )
            .inspect_err(|_| self.spoilt = true)?;
        self.indexed_as_working = working;
        for entry in std::mem::take(&mut self.pending) {
            tracing::debug!(run = %self.state.run.id, seq = entry.seq, phase = %self.state.phase, "committed");
            self.frontend.event(&entry, self.state);
        }
        Ok(())
    }

    pub fn commit_one(&mut self, event: Event) -> Result<()> {
        self.record(event)?;
        self.commit()
    }

    /// Takes in what other threads and processes have left for the run. Returns whether there was any.
    pub fn deliver(&mut self) -> Result<bool> {
        let (before, inbox) = (self.delivered, self.log.inbox(&self.state.run.id)?);
        for (key, event) in inbox.into_iter().filter(|(key, _)| Some(*key) > before) {
            self.record(event)?;
            self.delivered = Some(key);
        }
        Ok(self.delivered != before)
    }
}
