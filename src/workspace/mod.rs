//! The files of a run: checkpoints, the worktree, and the way back into the user's repository.
//!
//! A checkpoint is a git tree of the bytes on disk, before any filter, in an object store that
//! belongs to the run. `decisions/` says why.

mod branch;
mod disk;
mod objects;
mod origin;
mod scanner;
mod seed;
mod transplant;
mod variables;
mod walk;
mod worktree;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use disk::{
    forget_bytecode, read_text, remove_tree, resolve, size_of_tree, stage, staged_path,
    write_atomically,
};
pub use objects::{Blob, Change, Objects};
pub use origin::{Origin, unpack_files, unpack_repository};
pub use scanner::FILE_BYTES_MAX;
use scanner::Scanner;
pub use seed::relocate;
pub use transplant::{Conflict, transplant};
pub use variables::project_variables;
pub use walk::{unsaved, walker};
pub use worktree::borrow_objects;

use crate::domain::{Place, RunId, Scope, TreeId, first_few};

/// Holds the boot id, once the worktree is complete.
const READY: &str = "ready";
const STAT_CACHE: &str = "stats";
const IGNORED: &str = "ignored";

pub struct Workspace {
    pub objects: Objects,
    folder: PathBuf,
    scanner: Scanner,
    /// Ignored paths that were there before the run did anything.
    ignored_at_start: Vec<PathBuf>,
    proving_ground: Option<Scanner>,
    notes: Vec<String>,
    named_as_skipped: Vec<PathBuf>,
}

impl Workspace {
    /// `folder` is the run's object store. Creates the worktree if it is missing: from the
    /// checkout for a new run, else from the `last` checkpoint.
    #[expect(clippy::disallowed_methods)]
    pub fn open(
        run: &RunId,
        folder: &Path,
        place: &Place,
        last: Option<&TreeId>,
        boot: &str,
    ) -> Result<Self> {
        let origin = Origin::open(&place.origin)?;
        let objects = Objects::open(folder, &origin)?;
        let ready = fs::read_to_string(folder.join(READY))
            .ok()
            .filter(|_| place.workdir.is_dir());
        let mut notes = Vec::new();
        let scanner = match (last, ready) {
            (Some(last), ready) if place.in_place() || ready.is_some() => {
                if ready.is_some_and(|then| then != boot) {
                    worktree::refill_emptied_files(&objects, &place.workdir, last)?;
                    fs::write(folder.join(READY), boot)?;
                }
                Scanner::resume(&objects, &place.workdir, last, &folder.join(STAT_CACHE))?
            }
            _ => {
                origin.pin(run, place)?;
                let mut checkout = Scanner::of_checkout(&objects, &origin, place.head.as_deref())?;
                checkout.scan(&objects, &Scope::Everything, &[])?;
                if place.in_place() {
                    checkout
                } else {
                    [READY, IGNORED]
                        .iter()
                        .for_each(|name| _ = fs::remove_file(folder.join(name)));
                    let worktree =
                        worktree::create(&objects, &origin, place, &checkout, last, &mut notes)?;
                    fs::write(folder.join(READY), boot)?;
                    notes.extend(skipped_note(checkout.skipped.iter()));
                    worktree
                }
            }
        };
        let (folder, named_as_skipped) = (folder.to_owned(), Vec::new());
        let mut workspace = Self {
            objects,
            folder,
            scanner,
            ignored_at_start: Vec::new(),
            proving_ground: None,
            notes,
            named_as_skipped,
        };
        workspace.ignored_at_start = workspace.load_ignored_at_start()?;
        Ok(workspace)
    }

    fn load_ignored_at_start(&mut self) -> Result<Vec<PathBuf>> {
        if let Ok(saved) = fs::read(self.folder.join(IGNORED)) {
            return Ok(serde_json::from_slice(&saved).unwrap_or_default());
        }
        self.adopt_ignored()
    }

    /// From now on, whatever is ignored at present counts as the project's own, not the run's.
    pub fn adopt_ignored(&mut self) -> Result<Vec<PathBuf>> {
        self.scanner.list()?;
        self.ignored_at_start = self
            .ignored()
            .filter(|path| path.to_str().is_some())
            .cloned()
            .collect();
        fs::write(
            self.folder.join(IGNORED),
            serde_json::to_vec(&self.ignored_at_start)?,
        )?;
        Ok(self.ignored_at_start.clone())
    }

