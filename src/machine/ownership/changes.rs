//! Tells the run's own changes from everything else that its checkpoints hold.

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

    /// The tree that the gate compares with. It lacks the unclear changes too, or else tests that
    /// the run has weakened could pass for the user's.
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

    /// The changed files that no commit may get, as they hold something that the user wrote or kept
    /// ignored during the run.
    pub(crate) fn withheld(&self, trees: &dyn Trees, own: &OwnChanges) -> Result<Vec<PathBuf>> {
        // The user's content, which the run may have carried to yet other files.
        let mut sources = Vec::new();
        let mut withheld = own.mixed.clone();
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
            if !own.mixed.is_empty() && !self.hands_over(pair[1].cause) {
                let mut edits = trees.changes(&pair[0].tree, &pair[1].tree)?;
                edits.retain(|edit| own.mixed.contains(&edit.path));
                sources.append(&mut edits);
            }
        }
        let work = Uncommitted {
            trees,
            committed: &trees.empty()?,
            from: &own.base,
            to: &own.tree,
            is_committed: &|_, _| false,
        };
        withheld.extend(work.carried_from(sources)?);
        withheld.retain(|path| path.to_str().is_some());
        withheld.sort();
        withheld.dedup();
        Ok(withheld)
    }

    /// The base and the tree of a fork. What was not the run's is not the fork's either.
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
        // A file that cannot be told apart counts as the user's.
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
            Cause::User | Cause::Unclear => !self.run.place.in_place(),
            Cause::Revealed | Cause::DuringCheck => false,
        }
    }
}
