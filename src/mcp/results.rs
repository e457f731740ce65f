//! Turns what an MCP tool returned into a result for the model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::domain::{Image, ToolResult};

/// `result` is the protocol's `CallToolResult`.
pub fn render(result: &Value) -> ToolResult {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for part in result["content"].as_array().into_iter().flatten() {
        if let Some(text) = text_of(part) {
            texts.push(text.to_owned());
        } else if let Some(image) = image_of(part) {
            images.push(image);
        } else {
            let kind = part["type"].as_str().unwrap_or("other");
            texts.push(format!("[{kind} content]"));
        }
    }
    if texts.is_empty() {
        texts.push(match result.get("structuredContent") {
            Some(content) => content.to_string(),
            None => "[no text]".to_owned(),
        });
    }
    ToolResult {
        failed: result["isError"] == true,
        images,
        ..ToolResult::ok(texts.join("\n"))
    }
}

/// Plain text, the text of an embedded resource, or the address of a linked one.
fn text_of(part: &Value) -> Option<&str> {
    part["text"]
        .as_str()
        .or(part["resource"]["text"].as_str())
        .or(part["uri"].as_str())
}

fn image_of(part: &Value) -> Option<Image> {
    let bytes = STANDARD.decode(part["data"].as_str()?).ok()?;
    Image::from_bytes(&bytes)
}
