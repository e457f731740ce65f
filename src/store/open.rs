//! Opens the database, and brings an older one up to date.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};
use rusqlite_migration::{M, Migrations};

use super::connection::{LOCK_PATIENCE, Store};
use crate::domain::Problem;
use crate::exec::platform;

/// Append only. Each version has a fixture in `fixtures/store/` that must keep opening.
const MIGRATIONS: &[M] = &[
    M::up(include_str!("schema.sql")),
    M::up(include_str!("format-2.sql")),
];
pub const FORMAT_VERSION: usize = MIGRATIONS.len();

impl Store {
    /// Creates the database if it is missing. One in a newer format is refused.
    pub fn open(path: &Path) -> Result<Self> {
        open(path).map_err(|error| explain(error, path))
    }
}

/// Words a failure to open the database for a person.
fn explain(error: anyhow::Error, path: &Path) -> anyhow::Error {
    let code = error
        .downcast_ref::<rusqlite::Error>()
        .and_then(rusqlite::Error::sqlite_error_code);
    match code {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Problem::failure(
            format!(
                "{} is damaged ({error}), and was left untouched",
                path.display()
            ),
            "restore it from a backup, or move it away to start afresh; \
             worktrees and branches are not in it",
        ),
        _ if error.is::<Problem>() => error,
        _ => error.context(format!("cannot open {}", path.display())),
    }
}

fn version_of(connection: &Connection) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Whether the error comes from a full or read-only disk. Even a reader meets those, as it needs
/// the index of the write-ahead log, which is a file beside the database.
fn lacks_room(error: &rusqlite::Error) -> bool {
    use ErrorCode::{CannotOpen, DiskFull, ReadOnly, SystemIoFailure};
    matches!(
        error.sqlite_error_code(),
        Some(CannotOpen | ReadOnly | DiskFull | SystemIoFailure)
    )
}

/// For a full or read-only disk. In exclusive mode, SQLite keeps the log's index in memory.
fn open_without_writing(path: &Path) -> Result<Connection> {
    let connection =
        Connection::open_with_flags_and_vfs(path, OpenFlags::SQLITE_OPEN_READ_ONLY, "unix-none")?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    if version_of(&connection).is_ok() {
        return Ok(connection);
    }
    // There is no log, and none can be made.
    let mut address =
        url::Url::from_file_path(path).map_err(|()| anyhow::anyhow!("the path is not absolute"))?;
    address.set_query(Some("immutable=1"));
    Ok(Connection::open_with_flags(
        address.as_str(),
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?)
}

fn open(path: &Path) -> Result<Store> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(LOCK_PATIENCE)?;
    // The log stays for the next process, which saves it the cost of creating and syncing one.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let version = match version_of(&connection) {
        Err(error) if path.exists() && lacks_room(&error) => {
            connection = open_without_writing(path)?;
            version_of(&connection)?
        }
        version => version?,
    };
    if version > FORMAT_VERSION as i64 {
        return Err(Problem::failure(
            format!(
                "{} was written by a newer codeagent (format {version}; \
                 this one reads up to {FORMAT_VERSION}), and was left untouched",
                path.display()
            ),
            "upgrade codeagent, or set CODEAGENT_HOME to another folder",
        ));
    }
    let folder = path.parent().unwrap_or(path);
    if connection.is_readonly(rusqlite::MAIN_DB)?
        || rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_err()
    {
        return Ok(Store::new(connection));
    }
    let has_log = !platform::is_network_filesystem(folder);
    prepare_for_writing(&mut connection, folder, version, has_log)?;
    let mut store = Store::new(connection);
    store.has_log = has_log;
    Ok(store)
}

/// Sets how commits are synced, and migrates the database in `folder` from its present `version`.
fn prepare_for_writing(
    connection: &mut Connection,
    folder: &Path,
    version: i64,
    has_log: bool,
) -> Result<()> {
    let journal_mode = if has_log { "WAL" } else { "DELETE" };
    // First runs may start side by side, and SQLite does not wait for a change of journal mode.
    let migration_lock = if version < FORMAT_VERSION as i64 {
        let lock = File::open(folder)?;
        lock.lock()?;
        Some(lock)
    } else {
        None
    };
    // The first real commit syncs the schema too.
    let synchronous = if version == 0 { "OFF" } else { "FULL" };
    connection.execute_batch(&format!(
        "PRAGMA synchronous = {synchronous}; PRAGMA journal_mode = {journal_mode};"
    ))?;
    if migration_lock.is_some() {
        Migrations::from_slice(MIGRATIONS).to_latest(connection)?;
        // Closing any descriptor of the database would drop SQLite's locks, so SQLite syncs it.
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA wal_checkpoint(PASSIVE);")?;
    }
    connection.execute_batch(
        "PRAGMA fullfsync = ON; PRAGMA wal_autocheckpoint = 128; \
         PRAGMA journal_size_limit = 1048576;",
    )?;
    Ok(())
}
