//! Private layers over the user's caches, with overlayfs.
//!
//! A layer's folder must not be mounted twice. So the keeper mounts each once, in its own namespace,
//! and every fence binds that mount.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, mount};

use crate::exec::fence::{FenceAccess, layer_changes};
use crate::workspace::remove_tree;

/// What each layer's folder has come to: its mount, or else a plain read-only view.
#[derive(Default)]
pub struct CacheLayers(HashMap<PathBuf, FenceAccess>);

impl CacheLayers {
    /// Mounts the layers among `entries`, and puts their mounts in their place.
    pub fn mount_all(&mut self, entries: &mut [(PathBuf, FenceAccess)]) {
        for (cache, access) in entries {
            if let FenceAccess::Layer(layer) = access {
                let known = self.0.entry(layer.clone());
                *access = known.or_insert_with(|| mount_layer(cache, layer)).clone();
            }
        }
    }
}

fn mount_layer(cache: &Path, layer: &Path) -> FenceAccess {
    // Some filesystems cannot hold a layer, such as NFS and a container's own overlay.
    let in_memory = || {
        mount("tmpfs", layer, "tmpfs", MountFlags::empty(), None)?;
        overlay(cache, layer)
    };
    match overlay(cache, layer).or_else(|_| in_memory()) {
        Ok(merged) => FenceAccess::Own(merged),
        Err(_) => FenceAccess::HostRead,
    }
}

fn overlay(cache: &Path, layer: &Path) -> io::Result<PathBuf> {
    let changes = layer_changes(layer);
    let work = layer.join("work");
    let merged = layer.join("merged");
    // A volatile mount leaves a mark here, which would refuse the next one.
    _ = remove_tree(&work);
    for folder in [&changes, &work, &merged] {
        fs::create_dir_all(folder)?;
    }
    // By descriptor, since a path may hold the commas and colons that separate the options.
    let folders = [File::open(cache)?, File::open(changes)?, File::open(work)?];
    let [lower, upper, work] = folders.each_ref().map(AsRawFd::as_raw_fd);
    // Without `volatile`, unmounting would sync the whole disk.
    let options = CString::new(format!(
        "lowerdir=/proc/self/fd/{lower},upperdir=/proc/self/fd/{upper},\
         workdir=/proc/self/fd/{work},userxattr,volatile"
    ))?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    mount("overlay", &merged, "overlay", flags, options.as_c_str())?;
    Ok(merged)
}
