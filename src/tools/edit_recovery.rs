//! Settles an edit that a crash cut off. Its files were all staged before the first was replaced,
//! so one that has begun can always be completed.

use std::fs;
use std::io;
use std::path::Path;

use super::planned_file::digest_on_disk;
use crate::domain::{Digest, FileChange};
use crate::workspace::staged_path;

/// Completes a write that has begun, drops one that has not, and returns each file's hash.
pub fn finish_interrupted_write(
    root: &Path,
    files: &[FileChange],
) -> io::Result<Vec<Option<Digest>>> {
    let on_disk = |file: &FileChange| digest_on_disk(&root.join(&file.path));
    let has_landed = |file: &FileChange| file.before != file.after && on_disk(file) == file.after;
    let has_begun = files.iter().any(has_landed);
    for file in files {
        let real = root.join(&file.path);
        let staged = staged_path(&real);
        let is_due = has_begun && file.after.is_some() && on_disk(file) == file.before;
        if is_due && digest_on_disk(&staged) == file.after {
            fs::rename(&staged, &real)?;
        } else {
            _ = fs::remove_file(&staged);
        }
    }
    // A file that is being moved goes only once it has arrived.
    let has_arrived = |file: &FileChange| file.after.is_none() || on_disk(file) == file.after;
    if has_begun && files.iter().all(has_arrived) {
        for file in files {
            if file.after.is_none() && file.before.is_some() && on_disk(file) == file.before {
                fs::remove_file(root.join(&file.path))?;
            }
        }
    }
    Ok(files.iter().map(on_disk).collect())
}
