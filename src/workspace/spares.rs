//! Spare copies of the files that no checkpoint holds: ignored ones, large ones, the history of a
//! nested repository. In place, a command could destroy those, so they are copied first. A copy is
//! kept for good only if its file changes.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::blob::Blob;
use super::disk::{folder_metadata, in_parallel, remove_tree, size_of_tree, times_of};
use super::listing::UnheldListing;
use super::stat::Stat;
use super::{Objects, seed};
use crate::domain::{Digest, Displaced, Displacement, Millis, Owner, Scope, Times, Version};
use crate::machine::Ledger;

/// The room for all spare copies together.
pub const SPARE_BYTES_MAX: u64 = 512 << 20;
/// The room for spare copies shrinks as the copies that a run keeps for good come near this.
const KEPT_BYTES_MAX: u64 = 2 << 30;
/// The room that is left however much is kept already, such as of a large file that each build
/// rewrites.
const SPARE_BYTES_MIN: u64 = 16 << 20;
const INVENTORY: &str = "inventory";
/// Long enough for a file's stats to tell the next write from the last.
const SETTLING: Duration = Duration::from_millis(13);

/// The copies in `folder` of files below `root`.
pub struct Spares {
    root: PathBuf,
    folder: PathBuf,
    inventory: Inventory,
}

/// The unheld files and folders as of the last refresh. It is saved beside the copies.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Inventory {
    files: HashMap<PathBuf, InventoryFile>,
    /// The user's folders, each with its whole mode.
    folders: BTreeMap<PathBuf, u32>,
    /// Folders that were not entered, each with its inode: installed packages, marked build output,
    /// and those with too many files.
    unlisted: BTreeMap<PathBuf, u64>,
}

/// One unheld file as of the last refresh.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct InventoryFile {
    stat: Stat,
    inode: u64,
    size: u64,
    owner: Owner,
    is_copied: bool,
}

impl Spares {
    /// `store` is the run's object store.
    pub fn open(store: &Path, root: &Path) -> Self {
        let folder = Self::folder(store);
        let saved = fs::read(folder.join(INVENTORY)).unwrap_or_default();
        let inventory = serde_json::from_slice(&saved).unwrap_or_default();
        Self {
            root: root.to_owned(),
            folder,
            inventory,
        }
    }

    pub fn folder(store: &Path) -> PathBuf {
        store.join("spares")
    }

    pub(super) fn copy_of(&self, path: &Path) -> PathBuf {
        self.folder
            .join(Digest::of(path.as_os_str().as_encoded_bytes()).as_str())
    }

    /// Lists the files at or below `tops`, and picks those that get a copy, the smallest first.
    pub fn list(&self, objects: &Objects, tops: &[PathBuf], ledger: &Ledger) -> UnheldListing {
        let mut listing = UnheldListing::default();
        let mut tops = tops.to_vec();
        // Where there are too many files, dependencies are the ones to go without.
        tops.sort_by_cached_key(|top| seed::is_dependency(&self.root, top));
        for top in &tops {
            listing.add(&self.root, top);
        }
        if listing.files.is_empty() {
            return listing;
        }
        listing
            .files
            .sort_by_cached_key(|(_, metadata)| metadata.len());
        let kept = size_of_tree(&objects.kept_folder());
        let mut room = KEPT_BYTES_MAX
            .saturating_sub(kept)
            .clamp(SPARE_BYTES_MIN, SPARE_BYTES_MAX);
        for (path, metadata) in &listing.files {
            let known = self.known(path, metadata);
            listing.unchanged += usize::from(known.is_some());
            let has_copy = known.is_some_and(|entry| entry.is_copied);
            if !has_copy && !ledger.needs_a_copy(path, times_of(metadata)) {
                continue;
            }
            if has_copy || metadata.len() <= room {
                room = room.saturating_sub(metadata.len());
                if !has_copy {
                    listing.to_copy.insert(path.clone());
                }
            } else {
                listing.exposed.push(path.clone());
            }
        }
        listing
    }

    /// The inventory's record of the file, unless the file has changed since.
    fn known(&self, path: &Path, now: &Metadata) -> Option<&InventoryFile> {
        let entry = self.inventory.files.get(path)?;
        if entry.stat == Stat::of(now) {
            Some(entry)
        } else {
            None
        }
    }

