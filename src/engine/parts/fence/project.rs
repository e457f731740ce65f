//! What a command sees of the project: its workspace, the user's checkout and their git folders.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::own_folders::OwnFolders;
use super::secrets::{FencePaths, harmless_git_settings};
use crate::domain::{Grant, Mode};
use crate::engine::parts::SharedContext;
use crate::exec::FenceAccess;
use crate::text::read_text;
use crate::workspace::{Origin, resolve, secret_files_in_ignored};
use crate::{ecosystem, policy, tools};

/// Whoever changes these in a git folder runs code the next time that the user runs git.
const GIT_PROGRAMS: &[&str] = &["config", "config.worktree", "hooks", "objects/info"];

/// Where the user's repository keeps its data.
#[derive(Default)]
pub struct GitFolders {
    own: Vec<PathBuf>,
    objects: Vec<PathBuf>,
}

impl GitFolders {
    pub fn find(origin: &Path) -> Self {
        match Origin::open(origin) {
            Ok(origin) => Self {
                own: origin.git_folders(),
                objects: origin.object_folders(),
            },
            Err(_) => Self::default(),
        }
    }

    /// Those that the run's commands use.
    fn in_use(&self, shared: &SharedContext) -> Vec<PathBuf> {
        let place = &shared.run.place;
        if place.in_place() {
            self.own.clone()
        } else {
            vec![place.workdir.join(".git")]
        }
    }

    /// Stand-ins for the settings files that hold a password.
    pub fn harmless_settings(&self, shared: &SharedContext, own: &OwnFolders) -> FencePaths {
        let mut paths = Vec::new();
        for folder in self.in_use(shared) {
            paths.extend(harmless_git_settings(shared, own, &folder));
        }
        paths
    }
}

/// The access to the workspace, the user's checkout and their git folders.
pub fn project_paths(
    shared: &SharedContext,
    git: &GitFolders,
    grants: &BTreeSet<Grant>,
) -> FencePaths {
    let place = &shared.run.place;
    let workspace = match shared.run.settings.permissions.mode {
        Mode::ReadOnly => FenceAccess::Read,
        Mode::Ask | Mode::WorkspaceWrite => FenceAccess::Write,
    };
    let mut paths = vec![(place.workdir.clone(), workspace.clone())];
    if !place.in_place() {
        paths.extend(checkout_paths(shared, git));
    }
    let folders = git.in_use(shared);
    let dot_git = place.workdir.join(".git");
    if !folders.contains(&dot_git) {
        paths.push((dot_git, FenceAccess::Protect));
    }
    let is_the_users = place.in_place() && !grants.contains(&Grant::Git);
    for folder in folders {
        if is_the_users || workspace == FenceAccess::Read {
            paths.push((folder, FenceAccess::Read));
            continue;
        }
        for name in GIT_PROGRAMS {
            paths.push((folder.join(name), FenceAccess::Protect));
        }
        paths.push((folder, FenceAccess::Write));
    }
    for script in shared.hook_scripts() {
        paths.push((script, FenceAccess::Protect));
    }
    paths.push((place.workdir.join(".codeagent"), FenceAccess::Protect));
    paths
}

/// The access that a run in a worktree has to the user's checkout and repository.
fn checkout_paths(shared: &SharedContext, git: &GitFolders) -> FencePaths {
    let origin = &shared.run.place.origin;
    let mut paths = Vec::new();
    // Out of sight, the checkout cannot stand in for the worktree through an editable install. One
    // that holds the home folder is hidden as that is.
    if !shared.agent.dirs.home.starts_with(origin) {
        paths.push((origin.clone(), FenceAccess::Hide));
    }
    for folder in &git.own {
        paths.push((folder.clone(), FenceAccess::Hide));
    }
    for folder in &git.objects {
        paths.push((folder.clone(), FenceAccess::Read));
    }
    paths
}

/// What `sandbox.hidden` and the `deny` rules for reading keep from every command.
pub fn denied_paths(shared: &SharedContext) -> Vec<PathBuf> {
    let place = &shared.run.place;
    let settings = &shared.run.settings;
    let mut paths = Vec::new();
    for path in &settings.sandbox.hidden {
        paths.push(match path.strip_prefix(&place.origin) {
            Ok(inside) => place.workdir.join(inside),
            Err(_) => path.clone(),
        });
    }
    for pattern in policy::hidden_patterns(&settings.permissions, tools::path_tools()) {
        paths.extend(matching_paths(&place.workdir, &pattern));
    }
    paths
}

