//! What lies beside the tree in a workspace, sorted by whether a check may rest on it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::DirEntry;

use super::disk::{changed_at, entries_of, times_of};
use super::unheld::entries_below;
use super::{Workspace, pointed, seed};
use crate::domain::{Digest, Install, Millis, Owner, Version};
use crate::ecosystem::{self, BuildFolder};
use crate::machine::Ledger;

/// The files of a workspace that no checkpoint holds. Paths are relative to `source`.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// The folder that holds `own`.
    pub source: PathBuf,
    /// The project's own ignored paths, which every copy of it gets.
    pub own: Vec<PathBuf>,
    /// The parts of `own` that the worktree got because something of the user's points there. The
    /// rest of such a folder in the checkout is no part of the project.
    pub pointed: Vec<PathBuf>,
    /// The files within `own` that the run has written or removed by hand, not by an install.
    pub patched: Vec<PathBuf>,
    /// The checkout, which has the user's versions of the patched files. `None` in place.
    pub originals: Option<PathBuf>,
    /// In place: the user's versions of the patched files, where we have kept them.
    pub saved: BTreeMap<PathBuf, Version>,
    /// What the run or a check has made, and no diff holds.
    pub leftovers: Vec<PathBuf>,
    /// Folders of builds that follow every change but one to the build files.
    pub configured: Vec<PathBuf>,
    /// How often the run has installed packages.
    pub installs: usize,
    /// The workspace's git folder, if it has one.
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

    /// The `pointed` paths at or below one of the `own`.
    pub(super) fn pointed_below(&self, top: &Path) -> Vec<&PathBuf> {
        let paths = self.pointed.iter();
        paths.filter(|path| path.starts_with(top)).collect()
    }

    /// Whether the worktree never got this path of the checkout, which lies in the own folder `top`.
    fn was_left_behind(&self, originals: &Path, top: &Path, path: &Path) -> bool {
        let parts = self.pointed_below(top);
        let is_in_a_part = parts.iter().any(|part| path.starts_with(part));
        !parts.is_empty()
            && (!is_in_a_part || pointed::stays_behind(originals, &originals.join(path)))
    }

    /// Changes when the user installs or removes a package, as far as the dates of the `own` paths
    /// show.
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
    /// Sorts the topmost unheld paths. This is quicker than `surroundings`, as it leaves `patched`
    /// empty.
    pub fn own_surroundings(&self, ledger: &Ledger, installs: &[Install]) -> Surroundings {
        let place = &self.site.place;
        let repository = git2::Repository::open(&place.workdir).ok();
        let originals = if place.in_place() {
            None
        } else {
            Some(place.origin.clone())
        };
        let pointed = fs::read(self.site.pointed_file()).unwrap_or_default();
        let mut found = Surroundings {
            pointed: serde_json::from_slice(&pointed).unwrap_or_default(),
            source: place.workdir.clone(),
            originals,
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
            if build == Some(BuildFolder::Fixed) {
                let mut files = self.files_below(path);
                if files.any(|file| ledger.was_the_run_at(changed_at(file.path()))) {
                    found.leftovers.push(path.clone());
                } else {
                    found.configured.push(path.clone());
                }
            } else if self.ignored_at_start.contains(path)
                || self.is_managed_dependency(path, build, ledger, installs)
                || self.is_users_in_place(path, ledger)
            {
                found.own.push(path.clone());
            } else {
                found.leftovers.push(path.clone());
            }
        }
        found
    }

    /// Whether this is a dependency that the user can have too. A compiled extension that the run
    /// made by hand, and that no install has brought, is not.
    fn is_managed_dependency(
        &self,
        path: &Path,
        build: Option<BuildFolder>,
        ledger: &Ledger,
        installs: &[Install],
    ) -> bool {
        let root = &self.site.place.workdir;
        if !seed::is_dependency(root, path) {
            return false;
        }
        if build.is_some() || ecosystem::is_lock(path) || ecosystem::is_installed(&root.join(path))
        {
            return true;
        }
        let mut files = self.files_below(path);
        !files.any(|file| is_by_hand(changed_at(file.path()), ledger, installs))
    }

    /// In place, the user's own files will still be there when the change is used.
    fn is_users_in_place(&self, path: &Path, ledger: &Ledger) -> bool {
        let mut files = self.files_below(path);
        self.site.place.in_place() && files.all(|file| self.owner_of(&file, ledger) == Owner::User)
    }

    /// Also looks at each file of the `own` paths, to find those that the run has patched. `saved`
    /// holds the user's versions of the ignored files that a run in place has overwritten.
    pub fn surroundings(
        &self,
        ledger: &Ledger,
        installs: &[Install],
        saved: BTreeMap<PathBuf, Version>,
    ) -> Surroundings {
        let mut found = self.own_surroundings(ledger, installs);
        found.saved = saved;
        for top in &found.own {
            let patched = self.patched_below(top, &found, ledger, installs);
            found.patched.extend(patched);
        }
        found
    }

    /// The files at or below `top` that the run has written or removed by hand.
    fn patched_below(
        &self,
        top: &Path,
        found: &Surroundings,
        ledger: &Ledger,
        installs: &[Install],
    ) -> Vec<PathBuf> {
        let root = &self.site.place.workdir;
        let is_installed = ecosystem::is_installed(&root.join(top));
        // Builds rewrite these whenever the sources change.
        let is_built =
            seed::is_dependency(root, top) && !is_installed && ecosystem::of_source(top).is_none();
        if is_built {
            return Vec::new();
        }
        let mut patched = Vec::new();
        for file in self.changed_by_hand(top, ledger, installs) {
            let path = self.relative(file.path());
            if file.file_type().is_dir() {
                if let Some(originals) = &found.originals
                    && installs.is_empty()
                {
                    for name in missing_names(&originals.join(path), file.path()) {
                        let missing = path.join(name);
                        if !found.was_left_behind(originals, top, &missing) {
                            patched.push(missing);
                        }
                    }
                }
                continue;
            }
            let is_patched = match &found.originals {
                Some(originals) => !is_original(originals, root, path),
                // In place, we may have no copy of a file of the user's. Then the changed file
                // is better than none.
                None => {
                    is_installed
                        || found.saved.contains_key(path)
                        || self.owner_of(&file, ledger) != Owner::User
                }
            };
            if is_patched {
                patched.push(path.to_owned());
            }
        }
        patched
    }

    /// The files and folders at or below `top` that the run changed, other than by an install.
    fn changed_by_hand(&self, top: &Path, ledger: &Ledger, installs: &[Install]) -> Vec<DirEntry> {
        let absolute = self.site.place.workdir.join(top);
        let since = self.first_filled_at(top, installs);
        let mut changed = Vec::new();
        for entry in entries_below(&absolute) {
            let at = changed_at(entry.path());
            if at >= since
                && is_by_hand(at, ledger, installs)
                && !ecosystem::is_scaffolding(&absolute, entry.path())
            {
                changed.push(entry);
            }
        }
        changed
    }

    /// When the first install into a folder that the run has made began, or else 0. What happened
    /// before is no patch: a command of its own makes an environment, ahead of the first install.
    fn first_filled_at(&self, top: &Path, installs: &[Install]) -> Millis {
        let is_new = !self.ignored_at_start.iter().any(|path| path == top);
        let born = match self.site.place.workdir.join(top).symlink_metadata() {
            Ok(found) => times_of(&found).born,
            Err(_) => 0,
        };
        let first = installs
            .iter()
            .find(|install| install.ended.is_none_or(|ended| ended >= born));
        match first {
            Some(install) if is_new => install.began,
            _ => 0,
        }
    }

    /// Whether the run has written to this file, since a check made it.
    pub fn has_taken_over(&self, byproduct: &Path, ledger: &Ledger) -> bool {
        let found = self.site.place.workdir.join(byproduct).symlink_metadata();
        found.is_ok_and(|found| ledger.was_the_run_at(times_of(&found).changed))
    }
}

