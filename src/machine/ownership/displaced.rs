//! *Checkpoints*, the git trees saved during a run, leave out ignored and very large files, so
//! those are copied before a command or an edit. When one has changed, this file decides whether
//! the run did it. If so, the file is *displaced*, and a rollback puts the copy back. If the user
//! may have, it is listed as *unclear*. `mod.rs` defines the other words.

use super::NOTED_PATHS_MAX;
use super::attribution::Attribution;
use super::ledger::{Actor, Timeliness, Watch};
use crate::domain::*;
use crate::machine::State;

impl State {
    pub(super) fn sort_displacements(
        &self,
        trees: &dyn Trees,
        displacements: Vec<Displacement>,
        timeliness: Timeliness,
        found: &mut Attribution,
    ) {
        let Some(watch) = &self.ledger.watch else {
            return;
        };
        let written = found.paths_of(Cause::Run);
        // The user's files that changed, with and without a copy of what they held.
        let mut saved = Vec::new();
        let mut unsaved = Vec::new();
        for displacement in displacements {
            let is_ours = self.is_own_displacement(watch, &displacement, timeliness);
            let was_users = displacement.owner == Owner::User;
            let file = displacement.file;
            let is_folder = file.saved.as_ref().and_then(Version::folder_bits).is_some();
            // `saved` is our copy of what the file held before this change.
            match &file.saved {
                // The run has displaced it before, and the copy dates from then.
                None if self.ledger.displaced.contains(&file.path) => {
                    if is_ours {
                        found.displaced.push(file);
                    } else {
                        found.add_unclear(trees, &file.path, self.timeline.last_saved(&file.path));
                    }
                }
                None if was_users => unsaved.push(file.path),
                None => {}
                // The run has written the file into the checkpoints, which hold it from now on.
                Some(version) if written.contains(&file.path) => found.notes.push(format!(
                    "The run has overwritten {}, which appeared while a check ran. It is kept in \
                     {}.",
                    file.path.display(),
                    trees.copy_path(version).display()
                )),
                Some(_) if is_ours => {
                    if was_users && !is_folder {
                        saved.push(file.path.clone());
                    }
                    found.displaced.push(file);
                }
                // A folder has no content to lose, and a check may rewrite what is not the user's.
                Some(_) if is_folder || (!was_users && watch.actor != Actor::Run) => {}
                Some(version) => found.add_unclear(trees, &file.path, Some(version)),
            }
        }
        if !saved.is_empty() {
            found.notes.push(format!(
                "The run has changed or removed these, which no diff shows. `discard` and \
                 `rollback` put them back: {}.",
                first_paths(&saved, NOTED_PATHS_MAX)
            ));
        }
        if !unsaved.is_empty() {
            found.notes.push(format!(
                "These changed during the run, and we have no copy of what they held: {}.",
                first_paths(&unsaved, NOTED_PATHS_MAX)
            ));
        }
    }

    /// Whether the run made this change. `watch` tells what was at work, and until when.
    fn is_own_displacement(
        &self,
        watch: &Watch,
        displacement: &Displacement,
        timeliness: Timeliness,
    ) -> bool {
        let file = &displacement.file;
        // Putting back a file that is gone harms nothing, so a removal always counts as the run's.
        if file.left.is_none() || watch.confirmed.contains(&file.path) {
            return true;
        }
        // A tool or a hook was at work, and no other run has a background job among the files.
        let is_alone = watch.actor == Actor::Run && !self.ledger.is_shared;
        let is_in_time = match watch.end() {
            Some(end) => displacement.changed <= end,
            None => timeliness == Timeliness::Prompt || watch.has_outlasted(displacement.changed),
        };
        is_in_time && (is_alone || self.ledger.has_written(&file.path))
    }
}
