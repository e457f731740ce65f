//! One folder of a project, as an ecosystem sees it when it looks for checks.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::ci::{self, CiStep};
use super::patterns::fits;
use super::small_file::read_small;

const SEARCH_DEPTH_MAX: usize = 3;
const SEARCH_ENTRIES_MAX: usize = 500;

/// What all folders of a project share while it is searched for checks.
pub struct SearchedProject<'a> {
    pub root: &'a Path,
    /// Where programs are looked for.
    pub search_path: &'a [PathBuf],
    /// The commands of its CI, read when they are first needed.
    pub ci: OnceCell<Vec<CiStep>>,
}

/// Its methods take names of files relative to the folder.
pub struct ProjectFolder<'a> {
    pub project: &'a SearchedProject<'a>,
    /// Relative to the root.
    pub dir: PathBuf,
    /// The files and folders directly in it.
    pub names: BTreeSet<String>,
    /// The files that have been read so far, by name.
    pub texts: RefCell<HashMap<String, Rc<str>>>,
}

impl ProjectFolder<'_> {
    pub fn path(&self) -> PathBuf {
        self.project.root.join(&self.dir)
    }

    pub fn has(&self, name: &str) -> bool {
        match name.split_once('/') {
            Some((top, _)) => self.names.contains(top) && self.path().join(name).exists(),
            None => self.names.contains(name),
        }
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    /// The names directly in the folder that fit the pattern.
    pub fn matching(&self, pattern: &str) -> impl Iterator<Item = &String> {
        self.names.iter().filter(move |name| fits(name, pattern))
    }

    /// Whether this folder or one above it in the project has `name`, as it may a lock file.
    pub fn has_above(&self, name: &str) -> bool {
        let root = self.project.root;
        self.dir
            .ancestors()
            .any(|dir| root.join(dir).join(name).exists())
    }

    /// Whether the program is on the search path.
    pub fn has_program(&self, name: &str) -> bool {
        let mut folders = self.project.search_path.iter();
        folders.any(|folder| folder.join(name).is_file())
    }

    /// Empty if there is no such file.
    pub fn text(&self, name: &str) -> Rc<str> {
        let mut texts = self.texts.borrow_mut();
        let text = texts.entry(name.to_owned()).or_insert_with(|| {
            if self.has(name) {
                read_small(&self.path().join(name)).into()
            } else {
                "".into()
            }
        });
        text.clone()
    }

    pub fn mentions(&self, name: &str, text: &str) -> bool {
        self.text(name).contains(text)
    }

    pub fn has_line(&self, name: &str, start: &str) -> bool {
        self.text(name).lines().any(|line| line.starts_with(start))
    }

    /// Null if the file is missing or not valid.
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.text(name)).unwrap_or_default()
    }

    /// As JSON, in which a missing key gives null. Null if the file is missing or not valid.
    pub fn toml(&self, name: &str) -> serde_json::Value {
        toml::from_str(&self.text(name)).unwrap_or_default()
    }

    /// The files that fit the pattern in a folder below this one. The search is bounded.
    pub fn files_in(&self, folder: &str, pattern: &str) -> Vec<PathBuf> {
        let mut files = Vec::new();
        if !self.has(folder) {
            return files;
        }
        let walk = walkdir::WalkDir::new(self.path().join(folder)).max_depth(SEARCH_DEPTH_MAX);
        for entry in walk.into_iter().flatten().take(SEARCH_ENTRIES_MAX) {
            if fits(&entry.file_name().to_string_lossy(), pattern) {
                files.push(entry.into_path());
            }
        }
        files.sort();
        files
    }

    /// What the project's CI runs in this folder.
    pub fn ci_steps(&self) -> impl Iterator<Item = &CiStep> {
        let project = self.project;
        let steps = project.ci.get_or_init(|| ci::steps(project.root));
        steps.iter().filter(|step| step.dir == self.dir)
    }
}
