//! Turns a folder into a tree, reading only the files and folders whose stats have changed.
//!
//! This file holds what a scanner knows. `start` takes that over from git's index or from an
//! earlier process, `folders` finds new files, and `update` brings the tree up to date.

mod copy;
mod folders;
mod start;
mod update;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::Repository;

use super::Objects;
use super::bits::BitsTable;
use super::blob::Blob;
use super::stat::Stat;
use crate::domain::{Bits, ModeChanges, Modes, TreeId};

/// A file of the scanner's tree.
#[derive(Clone, Copy)]
pub struct Tracked {
    pub blob: Blob,
    /// The stats at which the file is known to hold `blob`.
    pub stat: Option<Stat>,
}

/// What is known of the folder `root`, as of the last scan.
pub struct Scanner {
    pub root: PathBuf,
    pub tree: TreeId,
    pub files: HashMap<PathBuf, Tracked>,
    /// The topmost ignored paths.
    pub ignored: BTreeSet<PathBuf>,
    /// Files that are too large or unreadable. A tracked one keeps its last content in the tree.
    pub skipped: BTreeSet<PathBuf>,
    /// The `.git` of each repository within. The files beside it count like any other.
    pub nested_repositories: BTreeSet<PathBuf>,
    /// The permissions of the files and folders, once a scan has looked at all of them.
    bits: Option<BitsTable>,
    /// The stats at which each folder was last listed.
    folders: HashMap<PathBuf, Option<Stat>>,
    /// New files, found in a folder or in the user's index, that have not been read yet.
    pending: HashSet<PathBuf>,
    /// The paths that the last scan was told to leave out.
    left_out: Vec<PathBuf>,
    /// How many files have stats that the cache on disk lacks.
    unsaved_stats: usize,
    ignore_rules: Repository,
}

impl Scanner {
    /// A scanner that starts from `tree` and knows no stats, so its first scan reads every file.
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

    /// Whether the tree has the file as it is on disk.
    pub fn holds(&self, path: &Path) -> bool {
        self.files.contains_key(path) && !self.skipped.contains(path)
    }

    pub fn has_seen_everything(&self) -> bool {
        self.bits.is_some()
    }

    /// How the permissions differ from the `earlier` ones.
    pub fn mode_changes(&mut self, earlier: &Modes) -> ModeChanges {
        self.bits.get_or_insert_default().changes_since(earlier)
    }

    fn note_bits(&mut self, path: &Path, bits: Option<Bits>) {
        if let Some(table) = &mut self.bits {
            table.set(path, bits);
        }
    }
}
