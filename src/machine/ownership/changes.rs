//! Tells the run's own changes from the others in its *checkpoints*, the git trees saved as it
//! works. Each checkpoint has a `Cause`: the run, the user, *unclear* (either may have made the
//! change), or *revealed* (an existing file came into view, as when it is no longer ignored).
//! Replaying only the changes that are not the run's gives a *base*, and the run's diff goes from
//! there to the latest tree. `mod.rs` defines the other words.

use std::path::PathBuf;

use anyhow::Result;

use super::likeness::shares_a_line;
use super::{Uncommitted, tree_keeping};
use crate::domain::*;
use crate::machine::State;

/// The run's changes are those from `base` to `tree`.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnChanges {
    /// The starting tree, with all that happened since and was not the run's doing.
    pub base: TreeId,
    pub tree: TreeId,
    /// Files in which the user has edited the run's own lines, so the two cannot be told apart.
    pub mixed: Vec<PathBuf>,
}

impl State {
    /// `None` before the first checkpoint.
    pub(crate) fn own_changes(&self, trees: &dyn Trees) -> Result<Option<OwnChanges>> {
        let Some((start, later)) = self.timeline.checkpoints.split_first() else {
            return Ok(None);
        };
        let base = tree_keeping(trees, start, later, |cause| !self.hands_over(cause))?;
        Ok(Some(OwnChanges {
            base: base.tree,
            tree: later.last().unwrap_or(start).tree.clone(),
            mixed: base.conflicts,
        }))
    }

    /// The "before" tree for the gate, which judges whether the run has weakened the tests. It is
    /// `own.base` without the unclear changes, so the gate judges those as the run's. Otherwise a
    /// test that the run's background job deleted would count as deleted by the user.
    pub(crate) fn base_to_judge(&self, trees: &dyn Trees, own: &OwnChanges) -> Result<TreeId> {
        let Some((start, later)) = self.timeline.checkpoints.split_first() else {
            return Ok(own.base.clone());
        };
        let is_unclear = |cause: Cause| matches!(cause, Cause::Unclear | Cause::DuringCheck);
        if own.base == own.tree || !later.iter().any(|point| is_unclear(point.cause)) {
            return Ok(own.base.clone());
        }
        let keeps = |cause: Cause| !self.hands_over(cause) && !is_unclear(cause);
        Ok(tree_keeping(trees, start, later, keeps)?.tree)
    }

    /// The changed files to leave out of a commit, as they hold content of the user's: lines that
    /// the user wrote during the run, or an ignored file's, as after `cp .env config.txt`.
    pub(crate) fn withheld(&self, trees: &dyn Trees, own: &OwnChanges) -> Result<Vec<PathBuf>> {
        // The user's content, which the run may have carried to yet other files.
        let mut sources = Vec::new();
        let mut withheld = own.mixed.clone();
        // The run's copies of ignored files, as long as a line of the copied content is left.
        for (path, version) in &self.timeline.copies {
            if let Some(now) = trees.version(&own.tree, path)?
                && shares_a_line(&trees.content(version)?, &trees.content(&now)?)
            {
                withheld.push(path.clone());
            }
            sources.push(Change {
                path: path.clone(),
                old: None,
                new: Some(version.clone()),
            });
        }
        for pair in self.timeline.checkpoints.windows(2) {
            // The user's edits to the files in which their lines and the run's are mixed.
            if !own.mixed.is_empty() && !self.hands_over(pair[1].cause) {
                let mut edits = trees.changes(&pair[0].tree, &pair[1].tree)?;
                edits.retain(|edit| own.mixed.contains(&edit.path));
                sources.append(&mut edits);
            }
        }
        // All of `sources` is private, whatever git holds. So the search for the files that it was
        // carried to is told that nothing is committed.
        let no_files = trees.empty()?;
        let work = Uncommitted {
            trees,
            committed: &no_files,
            from: &own.base,
            to: &own.tree,
            is_committed: &|_, _| false,
        };
        withheld.extend(work.carried_from(sources)?);
        // A name that is not UTF-8 cannot be stored.
        withheld.retain(|path| path.to_str().is_some());
        withheld.sort();
        withheld.dedup();
        Ok(withheld)
    }

    /// The base and the tree of a fork, a new run that starts from model turn `step` of this one.
    /// Changes that were not this run's go into the base, so they are not the fork's either.
    pub(crate) fn changes_to_fork(
        &self,
        trees: &dyn Trees,
        step: u32,
    ) -> Result<Option<(TreeId, TreeId)>> {
        let Some((start, later)) = self.timeline.split_at(step).0.split_first() else {
            return Ok(None);
        };
        let base = tree_keeping(trees, start, later, |cause| !self.hands_over(cause))?;
        let tree = &later.last().unwrap_or(start).tree;
        // A file in which the user's edits overlap the run's goes into the base whole.
        let mut mixed = Vec::new();
        for path in base.conflicts {
            let version = trees.version(tree, &path)?;
            mixed.push((path, version));
        }
        Ok(Some((trees.update(&base.tree, &mixed)?, tree.clone())))
    }

    /// Every change that the run has made, step by step.
    pub(crate) fn written_versions(&self, trees: &dyn Trees) -> Result<Vec<Change>> {
        let mut written = Vec::new();
        for pair in self.timeline.checkpoints.windows(2) {
            if pair[1].cause == Cause::Run {
                written.extend(trees.changes(&pair[0].tree, &pair[1].tree)?);
            }
        }
        Ok(written)
    }

    /// Whether changes of this cause are delivered as part of the run. Whoever edits a worktree by
    /// hand does so to have the edit delivered.
    pub(in crate::machine) fn hands_over(&self, cause: Cause) -> bool {
        match cause {
            Cause::Run => true,
            // "In place" is in the user's own checkout, as opposed to a worktree.
            Cause::User | Cause::Unclear => !self.run.place.in_place(),
            // A revealed file existed before, and an edit during a check may be the user's.
            Cause::Revealed | Cause::DuringCheck => false,
        }
    }
}
