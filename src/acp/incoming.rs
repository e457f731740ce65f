//! What an editor sends, in our own terms: its MCP servers and the person's messages.

use std::collections::BTreeMap;
use std::path::Path;

use agent_client_protocol::v1::schema::{self as protocol, ContentBlock, EmbeddedResourceResource};

use crate::domain::{Image, McpServer};
use crate::engine::ATTACHMENT;

/// A server's name and definition. `None` for a transport that we do not know.
pub fn mcp_server(server: &protocol::McpServer) -> Option<(&str, McpServer)> {
    match server {
        protocol::McpServer::Stdio(local) => Some((local.name.as_str(), local_server(local))),
        protocol::McpServer::Http(http) => {
            Some((http.name.as_str(), remote_server(&http.url, &http.headers)))
        }
        protocol::McpServer::Sse(sse) => {
            Some((sse.name.as_str(), remote_server(&sse.url, &sse.headers)))
        }
        _ => None,
    }
}

fn local_server(server: &protocol::McpServerStdio) -> McpServer {
    let mut command = vec![server.command.to_string_lossy().into_owned()];
    command.extend_from_slice(&server.args);
    let mut env = BTreeMap::new();
    for variable in &server.env {
        env.insert(variable.name.clone(), variable.value.clone());
    }
    McpServer {
        command,
        env,
        ..McpServer::default()
    }
}

fn remote_server(url: &str, given_headers: &[protocol::HttpHeader]) -> McpServer {
    let mut headers = BTreeMap::new();
    for header in given_headers {
        headers.insert(header.name.clone(), header.value.clone());
    }
    McpServer {
        url: Some(url.to_owned()),
        headers,
        ..McpServer::default()
    }
}

/// The text and the pictures of a prompt. A file is named where the person mentioned it, and its
/// content follows the text, unless its name suggests a secret.
pub fn message(blocks: &[ContentBlock]) -> (String, Vec<Image>) {
    let mut typed = String::new();
    let mut attached = String::new();
    let mut images = Vec::new();
    for block in blocks {
        match block {
            ContentBlock::Text(content) => typed.push_str(&content.text),
            ContentBlock::Image(image) => images.push(Image {
                media_type: image.mime_type.clone(),
                base64: image.data.clone(),
            }),
            ContentBlock::Resource(embedded) => {
                let (uri, text) = uri_and_text(&embedded.resource);
                let path = path_or_uri(uri);
                typed.push_str(&format!(" {path} "));
                if !crate::policy::is_secret_name(Path::new(&path)) {
                    attached.push_str(&format!("{ATTACHMENT}path={path:?}>\n{text}\n</attached>"));
                }
            }
            ContentBlock::ResourceLink(link) => {
                typed.push_str(&format!(" {} ", path_or_uri(&link.uri)));
            }
            // What we cannot take, such as audio, leaves a gap between the words around it.
            _ => typed.push_str("  "),
        }
    }
    (typed + &attached, images)
}

/// A binary resource has no text.
fn uri_and_text(resource: &EmbeddedResourceResource) -> (&str, &str) {
    match resource {
        EmbeddedResourceResource::TextResourceContents(file) => {
            (file.uri.as_str(), file.text.as_str())
        }
        EmbeddedResourceResource::BlobResourceContents(file) => (file.uri.as_str(), ""),
        _ => ("", ""),
    }
}

fn path_or_uri(uri: &str) -> String {
    if let Ok(url) = url::Url::parse(uri)
        && let Ok(path) = url.to_file_path()
    {
        return path.display().to_string();
    }
    uri.to_owned()
}
