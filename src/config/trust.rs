//! Records which repositories the user trusts. Trust is given to a repository's settings as they
//! are: a change to them takes it away.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::dirs::{Dirs, REPO_DOT_ENV, REPO_MCP_SERVERS, REPO_SETTINGS};
use super::documents::{has_skills_or_roles, role_files};
use super::reading::{read_or_empty, read_settings};
use crate::domain::{Digest, Hook};
use crate::workspace::write_atomically;

/// The file in [`Dirs::project`] that holds the fingerprint which was trusted.
const RECORD: &str = "trusted";

/// The digests of all files whose change ends trust, one a line.
fn fingerprint(root: &Path) -> String {
    let mut files = vec![root.join(REPO_SETTINGS), root.join(REPO_MCP_SERVERS)];
    files.extend(role_files(root));
    files.extend(hook_scripts(root));
    let mut digests = Vec::new();
    for path in files {
        digests.push(Digest::of(read_or_empty(&path)).to_string());
    }
    digests.join("\n")
}

/// The paths in the repository that its hooks may run.
fn hook_scripts(root: &Path) -> Vec<PathBuf> {
    let settings = read_settings(&root.join(REPO_SETTINGS)).unwrap_or_default();
    let Some(hooks) = settings.get("hooks") else {
        return Vec::new();
    };
    let hooks: Vec<Hook> = hooks.clone().try_into().unwrap_or_default();
    let mut scripts = Vec::new();
    for word in hooks.iter().flat_map(Hook::scripts) {
        let path = root.join(word);
        if path.starts_with(root) {
            scripts.push(path);
        }
    }
    scripts
}

/// Whether trust would let in anything beyond `.codeagent/config.toml`.
pub fn brings_more_than_settings(root: &Path) -> bool {
    root.join(REPO_MCP_SERVERS).exists()
        || root.join(REPO_DOT_ENV).exists()
        || has_skills_or_roles(root)
}

/// Whether the user has trusted the repository, and its settings have not changed since.
pub fn is_trusted(dirs: &Dirs, root: &Path) -> bool {
    fs::read_to_string(dirs.project(root).join(RECORD))
        .is_ok_and(|saved| saved == fingerprint(root))
}

/// Gives trust to the repository as it is now, or takes it away.
pub fn trust(dirs: &Dirs, root: &Path, trusted: bool) -> Result<()> {
    dirs.create_state()?;
    let record = if trusted {
        fingerprint(root)
    } else {
        String::new()
    };
    write_atomically(&dirs.project(root).join(RECORD), record.as_bytes())?;
    Ok(())
}