    pub fn checkpoint(&mut self, scope: &Scope, leave_out: &[PathBuf]) -> Result<TreeId> {
        let tree = self
            .scanner
            .scan(&self.objects, scope, leave_out)
            .context("cannot take a checkpoint")?;
        let new: Vec<_> = self
            .scanner
            .skipped
            .iter()
            .filter(|p| !self.named_as_skipped.contains(p))
            .cloned()
            .collect();
        self.notes.extend(skipped_note(new.iter()));
        self.named_as_skipped.extend(new);
        Ok(tree)
    }

    /// Whether a whole checkpoint takes no longer than a sync.
    pub fn is_small(&self) -> bool {
        self.scanner.files.len() < 1000
    }

    /// What a person should hear about, once.
    pub fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }

    /// Ignored files and folders, as of the last checkpoint.
    pub fn ignored(&self) -> impl Iterator<Item = &PathBuf> {
        self.scanner.ignored.iter()
    }

    /// Ignored paths that the run made, other than caches and dependencies. The checks may lean
    /// on them, but they would not be handed over.
    pub fn strays(&self) -> Vec<PathBuf> {
        let is_stray = |path: &&PathBuf| {
            !self.ignored_at_start.contains(path)
                && !walk::is_cache(path)
                && !seed::is_dependency(&self.scanner.root, path)
        };
        self.ignored().filter(is_stray).cloned().collect()
    }

    /// Makes sure that no cache keyed on size and time serves an earlier version of a file.
    #[expect(clippy::disallowed_methods)]
    pub fn defeat_stale_caches(&self, paths: impl IntoIterator<Item = PathBuf>) {
        paths
            .into_iter()
            .for_each(|path| disk::freshen(&self.scanner.root.join(path)));
    }

    /// Puts `tree` into `folder`, with the workspace's dependencies, for checks that must not
    /// disturb the workspace.
    #[expect(clippy::disallowed_methods)]
    pub fn lay_out(&mut self, tree: &TreeId, folder: &Path) -> Result<()> {
        let ground = match &mut self.proving_ground {
            Some(ground) => ground,
            empty => {
                remove_tree(folder)?;
                let ground = self.scanner.copy_to(&self.objects, folder)?;
                let known = |path: &&PathBuf| {
                    self.ignored_at_start.contains(path)
                        || seed::is_dependency(&self.scanner.root, path)
                };
                seed::copy(
                    &self.scanner.root,
                    folder,
                    self.scanner.ignored.iter().filter(known),
                    &mut Vec::new(),
                )?;
                // Some tests and builds ask git for a version.
                if let Ok(repository) = git2::Repository::open(&self.scanner.root) {
                    fs::write(
                        folder.join(".git"),
                        format!("gitdir: {}\n", repository.path().display()),
                    )?;
                }
                empty.insert(ground)
            }
        };
        let now = ground.scan(&self.objects, &Scope::Everything, &[])?;
        transplant(&self.objects, folder, &now, tree, false)?;
        self.objects
            .changes(&now, tree)?
            .iter()
            .for_each(|change| disk::freshen(&folder.join(&change.path)));
        Ok(())
    }
}

impl Drop for Workspace {
    /// Both only save time or space, so a failure is no loss.
    fn drop(&mut self) {
        _ = self
            .scanner
            .save_stats(&self.objects, &self.folder.join(STAT_CACHE));
        if let Some(ground) = &self.proving_ground {
            _ = remove_tree(&ground.root);
        }
    }
}

/// The user's checkout as a tree.
pub fn snapshot(objects: &Objects, origin: &Origin) -> Result<TreeId> {
    let head = origin.head();
    Scanner::of_checkout(objects, origin, head.as_deref())?.scan(objects, &Scope::Everything, &[])
}

/// Removes what a build can make again. Returns the bytes freed.
pub fn remove_build_output(workdir: &Path) -> Result<u64> {
    let mut freed = 0;
    for path in unsaved(workdir, workdir)
        .into_iter()
        .filter(|path| path.join("CACHEDIR.TAG").is_file() && !path.join("pyvenv.cfg").exists())
    {
        freed += disk::size_of_tree(&path);
        remove_tree(&path)?;
    }
    Ok(freed)
}

fn skipped_note<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Option<String> {
    let names: Vec<_> = paths.map(|path| path.to_string_lossy()).collect();
    let megabytes = FILE_BYTES_MAX >> 20;
    (!names.is_empty()).then(|| {
        format!("Checkpoints leave out what is over {megabytes} MB or unreadable, so it cannot be undone or applied: {}", first_few(&names, 5))
    })
}
