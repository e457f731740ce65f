//! Decides which of a fence's paths enter a container. Only the run's own do.

use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, mkdirat, open, openat};

use crate::exec::fence::FenceAccess;

/// The container's temporary folder, which is its home folder too.
pub const TEMPORARY: &str = "/tmp";

/// What a container finds at a path.
#[derive(Clone, Debug, PartialEq)]
pub enum MountContent {
    /// This path of the host.
    Writable(PathBuf),
    /// This path of the host.
    ReadOnly(PathBuf),
    Empty,
}

/// Takes paths with links resolved, parents first. Gives each path once, as Docker demands.
pub fn plan(paths: &[(PathBuf, FenceAccess)]) -> Vec<(PathBuf, MountContent)> {
    let mut mounts: Vec<(PathBuf, MountContent)> = Vec::new();
    for (path, access) in paths {
        let mut target = path.clone();
        let content = match access {
            FenceAccess::Write => MountContent::Writable(path.clone()),
            FenceAccess::Read | FenceAccess::Protect => MountContent::ReadOnly(path.clone()),
            // On macOS, `/tmp` is a link.
            FenceAccess::Own(folder)
                if path == Path::new(TEMPORARY) || path == Path::new("/private/tmp") =>
            {
                target = PathBuf::from(TEMPORARY);
                MountContent::Writable(folder.clone())
            }
            FenceAccess::Hide if is_shown(path, &mounts) => MountContent::Empty,
            FenceAccess::Substitute(file) if is_shown(path, &mounts) => {
                MountContent::ReadOnly(file.clone())
            }
            FenceAccess::Own(_)
            | FenceAccess::Hide
            | FenceAccess::Substitute(_)
            | FenceAccess::HostRead
            | FenceAccess::SharedWrite
            | FenceAccess::Layer(_) => continue,
        };
        mounts.retain(|(other, _)| *other != target);
        mounts.push((target, content));
    }
    mounts
}

/// Whether `mounts` show the host's own `path`. The last one above it decides.
fn is_shown(path: &Path, mounts: &[(PathBuf, MountContent)]) -> bool {
    match mounts.iter().rfind(|(target, _)| path.starts_with(target)) {
        Some((target, MountContent::Writable(source) | MountContent::ReadOnly(source))) => {
            source == target
        }
        _ => false,
    }
}

/// Creates the folders that lead to mounts within the run's own `/tmp`. Those that the daemon
/// creates are root's, and the user could not remove them with the run.
pub fn prepare_temporary(mounts: &[(PathBuf, MountContent)]) {
    let temporary = mounts
        .iter()
        .find(|(target, _)| target == Path::new(TEMPORARY));
    let Some((_, MountContent::Writable(folder))) = temporary else {
        return;
    };
    for (target, _) in mounts {
        if let Ok(inner) = target.strip_prefix(TEMPORARY)
            && let Some(parent) = inner.parent()
        {
            _ = create_folders(folder, parent);
        }
    }
}

/// Follows no link, as commands write in `root`.
fn create_folders(root: &Path, inner: &Path) -> rustix::io::Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut folder = open(root, flags, Mode::empty())?;
    for name in inner {
        _ = mkdirat(&folder, name, Mode::RWXU);
        folder = openat(&folder, name, flags | OFlags::NOFOLLOW, Mode::empty())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_runs_own_paths_enter() {
        let copy = || FenceAccess::Substitute("/copy".into());
        let writable = |source: &str| Some(MountContent::Writable(source.into()));
        let read_only = |source: &str| Some(MountContent::ReadOnly(source.into()));
        let mut paths = Vec::new();
        let mut expected = Vec::new();
        for (path, access, content) in [
            ("/tmp", FenceAccess::Own("/own".into()), writable("/own")),
            ("/usr", FenceAccess::HostRead, None),
            ("/work", FenceAccess::Write, writable("/work")),
            ("/ca.pem", FenceAccess::Read, read_only("/ca.pem")),
            ("/var/tmp", FenceAccess::Own("/other".into()), None),
            ("/home/.npm", FenceAccess::SharedWrite, None),
            ("/home/.npmrc", copy(), None),
            ("/tmp/state", FenceAccess::Hide, None),
            ("/work/cache", FenceAccess::Layer("/layer".into()), None),
            ("/work/keys", FenceAccess::Hide, Some(MountContent::Empty)),
            (
                "/work/cache/.env",
                FenceAccess::Hide,
                Some(MountContent::Empty),
            ),
            ("/work/keys/config", copy(), None),
            ("/work/.git/config", FenceAccess::Read, None),
            ("/work/.git/config", copy(), read_only("/copy")),
        ] {
            paths.push((PathBuf::from(path), access));
            if let Some(content) = content {
                expected.push((PathBuf::from(path), content));
            }
        }
        assert_eq!(plan(&paths), expected);
    }

    #[test]
    fn the_way_to_a_mount_is_made_without_following_links() {
        let own = tempfile::tempdir().unwrap();
        let elsewhere = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(elsewhere.path(), own.path().join("link")).unwrap();
        prepare_temporary(&[
            ("/tmp".into(), MountContent::Writable(own.path().into())),
            ("/tmp/a/b/work".into(), MountContent::Empty),
            ("/tmp/link/b/work".into(), MountContent::Empty),
        ]);
        assert!(own.path().join("a/b").is_dir());
        assert!(!elsewhere.path().join("b").exists());
    }
}
