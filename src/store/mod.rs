//! The database: journals, their index, and what runs share. A commit is on disk when it returns.

mod claim;
mod facts;
mod index;
mod open;

use std::cell::RefCell;

use anyhow::{Context, Result};
use rusqlite::{Connection, Transaction, TransactionBehavior, params};

pub use claim::Claim;
pub use facts::Topic;
pub use index::{Filter, Row};
pub use open::FORMAT_VERSION;

use crate::domain::{Entry, Event, Problem, RunId, Summary};

pub struct Store {
    connection: RefCell<Connection>,
}

impl Store {
    fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.borrow_mut();
        // Taking the write lock first means waiting for it; upgrading later would fail at once.
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = work(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    /// A run's first entries need its `summary`. `delivered` is the last inbox item among them.
    pub fn append(
        &self,
        run: &RunId,
        entries: &[Entry],
        summary: Option<&Summary>,
        delivered: Option<i64>,
    ) -> Result<()> {
        let appended = self.write(|transaction| {
            summary
                .map(|summary| index::update(transaction, summary))
                .transpose()?;
            let mut insert = transaction.prepare_cached(
                "INSERT INTO events VALUES ((SELECT key FROM runs WHERE id = ?), ?, ?)",
            )?;
            for entry in entries {
                insert.execute(params![
                    run.as_str(),
                    entry.seq as i64,
                    serde_json::to_string(entry)?
                ])?;
            }
            if let Some(last) = delivered {
                transaction.execute(
                    "DELETE FROM inbox WHERE run = ? AND key <= ?",
                    params![run.as_str(), last],
                )?;
            }
            Ok(())
        });
        appended.map_err(|error| {
            let hint = format!(
                "nothing is lost: free some disk space if it is full, then `codeagent resume {run}`"
            );
            Problem::failure(format!("cannot save the run: {error}"), hint)
        })
    }

    /// The entries after number `after`.
    pub fn entries(&self, run: &RunId, after: u64) -> Result<Vec<Entry>> {
        let connection = self.connection.borrow();
        let mut query = connection.prepare_cached("SELECT seq, body FROM events WHERE run = (SELECT key FROM runs WHERE id = ?) AND seq > ? ORDER BY seq")?;
        let entries = query.query_and_then(params![run.as_str(), after as i64], |row| {
            let seq: i64 = row.get(0)?;
            serde_json::from_slice(row.get_ref(1)?.as_bytes()?)
                .with_context(|| format!("entry {seq} of run {run} is damaged"))
        })?;
        entries.collect()
    }

    /// Leaves an event for whoever drives the run.
    pub fn post(&self, run: &RunId, event: &Event) -> Result<()> {
        let body = serde_json::to_string(event)?;
        self.write(|transaction| {
            Ok(transaction
                .execute(
                    "INSERT INTO inbox (run, body) VALUES (?, ?)",
                    params![run.as_str(), body],
                )
                .map(drop)?)
        })
    }

    pub fn inbox(&self, run: &RunId) -> Result<Vec<(i64, Event)>> {
        let connection = self.connection.borrow();
        let mut query =
            connection.prepare_cached("SELECT key, body FROM inbox WHERE run = ? ORDER BY key")?;
        query
            .query_and_then([run.as_str()], |row| {
                Ok((
                    row.get(0)?,
                    serde_json::from_slice(row.get_ref(1)?.as_bytes()?)?,
                ))
            })?
            .collect()
    }
}
