//! Reads an evaluation's tasks, built in or from a folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use include_dir::{Dir, DirEntry, include_dir};
use serde::Deserialize;

use crate::domain::{Phase, Problem, nearest};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/evals/tasks");
/// The hint for a folder that is not laid out as a task.
const LAYOUT: &str = "a task is a folder with task.toml, repo/ and hidden/check.sh, \
                      and for a replay transcript.json";
/// Folders that tools leave behind, and that are no part of a task.
const LITTER: [&str; 4] = [".git", "__pycache__", "target", ".ruff_cache"];

/// Files in memory, each with its relative path.
pub type FileSet = Vec<(PathBuf, Vec<u8>)>;

/// A task's `task.toml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// What the agent is asked to do.
    pub goal: String,
    #[serde(default)]
    pub category: String,
    #[serde(default)]
    pub language: String,
    /// The named sets of tasks that it belongs to.
    #[serde(default)]
    pub slices: Vec<String>,
    pub mode: Option<TaskMode>,
    #[serde(default)]
    pub allow_test_changes: bool,
    /// How a replay of the transcript has to end.
    pub status: Option<Phase>,
    /// Globs for the files that a good solution may change; anything, if not given.
    pub touches: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskMode {
    /// A question: the run may only read.
    Ask,
}

pub struct EvalTask {
    pub name: String,
    pub manifest: Manifest,
    /// The project that the agent works on.
    pub repo: FileSet,
    /// `check.sh` and what it needs. The agent never sees these.
    pub hidden: FileSet,
    /// The model's scripted turns, for a replay.
    pub transcript: Option<Vec<u8>>,
}

impl EvalTask {
    fn from_files(name: String, files: &FileSet) -> Result<Self> {
        let manifest = content(files, "task.toml").unwrap_or_default();
        // Not `text::decode`, which would change the line endings inside the goal.
        let manifest = encoding_rs::UTF_8.decode(&manifest).0.into_owned();
        let manifest = toml::from_str(&manifest)
            .map_err(|error| Problem::usage(format!("{name}/task.toml: {error}"), LAYOUT))?;
        if content(files, "hidden/check.sh").is_none() {
            return Err(Problem::usage(
                format!("{name} has no hidden/check.sh"),
                LAYOUT,
            ));
        }
        Ok(Self {
            name,
            manifest,
            repo: below(files, "repo"),
            hidden: below(files, "hidden"),
            transcript: content(files, "transcript.json"),
        })
    }

    /// The words that select this task.
    fn labels(&self) -> Vec<String> {
        let mut labels = vec![self.name.clone(), self.manifest.category.clone()];
        labels.extend_from_slice(&self.manifest.slices);
        labels
    }
}

/// The tasks in `folder`, or else the built-in ones. `slice` is a slice, a category or a task's
/// name.
pub fn select(folder: Option<&Path>, slice: Option<&str>) -> Result<Vec<EvalTask>> {
    let mut tasks = read_tasks(folder)?;
    if tasks.is_empty() {
        return Err(Problem::usage("there are no tasks in that folder", LAYOUT));
    }
    let slice = match slice {
        None | Some("all") => return Ok(tasks),
        Some(slice) => slice,
    };
    let known: Vec<String> = tasks.iter().flat_map(EvalTask::labels).collect();
    tasks.retain(|task| task.labels().iter().any(|label| label == slice));
    if tasks.is_empty() {
        let hint = match nearest(slice, known.iter().map(String::as_str)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "give a slice, a category or a task's name".to_owned(),
        };
        return Err(Problem::usage(format!("no task is in `{slice}`"), hint));
    }
    Ok(tasks)
}

/// `folder` holds a folder for each task, or is itself one task.
fn read_tasks(folder: Option<&Path>) -> Result<Vec<EvalTask>> {
    let mut files = match folder {
        Some(folder) => read_folder(folder)
            .map_err(|error| Problem::usage(format!("{}: {error}", folder.display()), LAYOUT))?,
        None => files_in(&BUILT_IN),
    };
    if let Some(folder) = folder
        && folder.join("task.toml").exists()
        && let Some(name) = folder.file_name()
    {
        for (path, _) in &mut files {
            *path = Path::new(name).join(&*path);
        }
    }
    let mut by_top_folder: BTreeMap<String, FileSet> = BTreeMap::new();
    for (path, content) in files {
        let mut parts = path.iter();
        let top = parts
            .next()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let rest: PathBuf = parts.collect();
        by_top_folder.entry(top).or_default().push((rest, content));
    }
    let mut tasks = Vec::new();
    for (name, files) in by_top_folder {
        if files.iter().any(|(path, _)| path == Path::new("task.toml")) {
            tasks.push(EvalTask::from_files(name, &files)?);
        }
    }
    Ok(tasks)
}

/// All files of a folder that is compiled into the binary.
pub fn files_in(dir: &Dir) -> FileSet {
    let mut files = Vec::new();
    for entry in dir.entries() {
        match entry {
            DirEntry::Dir(inner) => files.extend(files_in(inner)),
            DirEntry::File(file) if is_litter(file.path()) => {}
            DirEntry::File(file) => files.push((file.path().to_owned(), file.contents().to_vec())),
        }
    }
    files
}

/// All files of a folder on disk.
pub fn read_folder(folder: &Path) -> Result<FileSet> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let relative = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        !is_litter(relative)
    };
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder)
        .into_iter()
        .filter_entry(is_wanted)
    {
        let entry = entry?;
        if entry.file_type().is_file() {
            let relative = entry.path().strip_prefix(folder)?;
            files.push((relative.to_owned(), std::fs::read(entry.path())?));
        }
    }
    Ok(files)
}

fn is_litter(path: &Path) -> bool {
    path.iter()
        .any(|part| LITTER.iter().any(|litter| part == *litter))
}

/// The files under `folder`, with their paths relative to it.
fn below(files: &FileSet, folder: &str) -> FileSet {
    let mut found = Vec::new();
    for (path, content) in files {
        if let Ok(relative) = path.strip_prefix(folder) {
            found.push((relative.to_owned(), content.clone()));
        }
    }
    found
}

fn content(files: &FileSet, path: &str) -> Option<Vec<u8>> {
    let (_, content) = below(files, path).pop()?;
    Some(content)
}
