//! What a run holds of its files: the open workspace, a scan in progress, and locks.
//!
//! It knows nothing of a particular run, because a parent lends it to its sub-agent. The work on
//! it is in `scans.rs`, `checkpoints.rs` and `locks.rs`.

use std::path::PathBuf;
use std::thread::JoinHandle;

use anyhow::Result;

use crate::domain::Scan;
use crate::policy::is_secret_name;
use crate::workspace::{CheckoutLock, Workspace};

/// A run's workspace and its locks on the user's checkout. Each is taken when it is first needed.
#[derive(Default)]
pub struct RunFiles {
    pub(super) workspace: Option<Workspace>,
    /// While the model thinks, the workspace is with this thread, which scans it.
    pub(super) job: Option<JoinHandle<(Option<Workspace>, EarlyScan)>>,
    /// What that thread has found.
    pub(super) early: Option<EarlyScan>,
    /// Held from the scan before a change in place to the scan after it.
    pub(super) change_lock: Option<CheckoutLock>,
    /// Held during an apply, a discard, a rollback or an undo.
    pub(super) operation_lock: Option<CheckoutLock>,
    /// Tells other runs in place that this one has jobs at work.
    pub(super) jobs_sign: Option<CheckoutLock>,
}

/// A scan that was taken before the machine asked for it.
pub(super) struct EarlyScan {
    /// Names the change that the scan followed.
    pub(super) watch: Option<String>,
    pub(super) scan: Result<Scan>,
}

impl Drop for RunFiles {
    fn drop(&mut self) {
        if let Some(thread) = self.job.take() {
            _ = thread.join();
        }
    }
}

impl RunFiles {
    /// Waits for the scan in the background.
    pub(super) fn settle(&mut self) {
        if let Some(thread) = self.job.take() {
            let (workspace, early) = thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            self.workspace = workspace;
            self.early = Some(early);
        }
    }

    /// The workspace, if it is open already.
    pub(super) fn if_open(&mut self) -> Option<&Workspace> {
        self.settle();
        self.workspace.as_ref()
    }

    /// Forgets what is known of the workspace, such as after its files were moved by other means.
    pub(super) fn close(&mut self) -> Option<Workspace> {
        self.settle();
        self.early = None;
        self.workspace.take()
    }

    /// The secret files that no checkpoint holds, if the workspace has been scanned.
    pub(super) fn secret_files(&self) -> Option<Vec<PathBuf>> {
        let workspace = self.workspace.as_ref()?;
        if !workspace.is_scanned() {
            return None;
        }
        let secret = workspace.unheld().filter(|path| is_secret_name(path));
        Some(secret.cloned().collect())
    }
}
