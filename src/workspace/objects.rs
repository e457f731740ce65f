//! A run's own object store.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use git2::{
    DiffFormat, DiffOptions, ObjectFormat, ObjectType, Oid, Repository, Tree, TreeWalkMode,
};

use super::{Origin, disk};
use crate::domain::{BlobId, FOLDER, Problem, TreeId, Trees, Version};
use crate::ecosystem;

/// Untracked secrets stay out of checkpoints, and so out of exports.
const SECRET_PATTERNS: &str =
    ".env.*\n!.env.example\n!.env.sample\n!.env.template\n!.env.dist\nid_rsa\nid_ed25519\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blob {
    pub(super) id: Oid,
    pub(super) mode: u32,
}

impl From<Blob> for Version {
    fn from(blob: Blob) -> Self {
        let id = BlobId::try_from(blob.id.to_string()).expect("a git hash is hexadecimal");
        Self {
            id,
            mode: blob.mode,
        }
    }
}

pub struct Objects {
    pub(super) folder: PathBuf,
    /// Sees only our own objects. Git skips writing one that it can borrow, and a borrowed one
    /// that no commit holds may be pruned. `None` if new objects go to memory only.
    writer: Option<Repository>,
    /// Sees the user's too.
    pub(super) reader: Repository,
    unsynced: RefCell<Vec<Oid>>,
}

pub(super) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub(super) fn tree_id(id: Oid) -> TreeId {
    TreeId::try_from(id.to_string()).expect("a git hash is hexadecimal")
}

/// An empty repository, without the cost of templates and probes.
pub(super) fn create_git_folder(
    folder: &Path,
    format: ObjectFormat,
    head: &str,
    settings: &str,
) -> Result<()> {
    for inner in [
        "objects/info",
        "objects/pack",
        "refs/heads",
        "info",
        "hooks",
    ] {
        fs::create_dir_all(folder.join(inner))?;
    }
    let extension = "[extensions]\nobjectformat = sha256\n";
    let (version, extension) = if format == ObjectFormat::Sha1 {
        (0, "")
    } else {
        (1, extension)
    };
    fs::write(
        folder.join("config"),
        format!("[core]\nrepositoryformatversion = {version}\n{settings}{extension}"),
    )?;
    Ok(fs::write(
        folder.join("HEAD"),
        format!("ref: refs/heads/{head}\n"),
    )?)
}

/// What is ignored beyond the project's own ignore files.
pub(super) fn excludes(origin: &Origin) -> String {
    let own = origin
        .git_folders()
        .first()
        .map(|folder| folder.join("info/exclude"));
    let configured = origin
        .repository
        .as_ref()
        .and_then(|r| r.config().ok()?.get_path("core.excludesfile").ok());
    let users = configured
        .into_iter()
        .chain(own)
        .flat_map(fs::read_to_string)
        .collect::<Vec<_>>()
        .join("\n");
    let ours = ecosystem::cache_names()
        .chain(ecosystem::always_ignored())
        .copied()
        .collect::<Vec<_>>()
        .join("\n");
    format!(
        "{ours}\n{SECRET_PATTERNS}*{}\n{users}\n",
        disk::STAGED_ENDING
    )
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

    /// Whatever is written to it is forgotten.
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

    pub fn read(&self, blob: Blob) -> Result<Vec<u8>> {
        Ok(self.reader.odb()?.read(blob.id)?.data().to_vec())
    }

    /// Puts what was written since the last call beyond the reach of a power cut.
    pub fn sync(&self) -> Result<()> {
        let objects = self.writer().path().join("objects");
        let sync = |id: &Oid| {
            let name = id.to_string();
            // One that is in a pack has no file of its own.
            File::open(objects.join(&name[..2]).join(&name[2..]))
                .map_or(Ok(()), |file| file.sync_data())
        };
        Ok(disk::in_parallel(&self.unsynced.take(), sync)
            .into_iter()
            .collect::<std::io::Result<()>>()?)
    }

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
            let path = folder.join(OsStr::from_bytes(entry.name_bytes()));
            let mode = entry.filemode() as u32;
            match mode {
                FOLDER => self.collect_files(&self.reader.find_tree(entry.id())?, &path, files)?,
                _ => files.push((
                    path,
                    Blob {
                        id: entry.id(),
                        mode,
                    },
                )),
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
                patch.extend(Some(line.origin() as u8).filter(|origin| b"+- ".contains(origin)));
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
        updated.map_or_else(|| self.empty(), |id| Ok(tree_id(id)))
    }

    /// Everything in these trees, borrowed objects included.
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
        Ok(self
            .tree(tree)?
            .walk(TreeWalkMode::PreOrder, |_, _| git2::TreeWalkResult::Ok)?)
    }
}

/// Writes `old` with `changes` made, touching only the folders on their paths. `None` is a tree
/// that came out empty.
pub(super) fn rebuild(
    writer: &Repository,
    reader: &Repository,
    old: Option<&Tree>,
    changes: &[(&[u8], Option<Blob>)],
    written: &mut Vec<Oid>,
) -> Result<Option<Oid>> {
    let mut builder = writer.treebuilder(old)?;
    let mut below = BTreeMap::<&[u8], Vec<_>>::new();
    let mut files = Vec::new();
    for (path, blob) in changes {
        match path.iter().position(|byte| *byte == b'/') {
            Some(slash) => below
                .entry(&path[..slash])
                .or_default()
                .push((&path[slash + 1..], *blob)),
            None => files.push((*path, *blob)),
        }
    }
    let is_folder = |builder: &git2::TreeBuilder, name: &[u8]| -> Result<Option<bool>> {
        Ok(builder
            .get(name)?
            .map(|entry| entry.filemode() as u32 == FOLDER))
    };
    for (name, changes) in below {
        let entry = old
            .and_then(|old| old.get_name_bytes(name))
            .filter(|entry| entry.filemode() as u32 == FOLDER);
        let inner = entry
            .map(|entry| reader.find_tree(entry.id()))
            .transpose()?;
        match rebuild(writer, reader, inner.as_ref(), &changes, written)? {
            Some(id) => _ = builder.insert(name, id, FOLDER as i32)?,
            None if is_folder(&builder, name)? == Some(true) => builder.remove(name)?,
            None => {}
        }
    }
    for (name, blob) in files {
        match blob {
            Some(blob) => _ = builder.insert(name, blob.id, blob.mode as i32)?,
            None if is_folder(&builder, name)? == Some(false) => builder.remove(name)?,
            None => {}
        }
    }
    let id = (!builder.is_empty()).then(|| builder.write()).transpose()?;
    written.extend(id);
    Ok(id)
}
