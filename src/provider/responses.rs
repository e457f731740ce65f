//! OpenAI's Responses format, without server-side state.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::errors;
use super::format::{
    Assembler, Format, call_arguments, call_id, call_name, own_reasoning, take_text,
};
use super::interface::{Completion, Delta, Request};
use super::json::{fields, items, null_if_empty, number, text};
use crate::domain::*;

/// The format of `POST responses`.
pub struct ResponsesFormat;

fn content(model: &Model, text: &str, images: &[Image]) -> Value {
    if images.is_empty() || !model.images {
        return text.into();
    }
    let mut parts = vec![json!({"type": "input_text", "text": text})];
    for image in images {
        let url = image.data_url();
        parts.push(json!({"type": "input_image", "image_url": url, "detail": "auto"}));
    }
    Value::Array(parts)
}

fn call_item(model: &Model, call: &ToolCall) -> Value {
    json!({
        "type": "function_call",
        "call_id": call_id(model, &call.id),
        "name": call_name(call),
        "arguments": call_arguments(call),
    })
}

fn message_item(text: &str) -> Value {
    json!({
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    })
}

impl Format for ResponsesFormat {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn head(&self, request: &Request) -> Map<String, Value> {
        let model = request.model;
        // Without `strict: false`, optional parameters become required.
        let tool = |tool: &ToolSchema| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": false,
            })
        };
        let tools: Vec<_> = request.prompt.tools.iter().map(tool).collect();
        let reasons = model.reasoning || model.reasoning_effort.is_some();
        let reasoning = fields(json!({"effort": model.reasoning_effort, "summary": "auto"}));
        let temperature = if reasons { None } else { model.temperature };
        fields(json!({
            "model": model.name,
            "stream": true,
            "store": false,
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "reasoning": reasons.then_some(reasoning),
            "temperature": temperature,
            "max_output_tokens": model.output_cap(),
            "prompt_cache_key": request.run,
            "tools": null_if_empty(tools),
            "instructions": request.prompt.system,
            "input": [],
        }))
    }

    fn assistant(&self, model: &Model, reply: &Reply) -> Vec<Value> {
        let mut calls = reply.calls.iter();
        let mut rest = reply.text.as_str();
        let mut output = Vec::new();
        // The stored items give the order. Text and calls are filled in from the reply.
        for stored in items(own_reasoning(model, reply)) {
            let filling = match text(&stored["type"]) {
                "function_call" => match calls.next() {
                    Some(call) => call_item(model, call),
                    None => continue,
                },
                "message" => message_item(take_text(&mut rest, number(&stored["bytes"]))),
                _ => json!({}),
            };
            let mut item = fields(stored.clone());
            item.shift_remove("bytes");
            item.extend(fields(filling));
            output.push(Value::Object(item));
        }
        if !rest.is_empty() {
            output.push(message_item(rest));
        }
        for call in calls {
            output.push(call_item(model, call));
        }
        output
    }

    fn between(&self, model: &Model, messages: &[Cow<Message>]) -> Vec<Value> {
        let item = |message: &Cow<Message>| match &**message {
            Message::Tool {
                call,
                output,
                images,
                ..
            } => Some(json!({
                "type": "function_call_output",
                "call_id": call_id(model, call),
                "output": content(model, output, images),
            })),
            Message::User { text, images } => {
                Some(json!({"role": "user", "content": content(model, text, images)}))
            }
            Message::Notice { text, .. } => Some(json!({"role": "user", "content": text})),
            Message::Assistant(_) => None,
        };
        messages.iter().filter_map(item).collect()
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<ResponsesAssembler>::default()
    }
}

/// A reply as far as its stream has come.
#[derive(Default)]
struct ResponsesAssembler {
    /// The output items that are complete.
    items: Vec<Value>,
    /// The response as the closing event gave it.
    closing: Option<Value>,
}

impl Assembler for ResponsesAssembler {
    fn feed(&mut self, event: &Value, stream: &mut dyn FnMut(Delta)) -> Result<bool, ModelError> {
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => stream(Delta::Text(text(&event["delta"]))),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                stream(Delta::Reasoning(text(&event["delta"])));
            }
            "output_item.done" => self.items.push(event["item"].clone()),
            "incomplete" if event["response"]["incomplete_details"]["reason"].is_null() => {
                return Err(errors::truncated());
            }
            "completed" | "incomplete" => self.closing = Some(event["response"].clone()),
            "failed" => return Err(errors::in_stream(&event["response"]["error"])),
            "error" => return Err(errors::in_stream(event.get("error").unwrap_or(event))),
            _ => {}
        }
        Ok(self.closing.is_some())
    }

    fn finish(self: Box<Self>, model: &Model) -> Result<Completion, ModelError> {
        let closing = self.closing.ok_or_else(errors::cut)?;
        match closing["incomplete_details"]["reason"].as_str() {
            Some("max_output_tokens") => return Err(errors::truncated()),
            Some(_) => return Err(errors::refused()),
            None => {}
        }
        // Some servers give the items only in the closing event.
        let output = if self.items.is_empty() {
            items(&closing["output"])
        } else {
            self.items.as_slice()
        };
        Ok(Completion {
            reply: reply_of(output, model),
            usage: usage_in(&closing["usage"]),
        })
    }
}

/// The items are stored without their text and arguments, as the reply holds those already.
fn reply_of(output: &[Value], model: &Model) -> Reply {
    let mut reply = Reply::default();
    let mut stored = Vec::new();
    for item in output {
        let mut kept = fields(item.clone());
        match text(&item["type"]) {
            "message" => {
                let mut said = String::new();
                for part in items(&item["content"]) {
                    said.push_str(text(&part["text"]));
                    said.push_str(text(&part["refusal"]));
                }
                kept.insert("bytes".into(), said.len().into());
                kept.insert("content".into(), json!([]));
                reply.text.push_str(&said);
            }
            "function_call" => {
                reply.calls.push(ToolCall {
                    id: text(&item["call_id"]).to_owned(),
                    name: text(&item["name"]).to_owned(),
                    arguments: text(&item["arguments"]).to_owned(),
                });
                kept.insert("arguments".into(), "".into());
            }
            // Sent back without its encrypted content, the item would name one that the server
            // never stored.
            "reasoning" if !text(&item["encrypted_content"]).is_empty() => {}
            _ => continue,
        }
        stored.push(Value::Object(kept));
    }
    reply.reasoning = reasoning_to_keep(stored, model);
    reply
}

/// What later requests have to send back of a reply's items. `None` if the reply says it all.
fn reasoning_to_keep(mut stored: Vec<Value>, model: &Model) -> Option<Reasoning> {
    // The server refuses a reasoning item that nothing follows.
    while stored.last().is_some_and(is_reasoning) {
        stored.pop();
    }
    if !stored.iter().any(is_reasoning) {
        if stored.iter().all(|item| item["phase"].is_null()) {
            return None;
        }
        // The server refuses an item's id without the reasoning that led to the item.
        for item in stored.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("id");
        }
    }
    Some(Reasoning {
        model: model.id(),
        data: stored.into(),
    })
}

fn is_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
}

fn usage_in(counts: &Value) -> Option<Usage> {
    if !counts.is_object() {
        return None;
    }
    let details = &counts["input_tokens_details"];
    Some(Usage {
        input: number(&counts["input_tokens"]),
        cached: number(&details["cached_tokens"]),
        cache_written: number(&details["cache_write_tokens"]),
        output: number(&counts["output_tokens"]),
    })
}
