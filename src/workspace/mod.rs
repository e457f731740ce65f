//! The files of a run: checkpoints, the worktree, and the way back into the user's repository.
//! It reports what it finds. Whose a file is, the machine decides.
//!
//! A checkpoint is a git tree of the bytes on disk, before any filter, in an object store that
//! belongs to the run. `decisions/` says why.

mod attic;
mod bits;
mod branch;
mod checkout;
mod commit;
mod copies;
mod disk;
mod fit;
mod ground;
mod kept;
mod lock;
mod objects;
mod origin;
mod refs;
mod scan;
mod scanner;
mod seed;
mod spares;
mod surroundings;
mod transplant;
mod trees;
mod unheld;
mod variables;
mod walk;
mod worktree;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use branch::Published;
pub use checkout::RealCheckout;
pub use disk::{
    freshen, millis_of, remove_tree, resolve, size_of_tree, stage, staged_path, write_atomically,
};
pub use ground::Ground;
pub use lock::CheckoutLock;
pub use objects::Objects;
pub use origin::{Origin, unpack_files, unpack_repository};
pub use scan::{Handover, ScanOrder, saved_scan};
pub use scanner::FILE_BYTES_MAX;
use scanner::Scanner;
pub use seed::relocate;
pub use spares::Spares;
pub use surroundings::Surroundings;
pub use transplant::{Durability, transplant};
pub use variables::project_variables;
pub use walk::{ignored_paths, walker};
pub use worktree::borrow_objects;

use crate::domain::{Modes, Place, RunId, Scope, TreeId, first_paths};

/// Holds the boot id, once the worktree is complete.
const READY: &str = "ready";
const STAT_CACHE: &str = "stats";
const IGNORED: &str = "ignored";

/// Where a run's files are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// The run whose store it is, if any. A sub-agent uses its parent's.
    pub run: Option<RunId>,
    pub store: PathBuf,
    pub place: Place,
    pub boot: String,
}

impl Site {
    /// The same for a run and its sub-agents.
    pub fn name(&self) -> &str {
        self.run.as_ref().map_or("none", RunId::as_str)
    }

    /// Whether the folder that the run works in is there, and whole.
    pub fn is_ready(&self) -> bool {
        self.place.workdir.is_dir() && (self.place.in_place() || self.store.join(READY).exists())
    }
}

pub struct Workspace {
    pub objects: Objects,
    site: Site,
    scanner: Scanner,
    spares: Spares,
    /// Ignored paths that were there before the run did anything.
    ignored_at_start: Vec<PathBuf>,
    seeded: std::cell::OnceCell<Vec<copies::Original>>,
    notes: Vec<String>,
    named_as_skipped: Vec<PathBuf>,
    has_named_exposed: bool,
}

impl Workspace {
    /// Creates the worktree if it is missing: from the checkout for a new run, else from the `last`
    /// checkpoint and its `modes`.
    pub fn open(site: &Site, last: Option<&TreeId>, modes: &Modes) -> Result<Self> {
        let Site {
            store, place, boot, ..
        } = site;
        let origin = Origin::open(&place.origin)?;
        let objects = Objects::open(store, &origin)?;
        let ready = if place.workdir.is_dir() {
            fs::read_to_string(store.join(READY)).ok()
        } else {
            None
        };
        let mut notes = Vec::new();
        let scanner = match last {
            Some(last) if place.in_place() || ready.is_some() => {
                if ready.is_some_and(|then| then != *boot) {
                    worktree::refill_emptied_files(&objects, &place.workdir, last)?;
                    fs::write(store.join(READY), boot)?;
                }
                Scanner::resume(
                    &objects,
                    &origin,
                    &place.workdir,
                    last,
                    &store.join(STAT_CACHE),
                )?
            }
            _ => {
                if let Some(run) = &site.run {
                    origin.pin(run, place)?;
                }
                let mut checkout = Scanner::of_checkout(&objects, &origin, place.head.as_deref())?;
                checkout.scan(&objects, &Scope::Everything, &[])?;
                _ = fs::remove_file(store.join(IGNORED));
                if place.in_place() {
                    checkout
                } else {
                    _ = fs::remove_file(store.join(READY));
                    let worktree =
                        worktree::create(&objects, &origin, place, &checkout, last, &mut notes)?;
                    worktree::restore_modes(&place.workdir, modes)?;
                    fs::write(store.join(READY), boot)?;
                    notes.extend(skipped_note(&Vec::from_iter(checkout.skipped)));
                    worktree
                }
            }
        };
        let mut workspace = Self::assemble(site, objects, scanner)?;
        workspace.notes = notes;
        attic::bring_back(site)?;
        Ok(workspace)
    }

    /// One that writes nothing anywhere. Without a `last` checkpoint, it is the checkout's.
    pub fn open_to_look(site: &Site, last: Option<&TreeId>) -> Result<Self> {
        let origin = Origin::open(&site.place.origin)?;
        let objects = Objects::open_to_look(&site.store, &origin)?;
        let scanner = match last {
            Some(last) => Scanner::resume(
                &objects,
                &origin,
                &site.place.workdir,
                last,
                &site.store.join(STAT_CACHE),
            )?,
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
            seeded: Default::default(),

            notes: Vec::new(),
            named_as_skipped: Vec::new(),
            has_named_exposed: false,
        };
        match fs::read(site.store.join(IGNORED)) {
            Ok(saved) => {
                workspace.ignored_at_start = serde_json::from_slice(&saved).unwrap_or_default();
            }
            Err(_) if workspace.objects.is_scratch() => {}
            Err(_) => workspace.adopt_ignored(&[])?,
        }
        Ok(workspace)
    }

    /// From now on, whatever is ignored at present counts as the project's own, not the run's.
    pub fn adopt_ignored(&mut self, byproducts: &[PathBuf]) -> Result<()> {
        self.scanner.list()?;
        let ignored = self.scanner.ignored.iter().chain(byproducts);
        self.ignored_at_start = ignored
            .filter(|path| path.to_str().is_some())
            .cloned()
            .collect();
        Ok(fs::write(
            self.site.store.join(IGNORED),
            serde_json::to_vec(&self.ignored_at_start)?,
        )?)
    }

    /// Until then, nothing is known of what the checkpoints leave out.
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
        self.notes.extend(skipped_note(&new));
        self.named_as_skipped.extend(new);
        std::mem::take(&mut self.notes)
    }
}

impl Drop for Workspace {
    /// Both only save time or space, so a failure is no loss.
    fn drop(&mut self) {
        if !self.objects.is_scratch() && self.scanner.root.exists() {
            _ = self
                .scanner
                .save_stats(&self.objects, &self.site.store.join(STAT_CACHE));
        }
    }
}

/// The user's checkout as a tree.
pub fn snapshot(objects: &Objects, origin: &Origin) -> Result<TreeId> {
    let head = origin.head();
    Scanner::of_checkout(objects, origin, head.as_deref())?.scan(objects, &Scope::Everything, &[])
}

/// Removes what a build can make again.
pub fn remove_build_output(workdir: &Path) -> Result<()> {
    for path in ignored_paths(workdir, workdir) {
        if crate::ecosystem::is_build_output(&path) {
            remove_tree(&path)?;
        }
    }
    Ok(())
}

fn skipped_note(paths: &[PathBuf]) -> Option<String> {
    let megabytes = FILE_BYTES_MAX >> 20;
    (!paths.is_empty()).then(|| {
        format!(
            "Checkpoints leave out what is over {megabytes} MB or unreadable, so no diff or apply has it: {}",
            first_paths(paths, 5)
        )
    })
}
