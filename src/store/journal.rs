//! Appends to the journals of runs, and reads them back.

use anyhow::{Context, Result};
use rusqlite::{Transaction, params};

use super::{Store, inbox, index};
use crate::domain::{Entry, Halt, Problem, RunId, Summary};

/// What a commit has to survive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Survives {
    /// The end of the process. The commit is synced along with the next one that has to survive a
    /// power cut.
    Kill,
    PowerCut,
}

/// One commit's worth of a run's journal.
pub struct JournalCommit<'a> {
    pub run: &'a RunId,
    pub entries: &'a [Entry],
    /// For the index. A run's first entries need it.
    pub summary: Option<&'a Summary>,
    /// The key of the last inbox item among the entries. The inbox is emptied up to it.
    pub delivered: Option<i64>,
    pub survives: Survives,
}

impl Store {
    fn set_synchronous(&self, level: &str) -> Result<()> {
        let connection = self.connection.borrow();
        connection.pragma_update(None, "synchronous", level)?;
        Ok(())
    }

    /// Writes the entries, the run's row in the index and its inbox in one transaction.
    pub fn append(&self, commit: &JournalCommit) -> Result<()> {
        let skips_sync = commit.survives == Survives::Kill && self.has_log;
        if skips_sync {
            self.set_synchronous("NORMAL")?;
        }
        let appended = self.write(|transaction| insert(transaction, commit));
        if skips_sync {
            self.set_synchronous("FULL")?;
        }
        let run = commit.run;
        match appended {
            Err(error) if !error.is::<Halt>() => Err(Problem::failure(
                format!("cannot save the run: {error:#}"),
                format!(
                    "nothing is lost: free some disk space if it is full, \
                     then `codeagent resume {run}`"
                ),
            )),
            other => other,
        }
    }

    /// The entries after number `after`.
    pub fn entries(&self, run: &RunId, after: u64) -> Result<Vec<Entry>> {
        let connection = self.connection.borrow();
        let mut query = connection.prepare_cached(
            "SELECT seq, body FROM events \
             WHERE run = (SELECT key FROM runs WHERE id = ?) AND seq > ? ORDER BY seq",
        )?;
        let entries = query.query_and_then(params![run.as_str(), after as i64], |row| {
            let seq: i64 = row.get(0)?;
            serde_json::from_slice(row.get_ref(1)?.as_bytes()?)
                .with_context(|| format!("entry {seq} of run {run} is damaged"))
        })?;
        entries.collect()
    }
}

fn insert(transaction: &Transaction, commit: &JournalCommit) -> Result<()> {
    let run = commit.run.as_str();
    if let Some(summary) = commit.summary {
        index::update(transaction, summary)?;
    }
    let mut insert = transaction
        .prepare_cached("INSERT INTO events VALUES ((SELECT key FROM runs WHERE id = ?), ?, ?)")?;
    for entry in commit.entries {
        insert.execute(params![
            run,
            entry.seq as i64,
            serde_json::to_string(entry)?
        ])?;
    }
    if let Some(last) = commit.delivered {
        inbox::remove_up_to(transaction, commit.run, last)?;
    }
    Ok(())
}
