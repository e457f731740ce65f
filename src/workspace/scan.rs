//! One look at the workspace, with the facts from which the machine tells whose each change is.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::disk::times_of;
use super::scanner::{FILE_BYTES_MAX, content_of, mode_of};
use super::{Site, Workspace};
use crate::domain::*;

const SAVED_SCAN: &str = "scan";
const PAGE_BYTES: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanOrder {
    pub scope: Scope,
    /// The last checkpoint.
    pub since: Option<TreeId>,
    pub modes: std::sync::Arc<Modes>,
    pub leave_out: Vec<PathBuf>,
    /// Names the effects that the look follows on, if any.
    pub watch: Option<String>,
}

/// Lets a keeper look at the files when its command ends, should the agent be dead by then.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handover {
    pub site: Site,
    pub order: ScanOrder,
    /// To be locked until then, which keeps other runs and operations out of the checkout.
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
    (name == watch).then_some(scan)
}

impl Workspace {
    /// For a scan that is recorded only later. What the user does meanwhile cannot blur it.
    pub fn scan_and_save(&mut self, order: &ScanOrder) -> Result<Scan> {
        use std::os::unix::fs::FileExt;
        let scan = self.scan(order)?;
        if let Some(watch) = &order.watch {
            // ext4 flushes a file that is emptied and written again. A torn one does not parse.
            let mut text = serde_json::to_vec(&(watch, &scan))?;
            let file = fs::File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(self.site.store.join(SAVED_SCAN))?;
            // A change of size would wait for the filesystem's journal.
            let size = text.len().next_multiple_of(PAGE_BYTES);
            text.resize(size, b' ');
            file.write_all_at(&text, 0)?;
            if file.metadata()?.len() > size as u64 {
                file.set_len(size as u64)?;
            }
        }
        Ok(scan)
    }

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
        let changed: std::collections::HashSet<PathBuf> =
            changes.iter().map(|change| change.path.clone()).collect();
        for path in scan.modes.keys().filter(|path| !changed.contains(*path)) {
            changes.push(Change {
                path: path.clone(),
                old: None,
                new: None,
            });
        }
        let copies = self.copies_among(&changes, &order.scope)?;
        let pasts = self.spares.pasts();
        for Change { path, old, new } in changes {
            let found = self.site.place.workdir.join(&path).symlink_metadata().ok();
            let mut unheld = None;
            if let (None, Some(new), Some(found)) = (&old, &new, &found) {
                unheld = match pasts(&path, found) {
                    Some(times) => Some((new.clone(), times)),
                    None => self
                        .seeded_version(&path)?
                        .map(|version| (version, Times::default())),
                };
            }
            let has_moved = self.site.place.in_place()
                && unheld
                    .as_ref()
                    .is_some_and(|(_, times)| *times == Times::default());
            let is_copy = (has_moved || copies.contains(&path)) && !self.spares.lists(&path);
            let changed = self.change_time(&path, found.as_ref(), old.is_none());
            let folder = found.as_ref().filter(|found| found.is_dir());
            scan.sightings.push(Sighting {
                unheld_folder: folder.and_then(|folder| pasts(&path, folder)),
                is_copy,
                path,
                old,
                new,
                changed,
                unheld,
            });
        }
        if order.watch.is_some() {
            scan.displaced = self.spares.displaced(&self.objects, &order.scope)?;
        }
        Ok(scan)
    }

    pub(super) fn rescan(&mut self, scope: &Scope, leave_out: &[PathBuf]) -> Result<TreeId> {
        let scanned = self.scanner.scan(&self.objects, scope, leave_out);
        scanned.context("cannot take a checkpoint")
    }

    fn change_time(&self, path: &Path, found: Option<&Metadata>, is_new: bool) -> Millis {
        let root = &self.site.place.workdir;
        let mut above = path
            .ancestors()
            .skip(1)
            .flat_map(|folder| root.join(folder).symlink_metadata());
        let Some(found) = found else {
            return above.next().map_or(0, |folder| times_of(&folder).changed);
        };
        let mut changed = times_of(found).changed;
        if is_new {
            // Moving a folder dates the folder alone, and leaves its modification time behind.
            for folder in above.filter(super::disk::changed_after_its_content) {
                changed = changed.max(times_of(&folder).changed);
            }
        }
        changed
    }

    /// The checkout's version of an ignored file that the worktree was given at its start.
    fn seeded_version(&self, path: &Path) -> Result<Option<Version>> {
        let place = &self.site.place;
        if place.in_place()
            || !self
                .ignored_at_start
                .iter()
                .any(|top| path.starts_with(top))
        {
            return Ok(None);
        }
        let original = place.origin.join(path);
        let metadata = original
            .symlink_metadata()
            .ok()
            .filter(|found| found.len() <= FILE_BYTES_MAX);
        let Some(mode) = metadata.as_ref().and_then(mode_of) else {
            return Ok(None);
        };
        self.objects
            .store(&content_of(&original, mode)?, mode)
            .map(Some)
    }
}
