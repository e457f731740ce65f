//! Where a run's files and checkpoints are.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::user_paths::UserPaths;
use crate::domain::{Place, RunId};

/// All that it takes to open a workspace, in this process or in another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// The run whose store it is, if any. A sub-agent uses its parent's.
    pub run: Option<RunId>,
    /// The folder of the run's object store, which also has our notes about the workspace.
    pub store: PathBuf,
    pub place: Place,
    /// Names the present boot of the machine. After a reboot, unsynced files may be empty.
    pub boot: String,
    #[serde(default)]
    pub user: UserPaths,
}

impl Site {
    /// The same for a run and its sub-agents.
    pub fn name(&self) -> &str {
        match &self.run {
            Some(run) => run.as_str(),
            None => "none",
        }
    }

    /// Exists once the worktree is complete, and holds the `boot` at which that was last known.
    pub(super) fn ready_file(&self) -> PathBuf {
        self.store.join("ready")
    }

    pub(super) fn stat_cache(&self) -> PathBuf {
        self.store.join("stats")
    }

    /// Lists the ignored paths that were there before the run did anything.
    pub(super) fn ignored_file(&self) -> PathBuf {
        self.store.join("ignored")
    }

    /// Lists the ignored paths that the worktree got because something of the user's points there.
    pub(super) fn pointed_file(&self) -> PathBuf {
        self.store.join("pointed")
    }

    /// Lists the packages outside the checkout on which the starting tree depends.
    pub(super) fn outside_file(&self) -> PathBuf {
        self.store.join("outside")
    }

    /// Whether the folder that the run works in is there, and whole.
    pub fn is_ready(&self) -> bool {
        self.place.workdir.is_dir() && (self.place.in_place() || self.ready_file().exists())
    }
}
