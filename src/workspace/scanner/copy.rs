//! Copies a scanned folder, which is how a worktree gets its files.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::{Scanner, Tracked};
use crate::domain::SYMLINK;
use crate::workspace::Objects;
use crate::workspace::disk::{folder_metadata, in_parallel};
use crate::workspace::stat::Stat;

impl Scanner {
    /// Copies the tree's files as they are on disk, so that git's filters need not run again.
    /// Returns a scanner of the copy.
    pub fn copy_to(&self, objects: &Objects, root: &Path) -> Result<Self> {
        self.copy_folders(root)?;
        let mut files: Vec<(&PathBuf, &Tracked)> = self.files.iter().collect();
        files.sort_unstable_by_key(|(path, _)| path.as_os_str());
        let source = &self.root;
        let stats = in_parallel(&files, |(path, file)| {
            copy_file(&source.join(path), &root.join(path), file)
        });
        let now = SystemTime::now();
        let mut copies = HashMap::with_capacity(files.len());
        for ((path, file), stat) in files.into_iter().zip(stats) {
            let stat = stat.context("cannot copy the files")?;
            let copy = Tracked {
                blob: file.blob,
                stat: stat.and_then(|stat| stat.settled(now)),
            };
            copies.insert(path.clone(), copy);
        }
        let mut scanner = Self::new(objects, root, self.tree.clone(), copies)?;
        scanner.unsaved_stats = scanner.files.len();
        Ok(scanner)
    }

    /// Creates the tree's folders under `root`, with their permissions.
    fn copy_folders(&self, root: &Path) -> Result<()> {
        let mut parents = BTreeSet::from([Path::new("")]);
        parents.extend(self.files.keys().filter_map(|path| path.parent()));
        for folder in &parents {
            fs::create_dir_all(root.join(folder))?;
        }
        let all: BTreeSet<&Path> = parents
            .iter()
            .flat_map(|folder| folder.ancestors())
            .collect();
        // The first is the root, which keeps its own permissions.
        for folder in all.into_iter().skip(1) {
            let Some(original) = folder_metadata(&self.root.join(folder)) else {
                continue;
            };
            let can_be_filled = original.mode() & 0o700 == 0o700;
            if can_be_filled && original.mode() & 0o777 != 0o755 {
                fs::set_permissions(root.join(folder), original.permissions())?;
            }
        }
        Ok(())
    }
}

/// Returns the stats of the copy, if it is known to hold the blob of `file`.
fn copy_file(from: &Path, to: &Path, file: &Tracked) -> io::Result<Option<Stat>> {
    let copied = if file.blob.mode == SYMLINK {
        from.read_link().and_then(|target| symlink(target, to))
    } else {
        fs::copy(from, to).map(drop)
    };
    if let Err(error) = copied {
        return match error.kind() {
            ErrorKind::NotFound | ErrorKind::PermissionDenied => Ok(None),
            _ => Err(error),
        };
    }
    // The source may have been edited since the scan.
    let source = from.symlink_metadata();
    if !source.is_ok_and(|now| Some(Stat::of(&now)) == file.stat) {
        return Ok(None);
    }
    Ok(Some(Stat::of(&to.symlink_metadata()?)))
}
