//! Folders and an object store in memory. A file is a set of lines, so edits to different lines
//! merge.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::script::DATA;
use crate::domain::*;
use crate::machine::CheckoutAccess;

pub type FakeLines = BTreeSet<String>;
pub type Tree = BTreeMap<PathBuf, Version>;

#[derive(Clone, Debug)]
pub struct FakeFile {
    pub lines: FakeLines,
    pub times: Times,
}

#[derive(Clone, Debug, Default)]
pub struct FakeFolder {
    pub files: BTreeMap<PathBuf, FakeFile>,
    /// When an entry last came or went.
    pub changed: Millis,
}

impl FakeFolder {
    pub fn lines(&self, path: impl AsRef<Path>) -> Option<&FakeLines> {
        self.files.get(path.as_ref()).map(|file| &file.lines)
    }

    pub fn has_line(&self, line: &str) -> bool {
        self.files.values().any(|file| file.lines.contains(line))
    }

    pub fn set(&mut self, path: impl AsRef<Path>, lines: Option<FakeLines>, now: Millis) {
        let path = path.as_ref();
        let born = self.files.get(path).map(|file| file.times.born);
        if born.is_some() != lines.is_some() {
            self.changed = now;
        }
        match lines {
            Some(lines) => {
                let times = Times {
                    born: born.unwrap_or(now),
                    changed: now,
                };
                self.files
                    .insert(path.to_owned(), FakeFile { lines, times })
            }
            None => self.files.remove(path),
        };
    }

    pub fn add_line(&mut self, path: impl AsRef<Path>, line: &str, now: Millis) {
        let mut lines = self.lines(&path).cloned().unwrap_or_default();
        lines.insert(line.to_owned());
        self.set(path, Some(lines), now);
    }
}

/// Gives equal things one number.
struct Interned<T> {
    items: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            numbers: HashMap::new(),
        }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Interned<T> {
    fn name(&mut self, item: &T) -> String {
        if !self.numbers.contains_key(item) {
            self.numbers.insert(item.clone(), self.items.len());
            self.items.push(item.clone());
        }
        self.numbers[item].to_string()
    }

    fn item(&self, name: &str) -> T {
        self.items[name.parse::<usize>().unwrap()].clone()
    }
}

/// The object store: every version of a file, and every tree.
#[derive(Default)]
pub struct FakeObjects {
    blobs: RefCell<Interned<FakeLines>>,
    trees: RefCell<Interned<Tree>>,
}

impl FakeObjects {
    pub fn version_of(&self, lines: &FakeLines) -> Version {
        Version {
            id: self.blobs.borrow_mut().name(lines).try_into().unwrap(),
            mode: FILE,
        }
    }

    pub fn lines(&self, version: &Version) -> FakeLines {
        self.blobs.borrow().item(version.id.as_str())
    }

    pub fn id_of(&self, tree: &Tree) -> TreeId {
        self.trees.borrow_mut().name(tree).try_into().unwrap()
    }

    pub fn tree(&self, id: &TreeId) -> Tree {
        self.trees.borrow().item(id.as_str())
    }

    pub fn find(&self, folder: &FakeFolder, path: &Path) -> Option<Version> {
        folder.lines(path).map(|lines| self.version_of(lines))
    }

    /// Without the ignored file.
    pub fn snapshot(&self, folder: &FakeFolder) -> Tree {
        let held = folder
            .files
            .iter()
            .filter(|(path, _)| *path != Path::new(DATA));
        held.map(|(path, file)| (path.clone(), self.version_of(&file.lines)))
            .collect()
    }

    pub fn lay_out(&self, id: &TreeId, now: Millis) -> FakeFolder {
        let mut folder = FakeFolder::default();
        for (path, version) in self.tree(id) {
            folder.set(path, Some(self.lines(&version)), now);
        }
        folder
    }
}

impl Trees for FakeObjects {
    fn empty(&self) -> Result<TreeId> {
        Ok(self.id_of(&Tree::new()))
    }

