//! The variables that make a project's tools use a copy of it, not the user's checkout.

use std::path::{Path, PathBuf};

use super::relocate;
use super::user_paths::may_point_at_the_project;
use crate::ecosystem::{self, Inherited, ProjectCopy, VariableList};

/// `root` is the copy of the checkout at `origin`, and `packages` are the folders in it that hold a
/// project. `inherited` looks up the variables that the user has set, and `names` are those of
/// them that commands get.
pub fn project_variables(
    origin: &Path,
    root: &Path,
    packages: &[PathBuf],
    inherited: Inherited,
    names: &[String],
) -> VariableList {
    let mut variables = Vec::new();
    // In a checkout that holds the home folder, variables point to everything of the user's.
    let holds_home = inherited("HOME").is_some_and(|home| Path::new(&home).starts_with(origin));
    for name in names {
        if !holds_home
            && let Some(value) = inherited(name)
            && let Some(moved) = relocate_entries(&value, origin, root)
            && may_point_at_the_project(name, &value)
        {
            variables.push((name.clone(), moved));
        }
    }
    for name in ecosystem::every(|one| one.path_variables).chain(&["PATH"]) {
        if let Some(moved) = inherited(name).and_then(|value| relocate(&value, origin, root)) {
            variables.retain(|(earlier, _)| earlier.as_str() != *name);
            variables.push(((*name).to_owned(), moved));
        }
    }
    let absolute = |package: &PathBuf| root.join(package).components().collect();
    let copy = ProjectCopy {
        origin,
        root,
        packages: &packages.iter().map(absolute).collect::<Vec<PathBuf>>(),
        inherited: &|name| {
            inherited(name).map(|value| relocate(&value, origin, root).unwrap_or(value))
        },
    };
    for ecosystem in ecosystem::ALL {
        variables.extend((ecosystem.copy_variables)(&copy));
    }
    variables
}

/// Moves the entries of a list that lie in `origin`. A value that only holds that text, as a URL
/// may, stays as it is. `None` if nothing moves.
fn relocate_entries(value: &str, origin: &Path, root: &Path) -> Option<String> {
    let from = origin.to_str()?;
    let to = root.to_str()?;
    let mut entries = Vec::new();
    for entry in value.split(':') {
        entries.push(match entry.strip_prefix(from) {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{to}{rest}"),
            _ => entry.to_owned(),
        });
    }
    let moved = entries.join(":");
    if moved == value { None } else { Some(moved) }
}