/// Whether the run was at work at this time, on something other than an install.
fn is_by_hand(time: Millis, ledger: &Ledger, installs: &[Install]) -> bool {
    ledger.was_the_run_at(time) && !installs.iter().any(|install| install.was_at_work(time))
}

/// The names in the `original` folder that its `copy` lacks.
fn missing_names(original: &Path, copy: &Path) -> Vec<OsString> {
    let mut missing = Vec::new();
    for entry in entries_of(original) {
        let name = entry.file_name();
        if copy.join(&name).symlink_metadata().is_err() && !ecosystem::is_cache(Path::new(&name)) {
            missing.push(name);
        }
    }
    missing
}

/// Whether the worktree's file is as the copy from the checkout left it.
fn is_original(originals: &Path, root: &Path, path: &Path) -> bool {
    let read = |file: PathBuf| match file.read_link() {
        Ok(target) => Some(target.into_os_string().into_encoded_bytes()),
        Err(_) if file.is_file() => fs::read(&file).ok(),
        Err(_) => None,
    };
    let Some(theirs) = read(originals.join(path)) else {
        return false;
    };
    let Some(ours) = read(root.join(path)) else {
        return false;
    };
    let moved = || seed::relocate(std::str::from_utf8(&theirs).ok()?, originals, root);
    theirs == ours || moved().is_some_and(|text| text.as_bytes() == ours)
}
