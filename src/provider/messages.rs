//! Anthropic's Messages format.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::body::*;
use super::{Completion, Delta, Request, errors};
use crate::domain::*;

/// The version that Anthropic's own SDK sends, and that compatible servers know.
pub const VERSION: &str = "2023-06-01";

pub struct Messages;

/// Blank text blocks are refused.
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

impl Format for Messages {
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
        let temperature = if model.reasoning {
            None
        } else {
            model.temperature
        };
        fields(json!({
            "model": model.name,
            "stream": true,
            "max_tokens": model.output_cap(),
            "thinking": model.reasoning.then(|| json!({"type": "adaptive", "display": "summarized"})),
            "output_config": model.reasoning_effort.as_ref().map(|effort| json!({"effort": effort})),
            "temperature": temperature,
            // This marker follows the end of the history. The one on the system prompt outlives a compaction.
            "cache_control": cache,
            "tools": (!tools.is_empty()).then_some(tools),
            "system": [{"type": "text", "text": request.prompt.system, "cache_control": cache}],
            "messages": [],
        }))
    }

    fn assistant(&self, model: &Model, reply: &Reply) -> Vec<Value> {
        let call = |call: &ToolCall| {
            let input: Value = serde_json::from_str(call_arguments(call)).unwrap_or(json!({}));
            json!({"type": "tool_use", "id": call_id(model, &call.id), "name": call_name(call), "input": input})
        };
        let mut calls = reply.calls.iter();
        let mut rest = reply.text.as_str();
        let mut content = Vec::new();
        // The stored blocks are a frame: text and arguments are kept once, in the reply.
        for frame in items(own_reasoning(model, reply).unwrap_or(&Value::Null)) {
            match text(&frame["type"]) {
                "tool_use" => content.extend(calls.next().map(call)),
                "text" => content.extend(blocks(
                    model,
                    take_text(&mut rest, number(&frame["bytes"])),
                    &[],
                )),
                _ => content.push(frame.clone()),
            }
        }
        content.extend(blocks(model, rest, &[]));
        content.extend(calls.map(call));
        vec![json!({"role": "assistant", "content": content})]
    }

    fn between(&self, model: &Model, messages: &[Cow<Message>]) -> Vec<Value> {
        let content = messages.iter().flat_map(|message| match &**message {
            Message::Tool {
                call,
                output,
                failed,
                images,
            } => {
                let content = if images.is_empty() || *failed {
                    json!(output)
                } else {
                    json!(blocks(model, output, images))
                };
                let result = json!({
                    "type": "tool_result",
                    "tool_use_id": call_id(model, call),
                    "content": content,
                    "is_error": failed.then_some(true),
                });
                vec![fields(result).into()]
            }
            Message::User { text, images } => blocks(model, text, images),
            Message::Notice { text } => blocks(model, text, &[]),
            Message::Assistant(_) => Vec::new(),
        });
        vec![json!({"role": "user", "content": content.collect::<Vec<_>>()})]
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

#[derive(Default)]
struct Stream {
    blocks: BTreeMap<u64, Map<String, Value>>,
    /// Later events give cumulative counts, and only some of them.
    usage: Map<String, Value>,
    stop_reason: Option<String>,
}

impl Assembler for Stream {
    fn feed(&mut self, event: &Value, stream: &mut dyn FnMut(Delta)) -> Result<bool, ModelError> {
        let index = number(&event["index"]);
        let delta = &event["delta"];
        match text(&event["type"]) {
            "message_start" => self.usage = fields(event["message"]["usage"].clone()),
            "content_block_start" => {
                _ = self
                    .blocks
                    .insert(index, fields(event["content_block"].clone()));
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
                self.stop_reason = delta["stop_reason"]
                    .as_str()
                    .map(str::to_owned)
                    .or(self.stop_reason.take());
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
        let mut reply = Reply::default();
        let mut frames = Vec::new();
        let mut thought = false;
        for block in self.blocks.into_values().map(Value::from) {
            frames.push(match text(&block["type"]) {
                "tool_use" => {
                    let streamed =
                        Some(text(&block["partial_json"])).filter(|json| !json.is_empty());
                    let arguments = streamed
                        .map(str::to_owned)
                        .or(block.get("input").map(Value::to_string))
                        .unwrap_or_default();
                    reply.calls.push(ToolCall {
                        id: text(&block["id"]).into(),
                        name: text(&block["name"]).into(),
                        arguments,
                    });
                    json!({"type": "tool_use"})
                }
                "thinking" | "redacted_thinking" => {
                    thought = true;
                    block
                }
                _ => {
                    reply.text.push_str(text(&block["text"]));
                    json!({"type": "text", "bytes": text(&block["text"]).len()})
                }
            });
        }
        reply.reasoning = thought.then(|| Reasoning {
            model: model.id(),
            data: frames.into(),
        });
        let count = |name| self.usage.get(name).map_or(0, number);
        let cached = count("cache_read_input_tokens");
        let cache_written = count("cache_creation_input_tokens");
        let input = count("input_tokens")
            .saturating_add(cached)
            .saturating_add(cache_written);
        Ok(Completion {
            reply,
            usage: (!self.usage.is_empty()).then_some(Usage {
                input,
                cached,
                cache_written,
                output: count("output_tokens"),
            }),
        })
    }
}
