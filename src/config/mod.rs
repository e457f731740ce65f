//! Settings: where they come from, which of them a repository may set, and what they add up to.

mod catalog;
mod dirs;
mod documents;
mod file;
mod keys;
mod layers;
mod rules;
mod trust;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use catalog::Probe;
pub use dirs::Dirs;
pub use documents::{Skill, instructions_in, remember, roles, skills, standing_instructions};
pub use file::{File, edit_settings};
pub use keys::{KeySource, delete_key, store_key};
pub use rules::allow_always;
pub use trust::{brings_more_than_settings, is_trusted, trust};

use crate::domain::*;

pub const REPO_SETTINGS: &str = ".codeagent/config.toml";

/// The process's variables, or a test's.
#[derive(Clone, Default)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn of_process() -> Self {
        Self(
            std::env::vars_os()
                .filter_map(|(name, value)| {
                    Some((name.into_string().ok()?, value.into_string().ok()?))
                })
                .collect(),
        )
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }
}

#[derive(Clone)]
pub struct Config {
    pub file: File,
    /// Where each setting that is not a default came from, by its dotted name.
    pub sources: BTreeMap<String, String>,
    /// What the repository asks for and does not get until it is trusted.
    pub withheld: Vec<String>,
    pub trusted: bool,
    pub root: PathBuf,
    variables: Variables,
}

impl Config {
    pub fn load(dirs: &Dirs, root: &Path, variables: &Variables) -> Result<Self> {
        let trusted = is_trusted(dirs, root);
        let layers::Merged {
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
            variables: variables.clone(),
        })
    }

    /// Everything but the models, which take a choice and perhaps a look at a local server.
    pub fn settings(&self) -> Settings {
        let file = &self.file;
        let project_command = |key: &str, command: &String| ProjectCommand {
            command: command.clone(),
            dir: PathBuf::new(),
            trusted: self.trusted
                || self
                    .sources
                    .get(key)
                    .is_none_or(|source| Path::new(source) != self.root.join(REPO_SETTINGS)),
        };
        let format = file.format.iter().map(|command| Hook {
            event: HookPoint::PostEdit,
            command: format!("{command} \"$@\""),
            tools: Vec::new(),
            timeout: None,
        });
        let home = self.variables.get("HOME").unwrap_or("/");
        let absolute = |path: &PathBuf| {
            path.strip_prefix("~")
                .map_or(self.root.join(path), |inner| Path::new(home).join(inner))
        };
        let permissions = &file.permissions;
        let hidden: Vec<_> = file
            .sandbox
            .hidden
            .iter()
            .map(|path| crate::workspace::resolve(&absolute(path)))
            .collect();
        // The file tools run outside the sandbox, so rules have to hide the same from them.
        let inside = hidden.iter().flat_map(|path| path.strip_prefix(&self.root));
        let hiding = inside
            .map(|path| glob::Pattern::escape(&path.to_string_lossy()))
            .flat_map(|path| ["read_file", "write_file"].map(|tool| format!("{tool}({path}/**)")));
        let deny = permissions.deny.iter().cloned().chain(hiding).collect();
        Settings {
            budget: file.budget.clone(),
            limits: file.limits.clone(),
            sandbox: Sandbox {
                writable: file.sandbox.writable.iter().map(absolute).collect(),
                hidden,
                ..file.sandbox.clone()
            },
            permissions: Permissions {
                mode: permissions.mode,
                on_ask: permissions.on_ask,
                allow: permissions.allow.clone(),
                ask: permissions.ask.clone(),
                deny,
                ..Permissions::default()
            },
            verify: Verify {
                checks: file
                    .verify
                    .checks
                    .iter()
                    .map(|command| project_command("verify.checks", command))
                    .collect(),
                setup: file
                    .verify
                    .setup
                    .as_ref()
                    .map(|command| project_command("verify.setup", command)),
                known_failures: file.verify.known_failures.clone(),
                ..Verify::default()
            },
            extensions: Extensions {
                hooks: format.chain(file.hooks.iter().cloned()).collect(),
                mcp_servers: file.mcp.keys().cloned().collect(),
                language_servers: file.lsp.enabled,
                private_hosts: file.web.private_hosts.clone(),
                trusted: self.trusted,
            },
            ..Settings::default()
        }
    }

    /// Every setting with its value and its source. Secrets in a server's definition are left out.
    pub fn explain(&self) -> Result<Vec<(String, toml::Value, &str)>> {
        let flat = layers::flatten(toml::Table::try_from(&self.file)?)
            .into_iter()
            .map(|(path, value)| {
                let hidden = path[0] == "mcp"
                    && path
                        .get(2)
                        .is_some_and(|part| part == "env" || part == "headers");
                let key = path.join(".");
                let source = self.sources.get(&key).map_or("default", String::as_str);
                (key, if hidden { "(hidden)".into() } else { value }, source)
            });
        Ok(flat.collect())
    }
}
