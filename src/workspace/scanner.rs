//! Turns a folder into a tree, reading only the files and folders whose stats have changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use git2::{AttrCheckFlags, Index, IndexEntry, IndexTime, Repository};

use super::Origin;
use super::bits::BitsTable;
use super::disk::{bits_of, in_parallel, permissions_of};
use super::objects::{Blob, Objects, path_of, tree_id};
use crate::domain::{
    Bits, EXECUTABLE, FILE, Millis, ModeChanges, Modes, Problem, SUBMODULE, SYMLINK, Scope, TreeId,
    Trees,
};
use crate::ecosystem;

pub const FILE_BYTES_MAX: u64 = 100 << 20;
const NEW_BYTES_MAX: u64 = 2 << 30;
const NEW_FILES_MAX: usize = 100_000;
/// A file can change again within one tick of the kernel's clock and keep its stats.
const CLOCK_TICK: Duration = Duration::from_millis(12);
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// As much of a file's stats as git's index keeps.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Stat {
    modified: (i32, u32),
    changed: (i32, u32),
    inode: u32,
    size: u32,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            modified: (metadata.mtime() as i32, metadata.mtime_nsec() as u32),
            changed: (metadata.ctime() as i32, metadata.ctime_nsec() as u32),
            inode: metadata.ino() as u32,
            size: metadata.len() as u32,
        }
    }

    pub fn changed_ms(self) -> Millis {
        Millis::from(self.changed.0) * 1000 + Millis::from(self.changed.1) / 1_000_000
    }

    /// Without the part that also moves when another link to the file goes.
    pub fn of_content(self) -> Self {
        Self {
            changed: (0, 0),
            ..self
        }
    }

    fn of_entry(entry: &IndexEntry) -> Self {
        let time = |time: IndexTime| (time.seconds(), time.nanoseconds());
        Self {
            modified: time(entry.mtime),
            changed: time(entry.ctime),
            inode: entry.ino,
            size: entry.file_size,
        }
    }

    /// `None` if the file changed too shortly before `now` for its stats to vouch for it.
    pub fn settled(self, now: SystemTime) -> Option<Self> {
        let (seconds, nanoseconds) = self.changed;
        let tick = if nanoseconds == 0 {
            COARSE_CLOCK_TICK
        } else {
            CLOCK_TICK
        };
        (UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds) + tick < now)
            .then_some(self)
    }
}

pub fn index_entry(path: &Path, blob: Blob, stat: Option<Stat>) -> IndexEntry {
    let stat = stat.unwrap_or(Stat {
        modified: (0, 0),
        changed: (0, 0),
        inode: 0,
        size: 0,
    });
    IndexEntry {
        ctime: IndexTime::new(stat.changed.0, stat.changed.1),
        mtime: IndexTime::new(stat.modified.0, stat.modified.1),
        dev: 0,
        ino: stat.inode,
        mode: blob.mode,
        uid: rustix::process::geteuid().as_raw(),
        gid: rustix::process::getegid().as_raw(),
        file_size: stat.size,
        id: blob.id,
        flags: 0,
        flags_extended: 0,
        path: path.as_os_str().as_bytes().to_vec(),
    }
}

#[derive(Clone, Copy)]
pub struct Tracked {
    pub blob: Blob,
    /// The stats at which the file is known to hold `blob`.
    pub stat: Option<Stat>,
}

pub struct Scanner {
    pub root: PathBuf,
    pub tree: TreeId,
    pub files: HashMap<PathBuf, Tracked>,
    /// The topmost ignored paths.
    pub ignored: BTreeSet<PathBuf>,
    /// Too large or unreadable. A tracked one keeps its last content in the tree.
    pub skipped: BTreeSet<PathBuf>,
    /// Their `.git`. The files beside it count like any other.
    pub nested_repositories: BTreeSet<PathBuf>,
    /// Of the files and folders, once a scan has looked at all of them.
    bits: Option<BitsTable>,
    /// The stats at which each folder was last listed.
    folders: HashMap<PathBuf, Option<Stat>>,
    /// Found by listing or in the user's index, and not read yet.
    pending: HashSet<PathBuf>,
    left_out: Vec<PathBuf>,
    unsaved_stats: usize,
    ignore_rules: Repository,
}

