//! The permission table. It sees a parsed command or a resolved path, the user's settings and
//! facts about the disk. It never reads what the model or a tool has said.

mod command;
mod findings;
mod operands;
mod paths;
mod rules;
mod shell;
mod unsaved;
mod user_rules;
mod wrappers;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use findings::Findings;
pub use paths::{CREDENTIAL_PATHS, is_secret_name, normalize};
pub use rules::{approvable_names, built_in};
pub use user_rules::{UserRule, hides};

use crate::domain::{Decision, Permissions, Place, Reach, Staging};

/// What a call asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Shell {
        command: String,
        network: bool,
    },
    Read(PathBuf),
    Write(Vec<PathBuf>),
    /// A call that one built-in rule covers; the user's rules match on `subject`.
    Other {
        rule: &'static str,
        subject: String,
        reach: Reach,
    },
}

/// The questions that the table may put to the disk.
pub trait Disk {
    /// The real path, with symlinks followed as far as it exists.
    fn resolve(&self, path: &Path) -> PathBuf;
    fn expand(&self, pattern: &Path) -> Vec<PathBuf>;
    fn is_folder(&self, path: &Path) -> bool;
    /// What is ignored, at or below a path in the workspace.
    fn ignored(&self, path: &Path) -> Vec<PathBuf>;
    /// What no checkpoint holds there, and is not the run's own.
    fn unsaved(&self, path: &Path) -> Vec<PathBuf>;
    /// The part of that of which no copy is made before a command, either.
    fn unprotected(&self, path: &Path) -> Vec<PathBuf>;
    fn git_ignores(&self, path: &Path) -> bool;
    /// What the user has staged.
    fn staging(&self) -> Staging;
    /// Whether commands run behind a fence that enforces all of the sandbox's promises.
    fn contained(&self) -> bool;
}

pub struct Table<'a> {
    pub permissions: &'a Permissions,
    pub place: &'a Place,
    pub home: &'a Path,
    /// Temporary folders first, then those that the user opened.
    pub scratch: &'a [PathBuf],
    /// Our own state and settings.
    pub own: &'a [PathBuf],
    /// Folders that the file tools may read although they lie outside the workspace.
    pub readable: &'a [PathBuf],
    pub disk: &'a dyn Disk,
}

impl Table<'_> {
    pub fn decide(&self, tool: &str, request: &Request) -> Decision {
        let mut findings = Findings::new(self, tool);
        let reach = match request {
            Request::Shell { command, network } => {
                if *network {
                    findings.add("network-requested", command);
                }
                findings.judge_script(command)
            }
            Request::Read(path) => {
                findings.judge_tool_read(path);
                Reach::Reads
            }
            Request::Write(paths) => Reach::Files(
                paths
                    .iter()
                    .map(|path| findings.judge_tool_write(path))
                    .collect(),
            ),
            Request::Other {
                rule,
                subject,
                reach,
            } => {
                findings.add_for_tool(rule, &[tool], subject);
                reach.clone()
            }
        };
        findings.conclude(reach)
    }
}

/// The path that a file tool's argument means. A path into the user's checkout is taken to mean
/// the same file in the worktree.
pub fn intended(place: &Place, home: &Path, path: &Path) -> PathBuf {
    match (path.strip_prefix(&place.origin), path.strip_prefix("~")) {
        (Ok(inner), _) if !path.starts_with(&place.workdir) => place.workdir.join(inner),
        (_, Ok(inner)) => home.join(inner),
        _ => place.cwd().join(path),
    }
}
