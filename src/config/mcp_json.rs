//! Reads `.mcp.json`, the list of MCP servers that several agents share, as settings.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use toml::Table;

use super::reading::read_limited;
use crate::domain::{McpServer, Problem};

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

impl McpJsonServer {
    fn into_server(self) -> McpServer {
        let mut command = self.args;
        if let Some(program) = self.command {
            command.insert(0, program);
        }
        McpServer {
            command,
            env: self.env,
            url: self.url,
            headers: self.headers,
            timeout: None,
        }
    }
}

/// The enabled servers, as a settings file would hold them. Empty if there is no such file.
pub fn read_mcp_json(path: &Path) -> Result<Table> {
    let Some(text) = read_limited(path)? else {
        return Ok(Table::new());
    };
    let parsed: McpJson = serde_json::from_str(&text).map_err(|error| {
        Problem::usage(
            format!("{}:{}: {error}", path.display(), error.line()),
            "it has to be plain JSON, without comments",
        )
    })?;
    let mut servers = BTreeMap::new();
    for (name, server) in parsed.servers {
        if !server.disabled {
            servers.insert(name, server.into_server());
        }
    }
    Ok(Table::try_from(BTreeMap::from([("mcp", servers)]))?)
}
