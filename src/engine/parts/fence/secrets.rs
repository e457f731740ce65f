//! Keeps the secrets inside a folder that is shown: git's passwords, and files with secret names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::own_folders::OwnFolders;
use crate::ecosystem;
use crate::engine::parts::SharedContext;
use crate::exec::FenceAccess;
use crate::policy::{CREDENTIAL_PATHS, is_secret_name};
use crate::text::read_text;

/// How much of one opened folder is searched for secrets.
const SEARCHED_ENTRIES_MAX: usize = 500_000;

pub type FencePaths = Vec<(PathBuf, FenceAccess)>;

/// Stand-ins for the settings files of a git folder that hold a password, those of submodules and
/// included ones too. The redactor learns the passwords.
pub fn harmless_git_settings(
    shared: &SharedContext,
    own: &OwnFolders,
    folder: &Path,
) -> FencePaths {
    let mut paths = Vec::new();
    for file in settings_files(folder) {
        let text = read_text(&file).unwrap_or_default();
        let Some((harmless, secrets)) = ecosystem::harmless_git_settings(&text) else {
            continue;
        };
        for secret in secrets {
            shared.secrets.redactor.learn(&secret);
        }
        match own.substitute(&file, &harmless) {
            Ok(stand_in) => paths.push((file, FenceAccess::Substitute(stand_in))),
            Err(_) => paths.push((file, FenceAccess::Hide)),
        }
    }
    paths
}

fn settings_files(git_folder: &Path) -> Vec<PathBuf> {
    let main = git_folder.join("config");
    let mut files = vec![git_folder.join("config.worktree")];
    for line in read_text(&main).unwrap_or_default().lines() {
        if let Some((key, included)) = line.split_once('=')
            && key.trim() == "path"
        {
            files.push(git_folder.join(included.trim().trim_matches('"')));
        }
    }
    files.push(main);
    let holds_no_settings = |name: &OsStr| name == "objects" || name == "refs";
    let modules = WalkDir::new(git_folder.join("modules")).into_iter();
    for entry in modules
        .filter_entry(|entry| !holds_no_settings(entry.file_name()))
        .flatten()
    {
        if entry.file_name() == "config" {
            files.push(entry.into_path());
        }
    }
    files.retain(|file| file.is_file() && !file.is_symlink());
    files
}

/// What stays hidden, at any depth, in a folder that the user has opened or the project depends on.
pub fn secrets_below(shared: &SharedContext, own: &OwnFolders, folder: &Path) -> FencePaths {
    let mut paths = Vec::new();
    let mut entries = WalkDir::new(folder).min_depth(1).into_iter();
    for _ in 0..SEARCHED_ENTRIES_MAX {
        let entry = match entries.next() {
            Some(Ok(entry)) => entry,
            Some(Err(_)) => continue,
            None => break,
        };
        let path = entry.path();
        let kind = entry.file_type();
        let is_credentials = CREDENTIAL_PATHS.iter().any(|known| path.ends_with(known));
        if !kind.is_symlink() && (is_credentials || (kind.is_file() && is_secret_name(path))) {
            paths.push((path.to_owned(), FenceAccess::Hide));
        }
        if !kind.is_dir() {
            continue;
        }
        let is_git = entry.file_name() == ".git";
        if is_git {
            paths.extend(harmless_git_settings(shared, own, path));
        }
        // Packages ship certificates that they need, and the project and our state have their rules.
        let has_own_rules = path == shared.run.place.origin || path == shared.agent.dirs.state;
        if is_git || is_credentials || has_own_rules || ecosystem::is_installed(path) {
            entries.skip_current_dir();
        }
    }
    paths
}
