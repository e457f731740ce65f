//! The refs that we write in the user's repository: a run's pin, and its branch.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use git2::{ErrorCode, Oid, Repository};

use super::Origin;
use crate::domain::{Place, RunId};

/// Marks our own entries in a reflog.
pub(super) const REFLOG_MESSAGE: &str = "codeagent";
/// No living process holds the lock of one ref for this long.
const STALE_LOCK: Duration = Duration::from_secs(2);
/// How often a write is tried while the ref is locked, with a `PAUSE` in between.
const TRIES: u32 = 300;
const PAUSE: Duration = Duration::from_millis(10);

fn pin_name(run: &RunId) -> String {
    format!("refs/codeagent/pins/{run}")
}

impl Origin {
    /// Whether the run was started in this repository, or in one that this is a copy of.
    pub fn knows(&self, run: &RunId) -> bool {
        let repository = self.repository.as_ref();
        repository.is_some_and(|repository| repository.find_reference(&pin_name(run)).is_ok())
    }

    /// Points a ref at the starting commit. Checkpoints borrow its objects, so `git gc` must keep
    /// those.
    pub(super) fn pin(&self, run: &RunId, place: &Place) -> Result<()> {
        match &place.head {
            Some(head) if self.has_commit(head) => {
                self.set_reference(&pin_name(run), self.oid(head)?)
            }
            _ => Ok(()),
        }
    }

    pub fn unpin(&self, run: &RunId) -> Result<()> {
        self.delete_reference(&pin_name(run))
    }

    pub(super) fn set_reference(&self, name: &str, target: Oid) -> Result<()> {
        let Some(repository) = &self.repository else {
            return Ok(());
        };
        let write = || {
            repository
                .reference(name, target, true, REFLOG_MESSAGE)
                .map(drop)
        };
        patiently(repository, name, write).with_context(|| format!("cannot write {name}"))
    }

    pub(super) fn delete_reference(&self, name: &str) -> Result<()> {
        let Some(repository) = &self.repository else {
            return Ok(());
        };
        let folder = repository.commondir();
        // A ref that is a plain file is removed by hand. libgit2 would lock `packed-refs` for it,
        // and if we died then, the user's git would stop working.
        let packed = fs::read(folder.join("packed-refs")).unwrap_or_default();
        let is_packed = packed
            .split(|byte| *byte == b'\n')
            .any(|line| line.ends_with(name.as_bytes()));
        if !is_packed && fs::remove_file(folder.join(name)).is_ok() {
            _ = fs::remove_file(folder.join("logs").join(name));
            clear_stale_lock(repository, name);
        }
        match repository.find_reference(name) {
            Ok(mut reference) => Ok(patiently(repository, name, || reference.delete())?),
            Err(_) => Ok(()),
        }
    }
}

/// Repeats a write while the ref is locked. Other runs write refs at the same time, and a process
/// that died while writing this one leaves its lock behind.
fn patiently(
    repository: &Repository,
    name: &str,
    mut write: impl FnMut() -> Result<(), git2::Error>,
) -> Result<(), git2::Error> {
    for _ in 0..TRIES {
        match write() {
            Err(error) if matches!(error.code(), ErrorCode::Locked | ErrorCode::NotFound) => {
                clear_stale_lock(repository, name);
                std::thread::sleep(PAUSE);
            }
            other => return other,
        }
    }
    write()
}

fn clear_stale_lock(repository: &Repository, name: &str) {
    let lock = repository.commondir().join(format!("{name}.lock"));
    let written = lock.metadata().and_then(|lock| lock.modified());
    if written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > STALE_LOCK)) {
        _ = fs::remove_file(lock);
    }
}
