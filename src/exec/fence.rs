//! What a sandboxed command may reach, and how much of that this machine can enforce.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::workspace::resolve;

/// The files and the network that one command may reach.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fence {
    /// A path that is not listed can be read. A longer path overrides a shorter one, and of two
    /// entries for one path the later counts.
    pub paths: Vec<(PathBuf, FenceAccess)>,
    /// The whole network, in place of the proxy.
    pub network: bool,
}

/// What a command finds at a path and below it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FenceAccess {
    Write,
    Read,
    /// Read-only, if it lies in something writable. Unlike `Read` it never shows anything, so it is
    /// safe for a path that the model could turn into a link.
    Protect,
    /// Read-only. A container does not see it, as it has its own programs.
    HostRead,
    Hide,
    /// This folder of the run's stands in for it, and is writable.
    Own(PathBuf),
    /// It can be read, and writes to it land in this folder. See [`layer_changes`].
    Layer(PathBuf),
    /// This file stands in for it, read-only.
    Substitute(PathBuf),
    /// Writable, but only where there are no mounts with which to give the run its own.
    SharedWrite,
}

/// Where a [`FenceAccess::Layer`] keeps the files that were written.
pub fn layer_changes(layer: &Path) -> PathBuf {
    layer.join("changes")
}

/// Whether the sandbox can show a command something other than what the host has at a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mounting {
    Available,
    Unavailable,
}

impl Fence {
    /// The entries that make a difference, with links resolved, parents first.
    pub(super) fn in_effect(&self, mounting: Mounting) -> Vec<(PathBuf, FenceAccess)> {
        let mut entries: Vec<(PathBuf, FenceAccess)> = Vec::new();
        for (path, access) in &self.paths {
            let Some(access) = access.given(mounting) else {
                continue;
            };
            let real = match path.canonicalize() {
                Ok(real) => real,
                Err(_) if matches!(access, FenceAccess::Own(_)) => resolve(path),
                Err(_) => continue,
            };
            if access != FenceAccess::Protect {
                entries.retain(|(earlier, _)| *earlier != real);
            }
            entries.push((real, access));
        }
        entries.sort_by_key(|(path, _)| path.components().count());
        let mut needed: Vec<(PathBuf, FenceAccess)> = Vec::new();
        for (path, access) in entries {
            let around = nearest(&needed, &path).map(|(_, access)| access);
            if access == FenceAccess::Protect {
                if around == Some(&FenceAccess::Write) {
                    needed.push((path, FenceAccess::Read));
                }
                continue;
            }
            let changes_nothing = matches!(
                (&access, around),
                (FenceAccess::Hide, Some(FenceAccess::Hide))
                    | (FenceAccess::HostRead, None | Some(FenceAccess::HostRead))
            );
            if !changes_nothing {
                needed.push((path, access));
            }
        }
        needed
    }

    /// The paths that are shown and lead through a link, each with its real path. The link itself
    /// may lie in a hidden folder.
    #[cfg(target_os = "linux")]
    pub(super) fn links(&self) -> Vec<(&Path, PathBuf)> {
        let mut links = Vec::new();
        for (path, access) in &self.paths {
            if !matches!(
                access,
                FenceAccess::Hide | FenceAccess::Protect | FenceAccess::SharedWrite
            ) && let Ok(real) = path.canonicalize()
                && real != *path
            {
                links.push((path.as_path(), real));
            }
        }
        links
    }
}

/// The entry that decides on `path`, among entries that come parents first.
pub(super) fn nearest<'a>(
    entries: &'a [(PathBuf, FenceAccess)],
    path: &Path,
) -> Option<&'a (PathBuf, FenceAccess)> {
    entries.iter().rfind(|(above, _)| path.starts_with(above))
}

impl FenceAccess {
    /// What it comes to with or without mounts. `None` if the entry does not count.
    fn given(&self, mounting: Mounting) -> Option<Self> {
        match (self, mounting) {
            (Self::SharedWrite, Mounting::Available) | (Self::Own(_), Mounting::Unavailable) => {
                None
            }
            (Self::Layer(_), Mounting::Unavailable) => Some(Self::HostRead),
            (Self::Substitute(_), Mounting::Unavailable) => Some(Self::Hide),
            _ => Some(self.clone()),
        }
    }

    pub(super) fn is_writable(&self) -> bool {
        match self {
            Self::Write | Self::Own(_) | Self::Layer(_) | Self::SharedWrite => true,
            Self::Read | Self::Protect | Self::HostRead | Self::Hide | Self::Substitute(_) => false,
        }
    }
}

/// How much of a [`Fence`] this machine can enforce.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SandboxTier {
    Full,
    /// macOS: paths and the network are fenced, but there are neither mounts nor a network of the
    /// run's own.
    Seatbelt,
    /// Only writes are limited. Holds the reason why namespaces are not available.
    WritesOnly(String),
    /// Nothing is limited. Holds the reason.
    None(String),
    /// The user turned the sandbox off.
    Off,
}

impl SandboxTier {
    /// Whether an unknown command can run unasked.
    pub fn contains_commands(&self) -> bool {
        matches!(self, Self::Full | Self::Seatbelt)
    }

    /// What a person needs to know once, if the fence is weaker than they asked for.
    pub fn warning(&self) -> Option<String> {
        let consequence = "so unknown commands and installs ask";
        let weakness = match self {
            Self::Full | Self::Off => return None,
            Self::Seatbelt => "The sandbox is weaker on macOS: commands share /tmp and your build \
                               caches, and can reach every port on this machine's loopback"
                .to_owned(),
            Self::WritesOnly(why) => format!(
                "The sandbox limits only writes here ({why}). It does not block the network, hide \
                 your files, or protect .git and your caches, {consequence}"
            ),
            Self::None(why) => format!("There is no sandbox here ({why}), {consequence}"),
        };
        Some(format!("{weakness}. `--sandbox docker` enforces it all."))
    }
}
