//! Makes `../lib` lead to the same package from a copy of the project as from the checkout.
//!
//! A copy lies in a folder of the run's, under the last names of the checkout's own path. That
//! folder then stands for one above the checkout, and gets a link for each package.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::disk::{entries_of, remove_tree, resolve};
use super::manifest_paths::{OutsidePackage, manifests_in, outside_packages};
use super::scanner::Scanner;
use super::site::Site;
use super::transplant::obstacle_above;
use crate::ecosystem;

/// The real folders of the packages outside the checkout on which the starting tree depends.
pub fn outside_dependencies(site: &Site) -> Vec<PathBuf> {
    let packages = recorded(site).into_iter();
    packages.map(|package| package.real).collect()
}

/// The folder that holds the worktree and the links beside it, if there are any.
pub fn links_folder(site: &Site) -> Option<PathBuf> {
    let place = &site.place;
    if place.in_place() || recorded(site).is_empty() {
        return None;
    }
    let levels = shared_names(&place.workdir, &place.origin);
    place.workdir.ancestors().nth(levels).map(Path::to_owned)
}

/// Where in the run's `folder` the worktree of the checkout at `origin` lies. No scan has listed the
/// manifests yet, so only those at the top and one folder down are read.
pub fn worktree_path(folder: &Path, origin: &Path) -> PathBuf {
    let mut manifests = manifests_in(origin);
    for entry in entries_of(origin) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry.file_name() != ".git" {
            manifests.extend(manifests_in(&entry.path()));
        }
    }
    folder.join(nesting(origin, &outside_packages(origin, manifests, &[])))
}

/// The relative path of a copy from which each of the packages can be reached.
pub(super) fn nesting(origin: &Path, packages: &[OutsidePackage]) -> PathBuf {
    let climbs = packages.iter().map(|package| package.climb);
    let levels = climbs.max().unwrap_or(0).max(1);
    let above = origin.ancestors().nth(levels).unwrap_or(Path::new("/"));
    match origin.strip_prefix(above) {
        Ok(inner) if !inner.as_os_str().is_empty() => inner.to_owned(),
        _ => PathBuf::from("work"),
    }
}

/// Notes the packages once, so that a path which the model adds to a manifest opens nothing.
pub(super) fn record(site: &Site, checkout: &Scanner) -> Result<()> {
    if site.outside_file().exists() {
        return Ok(());
    }
    let origin = &site.place.origin;
    let mut manifests = Vec::new();
    for path in checkout.files.keys() {
        if ecosystem::is_manifest(path) {
            manifests.push(origin.join(path));
        }
    }
    let home = resolve(&site.user.home);
    let packages = outside_packages(origin, manifests, &[&home, &site.store]);
    fs::write(site.outside_file(), serde_json::to_vec(&packages)?)?;
    Ok(())
}

pub(super) fn recorded(site: &Site) -> Vec<OutsidePackage> {
    let saved = fs::read(site.outside_file()).unwrap_or_default();
    serde_json::from_slice(&saved).unwrap_or_default()
}

/// Puts the links beside the copy at `root`. Returns the packages that it cannot reach.
pub(super) fn link(
    origin: &Path,
    root: &Path,
    packages: &[OutsidePackage],
) -> Result<Vec<PathBuf>> {
    let levels = shared_names(root, origin);
    let ours = root.ancestors().nth(levels).unwrap_or(root);
    let theirs = origin.ancestors().nth(levels).unwrap_or(origin);
    let mut unreached = Vec::new();
    for package in packages {
        // Names with a dot are kept for what else the run has in its folder.
        let inner = match package.named.strip_prefix(theirs) {
            Ok(inner) if package.climb <= levels && !inner.to_string_lossy().starts_with('.') => {
                inner
            }
            _ => {
                unreached.push(package.named.clone());
                continue;
            }
        };
        // Nothing is written through a link, such as that of a package which holds this one.
        if obstacle_above(ours, inner).is_some() {
            continue;
        }
        let link = ours.join(inner);
        fs::create_dir_all(link.parent().unwrap_or(ours))?;
        remove_tree(&link)?;
        symlink(&package.real, &link)?;
    }
    Ok(unreached)
}

/// How many names at the end of the two paths are the same.
fn shared_names(copy: &Path, origin: &Path) -> usize {
    let pairs = copy.iter().rev().zip(origin.iter().rev());
    pairs.take_while(|(ours, theirs)| ours == theirs).count()
}
