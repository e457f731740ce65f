//! A run's MCP servers: connects to each on first use, and passes on searches and calls.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use rmcp::model::CallToolRequestParams;
use serde_json::{Map, Value};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::connection::{McpConnection, McpProcess, open};
use super::results::render;
use super::search::{McpQuery, OfferedTool, list};
use crate::context::clip;
use crate::domain::{McpServer, ToolResult, nearest};
use crate::exec::Interrupt;

const CALL_TIMEOUT: Duration = Duration::from_mins(2);

/// Starts the process of a server that has a command.
pub type SpawnMcpServer<'a> = dyn FnMut(&McpServer) -> Result<McpProcess> + 'a;

/// The MCP servers that a run may use, by name.
pub struct McpServers {
    definitions: BTreeMap<String, McpServer>,
    /// Each server's connection, or why it could not be reached. No server is tried twice.
    connections: HashMap<String, Result<McpConnection, String>>,
    warnings: Vec<String>,
    runtime: Runtime,
}

impl McpServers {
    /// `variable` fills in `${NAME}` and `${NAME:-default}`.
    pub fn new(
        mut definitions: BTreeMap<String, McpServer>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        for server in definitions.values_mut() {
            let texts = server
                .command
                .iter_mut()
                .chain(server.env.values_mut())
                .chain(server.headers.values_mut())
                .chain(&mut server.url);
            for text in texts {
                *text = expand(text, &variable);
            }
        }
        // The runtime's own thread answers a server's pings between calls.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        Ok(Self {
            definitions,
            connections: HashMap::new(),
            warnings: Vec::new(),
            runtime,
        })
    }

    /// What the user has not yet been told of servers that could not be reached.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Connects to those of `names` that have not been tried, all at once.
    fn connect(
        &mut self,
        names: &[String],
        spawn: &mut SpawnMcpServer,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let mut untried = names.to_vec();
        untried.retain(|name| !self.connections.contains_key(name));
        let mut attempts = Vec::new();
        for name in &untried {
            let server = &self.definitions[name];
            let process = match server.url {
                Some(_) => None,
                None => Some(spawn(server)),
            };
            attempts.push(open(server, process));
        }
        let outcomes = self.runtime.block_on(interrupt.guard(join_all(attempts)))?;
        for (name, outcome) in untried.into_iter().zip(outcomes) {
            let connection = outcome.map_err(|error| {
                let cause = format!("{error:#}");
                format!(
                    "The MCP server {name} cannot be used: {}",
                    clip(&cause, 400)
                )
            });
            if let Err(why) = &connection {
                self.warnings.push(why.clone());
            }
            self.connections.insert(name, connection);
        }
        Ok(())
    }

    /// Lists the tools that fit `query` best.
    pub fn search(
        &mut self,
        query: &str,
        spawn: &mut SpawnMcpServer,
        interrupt: &Interrupt,
    ) -> Result<ToolResult> {
        let query = McpQuery::new(query);
        let mut names: Vec<String> = self.definitions.keys().cloned().collect();
        // Naming a server spares the wait for the others.
        if names.iter().any(|name| query.names_server(name)) {
            names.retain(|name| query.names_server(name));
        }
        self.connect(&names, spawn, interrupt)?;
        let mut found = Vec::new();
        let mut text = String::new();
        for name in &names {
            match &self.connections[name] {
                Ok(connection) => {
                    for tool in &connection.tools {
                        found.push(OfferedTool::new(name, tool));
                    }
                }
                Err(why) => _ = writeln!(text, "{why}"),
            }
        }
        query.keep_best(&mut found);
        text.push_str(&list(&found));
        if text.is_empty() {
            text.push_str("There are no tools.");
        }
        Ok(ToolResult {
            failed: found.is_empty(),
            ..ToolResult::ok(text)
        })
    }

    /// Calls the tool that the model knows as `name`, which is `mcp__SERVER__TOOL`.
    pub fn call(
        &mut self,
        name: &str,
        arguments: Map<String, Value>,
        spawn: &mut SpawnMcpServer,
        interrupt: &Interrupt,
    ) -> Result<ToolResult> {
        let Some((server, tool)) = self.split_name(name) else {
            return Ok(ToolResult::error(format!(
                "No MCP server has a tool {name}."
            )));
        };
        self.connect(std::slice::from_ref(&server), spawn, interrupt)?;
        let connection = match &self.connections[&server] {
            Ok(connection) => connection,
            Err(why) => return Ok(ToolResult::error(why)),
        };
        let offered: Vec<&str> = connection.tools.iter().map(|tool| &*tool.name).collect();
        if !offered.contains(&tool) {
            let mut text = format!("{server} has no tool {tool}.");
            if let Some(meant) = nearest(tool, offered) {
                _ = write!(text, " Did you mean mcp__{server}__{meant}?");
            }
            return Ok(ToolResult::error(text));
        }
        let patience = self.definitions[&server].timeout.unwrap_or(CALL_TIMEOUT);
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let call = async { timeout(patience, connection.service.call_tool(request)).await };
        Ok(match self.runtime.block_on(interrupt.guard(call))? {
            Ok(Ok(result)) => render(&serde_json::to_value(result)?),
            Ok(Err(error)) => ToolResult::error(format!("{server}: {error}")),
            Err(_) => ToolResult::error(format!(
                "{server} did not answer in {}. The call may still have had its effect.",
                humantime::format_duration(patience)
            )),
        })
    }

    /// The server and the tool in `mcp__SERVER__TOOL`.
    fn split_name<'a>(&self, name: &'a str) -> Option<(String, &'a str)> {
        let rest = name.strip_prefix("mcp__")?;
        // Backwards, so that a server named `a__b` wins over one named `a`.
        for server in self.definitions.keys().rev() {
            if let Some(after_server) = rest.strip_prefix(server.as_str())
                && let Some(tool) = after_server.strip_prefix("__")
            {
                return Some((server.clone(), tool));
            }
        }
        None
    }
}

impl Drop for McpServers {
    fn drop(&mut self) {
        // A connection needs the runtime in order to close.
        let _context = self.runtime.enter();
        self.connections.clear();
    }
}

/// Replaces each `${NAME}` and `${NAME:-default}` in `text`.
fn expand(text: &str, variable: &impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let Some((inner, rest)) = piece.split_once('}') else {
            expanded.push_str("${");
            expanded.push_str(piece);
            continue;
        };
        let (name, default) = inner.split_once(":-").unwrap_or((inner, ""));
        expanded.push_str(variable(name).as_deref().unwrap_or(default));
        expanded.push_str(rest);
    }
    expanded
}