/// A file of git's attributes by which it treats the denied paths as binary. They look deleted to
/// git, which would otherwise print their committed text in every diff.
pub fn attributes_for(
    shared: &SharedContext,
    own: &OwnFolders,
    denied: &[PathBuf],
) -> Option<PathBuf> {
    let workdir = &shared.run.place.workdir;
    let mut text = String::new();
    for path in denied {
        if let Ok(inside) = path.strip_prefix(workdir) {
            // `?` fits any character, and so stands for those that mean something here.
            let is_plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
            let name = inside.to_string_lossy().replace(|c| !is_plain(c), "?");
            text += &format!("/{name} -diff\n/{name}/** -diff\n");
        }
    }
    if text.is_empty() {
        return None;
    }
    own.substitute(Path::new("git attributes"), &text).ok()
}

/// Puts the rules in `attributes` where git ranks them above the project's own. The user's git folder
/// is not given a file for that.
pub fn overriding_attributes(
    shared: &SharedContext,
    own: &OwnFolders,
    attributes: &Path,
) -> Option<(PathBuf, FenceAccess)> {
    let place = &shared.run.place;
    let folder = place.workdir.join(".git/info");
    let file = folder.join("attributes");
    // Elsewhere, a file that has a stand-in is hidden. A link may be the model's.
    if !cfg!(target_os = "linux") || resolve(&file) != file || file.is_symlink() {
        return None;
    }
    if !place.in_place() {
        _ = fs::create_dir(&folder);
        _ = fs::File::create_new(&file);
    }
    let text = format!(
        "{}\n{}",
        read_text(&file).ok()?,
        read_text(attributes).ok()?
    );
    let stand_in = own.substitute(&file, &text).ok()?;
    Some((file, FenceAccess::Substitute(stand_in)))
}

/// A rule's pattern is relative to the workspace, unless it is absolute.
fn matching_paths(workdir: &Path, pattern: &glob::Pattern) -> Vec<PathBuf> {
    let text = pattern.as_str();
    let is_literal = |text: &str| !text.contains(['*', '?', '[']);
    let whole = text
        .strip_suffix("/**")
        .or(text.strip_suffix("/*"))
        .unwrap_or(text);
    if is_literal(whole) {
        return vec![workdir.join(whole)];
    }
    let parts = Path::new(text).iter();
    let start: PathBuf = parts
        .take_while(|part| is_literal(&part.to_string_lossy()))
        .collect();
    let top = workdir.join(start);
    // The top of the disk cannot be searched in any reasonable time.
    if top.parent().is_none() {
        return Vec::new();
    }
    let folder_pattern = glob::Pattern::new(whole).unwrap_or_default();
    let mut paths = Vec::new();
    let mut entries = WalkDir::new(top).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else {
            continue;
        };
        let subject = entry.path().strip_prefix(workdir).unwrap_or(entry.path());
        let is_folder = entry.file_type().is_dir();
        let is_hidden = if is_folder {
            whole != text && folder_pattern.matches_path(subject)
        } else {
            pattern.matches_path(subject)
        };
        if is_folder && (is_hidden || entry.file_name() == ".git") {
            entries.skip_current_dir();
        }
        if is_hidden && !entry.path_is_symlink() {
            paths.push(entry.into_path());
        }
    }
    paths
}

/// The secret files in the workspace's ignored folders. In a worktree, one that `.worktreeinclude`
/// has brought is meant to be read, so only those among the dependencies count.
pub fn nested_secret_files(shared: &SharedContext) -> Vec<PathBuf> {
    let place = &shared.run.place;
    let mut files = Vec::new();
    for file in secret_files_in_ignored(&place.workdir) {
        let file = place.workdir.join(file);
        let mut folders = file
            .ancestors()
            .take_while(|folder| *folder != place.workdir);
        if place.in_place() || folders.any(ecosystem::is_installed) {
            files.push(file);
        }
    }
    files
}
