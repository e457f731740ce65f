//! What is left of a worktree after apply or discard: all that neither a checkpoint nor the checkout
//! could bring back. It returns with `undo`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::Repository;
use walkdir::WalkDir;

use super::disk::remove_tree;
use super::{Origin, Site, Workspace};
use crate::domain::{Scope, TreeId, Trees, first_few};
use crate::ecosystem;
use crate::machine::Ledger;

fn attic(site: &Site) -> PathBuf {
    site.store.join("attic")
}

impl Workspace {
    /// `tree` is the last checkpoint. Returns a note that names whatever a person might miss.
    pub fn put_away(mut self, tree: &TreeId, ledger: &Ledger) -> Result<Option<String>> {
        let now = self.rescan(&Scope::Everything, &ledger.byproducts)?;
        let edited: HashSet<PathBuf> = self
            .objects
            .changes(tree, &now)?
            .into_iter()
            .map(|change| change.path)
            .collect();
        let mut names = self.leftovers(ledger)?;
        names.extend(edited.iter().map(|path| path.display().to_string()));
        let attic = attic(&self.site);
        let place = &self.site.place;
        remove_tree(&attic)?;
        fs::rename(&place.workdir, &attic)
            .with_context(|| format!("cannot move {} away", place.workdir.display()))?;
        let is_held = |path: &Path| self.scanner.holds(path) && !edited.contains(path);
        thin_out(&attic, &place.origin, &is_held);
        Ok((!names.is_empty()).then(|| {
            format!(
                "The worktree also held these, which are no part of the changes: {}. They are kept \
                 in {} for 30 days, and `codeagent undo` brings the worktree back.",
                first_few(&names, 10),
                attic.display()
            )
        }))
    }

    /// What the worktree holds beyond its checkpoints, as of the last scan.
    pub fn leftovers(&self, ledger: &Ledger) -> Result<Vec<String>> {
        let mut names = self.own_git_work()?;
        let scanner = &self.scanner;
        let mut made = self.own_surroundings(ledger, &[]).leftovers;
        made.retain(|path| !ledger.byproducts.contains(path) || self.has_taken_over(path, ledger));
        for path in made.iter().chain(&scanner.nested_repositories) {
            names.push(path.display().to_string());
        }
        Ok(names)
    }

    /// Branches, tags and stashed work that only the worktree's own repository has.
    fn own_git_work(&self) -> Result<Vec<String>> {
        let place = &self.site.place;
        let Ok(repository) = Repository::open(&place.workdir) else {
            return Ok(Vec::new());
        };
        let origin = Origin::open(&place.origin)?;
        let mut names = Vec::new();
        for reference in repository.references()?.flatten() {
            let name = String::from_utf8_lossy(reference.shorthand_bytes()).into_owned();
            let is_known = reference
                .peel_to_commit()
                .is_ok_and(|commit| origin.has_commit(&commit.id().to_string()));
            if is_known || reference.is_remote() {
                continue;
            }
            names.push(if Some(&name) == place.branch.as_ref() {
                format!("commits on {name}")
            } else if reference.is_branch() {
                format!("the branch {name}")
            } else {
                format!("git's {name}")
            });
        }
        Ok(names)
    }
}

/// Removes what can be had again. A failure only costs space.
fn thin_out(attic: &Path, checkout: &Path, is_held: &dyn Fn(&Path) -> bool) {
    let mut files = Vec::new();
    let mut folders = Vec::new();
    let mut entries = WalkDir::new(attic).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        let Ok(path) = entry.path().strip_prefix(attic) else {
            continue;
        };
        if !entry.file_type().is_dir() {
            if is_held(path)
                || ecosystem::is_cache(path)
                || is_same_file(entry.path(), &checkout.join(path))
            {
                files.push(entry.into_path());
            }
        } else if entry.file_name() == ".git" {
            entries.skip_current_dir();
        } else if ecosystem::is_cache(path) || ecosystem::is_rebuilt(entry.path()) {
            entries.skip_current_dir();
            _ = remove_tree(entry.path());
        } else {
            folders.push(entry.into_path());
        }
    }
    super::disk::in_parallel(&files, |file| fs::remove_file(file).is_ok());
    for folder in folders.iter().rev() {
        _ = fs::remove_dir(folder);
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let size = |path: &Path| {
        path.symlink_metadata()
            .ok()
            .filter(fs::Metadata::is_file)
            .map(|file| file.len())
    };
    let digest = |path: &Path| {
        Some(
            blake3::Hasher::new()
                .update_reader(fs::File::open(path).ok()?)
                .ok()?
                .finalize(),
        )
    };
    size(one).is_some()
        && size(one) == size(other)
        && digest(one).is_some_and(|own| Some(own) == digest(other))
}

/// Moves the attic's content into a worktree that has been made again.
pub fn bring_back(site: &Site) -> Result<()> {
    let attic = attic(site);
    if attic.is_dir() {
        move_into(&attic, &site.place.workdir)
            .context("cannot bring back the worktree's other files")?;
    }
    Ok(())
}

fn move_into(from: &Path, to: &Path) -> std::io::Result<()> {
    for entry in from.read_dir()? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        match target.symlink_metadata() {
            Ok(found)
                if found.is_dir() && entry.file_type()?.is_dir() && entry.file_name() != ".git" =>
            {
                move_into(&entry.path(), &target)?;
                continue;
            }
            Ok(found) if found.is_dir() => remove_tree(&target)?,
            Ok(_) => fs::remove_file(&target)?,
            Err(_) => {}
        }
        fs::rename(entry.path(), target)?;
    }
    fs::remove_dir(from)
}
