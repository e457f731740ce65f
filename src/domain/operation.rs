//! Apply, discard, rollback and undo: what each will do is recorded before a file moves.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Bits, Change, TreeId, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    #[serde(flatten)]
    pub files: FileMove,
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

/// Only the paths in which the two trees differ are touched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileMove {
    pub from: TreeId,
    pub to: TreeId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bits: Vec<BitsMove>,
    /// Files outside the checkpoints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unheld: Vec<Change>,
}

impl FileMove {
    pub fn between(from: &TreeId, to: &TreeId) -> Self {
        Self {
            from: from.clone(),
            to: to.clone(),
            bits: Vec::new(),
            unheld: Vec::new(),
        }
    }

    pub fn reversed(&self) -> Self {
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

/// `None` stands for a path that does not exist, or whose bits are left to the system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BitsMove {
    pub path: PathBuf,
    pub from: Option<Bits>,
    pub to: Option<Bits>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitPlan {
    /// The commit gets the changes between these two.
    pub from: TreeId,
    pub to: TreeId,
    /// Paths whose changes are mixed with the user's.
    pub withheld: Vec<PathBuf>,
    /// Marks the commit in git's reflog, where it is found again after a crash.
    pub mark: String,
}

/// What came of a [`CommitPlan`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(tag = "goal", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Goal {
    Apply,
    Discard,
    #[strum(to_string = "rollback")]
    Rollback {
        step: u32,
    },
    Undo,
    /// Only in format 1, whose `to` is the whole tree.
    #[strum(to_string = "undo")]
    UndoRollback,
}

/// What a person asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    Apply(ApplyOptions),
    Discard,
    Rollback { step: u32 },
    Undo,
}

/// What a discard, a rollback or an undo does where the user has since edited the same lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    Refuse,
    /// Those files stay as they are, and the others go back.
    Skip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ApplyOptions {
    /// Also commit the changes on the current branch.
    pub commit: bool,
    /// Go ahead although checks fail, or something would be lost.
    pub force: bool,
}

/// The folder in which an operation moves files. In place, both are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Checkout,
    Workspace,
}
