//! Merges the sources of settings, weakest first. It handles each key as its declaration in
//! `file.rs` says.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use toml::{Table, Value};

use super::dirs::{Dirs, REPO_MCP_SERVERS, REPO_SETTINGS};
use super::file::SettingsFile;
use super::mcp_json::read_mcp_json;
use super::reading::read_settings;
use super::setting::{Merge, Untrusted};
use super::variables::Variables;

const MODEL_VARIABLE: &str = "CODEAGENT_MODEL";

/// What all sources add up to. The fields are those of `Config`.
pub struct MergedSettings {
    pub file: SettingsFile,
    pub sources: BTreeMap<String, String>,
    pub withheld: Vec<String>,
}

/// One `a.b.c = value` of a source.
pub struct Assignment {
    /// The parts of the key. Never empty.
    pub path: Vec<String>,
    pub value: Value,
}

impl Assignment {
    pub fn key(&self) -> String {
        self.path.join(".")
    }

    /// The first two parts of the key, so that a whole server or provider is named only once.
    fn short_key(&self) -> String {
        self.path[..self.path.len().min(2)].join(".")
    }
}

/// Every value in the table and in the tables inside it.
pub fn flatten(table: Table) -> Vec<Assignment> {
    let mut assignments = Vec::new();
    for (key, value) in table {
        match value {
            Value::Table(inner) => {
                for mut assignment in flatten(inner) {
                    assignment.path.insert(0, key.clone());
                    assignments.push(assignment);
                }
            }
            value => assignments.push(Assignment {
                path: vec![key],
                value,
            }),
        }
    }
    assignments
}

/// `trusted` says whether the repository at `root` is.
pub fn merge(
    dirs: &Dirs,
    root: &Path,
    trusted: bool,
    variables: &Variables,
) -> Result<MergedSettings> {
    let mut layers = Layers::default();
    let mut withheld = Vec::new();

    let user_settings = dirs.settings();
    layers.add_file(&user_settings)?;

    let servers = root.join(REPO_MCP_SERVERS);
    if trusted {
        layers.add(
            flatten(read_mcp_json(&servers)?),
            &servers.display().to_string(),
        );
    } else if servers.exists() {
        withheld.push(REPO_MCP_SERVERS.to_owned());
    }

    let repo_settings = root.join(REPO_SETTINGS);
    // In a home folder, the repository's file may be the user's own, which is added already.
    if repo_settings != user_settings {
        let mut allowed = Vec::new();
        for assignment in flatten(read_settings(&repo_settings)?) {
            if trusted || layers.allows_without_trust(&assignment)? {
                allowed.push(assignment);
            } else {
                withheld.push(assignment.short_key());
            }
        }
        withheld.dedup();
        layers.add(allowed, &repo_settings.display().to_string());
    }

    layers.add_file(&dirs.project_settings(root))?;

    if let Some(model) = variables.get(MODEL_VARIABLE) {
        let assignment = Assignment {
            path: vec!["model".into()],
            value: model.into(),
        };
        layers.add(vec![assignment], MODEL_VARIABLE);
    }
    Ok(MergedSettings {
        file: layers.file()?,
        sources: layers.sources,
        withheld,
    })
}

/// The sources that have been added so far.
#[derive(Default)]
struct Layers {
    table: Table,
    /// Where each value came from, by its dotted key.
    sources: BTreeMap<String, String>,
}

impl Layers {
    fn add_file(&mut self, path: &Path) -> Result<()> {
        self.add(flatten(read_settings(path)?), &path.display().to_string());
        Ok(())
    }

    fn add(&mut self, assignments: Vec<Assignment>, source: &str) {
        for assignment in &assignments {
            self.remove_replaced_entry(&assignment.path);
        }
        for assignment in assignments {
            self.assign(assignment, source);
        }
    }

    /// Removes the entry that `path` leads into, if its table's entries are replaced whole.
    fn remove_replaced_entry(&mut self, path: &[String]) {
        if let [table, entry, ..] = path
            && SettingsFile::setting(&path[..1]).merge == Merge::ReplaceWholeEntries
            && let Some(Value::Table(entries)) = self.table.get_mut(table.as_str())
        {
            entries.retain(|name, _| name != entry.as_str());
        }
    }

    fn assign(&mut self, assignment: Assignment, source: &str) {
        let key = assignment.key();
        let appends = SettingsFile::setting(&assignment.path).merge == Merge::Append;
        let slot = slot_at(&mut self.table, &assignment.path);
        match (slot, assignment.value) {
            (Value::Array(items), Value::Array(more)) if appends => {
                items.extend(more);
                if let Some(earlier) = self.sources.get_mut(&key) {
                    *earlier = format!("{earlier} and {source}");
                }
            }
            (slot, value) => {
                *slot = value;
                self.sources.insert(key, source.to_owned());
            }
        }
    }

    /// The settings so far, with defaults for the rest.
    fn file(&self) -> Result<SettingsFile> {
        Ok(self.table.clone().try_into()?)
    }

    /// Whether a repository that is not trusted may set this, over the settings so far.
    fn allows_without_trust(&self, assignment: &Assignment) -> Result<bool> {
        match SettingsFile::setting(&assignment.path).untrusted {
            Untrusted::Never => Ok(false),
            Untrusted::Always => Ok(true),
            Untrusted::IfUnset => Ok(!self.sources.contains_key(&assignment.key())),
            Untrusted::IfStricter(is_stricter) => {
                let in_effect = flatten(Table::try_from(self.file()?)?);
                let current = in_effect.iter().find(|other| other.path == assignment.path);
                Ok(is_stricter(
                    &assignment.value,
                    current.map(|current| &current.value),
                ))
            }
        }
    }
}

/// The place of the value at `path`. Tables on the way are made as needed.
fn slot_at<'a>(table: &'a mut Table, path: &[String]) -> &'a mut Value {
    let mut slot = table.entry(&path[0]).or_insert(Table::new().into());
    for part in &path[1..] {
        if !slot.is_table() {
            *slot = Table::new().into();
        }
        let inner = slot.as_table_mut().expect("it was just made a table");
        slot = inner.entry(part).or_insert(Table::new().into());
    }
    slot
}
