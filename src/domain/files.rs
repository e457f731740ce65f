//! Files and trees as git stores them. A checkpoint is such a tree of a run's files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{BlobId, TreeId};

// Git's modes.
pub(crate) const FILE: u32 = 0o100_644;
pub(crate) const EXECUTABLE: u32 = 0o100_755;
pub(crate) const SYMLINK: u32 = 0o120_000;
pub(crate) const SUBMODULE: u32 = 0o160_000;
pub(crate) const FOLDER: u32 = 0o040_000;

/// One content of a file, with its mode.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Version {
    /// Names the content.
    pub id: BlobId,
    /// Git's mode, which tells files, programs and links apart.
    pub mode: u32,
}

impl Version {
    /// The permissions, if this stands for a folder outside the checkpoints.
    pub(crate) fn folder_bits(&self) -> Option<u32> {
        const PERMISSIONS: u32 = 0o7777;
        if self.mode & !PERMISSIONS == FOLDER {
            Some(self.mode & PERMISSIONS)
        } else {
            None
        }
    }
}

/// How one file differs between two trees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// Relative to the root.
    pub path: PathBuf,
    /// `None` if the file did not exist.
    pub old: Option<Version>,
    /// `None` if the file was removed.
    pub new: Option<Version>,
}

/// How much of one file has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct DiffStat {
    /// Relative to the root.
    pub path: String,
    /// The number of lines added.
    pub added: usize,
    /// The number of lines removed.
    pub removed: usize,
}

/// The outcome of a merge of trees.
pub(crate) struct Merged {
    /// A path in conflict is as our side has it.
    pub tree: TreeId,
    pub conflicts: Vec<PathBuf>,
}

/// Reads, compares and combines trees. They are named by their content, so no answer depends on
/// when it is asked.
pub(crate) trait Trees {
    fn empty(&self) -> Result<TreeId>;
    fn changes(&self, from: &TreeId, to: &TreeId) -> Result<Vec<Change>>;
    fn stat(&self, from: &TreeId, to: &TreeId) -> Result<Vec<DiffStat>>;
    fn version(&self, tree: &TreeId, path: &Path) -> Result<Option<Version>>;
    fn content(&self, version: &Version) -> Result<Vec<u8>>;
    fn store(&self, content: &[u8], mode: u32) -> Result<Version>;
    /// `tree` with these paths set or removed.
    fn update(&self, tree: &TreeId, files: &[(PathBuf, Option<Version>)]) -> Result<TreeId>;
    /// `ours` with the changes from `ancestor` to `theirs`.
    fn merge(&self, ancestor: &TreeId, ours: &TreeId, theirs: &TreeId) -> Result<Merged>;
    /// Where a person finds this version, once it has been kept as a plain file.
    fn copy_path(&self, version: &Version) -> PathBuf;
}

/// What git's index holds that the last commit does not.
#[derive(Clone, Debug, Default)]
pub(crate) struct Staging {
    /// Staged as they are on disk.
    pub staged: Vec<PathBuf>,
    /// Staged, and changed on disk since.
    pub only_staged: Vec<PathBuf>,
    /// A merge, rebase or cherry-pick is under way.
    pub is_merging: bool,
}
