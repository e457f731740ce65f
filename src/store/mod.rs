//! The database: journals, their index, and what runs share. A commit is on disk when it returns.

mod claim;
mod facts;
mod index;
mod open;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior, params};

pub use claim::Claim;
pub use facts::Topic;
pub use index::{Filter, Row};
pub use open::FORMAT_VERSION;

use crate::domain::{Entry, Event, Halt, Problem, RunId, Summary};
use crate::exec::Interrupt;
use open::LOCK_PATIENCE;

/// How long a write waits for another's before it says so, and can be stopped.
const QUIET_WAIT: Duration = Duration::from_secs(2);
const WAIT_SLICE: Duration = Duration::from_millis(100);

/// Tells a person why nothing is happening.
pub type Notice = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Store {
    connection: RefCell<Connection>,
    /// Whether a commit that skips its sync is safe from a crash of the process, and harms no other.
    has_log: bool,
    pub notice: Option<Notice>,
    /// Ends a long wait for another process.
    pub interrupt: Option<Interrupt>,
}

/// What a commit has to survive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Survives {
    /// The next commit that survives a power cut takes it along.
    Kill,
    PowerCut,
}

/// One commit's worth of a run's journal.
pub struct Appendix<'a> {
    pub run: &'a RunId,
    pub entries: &'a [Entry],
    /// For the index. A run's first entries need it.
    pub summary: Option<&'a Summary>,
    /// The last inbox item among the entries.
    pub delivered: Option<i64>,
    pub survives: Survives,
}

impl Store {
    fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let connection = self.connection.borrow();
        connection.busy_timeout(WAIT_SLICE)?;
        let transaction = self.begin(&connection);
        connection.busy_timeout(LOCK_PATIENCE)?;
        let transaction = transaction?;
        let value = work(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    /// Only a process that is suspended inside a write keeps others waiting for long.
    fn begin<'a>(&self, connection: &'a Connection) -> Result<Transaction<'a>> {
        let started = Instant::now();
        let mut notice = self.notice.as_ref();
        loop {
            // Taking the write lock first means waiting for it; upgrading later would fail at once.
            let begun = Transaction::new_unchecked(connection, TransactionBehavior::Immediate);
            let code = begun
                .as_ref()
                .err()
                .and_then(rusqlite::Error::sqlite_error_code);
            if code != Some(ErrorCode::DatabaseBusy) || started.elapsed() > LOCK_PATIENCE {
                return begun.with_context(|| {
                    format!("cannot write to {}", connection.path().unwrap_or_default())
                });
            }
            if started.elapsed() < QUIET_WAIT {
                continue;
            }
            if let Some(notice) = notice.take() {
                notice(
                    "waiting for the database, which another process has locked; \
                     if that one is suspended, continue or end it",
                );
            }
            if let Some(interrupt) = &self.interrupt {
                interrupt.check()?;
            }
        }
    }

    fn set_synchronous(&self, level: &str) -> Result<()> {
        Ok(self
            .connection
            .borrow()
            .pragma_update(None, "synchronous", level)?)
    }

    pub fn append(&self, appendix: &Appendix) -> Result<()> {
        let skips_sync = appendix.survives == Survives::Kill && self.has_log;
        if skips_sync {
            self.set_synchronous("NORMAL")?;
        }
        let appended = self.write(|transaction| insert(transaction, appendix));
        if skips_sync {
            self.set_synchronous("FULL")?;
        }
        let run = appendix.run;
        match appended {
            Err(error) if !error.is::<Halt>() => Err(Problem::failure(
                format!("cannot save the run: {error:#}"),
                format!(
                    "nothing is lost: free some disk space if it is full, then `codeagent resume {run}`"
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

    /// The runs for which something has been left.
    pub fn runs_with_mail(&self) -> Result<Vec<RunId>> {
        let connection = self.connection.borrow();
        let mut query = connection.prepare_cached("SELECT DISTINCT run FROM inbox")?;
        let ids = query.query_and_then([], |row| {
            RunId::try_from(row.get::<_, String>(0)?).map_err(anyhow::Error::msg)
        })?;
        ids.collect()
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

fn insert(transaction: &Transaction, appendix: &Appendix) -> Result<()> {
    let run = appendix.run.as_str();
    if let Some(summary) = appendix.summary {
        index::update(transaction, summary)?;
    }
    let mut insert = transaction
        .prepare_cached("INSERT INTO events VALUES ((SELECT key FROM runs WHERE id = ?), ?, ?)")?;
    for entry in appendix.entries {
        insert.execute(params![
            run,
            entry.seq as i64,
            serde_json::to_string(entry)?
        ])?;
    }
    if let Some(last) = appendix.delivered {
        transaction.execute(
            "DELETE FROM inbox WHERE run = ? AND key <= ?",
            params![run, last],
        )?;
    }
    Ok(())
}