pub fn mode_of(metadata: &Metadata) -> Option<u32> {
    match metadata.file_type() {
        kind if kind.is_symlink() => Some(SYMLINK),
        kind if kind.is_file() => Some(if metadata.mode() & 0o100 != 0 {
            EXECUTABLE
        } else {
            FILE
        }),
        _ => None,
    }
}

/// A link's content is its target.
pub fn content_of(path: &Path, mode: u32) -> std::io::Result<Vec<u8>> {
    if mode == SYMLINK {
        Ok(path.read_link()?.into_os_string().into_vec())
    } else {
        fs::read(path)
    }
}

impl Scanner {
    pub fn at(objects: &Objects, root: &Path, tree: &TreeId) -> Result<Self> {
        let files = objects
            .files(tree)?
            .into_iter()
            .map(|(path, blob)| (path, Tracked { blob, stat: None }));
        Self::new(objects, root, tree.clone(), files.collect())
    }

    fn new(
        objects: &Objects,
        root: &Path,
        tree: TreeId,
        files: HashMap<PathBuf, Tracked>,
    ) -> Result<Self> {
        let folders = HashMap::from([(PathBuf::new(), None)]);
        let ignore_rules = objects.ignore_rules(root)?;
        Ok(Self {
            root: root.to_owned(),
            tree,
            files,
            ignored: Default::default(),
            skipped: Default::default(),
            nested_repositories: BTreeSet::new(),
            bits: None,
            folders,
            pending: Default::default(),
            left_out: Default::default(),
            unsaved_stats: 0,
            ignore_rules,
        })
    }

    pub fn resume(
        objects: &Objects,
        origin: &Origin,
        root: &Path,
        tree: &TreeId,
        stats: &Path,
    ) -> Result<Self> {
        let mut scanner = Self::at(objects, root, tree)?;
        if let Some(repository) = &origin.repository
            && origin.root == root
            && let Ok(index) = repository.index()
        {
            scanner.adopt_users_stats(repository, &index)?;
        }
        if let Ok(index) = Index::open_ext(stats, objects.format()) {
            scanner.adopt_stats(&index, |_| true);
        }
        Ok(scanner)
    }

    /// Starts from the `head` commit and the stats in the user's index, so that a clean file is
    /// neither read nor stored again.
    pub fn of_checkout(objects: &Objects, origin: &Origin, head: Option<&str>) -> Result<Self> {
        let Some(repository) = &origin.repository else {
            return Self::at(objects, &origin.root, &objects.empty()?);
        };
        let tree = match head.filter(|head| origin.has_commit(head)) {
            Some(head) => tree_id(repository.find_commit(origin.oid(head)?)?.tree_id()),
            None => objects.empty()?,
        };
        let mut scanner = Self::at(objects, &origin.root, &tree)?;
        // libgit2 reads neither a split nor a sparse index. Every file is hashed then.
        if let Ok(index) = repository.index() {
            scanner.adopt_users_stats(repository, &index)?;
            scanner.expect_tracked(&index, Path::new(""));
        }
        Ok(scanner)
    }

    fn adopt_users_stats(&mut self, repository: &Repository, index: &Index) -> Result<()> {
        let written = index
            .path()
            .and_then(|path| path.metadata().ok()?.modified().ok())
            .unwrap_or(UNIX_EPOCH);
        let has_attributes = self
            .files
            .keys()
            .any(|path| path.ends_with(".gitattributes"));
        let may_filter = has_attributes
            && repository
                .config()?
                .entries(Some("^filter\\."))?
                .next()
                .is_some();
        let database = repository.odb()?;
        self.adopt_stats(index, |entry| {
            // With line endings or a filter in between, the blob is not the file.
            let filtered = || {
                repository
                    .get_attr(&path_of(&entry.path), "filter", AttrCheckFlags::default())
                    .is_ok_and(|f| f.is_some())
            };
            let racy = UNIX_EPOCH
                + Duration::new(
                    entry.mtime.seconds().max(0) as u64,
                    entry.mtime.nanoseconds(),
                )
                >= written;
            !racy
                && database
                    .read_header(entry.id)
                    .is_ok_and(|(size, _)| size == entry.file_size as usize)
                && !(may_filter && filtered())
        });
        Ok(())
    }

    fn adopt_stats(&mut self, index: &Index, trusted: impl Fn(&IndexEntry) -> bool) {
        for entry in index.iter() {
            if let Some(file) = self
                .files
                .get_mut(&path_of(&entry.path))
                .filter(|file| file.blob.id == entry.id && trusted(&entry))
            {
                file.stat = Some(Stat::of_entry(&entry));
            }
        }
    }

