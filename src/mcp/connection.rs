//! Connects to one MCP server, over its process's pipes or over HTTP, and lists its tools.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::{ListToolsRequest, PaginatedRequestParams, ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use serde::Deserialize;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::domain::McpServer;
use crate::net;
use crate::text::read_text;

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// A started server's input and output, and the file that holds its errors.
pub type McpProcess = ((File, File), PathBuf);

/// A server that has answered, and the tools that it offers.
pub struct McpConnection {
    pub service: RunningService<RoleClient, ()>,
    pub tools: Vec<Tool>,
}

/// `process` is the outcome of starting the server, or `None` for a server with a URL.
pub async fn open(
    server: &McpServer,
    process: Option<Result<McpProcess>>,
) -> Result<McpConnection> {
    let opening = async {
        match process {
            Some(process) => open_pipes(process?).await,
            None => open_http(server).await,
        }
    };
    match timeout(server.timeout.unwrap_or(START_TIMEOUT), opening).await {
        Ok(opened) => opened,
        Err(_) => Err(anyhow!("it did not answer in time")),
    }
}

async fn open_pipes(((input, output), log): McpProcess) -> Result<McpConnection> {
    let receiver = pipe::Receiver::from_file(output)?;
    let sender = pipe::Sender::from_file(input)?;
    let error = match handshake((receiver, sender)).await {
        Ok(connection) => return Ok(connection),
        Err(error) => error,
    };
    // What the server said reaches its log through the keeper.
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    let logged = read_text(&log).unwrap_or_default();
    match logged.trim() {
        "" => Err(error),
        said => Err(anyhow!("{error:#}; it said: {said}")),
    }
}

async fn open_http(server: &McpServer) -> Result<McpConnection> {
    let url = server.url.as_deref().unwrap_or_default();
    let mut headers = HeaderMap::new();
    for (name, value) in &server.headers {
        let name = name.parse::<HeaderName>().context("bad header")?;
        let value = value.parse::<HeaderValue>().context("bad header")?;
        headers.append(name, value);
    }
    let client = net::client_for(url)
        .default_headers(headers)
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    let config = StreamableHttpClientTransportConfig::with_uri(url);
    handshake(StreamableHttpClientTransport::with_client(client, config)).await
}

async fn handshake<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<McpConnection> {
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let service = ().serve_with_lifecycle(transport, lifecycle).await?;
    let tools = list_tools(&service).await?;
    Ok(McpConnection { service, tools })
}

/// Skips a malformed tool, where the SDK's own listing would give up on all of them.
async fn list_tools(service: &RunningService<RoleClient, ()>) -> Result<Vec<Tool>> {
    let mut tools = Vec::new();
    let mut cursor = None;
    loop {
        let params = PaginatedRequestParams::default().with_cursor(cursor);
        let request = ListToolsRequest::with_param(params);
        let page = serde_json::to_value(service.send_request(request.into()).await?)?;
        if let Some(listed) = page["tools"].as_array() {
            tools.extend(
                listed
                    .iter()
                    .filter_map(|tool| Tool::deserialize(tool).ok()),
            );
        }
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        if cursor.is_none() {
            return Ok(tools);
        }
    }
}
