//! What lies beside the tree in a workspace, sorted by whether a check may rest on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::disk::times_of;
use super::{Workspace, seed};
use crate::domain::{Digest, Install, Millis, Owner, Version};
use crate::ecosystem::{self, BuildFolder};
use crate::machine::Ledger;

#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// The folder that holds `own`.
    pub source: PathBuf,
    /// The project's own ignored paths, which every copy of it gets.
    pub own: Vec<PathBuf>,
    /// The files in those that the run has written or removed by hand.
    pub patched: Vec<PathBuf>,
    /// The checkout, if the run has left its files alone.
    pub originals: Option<PathBuf>,
    /// In place: the user's versions of those, where we have kept them.
    pub saved: BTreeMap<PathBuf, Version>,
    /// What the run or a check has made, and no diff holds.
    pub leftovers: Vec<PathBuf>,
    /// Folders of builds that follow every change but one to the build files.
    pub configured: Vec<PathBuf>,
    /// How often the run has installed packages.
    pub installs: usize,
    pub git_folder: Option<PathBuf>,
}

impl Surroundings {
    /// The topmost paths that would not be handed over as they are.
    pub fn strays(&self) -> Vec<PathBuf> {
        const SHOWN_MAX: usize = 50;
        let all = self.patched.iter().chain(&self.leftovers);
        let storable = all.filter(|path| path.to_str().is_some());
        storable.take(SHOWN_MAX).cloned().collect()
    }

    /// It changes when the user installs or removes a package, as far as one look at each shows.
    pub fn fingerprint(&self) -> Digest {
        let root = self.originals.as_ref().unwrap_or(&self.source);
        let mut listing = String::new();
        for path in &self.own {
            let path = root.join(path);
            if ecosystem::build_folder(&path).is_none() {
                let date = path.metadata().and_then(|found| found.modified()).ok();
                listing.push_str(&format!("{path:?} {date:?}\n"));
            }
        }
        Digest::of(listing)
    }
}

impl Workspace {
    /// Without a look at each file, and so without what the run has done to them.
    pub fn own_surroundings(&self, ledger: &Ledger, installs: &[Install]) -> Surroundings {
        let place = &self.site.place;
        let repository = git2::Repository::open(&place.workdir).ok();
        let mut found = Surroundings {
            source: place.workdir.clone(),
            originals: (!place.in_place()).then(|| place.origin.clone()),
            installs: installs.len(),
            git_folder: repository.map(|repository| repository.path().to_owned()),
            ..Surroundings::default()
        };
        let mut paths: BTreeSet<&PathBuf> = self
            .scanner
            .ignored
            .iter()
            .chain(&self.scanner.skipped)
            .collect();
        let exists = |path: &&PathBuf| place.workdir.join(path).symlink_metadata().is_ok();
        paths.extend(ledger.byproducts.iter().filter(exists));
        for path in paths {
            let build = ecosystem::build_folder(&place.workdir.join(path));
            if ecosystem::is_cache(path) {
                continue;
            }
            // In place, the user's own files are there when the change is used, too.
            let is_users = || {
                let mut files = self.files_below(path);
                place.in_place() && files.all(|file| self.owner_of(&file, ledger) == Owner::User)
            };
            // A compiled extension, say, that no install has brought.
            let is_made_by_hand = || {
                let is_managed = build.is_some()
                    || ecosystem::is_lock(path)
                    || ecosystem::is_installed(&place.workdir.join(path));
                let mut files = self.files_below(path);
                !is_managed && files.any(|file| is_by_hand(changed(&file), ledger, installs))
            };
            if build == Some(BuildFolder::Fixed) {
                let mut files = self.files_below(path);
                if files.any(|file| ledger.was_the_run_at(changed(&file))) {
                    found.leftovers.push(path.clone());
                } else {
                    found.configured.push(path.clone());
                }
            } else if self.ignored_at_start.contains(path)
                || seed::is_dependency(&place.workdir, path) && !is_made_by_hand()
                || is_users()
            {
                found.own.push(path.clone());
            } else {
                found.leftovers.push(path.clone());
            }
        }
        found
    }

