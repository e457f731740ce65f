//! File permissions, which a git tree cannot hold in full.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The Unix permissions of a path, and what kind of thing it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bits {
    /// A file.
    File(u32),
    /// A folder with something in it.
    Folder(u32),
    /// An empty folder, which a git tree cannot hold at all.
    EmptyFolder(u32),
}

impl Bits {
    pub(crate) fn permissions(self) -> u32 {
        match self {
            Self::File(bits) | Self::Folder(bits) | Self::EmptyFolder(bits) => bits,
        }
    }
}

/// The files and folders whose bits are not the usual ones. The empty path holds what is usual
/// for a plain file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Modes(pub BTreeMap<PathBuf, Bits>);

impl Modes {
    /// The permissions that a plain file has unless the table says otherwise.
    pub(crate) fn usual(&self) -> Option<u32> {
        self.0.get(Path::new("")).map(|bits| bits.permissions())
    }

    /// Adds the right to execute for all who may read, as is usual for folders and programs.
    pub(crate) fn with_execute(bits: u32) -> u32 {
        bits | (bits & 0o444) >> 2
    }

    /// What turns this table into `other`.
    pub(crate) fn changes_to(&self, other: &Self) -> ModeChanges {
        let mut changes = ModeChanges::new();
        // Both tables are sorted, so they are walked side by side.
        let mut others = other.0.iter().peekable();
        for (path, bits) in &self.0 {
            // `!=` comes first, as paths are much quicker to tell apart than to order.
            while let Some((new, bits)) = others.next_if(|(new, _)| *new != path && *new < path) {
                changes.insert(new.clone(), Some(*bits));
            }
            let now = others
                .next_if(|(same, _)| *same == path)
                .map(|(_, now)| *now);
            if now != Some(*bits) {
                changes.insert(path.clone(), now);
            }
        }
        for (path, bits) in others {
            changes.insert(path.clone(), Some(*bits));
        }
        changes
    }

    pub(crate) fn change(&mut self, changes: &ModeChanges) {
        for (path, bits) in changes {
            match bits {
                Some(bits) => self.0.insert(path.clone(), *bits),
                None => self.0.remove(path),
            };
        }
    }
}

/// Changes to the table of unusual permissions. `None` takes a path out of the table.
pub type ModeChanges = BTreeMap<PathBuf, Option<Bits>>;
