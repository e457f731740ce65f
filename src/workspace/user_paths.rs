//! What the user's environment and skills name in their checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::domain::Place;
use crate::exec::is_credential;
use crate::policy::normalize;

/// These say where a shell has been or keeps its scraps, not what a project needs.
const INCIDENTAL_VARIABLES: &[&str] = &["PWD", "OLDPWD", "_", "INIT_CWD", "TMPDIR"];

/// The paths of the user's that bear on what a copy of the checkout gets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UserPaths {
    pub home: PathBuf,
    /// What variables point to, relative to the checkout. It need not exist.
    pub pointed_at: BTreeSet<PathBuf>,
    /// The folders that hold skills which the model is told of, relative to the checkout.
    pub skill_folders: Vec<PathBuf>,
}

impl UserPaths {
    /// Does not look at the disk, and leaves `skill_folders` empty.
    pub fn new(place: &Place, home: &Path, variables: &BTreeMap<String, String>) -> Self {
        let mut found = Self {
            home: home.to_owned(),
            ..Self::default()
        };
        // In a checkout that holds the home folder, variables point to everything of the user's.
        if place.in_place() || home.starts_with(&place.origin) {
            return found;
        }
        for (name, value) in variables {
            if !value.contains(['/', '.']) || !may_point_at_the_project(name, value) {
                continue;
            }
            for entry in value.split(':') {
                // A bare word is more likely a setting than a folder.
                if !entry.contains('/') && !entry.starts_with('.') {
                    continue;
                }
                let path = normalize(&place.origin.join(&place.subdir).join(entry));
                if let Ok(inner) = path.strip_prefix(&place.origin)
                    && !inner.as_os_str().is_empty()
                    && !place.workdir.starts_with(&path)
                {
                    found.pointed_at.insert(inner.to_owned());
                }
            }
        }
        found
    }
}

/// Whether a copy of the project gets what this variable points to.
pub(super) fn may_point_at_the_project(name: &str, value: &str) -> bool {
    !INCIDENTAL_VARIABLES.contains(&name)
        && !name.starts_with("CODEAGENT_")
        && !is_credential(name, value)
}
