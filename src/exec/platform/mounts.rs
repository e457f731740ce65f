//! The sandbox's view of the filesystem: everything read-only, then the fence's paths on top.

use std::ffi::CString;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MoveMountFlags, OpenTreeFlags, mount, mount_bind, move_mount, open_tree,
};

use crate::exec::job::Access;

pub const DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];
/// Daemons in another network namespace are missing from our list of sockets.
const DAEMON_SOCKETS: &[&str] = &[
    "/run/docker.sock",
    "/run/containerd/containerd.sock",
    "/run/podman/podman.sock",
];
const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;

/// Fails on kernels before 5.12, which cannot change a tree of mounts at once.
pub fn probe() -> io::Result<()> {
    restrict(Path::new("/"), 0, false)
}

/// `paths` come parents first. The calling thread must have its own mount namespace.
pub fn build(paths: &[(PathBuf, Access)]) -> Result<()> {
    let sockets = host_sockets();
    let devices = DEVICES
        .iter()
        .map(|device| (PathBuf::from(device), Access::Write));
    let paths: Vec<_> = devices
        .filter(|(path, _)| path.exists())
        .chain(paths.iter().cloned())
        .collect();
    // Taken now, while they are still writable and not hidden.
    let clone = |(path, access): &(PathBuf, Access)| {
        (*access != Access::Hide).then(|| detach(path)).transpose()
    };
    let trees: Vec<Option<OwnedFd>> = paths.iter().map(clone).collect::<io::Result<_>>()?;
    let folders: Vec<bool> = paths.iter().map(|(path, _)| path.is_dir()).collect();
    restrict(
        Path::new("/"),
        READ_ONLY | libc::MOUNT_ATTR_NODEV | libc::MOUNT_ATTR_NOSUID,
        true,
    )?;
    private_devices();
    let mut hidden = Vec::new();
    for (((path, access), tree), is_folder) in paths.iter().zip(trees).zip(folders) {
        let mounted = match tree {
            Some(tree) => attach(tree, path, is_folder, *access),
            None if !path.exists() => Ok(()),
            None if is_folder => {
                hidden.push(path);
                empty_folder(path, c"mode=0755")
            }
            None => mount_bind("/dev/null", path).map_err(Into::into),
        };
        mounted.with_context(|| path.display().to_string())?;
    }
    for path in hidden {
        if path.exists() {
            restrict(path, READ_ONLY, false)?;
        }
    }
    // A read-only mount does not stop a connection to a socket.
    for socket in sockets
        .iter()
        .filter(|socket| paths.iter().all(|(path, _)| path != *socket))
    {
        if socket
            .metadata()
            .is_ok_and(|metadata| metadata.file_type().is_socket())
        {
            _ = mount_bind("/dev/null", socket);
        }
    }
    Ok(())
}

fn detach(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    Ok(open_tree(CWD, path, flags)?)
}

fn attach(tree: OwnedFd, path: &Path, is_folder: bool, access: Access) -> io::Result<()> {
    // Below a hidden folder there is nothing to mount on yet.
    if !path.exists() {
        fs::create_dir_all(if is_folder {
            path
        } else {
            path.parent().unwrap_or(path)
        })?;
        if !is_folder {
            fs::write(path, "")?;
        }
    }
    move_mount(
        &tree,
        "",
        CWD,
        path,
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
    )?;
    // Devices stay usable on a read-only mount, but their owner and mode cannot change.
    if matches!(access, Access::Read | Access::Guard) || !is_folder && path.starts_with("/dev") {
        restrict(path, READ_ONLY, true)?;
    }
    Ok(())
}

fn empty_folder(path: &Path, options: &std::ffi::CStr) -> io::Result<()> {
    Ok(mount(
        "tmpfs",
        path,
        "tmpfs",
        MountFlags::NOSUID | MountFlags::NODEV,
        options,
    )?)
}

/// Shared memory and terminals of the run's own. Where these fail, the host's stay unusable.
fn private_devices() {
    _ = empty_folder(Path::new("/dev/shm"), c"mode=1777");
    if mount(
        "devpts",
        "/dev/pts",
        "devpts",
        MountFlags::NOSUID,
        c"newinstance,ptmxmode=0666",
    )
    .is_ok()
    {
        _ = mount_bind("/dev/pts/ptmx", "/dev/ptmx");
    }
}

fn host_sockets() -> Vec<PathBuf> {
    let table = fs::read("/proc/thread-self/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let bound = table
        .lines()
        .filter_map(|line| line.find(" /").map(|at| &line[at + 1..]));
    let mut sockets: Vec<PathBuf> = bound
        .chain(DAEMON_SOCKETS.iter().copied())
        .map(PathBuf::from)
        .collect();
    sockets.sort();
    sockets.dedup();
    sockets
}

fn restrict(path: &Path, attributes: u64, recursive: bool) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = if recursive { libc::AT_RECURSIVE } else { 0 };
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
