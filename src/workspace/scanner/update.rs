//! Brings a scanner's tree up to date with the files on disk.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::{Scanner, Tracked};
use crate::domain::{Bits, SYMLINK, Scope, TreeId};
use crate::workspace::Objects;
use crate::workspace::blob::{Blob, FILE_BYTES_MAX, content_of, mode_of};
use crate::workspace::disk::{bits_of, in_parallel, permissions_of};
use crate::workspace::stat::Stat;

/// A file that has just been read.
struct FileRead {
    content: Vec<u8>,
    mode: u32,
    metadata: Metadata,
}

impl Scanner {
    /// Stores what has changed within `scope`, and returns the new tree. It has none of the paths
    /// in `leave_out`.
    pub fn scan(
        &mut self,
        objects: &Objects,
        scope: &Scope,
        leave_out: &[PathBuf],
    ) -> Result<TreeId> {
        ensure!(self.root.is_dir(), "{} is gone", self.root.display());
        let mut scope = scope;
        if self.left_out != leave_out {
            scope = &Scope::Everything;
            self.left_out = leave_out.to_vec();
            self.forget_listings();
        }
        let paths = match scope {
            Scope::Paths(paths) if self.has_seen_everything() => paths
                .iter()
                .filter(|path| self.may_hold(path))
                .cloned()
                .collect(),
            _ => self.suspects(objects)?,
        };
        let now = SystemTime::now();
        let mut changes = Vec::new();
        for path in paths {
            let before = self.files.get(&path).map(|file| file.blob);
            let after = self
                .read(objects, &path, now)
                .with_context(|| path.display().to_string())?;
            // Folders come and go with their files, and a scan of some paths lists none.
            if before.is_some() != after.is_some() && matches!(scope, Scope::Paths(_)) {
                for folder in path.ancestors().skip(1) {
                    self.note_bits(folder, bits_of(&self.root.join(folder)));
                }
            }
            if before != after.map(|file| file.blob) {
                changes.push((path, after));
            } else if let Some(file) = after {
                self.files.insert(path, file);
            }
        }
        self.save_changes(objects, changes)?;
        Ok(self.tree.clone())
    }

    fn may_hold(&self, path: &Path) -> bool {
        path.is_relative() && (self.files.contains_key(path) || !self.is_ignored(path))
    }

    /// Writes the tree with these files set or removed.
    fn save_changes(
        &mut self,
        objects: &Objects,
        changes: Vec<(PathBuf, Option<Tracked>)>,
    ) -> Result<()> {
        let mut blobs = Vec::new();
        for (path, file) in &changes {
            blobs.push((path.clone(), file.map(|file| file.blob)));
        }
        let tree = objects.with_blobs(&self.tree, &blobs)?;
        objects.sync()?;
        // Only now, so that a failed scan is never taken for a saved one.
        for (path, file) in changes {
            self.pending.remove(&path);
            match file {
                Some(file) => self.files.insert(path, file),
                None => self.files.remove(&path),
            };
        }
        self.tree = tree;
        Ok(())
    }

    /// The paths that may differ from the tree: files with other stats, and new ones.
    fn suspects(&mut self, objects: &Objects) -> Result<Vec<PathBuf>> {
        let is_first = !self.has_seen_everything();
        let mut suspects = self.files_with_other_stats();
        if is_first
            || suspects
                .iter()
                .any(|path| self.is_changed_ignore_file(objects, path))
        {
            self.forget_listings();
        }
        self.list()?;
        self.skipped
            .retain(|path| self.root.join(path).symlink_metadata().is_ok());
        self.pending.retain(|path| {
            !self.files.contains_key(path) && self.root.join(path).symlink_metadata().is_ok()
        });
        self.check_pending_size()?;
        suspects.extend(self.pending.iter().cloned());
        Ok(suspects)
    }

    /// The tree's files whose stats have changed, or that are to be left out. The first call also
    /// notes the permissions of the rest: later on, a change of those shows in the stats.
    fn files_with_other_stats(&mut self) -> Vec<PathBuf> {
        let files: Vec<_> = self.files.iter().collect();
        let root = &self.root;
        let found = in_parallel(&files, |(path, file)| {
            permissions_if_unchanged(&root.join(path), file)
        });
        let is_first = self.bits.is_none();
        let table = self.bits.get_or_insert_default();
        let mut suspects = Vec::new();
        for ((path, file), permissions) in files.into_iter().zip(found) {
            match permissions {
                Some(permissions) if !self.left_out.contains(path) => {
                    if is_first && file.blob.mode != SYMLINK {
                        table.set(path, Some(Bits::File(permissions)));
                    }
                }
                _ => suspects.push(path.clone()),
            }
        }
        suspects
    }

    /// `path` has to be a file of the tree.
    fn is_changed_ignore_file(&self, objects: &Objects, path: &Path) -> bool {
        if !path.ends_with(".gitignore") {
            return false;
        }
        let Ok(content) = fs::read(self.root.join(path)) else {
            return true;
        };
        objects.hash(&content).ok() != Some(self.files[path].blob.id)
    }

    /// Stores the file's content. `None` if there is no file to keep at this path.
    fn read(&mut self, objects: &Objects, path: &Path, now: SystemTime) -> Result<Option<Tracked>> {
        let known = self.files.get(path).copied();
        let found = self.read_from_disk(path);
        self.skipped.remove(path);
        let FileRead {
            content,
            mode,
            metadata,
        } = match found {
            Ok(file) => file,
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => {
                    self.forget_file(path);
                    return Ok(None);
                }
                ErrorKind::FileTooLarge | ErrorKind::PermissionDenied => {
                    self.skipped.insert(path.to_owned());
                    return Ok(known);
                }
                _ => return Err(error.into()),
            },
        };
        let bits = if mode == SYMLINK {
            None
        } else {
            Some(Bits::File(permissions_of(&metadata)))
        };
        self.note_bits(path, bits);
        self.unsaved_stats += 1;
        let id = match known {
            Some(known) if objects.hash(&content).ok() == Some(known.blob.id) => known.blob.id,
            _ => objects.write(&content)?,
        };
        Ok(Some(Tracked {
            blob: Blob { id, mode },
            stat: Stat::of(&metadata).settled(now),
        }))
    }

    /// What has no place in the tree counts as not found.
    fn read_from_disk(&self, path: &Path) -> io::Result<FileRead> {
        let absolute = self.root.join(path);
        let metadata = absolute.symlink_metadata()?;
        let Some(mode) = mode_of(&metadata) else {
            return Err(ErrorKind::NotFound.into());
        };
        if self.is_left_out(path) || self.leads_through_link(path) {
            return Err(ErrorKind::NotFound.into());
        }
        if metadata.len() > FILE_BYTES_MAX {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let content = content_of(&absolute, mode)?;
        Ok(FileRead {
            content,
            mode,
            metadata,
        })
    }

    /// Through a folder that became a link, the path leads to someone else's file.
    fn leads_through_link(&self, path: &Path) -> bool {
        let mut above = path.ancestors().skip(1);
        above
            .any(|folder| !self.folders.contains_key(folder) && self.root.join(folder).is_symlink())
    }

    fn forget_file(&mut self, path: &Path) {
        self.pending.remove(path);
        if let Some(table) = &mut self.bits {
            table.forget_file(path);
        }
    }
}

fn permissions_if_unchanged(path: &Path, file: &Tracked) -> Option<u32> {
    let now = path.symlink_metadata().ok()?;
    if Some(Stat::of(&now)) != file.stat || mode_of(&now) != Some(file.blob.mode) {
        return None;
    }
    Some(permissions_of(&now))
}
