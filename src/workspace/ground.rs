//! The proving ground: a copy of the project that holds one tree, its dependencies and no more.
//! A check that passes there does not rest on anything that the user would not get.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::blob::{Blob, content_of, mode_of};
use super::disk::set_modified;
use super::manifest_paths::OutsidePackage;
use super::stat::Stat;
use super::transplant::obstacle_above;
use super::{Objects, Site, Surroundings, outside, pointed, remove_tree, seed};
use crate::domain::{SUBMODULE, SYMLINK, TreeId, Trees};
use crate::ecosystem::{self, BuildFolder};

/// The folder `root`, which is reused from one tree to the next, and removed when this is dropped.
pub struct ProvingGround {
    pub root: PathBuf,
    /// Holds `root`, and the links to `packages`. Checks can write to it.
    folder: PathBuf,
    origin: PathBuf,
    packages: Vec<OutsidePackage>,
    /// The stats at which each file is known to hold a blob.
    known: HashMap<PathBuf, (Blob, Stat)>,
    /// The ignored folders that it has been given.
    given: HashSet<PathBuf>,
    /// How often the run had installed packages when the folder was last emptied. `None` has the
    /// next layout empty it.
    installs: Option<usize>,
}

impl ProvingGround {
    /// The `root` of a ground in this folder. It has the checkout's name, as some builds take a
    /// project's name from its folder.
    pub fn root_in(folder: &Path, site: &Site) -> PathBuf {
        folder.join(outside::nesting(
            &site.place.origin,
            &outside::recorded(site),
        ))
    }

    pub fn new(folder: PathBuf, site: &Site) -> Self {
        Self {
            root: Self::root_in(&folder, site),
            folder,
            origin: site.place.origin.clone(),
            packages: outside::recorded(site),
            known: HashMap::new(),
            given: HashSet::new(),
            installs: None,
        }
    }

    /// The next layout starts from nothing.
    pub fn distrust(&mut self) {
        self.installs = None;
    }

    /// Makes the folder hold `tree` and what it needs from `around`. Files that are right already
    /// keep their dates, so that builds stay warm.
    pub fn lay_out(
        &mut self,
        objects: &Objects,
        tree: &TreeId,
        around: &Surroundings,
    ) -> Result<()> {
        self.clear_the_way()?;
        // A check can replace the root with a link, which the sweep must not follow.
        if self.installs != Some(around.installs) || self.root.is_symlink() {
            remove_tree(&self.root)?;
            self.known.clear();
            self.given.clear();
            self.installs = Some(around.installs);
        }
        fs::create_dir_all(&self.root)?;
        outside::link(&self.origin, &self.root, &self.packages)?;
        let files = objects.files(tree)?;
        let right = self.sweep(objects, &files)?;
        // The sources are written after this, so that they count as newer than any build.
        self.copy_ignored(around)?;
        self.undo_patches(objects, around)?;
        self.link_git_folder(around)?;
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

    /// Removes a link that a check has left in place of a folder above the root.
    fn clear_the_way(&mut self) -> Result<()> {
        if let Some(obstacle) = obstacle_above(&self.folder, self.root.strip_prefix(&self.folder)?)
        {
            fs::remove_file(self.folder.join(obstacle))?;
            self.installs = None;
        }
        Ok(())
    }

    /// Removes what does not belong, and returns the tree's files that are as they should be.
    fn sweep(&mut self, objects: &Objects, files: &[(PathBuf, Blob)]) -> Result<HashSet<PathBuf>> {
        let wanted: HashMap<&Path, Blob> =
            files.iter().map(|(path, blob)| (&**path, *blob)).collect();
        let given = self.given.clone();
        let mut folders = HashSet::new();
        for path in files.iter().map(|(path, _)| path).chain(&given) {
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
            } else if let Some(blob) = wanted.get(path)
                && self.holds(objects, path, *blob)
            {
                right.insert(path.to_owned());
                continue;
            }
            remove_tree(entry.path())?;
        }
        // Such a build folder keeps the settings that the build files had when it was made.
        let has_new_build_file = files
            .iter()
            .any(|(path, _)| !right.contains(path) && ecosystem::is_build_file(path));
        if has_new_build_file {
            for folder in configured {
                remove_tree(&folder)?;
            }
        }
        Ok(right)
    }

    /// Whether the file at `path` has the content and the mode of `blob`.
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

    /// Copies the project's own ignored paths. A folder is copied only once.
    fn copy_ignored(&mut self, around: &Surroundings) -> Result<()> {
        for path in &around.own {
            if self.leads_out(path) || (self.given.contains(path) && self.root.join(path).is_dir())
            {
                continue;
            }
            remove_tree(&self.root.join(path))?;
            self.copy_own(around, path)?;
            if self.root.join(path).is_dir() {
                self.given.insert(path.clone());
            } else if !seed::is_dependency(&self.root, path) {
                backdate(&self.root.join(path));
            }
        }
        Ok(())
    }

    /// From the checkout, only what the worktree got of `path` is taken.
    fn copy_own(&self, around: &Surroundings, path: &PathBuf) -> Result<()> {
        let source = &around.source;
        let parts = around.pointed_below(path);
        let mut notes = Vec::new();
        if parts.is_empty() || around.originals.as_ref() != Some(source) {
            return seed::copy(source, &self.root, [path].into_iter(), &mut notes);
        }
        let included = seed::wanted(source, [path].into_iter());
        seed::copy(source, &self.root, included.iter(), &mut notes)?;
        for part in parts {
            pointed::copy(source, &self.root, part, &mut notes)?;
        }
        Ok(())
    }

    /// Puts back the user's versions of the ignored files that the run has changed by hand.
    fn undo_patches(&self, objects: &Objects, around: &Surroundings) -> Result<()> {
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
        Ok(())
    }

    /// Some tests and builds ask git for a version.
    fn link_git_folder(&self, around: &Surroundings) -> Result<()> {
        if let Some(folder) = &around.git_folder {
            fs::write(
                self.root.join(".git"),
                format!("gitdir: {}\n", folder.display()),
            )?;
        }
        Ok(())
    }

    /// Copies `path` from the folder `originals`, if it is there.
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

    /// Whether the way to `path` goes through a link, which a check may have left where a folder
    /// was.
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

impl Drop for ProvingGround {
    fn drop(&mut self) {
        if self.clear_the_way().is_ok() {
            _ = remove_tree(&self.root);
        }
    }
}

/// Dates an ignored file before the sources, as it may have been built from other ones.
fn backdate(file: &Path) {
    const LONG_AGO: Duration = Duration::from_secs(1_000_000_000);
    set_modified(file, SystemTime::UNIX_EPOCH + LONG_AGO);
}
