//! The run's branch in the user's repository. Once the user has touched it, it is theirs.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use git2::{Oid, Repository, Signature};

use super::disk::entries_of;
use super::refs::REFLOG_MESSAGE;
use super::{Objects, Origin};
use crate::domain::RunSpec;
use crate::machine::OwnChanges;

/// Files in which git names the branch that a rebase or a bisection will return to.
const BRANCH_NAME_FILES: &[&str] = &[
    "rebase-merge/head-name",
    "rebase-apply/head-name",
    "BISECT_START",
];

/// The state of the run's branch after an update.
#[derive(Default)]
pub struct Published {
    /// The id of the branch's last commit. `None` if the run has no branch.
    pub tip: Option<String>,
    /// The changed paths that the branch does not hold.
    pub left_out: Vec<PathBuf>,
}

/// Whether we may move or delete the branch. `recorded` is where we last left it.
fn is_ours(repository: &Repository, branch: &str, tip: Oid, recorded: Option<&str>) -> bool {
    let Ok(log) = repository.reflog(&format!("refs/heads/{branch}")) else {
        return false;
    };
    let only_we_moved_it = log
        .iter()
        .all(|entry| entry.message_bytes() == Some(REFLOG_MESSAGE.as_bytes()));
    let we_put_it_here =
        recorded == Some(&tip.to_string()) || log.iter().any(|entry| entry.id_new() == tip);
    only_we_moved_it
        && we_put_it_here
        && !has_settings(repository, branch)
        && !is_checked_out(repository, branch)
}

/// Whether the user has configured the branch, such as with an upstream or a description.
fn has_settings(repository: &Repository, branch: &str) -> bool {
    let Ok(config) = repository.config() else {
        return true;
    };
    let settings = config.entries(Some(&format!("^branch\\.{branch}\\.")));
    settings.is_ok_and(|mut settings| settings.next().is_some())
}

/// Whether any worktree of the repository is on the branch, or will return to it.
fn is_checked_out(repository: &Repository, branch: &str) -> bool {
    let mut git_folders = vec![repository.commondir().to_owned()];
    for linked in entries_of(&repository.commondir().join("worktrees")) {
        git_folders.push(linked.path());
    }
    git_folders
        .iter()
        .any(|folder| is_on(folder, branch) || returns_to(folder, branch))
}

fn is_on(git_folder: &Path, branch: &str) -> bool {
    let Ok(checkout) = Repository::open(git_folder) else {
        return false;
    };
    let name = format!("refs/heads/{branch}");
    let head = checkout.head();
    head.is_ok_and(|head| head.name_bytes() == name.as_bytes())
}

fn returns_to(git_folder: &Path, branch: &str) -> bool {
    BRANCH_NAME_FILES.iter().any(|file| {
        let text = std::fs::read_to_string(git_folder.join(file));
        text.is_ok_and(|text| text.trim().ends_with(branch))
    })
}

impl Origin {
    /// Brings the run's branch up to date. `recorded` is where we last left it.
    pub fn publish(
        &self,
        objects: &Objects,
        run: &RunSpec,
        own: &OwnChanges,
        recorded: Option<&str>,
    ) -> Result<Published> {
        let (Some(repository), Some(branch)) = (&self.repository, &run.place.branch) else {
            return Ok(Published::default());
        };
        let name = format!("refs/heads/{branch}");
        let head = run
            .place
            .head
            .as_ref()
            .and_then(|head| self.find_commit(head));
        let tip = repository
            .find_reference(&name)
            .and_then(|reference| reference.peel_to_commit())
            .ok();
        if let Some(tip) = &tip
            && !is_ours(repository, branch, tip.id(), recorded)
        {
            bail!("{branch} is checked out or has commits of yours, so it was left as it is");
        }
        let fitted = self.fit(repository, objects, head.as_ref(), own)?;
        let target = match tip.or(head) {
            Some(parent) if parent.tree_id() == fitted.tree => parent.id(),
            parent => {
                let author = repository
                    .signature()
                    .or_else(|_| Signature::now("codeagent", "codeagent@localhost"))?;
                let message = format!("{}\n\nCodeagent-Run: {}\n", run.subject(), run.id);
                let tree = repository.find_tree(fitted.tree)?;
                let parents: Vec<_> = parent.iter().collect();
                repository.commit(None, &author, &author, &message, &tree, &parents)?
            }
        };
        // Without a reflog, the branch is ours only for as long as the journal names its tip.
        _ = repository.reference_ensure_log(&name);
        self.set_reference(&name, target)?;
        Ok(Published {
            tip: Some(target.to_string()),
            left_out: fitted.left_out,
        })
    }

    /// Returns whether the branch is gone. It stays if the user has touched it.
    pub fn delete_branch(&self, branch: &str, recorded: Option<&str>) -> Result<bool> {
        let Some(repository) = &self.repository else {
            return Ok(true);
        };
        let name = format!("refs/heads/{branch}");
        match repository.refname_to_id(&name) {
            Ok(tip) if !is_ours(repository, branch, tip, recorded) => Ok(false),
            _ => {
                self.delete_reference(&name)?;
                Ok(true)
            }
        }
    }
}
