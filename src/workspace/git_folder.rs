//! Sets up a git folder of our own, for a run's object store or for its worktree.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::ObjectFormat;

use super::Origin;
use super::disk::STAGED_ENDING;
use crate::ecosystem;

/// Untracked secrets stay out of checkpoints, and so out of exports.
const SECRET_PATTERNS: &str =
    ".env.*\n!.env.example\n!.env.sample\n!.env.template\n!.env.dist\nid_rsa\nid_ed25519\n";

/// Creates an empty repository, without the cost of git's templates and probes. `head` names its
/// branch, and `settings` continue the `[core]` section of its config.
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
    let config = if format == ObjectFormat::Sha1 {
        format!("[core]\nrepositoryformatversion = 0\n{settings}")
    } else {
        let extension = "[extensions]\nobjectformat = sha256\n";
        format!("[core]\nrepositoryformatversion = 1\n{settings}{extension}")
    };
    fs::write(folder.join("config"), config)?;
    fs::write(folder.join("HEAD"), format!("ref: refs/heads/{head}\n"))?;
    Ok(())
}

/// The text of `info/exclude`: what is ignored beyond the project's own ignore files.
pub(super) fn excludes(origin: &Origin) -> String {
    let mut files = Vec::new();
    if let Some(file) = configured_excludes_file(origin) {
        files.push(file);
    }
    if let Some(folder) = origin.git_folders().first() {
        files.push(folder.join("info/exclude"));
    }
    let users: Vec<String> = files.into_iter().flat_map(fs::read_to_string).collect();
    let users = users.join("\n");
    let ours: Vec<&str> = ecosystem::cache_names()
        .chain(ecosystem::always_ignored())
        .copied()
        .collect();
    let ours = ours.join("\n");
    format!("{ours}\n{SECRET_PATTERNS}*{STAGED_ENDING}\n{users}\n")
}

fn configured_excludes_file(origin: &Origin) -> Option<PathBuf> {
    let config = origin.repository.as_ref()?.config().ok()?;
    config.get_path("core.excludesfile").ok()
}
