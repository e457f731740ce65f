//! Anthropic's Messages format.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::errors;
use super::format::{
    Assembler, Format, call_arguments, call_id, call_name, own_reasoning, take_text,
};
use super::interface::{Completion, Delta, Request};
use super::json::{append, fields, items, null_if_empty, number, text};
use crate::domain::*;

/// The version that Anthropic's own SDK sends, and that compatible servers know.
pub const VERSION: &str = "2023-06-01";

/// The format of `POST messages`.
pub struct MessagesFormat;

/// Text and images as content blocks. Blank text is left out, as the server refuses it.
fn blocks(model: &Model, text: &str, images: &[Image]) -> Vec<Value> {
    let mut blocks = Vec::new();
    if !text.trim().is_empty() {
        blocks.push(json!({"type": "text", "text": text}));
    }
    if model.images {
        for image in images {
            blocks.push(json!({
                "type": "image",
                "source": {"type": "base64", "media_type": image.media_type, "data": image.base64},
            }));
        }
    }
    blocks
}

fn tool_use(model: &Model, call: &ToolCall) -> Value {
    let input: Value = serde_json::from_str(call_arguments(call)).unwrap_or(json!({}));
    json!({
        "type": "tool_use",
        "id": call_id(model, &call.id),
        "name": call_name(call),
        "input": input,
    })
}

impl Format for MessagesFormat {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn head(&self, request: &Request) -> Map<String, Value> {
        let model = request.model;
        let tool = |tool: &ToolSchema| {
            json!({
                "name": tool.name,
                "description": tool.description,
                "input_schema": tool.parameters,
            })
        };
        let tools: Vec<_> = request.prompt.tools.iter().map(tool).collect();
        let cache = json!({"type": "ephemeral"});
        let mut temperature = model.temperature;
        let mut thinking = Value::Null;
        if model.reasoning {
            temperature = None;
            thinking = json!({"type": "adaptive", "display": "summarized"});
        }
        let effort = model.reasoning_effort.as_ref();
        fields(json!({
            "model": model.name,
            "stream": true,
            "max_tokens": model.output_cap(),
            "thinking": thinking,
            "output_config": effort.map(|effort| json!({"effort": effort})),
            "temperature": temperature,
            // This marker caches up to the end of the history. The one on the system prompt keeps
            // that much cached through a compaction.
            "cache_control": cache,
            "tools": null_if_empty(tools),
            "system": [{"type": "text", "text": request.prompt.system, "cache_control": cache}],
            "messages": [],
        }))
    }

    fn assistant(&self, model: &Model, reply: &Reply) -> Vec<Value> {
        let mut calls = reply.calls.iter();
        let mut rest = reply.text.as_str();
        let mut content = Vec::new();
        // The stored blocks give the order. Text and calls are filled in from the reply.
        for block in items(own_reasoning(model, reply)) {
            match text(&block["type"]) {
                "tool_use" => {
                    if let Some(call) = calls.next() {
                        content.push(tool_use(model, call));
                    }
                }
                "text" => {
                    let said = take_text(&mut rest, number(&block["bytes"]));
                    content.extend(blocks(model, said, &[]));
                }
                _ => content.push(block.clone()),
            }
        }
        content.extend(blocks(model, rest, &[]));
        for call in calls {
            content.push(tool_use(model, call));
        }
        vec![json!({"role": "assistant", "content": content})]
    }

    fn between(&self, model: &Model, messages: &[Cow<Message>]) -> Vec<Value> {
        let mut content = Vec::new();
        for message in messages {
            match &**message {
                Message::Tool {
                    call,
                    output,
                    failed,
                    images,
                } => {
                    let shown = if images.is_empty() || *failed {
                        json!(output)
                    } else {
                        json!(blocks(model, output, images))
                    };
                    let mut result = json!({
                        "type": "tool_result",
                        "tool_use_id": call_id(model, call),
                        "content": shown,
                    });
                    if *failed {
                        result["is_error"] = Value::Bool(true);
                    }
                    content.push(result);
                }
                Message::User { text, images } => content.extend(blocks(model, text, images)),
                Message::Notice { text, .. } => content.extend(blocks(model, text, &[])),
                Message::Assistant(_) => {}
            }
        }
        vec![json!({"role": "user", "content": content})]
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<MessagesAssembler>::default()
    }
}

