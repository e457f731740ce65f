//! The proving ground: a copy of the project that holds one tree, its dependencies and no more.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::objects::Blob;
use super::scanner::{Stat, content_of, mode_of};
use super::{Objects, Surroundings, remove_tree, seed};
use crate::domain::{SUBMODULE, SYMLINK, TreeId, Trees};
use crate::ecosystem::{self, BuildFolder};

pub struct Ground {
    pub root: PathBuf,
    /// The stats at which each file is known to hold a blob.
    known: HashMap<PathBuf, (Blob, Stat)>,
    /// The ignored folders that it has been given.
    given: HashSet<PathBuf>,
    /// As of how many installs. `None` until it has been emptied.
    installs: Option<usize>,
}

impl Ground {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            known: HashMap::new(),
            given: HashSet::new(),
            installs: None,
        }
    }

    /// The next layout starts from nothing.
    pub fn distrust(&mut self) {
        self.installs = None;
    }

    /// Files that are right already keep their dates, so that builds stay warm.
    pub fn lay_out(
        &mut self,
        objects: &Objects,
        tree: &TreeId,
        around: &Surroundings,
    ) -> Result<()> {
        // A check can put a link in its place, which the sweep must not follow.
        if self.installs != Some(around.installs) || self.root.is_symlink() {
            remove_tree(&self.root)?;
            self.known.clear();
            self.given.clear();
            self.installs = Some(around.installs);
        }
        fs::create_dir_all(&self.root)?;
        let files = objects.files(tree)?;
        let right = self.sweep(objects, &files)?;
        // Before the sources, which then count as newer than any build.
        self.furnish(objects, around)?;
        for (path, blob) in &files {
            if !right.contains(path) {
                let content = if blob.mode == SUBMODULE {
                    Vec::new()
                } else {
                    objects.read(*blob)?
                };
                self.write(path, &content, blob.mode)
                    .with_context(|| format!("cannot lay out {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// Removes what does not belong, and returns the tree's files that are as they should be.
    fn sweep(&mut self, objects: &Objects, files: &[(PathBuf, Blob)]) -> Result<HashSet<PathBuf>> {
        let wanted: HashMap<&Path, Blob> =
            files.iter().map(|(path, blob)| (&**path, *blob)).collect();
        let given = self.given.clone();
        let mut folders = HashSet::new();
        for path in wanted
            .keys()
            .copied()
            .chain(given.iter().map(PathBuf::as_path))
        {
            folders.extend(path.ancestors().skip(1));
        }
        let mut right = HashSet::new();
        let mut configured = Vec::new();
        let root = self.root.clone();
        let mut entries = WalkDir::new(&root).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { continue };
            let path = entry.path().strip_prefix(&root)?;
            if entry.file_type().is_dir() {
                if folders.contains(path) {
                    continue;
                }
                entries.skip_current_dir();
                let build = ecosystem::build_folder(entry.path());
                if build == Some(BuildFolder::Fixed) {
                    configured.push(entry.path().to_owned());
                }
                if given.contains(path) || build.is_some() {
                    continue;
                }
            } else if wanted
                .get(path)
                .is_some_and(|blob| self.holds(objects, path, *blob))
            {
                right.insert(path.to_owned());
                continue;
            }
            remove_tree(entry.path())?;
        }
        if files
            .iter()
            .any(|(path, _)| !right.contains(path) && ecosystem::is_build_file(path))
        {
            for folder in configured {
                remove_tree(&folder)?;
            }
        }
        Ok(right)
    }

    fn holds(&mut self, objects: &Objects, path: &Path, blob: Blob) -> bool {
        let file = self.root.join(path);
        let Ok(found) = file.symlink_metadata() else {
            return false;
        };
        if self.known.get(path) == Some(&(blob, Stat::of(&found))) {
            return true;
        }
        let now = SystemTime::now();
        let id = || objects.hash(&content_of(&file, blob.mode).ok()?).ok();
        if mode_of(&found) != Some(blob.mode) || id() != Some(blob.id) {
            return false;
        }
        if let Some(stat) = Stat::of(&found).settled(now) {
            self.known.insert(path.to_owned(), (blob, stat));
        }
        true
    }

    fn furnish(&mut self, objects: &Objects, around: &Surroundings) -> Result<()> {
        for path in &around.own {
            if self.leads_out(path) || self.given.contains(path) && self.root.join(path).is_dir() {
                continue;
            }
            remove_tree(&self.root.join(path))?;
            seed::copy(
                &around.source,
                &self.root,
                [path].into_iter(),
                &mut Vec::new(),
            )?;
            if self.root.join(path).is_dir() {
                self.given.insert(path.clone());
            } else if !seed::is_dependency(&self.root, path) {
                backdate(&self.root.join(path));
            }
        }
        for path in around.patched.iter().filter(|path| !self.leads_out(path)) {
            remove_tree(&self.root.join(path))?;
            if let Some(version) = around.saved.get(path) {
                let content = fs::read(objects.copy_path(version))?;
                self.write(path, &content, version.mode)?;
                backdate(&self.root.join(path));
            } else if let Some(originals) = &around.originals {
                self.restore(originals, path)?;
            }
        }
        // Some tests and builds ask git for a version.
        if let Some(folder) = &around.git_folder {
            fs::write(
                self.root.join(".git"),
                format!("gitdir: {}\n", folder.display()),
            )?;
        }
        Ok(())
    }

    fn restore(&self, originals: &Path, path: &PathBuf) -> Result<()> {
        let original = originals.join(path);
        let Ok(found) = original.symlink_metadata() else {
            return Ok(());
        };
        if found.is_dir() {
            return seed::copy(originals, &self.root, [path].into_iter(), &mut Vec::new());
        }
        let file = self.root.join(path);
        fs::create_dir_all(file.parent().unwrap_or(&self.root))?;
        Ok(seed::copy_file(&original, &file, originals, &self.root)?)
    }

    /// A check may have left a link where a folder was.
    fn leads_out(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().skip(1);
        folders.any(|folder| self.root.join(folder).is_symlink())
    }

    fn write(&self, path: &Path, content: &[u8], mode: u32) -> Result<()> {
        let file = self.root.join(path);
        if self.leads_out(path) {
            return Ok(());
        }
        fs::create_dir_all(file.parent().unwrap_or(&self.root))?;
        remove_tree(&file)?;
        match mode {
            SUBMODULE => fs::create_dir(&file)?,
            SYMLINK => symlink(OsStr::from_bytes(content), &file)?,
            _ => {
                fs::write(&file, content)?;
                if mode & 0o100 != 0 {
                    fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Ground {
    fn drop(&mut self) {
        _ = remove_tree(&self.root);
    }
}

/// It may have been built from other sources than these, so it has to count as older than they are.
fn backdate(file: &Path) {
    const LONG_AGO: std::time::Duration = std::time::Duration::from_secs(1_000_000_000);
    if file.symlink_metadata().is_ok_and(|found| found.is_file()) {
        _ = fs::File::open(file)
            .and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH + LONG_AGO));
    }
}
