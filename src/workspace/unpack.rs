//! Writes out a project that is compiled into the program: the demo, or a task of the evaluation.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::Repository;

/// Names under which built-in projects keep files that tools would otherwise act on.
const STORED_NAMES: &[(&str, &str)] = &[
    ("_gitignore", ".gitignore"),
    ("_env", ".env"),
    ("Cargo.toml.in", "Cargo.toml"),
];

fn real_path(path: PathBuf) -> PathBuf {
    for (stored_name, real_name) in STORED_NAMES {
        if path.ends_with(stored_name) {
            return path.with_file_name(real_name);
        }
    }
    path
}

/// Writes a project's files under their real names. Scripts become executable.
pub fn unpack_files(
    root: &Path,
    files: impl IntoIterator<Item = (PathBuf, Vec<u8>)>,
) -> Result<()> {
    fs::create_dir_all(root)?;
    for (path, content) in files {
        let path = root.join(real_path(path));
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::write(&path, &content)?;
        if content.starts_with(b"#!") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

/// Writes the files into a new repository, and commits those that the project does not ignore.
pub fn unpack_repository(
    root: &Path,
    files: impl IntoIterator<Item = (PathBuf, Vec<u8>)>,
) -> Result<()> {
    unpack_files(root, files)?;
    let repository = Repository::init_opts(
        root,
        git2::RepositoryInitOptions::new()
            .external_template(false)
            .initial_head("main")?,
    )?;
    let mut index = repository.index()?;
    index.add_all(["*"], git2::IndexAddOption::DEFAULT, None)?;
    index.write()?;
    let tree = repository.find_tree(index.write_tree()?)?;
    let author = git2::Signature::now("codeagent", "codeagent@localhost")?;
    repository.commit(Some("HEAD"), &author, &author, "Start", &tree, &[])?;
    Ok(())
}
