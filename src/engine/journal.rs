//! Events on their way from the machine to the disk, and from there to the front end.

use anyhow::Result;

use super::secrets::Secrets;
use super::{Clock, Frontend};
use crate::domain::{Entry, Event, RunId};
use crate::machine::State;
use crate::store::{JournalCommit, Store, Survives};

/// Where entries become durable.
pub trait Log {
    fn append(&self, appendix: &JournalCommit) -> Result<()>;
    /// What others have left for the run, each with a key that grows.
    fn inbox(&self, run: &RunId) -> Result<Vec<(i64, Event)>>;
}

impl Log for Store {
    fn append(&self, appendix: &JournalCommit) -> Result<()> {
        Store::append(self, appendix)
    }

    fn inbox(&self, run: &RunId) -> Result<Vec<(i64, Event)>> {
        Store::inbox(self, run)
    }
}

/// What a journal needs to date, clean and store its entries.
#[derive(Clone, Copy)]
pub struct Backing<'a> {
    pub log: &'a dyn Log,
    pub clock: &'a dyn Clock,
    pub secrets: &'a Secrets,
}

/// The one way to add to a run's history. It folds each event into the state at once, and stores
/// the events in batches.
pub struct Journal<'a> {
    state: &'a mut State,
    backing: Backing<'a>,
    frontend: &'a mut dyn Frontend,
    /// Folded in, and not yet written.
    pending: Vec<Entry>,
    /// The key of the last inbox message that was recorded. The next write removes it from the
    /// inbox.
    delivered: Option<i64>,
    /// The run index already says that the run is at work, and needs no update until it rests.
    indexed_as_working: bool,
    /// An event was illegal or a write failed. The state no longer matches what is stored, so
    /// nothing more may be stored.
    spoilt: bool,
}

impl<'a> Journal<'a> {
    /// A run that was still at work has lost its process, which is recorded here. `pending` are
    /// entries that `state` holds and the log does not.
    pub fn open(
        state: &'a mut State,
        pending: Vec<Entry>,
        backing: Backing<'a>,
        frontend: &'a mut dyn Frontend,
    ) -> Result<Self> {
        let mut journal = Self {
            state,
            backing,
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

    /// The state and the front end at once, as an effect needs them.
    pub fn split(&mut self) -> (&State, &mut dyn Frontend) {
        (self.state, self.frontend)
    }

    pub fn is_spoilt(&self) -> bool {
        self.spoilt
    }

    /// Folds the event in, without its secrets. It is stored by the next commit.
    pub fn record(&mut self, mut event: Event) -> Result<()> {
        self.backing.secrets.take_out_of(&mut event)?;
        let entry = Entry {
            event,
            seq: self.state.seq + 1,
            at: self.backing.clock.now(),
        };
        self.state
            .apply(&entry)
            .inspect_err(|_| self.spoilt = true)?;
        self.pending.push(entry);
        Ok(())
    }

    /// Stores all that was recorded since the last commit, with one sync.
    pub fn commit(&mut self) -> Result<()> {
        self.flush(Survives::PowerCut)
    }

    /// Stores a pending reply of the model, so that a kill does not lose it. It needs no sync:
    /// whatever changes a file commits its start first, and that syncs both.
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
            tracing::debug!(
                run = %self.state.run.id,
                seq = entry.seq,
                phase = %self.state.phase,
                "committed"
            );
            self.frontend.event(&entry, self.state);
        }
        Ok(())
    }

    fn append(&mut self, entries: &[Entry], survives: Survives) -> Result<()> {
        let working = self.state.phase.is_working();
        // A batch's budget is summed from the index.
        let is_news = !working || !self.indexed_as_working || self.state.run.batch.is_some();
        let summary = if is_news {
            Some(self.state.summary())
        } else {
            None
        };
        let appendix = JournalCommit {
            run: &self.state.run.id,
            entries,
            summary: summary.as_ref(),
            delivered: self.delivered.take(),
            survives,
        };
        self.backing
            .log
            .append(&appendix)
            .inspect_err(|_| self.spoilt = true)?;
        self.indexed_as_working = working;
        Ok(())
    }

    /// Records what other threads and processes have left for the run. Returns whether there was
    /// any.
    pub fn deliver(&mut self) -> Result<bool> {
        let before = self.delivered;
        for (key, event) in self.backing.log.inbox(&self.state.run.id)? {
            if Some(key) > before {
                self.record(event)?;
                self.delivered = Some(key);
            }
        }
        Ok(self.delivered != before)
    }
}
