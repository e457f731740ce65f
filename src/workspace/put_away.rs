//! Ends a worktree after apply or discard, and names what it held beside the run's changes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::Repository;

use super::{Origin, Workspace, attic};
use crate::domain::{Scope, TreeId, Trees, first_few};
use crate::machine::Ledger;

impl Workspace {
    /// Moves the worktree to the attic. `tree` is the last checkpoint. Returns a note that names
    /// whatever a person might miss.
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
        let is_held = |path: &Path| self.scanner.holds(path) && !edited.contains(path);
        let attic = attic::move_worktree(&self.site, &is_held)?;
        if names.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!(
            "The worktree also held these, which are no part of the changes: {}. They are kept \
             in {} for 30 days, and `codeagent undo` brings the worktree back.",
            first_few(&names, 10),
            attic.display()
        )))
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
