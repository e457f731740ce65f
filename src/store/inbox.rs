//! Events that wait for the process that drives a run, as only it may write to the journal.

use anyhow::Result;
use rusqlite::{Transaction, params};

use super::Store;
use super::index::parse_run_id;
use crate::domain::{Event, RunId};

impl Store {
    /// Leaves an event for whoever drives the run.
    pub fn post(&self, run: &RunId, event: &Event) -> Result<()> {
        let body = serde_json::to_string(event)?;
        self.write(|transaction| {
            transaction.execute(
                "INSERT INTO inbox (run, body) VALUES (?, ?)",
                params![run.as_str(), body],
            )?;
            Ok(())
        })
    }

    /// The runs whose inbox is not empty.
    pub fn runs_with_mail(&self) -> Result<Vec<RunId>> {
        let connection = self.connection.borrow();
        let mut query = connection.prepare_cached("SELECT DISTINCT run FROM inbox")?;
        let ids = query.query_and_then([], |row| parse_run_id(row.get(0)?))?;
        ids.collect()
    }

    /// The events that wait for the run, oldest first, each with its key.
    pub fn inbox(&self, run: &RunId) -> Result<Vec<(i64, Event)>> {
        let connection = self.connection.borrow();
        let mut query =
            connection.prepare_cached("SELECT key, body FROM inbox WHERE run = ? ORDER BY key")?;
        let items = query.query_and_then([run.as_str()], |row| {
            let key: i64 = row.get(0)?;
            let event: Event = serde_json::from_slice(row.get_ref(1)?.as_bytes()?)?;
            Ok((key, event))
        })?;
        items.collect()
    }
}

pub(super) fn remove_up_to(transaction: &Transaction, run: &RunId, last_key: i64) -> Result<()> {
    transaction.execute(
        "DELETE FROM inbox WHERE run = ? AND key <= ?",
        params![run.as_str(), last_key],
    )?;
    Ok(())
}
