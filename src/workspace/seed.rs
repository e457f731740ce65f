//! Gives a copy of a project the ignored files that it needs to build: dependencies, warm build
//! output, and whatever `.worktreeinclude` names.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::gitignore::GitignoreBuilder;
use walkdir::WalkDir;

use super::disk::{in_parallel, read_text};

const DEPENDENCY_NAMES: &[&str] = &[
    "node_modules",
    "vendor",
    ".yarn",
    ".pnp.cjs",
    ".pnp.loader.mjs",
    "Cargo.lock",
    "package-lock.json",
    "uv.lock",
    "poetry.lock",
    ".python-version",
    // Written by an editable install, and imported by the package.
    "_version.py",
];
const DEPENDENCY_EXTENSIONS: &[&str] = &["egg-info", "so", "pyd", "node"];
/// Files that hold the absolute path of the project or of its environment.
const PATH_HOLDERS: &[&str] = &[
    ".pth",
    ".egg-link",
    "_finder.py",
    "pyvenv.cfg",
    "direct_url.json",
    ".modules.yaml",
    ".pnpm-workspace-state-v1.json",
];
const SCRIPT_BYTES_MAX: u64 = 1 << 20;
/// Beyond this, a cold build is likely to be quicker than the copy.
const BUILD_OUTPUT_BYTES_MAX: u64 = 8 << 30;

fn is_cargo_target(folder: &Path) -> bool {
    folder.with_file_name("Cargo.toml").exists()
        && (folder.ends_with("target")
            || folder.join("CACHEDIR.TAG").exists() && folder.join(".rustc_info.json").exists())
}

pub fn is_dependency(root: &Path, path: &Path) -> bool {
    let absolute = root.join(path);
    DEPENDENCY_NAMES.iter().any(|name| path.ends_with(name))
        || path.extension().is_some_and(|extension| {
            DEPENDENCY_EXTENSIONS
                .iter()
                .any(|known| extension == *known)
        })
        || absolute.join("pyvenv.cfg").exists()
        || is_cargo_target(&absolute)
}

/// Whether it lies in something that is a dependency by its name alone.
pub fn has_dependency_name(path: &Path) -> bool {
    path.iter()
        .any(|part| DEPENDENCY_NAMES.iter().any(|name| part == *name))
}

/// A folder that a package manager or a build fills, and that no one edits by hand.
pub fn is_installed(root: &Path, path: &Path) -> bool {
    path.ends_with("node_modules") || is_cargo_target(&root.join(path))
}

/// Which of the ignored paths, or of the files below them, a worktree gets.
#[expect(clippy::disallowed_methods)]
pub fn wanted<'a>(root: &Path, ignored: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let patterns = read_text(&root.join(".worktreeinclude")).unwrap_or_default();
    let mut builder = GitignoreBuilder::new(root);
    patterns
        .lines()
        .for_each(|line| _ = builder.add_line(None, line.trim()));
    let include = builder
        .build()
        .unwrap_or_else(|_| ignore::gitignore::Gitignore::empty());
    let included =
        |path: &Path| include.matched_path_or_any_parents(path, root.join(path).is_dir());
    let mut wanted = Vec::new();
    for path in ignored {
        if included(path).is_ignore() || is_dependency(root, path) && !included(path).is_whitelist()
        {
            wanted.push(path.clone());
        } else if patterns.lines().any(|line| {
            Path::new(line.trim().trim_start_matches('/')).starts_with(path) || line.contains("**")
        }) {
            let files = WalkDir::new(root.join(path))
                .into_iter()
                .flatten()
                .filter(|entry| !entry.file_type().is_dir());
            let files =
                files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
            wanted.extend(files.filter(|file| included(file).is_ignore()));
        }
    }
    wanted
}

#[expect(clippy::disallowed_methods)]
pub fn copy<'a>(
    from: &Path,
    to: &Path,
    paths: impl Iterator<Item = &'a PathBuf>,
    notes: &mut Vec<String>,
) -> Result<()> {
    for path in paths {
        let source = from.join(path);
        let is_target = is_cargo_target(&source);
        // Cargo's incremental state is large and belongs to the project's own crates, which are rebuilt.
        let entries = WalkDir::new(&source)
            .into_iter()
            .filter_entry(|entry| !(is_target && entry.file_name() == "incremental"));
        let (folders, files): (Vec<_>, Vec<_>) = entries
            .flatten()
            .partition(|entry| entry.file_type().is_dir() || entry.depth() == 0 && source.is_dir());
        if is_target
            && files
                .iter()
                .flat_map(|file| file.metadata())
                .map(|m| m.len())
                .sum::<u64>()
                > BUILD_OUTPUT_BYTES_MAX
        {
            notes.push(format!(
                "{} is over {} GB, so the first build starts cold.",
                path.display(),
                BUILD_OUTPUT_BYTES_MAX >> 30
            ));
            continue;
        }
        let moved = |path: &Path| to.join(path.strip_prefix(from).unwrap_or(path));
        fs::create_dir_all(moved(&source).parent().unwrap_or(to))?;
        folders
            .iter()
            .try_for_each(|folder| fs::create_dir_all(moved(folder.path())))?;
        let copied = in_parallel(&files, |file| {
            match copy_file(file, &moved(file.path()), from, to) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists
                    ) =>
                {
                    Ok(())
                }
                other => other,
            }
        });
        copied
            .into_iter()
            .collect::<io::Result<()>>()
            .with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

fn copy_file(file: &walkdir::DirEntry, target: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let source = file.path();
    if file.file_type().is_symlink() {
        let link = source.read_link()?;
        return symlink(
            link.strip_prefix(from)
                .map_or(link.clone(), |inner| to.join(inner)),
            target,
        );
    }
    if !file.file_type().is_file() {
        return Ok(());
    }
    fs::copy(source, target)?;
    let (metadata, name) = (source.metadata()?, file.file_name().to_string_lossy());
    let is_script = source
        .parent()
        .is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"));
    let holds_paths = is_script
        || name.starts_with("_editable")
        || PATH_HOLDERS.iter().any(|ending| name.ends_with(ending));
    if holds_paths
        && metadata.len() <= SCRIPT_BYTES_MAX
        && let Some(text) = fs::read_to_string(source)
            .ok()
            .and_then(|text| relocate(&text, from, to))
    {
        fs::remove_file(target)?;
        fs::write(target, text)?;
        return fs::set_permissions(target, metadata.permissions());
    }
    // Build tools compare these dates.
    File::open(target)?.set_modified(metadata.modified()?)
}

/// `text` with the folder `from` replaced by `to`, if it names it.
pub fn relocate(text: &str, from: &Path, to: &Path) -> Option<String> {
    let from = std::str::from_utf8(from.as_os_str().as_bytes()).ok()?;
    let continues_name =
        |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
    let (mut result, mut done) = (String::new(), 0);
    for (at, _) in text
        .match_indices(from)
        .filter(|(at, _)| !continues_name(&text[at + from.len()..]))
    {
        result.push_str(&text[done..at]);
        result.push_str(to.to_str()?);
        done = at + from.len();
    }
    (done > 0).then(|| result + &text[done..])
}
