//! Apply, discard, rollback and undo: what each will do is recorded before a file moves.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Bits, Change, TreeId, is_default};

/// The plan of one operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Move {
    /// What happens to the files.
    #[serde(flatten)]
    pub files: FileMove,
    /// Which operation it is.
    #[serde(flatten)]
    pub goal: Goal,
    /// The commit that an apply makes, or that its undoing takes back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<CommitPlan>,
    /// The whole checkout, as an apply leaves it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<TreeId>,
    /// What a rollback or its undoing keeps, although it is no edit of the user's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: Option<TreeId>,
}

/// Takes files from one tree to another. Only the paths in which the two differ are touched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileMove {
    /// The files before.
    pub from: TreeId,
    /// The files afterwards.
    pub to: TreeId,
    /// The permissions that change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bits: Vec<BitsMove>,
    /// Changes to files outside the checkpoints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unheld: Vec<Change>,
}

impl FileMove {
    pub(crate) fn between(from: &TreeId, to: &TreeId) -> Self {
        Self {
            from: from.clone(),
            to: to.clone(),
            bits: Vec::new(),
            unheld: Vec::new(),
        }
    }

    pub(crate) fn reversed(&self) -> Self {
        let mut back = Self::between(&self.to, &self.from);
        for bits in &self.bits {
            back.bits.push(BitsMove {
                path: bits.path.clone(),
                from: bits.to,
                to: bits.from,
            });
        }
        for change in &self.unheld {
            back.unheld.push(Change {
                path: change.path.clone(),
                old: change.new.clone(),
                new: change.old.clone(),
            });
        }
        back
    }
}

/// A change of one path's permissions. `None` stands for a path that does not exist, or whose
/// permissions are left to the system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BitsMove {
    /// Relative to the root.
    pub path: PathBuf,
    /// The permissions before.
    pub from: Option<Bits>,
    /// The permissions afterwards.
    pub to: Option<Bits>,
}

/// A commit to be made on the user's branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommitPlan {
    /// The commit gets the changes from this tree to `to`.
    pub from: TreeId,
    /// The tree with the changes.
    pub to: TreeId,
    /// Paths that are left out, as their changes are mixed with the user's.
    pub withheld: Vec<PathBuf>,
    /// Marks the commit in git's reflog, where it is found again after a crash.
    pub mark: String,
}

/// What came of a [`CommitPlan`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Commit {
    /// How many files it changes. With none, there is no commit.
    pub files: usize,
    /// Changes that cannot be told apart from the user's uncommitted work.
    pub left_uncommitted: Vec<PathBuf>,
    /// Files that git's hooks may have changed, and that are no longer as planned.
    pub altered: Vec<PathBuf>,
    /// Those changes that the hooks also added to the commit. An undo takes them back too.
    pub reworked: Vec<Change>,
}

/// The operation that a [`Move`] carries out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(tag = "goal", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Goal {
    /// Merges the run's changes into the checkout.
    Apply,
    /// Drops the run's changes.
    Discard,
    /// Takes the run back to an earlier step.
    #[strum(to_string = "rollback")]
    Rollback {
        /// That step.
        step: u32,
    },
    /// Takes back the latest operation.
    Undo,
    /// Takes back a rollback. Only journals of format 1 have it, and there [`FileMove::to`] is the
    /// whole tree.
    #[strum(to_string = "undo")]
    UndoRollback,
}

/// The operation that a person asks for, before it is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wish {
    Apply(ApplyOptions),
    Discard,
    Rollback { step: u32 },
    Undo,
}

/// What a discard, a rollback or an undo does where the user has since edited the same lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// The operation fails, and no file changes.
    Refuse,
    /// Those files stay as they are, and the others go back.
    Skip,
}

/// How a run's changes are applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ApplyOptions {
    /// Also commit the changes on the current branch.
    pub commit: bool,
    /// Go ahead although checks fail, or something would be lost.
    pub force: bool,
}
