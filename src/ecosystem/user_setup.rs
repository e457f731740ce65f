//! The user's home folder and variables, and the places that they lead to.

use std::path::{Component, Path, PathBuf};

use super::patterns::is_named;

/// Variables that have a value below the home folder even when they are not set.
const BASE_FOLDERS: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

/// Where the user's tools look for their settings.
#[derive(Clone, Copy)]
pub struct UserSetup<'a> {
    pub home: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub variable_names: &'a [String],
}

impl UserSetup<'_> {
    /// The absolute paths that these places stand for. They may not exist.
    ///
    /// A place starts with `/`, `~/` or `$NAME`, and a variable may hold several paths. In `a|b`,
    /// `b` counts only if the variable of `a` is not set. The last name may hold a `*`.
    pub(super) fn paths(&self, places: &[&str]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for place in places {
            for choice in place.split('|') {
                let (start, rest) = choice.split_once('/').unwrap_or((choice, ""));
                let Some(folders) = self.starts(start) else {
                    continue;
                };
                for folder in folders {
                    let path = tidied(&folder.join(rest));
                    if rest.contains('*') {
                        paths.extend(matching(&path));
                    } else {
                        paths.push(path);
                    }
                }
                break;
            }
        }
        paths
    }

    /// `None` for a variable that is not set.
    fn starts(&self, start: &str) -> Option<Vec<PathBuf>> {
        if start == "~" {
            return Some(vec![self.home.to_owned()]);
        }
        let Some(name) = start.strip_prefix('$') else {
            return Some(vec![PathBuf::from("/")]);
        };
        if let Some(value) = (self.variable)(name)
            && !value.is_empty()
        {
            let paths = value.split(':').filter_map(|part| self.absolute(part));
            return Some(paths.collect());
        }
        let (_, usual) = BASE_FOLDERS.iter().find(|(known, _)| *known == name)?;
        Some(vec![self.home.join(usual)])
    }

    /// A path as settings spell it. `None` for a relative one.
    pub(super) fn absolute(&self, text: &str) -> Option<PathBuf> {
        if let Some(rest) = text.strip_prefix("~/") {
            Some(tidied(&self.home.join(rest)))
        } else if text.starts_with('/') {
            Some(tidied(Path::new(text)))
        } else {
            None
        }
    }

    /// The folders that hold much more than one tool's files.
    pub(super) fn crowded_folders(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.home.to_owned()];
        for (name, usual) in BASE_FOLDERS {
            folders.push(self.home.join(usual));
            folders.extend((self.variable)(name).and_then(|value| self.absolute(&value)));
        }
        folders
    }

    /// The text with each `${NAME}`, `${NAME?}` and `${NAME:-default}` replaced by its value.
    pub(super) fn expanded(&self, text: &str) -> String {
        let mut result = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inner, after)) = after.split_once('}')
        {
            let (name, default) = inner.split_once('-').unwrap_or((inner, ""));
            let value = (self.variable)(name.trim_end_matches([':', '?']));
            result.push_str(before);
            result.push_str(value.as_deref().unwrap_or(default));
            rest = after;
        }
        result.push_str(rest);
        result
    }
}

/// The path without `..` and a final slash.
pub fn tidied(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            result.pop();
        } else {
            result.push(part);
        }
    }
    result
}

/// The files that fit the path's last name, in order.
fn matching(path: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    if let Some(pattern) = path.file_name().and_then(|name| name.to_str())
        && let Some(folder) = path.parent()
        && let Ok(entries) = folder.read_dir()
    {
        for entry in entries.flatten() {
            if is_named(&entry.path(), &[pattern]) {
                found.push(entry.path());
            }
        }
    }
    found.sort();
    found
}
