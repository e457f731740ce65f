//! An *operation* (an apply, discard, rollback or undo) may have to change lines that the user has
//! edited since. This file words the refusal for such an *overlap*, or, with `--partial`, the notes
//! about the files that are left as they are.

use std::path::PathBuf;

use anyhow::Result;

use super::{CheckoutAccess, NAMED_PATHS_MAX};
use crate::domain::*;

pub(super) fn conflict(paths: &[PathBuf], hint: impl Into<String>) -> anyhow::Error {
    let names = first_paths(paths, NAMED_PATHS_MAX);
    Problem::failure(
        format!("conflicting changes in {names}; nothing was changed"),
        hint,
    )
}

/// Refuses if there are conflicting `paths` and `overlap` says so. Otherwise notes that those files
/// stay as they are, and writes their `earlier` versions out for the user to read.
pub(super) fn settle_overlap(
    disk: &dyn CheckoutAccess,
    overlap: Overlap,
    paths: &[PathBuf],
    earlier: &[(&PathBuf, Version)],
) -> Result<Vec<Event>> {
    if overlap == Overlap::Refuse && !paths.is_empty() {
        let hint = "these were edited since, in the same places; undo those edits first, or add \
                    --partial to take back the other files and get copies of these as they were";
        return Err(conflict(paths, hint));
    }
    let mut notes = Vec::new();
    note_left_alone(paths, &mut notes);
    for (path, version) in earlier {
        let text = format!(
            "What {} held before is in {}.",
            path.display(),
            disk.lay_out(version)?.display()
        );
        notes.push(Event::Noted { text });
    }
    Ok(notes)
}

/// Adds a note that names these files, if there are any.
pub(super) fn note_left_alone(conflicts: &[PathBuf], notes: &mut Vec<Event>) {
    if conflicts.is_empty() {
        return;
    }
    let text = format!(
        "These were edited in the same places meanwhile, so they stay as they are: {}.",
        first_paths(conflicts, NAMED_PATHS_MAX)
    );
    notes.push(Event::Noted { text });
}
