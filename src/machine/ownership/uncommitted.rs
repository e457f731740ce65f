//! A run starts from the user's files, uncommitted work included. This file follows those
//! uncommitted lines through the run's change. If they are *lost* (removed or reverted), `apply`
//! refuses. If they are *carried* (moved or copied to another file), that file stays out of the
//! commit. A file's *private* lines are those that its committed version lacks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::lines::{
    Elsewhere, LineSet, holds_share, is_excerpt, lines, loses_a_hunk, outside_conflicts,
};
use crate::domain::{BlobId, Change, SUBMODULE, TreeId, Trees, Version};

/// A file holds most of some lines if it has this share of them.
const MOST_PERCENT: usize = 50;
/// A near copy of a file has this share of the file's lines.
const NEAR_COPY_PERCENT: usize = 90;
/// A shorter file is too likely to be written again by chance, so only an exact copy of it counts.
const COPIED_BYTES_MIN: usize = 20;
/// How many uncommitted files are read in search of one that was copied and then edited.
const SOURCES_MAX: usize = 500;
/// How many committed files are read in search of lines that are common in the project.
const COMMON_FILES_MAX: usize = 50;

/// A change from `from` to `to`, where `from` is the commit `committed` plus the user's work.
pub struct Uncommitted<'a> {
    pub trees: &'a dyn Trees,
    pub committed: &'a TreeId,
    pub from: &'a TreeId,
    pub to: &'a TreeId,
    /// Whether git holds this version although `committed` does not show it, as with a file in LFS
    /// or in a nested repository.
    pub is_committed: &'a dyn Fn(&Path, &Version) -> bool,
}

/// A changed file, as text.
struct Edit {
    change: Change,
    old: String,
    new: String,
}

impl Edit {
    fn added_lines(&self) -> LineSet<'_> {
        &lines(&self.new) - &lines(&self.old)
    }

    /// Whether the edit leaves the file with exactly this content. `None` stands for no file.
    fn leads_to(&self, content: Option<&BlobId>) -> bool {
        content_id(self.change.new.as_ref()) == content
    }
}

fn content_id(version: Option<&Version>) -> Option<&BlobId> {
    version.map(|version| &version.id)
}

/// An uncommitted file of the user's, from which the change may have taken lines.
struct UncommittedFile<'a> {
    path: &'a Path,
    id: &'a BlobId,
    text: &'a str,
    lines: LineSet<'a>,
    /// The change has removed most of its uncommitted lines.
    has_left: bool,
}

impl UncommittedFile<'_> {
    /// The other files that have gained its `private` lines. `added` holds what each edit added.
    fn targets(&self, private: &LineSet, edits: &[Edit], added: &[LineSet]) -> Vec<PathBuf> {
        let mut targets = Vec::new();
        for (edit, added) in edits.iter().zip(added) {
            let has_most = holds_share(added, private, MOST_PERCENT)
                && (self.has_left || self.is_copied_by(edit));
            if edit.change.path.as_path() != self.path && (has_most || is_excerpt(added, private)) {
                targets.push(edit.change.path.clone());
            }
        }
        targets
    }

    /// Whether the edit makes a copy of this file, exactly or nearly.
    fn is_copied_by(&self, edit: &Edit) -> bool {
        if edit.leads_to(Some(self.id)) {
            return true;
        }
        self.text.len() >= COPIED_BYTES_MIN
            && holds_share(&lines(&edit.new), &self.lines, NEAR_COPY_PERCENT)
    }
}

