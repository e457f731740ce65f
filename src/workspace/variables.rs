//! The variables that make a project's tools use a copy of it, not the user's checkout.

use std::path::{Path, PathBuf};

use super::relocate;
use crate::ecosystem::{self, Inherited, ProjectCopy, VariableList};

/// `root` is the copy of the checkout at `origin`, and `packages` are the folders in it that hold a
/// project. `inherited` looks up the variables that the user has set.
pub fn project_variables(
    origin: &Path,
    root: &Path,
    packages: &[PathBuf],
    inherited: Inherited,
) -> VariableList {
    let mut variables = Vec::new();
    for name in ecosystem::every(|one| one.path_variables).chain(&["PATH"]) {
        if let Some(moved) = inherited(name).and_then(|value| relocate(&value, origin, root)) {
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
