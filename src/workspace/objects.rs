//! A run's own store of git objects, which holds its checkpoints.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use git2::{
    DiffFormat, DiffOptions, ObjectFormat, ObjectType, Oid, Repository, Tree, TreeWalkMode,
};

use super::blob::{Blob, is_folder};
use super::git::{path_of, tree_id};
use super::git_folder::{create_git_folder, excludes};
use super::rebuild::rebuild;
use super::{Origin, disk};
use crate::domain::{Problem, TreeId, Trees, Version};

/// A bare repository of the run's own, which borrows the objects of the user's.
pub struct Objects {
    pub(super) folder: PathBuf,
    /// Sees only our own objects. Git skips writing one that it can borrow, and a borrowed one
    /// that no commit holds may be pruned. `None` if new objects go to memory only.
    writer: Option<Repository>,
    /// Sees the user's objects too.
    pub(super) reader: Repository,
    /// The objects that have been written since the last `sync`.
    unsynced: RefCell<Vec<Oid>>,
}

fn is_complete(folder: &Path) -> bool {
    folder
        .join("info/exclude")
        .metadata()
        .is_ok_and(|file| file.len() > 0)
}

fn require_complete(folder: &Path) -> Result<()> {
    if folder.join("objects").exists() {
        return Ok(());
    }
    Err(Problem::failure(
        "the run's checkpoints are gone",
        "`gc` removes them 30 days after a run was applied or discarded, or came to rest in place",
    ))
}

impl Objects {
    /// For a run that has checkpoints.
    pub fn open_existing(folder: &Path, origin: &Origin) -> Result<Self> {
        require_complete(folder)?;
        Self::open(folder, origin)
    }

    /// Creates the store if it is missing.
    pub fn open(folder: &Path, origin: &Origin) -> Result<Self> {
        // Also after a power cut, which can leave these small files empty.
        if !is_complete(folder) {
            create_git_folder(folder, origin.format(), "none", "bare = true\n")?;
            fs::write(folder.join("info/exclude"), excludes(origin))?;
        }
        let mut objects = Self::read_only(folder, origin)?;
        objects.writer = Some(Repository::open_bare(folder)?);
        Ok(objects)
    }

    /// Whatever is written to this store stays in memory, and is forgotten with it.
    pub fn open_to_look(folder: &Path, origin: &Origin) -> Result<Self> {
        /// Above the stores on disk.
        const PRIORITY: i32 = 1000;
        require_complete(folder)?;
        let objects = Self::read_only(folder, origin)?;
        objects.reader.odb()?.add_new_mempack_backend(PRIORITY)?;
        Ok(objects)
    }

    fn read_only(folder: &Path, origin: &Origin) -> Result<Self> {
        static RELAX: std::sync::Once = std::sync::Once::new();
        // SAFETY: it sets one flag, before this process first writes a tree.
        RELAX.call_once(|| unsafe { git2::opts::strict_object_creation(false) });
        let reader = Repository::open_bare(folder)?;
        if let Some(borrowed) = origin.object_folders().first() {
            let borrowed = borrowed
                .to_str()
                .context("the repository's path is not UTF-8")?;
            reader.odb()?.add_disk_alternate(borrowed)?;
        }
        Ok(Self {
            folder: folder.to_owned(),
            writer: None,
            reader,
            unsynced: RefCell::default(),
        })
    }

    pub(super) fn writer(&self) -> &Repository {
        self.writer.as_ref().unwrap_or(&self.reader)
    }

    /// Whether it was opened only to look, so that nothing may be written to disk.
    pub(super) fn is_scratch(&self) -> bool {
        self.writer.is_none()
    }

    /// Tells this store's temporary files from another's.
    pub(super) fn label(&self) -> String {
        let digest = crate::domain::Digest::of(self.folder.as_os_str().as_bytes());
        digest.as_str()[..8].to_owned()
    }

    /// A handle that answers which paths below `root` are ignored.
    pub(super) fn ignore_rules(&self, root: &Path) -> Result<Repository> {
        let mut rules = Repository::open_bare(self.writer().path())?;
        rules
            .set_workdir(root, false)
            .with_context(|| format!("{} is gone", root.display()))?;
        Ok(rules)
    }

    pub(super) fn format(&self) -> ObjectFormat {
        self.writer().object_format()
    }