    fn changes(&self, from: &TreeId, to: &TreeId) -> Result<Vec<Change>> {
        let [from, to] = [from, to].map(|id| self.tree(id));
        let mut changes = Vec::new();
        for path in from.keys().chain(to.keys()).collect::<BTreeSet<_>>() {
            if from.get(path) != to.get(path) {
                changes.push(Change {
                    path: path.clone(),
                    old: from.get(path).cloned(),
                    new: to.get(path).cloned(),
                });
            }
        }
        Ok(changes)
    }

    fn stat(&self, from: &TreeId, to: &TreeId) -> Result<Vec<DiffStat>> {
        let stat = |change: Change| DiffStat {
            path: change.path.display().to_string(),
            added: 0,
            removed: 0,
        };
        Ok(self.changes(from, to)?.into_iter().map(stat).collect())
    }

    fn version(&self, tree: &TreeId, path: &Path) -> Result<Option<Version>> {
        Ok(self.tree(tree).remove(path))
    }

    fn content(&self, version: &Version) -> Result<Vec<u8>> {
        Ok(self
            .lines(version)
            .into_iter()
            .map(|line| line + "\n")
            .collect::<String>()
            .into_bytes())
    }

    fn store(&self, content: &[u8], _: u32) -> Result<Version> {
        Ok(self.version_of(
            &std::str::from_utf8(content)?
                .lines()
                .map(str::to_owned)
                .collect(),
        ))
    }

    fn update(&self, tree: &TreeId, files: &[(PathBuf, Option<Version>)]) -> Result<TreeId> {
        let mut tree = self.tree(tree);
        for (path, version) in files {
            match version {
                Some(version) => tree.insert(path.clone(), version.clone()),
                None => tree.remove(path),
            };
        }
        Ok(self.id_of(&tree))
    }

    fn merge(&self, ancestor: &TreeId, ours: &TreeId, theirs: &TreeId) -> Result<Merged> {
        let our_files = self.tree(ours);
        let mut files = Vec::new();
        let mut conflicts = Vec::new();
        for Change { path, old, new } in self.changes(ancestor, theirs)? {
            match (&old, our_files.get(&path), &new) {
                (_, own, _) if own == old.as_ref() || own == new.as_ref() => {
                    files.push((path, new));
                }
                (Some(old), Some(own), Some(new)) => {
                    let [old, own, new] = [old, own, new].map(|version| self.lines(version));
                    let lines = &(&own | &(&new - &old)) - &(&old - &new);
                    files.push((path, Some(self.version_of(&lines))));
                }
                _ => conflicts.push(path),
            }
        }
        Ok(Merged {
            tree: self.update(ours, &files)?,
            conflicts,
        })
    }

    fn copy_path(&self, version: &Version) -> PathBuf {
        version.id.as_str().into()
    }
}

pub struct FakeCheckout<'a> {
    pub memory: &'a FakeObjects,
    pub checkout: &'a FakeFolder,
    pub workspace: &'a FakeFolder,
    pub head: &'a TreeId,
}

impl CheckoutAccess for FakeCheckout<'_> {
    fn trees(&self) -> &dyn Trees {
        self.memory
    }

    fn snapshot(&self) -> Result<TreeId> {
        Ok(self.memory.id_of(&self.memory.snapshot(self.checkout)))
    }

    fn read(&self, side: Side, path: &Path) -> Result<Option<Version>> {
        let folder = if side == Side::Checkout {
            self.checkout
        } else {
            self.workspace
        };
        Ok(self.memory.find(folder, path))
    }

    fn bits(&self, _: Side, _: &Path) -> Option<Bits> {
        None
    }

    fn set_aside(&self, path: &Path) -> Result<Option<Version>> {
        self.read(Side::Workspace, path)
    }

    fn lay_out(&self, version: &Version) -> Result<PathBuf> {
        Ok(self.memory.copy_path(version))
    }

    fn committed(&self) -> Option<TreeId> {
        Some(self.head.clone())
    }

    fn is_committed(&self, _: &Path, _: &Version) -> bool {
        false
    }

    fn can_commit(&self) -> Result<()> {
        Ok(())
    }

    fn find_unheld(&self, _: &[&Change]) -> Result<Vec<(PathBuf, PathBuf)>> {
        Ok(Vec::new())
    }
}