    /// `saved` holds the user's versions of the ignored files that a run in place has overwritten.
    pub fn surroundings(
        &self,
        ledger: &Ledger,
        installs: &[Install],
        saved: BTreeMap<PathBuf, Version>,
    ) -> Surroundings {
        let mut found = self.own_surroundings(ledger, installs);
        found.saved = saved;
        let root = &self.site.place.workdir;
        for top in &found.own {
            let is_installed = ecosystem::is_installed(&root.join(top));
            // Builds rewrite these whenever the sources change.
            let is_built = seed::is_dependency(root, top)
                && !is_installed
                && ecosystem::of_source(top).is_none();
            if is_built {
                continue;
            }
            // An environment is made by a command of its own, before the first install.
            let is_new = !self.ignored_at_start.contains(top);
            let born = root
                .join(top)
                .symlink_metadata()
                .map_or(0, |found| times_of(&found).born);
            let filling = installs
                .iter()
                .find(|install| install.ended.is_none_or(|ended| ended >= born));
            let since = match filling {
                Some(install) if is_new => install.began,
                _ => 0,
            };
            let walk = walkdir::WalkDir::new(root.join(top))
                .follow_root_links(false)
                .into_iter();
            for file in walk
                .filter_entry(|entry| !ecosystem::is_cache(entry.path()))
                .flatten()
            {
                let at = changed(&file);
                if at < since
                    || !is_by_hand(at, ledger, installs)
                    || ecosystem::is_scaffolding(&root.join(top), file.path())
                {
                    continue;
                }
                let path = self.relative(file.path());
                if file.file_type().is_dir() {
                    if let Some(originals) = &found.originals
                        && installs.is_empty()
                    {
                        found.patched.extend(
                            missing(&originals.join(path), file.path()).map(|name| path.join(name)),
                        );
                    }
                } else if !found
                    .originals
                    .as_ref()
                    .is_some_and(|originals| is_original(originals, root, path))
                {
                    // In place, a file of the user's of which we have no copy is better than none.
                    let is_irreplaceable = found.originals.is_none()
                        && !is_installed
                        && !found.saved.contains_key(path)
                        && self.owner_of(&file, ledger) == Owner::User;
                    if !is_irreplaceable {
                        found.patched.push(path.to_owned());
                    }
                }
            }
        }
        found
    }

    /// Whether the run has written to this file, since a check made it.
    pub fn has_taken_over(&self, byproduct: &Path, ledger: &Ledger) -> bool {
        let found = self.site.place.workdir.join(byproduct).symlink_metadata();
        found.is_ok_and(|found| ledger.was_the_run_at(times_of(&found).changed))
    }
}

fn is_by_hand(time: Millis, ledger: &Ledger, installs: &[Install]) -> bool {
    ledger.was_the_run_at(time) && !installs.iter().any(|install| install.was_at_work(time))
}

/// The names in the `original` folder that its `copy` lacks.
fn missing(original: &Path, copy: &Path) -> impl Iterator<Item = std::ffi::OsString> {
    let names = original
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name());
    names.filter(|name| {
        copy.join(name).symlink_metadata().is_err() && !ecosystem::is_cache(name.as_ref())
    })
}

fn changed(file: &walkdir::DirEntry) -> Millis {
    let found = file.path().symlink_metadata();
    found.map_or(0, |found| times_of(&found).changed)
}

/// Whether the worktree's file is as the copy from the checkout left it.
fn is_original(originals: &Path, root: &Path, path: &Path) -> bool {
    let read = |file: PathBuf| match file.read_link() {
        Ok(target) => Some(target.into_os_string().into_encoded_bytes()),
        Err(_) => file.is_file().then(|| fs::read(file).ok()).flatten(),
    };
    let (Some(theirs), Some(ours)) = (read(originals.join(path)), read(root.join(path))) else {
        return false;
    };
    let moved = || seed::relocate(std::str::from_utf8(&theirs).ok()?, originals, root);
    theirs == ours || moved().is_some_and(|text| text.as_bytes() == ours)
}