    pub(super) fn tree(&self, id: &TreeId) -> Result<Tree<'_>> {
        let oid = Oid::from_str_ext(id.as_str(), self.format())?;
        self.reader.find_tree(oid).map_err(|error| {
            let hint = "`gc` removes checkpoints after 30 days; otherwise the repository may have \
                        moved, and this command has to run in its new place";
            let message = format!("checkpoint {id} cannot be read: {}", error.message());
            Problem::failure(message, hint)
        })
    }

    pub(super) fn hash(&self, content: &[u8]) -> Result<Oid> {
        Ok(Oid::hash_object_ext(
            ObjectType::Blob,
            content,
            self.format(),
        )?)
    }

    pub(super) fn write(&self, content: &[u8]) -> Result<Oid> {
        let id = self.writer().odb()?.write(ObjectType::Blob, content)?;
        self.unsynced.borrow_mut().push(id);
        Ok(id)
    }

    pub(super) fn blob(&self, version: &Version) -> Result<Blob> {
        let id = Oid::from_str_ext(version.id.as_str(), self.format())?;
        Ok(Blob {
            id,
            mode: version.mode,
        })
    }

    /// `None` stands for a file that does not exist, on both sides.
    pub(super) fn optional_blob(&self, version: Option<&Version>) -> Result<Option<Blob>> {
        version.map(|version| self.blob(version)).transpose()
    }

    /// The commit's tree. Before the first commit, that is the empty tree.
    pub(super) fn tree_or_empty(&self, commit: Option<&git2::Commit>) -> Result<TreeId> {
        match commit {
            Some(commit) => Ok(tree_id(commit.tree_id())),
            None => self.empty(),
        }
    }

    pub fn read(&self, blob: Blob) -> Result<Vec<u8>> {
        Ok(self.reader.odb()?.read(blob.id)?.data().to_vec())
    }

    /// Puts what was written since the last call beyond the reach of a power cut.
    pub fn sync(&self) -> Result<()> {
        let objects = self.writer().path().join("objects");
        let sync = |id: &Oid| {
            let name = id.to_string();
            match File::open(objects.join(&name[..2]).join(&name[2..])) {
                Ok(file) => file.sync_data(),
                // An object that is in a pack has no file of its own.
                Err(_) => Ok(()),
            }
        };
        for synced in disk::in_parallel(&self.unsynced.take(), sync) {
            synced?;
        }
        Ok(())
    }

    /// Every file, link and submodule in the tree, at any depth.
    pub fn files(&self, tree: &TreeId) -> Result<Vec<(PathBuf, Blob)>> {
        let mut files = Vec::new();
        self.collect_files(&self.tree(tree)?, Path::new(""), &mut files)?;
        Ok(files)
    }

    fn collect_files(
        &self,
        tree: &Tree,
        folder: &Path,
        files: &mut Vec<(PathBuf, Blob)>,
    ) -> Result<()> {
        for entry in tree {
            let path = folder.join(path_of(entry.name_bytes()));
            if is_folder(&entry) {
                self.collect_files(&self.reader.find_tree(entry.id())?, &path, files)?;
            } else {
                files.push((path, Blob::of_entry(&entry)));
            }
        }
        Ok(())
    }

    pub(super) fn diff(&self, from: &TreeId, to: &TreeId) -> Result<git2::Diff<'_>> {
        let mut options = DiffOptions::new();
        options.include_typechange(true).show_binary(true);
        Ok(self.reader.diff_tree_to_tree(
            Some(&self.tree(from)?),
            Some(&self.tree(to)?),
            Some(&mut options),
        )?)
    }

    /// A patch that `git apply` takes.
    pub fn patch(&self, from: &TreeId, to: &TreeId) -> Result<Vec<u8>> {
        let mut patch = Vec::new();
        self.diff(from, to)?
            .print(DiffFormat::Patch, |_, _, line| {
                // libgit2 hands over a line of the file without the sign in front of it.
                if matches!(line.origin(), '+' | '-' | ' ') {
                    patch.push(line.origin() as u8);
                }
                patch.extend_from_slice(line.content());
                true
            })?;
        Ok(patch)
    }

    /// `tree` with these paths set or removed.
    pub(super) fn with_blobs(
        &self,
        tree: &TreeId,
        changes: &[(PathBuf, Option<Blob>)],
    ) -> Result<TreeId> {
        if changes.is_empty() {
            return Ok(tree.clone());
        }
        let changes: Vec<_> = changes
            .iter()
            .map(|(path, blob)| (path.as_os_str().as_bytes(), *blob))
            .collect();
        let updated = rebuild(
            self.writer(),
            &self.reader,
            Some(&self.tree(tree)?),
            &changes,
            &mut self.unsynced.borrow_mut(),
        )?;
        match updated {
            Some(id) => Ok(tree_id(id)),
            None => self.empty(),
        }
    }

    /// A git pack of everything in these trees, borrowed objects included.
    pub fn pack<'a>(&self, trees: impl Iterator<Item = &'a TreeId>) -> Result<Vec<u8>> {
        let mut builder = self.reader.packbuilder()?;
        let mut pack = git2::Buf::new();
        for tree in trees {
            builder.insert_recursive(self.tree(tree)?.id(), None)?;
        }
        builder.write_buf(&mut pack)?;
        Ok(pack.to_vec())
    }

    pub fn unpack(&self, pack: &[u8]) -> Result<()> {
        let database = self.writer().odb()?;
        let mut writer = database.packwriter()?;
        writer.write_all(pack)?;
        writer.commit().map_err(|error| {
            anyhow!(
                "its git objects do not fit this repository: {}",
                error.message()
            )
        })?;
        Ok(self.reader.odb()?.refresh()?)
    }

    /// Fails if any object of the tree is missing.
    pub fn verify(&self, tree: &TreeId) -> Result<()> {
        let tree = self.tree(tree)?;
        tree.walk(TreeWalkMode::PreOrder, |_, _| git2::TreeWalkResult::Ok)?;
        Ok(())
    }
}
