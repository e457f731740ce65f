//! The user's checkout, and its repository if it has one.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use git2::{Oid, Repository};

use super::git::tree_id;
use crate::domain::{Problem, TreeId};

/// The user's checkout: the folder that a run starts from, and that its changes go back to.
pub struct Origin {
    pub root: PathBuf,
    pub(super) repository: Option<Repository>,
}

impl Origin {
    /// The repository around `folder`, or else `folder` itself.
    pub fn root_of(folder: &Path) -> PathBuf {
        let is_root =
            |folder: &&Path| folder.join(".git").is_file() || folder.join(".git/HEAD").exists();
        folder
            .ancestors()
            .find(is_root)
            .unwrap_or(folder)
            .to_owned()
    }

    pub fn open(root: &Path) -> Result<Self> {
        if !root.is_dir() {
            let message = format!("the checkout at {} is gone", root.display());
            return Err(Problem::failure(
                message,
                "if it has moved, run this command in its new place",
            ));
        }
        let cannot_open = |error: git2::Error| {
            let message = format!(
                "cannot open the repository at {}: {}",
                root.display(),
                error.message()
            );
            Problem::failure(
                message,
                "if `git status` works there, it uses a feature that libgit2 lacks: \
                 work in a plain clone",
            )
        };
        let repository = if root.join(".git").exists() {
            Some(Repository::open(root).map_err(cannot_open)?)
        } else {
            None
        };
        Ok(Self {
            root: root.to_owned(),
            repository,
        })
    }

    pub fn is_repository(&self) -> bool {
        self.repository.is_some()
    }

    /// The id of the commit that is checked out.
    pub fn head(&self) -> Option<String> {
        Some(self.repository.as_ref()?.head().ok()?.target()?.to_string())
    }

    /// The git folder that all of the repository's worktrees share, and this checkout's own.
    pub fn git_folders(&self) -> Vec<PathBuf> {
        let Some(repository) = &self.repository else {
            return Vec::new();
        };
        let folders = [repository.commondir(), repository.path()];
        let mut folders: Vec<PathBuf> = folders.into_iter().flat_map(Path::canonicalize).collect();
        folders.dedup();
        folders
    }

    /// Its object folder, and those that it borrows from.
    pub fn object_folders(&self) -> Vec<PathBuf> {
        let git_folders = self.git_folders();
        let Some(shared) = git_folders.first() else {
            return Vec::new();
        };
        let own = shared.join("objects");
        let alternates = std::fs::read_to_string(own.join("info/alternates")).unwrap_or_default();
        let mut folders = vec![own.clone()];
        folders.extend(alternates.lines().map(|line| own.join(line)));
        folders
    }

    pub(super) fn oid(&self, text: &str) -> Result<Oid> {
        Ok(Oid::from_str_ext(text, self.format())?)
    }

    pub(super) fn format(&self) -> git2::ObjectFormat {
        match &self.repository {
            Some(repository) => repository.object_format(),
            None => git2::ObjectFormat::Sha1,
        }
    }

    pub(super) fn find_commit(&self, id: &str) -> Option<git2::Commit<'_>> {
        let repository = self.repository.as_ref()?;
        repository.find_commit(self.oid(id).ok()?).ok()
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        self.find_commit(commit).is_some()
    }

    pub fn tree_of(&self, commit: &str) -> Option<TreeId> {
        let commit = self.find_commit(commit)?;
        Some(tree_id(commit.tree_id()))
    }

    pub fn ignores(&self, path: &Path) -> bool {
        let repository = self.repository.as_ref();
        repository.is_some_and(|repository| repository.is_path_ignored(path).unwrap_or(false))
    }

    /// The git program, for what libgit2 lacks: filters, hooks and signing.
    pub(super) fn git(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command
            .current_dir(&self.root)
            .arg("--literal-pathspecs")
            .args(arguments)
            .stdin(Stdio::null());
        command
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env_remove("GIT_INDEX_FILE");
        command
    }
}