    /// Brings the copies within `scope` up to date.
    pub fn refresh(
        &mut self,
        listing: &UnheldListing,
        scope: &Scope,
        ledger: &Ledger,
    ) -> Result<()> {
        if let Scope::Paths(paths) = scope
            && listing.files.is_empty()
            && !paths.iter().any(|path| self.lists(path))
        {
            return Ok(());
        }
        let mut inventory = self.inventory_with_folders(listing, scope, ledger);
        let known = &self.inventory;
        let has_same_files = listing.to_copy.is_empty()
            && listing.unchanged == listing.files.len()
            && listing.unchanged == known.files.len();
        if has_same_files
            && inventory.folders == known.folders
            && inventory.unlisted == known.unlisted
        {
            return Ok(());
        }
        let now = SystemTime::now();
        let mut is_settled = true;
        for (path, metadata) in &listing.files {
            let mut entry = match self.known(path, metadata) {
                Some(entry) => entry.clone(),
                None => InventoryFile {
                    stat: Stat::of(metadata),
                    inode: metadata.ino(),
                    size: metadata.len(),
                    owner: ledger.whose(path, times_of(metadata)),
                    is_copied: false,
                },
            };
            if listing.to_copy.contains(path) {
                entry.is_copied = self.copy(path, metadata).with_context(|| {
                    format!(
                        "cannot keep a copy of {}, which no checkpoint holds",
                        path.display()
                    )
                })?;
                is_settled &= entry.stat.settled(now).is_some();
            }
            inventory.files.insert(path.clone(), entry);
        }
        if inventory == self.inventory {
            return Ok(());
        }
        self.replace_inventory(inventory)?;
        if !is_settled {
            std::thread::sleep(SETTLING.saturating_sub(now.elapsed().unwrap_or_default()));
        }
        Ok(())
    }

    /// The start of the next inventory: what lies outside `scope`, and the listing's folders.
    fn inventory_with_folders(
        &self,
        listing: &UnheldListing,
        scope: &Scope,
        ledger: &Ledger,
    ) -> Inventory {
        let mut inventory = Inventory::default();
        if *scope != Scope::Everything {
            inventory = self.inventory.clone();
            inventory.files.retain(|path, _| !scope.covers(path));
            inventory.folders.retain(|path, _| !scope.covers(path));
            inventory.unlisted.retain(|path, _| !scope.covers(path));
        }
        for path in &listing.unlisted {
            if path.to_str().is_some()
                && let Ok(found) = self.root.join(path).symlink_metadata()
            {
                inventory.unlisted.insert(path.clone(), found.ino());
            }
        }
        for (path, metadata) in &listing.folders {
            if ledger.whose(path, times_of(metadata)) == Owner::User {
                inventory.folders.insert(path.clone(), metadata.mode());
            }
        }
        inventory
    }

    /// Saves the inventory, and removes the copies that it no longer has.
    fn replace_inventory(&mut self, inventory: Inventory) -> Result<()> {
        fs::create_dir_all(&self.folder)?;
        let staged = self.folder.join("inventory.new");
        fs::write(&staged, serde_json::to_vec(&inventory)?)?;
        fs::rename(staged, self.folder.join(INVENTORY))?;
        for (path, old) in &self.inventory.files {
            let keeps_copy = inventory.files.get(path).is_some_and(|new| new.is_copied);
            if old.is_copied && !keeps_copy {
                _ = fs::remove_file(self.copy_of(path));
            }
        }
        self.inventory = inventory;
        Ok(())
    }

