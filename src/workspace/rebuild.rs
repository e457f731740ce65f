//! Writes a git tree that differs from another in a few paths.

use std::collections::BTreeMap;

use anyhow::Result;
use git2::{Oid, Repository, Tree};

use super::blob::{Blob, is_folder};
use crate::domain::FOLDER;

/// Writes `old` with `changes` made, touching only the folders on their paths. A change without a
/// blob removes its file. The new trees go to `writer`, and their ids to `written`.
///
/// Returns `None` for a tree that came out empty.
pub(super) fn rebuild(
    writer: &Repository,
    reader: &Repository,
    old: Option<&Tree>,
    changes: &[(&[u8], Option<Blob>)],
    written: &mut Vec<Oid>,
) -> Result<Option<Oid>> {
    let mut builder = writer.treebuilder(old)?;
    let mut folders = BTreeMap::<&[u8], Vec<_>>::new();
    let mut files = Vec::new();
    for (path, blob) in changes {
        match path.iter().position(|byte| *byte == b'/') {
            Some(slash) => {
                let inner_changes = folders.entry(&path[..slash]).or_default();
                inner_changes.push((&path[slash + 1..], *blob));
            }
            None => files.push((*path, *blob)),
        }
    }
    for (name, inner_changes) in folders {
        let inner = match old.and_then(|old| old.get_name_bytes(name)) {
            Some(entry) if is_folder(&entry) => Some(reader.find_tree(entry.id())?),
            _ => None,
        };
        if let Some(id) = rebuild(writer, reader, inner.as_ref(), &inner_changes, written)? {
            builder.insert(name, id, FOLDER as i32)?;
            continue;
        }
        let has_folder = builder.get(name)?.is_some_and(|entry| is_folder(&entry));
        if has_folder {
            builder.remove(name)?;
        }
    }
    for (name, blob) in files {
        if let Some(blob) = blob {
            builder.insert(name, blob.id, blob.mode as i32)?;
            continue;
        }
        // A folder may just have taken the place of the file that is to go.
        let has_file = builder.get(name)?.is_some_and(|entry| !is_folder(&entry));
        if has_file {
            builder.remove(name)?;
        }
    }
    if builder.is_empty() {
        return Ok(None);
    }
    let id = builder.write()?;
    written.push(id);
    Ok(Some(id))
}
