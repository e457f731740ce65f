//! Events on their way from the machine to the disk, and from there to the front end.

use anyhow::Result;

use super::secrets::Secrets;
use super::{Clock, Frontend};
use crate::domain::{Entry, Event, RunId};
use crate::machine::State;
use crate::store::{Appendix, Store, Survives};

/// Where entries become durable.
pub trait Log {
    fn append(&self, appendix: &Appendix) -> Result<()>;
    fn inbox(&self, run: &RunId) -> Result<Vec<(i64, Event)>>;
}

impl Log for Store {
    fn append(&self, appendix: &Appendix) -> Result<()> {
        Store::append(self, appendix)
    }

    fn inbox(&self, run: &RunId) -> Result<Vec<(i64, Event)>> {
        Store::inbox(self, run)
    }
}

/// What a journal is kept with.
#[derive(Clone, Copy)]
pub struct Backing<'a> {
    pub log: &'a dyn Log,
    pub clock: &'a dyn Clock,
    pub secrets: &'a Secrets,
}

pub struct Journal<'a> {
    state: &'a mut State,
    with: Backing<'a>,
    frontend: &'a mut dyn Frontend,
    /// Folded in, and not yet written.
    pending: Vec<Entry>,
    delivered: Option<i64>,
    /// The index says that the run is at work, which is all that it says while that lasts.
    indexed_as_working: bool,
    /// The state has left the journal behind, so nothing more may be stored.
    spoilt: bool,
}

impl<'a> Journal<'a> {
    /// For a run that no one is driving. `pending` are entries that `state` holds and the log does not.
    pub fn open(
        state: &'a mut State,
        pending: Vec<Entry>,
        with: Backing<'a>,
        frontend: &'a mut dyn Frontend,
    ) -> Result<Self> {
        let mut journal = Self {
            state,
            with,
            frontend,
            pending,

            delivered: None,
            indexed_as_working: false,
            spoilt: false,
        };
        if journal.state.phase.is_working() {
            journal.record(Event::Recovered)?;
        }
        Ok(journal)
    }

    pub fn state(&self) -> &State {
        self.state
    }

    /// For an effect, which shows its progress.
    pub fn split(&mut self) -> (&State, &mut dyn Frontend) {
        (self.state, self.frontend)
    }

    pub fn is_spoilt(&self) -> bool {
        self.spoilt
    }

    pub fn record(&mut self, mut event: Event) -> Result<()> {
        self.with.secrets.take_out_of(&mut event)?;
        let entry = Entry {
            event,
            seq: self.state.seq + 1,
            at: self.with.clock.now(),
        };
        self.state
            .apply(&entry)
            .inspect_err(|_| self.spoilt = true)?;
        self.pending.push(entry);
        Ok(())
    }

    /// All that was recorded since the last commit costs one sync.
    pub fn commit(&mut self) -> Result<()> {
        self.flush(Survives::PowerCut)
    }

    /// Without a sync. Whatever changes a file records its start first, and that commit syncs both.
    pub fn write_reply(&mut self) -> Result<()> {
        let is_reply = |entry: &Entry| matches!(entry.event, Event::ModelReplied { .. });
        if self.pending.iter().any(is_reply) {
            self.flush(Survives::Kill)?;
        }
        Ok(())
    }

    fn flush(&mut self, survives: Survives) -> Result<()> {
        anyhow::ensure!(!self.spoilt, "the run's state is ahead of its journal");
        let entries = std::mem::take(&mut self.pending);
        if !entries.is_empty() {
            self.append(&entries, survives)?;
        }
        for entry in entries {
            tracing::debug!(run = %self.state.run.id, seq = entry.seq, phase = %self.state.phase, "committed");
            self.frontend.event(&entry, self.state);
        }
        Ok(())
    }

    fn append(&mut self, entries: &[Entry], survives: Survives) -> Result<()> {
        let working = self.state.phase.is_working();
        // A batch's budget is summed from the index.
        let is_news = !working || !self.indexed_as_working || self.state.run.batch.is_some();
        let summary = is_news.then(|| self.state.summary());
        let appendix = Appendix {
            run: &self.state.run.id,
            entries,
            summary: summary.as_ref(),
            delivered: self.delivered.take(),
            survives,
        };
        self.with
            .log
            .append(&appendix)
            .inspect_err(|_| self.spoilt = true)?;
        self.indexed_as_working = working;
        Ok(())
    }

    /// Takes in what other threads and processes have left for the run. Returns whether there was any.
    pub fn deliver(&mut self) -> Result<bool> {
        let before = self.delivered;
        for (key, event) in self.with.log.inbox(&self.state.run.id)? {
            if Some(key) > before {
                self.record(event)?;
                self.delivered = Some(key);
            }
        }
        Ok(self.delivered != before)
    }
}
