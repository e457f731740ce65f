//! Collects the results while `attribute.rs` sorts the changes of one *look* (a scan of the files)
//! by `Cause`, that is, by who made them. The changes of each cause then become a *layer*: a git
//! tree on top of the one before. `mod.rs` defines the other words.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::domain::*;

/// The changes of one cause, which become one layer.
#[derive(Default)]
struct Share {
    files: Vec<(PathBuf, Option<Version>)>,
    modes: ModeChanges,
}

#[derive(Default)]
pub(super) struct Attribution {
    shares: BTreeMap<Cause, Share>,
    /// New files that a check left behind.
    pub byproducts: Vec<PathBuf>,
    /// Files that the run made by copying ignored ones of the user's.
    pub copies: Vec<(PathBuf, Version)>,
    /// Files outside the checkpoints, such as ignored ones, that the run overwrote or removed.
    pub displaced: Vec<Displaced>,
    /// Files that either the run or the user changed.
    pub unclear: Vec<Unclear>,
    pub notes: Vec<String>,
}

impl Attribution {
    /// `version` is `None` for a file that is gone.
    pub fn add_file(&mut self, cause: Cause, path: &Path, version: Option<Version>) {
        let share = self.shares.entry(cause).or_default();
        share.files.push((path.to_owned(), version));
    }

    pub fn add_mode(&mut self, cause: Cause, path: &Path, bits: Option<Bits>) {
        let share = self.shares.entry(cause).or_default();
        share.modes.insert(path.to_owned(), bits);
    }

    /// Lists a file that either the run or the user changed, with a copy of what it held `before`.
    pub fn add_unclear(&mut self, trees: &dyn Trees, path: &Path, before: Option<&Version>) {
        self.unclear.push(Unclear {
            path: path.to_owned(),
            copy: before.map(|version| trees.copy_path(version)),
        });
    }

    pub fn paths_of(&self, cause: Cause) -> HashSet<PathBuf> {
        match self.shares.get(&cause) {
            Some(share) => share.files.iter().map(|(path, _)| path.clone()).collect(),
            None => HashSet::new(),
        }
    }

    /// Stacks the shares on the `last` checkpoint's tree, in the order of their causes.
    pub fn take_layers(
        &mut self,
        trees: &dyn Trees,
        last: &TreeId,
        scanned: &TreeId,
    ) -> anyhow::Result<Vec<Layer>> {
        // With one cause and nothing to leave out, the scanned tree is the layer already.
        let is_whole_scan = self.shares.len() == 1 && self.byproducts.is_empty();
        let mut tree = last.clone();
        let mut layers = Vec::new();
        for (cause, share) in std::mem::take(&mut self.shares) {
            tree = if is_whole_scan {
                scanned.clone()
            } else {
                trees.update(&tree, &share.files)?
            };
            layers.push(Layer {
                tree: tree.clone(),
                cause,
                modes: share.modes,
            });
        }
        Ok(layers)
    }

    /// A name that is not UTF-8 cannot be stored.
    pub fn drop_unstorable_paths(&mut self) {
        self.unclear.retain(|file| file.path.to_str().is_some());
        self.byproducts.retain(|path| path.to_str().is_some());
        self.copies.retain(|(path, _)| path.to_str().is_some());
    }
}
