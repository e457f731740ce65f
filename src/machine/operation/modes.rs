//! Git's trees hold only the executable bit, and no empty folders. So an apply, discard or rollback
//! sets Unix permissions (*bits*, or *modes*) apart from the contents, and this file plans that.
//! `Modes` lists only the paths whose bits differ from the *usual* ones, those of a plain file or
//! folder in this project. A `BitsMove` is one path's change of bits.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::CheckoutAccess;
use crate::domain::*;
use crate::machine::ownership::modes_keeping;
use crate::machine::usual_bits::usual_bits;
use crate::machine::{State, is_usual_permissions};

impl State {
    /// The run's own changes of mode, and whatever an undo needs to put modes and folders back.
    pub(super) fn bits_to_apply(
        &self,
        changes: &[Change],
        disk: &dyn CheckoutAccess,
    ) -> Vec<BitsMove> {
        let Some((start, later)) = self.timeline.checkpoints.split_first() else {
            return Vec::new();
        };
        let base = modes_keeping(start, later, |cause| !self.hands_over(cause));
        let latest = later.last().unwrap_or(start);
        let own = base.changes_to(&latest.modes);
        let mut paths: BTreeSet<&Path> = own.keys().map(AsRef::as_ref).collect();
        let mut deleted = BTreeSet::new();
        for change in changes {
            let old_mode = change.old.as_ref().map(|file| file.mode);
            let new_mode = change.new.as_ref().map(|file| file.mode);
            if old_mode != new_mode {
                paths.extend(change.path.ancestors());
            }
            if change.new.is_none() {
                deleted.insert(change.path.as_path());
            }
        }
        let mut moves = Vec::new();
        for path in paths {
            if path.to_str().is_none_or(str::is_empty) {
                continue;
            }
            let from = disk.bits(Side::Checkout, path);
            // A mode that the user has set meanwhile stays.
            let was_changed = from.is_some_and(|now| differs_from(&base, path, now));
            let own_bits = if was_changed { None } else { own.get(path) };
            // `own_bits` is `None` if there is no change of the run's to apply, and `Some(None)` if
            // the path no longer has unusual bits.
            let to = match (own_bits, from) {
                (Some(Some(bits)), _) => Some(*bits),
                (_, Some(Bits::Folder(bits) | Bits::EmptyFolder(bits))) => Some(Bits::Folder(bits)),
                // The run has set the file back to the usual bits.
                (Some(None), Some(Bits::File(_))) if !deleted.contains(path) => {
                    match disk.trees().version(&latest.tree, path) {
                        Ok(Some(version)) => usual_bits(&latest.modes, &version),
                        Ok(None) | Err(_) => None,
                    }
                }
                _ => None,
            };
            if from.is_some() || to.is_some() {
                moves.push(BitsMove {
                    path: path.to_owned(),
                    from,
                    to,
                });
            }
        }
        moves
    }
}

/// Whether a path's permissions are `now` other than `modes` has them.
fn differs_from(modes: &Modes, path: &Path, now: Bits) -> bool {
    if let Some(listed) = modes.0.get(path) {
        return now.permissions() != listed.permissions();
    }
    match modes.usual() {
        Some(usual) => !is_usual_permissions(now.permissions(), usual),
        None => true,
    }
}

/// The changes of bits that take the run's workspace from the modes of `now` to the `wanted` ones,
/// while `files` moves the contents.
pub(super) fn bits_to_restore(
    disk: &dyn CheckoutAccess,
    files: &FileMove,
    now: &Modes,
    wanted: &Modes,
) -> Result<Vec<BitsMove>> {
    let trees = disk.trees();
    let usual_folder = wanted
        .usual()
        .map(|usual| Bits::Folder(Modes::with_execute(usual)));
    let changes = trees.changes(&files.from, &files.to)?;
    let differing = now.changes_to(wanted);
    let mut paths: Vec<&Path> = differing.keys().map(AsRef::as_ref).collect();
    paths.extend(changes.iter().flat_map(|change| change.path.ancestors()));
    paths.sort();
    paths.dedup();
    let mut moves = Vec::new();
    for path in paths {
        if path.to_str().is_none_or(str::is_empty) {
            continue;
        }
        let from = disk.bits(Side::Workspace, path);
        let to = match (wanted.0.get(path), trees.version(&files.to, path)?) {
            (Some(Bits::File(_)), None) if matches!(from, Some(Bits::File(_))) => None,
            (Some(bits), _) => Some(*bits),
            (None, Some(version)) => usual_bits(wanted, &version),
            (None, None) => usual_folder,
        };
        // A folder can go and come back on the way, so its bits are always stated.
        if from != to || matches!(from, Some(Bits::Folder(_))) {
            moves.push(BitsMove {
                path: path.to_owned(),
                from,
                to,
            });
        }
    }
    Ok(moves)
}

/// Extends `files` to bring back folders that no saved tree holds, each with its permissions.
pub(super) fn restore_folders(
    disk: &dyn CheckoutAccess,
    folders: Vec<Change>,
    files: &mut FileMove,
) {
    for Change { path, new, .. } in folders {
        let permissions = new.as_ref().and_then(Version::folder_bits);
        files.bits.retain(|bits| bits.path != path);
        files.bits.push(BitsMove {
            from: disk.bits(Side::Workspace, &path),
            to: permissions.map(Bits::EmptyFolder),
            path,
        });
    }
}
