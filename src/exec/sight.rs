//! Looks through a fence from outside the sandbox, so that the file tools see what a command sees.

use std::path::{Path, PathBuf};

use super::fence::{Fence, FenceAccess, Mounting, layer_changes, nearest};
use crate::policy::{Located, normalize};
use crate::workspace::resolve;

/// A command has its own of these. Ours hold our memory, and the host's processes and devices.
const NEVER_SHOWN: &[&str] = &["/proc", "/sys", "/dev"];
/// How often a link may lead from one of the run's own folders to another.
const DETOURS_MAX: usize = 8;

pub struct Sight {
    entries: Vec<(PathBuf, FenceAccess)>,
}

impl Sight {
    pub fn through(fence: &Fence, mounting: Mounting) -> Self {
        let mut fence = fence.clone();
        for path in NEVER_SHOWN {
            fence.paths.push((path.into(), FenceAccess::Hide));
        }
        Self {
            entries: fence.in_effect(mounting),
        }
    }

    /// The file on the host that a command finds at the absolute path `named`. `None` if it is hidden.
    pub fn locate(&self, named: &Path) -> Option<Located> {
        // The host's own links in a folder that is replaced must not be followed.
        let plain = normalize(named);
        let mut path = match nearest(&self.entries, &plain) {
            Some((_, FenceAccess::Own(_))) => plain,
            _ => resolve(named),
        };
        for _ in 0..DETOURS_MAX {
            let Some((top, access)) = nearest(&self.entries, &path) else {
                return Some(Located::read_only(path));
            };
            let inside = path.strip_prefix(top).ok()?;
            let (folder, stand_in) = match access {
                FenceAccess::Hide => return None,
                FenceAccess::Read | FenceAccess::Protect | FenceAccess::HostRead => {
                    return Some(Located::read_only(path));
                }
                FenceAccess::Write | FenceAccess::SharedWrite => {
                    return Some(Located::writable(path));
                }
                FenceAccess::Substitute(file) => return Some(Located::read_only(file.clone())),
                FenceAccess::Own(folder) => (folder.clone(), folder.join(inside)),
                FenceAccess::Layer(layer) => {
                    let changes = layer_changes(layer);
                    let changed = changes.join(inside);
                    let is_in_both = changed.is_dir() && path.is_dir();
                    if is_in_both || changed.symlink_metadata().is_err() {
                        return Some(Located::read_only(path));
                    }
                    (changes, changed)
                }
            };
            let real = resolve(&stand_in);
            if real.starts_with(folder) {
                return Some(Located {
                    // A layer may be changed only through its mount.
                    is_writable: matches!(access, FenceAccess::Own(_)),
                    real,
                });
            }
            // A command has left a link there, whose target is looked up like any other path.
            path = real;
        }
        None
    }

    /// The reverse of [`Sight::locate`], for a file that stands in for another.
    pub fn name_of(&self, real: &Path) -> Option<PathBuf> {
        for (path, access) in &self.entries {
            let stand_in = match access {
                FenceAccess::Own(stand_in) | FenceAccess::Substitute(stand_in) => stand_in.clone(),
                FenceAccess::Layer(layer) => layer_changes(layer),
                _ => continue,
            };
            if let Ok(inside) = real.strip_prefix(stand_in) {
                return Some(path.join(inside).components().collect());
            }
        }
        None
    }

    /// Where the run's own additions to a folder in a cache are.
    pub fn additions_to(&self, folder: &Path) -> Option<PathBuf> {
        let (top, FenceAccess::Layer(layer)) = nearest(&self.entries, folder)? else {
            return None;
        };
        let additions = layer_changes(layer).join(folder.strip_prefix(top).ok()?);
        if additions.is_dir() && resolve(&additions) == additions {
            Some(additions)
        } else {
            None
        }
    }

    /// The paths at which the host has something that a command does not see.
    pub fn concealed(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for (path, access) in &self.entries {
            if let FenceAccess::Hide | FenceAccess::Own(_) | FenceAccess::Substitute(_) = access {
                paths.push(path.clone());
            }
        }
        paths
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_leads_to_what_a_command_would_find() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let at = |path: &str| root.join(path);
        for file in [
            "home/secret",
            "home/rc",
            "home/cache/old",
            "home/cache/both",
            "tmp/users",
            "run/rc",
            "run/tmp/own",
            "run/layer/changes/new",
            "run/layer/changes/both",
            "work/a",
        ] {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), "").unwrap();
        }
        symlink(at("home/secret"), at("run/tmp/to-secret")).unwrap();
        symlink(at("tmp/users"), at("run/tmp/to-tmp")).unwrap();
        symlink(at("tmp/loop"), at("run/tmp/loop")).unwrap();
        symlink(at("home/secret"), at("run/layer/changes/to-secret")).unwrap();
        symlink(at("tmp/users"), at("work/to-tmp")).unwrap();
        let fence = Fence {
            paths: vec![
                (at("home"), FenceAccess::Hide),
                (at("run"), FenceAccess::Hide),
                (at("tmp"), FenceAccess::SharedWrite),
                (at("tmp"), FenceAccess::Own(at("run/tmp"))),
                (at("home/cache"), FenceAccess::Layer(at("run/layer"))),
                (at("home/rc"), FenceAccess::Substitute(at("run/rc"))),
                (at("work"), FenceAccess::Write),
            ],
            network: false,
        };
        let read_only = |path| Some(Located::read_only(at(path)));
        let writable = |path| Some(Located::writable(at(path)));
        let sight = Sight::through(&fence, Mounting::Available);
        for (named, expected) in [
            ("home/secret", None),
            ("work/../home/secret", None),
            ("run/tmp/own", None),
            ("tmp/to-secret", None),
            ("tmp/loop", None),
            ("home/cache/to-secret", None),
            ("tmp/own", writable("run/tmp/own")),
            ("tmp/users", writable("run/tmp/users")),
            ("tmp/to-tmp", writable("run/tmp/users")),
            ("work/to-tmp", writable("run/tmp/users")),
            ("home/rc", read_only("run/rc")),
            ("home/cache/old", read_only("home/cache/old")),
            ("home/cache/new", read_only("run/layer/changes/new")),
            ("home/cache/both", read_only("run/layer/changes/both")),
            ("work/a", writable("work/a")),
        ] {
            assert_eq!(sight.locate(&at(named)), expected, "{named}");
        }
        assert_eq!(sight.locate(Path::new("/proc/self/environ")), None);
        assert_eq!(sight.name_of(&at("run/tmp/own")), Some(at("tmp/own")));

        let sight = Sight::through(&fence, Mounting::Unavailable);
        assert_eq!(sight.locate(&at("tmp/users")), writable("tmp/users"));
        assert_eq!(sight.locate(&at("home/rc")), None);
        assert_eq!(
            sight.locate(&at("home/cache/both")),
            read_only("home/cache/both")
        );
    }
}