    /// Tracked files count even where an ignore rule matches them, in submodules too.
    fn expect_tracked(&mut self, index: &Index, folder: &Path) {
        for entry in index.iter() {
            let path = folder.join(path_of(&entry.path));
            if entry.mode == SUBMODULE {
                let inner =
                    Repository::open(self.root.join(&path)).and_then(|submodule| submodule.index());
                if let Ok(index) = &inner {
                    self.expect_tracked(index, &path);
                }
            } else if !self.files.contains_key(&path) {
                self.pending.insert(path);
            }
        }
    }

    /// Whether the tree has the file as it is on disk.
    pub fn holds(&self, path: &Path) -> bool {
        self.files.contains_key(path) && !self.skipped.contains(path)
    }

    pub fn has_seen_everything(&self) -> bool {
        self.bits.is_some()
    }

    pub fn mode_changes(&mut self, earlier: &Modes) -> ModeChanges {
        self.bits.get_or_insert_default().changes_since(earlier)
    }

    fn note_bits(&mut self, path: &Path, bits: Option<Bits>) {
        if let Some(table) = &mut self.bits {
            table.set(path, bits);
        }
    }

    pub fn save_stats(&self, objects: &Objects, path: &Path) -> Result<()> {
        // Below this, reading the files again costs less than writing the cache.
        if self.unsaved_stats < 200 {
            return Ok(());
        }
        _ = fs::remove_file(path);
        _ = fs::remove_file(path.with_extension("lock"));
        let mut index = Index::open_ext(path, objects.format())?;
        let mut files: Vec<_> = self
            .files
            .iter()
            .filter(|(_, file)| file.stat.is_some())
            .collect();
        files.sort_unstable_by_key(|(path, _)| path.as_os_str());
        for (path, file) in files {
            index.add(&index_entry(path, file.blob, file.stat))?;
        }
        Ok(index.write()?)
    }

    pub fn scan(
        &mut self,
        objects: &Objects,
        scope: &Scope,
        leave_out: &[PathBuf],
    ) -> Result<TreeId> {
        anyhow::ensure!(self.root.is_dir(), "{} is gone", self.root.display());
        let mut scope = scope;
        if self.left_out != leave_out {
            scope = &Scope::Everything;
            self.left_out = leave_out.to_vec();
            self.forget_listings();
        }
        let mut changes = Vec::new();
        let paths = match scope {
            Scope::Paths(paths) if self.bits.is_some() => {
                let counts = |path: &&PathBuf| {
                    path.is_relative() && (self.files.contains_key(*path) || !self.is_ignored(path))
                };
                paths.iter().filter(counts).cloned().collect()
            }
            _ => self.suspects(objects)?,
        };
        let now = SystemTime::now();
        for path in paths {
            let before = self.files.get(&path).map(|file| file.blob);
            let after = self
                .read(objects, &path, now)
                .with_context(|| path.display().to_string())?;
            if before.is_some() != after.is_some() && matches!(scope, Scope::Paths(_)) {
                for folder in path.ancestors().skip(1) {
                    self.note_bits(folder, bits_of(&self.root.join(folder)));
                }
            }
            if before != after.map(|file| file.blob) {
                changes.push((path.clone(), after.map(|file| file.blob), after));
            } else if let Some(file) = after {
                self.files.insert(path, file);
            }
        }
        let updates: Vec<_> = changes
            .iter()
            .map(|(path, blob, _)| (path.clone(), *blob))
            .collect();
        let tree = objects.with_blobs(&self.tree, &updates)?;
        objects.sync()?;
        // Only now, so that a failed scan is never taken for a saved one.
        for (path, _, file) in changes {
            self.pending.remove(&path);
            match file {
                Some(file) => _ = self.files.insert(path, file),
                None => _ = self.files.remove(&path),
            }
        }
        self.tree = tree;
        Ok(self.tree.clone())
    }

