//! Files as checkpoints and operations know them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{BlobId, DiffStat, Millis, TreeId, is_default};

/// Git's modes.
pub const FILE: u32 = 0o100_644;
pub const EXECUTABLE: u32 = 0o100_755;
pub const SYMLINK: u32 = 0o120_000;
pub const SUBMODULE: u32 = 0o160_000;
pub const FOLDER: u32 = 0o040_000;

/// One content of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version {
    pub id: BlobId,
    pub mode: u32,
}

impl Version {
    /// The permissions, if this stands for a folder outside the checkpoints.
    pub fn folder_bits(&self) -> Option<u32> {
        (self.mode & !0o7777 == FOLDER).then_some(self.mode & 0o7777)
    }
}

/// `None` stands for a file that does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

pub struct Merged {
    /// A path in conflict is as our side has it.
    pub tree: TreeId,
    pub conflicts: Vec<PathBuf>,
}

/// Arithmetic on trees. They are named by their content, so no answer depends on when it is asked.
pub trait Trees {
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

/// What a git tree cannot say of a file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bits {
    File(u32),
    Folder(u32),
    EmptyFolder(u32),
}

impl Bits {
    pub fn permissions(self) -> u32 {
        match self {
            Self::File(bits) | Self::Folder(bits) | Self::EmptyFolder(bits) => bits,
        }
    }
}

/// The files and folders whose bits are not the usual ones. The empty path holds what is usual
/// for a plain file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Modes(pub BTreeMap<PathBuf, Bits>);

/// `None` takes a path out of the table.
pub type ModeChanges = BTreeMap<PathBuf, Option<Bits>>;

impl Modes {
    pub fn usual(&self) -> Option<u32> {
        self.0.get(Path::new("")).map(|bits| bits.permissions())
    }

    /// Whoever may read a folder or a program may usually enter or run it.
    pub fn with_execute(bits: u32) -> u32 {
        bits | (bits & 0o444) >> 2
    }

    pub fn changes_to(&self, other: &Self) -> ModeChanges {
        let mut changes = ModeChanges::new();
        let mut others = other.0.iter().peekable();
        for (path, bits) in &self.0 {
            // Paths are much quicker to tell apart than to order.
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
        changes.extend(others.map(|(path, bits)| (path.clone(), Some(*bits))));
        changes
    }

    pub fn change(&mut self, changes: &ModeChanges) {
        for (path, bits) in changes {
            match bits {
                Some(bits) => self.0.insert(path.clone(), *bits),
                None => self.0.remove(path),
            };
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Owner {
    Run,
    User,
    CheckOutput,
}

/// What brought a checkpoint about. The layers of one look come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Nothing was made: files that checkpoints had left out came into view.
    Revealed,
    Run,
    /// In place, a check or the user. It is unclear, and goes if it stands in a rewind's way.
    DuringCheck,
    /// The run or the user. It counts as the user's, except that the gate judges it.
    Unclear,
    User,
}

/// The part of one look at the files that has one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub tree: TreeId,
    pub cause: Cause,
    #[serde(default, skip_serializing_if = "is_default")]
    pub modes: ModeChanges,
}

/// A file or folder outside the checkpoints that the run overwrote or removed. Its versions have its
/// whole mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Displaced {
    pub path: PathBuf,
    /// The user's version, of which we keep a copy. `None` if it was the run's own by then.
    pub saved: Option<Version>,
    pub left: Option<Version>,
}

/// A file that either the run or the user changed. It counts as the user's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Unclear {
    pub path: PathBuf,
    /// Holds the file as it was before, if it existed.
    pub copy: Option<PathBuf>,
}

/// What git's index holds that the last commit does not.
#[derive(Clone, Debug, Default)]
pub struct Staging {
    /// Staged as they are on disk.
    pub staged: Vec<PathBuf>,
    /// Staged, and changed on disk since.
    pub only_staged: Vec<PathBuf>,
    /// A merge, rebase or cherry-pick is under way.
    pub is_merging: bool,
}

/// When a file's inode was made, and when it last changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Times {
    pub born: Millis,
    pub changed: Millis,
}

/// One look at the files, set beside the last checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    pub tree: TreeId,
    pub modes: ModeChanges,
    /// One for each path that differs, in its content or its bits.
    pub sightings: Vec<Sighting>,
    pub displaced: Vec<Displacement>,
}

/// Someone has changed a file outside the checkpoints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Displacement {
    pub file: Displaced,
    pub changed: Millis,
    /// Whose it was before.
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
    /// For a file that is gone, this is when its folder last changed.
    pub changed: Millis,
    /// For a new file that existed out of the checkpoints' sight: as what, and since when.
    pub unheld: Option<(Version, Times)>,
    /// For a folder that existed out of the checkpoints' sight: since when.
    pub unheld_folder: Option<Times>,
    /// An ignored file of the user's was moved or copied here.
    pub is_copy: bool,
}

/// Also for names that are not UTF-8.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}
