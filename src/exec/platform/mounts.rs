//! The sandbox's view of the filesystem: everything read-only, then the fence's paths on top.

use std::ffi::CString;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MoveMountFlags, OpenTreeFlags, mount, mount_bind, move_mount, open_tree,
};

use crate::exec::fence::FenceAccess;

/// The devices that every command may write to.
pub const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];
/// Hidden by name, as a daemon in another network namespace is not in the kernel's list of sockets.
const DAEMON_SOCKETS: &[&str] = &[
    "/run/docker.sock",
    "/run/containerd/containerd.sock",
    "/run/podman/podman.sock",
];
const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;

/// How far a change of attributes reaches.
#[derive(Clone, Copy)]
enum MountReach {
    ThisMount,
    AllBelow,
}

/// One path that is to be mounted, as it was before any mount changed.
struct PlannedMount {
    path: PathBuf,
    is_writable: bool,
    is_folder: bool,
    /// A detached copy of what is to be shown there. `None` for a path to hide.
    tree: Option<OwnedFd>,
}

impl PlannedMount {
    fn new(path: &Path, access: &FenceAccess) -> io::Result<Self> {
        let source = match access {
            FenceAccess::Own(folder) => {
                fs::DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(folder)?;
                folder
            }
            FenceAccess::Substitute(file) => file,
            _ => path,
        };
        let tree = if *access == FenceAccess::Hide {
            None
        } else {
            Some(detach(source)?)
        };
        Ok(Self {
            path: path.to_owned(),
            is_writable: access.is_writable(),
            is_folder: source.is_dir(),
            tree,
        })
    }
}

/// Fails on kernels before 5.12, which cannot change a tree of mounts at once.
pub fn probe() -> io::Result<()> {
    restrict(Path::new("/"), 0, MountReach::ThisMount)
}

/// `paths` come parents first, and their layers are mounted. `links` are made where a hidden folder
/// lacks them. The calling thread must have its own mount namespace.
pub fn build(paths: &[(PathBuf, FenceAccess)], links: &[(&Path, PathBuf)]) -> Result<()> {
    let sockets = host_sockets();
    // The copies are taken now, while the paths are still writable and not hidden.
    let mut planned = Vec::new();
    for device in DEVICES {
        let device = Path::new(device);
        if device.exists() {
            planned.push(PlannedMount::new(device, &FenceAccess::Write)?);
        }
    }
    for (path, access) in paths {
        planned.push(PlannedMount::new(path, access).with_context(|| path.display().to_string())?);
    }
    let locked_down = READ_ONLY | libc::MOUNT_ATTR_NODEV | libc::MOUNT_ATTR_NOSUID;
    restrict(Path::new("/"), locked_down, MountReach::AllBelow)?;
    private_devices();
    mount_all(&mut planned, links)?;
    // A read-only mount does not stop a connection to a socket.
    for socket in &sockets {
        let is_in_fence = planned.iter().any(|plan| plan.path == *socket);
        if !is_in_fence && is_socket(socket) {
            _ = mount_bind("/dev/null", socket);
        }
    }
    Ok(())
}

fn mount_all(planned: &mut [PlannedMount], links: &[(&Path, PathBuf)]) -> Result<()> {
    let mut hidden_folders = Vec::new();
    for plan in planned {
        let path = plan.path.as_path();
        // Without a mount point there is nothing to hide, or a folder that the host lacks.
        if !make_mount_point(plan) {
            continue;
        }
        let mounted = match plan.tree.take() {
            Some(tree) => attach(tree, plan),
            None if plan.is_folder => {
                hidden_folders.push(path.to_owned());
                empty_folder(path, c"mode=0755")
            }
            None => mount_bind("/dev/null", path).map_err(Into::into),
        };
        mounted.with_context(|| path.display().to_string())?;
    }
    for (link, real) in links {
        if !link.exists()
            && let Some(folder) = link.parent()
        {
            _ = fs::create_dir_all(folder);
            _ = symlink(real, link);
        }
    }
    // Only now, because a mount inside a hidden folder has to create its mount point there.
    for path in hidden_folders {
        if path.exists() {
            restrict(&path, READ_ONLY, MountReach::ThisMount)?;
        }
    }
    Ok(())
}

fn is_socket(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.file_type().is_socket())
}

/// A copy of the mounts at `path` and below, which later changes to them do not touch.
fn detach(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    Ok(open_tree(CWD, path, flags)?)
}

/// Below a folder that is hidden or replaced there is nothing to mount on yet.
fn make_mount_point(plan: &PlannedMount) -> bool {
    let path = &plan.path;
    if path.exists() {
        return true;
    }
    if plan.is_folder {
        return fs::create_dir_all(path).is_ok();
    }
    let folder = path.parent().unwrap_or(path);
    plan.tree.is_some() && fs::create_dir_all(folder).is_ok() && fs::File::create_new(path).is_ok()
}

fn attach(tree: OwnedFd, plan: &PlannedMount) -> io::Result<()> {
    let path = plan.path.as_path();
    move_mount(
        &tree,
        "",
        CWD,
        path,
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
    )?;
    // Devices stay usable on a read-only mount, but their owner and mode cannot change.
    let is_device = !plan.is_folder && path.starts_with("/dev");
    if is_device || !plan.is_writable {
        restrict(path, READ_ONLY, MountReach::AllBelow)?;
    }
    Ok(())
}

fn empty_folder(path: &Path, options: &std::ffi::CStr) -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    Ok(mount("tmpfs", path, "tmpfs", flags, options)?)
}

/// Shared memory and terminals of the run's own. Where these fail, the host's stay unusable.
fn private_devices() {
    _ = empty_folder(Path::new("/dev/shm"), c"mode=1777");
    let options = c"newinstance,ptmxmode=0666";
    if mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, options).is_ok() {
        _ = mount_bind("/dev/pts/ptmx", "/dev/ptmx");
    }
}

/// The paths of the Unix sockets on which programs of the host may listen.
fn host_sockets() -> Vec<PathBuf> {
    let table = fs::read("/proc/thread-self/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let mut sockets: Vec<PathBuf> = DAEMON_SOCKETS.iter().map(PathBuf::from).collect();
    for line in table.lines() {
        if let Some(space) = line.find(" /") {
            sockets.push(PathBuf::from(&line[space + 1..]));
        }
    }
    sockets.sort();
    sockets.dedup();
    sockets
}

/// Sets `attributes`, such as read-only, on the mount at `path`.
fn restrict(path: &Path, attributes: u64, reach: MountReach) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = match reach {
        MountReach::ThisMount => 0,
        MountReach::AllBelow => libc::AT_RECURSIVE,
    };
    // SAFETY: both pointers are live for the call, and the size is that of `change`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
