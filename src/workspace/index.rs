//! Reads the user's git index, and has it follow a commit that we make or take back.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use git2::{Commit, Repository, RepositoryState};

use super::blob::Blob;
use super::fit::merge_text;
use super::git::{bytes_of, input, output_of, path_of};
use super::{Objects, Origin};
use crate::domain::{BlobId, Change, Problem, Staging, Trees, Version};

/// An editor's `git status` holds the index for a moment.
const INDEX_PATIENCE: Duration = Duration::from_secs(2);

pub(super) fn wait_for_index(repository: &Repository) -> Result<()> {
    let lock = repository.path().join("index.lock");
    let started = Instant::now();
    while lock.exists() {
        if started.elapsed() > INDEX_PATIENCE {
            return Err(Problem::failure(
                format!("git's index is locked by {}", lock.display()),
                "wait for the git command that holds it, or remove the file if there is none",
            ));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// The `staged` version with the change from `old` to `new`. `None` if the two conflict.
fn merge_into_staged(
    repository: &Repository,
    objects: &Objects,
    old: &Version,
    staged: &Version,
    new: &Version,
) -> Result<Option<Version>> {
    let ancestor = objects.content(old)?;
    let ours = objects.content(staged)?;
    let theirs = objects.content(new)?;
    let Some(merged) = merge_text(&ancestor, &ours, &theirs)? else {
        return Ok(None);
    };
    let mode = if old.mode == new.mode {
        staged.mode
    } else {
        new.mode
    };
    let id = repository.blob(&merged)?;
    Ok(Some(Version::from(Blob { id, mode })))
}

impl Origin {
    /// Makes the changes between two commits in the index. What only the index holds stays in it.
    pub(super) fn carry_index(
        &self,
        repository: &Repository,
        objects: &Objects,
        from: Option<&Commit>,
        to: Option<&Commit>,
    ) -> Result<()> {
        let index = self.index_entries()?;
        let empty_file = objects.hash(b"")?.to_string();
        let from = objects.tree_or_empty(from)?;
        let to = objects.tree_or_empty(to)?;
        let mut updates = Vec::new();
        for Change { path, old, new } in objects.changes(&from, &to)? {
            let staged = match index.get(&path) {
                // `git add --intent-to-add` stages an empty file.
                Some(staged) if old.is_none() && staged.id.as_str() == empty_file => None,
                staged => staged,
            };
            let wanted = if staged == old.as_ref() {
                new
            } else if let (Some(old), Some(staged), Some(new)) = (&old, staged, &new)
                && staged != new
                && let Some(merged) = merge_into_staged(repository, objects, old, staged, new)?
            {
                Some(merged)
            } else {
                continue;
            };
            let fields = match wanted {
                Some(version) => format!("{:o} {}\t", version.mode, version.id),
                // The mode 0 removes the entry.
                None => format!("0 {empty_file}\t"),
            };
            updates.extend_from_slice(fields.as_bytes());
            updates.extend_from_slice(path.as_os_str().as_bytes());
            updates.push(0);
        }
        self.update_index(repository, &updates)
    }

    /// `updates` is the input for `git update-index -z --index-info`.
    fn update_index(&self, repository: &Repository, updates: &[u8]) -> Result<()> {
        let flags = bytes_of(&mut self.git(&["ls-files", "-v", "-z"]))?;
        wait_for_index(repository)?;
        let mut git = self.git(&["update-index", "-z", "--index-info"]);
        output_of(git.stdin(input(updates)?))?;
        self.restore_flags(&flags)?;
        // The new entries have no stats, so git's plumbing would take their files for changed.
        _ = output_of(&mut self.git(&["update-index", "-q", "--refresh"]));
        Ok(())
    }

    /// An entry that is replaced loses its flags. `earlier` is what `ls-files -v` said before.
    fn restore_flags(&self, earlier: &[u8]) -> Result<()> {
        for (option, tags) in [("--skip-worktree", b"Ss"), ("--assume-unchanged", b"hs")] {
            let mut flagged = Vec::new();
            for line in earlier.split_inclusive(|byte| *byte == 0) {
                if let [tag, b' ', path @ ..] = line
                    && tags.contains(tag)
                {
                    flagged.push(path);
                }
            }
            if flagged.is_empty() {
                continue;
            }
            let now = bytes_of(&mut self.git(&["ls-files", "-z"]))?;
            let now: HashSet<&[u8]> = now.split_inclusive(|byte| *byte == 0).collect();
            flagged.retain(|path| now.contains(path));
            output_of(
                self.git(&["update-index", option, "-z", "--stdin"])
                    .stdin(input(&flagged.concat())?),
            )?;
        }
        Ok(())
    }

    /// The staged version of each file. This runs the git program, as libgit2 reads neither a split
    /// nor a sparse index.
    pub fn index_entries(&self) -> Result<HashMap<PathBuf, Version>> {
        let listing = bytes_of(&mut self.git(&["ls-files", "--stage", "-z"]))?;
        let mut entries = HashMap::new();
        for line in listing.split(|byte| *byte == 0) {
            let Some(tab) = line.iter().position(|byte| *byte == b'\t') else {
                continue;
            };
            let fields = String::from_utf8_lossy(&line[..tab]);
            if let [mode, id, _] = fields.split(' ').collect::<Vec<_>>()[..] {
                let id = BlobId::try_from(id.to_owned()).map_err(anyhow::Error::msg)?;
                entries.insert(
                    path_of(&line[tab + 1..]),
                    Version {
                        id,
                        mode: u32::from_str_radix(mode, 8)?,
                    },
                );
            }
        }
        Ok(entries)
    }

    /// What the index holds beyond the commit and the files. No checkpoint has any of it.
    pub fn staging(&self) -> Result<Staging> {
        let mut staging = Staging::default();
        let Some(repository) = &self.repository else {
            return Ok(staging);
        };
        staging.is_merging = !matches!(
            repository.state(),
            RepositoryState::Clean | RepositoryState::Bisect
        );
        let arguments = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=no",
        ];
        for line in bytes_of(&mut self.git(&arguments))?.split(|byte| *byte == 0) {
            // A line has a letter for the index, one for the file on disk, a space and the path.
            match line {
                [b'U', ..] | [_, b'U', ..] | [b'A', b'A', ..] | [b'D', b'D', ..] => {
                    staging.is_merging = true;
                }
                [b' ', ..] => {}
                [_, b' ', _, path @ ..] => staging.staged.push(path_of(path)),
                [_, _, _, path @ ..] => staging.only_staged.push(path_of(path)),
                _ => {}
            }
        }
        Ok(staging)
    }
}
