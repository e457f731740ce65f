//! Settings: where they come from, which of them a repository may set, and what they add up to.
//!
//! [`Config`] is the result. Each setting is declared in `file.rs`, and `layers.rs` merges the
//! sources.

mod catalog;
mod dirs;
mod documents;
mod entries;
mod file;
mod front_matter;
mod instructions;
mod keys;
mod layers;
mod mcp_json;
mod memory;
mod reading;
mod rules;
mod setting;
mod trust;
mod variables;

#[cfg(test)]
mod docs_tests;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use dirs::{Dirs, REPO_SETTINGS};
pub use documents::{AGENT_FOLDERS, Skill, roles, skills};
pub use entries::LocalServerKind;
pub use file::SettingsFile;
pub use instructions::{instructions_in, standing_instructions};
pub use keys::{KeySource, delete_key, store_key};
pub use memory::remember;
pub use reading::edit_settings;
pub use rules::allow_always;
pub use trust::{brings_more_than_settings, is_trusted, trust};
pub use variables::Variables;

use crate::domain::*;
use crate::workspace::resolve;

/// The settings in effect for one repository. `catalog.rs` and `keys.rs` hold more of its methods.
#[derive(Clone)]
pub struct Config {
    /// All sources merged, with defaults for the rest.
    pub file: SettingsFile,
    /// Where each setting that is not a default came from, by its dotted name.
    pub sources: BTreeMap<String, String>,
    /// What the repository asks for and does not get until it is trusted.
    pub withheld: Vec<String>,
    /// Whether the user trusts the repository.
    pub trusted: bool,
    /// The root of the repository.
    pub root: PathBuf,
    /// Changes with the repository's settings file, and with trust in it.
    stamp: Digest,
    variables: Variables,
}

impl Config {
    /// Reads and merges the settings for the repository at `root`.
    pub fn load(dirs: &Dirs, root: &Path, variables: &Variables) -> Result<Self> {
        let trusted = is_trusted(dirs, root);
        let repository_file = reading::read_or_empty(&root.join(REPO_SETTINGS));
        let layers::MergedSettings {
            file,
            sources,
            withheld,
        } = layers::merge(dirs, root, trusted, variables)?;
        Ok(Self {
            file,
            sources,
            withheld,
            trusted,
            root: root.to_owned(),
            stamp: Digest::of(format!("{trusted} {repository_file}")),
            variables: variables.clone(),
        })
    }

    /// The settings that a new run starts with, without its models: the engine chooses those.
    pub fn settings(&self) -> Settings {
        let file = &self.file;
        let readable = file.sandbox.readable.iter();
        let writable = file.sandbox.writable.iter();
        let hidden = file.sandbox.hidden.iter();
        let sandbox = Sandbox {
            readable: readable.map(|path| self.absolute(path)).collect(),
            writable: writable.map(|path| self.absolute(path)).collect(),
            hidden: hidden.map(|path| resolve(&self.absolute(path))).collect(),
            ..file.sandbox.clone()
        };
        Settings {
            budget: file.budget.clone(),
            limits: file.limits.clone(),
            permissions: self.permissions(&sandbox.hidden),
            sandbox,
            network: Network {
                allow: file.network.allow.clone(),
                approved: Vec::new(),
            },
            verify: self.verify(),
            extensions: Extensions {
                hooks: self.hooks(),
                mcp_servers: file.mcp.keys().cloned().collect(),
                language_servers: file.lsp.enabled,
                private_hosts: file.web.private_hosts.clone(),
                trusted: self.trusted,
            },
            rights_stamp: Some(self.stamp.clone()),
            ..Settings::default()
        }
    }

    /// The part of the settings that a run takes up afresh when it is resumed.
    pub fn rights(&self) -> Rights {
        let settings = self.settings();
        Rights {
            allow: settings.permissions.allow,
            ask: settings.permissions.ask,
            deny: settings.permissions.deny,
            hosts: settings.network.allow,
            readable: settings.sandbox.readable,
            writable: settings.sandbox.writable,
            hidden: settings.sandbox.hidden,
            trusted: self.trusted,
            stamp: settings.rights_stamp,
        }
    }

    /// A path in a setting starts at the home folder with `~`, or else at the repository's root.
    fn absolute(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(inside) => Path::new(self.variables.get("HOME").unwrap_or("/")).join(inside),
            Err(_) => self.root.join(path),
        }
    }

    /// The file tools run outside the sandbox, so rules have to keep what is `hidden` from them.
    fn permissions(&self, hidden: &[PathBuf]) -> Permissions {
        let section = &self.file.permissions;
        let mut deny = section.deny.clone();
        for path in hidden {
            if let Ok(inside) = path.strip_prefix(&self.root) {
                let pattern = glob::Pattern::escape(&inside.to_string_lossy());
                deny.push(format!("read_file({pattern}/**)"));
                deny.push(format!("write_file({pattern}/**)"));
            }
        }
        Permissions {
            mode: section.mode,
            on_ask: section.on_ask,
            allow: section.allow.clone(),
            ask: section.ask.clone(),
            deny,
            ..Permissions::default()
        }
    }

    fn verify(&self) -> Verify {
        let section = &self.file.verify;
        let mut verify = Verify {
            known_failures: section.known_failures.clone(),
            ..Verify::default()
        };
        for command in &section.checks {
            verify
                .checks
                .push(self.project_command("verify.checks", command));
        }
        if let Some(command) = &section.setup {
            verify.setup = Some(self.project_command("verify.setup", command));
        }
        verify
    }

    /// `key` is the setting that holds the command.
    fn project_command(&self, key: &str, command: &str) -> ProjectCommand {
        let repository_file = self.root.join(REPO_SETTINGS);
        let source = self.sources.get(key);
        let is_the_repositorys = source.is_some_and(|source| Path::new(source) == repository_file);
        ProjectCommand {
            command: command.to_owned(),
            dir: PathBuf::new(),
            trusted: self.trusted || !is_the_repositorys,
        }
    }

    /// The formatter is a hook that runs before the others.
    fn hooks(&self) -> Vec<Hook> {
        let mut hooks = Vec::new();
        if let Some(formatter) = &self.file.format {
            hooks.push(Hook {
                event: HookPoint::PostEdit,
                command: format!("{formatter} \"$@\""),
                tools: Vec::new(),
                timeout: None,
            });
        }
        hooks.extend_from_slice(&self.file.hooks);
        hooks
    }

    /// The key, value and source of every setting. Values that may be secret are hidden.
    pub fn explain(&self) -> Result<Vec<(String, toml::Value, &str)>> {
        let mut rows = Vec::new();
        for assignment in layers::flatten(toml::Table::try_from(&self.file)?) {
            let key = assignment.key();
            let source = match self.sources.get(&key) {
                Some(source) => source.as_str(),
                None => "default",
            };
            let value = if SettingsFile::setting(&assignment.path).is_secret {
                toml::Value::from("(hidden)")
            } else {
                assignment.value
            };
            rows.push((key, value, source));
        }
        Ok(rows)
    }
}
