//! Saves the permission rules that a person allows "always" when asked.

use std::path::Path;

use anyhow::Result;
use toml_edit::{Array, table, value};

use super::dirs::Dirs;
use super::reading::edit_settings;

/// The rules hold in every later run of the repository at `root`, and are kept outside it.
pub fn allow_always(dirs: &Dirs, root: &Path, rules: &[String]) -> Result<()> {
    edit_settings(&dirs.project_settings(root), |document| {
        let section = document.entry("permissions").or_insert(table());
        let list = section["allow"].or_insert(value(Array::new()));
        let Some(allowed) = list.as_array_mut() else {
            return;
        };
        let mut new = Vec::new();
        for rule in rules {
            if !allowed
                .iter()
                .any(|known| known.as_str() == Some(rule.as_str()))
            {
                new.push(rule);
            }
        }
        allowed.extend(new);
    })
}
