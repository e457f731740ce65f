//! All that a decision may rest on: the settings, the run's folders and facts about the disk.

use std::path::{Path, PathBuf};

use super::user_rules::PathTools;
use crate::domain::{Permissions, Place, Staging};

/// The questions that the table may put to the disk.
pub trait Disk {
    /// The real path, with symlinks followed as far as it exists.
    fn resolve(&self, path: &Path) -> PathBuf;
    /// The paths that a glob pattern matches.
    fn expand(&self, pattern: &Path) -> Vec<PathBuf>;
    fn is_folder(&self, path: &Path) -> bool;
    /// What is ignored, at or below a path in the workspace.
    fn ignored(&self, path: &Path) -> Vec<PathBuf>;
    /// The user's files at or below a path that no checkpoint holds.
    fn unsaved(&self, path: &Path) -> Vec<PathBuf>;
    /// Those of the `unsaved` files that are not copied before a command runs, either.
    fn unprotected(&self, path: &Path) -> Vec<PathBuf>;
    fn git_ignores(&self, path: &Path) -> bool;
    /// What the user has staged.
    fn staging(&self) -> Staging;
    /// Whether commands run in a sandbox that enforces all of its promises.
    fn contained(&self) -> bool;
}

/// The permission table of one run. `Table::decide` judges a call by it.
pub struct Table<'a> {
    pub permissions: &'a Permissions,
    pub path_tools: &'a PathTools,
    pub place: &'a Place,
    pub home: &'a Path,
    /// Temporary folders first, then those that the user opened.
    pub scratch: &'a [PathBuf],
    /// Our own state and settings.
    pub own: &'a [PathBuf],
    /// Folders that the file tools may read although they lie outside the workspace.
    pub readable: &'a [PathBuf],
    pub disk: &'a dyn Disk,
}

/// The path that a file tool's argument means. A path into the user's checkout is taken to mean
/// the same file in the worktree.
pub fn intended(place: &Place, home: &Path, path: &Path) -> PathBuf {
    if let Ok(inner) = path.strip_prefix(&place.origin)
        && !path.starts_with(&place.workdir)
    {
        return place.workdir.join(inner);
    }
    match path.strip_prefix("~") {
        Ok(inner) => home.join(inner),
        Err(_) => place.cwd().join(path),
    }
}
