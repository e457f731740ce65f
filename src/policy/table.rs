//! All that a decision may rest on: the settings, the run's folders and facts about the disk.

use std::path::{Path, PathBuf};

use super::path_names::normalize;
use super::user_rules::PathTools;
use crate::domain::{Network, Permissions, Place, Staging};

/// The questions that the table may put to the disk.
pub trait Disk {
    /// The real path, with symlinks followed as far as it exists.
    fn resolve(&self, path: &Path) -> PathBuf;
    /// What a file tool gets for an absolute path. `None` if the sandbox hides it.
    fn locate(&self, named: &Path) -> Option<Located>;
    /// The paths that a glob pattern matches.
    fn expand(&self, pattern: &Path) -> Vec<PathBuf>;
    fn is_folder(&self, path: &Path) -> bool;
    /// What is ignored, at or below a path in the workspace.
    fn ignored(&self, path: &Path) -> Vec<PathBuf>;
    /// The user's files at or below a path that no checkpoint holds.
    fn unsaved(&self, path: &Path) -> Vec<PathBuf>;
    /// Those of the `unsaved` files that are not copied before a command runs, either.
    fn unprotected(&self, path: &Path) -> Vec<PathBuf>;
    /// Whether the path lies in a folder that a package manager fills.
    fn is_dependency(&self, path: &Path) -> bool;
    fn git_ignores(&self, path: &Path) -> bool;
    /// What the user has staged.
    fn staging(&self) -> Staging;
    /// Whether commands run in a sandbox that enforces all of its promises.
    fn contained(&self) -> bool;
}

/// The file on the host that stands at some path in the sandbox.
#[derive(Debug, PartialEq)]
pub struct Located {
    pub real: PathBuf,
    pub is_writable: bool,
}

impl Located {
    pub fn read_only(real: PathBuf) -> Self {
        Self {
            real,
            is_writable: false,
        }
    }

    pub fn writable(real: PathBuf) -> Self {
        Self {
            real,
            is_writable: true,
        }
    }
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
    /// What commands may read within `own`.
    pub readable: &'a [PathBuf],
    /// The folders outside the workspace that the user opened for writing.
    pub writable: &'a [PathBuf],
    /// The hosts that are listed or approved already.
    pub network: &'a Network,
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
        // What lies beside the checkout does not lie beside its worktree.
        Err(_) if lies_beside(place, path) => place.origin.join(&place.subdir).join(path),
        Err(_) => place.cwd().join(path),
    }
}

/// Whether a relative path leads out of the project.
fn lies_beside(place: &Place, path: &Path) -> bool {
    let leaves = |root: &Path| !normalize(&root.join(&place.subdir).join(path)).starts_with(root);
    leaves(&place.workdir) && leaves(&place.origin)
}
