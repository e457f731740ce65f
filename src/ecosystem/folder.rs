//! One folder of a project, as an ecosystem sees it when it looks for checks.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::ci::{self, Step};
use super::files::fits;
use crate::domain::{CheckKind, Standing};

const MANIFEST_BYTES_MAX: u64 = 1 << 20;

pub struct Checkout<'a> {
    pub root: &'a Path,
    /// Where programs are looked for.
    pub search_path: &'a [PathBuf],
    pub ci: OnceCell<Vec<Step>>,
}

pub struct Folder<'a> {
    pub checkout: &'a Checkout<'a>,
    /// Relative to the root.
    pub dir: PathBuf,
    pub names: BTreeSet<String>,
    pub texts: RefCell<HashMap<String, Rc<str>>>,
}

/// A check, before it has a name and a place.
#[derive(Clone, Debug)]
pub struct Found {
    pub kind: CheckKind,
    pub command: String,
    pub script: String,
    pub fallback: Option<String>,
    pub standing: Standing,
    /// The program that it needs and that is not installed, as far as we can tell.
    pub lacks: Option<String>,
    pub members: Members,
}

/// What a check does with the ecosystem's packages below its folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Members {
    Left,
    Covered,
}

impl Found {
    pub fn new(kind: CheckKind, command: impl Into<String>) -> Self {
        Self {
            kind,
            command: command.into(),
            script: String::new(),
            fallback: None,
            standing: Standing::Usual,
            lacks: None,
            members: Members::Left,
        }
    }

    pub fn test(command: impl Into<String>) -> Self {
        Self::new(CheckKind::Test, command)
    }

    pub fn with_members(mut self) -> Self {
        self.members = Members::Covered;
        self
    }

    /// `folders` hold the project's own programs.
    pub fn needing(mut self, program: &str, folder: &Folder, folders: &[&str]) -> Self {
        let is_own = folders
            .iter()
            .any(|own| folder.has_above(&format!("{own}/{program}")));
        if !is_own && !folder.has_program(program) {
            self.lacks = Some(program.to_owned());
        }
        self
    }
}

impl Folder<'_> {
    pub fn path(&self) -> PathBuf {
        self.checkout.root.join(&self.dir)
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

    pub fn matching(&self, pattern: &str) -> impl Iterator<Item = &String> {
        self.names.iter().filter(move |name| fits(name, pattern))
    }

    /// Lock files and environments may lie in any folder up to the root.
    pub fn has_above(&self, name: &str) -> bool {
        let root = self.checkout.root;
        self.dir
            .ancestors()
            .any(|dir| root.join(dir).join(name).exists())
    }

    pub fn has_program(&self, name: &str) -> bool {
        let mut folders = self.checkout.search_path.iter();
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

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.text(name)).unwrap_or_default()
    }

    pub fn toml(&self, name: &str) -> serde_json::Value {
        toml::from_str(&self.text(name)).unwrap_or_default()
    }

    /// The files of this name in a folder below, not too deep and not too many.
    pub fn files_in(&self, folder: &str, pattern: &str) -> Vec<PathBuf> {
        let mut files = Vec::new();
        if !self.has(folder) {
            return files;
        }
        let walk = walkdir::WalkDir::new(self.path().join(folder)).max_depth(3);
        for entry in walk.into_iter().flatten().take(500) {
            if fits(&entry.file_name().to_string_lossy(), pattern) {
                files.push(entry.into_path());
            }
        }
        files.sort();
        files
    }

    /// What the project's CI runs in this folder.
    pub fn ci_steps(&self) -> impl Iterator<Item = &Step> {
        let checkout = self.checkout;
        let steps = checkout.ci.get_or_init(|| ci::steps(checkout.root));
        steps.iter().filter(|step| step.dir == self.dir)
    }
}

/// Empty for what is no small file.
pub fn read_small(path: &Path) -> String {
    match path.metadata() {
        Ok(found) if found.is_file() && found.len() < MANIFEST_BYTES_MAX => {
            crate::text::read_text(path).unwrap_or_default()
        }
        _ => String::new(),
    }
}