    /// Returns whether there is a copy. What we cannot read, or what has just gone, has none.
    fn copy(&self, path: &Path, metadata: &Metadata) -> std::io::Result<bool> {
        use std::io::ErrorKind::{NotFound, PermissionDenied};
        let source = self.root.join(path);
        let copy = self.copy_of(path);
        fs::create_dir_all(&self.folder)?;
        _ = fs::remove_file(&copy);
        let copied = if metadata.is_symlink() {
            source.read_link().and_then(|target| symlink(target, &copy))
        } else {
            fs::copy(&source, &copy).map(drop)
        };
        match copied {
            Ok(()) => Ok(true),
            Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The user's files within `scope` that have changed since the last refresh, and when.
    pub fn displaced(&self, objects: &Objects, scope: &Scope) -> Result<Vec<Displacement>> {
        let mut displaced = self.displaced_folders(objects, scope)?;
        let known = &self.inventory.files;
        let mut files: Vec<_> = match scope {
            Scope::Everything => known.iter().collect(),
            Scope::Paths(paths) => paths
                .iter()
                .filter_map(|path| known.get_key_value(path))
                .collect(),
        };
        files.retain(|(_, entry)| entry.is_copied || entry.owner != Owner::Run);
        let stats = in_parallel(&files, |(path, _)| {
            self.root.join(path).symlink_metadata().ok()
        });
        for ((path, entry), now) in files.into_iter().zip(stats) {
            if now.as_ref().map(Stat::of) == Some(entry.stat) {
                continue;
            }
            // What is too large for a copy is too large to read after every step.
            let is_readable = now.as_ref().is_none_or(|now| now.len() <= SPARE_BYTES_MAX);
            let mut left = None;
            if entry.is_copied || is_readable {
                left = objects.identify(&self.root.join(path)).unwrap_or_default();
            }
            let mut saved = None;
            if entry.is_copied {
                if objects.identify(&self.copy_of(path))? == left {
                    continue;
                }
                saved = objects.keep_file(&self.copy_of(path))?;
            }
            let changed = change_time(now.as_ref());
            let file = Displaced {
                path: path.clone(),
                saved,
                left,
            };
            displaced.push(Displacement {
                file,
                changed,
                owner: entry.owner,
            });
        }
        displaced.sort_by(|one, other| one.file.path.cmp(&other.file.path));
        Ok(displaced)
    }

    /// The user's folders that are gone, or have another mode. Even an empty one matters: git does
    /// not accept a repository without its `refs` folder.
    fn displaced_folders(&self, objects: &Objects, scope: &Scope) -> Result<Vec<Displacement>> {
        let id = objects.hash(b"")?;
        let version = |mode| Version::from(Blob { id, mode });
        let mut displaced = Vec::new();
        for (path, mode) in &self.inventory.folders {
            if !scope.covers(path) {
                continue;
            }
            let now = folder_metadata(&self.root.join(path));
            let left = now.as_ref().map(MetadataExt::mode);
            if left != Some(*mode) {
                displaced.push(Displacement {
                    file: Displaced {
                        path: path.clone(),
                        saved: Some(version(*mode)),
                        left: left.map(version),
                    },
                    changed: change_time(now.as_ref()),
                    owner: Owner::User,
                });
            }
        }
        Ok(displaced)
    }

    /// Whether the inventory has this file.
    pub(super) fn lists(&self, path: &Path) -> bool {
        self.inventory.files.contains_key(path)
    }

    /// The user's files of which there is a copy.
    pub(super) fn originals(&self) -> Vec<(&Path, u64)> {
        let mut originals = Vec::new();
        for (path, entry) in &self.inventory.files {
            if entry.is_copied && entry.owner == Owner::User {
                originals.push((path.as_path(), entry.size));
            }
        }
        originals
    }

    /// Returns a function that tells whether a file that is new to the checkpoints was there
    /// before, and since when. A file of the user's gets the default times, which are before any
    /// run.
    pub fn earlier_times(&self) -> impl Fn(&Path, &Metadata) -> Option<Times> {
        let Inventory {
            files,
            folders,
            unlisted,
        } = &self.inventory;
        let inodes: LazyCell<HashMap<u64, &InventoryFile>, _> = LazyCell::new(|| {
            let users = files.values().filter(|entry| entry.owner == Owner::User);
            users.map(|entry| (entry.inode, entry)).collect()
        });
        move |path, metadata| {
            let was_here = files
                .get(path)
                .is_some_and(|entry| entry.owner == Owner::User);
            let times = times_of(metadata);
            // A new file can get the inode of one that has gone.
            let was_elsewhere = inodes
                .get(&metadata.ino())
                .is_some_and(|entry| times.born <= entry.stat.changed_ms());
            if was_here || was_elsewhere || (metadata.is_dir() && folders.contains_key(path)) {
                return Some(Times::default());
            }
            let was_unlisted = |above: &Path| {
                let inode = match self.root.join(above).symlink_metadata() {
                    Ok(found) => found.ino(),
                    Err(_) => 0,
                };
                unlisted.contains_key(above) || unlisted.values().any(|known| *known == inode)
            };
            if !unlisted.is_empty() && path.ancestors().any(was_unlisted) {
                return Some(times);
            }
            None
        }
    }

    pub fn remove(store: &Path) -> std::io::Result<()> {
        remove_tree(&Self::folder(store))
    }
}

/// 0 for a file that is gone.
fn change_time(metadata: Option<&Metadata>) -> Millis {
    match metadata {
        Some(metadata) => times_of(metadata).changed,
        None => 0,
    }
}
