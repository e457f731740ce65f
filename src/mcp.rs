//! MCP servers, through the official SDK. A server starts when the model first wants it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::fs::File;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rmcp::RoleClient;
use rmcp::model::{
    CallToolRequestParams, ListToolsRequest, PaginatedRequestParams, ProtocolVersion, Tool,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::net::unix::pipe;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::context::clip;
use crate::domain::{Image, McpServer, ToolResult, nearest};
use crate::exec::Interrupt;
use crate::net;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_mins(2);
/// More matches than this are listed without their arguments.
const DETAILED_MAX: usize = 6;

/// A server's input and output, and the file that holds its errors.
type Process = ((File, File), std::path::PathBuf);
pub type Spawn<'a> = dyn FnMut(&McpServer) -> Result<Process> + 'a;

struct Connection {
    service: RunningService<RoleClient, ()>,
    tools: Vec<Tool>,
}

pub struct Servers {
    definitions: BTreeMap<String, McpServer>,
    /// Or why it could not be reached. A dead server is not tried twice.
    connections: HashMap<String, Result<Connection, String>>,
    warnings: Vec<String>,
    runtime: Runtime,
}

impl Servers {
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
        // Its own thread answers a server's pings between calls.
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

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Connects to those of `names` that have not been tried, all at once.
    fn connect(
        &mut self,
        names: &[String],
        spawn: &mut Spawn,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let untried = names
            .iter()
            .filter(|name| !self.connections.contains_key(*name));
        let attempts: Vec<_> = untried
            .map(|name| {
                let server = &self.definitions[name];
                let pipes = server.url.is_none().then(|| spawn(server));
                let patience = server.timeout.unwrap_or(START_TIMEOUT);
                async move {
                    (
                        name.clone(),
                        timeout(patience, open(server, pipes))
                            .await
                            .unwrap_or_else(|_| Err(anyhow!("it did not answer in time"))),
                    )
                }
            })
            .collect();
        for (name, connection) in self
            .runtime
            .block_on(interrupt.guard(futures_util::future::join_all(attempts)))?
        {
            let connection = connection.map_err(|error| {
                format!(
                    "The MCP server {name} cannot be used: {}",
                    clip(&format!("{error:#}"), 400)
                )
            });
            self.warnings.extend(connection.as_ref().err().cloned());
            self.connections.insert(name, connection);
        }
        Ok(())
    }

    pub fn search(
        &mut self,
        query: &str,
        spawn: &mut Spawn,
        interrupt: &Interrupt,
    ) -> Result<ToolResult> {
        let query = query.to_lowercase();
        let words: Vec<&str> = query
            .split(|c: char| !c.is_alphanumeric() && c != '-')
            .filter(|word| !word.is_empty() && *word != "mcp")
            .collect();
        // Naming a server spares the wait for the others.
        let named: Vec<_> = self
            .definitions
            .keys()
            .filter(|name| words.contains(&name.to_lowercase().as_str()))
            .cloned()
            .collect();
        let names = if named.is_empty() {
            self.definitions.keys().cloned().collect()
        } else {
            named
        };
        self.connect(&names, spawn, interrupt)?;
        let mut found = Vec::new();
        let mut text = String::new();
        for name in &names {
            match &self.connections[name] {
                Ok(connection) => found.extend(
                    connection
                        .tools
                        .iter()
                        .map(|tool| (format!("mcp__{name}__{}", tool.name), tool)),
                ),
                Err(why) => _ = writeln!(text, "{why}"),
            }
        }
        let score = |(name, tool): &(String, &Tool)| {
            let name = name.to_lowercase();
            let description = tool
                .description
                .as_deref()
                .unwrap_or_default()
                .to_lowercase();
            let exact = 100 * usize::from(name == query || tool.name.to_lowercase() == query);
            exact
                + words
                    .iter()
                    .map(|word| {
                        2 * usize::from(name.contains(word))
                            + usize::from(description.contains(word))
                    })
                    .sum::<usize>()
        };
        let best = found.iter().map(score).max().unwrap_or(0);
        found.retain(|tool| score(tool) * 3 >= best * 2);
        for (name, tool) in &found {
            let description = tool.description.as_deref().unwrap_or_default();
            _ = if found.len() <= DETAILED_MAX {
                writeln!(
                    text,
                    "{name}: {}\n  arguments: {}",
                    clip(description, 1500),
                    clip(&Value::from((*tool.input_schema).clone()).to_string(), 6000)
                )
            } else {
                writeln!(
                    text,
                    "{name}: {}",
                    description
                        .chars()
                        .take_while(|c| *c != '\n')
                        .take(80)
                        .collect::<String>()
                )
            };
        }
        if found.len() > DETAILED_MAX {
            text.push_str("Search for one by name to see its arguments.");
        }
        Ok(ToolResult {
            failed: found.is_empty(),
            ..ToolResult::ok(if text.is_empty() {
                "There are no tools.".into()
            } else {
                text
            })
        })
    }

    pub fn call(
        &mut self,
        name: &str,
        arguments: Map<String, Value>,
        spawn: &mut Spawn,
        interrupt: &Interrupt,
    ) -> Result<ToolResult> {
        let split = |server: &String| {
            Some((
                server.clone(),
                name.strip_prefix("mcp__")?
                    .strip_prefix(server.as_str())?
                    .strip_prefix("__")?,
            ))
        };
        let Some((server, tool)) = self.definitions.keys().rev().find_map(split) else {
            return Ok(ToolResult::error(format!(
                "No MCP server has a tool {name}."
            )));
        };
        self.connect(std::slice::from_ref(&server), spawn, interrupt)?;
        let connection = match &self.connections[&server] {
            Ok(connection) => connection,
            Err(why) => return Ok(ToolResult::error(why)),
        };
        let names = connection.tools.iter().map(|tool| &*tool.name);
        if !names.clone().any(|known| known == tool) {
            let meant = nearest(tool, names)
                .map(|meant| format!(" Did you mean mcp__{server}__{meant}?"))
                .unwrap_or_default();
            return Ok(ToolResult::error(format!(
                "{server} has no tool {tool}.{meant}"
            )));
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
}

impl Drop for Servers {
    fn drop(&mut self) {
        let _context = self.runtime.enter();
        self.connections.clear();
    }
}

async fn open(server: &McpServer, pipes: Option<Result<Process>>) -> Result<Connection> {
    if let Some(((input, output), log)) = pipes.transpose()? {
        let transport = (
            pipe::Receiver::from_file(output)?,
            pipe::Sender::from_file(input)?,
        );
        return handshake(transport).await.map_err(|error| {
            match crate::text::read_text(&log).unwrap_or_default().trim() {
                "" => error,
                said => anyhow!("{error:#}; it said: {said}"),
            }
        });
    }
    let url = server.url.as_deref().unwrap_or_default();
    let headers = server
        .headers
        .iter()
        .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
        .collect::<Result<_>>()
        .context("bad header")?;
    let client = net::client_for(url)
        .default_headers(headers)
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    handshake(StreamableHttpClientTransport::with_client(
        client,
        StreamableHttpClientTransportConfig::with_uri(url),
    ))
    .await
}

async fn handshake<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Connection> {
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let service = ().serve_with_lifecycle(transport, lifecycle).await?;
    let mut tools = Vec::new();
    let mut cursor = None;
    // The SDK's own listing gives up on every tool when one is malformed.
    loop {
        let request =
            ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = serde_json::to_value(service.send_request(request.into()).await?)?;
        tools.extend(
            page["tools"]
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(Tool::deserialize),
        );
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        if cursor.is_none() {
            return Ok(Connection { tools, service });
        }
    }
}

fn render(result: &Value) -> ToolResult {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for part in result["content"].as_array().into_iter().flatten() {
        let picture = || {
            use base64::Engine;
            Image::from_bytes(
                &base64::engine::general_purpose::STANDARD
                    .decode(part["data"].as_str()?)
                    .ok()?,
            )
        };
        match (
            part["text"]
                .as_str()
                .or(part["resource"]["text"].as_str())
                .or(part["uri"].as_str()),
            picture(),
        ) {
            (Some(text), _) => texts.push(text.to_owned()),
            (None, Some(image)) => images.push(image),
            (None, None) => texts.push(format!(
                "[{} content]",
                part["type"].as_str().unwrap_or("other")
            )),
        }
    }
    if texts.is_empty() {
        texts.push(
            result
                .get("structuredContent")
                .map_or("[no text]".into(), Value::to_string),
        );
    }
    ToolResult {
        failed: result["isError"] == true,
        images,
        ..ToolResult::ok(texts.join("\n"))
    }
}

fn expand(text: &str, variable: &impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = text.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.split_once('}') {
        Some((inner, rest)) => {
            let (name, default) = inner.split_once(":-").unwrap_or((inner, ""));
            text + &variable(name).unwrap_or(default.to_owned()) + rest
        }
        None => text + "${" + piece,
    })
}
