//! One writer at a time in a user's checkout: an operation, or one change of a run in place.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::disk::entries_of;

/// The folder with one lock file for each run that has jobs in the background.
const JOBS: &str = "jobs";

/// A file lock, held until this is dropped. The kernel frees a dead holder's lock.
pub struct CheckoutLock(File);

fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.create(true).append(true);
    options.open(path).or_else(|_| {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        options.open(path)
    })
}

fn try_lock(path: &Path) -> io::Result<Option<CheckoutLock>> {
    let file = open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(CheckoutLock(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl CheckoutLock {
    /// `None` if another run, operation or command is at work in the checkout. `folder` is where we
    /// keep our own files about that checkout.
    pub fn try_take(folder: &Path) -> io::Result<Option<Self>> {
        let Some(lock) = try_lock(&folder.join("lock"))? else {
            return Ok(None);
        };
        let is_command_running = try_lock(&Self::command_lock(folder))?.is_none();
        if is_command_running {
            return Ok(None);
        }
        Ok(Some(lock))
    }

    /// The path of a second lock. A command can outlive its agent, so the keeper process that runs
    /// it holds this one.
    pub fn command_lock(folder: &Path) -> PathBuf {
        folder.join("command-lock")
    }

    /// Waits for the lock at `path`.
    pub fn for_command(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        file.lock()?;
        Ok(Self(file))
    }

    /// Held for as long as the run has jobs in the background, which change files at any time.
    pub fn for_jobs(folder: &Path, run: &str) -> io::Result<Self> {
        Self::for_command(&folder.join(JOBS).join(run))
    }

    /// Whether a run other than `run` has jobs in the background. Ask while holding the checkout,
    /// as only then can no job start.
    pub fn shows_other_jobs(folder: &Path, run: &str) -> bool {
        let mut is_shared = false;
        for lock_file in entries_of(&folder.join(JOBS)) {
            match try_lock(&lock_file.path()) {
                Ok(Some(_stale)) => _ = fs::remove_file(lock_file.path()),
                Ok(None) | Err(_) => is_shared |= lock_file.file_name() != run,
            }
        }
        is_shared
    }

    /// A handle for a child process, which then keeps the lock should we die before it.
    pub fn share(&self) -> io::Result<File> {
        self.0.try_clone()
    }
}

impl Drop for CheckoutLock {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
