//! The run's files as the file tools see them: where a path leads, and how it is named.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::context::Redactor;
use crate::domain::{Digest, Permissions, Place};
use crate::exec::Sight;
use crate::{policy, workspace};

/// A larger file is read as a stream, and cannot be edited.
pub const TEXT_FILE_BYTES_MAX: u64 = 16 << 20;
/// How many files are searched for a name like one that does not exist.
const NEIGHBOURS_SEARCHED_MAX: usize = 20_000;
const NAME_LIKENESS_MIN: f64 = 0.7;

pub struct FileView<'a> {
    pub place: &'a Place,
    pub home: &'a Path,
    pub permissions: &'a Permissions,
    /// The tools whose `deny` and `ask` rules keep a file out of searches.
    pub path_tools: &'a policy::PathTools,
    /// What a command sees outside the workspace. `None` until a call has named such a path.
    pub sight: Option<&'a Sight>,
    /// Files and folders that a search does not enter.
    pub off_limits: Vec<PathBuf>,
    /// The files whose whole content the model knows, by [`FileView::key`].
    pub seen: &'a HashMap<PathBuf, Digest>,
    pub redactor: &'a Redactor,
    /// The most that a result may hold.
    pub output_bytes: usize,
    /// The same for a page of a file.
    pub read_bytes: usize,
    pub sees_images: bool,
}

impl FileView<'_> {
    /// The real path that the model means, with links followed.
    pub fn locate(&self, path: impl AsRef<Path>) -> PathBuf {
        let named = policy::intended(self.place, self.home, path.as_ref());
        match self.sight.and_then(|sight| sight.locate(&named)) {
            Some(located) => located.real,
            // The permission table judges this path, and refuses one that is hidden.
            None => workspace::resolve(&named),
        }
    }

    /// The same, for a path that has to exist.
    pub(super) fn locate_existing(&self, path: &str) -> Result<PathBuf, String> {
        let real = self.locate(path);
        match real.metadata() {
            Ok(_) => Ok(real),
            Err(error) => Err(self.explain(path, &real, &error)),
        }
    }

    /// How the journal names a file: relative to the workspace, if it lies inside.
    pub fn key(&self, real: &Path) -> PathBuf {
        let inside = real.strip_prefix(&self.place.workdir);
        inside.unwrap_or(real).to_owned()
    }

    /// How the model names a file: relative to the working folder, if it lies in the workspace.
    pub fn show(&self, real: &Path) -> String {
        let cwd = self.place.cwd();
        let depth = self.place.subdir.iter().count();
        for (levels_up, folder) in cwd.ancestors().take(depth + 1).enumerate() {
            if let Ok(inside) = real.strip_prefix(folder) {
                return "../".repeat(levels_up) + &inside.to_string_lossy();
            }
        }
        let named = self.sight.and_then(|sight| sight.name_of(real));
        named
            .as_deref()
            .unwrap_or(real)
            .to_string_lossy()
            .into_owned()
    }

    /// Why `path` could not be opened. For one that does not exist, it suggests others.
    pub(super) fn explain(&self, path: &str, real: &Path, error: &io::Error) -> String {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            return format!("{path}: {error}.");
        }
        let similar = self.similar_paths(real);
        if similar.is_empty() {
            return format!("{path} does not exist. Find it with glob or grep.");
        }
        let similar = similar.join(" or ");
        format!("{path} does not exist. Did you mean {similar}?")
    }

    /// Up to three paths with nearly the same file name, the closest first.
    fn similar_paths(&self, missing: &Path) -> Vec<String> {
        let wanted_path = self.show(missing);
        let wanted_name = lower_case_name(missing);
        let entries = workspace::walker(&self.place.workdir).build().flatten();
        let mut scored = Vec::new();
        // The first entry is the workspace itself.
        for entry in entries.take(NEIGHBOURS_SEARCHED_MAX).skip(1) {
            let name = lower_case_name(entry.path());
            let name_likeness = strsim::normalized_damerau_levenshtein(&name, &wanted_name);
            if name_likeness >= NAME_LIKENESS_MIN {
                let path = self.show(entry.path());
                let score = name_likeness + strsim::sorensen_dice(&path, &wanted_path);
                scored.push((score, path));
            }
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        scored.into_iter().take(3).map(|(_, path)| path).collect()
    }
}

fn lower_case_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().to_lowercase()
}
