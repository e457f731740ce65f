//! The run's branch in the user's repository. Once the user has touched it, it is theirs.

use anyhow::{Result, bail};
use git2::{Oid, Repository, Signature};

use super::refs::REFLOG_MESSAGE;
use super::{Objects, Origin};
use crate::domain::RunSpec;
use crate::machine::OwnChanges;

/// Files in which git names the branch that a rebase or a bisection will return to.
const RETURN_ADDRESSES: &[&str] = &[
    "rebase-merge/head-name",
    "rebase-apply/head-name",
    "BISECT_START",
];

#[derive(Default)]
pub struct Published {
    pub tip: Option<String>,
    /// The changed paths that the branch does not hold.
    pub left_out: Vec<std::path::PathBuf>,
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

/// Such as an upstream, or a description.
fn has_settings(repository: &Repository, branch: &str) -> bool {
    let Ok(config) = repository.config() else {
        return true;
    };
    let settings = config.entries(Some(&format!("^branch\\.{branch}\\.")));
    settings.is_ok_and(|mut settings| settings.next().is_some())
}

fn is_checked_out(repository: &Repository, branch: &str) -> bool {
    let name = format!("refs/heads/{branch}");
    let mut folders = vec![repository.commondir().to_owned()];
    let linked = repository.commondir().join("worktrees").read_dir();
    folders.extend(
        linked
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path()),
    );
    folders.iter().any(|folder| {
        let is_on_it = |checkout: Repository| {
            checkout
                .head()
                .is_ok_and(|head| head.name_bytes() == name.as_bytes())
        };
        let returns_to_it = |file: &&str| {
            std::fs::read_to_string(folder.join(file))
                .is_ok_and(|text| text.trim().ends_with(branch))
        };
        Repository::open(folder).is_ok_and(is_on_it) || RETURN_ADDRESSES.iter().any(returns_to_it)
    })
}

impl Origin {
    /// Brings the run's branch up to date.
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
            .and_then(|head| repository.find_commit(self.oid(head).ok()?).ok());
        let tip = repository
            .find_reference(&name)
            .and_then(|reference| reference.peel_to_commit())
            .ok();
        if tip
            .as_ref()
            .is_some_and(|tip| !is_ours(repository, branch, tip.id(), recorded))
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
        // Without one, the branch is ours only for as long as the journal names its tip.
        _ = repository.reference_ensure_log(&name);
        self.set_reference(&name, target)?;
        Ok(Published {
            tip: Some(target.to_string()),
            left_out: fitted.left_out,
        })
    }

    /// Returns whether the branch is gone.
    pub fn delete_branch(&self, branch: &str, recorded: Option<&str>) -> Result<bool> {
        let Some(repository) = &self.repository else {
            return Ok(true);
        };
        let name = format!("refs/heads/{branch}");
        match repository.refname_to_id(&name) {
            Ok(tip) if !is_ours(repository, branch, tip, recorded) => Ok(false),
            _ => self.delete_reference(&name).map(|()| true),
        }
    }
}