    /// The paths that may differ from the tree.
    fn suspects(&mut self, objects: &Objects) -> Result<Vec<PathBuf>> {
        let files: Vec<_> = self.files.iter().collect();
        let root = &self.root;
        let unchanged = |(path, file): &(&PathBuf, &Tracked)| {
            let now = root.join(path).symlink_metadata().ok()?;
            let same = Some(Stat::of(&now)) == file.stat && mode_of(&now) == Some(file.blob.mode);
            same.then(|| permissions_of(&now))
        };
        let found = in_parallel(&files, unchanged);
        // Later on, a change of mode shows in the stats.
        let is_first = self.bits.is_none();
        let table = self.bits.get_or_insert_default();
        let mut suspects = Vec::new();
        for ((path, file), bits) in files.into_iter().zip(found) {
            match bits {
                Some(bits) if !self.left_out.contains(path) => {
                    if is_first && file.blob.mode != SYMLINK {
                        table.set(path, Some(Bits::File(bits)));
                    }
                }
                _ => suspects.push(path.clone()),
            }
        }
        let rules_changed = |path: &PathBuf| {
            let content = || objects.hash(&fs::read(self.root.join(path)).ok()?).ok();
            path.ends_with(".gitignore") && content() != Some(self.files[path].blob.id)
        };
        if is_first || suspects.iter().any(rules_changed) {
            self.forget_listings();
        }
        self.list()?;
        self.skipped
            .retain(|path| self.root.join(path).symlink_metadata().is_ok());
        self.pending.retain(|path| {
            !self.files.contains_key(path) && self.root.join(path).symlink_metadata().is_ok()
        });
        let sizes = self
            .pending
            .iter()
            .flat_map(|path| self.root.join(path).symlink_metadata())
            .map(|m| m.len());
        if sizes.filter(|size| *size <= FILE_BYTES_MAX).sum::<u64>() > NEW_BYTES_MAX {
            return Err(self.too_much());
        }
        suspects.extend(self.pending.iter().cloned());
        Ok(suspects)
    }

    fn forget_listings(&mut self) {
        self.folders = HashMap::from([(PathBuf::new(), None)]);
        self.ignored.clear();
        self.nested_repositories.clear();
        if let Some(table) = &mut self.bits {
            table.forget_folders();
        }
    }

    /// Lists the folders whose entries may have changed, to find new files.
    pub fn list(&mut self) -> Result<()> {
        let now = SystemTime::now();
        let mut queue: Vec<PathBuf> = self.folders.keys().cloned().collect();
        while let Some(folder) = queue.pop() {
            let absolute = self.root.join(&folder);
            let Some(stat) = absolute
                .symlink_metadata()
                .ok()
                .filter(Metadata::is_dir)
                .map(|m| Stat::of(&m))
            else {
                self.folders.remove(&folder);
                self.forget_entries_of(&folder);
                if let Some(table) = &mut self.bits {
                    table.forget_folder(&folder);
                }
                continue;
            };
            if self.folders.insert(folder.clone(), stat.settled(now)) == Some(Some(stat)) {
                continue;
            }
            self.forget_entries_of(&folder);
            self.note_bits(&folder, bits_of(&absolute));
            for entry in absolute.read_dir().into_iter().flatten().flatten() {
                let path = folder.join(entry.file_name());
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                let known = if is_folder {
                    self.folders.contains_key(&path)
                } else {
                    self.files.contains_key(&path)
                };
                let is_git = entry.file_name().eq_ignore_ascii_case(".git");
                if is_git && !folder.as_os_str().is_empty() {
                    self.nested_repositories.insert(path.clone());
                }
                if known || is_git {
                    continue;
                }
                if self.is_ignored(&path)
                    || is_folder && ecosystem::marks_itself_generated(&entry.path())
                {
                    self.ignored.insert(path);
                } else if is_folder {
                    queue.push(path);
                } else {
                    self.pending.insert(path);
                }
            }
            if self.pending.len() > NEW_FILES_MAX {
                self.forget_listings();
                return Err(self.too_much());
            }
        }
        Ok(())
    }

    fn forget_entries_of(&mut self, folder: &Path) {
        self.ignored.retain(|path| path.parent() != Some(folder));
        self.nested_repositories.remove(&folder.join(".git"));
    }

    fn is_ignored(&self, path: &Path) -> bool {
        self.left_out.iter().any(|out| out == path)
            || path
                .ancestors()
                .skip(1)
                .any(|folder| self.ignored.contains(folder))
            || self.ignore_rules.is_path_ignored(path).unwrap_or(false)
    }

    fn too_much(&self) -> anyhow::Error {
        Problem::failure(
            format!(
                "{} holds over {NEW_FILES_MAX} files or {} GB that git does not track",
                self.root.display(),
                NEW_BYTES_MAX >> 30
            ),
            "add data and build output to .gitignore, or start in the project's own folder",
        )
    }

