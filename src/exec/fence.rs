//! What a sandboxed command may reach, and how much of that this machine can enforce.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The files and the network that one command may reach.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fence {
    /// A path that is not listed can be read. A longer path overrides a shorter one.
    pub paths: Vec<(PathBuf, FenceAccess)>,
    pub network: bool,
}

/// What a command may do at a path and below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FenceAccess {
    Write,
    /// A writable folder of the host, such as `/tmp`. A container uses its own instead.
    Scratch,
    Read,
    /// Read-only although it lies in a scratch folder. A container does not see it.
    Guard,
    Hide,
}

impl Fence {
    /// The paths that exist, with links resolved, parents first.
    pub(super) fn existing(&self) -> Vec<(PathBuf, FenceAccess)> {
        let mut paths = Vec::new();
        for (path, access) in &self.paths {
            if let Ok(real) = path.canonicalize() {
                paths.push((real, *access));
            }
        }
        paths.sort_by_key(|(path, _)| path.components().count());
        paths
    }
}

/// How much of a [`Fence`] this machine can enforce.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SandboxTier {
    Full,
    /// Only writes are limited. Holds the reason why namespaces are not available.
    WritesOnly(String),
    /// Nothing is limited. Holds the reason.
    None(String),
    /// The user turned the sandbox off.
    Off,
}

impl SandboxTier {
    /// What a person needs to know once, if the fence is weaker than they asked for.
    pub fn warning(&self) -> Option<String> {
        let unenforced = match self {
            Self::Full | Self::Off => return None,
            Self::WritesOnly(why) => format!(
                "The sandbox limits only writes here ({why}). It does not block the network, hide \
                 credentials or protect .git"
            ),
            Self::None(why) => format!("There is no sandbox here ({why})"),
        };
        Some(format!(
            "{unenforced}, so unknown commands ask. `--sandbox docker` enforces it all."
        ))
    }
}
