//! One look at the workspace, with the facts from which the machine tells whose each change is.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::blob::{FILE_BYTES_MAX, content_of, mode_of};
use super::disk::{changed_after_its_content, times_of};
use super::{Site, Workspace};
use crate::domain::*;

const SAVED_SCAN: &str = "scan";
const PAGE_BYTES: usize = 4096;

/// What a scan is to look at, and to compare with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanOrder {
    pub scope: Scope,
    /// The last checkpoint.
    pub since: Option<TreeId>,
    /// The permissions as of the last checkpoint.
    pub modes: std::sync::Arc<Modes>,
    /// Paths that the new checkpoint must not hold.
    pub leave_out: Vec<PathBuf>,
    /// Names the effects that the scan follows on, if any. A saved scan is found by this name.
    pub watch: Option<String>,
}

/// Lets the keeper process of a command scan the files when the command ends, should the agent be
/// dead by then.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handover {
    pub site: Site,
    pub order: ScanOrder,
    /// The keeper locks this file until it has scanned, which keeps other runs and operations out
    /// of the checkout.
    pub lock: PathBuf,
}

impl Handover {
    pub fn scan(&self) -> Result<()> {
        let mut workspace =
            Workspace::open(&self.site, self.order.since.as_ref(), &self.order.modes)?;
        workspace.scan_and_save(&self.order).map(drop)
    }
}

/// The scan that an earlier process took straight after these effects, and never recorded.
pub fn saved_scan(store: &Path, watch: &str) -> Option<Scan> {
    let saved = fs::read(store.join(SAVED_SCAN)).ok()?;
    let (name, scan): (String, Scan) = serde_json::from_slice(&saved).ok()?;
    if name == watch { Some(scan) } else { None }
}

/// Overwrites a file with JSON, without waiting for the disk. A torn file does not parse.
fn overwrite_quickly(path: &Path, mut json: Vec<u8>) -> std::io::Result<()> {
    // ext4 flushes a file that is emptied and written again.
    let file = fs::File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    // A change of size would wait for the filesystem's journal.
    let size = json.len().next_multiple_of(PAGE_BYTES);
    json.resize(size, b' ');
    file.write_all_at(&json, 0)?;
    if file.metadata()?.len() > size as u64 {
        file.set_len(size as u64)?;
    }
    Ok(())
}

impl Workspace {
    /// For a scan that reaches the journal only later. If we die before then, [`saved_scan`] has
    /// it, and what the user does meanwhile is not mistaken for the run's work.
    pub fn scan_and_save(&mut self, order: &ScanOrder) -> Result<Scan> {
        let scan = self.scan(order)?;
        if let Some(watch) = &order.watch {
            let json = serde_json::to_vec(&(watch, &scan))?;
            overwrite_quickly(&self.site.store.join(SAVED_SCAN), json)?;
        }
        Ok(scan)
    }

    /// Takes a checkpoint, and reports each path that differs from the last one.
    pub fn scan(&mut self, order: &ScanOrder) -> Result<Scan> {
        let tree = self.rescan(&order.scope, &order.leave_out)?;
        let modes = self.scanner.mode_changes(&order.modes);
        let mut scan = Scan {
            tree,
            modes,
            sightings: Vec::new(),
            displaced: Vec::new(),
        };
        let Some(since) = &order.since else {
            return Ok(scan);
        };
        let mut changes = self.objects.changes(since, &scan.tree)?;
        let changed: HashSet<PathBuf> = changes.iter().map(|change| change.path.clone()).collect();
        // A path of which only the permissions have changed is reported without versions.
        for path in scan.modes.keys().filter(|path| !changed.contains(*path)) {
            changes.push(Change {
                path: path.clone(),
                old: None,
                new: None,
            });
        }
        scan.sightings = self.sightings(changes, &order.scope)?;
        if order.watch.is_some() {
            scan.displaced = self.spares.displaced(&self.objects, &order.scope)?;
        }
        Ok(scan)
    }

    /// Adds to each change when it happened, and where a new file came from.
    fn sightings(&self, changes: Vec<Change>, scope: &Scope) -> Result<Vec<Sighting>> {
        let copies = self.copies_among(&changes, scope)?;
        let earlier_times = self.spares.earlier_times();
        let mut sightings = Vec::new();
        for Change { path, old, new } in changes {
            let found = self.site.place.workdir.join(&path).symlink_metadata().ok();
            let mut unheld = None;
            if let (None, Some(new), Some(found)) = (&old, &new, &found) {
                if let Some(times) = earlier_times(&path, found) {
                    unheld = Some((new.clone(), times));
                } else if let Some(version) = self.seeded_version(&path)? {
                    unheld = Some((version, Times::default()));
                }
            }
            // The default times say that it was an unheld file of the user's.
            let was_users = unheld
                .as_ref()
                .is_some_and(|(_, times)| *times == Times::default());
            let has_moved = self.site.place.in_place() && was_users;
            let is_copy = (has_moved || copies.contains(&path)) && !self.spares.lists(&path);
            let changed = self.change_time(&path, found.as_ref(), old.as_ref());
            let unheld_folder = match &found {
                Some(found) if found.is_dir() => earlier_times(&path, found),
                _ => None,
            };
            sightings.push(Sighting {
                path,
                old,
                new,
                changed,
                unheld,
                unheld_folder,
                is_copy,
            });
        }
        Ok(sightings)
    }

    /// Takes a checkpoint, and no more.
    pub(super) fn rescan(&mut self, scope: &Scope, leave_out: &[PathBuf]) -> Result<TreeId> {
        let scanned = self.scanner.scan(&self.objects, scope, leave_out);
        scanned.context("cannot take a checkpoint")
    }

    /// When the file at `path` changed. For one that is gone, it is when the nearest folder above
    /// it did.
    fn change_time(&self, path: &Path, found: Option<&Metadata>, old: Option<&Version>) -> Millis {
        let root = &self.site.place.workdir;
        let mut above = path
            .ancestors()
            .skip(1)
            .flat_map(|folder| root.join(folder).symlink_metadata());
        let Some(found) = found else {
            return match above.next() {
                Some(folder) => times_of(&folder).changed,
                None => 0,
            };
        };
        let mut changed = times_of(found).changed;
        if old.is_none() {
            // Moving a folder dates the folder alone, and leaves its modification time behind.
            for folder in above.filter(changed_after_its_content) {
                changed = changed.max(times_of(&folder).changed);
            }
        }
        changed
    }

    /// The checkout's version of an ignored file that the worktree was given at its start.
    fn seeded_version(&self, path: &Path) -> Result<Option<Version>> {
        let place = &self.site.place;
        if place.in_place() {
            return Ok(None);
        }
        let was_ignored = self
            .ignored_at_start
            .iter()
            .any(|top| path.starts_with(top));
        if !was_ignored {
            return Ok(None);
        }
        let original = place.origin.join(path);
        if let Ok(metadata) = original.symlink_metadata()
            && metadata.len() <= FILE_BYTES_MAX
            && let Some(mode) = mode_of(&metadata)
        {
            let content = content_of(&original, mode)?;
            return Ok(Some(self.objects.store(&content, mode)?));
        }
        Ok(None)
    }
}
