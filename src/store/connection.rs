//! The open database, and how a write waits for the writes of other processes.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};

use crate::exec::Interrupt;

/// Far longer than any transaction; only a process that is suspended inside one uses it up.
pub(super) const LOCK_PATIENCE: Duration = Duration::from_mins(10);
/// How long a write waits for another's before it says so, and can be stopped.
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// How long SQLite waits for the write lock before we look for an interrupt.
const WAIT_SLICE: Duration = Duration::from_millis(100);

/// Tells a person why nothing is happening.
pub type Notice = Arc<dyn Fn(&str) + Send + Sync>;

/// One connection to the database. Each thread opens its own.
pub struct Store {
    pub(super) connection: RefCell<Connection>,
    /// Whether SQLite keeps a write-ahead log. Only then does a commit that skips its sync survive
    /// a crash of the process, and harm no other commit.
    pub(super) has_log: bool,
    /// Is called once if a write has to wait long for another process.
    pub notice: Option<Notice>,
    /// Ends a long wait for another process.
    pub interrupt: Option<Interrupt>,
}

impl Store {
    pub(super) fn new(connection: Connection) -> Self {
        Self {
            connection: connection.into(),
            has_log: false,
            notice: None,
            interrupt: None,
        }
    }

    /// Folds the write-ahead log into the database file, and gives free pages back.
    pub fn compact(&self) -> Result<()> {
        let connection = self.connection.borrow();
        connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")?;
        Ok(())
    }

    /// Does `work` in one transaction, which is committed unless `work` fails.
    pub(super) fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let connection = self.connection.borrow();
        connection.busy_timeout(WAIT_SLICE)?;
        let transaction = self.begin(&connection);
        connection.busy_timeout(LOCK_PATIENCE)?;
        let transaction = transaction?;
        let value = work(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    /// Waits for the write lock. That takes long only if a process is suspended inside a write.
    fn begin<'a>(&self, connection: &'a Connection) -> Result<Transaction<'a>> {
        let started = Instant::now();
        let mut notice = self.notice.as_ref();
        loop {
            // Taking the write lock first means waiting for it; upgrading later would fail at once.
            let begun = Transaction::new_unchecked(connection, TransactionBehavior::Immediate);
            let is_busy = match &begun {
                Ok(_) => false,
                Err(error) => error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy),
            };
            if !is_busy || started.elapsed() > LOCK_PATIENCE {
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
}
