//! Planning an *operation* (an apply, discard, rollback or undo) does no I/O of its own, and asks
//! the disk through this trait. The *checkout* is the user's folder, and the *workspace* is where
//! the run works: a copy, or the same folder. A `Side` picks one of them. *Checkpoints* are the git
//! trees saved during a run, without ignored and very large files.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::domain::*;

/// What planning may ask of the disk. No answer changes a file of the user's.
pub trait CheckoutAccess {
    /// The store of git trees and file contents.
    fn trees(&self) -> &dyn Trees;
    /// The user's checkout as it is now, ignored files aside.
    fn snapshot(&self) -> Result<TreeId>;
    /// A file as it is now, ignored or not. Its content is stored.
    fn read(&self, side: Side, path: &Path) -> Result<Option<Version>>;
    /// A path's permissions as they are now.
    fn bits(&self, side: Side, path: &Path) -> Option<Bits>;
    /// A file of the workspace that no checkpoint holds. A copy of it is kept.
    fn set_aside(&self, path: &Path) -> Result<Option<Version>>;
    /// Writes a stored version out as a plain file for the user to read, and says where.
    fn lay_out(&self, version: &Version) -> Result<PathBuf>;
    /// The tree of the commit that the checkout is on.
    fn committed(&self) -> Option<TreeId>;
    /// Whether git holds this version, although `committed` does not show it, as with a file in LFS
    /// or in a nested repository.
    fn is_committed(&self, path: &Path, version: &Version) -> bool;
    /// Says why not, if no commit can be made now.
    fn can_commit(&self) -> Result<()>;
    /// For each of these deleted files that lives on in the worktree where no checkpoint holds it:
    /// its old path and its new one.
    fn find_unheld(&self, deleted: &[&Change]) -> Result<Vec<(PathBuf, PathBuf)>>;
}
