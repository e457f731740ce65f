//! A run's *checkpoints* are a row of git trees, each with a `Cause` that says who made its
//! changes. This file replays the changes of some causes and leaves out the others. Keeping all but
//! `Cause::Run`, for example, gives the files as they would be had the run changed nothing.

use anyhow::Result;

use crate::domain::{Cause, Merged, Modes, Trees};
use crate::machine::Checkpoint;

/// The tree of `start`, with those of the later changes whose cause is kept. A kept change that
/// overlaps one that is left out is listed as a conflict.
pub fn tree_keeping(
    trees: &dyn Trees,
    start: &Checkpoint,
    later: &[Checkpoint],
    keeps: impl Fn(Cause) -> bool,
) -> Result<Merged> {
    let mut kept = Merged {
        tree: start.tree.clone(),
        conflicts: Vec::new(),
    };
    let mut before = &start.tree;
    // Edits in a row count as one, so that an edit which was taken back conflicts with nothing.
    for stretch in later.chunk_by(|a, b| keeps(a.cause) == keeps(b.cause)) {
        let end = &stretch[stretch.len() - 1];
        if keeps(end.cause) {
            let merged = trees.merge(before, &kept.tree, &end.tree)?;
            kept.tree = merged.tree;
            kept.conflicts.extend(merged.conflicts);
        }
        before = &end.tree;
    }
    kept.conflicts.sort();
    kept.conflicts.dedup();
    Ok(kept)
}

/// The file permissions of `start`, with those of the later changes whose cause is kept.
pub fn modes_keeping(
    start: &Checkpoint,
    later: &[Checkpoint],
    keeps: impl Fn(Cause) -> bool,
) -> Modes {
    let mut kept = (*start.modes).clone();
    let mut before = start;
    for point in later {
        if keeps(point.cause) && !std::sync::Arc::ptr_eq(&before.modes, &point.modes) {
            kept.change(&before.modes.changes_to(&point.modes));
        }
        before = point;
    }
    kept
}
