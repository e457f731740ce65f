//! The folders outside a project that its builds need: toolchains and caches.

use std::path::PathBuf;

use super::downloads::trusted_certificate_files;
use super::languages::ALL;
use super::settings::values_of;
use super::user_setup::UserSetup;

/// The folders that builds need warm and also write to. They may not exist.
pub fn cache_folders(setup: &UserSetup) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for ecosystem in ALL {
        for (variable, usual) in ecosystem.movable_caches {
            let place = format!("${variable}|{}", below_home(usual));
            folders.extend(setup.paths(&[place.as_str()]));
        }
        for usual in ecosystem.fixed_caches {
            folders.extend(setup.paths(&[below_home(usual).as_str()]));
        }
        folders.extend(setup.paths(ecosystem.layered_caches));
    }
    for value in values_of(setup, |one| one.cache_keys) {
        folders.extend(setup.absolute(&value));
    }
    outermost(setup, folders)
}

/// Folders inside [`cache_folders`] that have to look empty, as they record the user's own builds.
pub fn private_cache_folders(setup: &UserSetup) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for ecosystem in ALL {
        folders.extend(setup.paths(ecosystem.private_caches));
    }
    folders
}

/// The files and folders that exist, and that toolchains need besides what `PATH` leads to.
pub fn toolchain_paths(setup: &UserSetup) -> Vec<PathBuf> {
    let mut paths = trusted_certificate_files(setup);
    for ecosystem in ALL {
        paths.extend(setup.paths(ecosystem.toolchain_places));
    }
    paths.retain(|path| path.exists());
    outermost(setup, paths)
}

fn below_home(usual: &str) -> String {
    match usual.strip_prefix(".cache/") {
        Some(name) => format!("$XDG_CACHE_HOME/{name}"),
        None => format!("~/{usual}"),
    }
}

/// Leaves out a path that would show the whole home folder or the like, and one that another covers.
fn outermost(setup: &UserSetup, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let crowded = setup.crowded_folders();
    paths.retain(|path| !crowded.iter().any(|folder| folder.starts_with(path)));
    paths.sort();
    paths.dedup();
    let mut kept: Vec<PathBuf> = Vec::new();
    for path in paths {
        if !kept.iter().any(|outer| path.starts_with(outer)) || path.is_symlink() {
            kept.push(path);
        }
    }
    kept
}
