//! Git's filters, which can make a file in a commit differ from the file on disk.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use git2::{AttrCheckFlags, Oid, Repository};

use super::git::{input, output_of};
use super::{Objects, Origin};
use crate::domain::{TreeId, Trees, Version};

/// Whether the file needs the git program. libgit2 converts line endings, but runs no LFS,
/// git-crypt or encoding filter.
pub(super) fn has_filter(repository: &Repository, path: &Path) -> bool {
    let is_set = |name| {
        repository
            .get_attr(path, name, AttrCheckFlags::default())
            .is_ok_and(|value| value.is_some())
    };
    is_set("filter") || is_set("working-tree-encoding")
}

fn without_carriage_returns(content: &[u8]) -> Vec<u8> {
    content
        .iter()
        .copied()
        .filter(|byte| *byte != b'\r')
        .collect()
}

impl Origin {
    /// Whether git holds this version of a file: in the tree `committed`, once filters have run,
    /// or in the last commit of a repository within.
    pub(super) fn holds(
        &self,
        objects: &Objects,
        committed: Option<&TreeId>,
        path: &Path,
        version: &Version,
    ) -> bool {
        let is_nested = |above: &&Path| {
            !above.as_os_str().is_empty() && self.root.join(above).join(".git").exists()
        };
        let Ok(content) = objects.content(version) else {
            return false;
        };
        let Some(nested) = path.ancestors().skip(1).find(is_nested) else {
            return self.has_content(committed, path, &content) == Some(true);
        };
        let Ok(inner) = Self::open(&self.root.join(nested)) else {
            return false;
        };
        let Ok(path) = path.strip_prefix(nested) else {
            return false;
        };
        let committed = inner.head().and_then(|head| inner.tree_of(&head));
        inner.has_content(committed.as_ref(), path, &content) == Some(true)
    }

    /// `None` if the tree lacks the file, or cannot be read.
    fn has_content(&self, tree: Option<&TreeId>, path: &Path, content: &[u8]) -> Option<bool> {
        let repository = self.repository.as_ref()?;
        let tree = repository.find_tree(self.oid(tree?.as_str()).ok()?).ok()?;
        let id = tree.get_path(path).ok()?.id();
        if has_filter(repository, path) {
            return Some(self.hash_filtered(path, content).ok()? == id);
        }
        let committed = repository.find_blob(id).ok()?;
        Some(without_carriage_returns(committed.content()) == without_carriage_returns(content))
    }

    /// Stores the content in the user's repository, as `git add` of this path would.
    pub(super) fn write_filtered(
        &self,
        repository: &Repository,
        path: &Path,
        content: &[u8],
    ) -> Result<Oid> {
        if has_filter(repository, path) {
            let git = self.git(&["hash-object", "--stdin", "-w"]);
            return self.run_hash_object(git, path, content);
        }
        let mut writer = repository.blob_writer(Some(path))?;
        writer.write_all(content)?;
        Ok(writer.commit()?)
    }

    /// The id that `git add` of this path would give the content. Nothing is stored.
    pub(super) fn hash_filtered(&self, path: &Path, content: &[u8]) -> Result<Oid> {
        let git = self.git(&["hash-object", "--stdin"]);
        self.run_hash_object(git, path, content)
    }

    fn run_hash_object(&self, mut git: Command, path: &Path, content: &[u8]) -> Result<Oid> {
        git.arg("--path").arg(path).stdin(input(content)?);
        let id =
            output_of(&mut git).with_context(|| format!("cannot filter {}", path.display()))?;
        self.oid(&id)
    }
}
