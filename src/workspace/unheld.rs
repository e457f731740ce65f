//! Answers questions about the unheld files: those that lie in the workspace and in no checkpoint.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::blob::FILE_BYTES_MAX;
use super::disk::{folder_metadata, times_of};
use super::listing::LISTED_FILES_MAX;
use super::spares::SPARE_BYTES_MAX;
use super::{Workspace, seed};
use crate::domain::{Change, Owner, Scope, Trees, first_paths};
use crate::ecosystem;
use crate::machine::Ledger;

/// How far a search for a moved file goes.
const SEARCHED_FILES_MAX: usize = 200_000;

/// The files and folders at or below `top`, caches aside.
pub(super) fn entries_below(top: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let entries = WalkDir::new(top).follow_root_links(false).into_iter();
    entries
        .filter_entry(|entry| !ecosystem::is_cache(entry.path()))
        .flatten()
}

impl Workspace {
    /// The topmost unheld paths, as of the last scan.
    pub fn unheld(&self) -> impl Iterator<Item = &PathBuf> {
        let scanner = &self.scanner;
        scanner
            .ignored
            .iter()
            .chain(&scanner.skipped)
            .chain(&scanner.nested_repositories)
    }

    pub(super) fn files_below(&self, top: &Path) -> impl Iterator<Item = DirEntry> + use<> {
        let entries = entries_below(&self.site.place.workdir.join(top));
        entries.filter(|entry| !entry.file_type().is_dir())
    }

    pub(super) fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.site.place.workdir).unwrap_or(path)
    }

    pub(super) fn owner_of(&self, file: &DirEntry, ledger: &Ledger) -> Owner {
        match file.path().symlink_metadata() {
            Ok(metadata) => ledger.whose(self.relative(file.path()), times_of(&metadata)),
            Err(_) => Owner::User,
        }
    }

    /// Copies what the next change could destroy. Only in place: a worktree is a copy already.
    pub fn guard(&mut self, scope: &Scope, ledger: &Ledger) -> Result<()> {
        let tops: Vec<PathBuf> = match scope {
            Scope::Everything => self.unheld().cloned().collect(),
            Scope::Paths(paths) => {
                let is_unheld = |path: &&PathBuf| path.is_relative() && !self.scanner.holds(path);
                paths.iter().filter(is_unheld).cloned().collect()
            }
        };
        let listing = self.spares.list(&self.objects, &tops, ledger);
        self.spares.refresh(&listing, scope, ledger)?;
        let mut exposed = [listing.exposed, listing.crowded].concat();
        if exposed.is_empty() || self.has_named_exposed {
            return Ok(());
        }
        self.has_named_exposed = true;
        exposed.sort();
        self.notes.push(format!(
            "Of the files that no checkpoint holds, {} MB and {LISTED_FILES_MAX} files are copied \
             before a command. These are beyond that, so a command that names them asks first, and \
             what other programs do to them cannot be undone: {}",
            SPARE_BYTES_MAX >> 20,
            first_paths(&exposed, 5)
        ));
        Ok(())
    }

    /// The topmost paths at or below `target` that hold something which is not the run's own, and
    /// which no checkpoint holds. Caches do not count.
    pub fn users_unheld(&mut self, target: &Path, ledger: &Ledger) -> Result<Vec<PathBuf>> {
        let Ok(found) = self.site.place.workdir.join(target).symlink_metadata() else {
            return Ok(Vec::new());
        };
        let is_held =
            !found.is_dir() && found.len() <= FILE_BYTES_MAX && self.scanner.holds(target);
        if is_held || target.ancestors().any(ecosystem::is_cache) {
            return Ok(Vec::new());
        }
        self.rescan(&Scope::Everything, &ledger.byproducts)?;
        let mut users = Vec::new();
        for top in self.unheld() {
            // The deeper of the two, if one lies within the other.
            let shared = if target.starts_with(top) { target } else { top };
            let mut files = self.files_below(shared);
            let is_users = |file: DirEntry| match self.owner_of(&file, ledger) {
                Owner::User => true,
                Owner::CheckOutput => !self.is_own_folder(top, ledger),
                Owner::Run => false,
            };
            if shared.starts_with(target) && files.any(is_users) {
                users.push(shared.to_owned());
            }
        }
        users.sort();
        Ok(users)
    }

    /// Whether the run or one of its checks has made this folder, as a build does.
    fn is_own_folder(&self, top: &Path, ledger: &Ledger) -> bool {
        let is_new = !self.ignored_at_start.iter().any(|path| path == top);
        let found = folder_metadata(&self.site.place.workdir.join(top));
        is_new && found.is_some_and(|found| ledger.whose(top, times_of(&found)) != Owner::User)
    }

    /// The paths of [`Self::users_unheld`] that would get no spare copy before a command.
    pub fn unprotected(&mut self, target: &Path, ledger: &Ledger) -> Result<Vec<PathBuf>> {
        let mut users = self.users_unheld(target, ledger)?;
        if !users.is_empty() {
            let tops: Vec<PathBuf> = self.unheld().cloned().collect();
            let listing = self.spares.list(&self.objects, &tops, ledger);
            let touches =
                |path: &Path, other: &Path| path.starts_with(other) || other.starts_with(path);
            let without_copy: Vec<&PathBuf> =
                listing.exposed.iter().chain(&listing.unlisted).collect();
            users.retain(|path| without_copy.iter().any(|other| touches(path, other)));
        }
        Ok(users)
    }

    /// Where these deleted files live on, if they were moved to where no checkpoint holds them.
    /// Each pair is an old path and a new one. A file is known by its content or, in a folder that
    /// the run has made, by its name.
    pub(super) fn find_unheld(&self, deleted: &[&Change]) -> Result<Vec<(PathBuf, PathBuf)>> {
        let root = &self.site.place.workdir;
        let mut by_size = HashMap::<u64, Vec<&Change>>::new();
        for change in deleted {
            if let Some(old) = &change.old {
                let size = self.objects.content(old)?.len() as u64;
                by_size.entry(size).or_default().push(change);
            }
        }
        // All empty files are alike.
        by_size.remove(&0);
        let by_name: HashMap<_, _> = deleted
            .iter()
            .map(|change| (change.path.file_name(), change))
            .collect();
        let mut moves = BTreeMap::new();
        for top in self.unheld() {
            let is_new = !self.ignored_at_start.contains(top) && !seed::is_dependency(root, top);
            for file in self.files_below(top).take(SEARCHED_FILES_MAX) {
                let path = self.relative(file.path());
                if is_new && let Some(change) = by_name.get(&path.file_name()) {
                    moves.insert(change.path.clone(), path.to_owned());
                }
                let Ok(metadata) = file.metadata() else {
                    continue;
                };
                let Some(same_size) = by_size.get(&metadata.len()) else {
                    continue;
                };
                let version = self.objects.identify(file.path()).unwrap_or_default();
                let id = version.map(|version| version.id);
                // What the checkout has as well came from there.
                let is_seeded = || self.site.place.origin.join(path).exists() && !is_new;
                for change in same_size {
                    if change.old.as_ref().map(|old| &old.id) == id.as_ref() && !is_seeded() {
                        moves.insert(change.path.clone(), path.to_owned());
                    }
                }
            }
        }
        Ok(moves.into_iter().collect())
    }
}
