//! Finds the secret files that lie in ignored folders.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use ignore::{WalkBuilder, WalkState};

use super::disk::{file_metadata, folder_metadata};
use super::walk::ignored_paths;
use crate::ecosystem;
use crate::policy::is_secret_name;

/// Whether this file below `root` holds secrets. Packages ship `*.pem` files that they need, so in
/// an installed folder only a whole name such as `.env` counts.
pub(super) fn is_secret_file(root: &Path, file: &Path) -> bool {
    if !is_secret_name(file) {
        return false;
    }
    let extension = file.extension().unwrap_or_default();
    let is_by_extension = is_secret_name(&Path::new("any").with_extension(extension));
    let mut folders = file
        .ancestors()
        .skip(1)
        .take_while(|folder| *folder != root);
    !is_by_extension || !folders.any(ecosystem::is_installed)
}

/// The absolute paths of the ignored secret files, at any depth. No link is followed.
pub fn secret_files_in_ignored(root: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = Vec::new();
    for top in ignored_paths(root, root) {
        if folder_metadata(&top).is_some() {
            folders.push(top);
        } else if is_secret_file(root, &top) && file_metadata(&top).is_some() {
            found.push(top);
        }
    }
    found.extend(secret_files_below(root, &folders));
    found.sort();
    found
}

fn secret_files_below(root: &Path, folders: &[PathBuf]) -> Vec<PathBuf> {
    let Some((first, others)) = folders.split_first() else {
        return Vec::new();
    };
    let mut builder = WalkBuilder::new(first);
    for folder in others {
        builder.add(folder);
    }
    let (sender, receiver) = mpsc::channel();
    builder.standard_filters(false).build_parallel().run(|| {
        let sender = sender.clone();
        Box::new(move |entry: Result<ignore::DirEntry, ignore::Error>| {
            if let Ok(entry) = entry
                && entry.file_type().is_some_and(|kind| kind.is_file())
                && is_secret_file(root, entry.path())
            {
                _ = sender.send(entry.into_path());
            }
            WalkState::Continue
        })
    });
    receiver.try_iter().collect()
}