impl Uncommitted<'_> {
    fn text(&self, version: Option<&Version>) -> Result<String> {
        match version {
            Some(version) if version.mode != SUBMODULE => {
                // A partial clone may lack the committed content.
                let content = self.trees.content(version).unwrap_or_default();
                Ok(String::from_utf8_lossy(&content).into_owned())
            }
            _ => Ok(String::new()),
        }
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for change in self.trees.changes(self.from, self.to)? {
            edits.push(Edit {
                old: self.text(change.old.as_ref())?,
                new: self.text(change.new.as_ref())?,
                change,
            });
        }
        Ok(edits)
    }

    /// The files in which the change removes or reverts uncommitted work. Editing it is neither.
    pub fn lost(&self) -> Result<Vec<PathBuf>> {
        // The changed files that held uncommitted work, each with its committed version.
        let mut exposed = Vec::new();
        for change in self.trees.changes(self.from, self.to)? {
            let committed = self.trees.version(self.committed, &change.path)?;
            if committed != change.old {
                exposed.push((change, committed));
            }
        }
        if exposed.is_empty() {
            return Ok(Vec::new());
        }
        let edits = self.edits()?;
        let mut elsewhere = Elsewhere::default();
        for edit in &edits {
            elsewhere.arrived.extend(edit.added_lines());
            let path = &edit.change.path;
            if edit.change.old.is_none() && self.trees.version(self.committed, path)?.is_none() {
                elsewhere.in_new_files.extend(lines(&edit.new));
            }
        }
        let mut lost = Vec::new();
        for (change, committed) in exposed {
            let loses = self.loses_work(&change, committed.as_ref(), &edits, &elsewhere)?;
            let is_safe = |old: &Version| (self.is_committed)(&change.path, old);
            if loses && !change.old.as_ref().is_some_and(is_safe) {
                lost.push(change.path);
            }
        }
        Ok(lost)
    }

    /// Whether the change to one file undoes the user's work on it since its `committed` version.
    fn loses_work(
        &self,
        change: &Change,
        committed: Option<&Version>,
        edits: &[Edit],
        elsewhere: &Elsewhere,
    ) -> Result<bool> {
        let is_reverted = change.new.as_ref() == committed;
        // The user's work was to delete the file.
        if change.old.is_none() {
            return Ok(is_reverted);
        }
        let content = content_id(change.old.as_ref());
        if edits.iter().any(|edit| edit.leads_to(content)) {
            // The content lives on, so only a mode of the user's can be lost, by being set back.
            return Ok(is_reverted && content_id(committed) == content);
        }
        let old = self.text(change.old.as_ref())?;
        let new = self.text(change.new.as_ref())?;
        let before = self.text(committed)?;
        let has_own_lines = !lines(&old).is_subset(&lines(&before));
        // The user's work added no line, as when it only deleted some, and the change reverts it.
        if is_reverted && !has_own_lines {
            return Ok(true);
        }
        Ok(loses_a_hunk(
            &before,
            &outside_conflicts(&old),
            &new,
            elsewhere,
        ))
    }

    /// The changed files that uncommitted work was moved or copied to, and the committed files that
    /// it was moved out of.
    pub fn carried(&self) -> Result<Vec<PathBuf>> {
        self.carried_from(self.trees.changes(self.committed, self.from)?)
    }

    /// Like [`Self::carried`], where the user's work is what `sources` add.
    pub(in crate::machine) fn carried_from(
        &self,
        mut sources: Vec<Change>,
    ) -> Result<Vec<PathBuf>> {
        sources.retain(|source| source.new.is_some());
        if sources.is_empty() {
            return Ok(Vec::new());
        }
        let edits = self.edits()?;
        let added: Vec<LineSet> = edits.iter().map(Edit::added_lines).collect();
        let mut carried = Vec::new();
        let mut committed_files = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let Some(version) = &source.new else { continue };
            let is_copy = |edit: &Edit| edit.leads_to(Some(&version.id));
            let own_edit = edits.iter().find(|edit| edit.change.path == source.path);
            if index >= SOURCES_MAX && own_edit.is_none() && !edits.iter().any(is_copy) {
                continue;
            }
            let text = self.text(Some(version))?;
            let committed = self.text(source.old.as_ref())?;
            let whole = lines(&text);
            let private = &whole - &lines(&committed);
            let has_left = own_edit
                .is_some_and(|edit| !holds_share(&lines(&edit.new), &private, MOST_PERCENT));
            let file = UncommittedFile {
                path: &source.path,
                id: &version.id,
                text: &text,
                lines: whole,
                has_left,
            };
            // Reading the committed files is costly, so first see whether there is any target.
            let has_targets = !file.targets(&private, &edits, &added).is_empty();
            if !has_targets || (self.is_committed)(&source.path, version) {
                continue;
            }
            if committed_files.is_empty() {
                committed_files = self.trees.changes(&self.trees.empty()?, self.committed)?;
            }
            let common = self.common_text(&source.path, &committed_files, &edits)?;
            let mut targets = file.targets(&(&private - &lines(&common)), &edits, &added);
            if targets.is_empty() {
                continue;
            }
            carried.append(&mut targets);
            // A commit that left out only the target of a move would just delete the lines.
            if has_left && source.old.is_some() {
                carried.push(source.path.clone());
            }
        }
        Ok(carried)
    }

    /// The text of those committed files, out of `all`, that are likely to share lines with the
    /// file `like`, such as a licence or imports. Those lines are not private.
    fn common_text(&self, like: &Path, all: &[Change], edits: &[Edit]) -> Result<String> {
        let changed: HashSet<&Path> = edits
            .iter()
            .map(|edit| edit.change.path.as_path())
            .collect();
        let mut files: Vec<&Change> = all.iter().collect();
        files.retain(|file| {
            changed.contains(file.path.as_path())
                || (like.extension().is_some() && file.path.extension() == like.extension())
        });
        // Changed files come first, then those in the same folder.
        files.sort_by_key(|file| {
            (
                !changed.contains(file.path.as_path()),
                file.path.parent() != like.parent(),
            )
        });
        let mut text = String::new();
        for file in files.into_iter().take(COMMON_FILES_MAX) {
            text.push_str(&self.text(file.new.as_ref())?);
            text.push('\n');
        }
        Ok(text)
    }
}
