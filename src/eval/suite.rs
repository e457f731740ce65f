//! Tasks, built in or from a folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use include_dir::{Dir, DirEntry, include_dir};
use serde::Deserialize;

use crate::domain::{Phase, Problem, nearest};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/evals/tasks");
const LAYOUT: &str = "a task is a folder with task.toml, repo/ and hidden/check.sh, and for a replay transcript.json";

pub type Files = Vec<(PathBuf, Vec<u8>)>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub goal: String,
    #[serde(default)]
    pub category: String,
    #[serde(default)]
    pub language: String,
    #[serde(default)]
    pub slices: Vec<String>,
    pub mode: Option<TaskMode>,
    #[serde(default)]
    pub allow_test_changes: bool,
    /// The outcome of the transcript.
    pub status: Option<Phase>,
    /// What a good solution may change; anything, if not given.
    pub touches: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskMode {
    Ask,
}

pub struct Task {
    pub name: String,
    pub manifest: Manifest,
    pub repo: Files,
    pub hidden: Files,
    pub transcript: Option<Vec<u8>>,
}

pub fn files_in(dir: &Dir) -> Files {
    let files = |entry: &DirEntry| match entry {
        DirEntry::Dir(inner) => files_in(inner),
        DirEntry::File(file) => vec![(file.path().to_owned(), file.contents().to_vec())],
    };
    dir.entries()
        .iter()
        .flat_map(files)
        .filter(|(path, _)| !is_litter(path))
        .collect()
}

fn is_litter(path: &Path) -> bool {
    path.iter().any(|part| {
        [".git", "__pycache__", "target", ".ruff_cache"]
            .iter()
            .any(|litter| part == *litter)
    })
}

pub fn read_folder(folder: &Path) -> Result<Files> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder)
        .into_iter()
        .filter_entry(|entry| !is_litter(entry.path().strip_prefix(folder).unwrap_or(entry.path())))
    {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push((
                entry.path().strip_prefix(folder)?.to_owned(),
                std::fs::read(entry.path())?,
            ));
        }
    }
    Ok(files)
}

/// `slice` is a slice, a category or a task's name.
pub fn select(folder: Option<&Path>, slice: Option<&str>) -> Result<Vec<Task>> {
    let files = match folder {
        Some(folder) => read_folder(folder)
            .map_err(|error| Problem::usage(format!("{}: {error}", folder.display()), LAYOUT))?,
        None => files_in(&BUILT_IN),
    };
    let own_name = folder
        .filter(|folder| folder.join("task.toml").exists())
        .and_then(Path::file_name);
    let mut grouped: BTreeMap<String, Files> = BTreeMap::new();
    for (path, content) in files {
        let path = own_name.map_or(path.clone(), |name| Path::new(name).join(path));
        let mut parts = path.iter();
        let name = parts
            .next()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        grouped
            .entry(name)
            .or_default()
            .push((parts.collect(), content));
    }
    grouped.retain(|_, files| files.iter().any(|(path, _)| path == Path::new("task.toml")));
    let tasks = grouped
        .into_iter()
        .map(|(name, files)| task(name, &files))
        .collect::<Result<Vec<_>>>()?;
    let labels = |task: &Task| {
        [task.name.clone(), task.manifest.category.clone()]
            .into_iter()
            .chain(task.manifest.slices.clone())
    };
    let known: Vec<String> = tasks.iter().flat_map(labels).collect();
    let chosen: Vec<_> = tasks
        .into_iter()
        .filter(|task| {
            slice.is_none_or(|slice| slice == "all" || labels(task).any(|label| label == slice))
        })
        .collect();
    let unmatched = if known.is_empty() { None } else { slice };
    match (chosen.is_empty(), unmatched) {
        (false, _) => Ok(chosen),
        (true, None) => Err(Problem::usage("there are no tasks in that folder", LAYOUT)),
        (true, Some(slice)) => {
            let hint = nearest(slice, known.iter().map(String::as_str)).map_or(
                "give a slice, a category or a task's name".into(),
                |meant| format!("did you mean `{meant}`?"),
            );
            Err(Problem::usage(format!("no task is in `{slice}`"), hint))
        }
    }
}

fn task(name: String, files: &Files) -> Result<Task> {
    let below = |folder: &str| {
        files
            .iter()
            .filter_map(|(path, content)| {
                Some((path.strip_prefix(folder).ok()?.to_owned(), content.clone()))
            })
            .collect::<Files>()
    };
    let file = |name: &str| below(name).pop().map(|(_, content)| content);
    let text = encoding_rs::UTF_8
        .decode(&file("task.toml").unwrap_or_default())
        .0
        .into_owned();
    let manifest = toml::from_str(&text)
        .map_err(|error| Problem::usage(format!("{name}/task.toml: {error}"), LAYOUT))?;
    file("hidden/check.sh")
        .ok_or_else(|| Problem::usage(format!("{name} has no hidden/check.sh"), LAYOUT))?;
    Ok(Task {
        name,
        manifest,
        repo: below("repo"),
        hidden: below("hidden"),
        transcript: file("transcript.json"),
    })
}