    /// `None` if there is no file to keep at this path.
    fn read(&mut self, objects: &Objects, path: &Path, now: SystemTime) -> Result<Option<Tracked>> {
        let absolute = self.root.join(path);
        let known = self.files.get(path).copied();
        // Through a folder that became a link, the path leads to someone else's file.
        let redirected = || {
            path.ancestors().skip(1).any(|folder| {
                !self.folders.contains_key(folder) && self.root.join(folder).is_symlink()
            })
        };
        let found = absolute.symlink_metadata().and_then(|metadata| {
            let Some(mode) = mode_of(&metadata) else {
                return Err(ErrorKind::NotFound.into());
            };
            if self.left_out.iter().any(|out| out == path) || redirected() {
                return Err(ErrorKind::NotFound.into());
            }
            if metadata.len() > FILE_BYTES_MAX {
                return Err(ErrorKind::FileTooLarge.into());
            }
            Ok((
                content_of(&absolute, mode)?,
                mode,
                Stat::of(&metadata).settled(now),
                permissions_of(&metadata),
            ))
        });
        self.skipped.remove(path);
        match found {
            Ok((content, mode, stat, bits)) => {
                self.note_bits(path, (mode != SYMLINK).then_some(Bits::File(bits)));
                self.unsaved_stats += 1;
                let unchanged = known
                    .map(|file| file.blob.id)
                    .filter(|id| objects.hash(&content).is_ok_and(|now| now == *id));
                let id = unchanged.map_or_else(|| objects.write(&content), Ok)?;
                Ok(Some(Tracked {
                    blob: Blob { id, mode },
                    stat,
                }))
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                self.pending.remove(path);
                if let Some(table) = &mut self.bits {
                    table.forget_file(path);
                }
                Ok(None)
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::FileTooLarge | ErrorKind::PermissionDenied
                ) =>
            {
                self.skipped.insert(path.to_owned());
                Ok(known)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Copies the tree's files as they are on disk, so that filters need not run again.
    pub fn copy_to(&self, objects: &Objects, root: &Path) -> Result<Self> {
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_unstable_by_key(|(path, _)| path.as_os_str());
        let folders: BTreeSet<&Path> = files
            .iter()
            .filter_map(|(path, _)| path.parent())
            .chain([Path::new("")])
            .collect();
        for folder in &folders {
            fs::create_dir_all(root.join(folder))?;
        }
        let all: BTreeSet<&Path> = folders
            .iter()
            .flat_map(|folder| folder.ancestors())
            .collect();
        for folder in all.into_iter().skip(1) {
            // We have to be able to fill it.
            if let Ok(found) = self.root.join(folder).symlink_metadata()
                && found.is_dir()
                && found.mode() & 0o700 == 0o700
                && found.mode() & 0o777 != 0o755
            {
                fs::set_permissions(root.join(folder), found.permissions())?;
            }
        }
        let source = &self.root;
        let copy = |(path, file): &(&PathBuf, &Tracked)| -> std::io::Result<(PathBuf, Tracked)> {
            let from = source.join(path);
            let to = root.join(path);
            let copied = match file.blob.mode {
                SYMLINK => from
                    .read_link()
                    .and_then(|target| std::os::unix::fs::symlink(target, &to)),
                _ => fs::copy(&from, &to).map(drop),
            };
            let stat = match copied {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::NotFound | ErrorKind::PermissionDenied
                    ) =>
                {
                    None
                }
                Err(error) => return Err(error),
                // The source may have been edited since the scan.
                Ok(())
                    if from
                        .symlink_metadata()
                        .is_ok_and(|now| Some(Stat::of(&now)) == file.stat) =>
                {
                    Some(Stat::of(&to.symlink_metadata()?))
                }
                Ok(()) => None,
            };
            Ok((
                (*path).clone(),
                Tracked {
                    blob: file.blob,
                    stat,
                },
            ))
        };
        let mut files: HashMap<_, _> = in_parallel(&files, copy)
            .into_iter()
            .collect::<std::io::Result<_>>()
            .context("cannot copy the files")?;
        let now = SystemTime::now();
        for file in files.values_mut() {
            file.stat = file.stat.and_then(|stat| stat.settled(now));
        }
        Ok(Self {
            unsaved_stats: files.len(),
            ..Self::new(objects, root, self.tree.clone(), files)?
        })
    }
}
