//! The user's checkout, and its repository if it has one.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use git2::{Oid, Repository};

use crate::domain::{Problem, TreeId};

pub struct Origin {
    pub root: PathBuf,
    pub(super) repository: Option<Repository>,
}

impl Origin {
    /// The repository around `folder`, or else `folder` itself.
    pub fn root_of(folder: &Path) -> PathBuf {
        let is_root =
            |folder: &&Path| folder.join(".git").is_file() || folder.join(".git/HEAD").exists();
        folder
            .ancestors()
            .find(is_root)
            .unwrap_or(folder)
            .to_owned()
    }

    pub fn open(root: &Path) -> Result<Self> {
        if !root.is_dir() {
            let message = format!("the checkout at {} is gone", root.display());
            return Err(Problem::failure(
                message,
                "if it has moved, run this command in its new place",
            ));
        }
        let cannot_open = |error: git2::Error| {
            let message = format!(
                "cannot open the repository at {}: {}",
                root.display(),
                error.message()
            );
            Problem::failure(
                message,
                "if `git status` works there, it uses a feature that libgit2 lacks: \
                 work in a plain clone",
            )
        };
        let repository = if root.join(".git").exists() {
            Some(Repository::open(root).map_err(cannot_open)?)
        } else {
            None
        };
        Ok(Self {
            root: root.to_owned(),
            repository,
        })
    }

    pub fn is_repository(&self) -> bool {
        self.repository.is_some()
    }

    pub fn head(&self) -> Option<String> {
        Some(self.repository.as_ref()?.head().ok()?.target()?.to_string())
    }

    /// The git folder that all of the repository's worktrees share, and this checkout's own.
    pub fn git_folders(&self) -> Vec<PathBuf> {
        let folders = self
            .repository
            .iter()
            .flat_map(|repository| [repository.commondir(), repository.path()]);
        let mut folders: Vec<PathBuf> = folders.flat_map(Path::canonicalize).collect();
        folders.dedup();
        folders
    }

    /// Its object folder, and those that it borrows from.
    pub fn object_folders(&self) -> Vec<PathBuf> {
        let Some(own) = self
            .git_folders()
            .first()
            .map(|folder| folder.join("objects"))
        else {
            return Vec::new();
        };
        let alternates = std::fs::read_to_string(own.join("info/alternates")).unwrap_or_default();
        [own.clone()]
            .into_iter()
            .chain(alternates.lines().map(|line| own.join(line)))
            .collect()
    }

    pub(super) fn oid(&self, text: &str) -> Result<Oid> {
        Ok(Oid::from_str_ext(text, self.format())?)
    }

    pub(super) fn format(&self) -> git2::ObjectFormat {
        self.repository
            .as_ref()
            .map_or(git2::ObjectFormat::Sha1, Repository::object_format)
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        self.repository
            .as_ref()
            .zip(self.oid(commit).ok())
            .is_some_and(|(repository, id)| repository.find_commit(id).is_ok())
    }

    pub fn tree_of(&self, commit: &str) -> Option<TreeId> {
        let commit = self
            .repository
            .as_ref()?
            .find_commit(self.oid(commit).ok()?)
            .ok()?;
        Some(super::objects::tree_id(commit.tree_id()))
    }

    pub fn ignores(&self, path: &Path) -> bool {
        let repository = self.repository.as_ref();
        repository.is_some_and(|repository| repository.is_path_ignored(path).unwrap_or(false))
    }

    /// The git program, for what libgit2 lacks: filters, hooks and signing.
    pub(super) fn git(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command
            .current_dir(&self.root)
            .arg("--literal-pathspecs")
            .args(arguments)
            .stdin(Stdio::null());
        command
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env_remove("GIT_INDEX_FILE");
        command
    }
}

pub(super) fn bytes_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context("cannot run git")?;
    let said = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    ensure!(
        output.status.success(),
        "git failed: {} {}",
        said(&output.stderr),
        said(&output.stdout)
    );
    Ok(output.stdout)
}

pub(super) fn output_of(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&bytes_of(command)?)
        .trim()
        .to_owned())
}

/// For a command's standard input.
pub(super) fn input(content: &[u8]) -> Result<std::fs::File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// Names under which built-in projects keep files that tools would otherwise act on.
const STORED_NAMES: &[(&str, &str)] = &[
    ("_gitignore", ".gitignore"),
    ("_env", ".env"),
    ("Cargo.toml.in", "Cargo.toml"),
];

/// Writes a project's files under their real names. Scripts become executable.
pub fn unpack_files(
    root: &Path,
    files: impl IntoIterator<Item = (PathBuf, Vec<u8>)>,
) -> Result<()> {
    std::fs::create_dir_all(root)?;
    for (path, content) in files {
        let real_name = STORED_NAMES
            .iter()
            .find(|(stored, _)| path.ends_with(stored));
        let path = root.join(real_name.map_or(path.clone(), |(_, name)| path.with_file_name(name)));
        std::fs::create_dir_all(path.parent().unwrap_or(root))?;
        std::fs::write(&path, &content)?;
        if content.starts_with(b"#!") {
            std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        }
    }
    Ok(())
}

/// Also commits the files that the project does not ignore.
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
    Ok(repository
        .commit(Some("HEAD"), &author, &author, "Start", &tree, &[])
        .map(drop)?)
}
