//! Rules that a person saves from a prompt.

use std::path::Path;

use anyhow::Result;
use toml_edit::{Array, table, value};

use super::{Dirs, edit_settings};

/// They hold in every later run of this repository, and are kept outside it.
pub fn allow_always(dirs: &Dirs, root: &Path, rules: &[String]) -> Result<()> {
    edit_settings(&dirs.project_settings(root), |document| {
        let section = document.entry("permissions").or_insert(table());
        if let Some(allowed) = section["allow"]
            .or_insert(value(Array::new()))
            .as_array_mut()
        {
            let new: Vec<_> = rules
                .iter()
                .filter(|rule| allowed.iter().all(|known| known.as_str() != Some(rule)))
                .collect();
            allowed.extend(new);
        }
    })
}
