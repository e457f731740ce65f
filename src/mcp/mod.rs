//! MCP servers, through the official SDK. A server starts when the model first wants it.

mod connection;
mod results;
mod search;
mod servers;

pub use servers::{McpServers, SpawnMcpServer};
