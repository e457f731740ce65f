//! Opens a run's workspace, and creates its worktree if that is missing.

use std::cell::OnceCell;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::blob::FILE_BYTES_MAX;
use super::scanner::Scanner;
use super::{Objects, Origin, Site, Spares, attic, outside, worktree};
use crate::domain::{Modes, Scope, TreeId, first_paths};

/// The folder that a run works in, with its checkpoints.
pub struct Workspace {
    pub objects: Objects,
    pub(super) site: Site,
    pub(super) scanner: Scanner,
    pub(super) spares: Spares,
    /// Ignored paths that were there before the run did anything.
    pub(super) ignored_at_start: Vec<PathBuf>,
    /// The user's ignored files that the worktree was given, with their sizes. Listed on first use.
    pub(super) seeded: OnceCell<Vec<(PathBuf, u64)>>,
    /// What a person has yet to hear.
    pub(super) notes: Vec<String>,
    /// The files that a note has named as too large or unreadable.
    named_as_skipped: Vec<PathBuf>,
    /// Whether a note has named the files that get no spare copy.
    pub(super) has_named_exposed: bool,
}

impl Workspace {
    /// Creates the worktree if it is missing: from the checkout for a new run, else from the `last`
    /// checkpoint and its `modes`.
    pub fn open(site: &Site, last: Option<&TreeId>, modes: &Modes) -> Result<Self> {
        let place = &site.place;
        let origin = Origin::open(&place.origin)?;
        let objects = Objects::open(&site.store, &origin)?;
        let ready_at_boot = if place.workdir.is_dir() {
            fs::read_to_string(site.ready_file()).ok()
        } else {
            None
        };
        let mut notes = Vec::new();
        let scanner = match last {
            Some(last) if place.in_place() || ready_at_boot.is_some() => {
                let has_rebooted = ready_at_boot.is_some_and(|boot| boot != site.boot);
                if has_rebooted {
                    worktree::refill_emptied_files(&objects, &place.workdir, last)?;
                    fs::write(site.ready_file(), &site.boot)?;
                }
                Scanner::resume(&objects, &origin, &place.workdir, last, &site.stat_cache())?
            }
            _ => set_up(site, &objects, &origin, last, modes, &mut notes)?,
        };
        let mut workspace = Self::assemble(site, objects, scanner)?;
        workspace.notes = notes;
        attic::bring_back(site)?;
        Ok(workspace)
    }

    /// A workspace that writes nothing anywhere. Without a `last` checkpoint, it shows the
    /// checkout.
    pub fn open_to_look(site: &Site, last: Option<&TreeId>) -> Result<Self> {
        let origin = Origin::open(&site.place.origin)?;
        let objects = Objects::open_to_look(&site.store, &origin)?;
        let workdir = &site.place.workdir;
        let scanner = match last {
            Some(last) => Scanner::resume(&objects, &origin, workdir, last, &site.stat_cache())?,
            None => Scanner::of_checkout(&objects, &origin, origin.head().as_deref())?,
        };
        Self::assemble(site, objects, scanner)
    }

    fn assemble(site: &Site, objects: Objects, scanner: Scanner) -> Result<Self> {
        let mut workspace = Self {
            objects,
            site: site.clone(),
            scanner,
            spares: Spares::open(&site.store, &site.place.workdir),
            ignored_at_start: Vec::new(),
            seeded: OnceCell::new(),
            notes: Vec::new(),
            named_as_skipped: Vec::new(),
            has_named_exposed: false,
        };
        if let Ok(saved) = fs::read(site.ignored_file()) {
            workspace.ignored_at_start = serde_json::from_slice(&saved).unwrap_or_default();
        } else if !workspace.objects.is_scratch() {
            workspace.adopt_ignored(&[])?;
        }
        Ok(workspace)
    }

    /// From now on, whatever is ignored at present counts as the project's own, not the run's.
    pub fn adopt_ignored(&mut self, byproducts: &[PathBuf]) -> Result<()> {
        self.scanner.list()?;
        let ignored = self.scanner.ignored.iter().chain(byproducts);
        // JSON cannot hold a name that is not UTF-8.
        let storable = ignored.filter(|path| path.to_str().is_some());
        self.ignored_at_start = storable.cloned().collect();
        let saved = serde_json::to_vec(&self.ignored_at_start)?;
        fs::write(self.site.ignored_file(), saved)?;
        Ok(())
    }

    /// Whether a scan has looked at every file. Until one has, nothing is known of what the
    /// checkpoints leave out.
    pub fn is_scanned(&self) -> bool {
        self.scanner.has_seen_everything()
    }

    /// What a person should hear about, once.
    pub fn take_notes(&mut self) -> Vec<String> {
        let skipped = self.scanner.skipped.iter();
        let new: Vec<_> = skipped
            .filter(|path| !self.named_as_skipped.contains(path))
            .cloned()
            .collect();
        note_skipped(&new, &mut self.notes);
        self.named_as_skipped.extend(new);
        std::mem::take(&mut self.notes)
    }
}

impl Drop for Workspace {
    /// The cache of stats only saves time, so a failure to write it is no loss.
    fn drop(&mut self) {
        if !self.objects.is_scratch() && self.scanner.root.exists() {
            _ = self
                .scanner
                .save_stats(&self.objects, &self.site.stat_cache());
        }
    }
}

/// Scans the checkout and, unless the run works in place, makes the worktree from it. Returns the
/// scanner of the folder that the run works in.
fn set_up(
    site: &Site,
    objects: &Objects,
    origin: &Origin,
    last: Option<&TreeId>,
    modes: &Modes,
    notes: &mut Vec<String>,
) -> Result<Scanner> {
    let place = &site.place;
    if let Some(run) = &site.run {
        origin.pin(run, place)?;
    }
    let mut checkout = Scanner::of_checkout(objects, origin, place.head.as_deref())?;
    checkout.scan(objects, &Scope::Everything, &[])?;
    _ = fs::remove_file(site.ignored_file());
    outside::record(site, &checkout)?;
    if place.in_place() {
        return Ok(checkout);
    }
    _ = fs::remove_file(site.ready_file());
    let worktree = worktree::create(objects, origin, site, &checkout, last, notes)?;
    worktree::restore_modes(&place.workdir, modes)?;
    let unreached = outside::link(&place.origin, &place.workdir, &outside::recorded(site))?;
    if !unreached.is_empty() {
        notes.push(format!(
            "The worktree cannot reach these path dependencies, as a run in place could: {}",
            first_paths(&unreached, 5)
        ));
    }
    fs::write(site.ready_file(), &site.boot)?;
    note_skipped(&Vec::from_iter(checkout.skipped), notes);
    Ok(worktree)
}

fn note_skipped(paths: &[PathBuf], notes: &mut Vec<String>) {
    if paths.is_empty() {
        return;
    }
    let megabytes = FILE_BYTES_MAX >> 20;
    notes.push(format!(
        "Checkpoints leave out what is over {megabytes} MB or unreadable, \
         so no diff or apply has it: {}",
        first_paths(paths, 5)
    ));
}
