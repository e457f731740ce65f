//! One writer at a time in a user's checkout: an operation, or one change of a run in place.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

const JOBS: &str = "jobs";

/// The kernel frees a dead holder's lock.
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
    /// `folder` is where we keep what belongs to the checkout. `None` if someone else is at work there.
    pub fn try_take(folder: &Path) -> io::Result<Option<Self>> {
        let Some(lock) = try_lock(&folder.join("lock"))? else {
            return Ok(None);
        };
        Ok(try_lock(&Self::command_lock(folder))?.map(|_| lock))
    }

    /// A command outlives its agent, so its keeper holds a lock of its own.
    pub fn command_lock(folder: &Path) -> PathBuf {
        folder.join("command-lock")
    }

    pub fn for_command(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        file.lock()?;
        Ok(Self(file))
    }

    /// Held for as long as the run has jobs in the background, which change files at any time.
    pub fn for_jobs(folder: &Path, run: &str) -> io::Result<Self> {
        Self::for_command(&folder.join(JOBS).join(run))
    }

    /// Ask while holding the checkout, as only then can no job start.
    pub fn shows_other_jobs(folder: &Path, run: &str) -> bool {
        let mut is_shared = false;
        for sign in folder.join(JOBS).read_dir().into_iter().flatten().flatten() {
            match try_lock(&sign.path()) {
                Ok(Some(_stale)) => _ = fs::remove_file(sign.path()),
                Ok(None) | Err(_) => is_shared |= sign.file_name() != run,
            }
        }
        is_shared
    }

    /// A child that is given this keeps the lock, should we die before it.
    pub fn share(&self) -> io::Result<File> {
        self.0.try_clone()
    }
}

impl Drop for CheckoutLock {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
