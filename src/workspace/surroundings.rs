//! What lies beside the tree in a workspace, sorted by whether a check may rest on it.

use std::fs;
use std::path::{Path, PathBuf};

use super::disk::times_of;
use super::{Workspace, seed};
use crate::domain::{Digest, Install, Millis, Owner};
use crate::ecosystem::{self, BuildFolder};
use crate::machine::Ledger;
use crate::policy::is_secret_name;

#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// The folder that holds `own`.
    pub source: PathBuf,
    /// The project's own ignored paths, which every copy of it gets.
    pub own: Vec<PathBuf>,
    /// The files in those that the run has written by hand.
    pub patched: Vec<PathBuf>,
    /// The checkout, if the run has left its files alone.
    pub originals: Option<PathBuf>,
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
        for path in self.scanner.ignored.iter().chain(&self.scanner.skipped) {
            let is_hidden = place.in_place() && is_secret_name(path);
            let build = ecosystem::build_folder(&place.workdir.join(path));
            if is_hidden || ecosystem::is_cache(path) {
                continue;
            }
            // In place, the user's own files are there when the change is used, too.
            let is_users = || {
                let mut files = self.files_below(path);
                place.in_place() && files.all(|file| self.owner_of(&file, ledger) == Owner::User)
            };
            if build == Some(BuildFolder::Fixed) {
                let mut files = self.files_below(path);
                if files.any(|file| ledger.was_the_run_at(changed(&file))) {
                    found.leftovers.push(path.clone());
                } else {
                    found.configured.push(path.clone());
                }
            } else if self.ignored_at_start.contains(path)
                || seed::is_dependency(&place.workdir, path)
                || is_users()
            {
                found.own.push(path.clone());
            } else {
                found.leftovers.push(path.clone());
            }
        }
        found
    }

    pub fn surroundings(&self, ledger: &Ledger, installs: &[Install]) -> Surroundings {
        let mut found = self.own_surroundings(ledger, installs);
        let root = &self.site.place.workdir;
        for top in &found.own {
            // Builds rewrite these whenever the sources change.
            let is_built =
                seed::is_dependency(root, top) && !ecosystem::is_installed(&root.join(top));
            if is_built {
                continue;
            }
            // An environment is made by a command of its own, before the first install.
            let is_new = !self.ignored_at_start.contains(top);
            let since = installs
                .first()
                .filter(|_| is_new)
                .map_or(0, |first| first.began);
            for file in self.files_below(top) {
                let at = changed(&file);
                let path = self.relative(file.path());
                if at >= since
                    && ledger.was_the_run_at(at)
                    && !installs.iter().any(|install| install.was_at_work(at))
                    && !is_original(found.originals.as_deref(), path, file.path())
                {
                    found.patched.push(path.to_owned());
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

fn changed(file: &walkdir::DirEntry) -> Millis {
    let found = file.path().symlink_metadata();
    found.map_or(0, |found| times_of(&found).changed)
}

fn is_original(originals: Option<&Path>, path: &Path, file: &Path) -> bool {
    let Some(original) = originals.map(|root| root.join(path)) else {
        return false;
    };
    if let (Ok(theirs), Ok(ours)) = (original.read_link(), file.read_link()) {
        // A link into the checkout leads into the worktree here.
        let inner = originals.and_then(|root| theirs.strip_prefix(root).ok());
        return ours == theirs || inner.is_some_and(|inner| ours.ends_with(inner));
    }
    let content = |file: &Path| file.is_file().then(|| fs::read(file).ok()).flatten();
    content(&original).is_some_and(|original| Some(original) == content(file))
}
