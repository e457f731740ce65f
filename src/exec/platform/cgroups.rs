//! Finds where this process may create a cgroup without leaving a limit that binds it.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = "/sys/fs/cgroup";
/// Each limits a cgroup, unless it is empty or starts with `max`.
const LIMIT_FILES: &[&str] = &[
    "memory.max",
    "memory.high",
    "memory.swap.max",
    "memory.swap.high",
    "memory.zswap.max",
    "cpu.max",
    "cpuset.cpus",
    "cpuset.mems",
    "io.max",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CgroupVersion {
    /// A hierarchy for each controller.
    One,
    /// One hierarchy for all.
    Two,
}

/// A place for a cgroup of ours.
#[derive(Debug, PartialEq)]
pub struct CgroupPlace {
    pub version: CgroupVersion,
    /// The cgroup that this process is in.
    pub current: PathBuf,
    /// The current cgroup or its parent.
    pub parent: PathBuf,
}

/// The places for the `memory` and the `pids` controller. Whether we may write there is not known.
pub fn places() -> [Option<CgroupPlace>; 2] {
    let membership = read(Path::new("/proc/self/cgroup"));
    ["memory", "pids"].map(|controller| place(Path::new(ROOT), &membership, controller))
}

/// Empty if the file cannot be read.
pub fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default()
}

/// `membership` has lines such as `4:memory:/path`, and `0::/path` for the second version.
fn place(root: &Path, membership: &str, controller: &str) -> Option<CgroupPlace> {
    let mut unified = None;
    for line in membership.lines() {
        let (_, rest) = line.split_once(':')?;
        let (controllers, path) = rest.split_once(":/")?;
        if controllers.is_empty() {
            unified = Some(path);
        } else if controllers.split(',').any(|name| name == controller) {
            return first_version_place(root.join(controllers).join(path));
        }
    }
    second_version_place(root, unified?, controller)
}

fn first_version_place(current: PathBuf) -> Option<CgroupPlace> {
    // On old kernels, a child can be free of its parent's limit.
    if read(&current.join("memory.use_hierarchy")).trim() == "0" {
        return None;
    }
    Some(CgroupPlace {
        version: CgroupVersion::One,
        parent: current.clone(),
        current,
    })
}

fn second_version_place(root: &Path, path: &str, controller: &str) -> Option<CgroupPlace> {
    let hands_down = |cgroup: &Path| {
        let enabled = read(&cgroup.join("cgroup.subtree_control"));
        enabled.split_whitespace().any(|name| name == controller)
    };
    let current = root.join(path);
    let mut parent = current.clone();
    // Apart from the root, a cgroup that holds processes cannot hand memory down to a child.
    if !hands_down(&current) {
        parent.pop();
        if !may_be_left(path, &current) || !hands_down(&parent) {
            return None;
        }
    }
    Some(CgroupPlace {
        version: CgroupVersion::Two,
        current,
        parent,
    })
}

/// Only the scope of a terminal or an editor may be, in the tree that systemd delegates to the
/// user. A service has to be able to stop all that it started. Every scope has a `pids.max`, which
/// the caller carries over.
fn may_be_left(path: &str, current: &Path) -> bool {
    if !path.contains("/user@") || !path.ends_with(".scope") {
        return false;
    }
    for file in LIMIT_FILES {
        let limit = read(&current.join(file));
        if !limit.trim().is_empty() && !limit.starts_with("max") {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_found_only_where_no_limit_is_left_behind() {
        let hands_down = ("u/user@7.service/cgroup.subtree_control", "memory pids\n");
        let scope = "0::/u/user@7.service/a.scope";
        let unlimited = ("u/user@7.service/a.scope/cpu.max", "max 100000\n");
        let limited = ("u/user@7.service/a.scope/memory.max", "4096\n");
        let system = ("system/cgroup.subtree_control", "memory\n");
        for (membership, files, parent) in [
            ("8:pids:/\n4:memory:/job\n0::/", vec![], Some("memory/job")),
            (
                "4:memory:/job",
                vec![("memory/job/memory.use_hierarchy", "0\n")],
                None,
            ),
            (
                "0::/",
                vec![("cgroup.subtree_control", "cpu memory\n")],
                Some(""),
            ),
            ("0::/", vec![], None),
            (scope, vec![hands_down, unlimited], Some("u/user@7.service")),
            (scope, vec![hands_down, limited], None),
            (scope, vec![unlimited], None),
            ("0::/u/user@7.service/a.service", vec![hands_down], None),
            ("0::/system/docker-1.scope", vec![system], None),
            ("", vec![], None),
        ] {
            let root = tempfile::tempdir().unwrap();
            for (file, text) in &files {
                let file = root.path().join(file);
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, text).unwrap();
            }
            assert_eq!(
                place(root.path(), membership, "memory").map(|place| place.parent),
                parent.map(|parent| root.path().join(parent)),
                "{membership} {files:?}"
            );
        }
    }
}
