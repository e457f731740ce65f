//! Merges the sources of settings, weakest first.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use toml::{Table, Value};

use super::file::{self, File};
use super::{Dirs, REPO_SETTINGS, Variables};
use crate::domain::{McpServer, Problem};

/// Each source adds to these lists; it replaces any other value.
const ADDITIVE: &[&str] = &[
    "permissions.allow",
    "permissions.ask",
    "permissions.deny",
    "hooks",
    "sandbox.writable",
    "sandbox.hidden",
    "sandbox.ports",
    "sandbox.pass_env",
    "web.private_hosts",
];

pub struct Merged {
    pub file: File,
    pub sources: BTreeMap<String, String>,
    pub withheld: Vec<String>,
}

type Flat = Vec<(Vec<String>, Value)>;

pub fn flatten(table: Table) -> Flat {
    let flat = table.into_iter().flat_map(|(key, value)| match value {
        Value::Table(inner) => flatten(inner)
            .into_iter()
            .map(|(path, value)| ([vec![key.clone()], path].concat(), value))
            .collect(),
        value => vec![(vec![key], value)],
    });
    flat.collect()
}

#[derive(Default)]
struct Layers {
    table: Table,
    sources: BTreeMap<String, String>,
}

impl Layers {
    fn add(&mut self, flat: Flat, source: &str) {
        // A server must not inherit the headers or variables of another by the same name.
        if let Some(Value::Table(servers)) = self.table.get_mut("mcp") {
            servers.retain(|name, _| {
                !flat.iter().any(|(path, _)| match &path[..] {
                    [mcp, server, ..] => mcp == "mcp" && server == name,
                    _ => false,
                })
            });
        }
        for (path, value) in flat {
            let key = path.join(".");
            let mut slot = self.table.entry(&path[0]).or_insert(Table::new().into());
            for part in &path[1..] {
                if !slot.is_table() {
                    *slot = Table::new().into();
                }
                let table = slot.as_table_mut().expect("it was just made a table");
                slot = table.entry(part).or_insert(Table::new().into());
            }
            match (slot, value) {
                (Value::Array(items), Value::Array(more)) if ADDITIVE.contains(&key.as_str()) => {
                    items.extend(more);
                    self.sources
                        .entry(key)
                        .and_modify(|earlier| *earlier = format!("{earlier} and {source}"));
                }
                (slot, value) => {
                    *slot = value;
                    self.sources.insert(key, source.to_owned());
                }
            }
        }
    }

    fn file(&self) -> Result<File> {
        Ok(self.table.clone().try_into()?)
    }

    /// Whether a repository that is not trusted may set this.
    fn only_tightens(&self, path: &[String], value: &Value) -> Result<bool> {
        let key = path.join(".");
        match key.as_str() {
            "permissions.ask" | "permissions.deny" => return Ok(true),
            // Checks and set-up are judged and sandboxed like any command. The user's own stand.
            "verify.checks"
            | "verify.setup"
            | "verify.known_failures"
            | "limits.check_timeout"
            | "limits.command_timeout" => return Ok(!self.sources.contains_key(&key)),
            "permissions.mode" | "lsp.enabled" => {}
            _ if path[0] == "budget" => {}
            _ => return Ok(false),
        }
        let mut with = Self {
            table: self.table.clone(),
            sources: BTreeMap::new(),
        };
        with.add(vec![(path.to_vec(), value.clone())], "");
        let before = self.file()?;
        let after = with.file()?;
        let lower = |after: Option<u64>, before: Option<u64>| {
            after.unwrap_or(u64::MAX) <= before.unwrap_or(u64::MAX)
        };
        Ok(match key.as_str() {
            "permissions.mode" => after.permissions.mode <= before.permissions.mode,
            "budget.steps" => after.budget.steps <= before.budget.steps,
            "budget.cost" => after.budget.cost <= before.budget.cost,
            "budget.time" => after.budget.time <= before.budget.time,
            "budget.tokens" => lower(after.budget.tokens, before.budget.tokens),
            "budget.tool_calls" => lower(
                after.budget.tool_calls.map(Into::into),
                before.budget.tool_calls.map(Into::into),
            ),
            "lsp.enabled" => !after.lsp.enabled,
            _ => false,
        })
    }
}

pub fn merge(dirs: &Dirs, root: &Path, trusted: bool, variables: &Variables) -> Result<Merged> {
    let mut layers = Layers::default();
    let mut withheld = Vec::new();
    layers.add(
        flatten(file::read(&dirs.settings())?),
        &dirs.settings().display().to_string(),
    );
    let servers = root.join(".mcp.json");
    let settings = root.join(REPO_SETTINGS);
    if trusted {
        layers.add(mcp_json(&servers)?, &servers.display().to_string());
    } else if servers.exists() {
        withheld.push(".mcp.json".to_owned());
    }
    let mut allowed = Vec::new();
    // In a home folder, the repository's file may be the user's own.
    for (path, value) in flatten(if settings == dirs.settings() {
        Table::new()
    } else {
        file::read(&settings)?
    }) {
        if trusted || layers.only_tightens(&path, &value)? {
            allowed.push((path, value));
        } else {
            withheld.push(path[..path.len().min(2)].join("."));
        }
    }
    withheld.dedup();
    layers.add(allowed, &settings.display().to_string());
    let own = dirs.project_settings(root);
    layers.add(flatten(file::read(&own)?), &own.display().to_string());
    if let Some(model) = variables.get("CODEAGENT_MODEL") {
        layers.add(
            vec![(vec!["model".into()], model.into())],
            "CODEAGENT_MODEL",
        );
    }
    Ok(Merged {
        file: layers.file()?,
        sources: layers.sources,
        withheld,
    })
}

#[derive(Deserialize)]
struct McpJson {
    #[serde(default, rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, McpJsonServer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct McpJsonServer {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    disabled: bool,
}

fn mcp_json(path: &Path) -> Result<Flat> {
    let Some(text) = file::read_limited(path)? else {
        return Ok(Vec::new());
    };
    let parsed: McpJson = serde_json::from_str(&text).map_err(|error| {
        Problem::usage(
            format!("{}:{}: {error}", path.display(), error.line()),
            "it has to be plain JSON, without comments",
        )
    })?;
    let servers = parsed
        .servers
        .into_iter()
        .filter(|(_, server)| !server.disabled)
        .map(|(name, server)| {
            let McpJsonServer {
                command,
                args,
                env,
                url,
                headers,
                ..
            } = server;
            (
                name,
                McpServer {
                    command: command.into_iter().chain(args).collect(),
                    env,
                    url,
                    headers,
                    timeout: None,
                },
            )
        });
    Ok(flatten(Table::try_from(BTreeMap::from([(
        "mcp",
        servers.collect::<BTreeMap<_, _>>(),
    )]))?))
}