/// A reply as far as its stream has come.
#[derive(Default)]
struct MessagesAssembler {
    /// The content blocks, by index.
    blocks: BTreeMap<u64, Map<String, Value>>,
    /// Later events give cumulative counts, and only some of them.
    usage: Map<String, Value>,
    stop_reason: Option<String>,
}

impl Assembler for MessagesAssembler {
    fn feed(&mut self, event: &Value, stream: &mut dyn FnMut(Delta)) -> Result<bool, ModelError> {
        let index = number(&event["index"]);
        let delta = &event["delta"];
        match text(&event["type"]) {
            "message_start" => self.usage = fields(event["message"]["usage"].clone()),
            "content_block_start" => {
                let block = fields(event["content_block"].clone());
                self.blocks.insert(index, block);
            }
            "content_block_delta" => {
                let block = self.blocks.entry(index).or_default();
                for field in ["text", "thinking", "signature", "partial_json"] {
                    let Some(more) = delta[field].as_str() else {
                        continue;
                    };
                    append(block.entry(field).or_insert(Value::Null), more);
                    match field {
                        "text" => stream(Delta::Text(more)),
                        "thinking" => stream(Delta::Reasoning(more)),
                        _ => {}
                    }
                }
            }
            "message_delta" => {
                self.usage.extend(fields(event["usage"].clone()));
                if let Some(reason) = delta["stop_reason"].as_str() {
                    self.stop_reason = Some(reason.to_owned());
                }
            }
            "message_stop" => return Ok(true),
            "error" => return Err(errors::in_stream(&event["error"])),
            _ => {}
        }
        Ok(false)
    }

    fn finish(self: Box<Self>, model: &Model) -> Result<Completion, ModelError> {
        match self.stop_reason.as_deref() {
            None => return Err(errors::cut()),
            Some("max_tokens") => return Err(errors::truncated()),
            Some("refusal") => return Err(errors::refused()),
            Some("model_context_window_exceeded") => {
                return Err(ModelError::new(
                    ErrorClass::TooLarge,
                    "the reply ran past the context window",
                ));
            }
            Some(reason @ ("schema_enforcement_failed" | "pause_turn")) => {
                return Err(ModelError::new(ErrorClass::EmptyReply, reason));
            }
            Some(_) => {}
        }
        let usage = usage_in(&self.usage);
        let reply = reply_of(self.blocks, model);
        Ok(Completion { reply, usage })
    }
}

/// If the model thought, the reply's reasoning lists all the blocks in order. Text and calls are
/// only placeholders there, as the reply holds them already.
fn reply_of(blocks: BTreeMap<u64, Map<String, Value>>, model: &Model) -> Reply {
    let mut reply = Reply::default();
    let mut stored = Vec::new();
    let mut has_thinking = false;
    for block in blocks.into_values().map(Value::Object) {
        match text(&block["type"]) {
            "tool_use" => {
                reply.calls.push(call_in(&block));
                stored.push(json!({"type": "tool_use"}));
            }
            "thinking" | "redacted_thinking" => {
                has_thinking = true;
                stored.push(block);
            }
            _ => {
                let said = text(&block["text"]);
                reply.text.push_str(said);
                stored.push(json!({"type": "text", "bytes": said.len()}));
            }
        }
    }
    if has_thinking {
        reply.reasoning = Some(Reasoning {
            model: model.id(),
            data: stored.into(),
        });
    }
    reply
}

/// The arguments come in pieces, or else whole with the block's start.
fn call_in(block: &Value) -> ToolCall {
    let mut arguments = text(&block["partial_json"]).to_owned();
    if arguments.is_empty()
        && let Some(input) = block.get("input")
    {
        arguments = input.to_string();
    }
    ToolCall {
        id: text(&block["id"]).into(),
        name: text(&block["name"]).into(),
        arguments,
    }
}

fn usage_in(counts: &Map<String, Value>) -> Option<Usage> {
    if counts.is_empty() {
        return None;
    }
    let count = |name: &str| counts.get(name).and_then(Value::as_u64).unwrap_or(0);
    let cached = count("cache_read_input_tokens");
    let cache_written = count("cache_creation_input_tokens");
    // This format's own count of input leaves out what went through the cache.
    let input = count("input_tokens")
        .saturating_add(cached)
        .saturating_add(cache_written);
    Some(Usage {
        input,
        cached,
        cache_written,
        output: count("output_tokens"),
    })
}
