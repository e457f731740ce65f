//! Trust is given to a repository's settings as they are: a change to them takes it away.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::{Dirs, REPO_SETTINGS};
use crate::domain::{Digest, Hook};
use crate::workspace::write_atomically;

const RECORD: &str = "trusted";

fn fingerprint(root: &Path) -> String {
    let roles = super::documents::role_files(root);
    let settings = super::file::read(&root.join(REPO_SETTINGS)).unwrap_or_default();
    let hooks: Vec<Hook> = settings
        .get("hooks")
        .and_then(|hooks| hooks.clone().try_into().ok())
        .unwrap_or_default();
    let scripts = hooks
        .iter()
        .flat_map(Hook::scripts)
        .map(|word| root.join(word))
        .filter(|path| path.starts_with(root));
    let files = [root.join(REPO_SETTINGS), root.join(".mcp.json")]
        .into_iter()
        .chain(roles)
        .chain(scripts);
    let digests = files.map(|path| {
        Digest::of(
            super::file::read_limited(&path)
                .ok()
                .flatten()
                .unwrap_or_default(),
        )
        .to_string()
    });
    digests.collect::<Vec<_>>().join("\n")
}

/// Whether trust would let in anything beyond `.codeagent/config.toml`.
pub fn brings_more_than_settings(root: &Path) -> bool {
    [".mcp.json", ".env"]
        .iter()
        .any(|name| root.join(name).exists())
        || super::documents::has_skills_or_roles(root)
}

pub fn is_trusted(dirs: &Dirs, root: &Path) -> bool {
    fs::read_to_string(dirs.project(root).join(RECORD))
        .is_ok_and(|saved| saved == fingerprint(root))
}

pub fn trust(dirs: &Dirs, root: &Path, trusted: bool) -> Result<()> {
    dirs.create_state()?;
    let record = if trusted {
        fingerprint(root)
    } else {
        String::new()
    };
    Ok(write_atomically(
        &dirs.project(root).join(RECORD),
        record.as_bytes(),
    )?)
}
