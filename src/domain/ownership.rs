//! Who changed a file, the run or the user, and the observations that decide it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Millis, ModeChanges, TreeId, Version, is_default};

/// Whose a file is that no checkpoint holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Owner {
    Run,
    User,
    /// A check or the set-up command made it.
    CheckOutput,
}

/// Who or what changed the files. The layers of one checkpoint come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// Nothing was made: files that checkpoints had left out came into view.
    Revealed,
    /// One of the run's own commands, edits or hooks.
    Run,
    /// A check or the user, in a run in place. It counts as unclear, except that it is dropped if
    /// it stands in the way of a discard or a rollback.
    DuringCheck,
    /// The run or the user. It counts as the user's, except that the gate judges it.
    Unclear,
    /// Anyone but the run.
    User,
}

/// The part of a checkpoint's changes that has one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Layer {
    /// The files with this layer, and those before it, applied.
    pub tree: TreeId,
    /// Who or what made the changes.
    pub cause: Cause,
    /// The permissions that changed with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub modes: ModeChanges,
}

/// A file or folder outside the checkpoints that the run overwrote or removed. Its versions hold
/// all its permissions, not only those that git knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Displaced {
    /// Relative to the root.
    pub path: PathBuf,
    /// The user's version, of which we keep a copy. `None` if it was the run's own by then.
    pub saved: Option<Version>,
    /// What the run left there. `None` if it removed the file.
    pub left: Option<Version>,
}

/// A file that either the run or the user changed. It counts as the user's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Unclear {
    /// Relative to the root.
    pub path: PathBuf,
    /// Holds the file as it was before, if it existed.
    pub copy: Option<PathBuf>,
}

/// When a file's inode was made, and when it last changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Times {
    pub born: Millis,
    pub changed: Millis,
}

/// One look at the files, set beside the last checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scan {
    pub tree: TreeId,
    pub modes: ModeChanges,
    /// One for each path that differs, in its content or its bits.
    pub sightings: Vec<Sighting>,
    pub displaced: Vec<Displacement>,
}

/// Someone has changed a file outside the checkpoints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Displacement {
    pub file: Displaced,
    pub changed: Millis,
    /// Whose it was before.
    pub owner: Owner,
}

/// One path that differs from the last checkpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sighting {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
    /// When it changed. For a file that is gone, this is when its folder last changed.
    pub changed: Millis,
    /// For a new file that existed before, outside the checkpoints: as what, and since when.
    pub unheld: Option<(Version, Times)>,
    /// For a folder that existed before, outside the checkpoints: since when.
    pub unheld_folder: Option<Times>,
    /// An ignored file of the user's was moved or copied here.
    pub is_copy: bool,
}

/// Serialises a path even if it is not UTF-8, which serde's own way refuses.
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
