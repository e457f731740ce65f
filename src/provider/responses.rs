//! OpenAI's Responses format, without server-side state.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::body::*;
use super::{Completion, Delta, Request, errors};
use crate::domain::*;

pub struct Responses;

fn content(model: &Model, text: &str, images: &[Image]) -> Value {
    if images.is_empty() || !model.images {
        return text.into();
    }
    let images = images.iter().map(
        |image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}),
    );
    [json!({"type": "input_text", "text": text})]
        .into_iter()
        .chain(images)
        .collect()
}

impl Format for Responses {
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
        let temperature = if reasons { None } else { model.temperature };
        fields(json!({
            "model": model.name,
            "stream": true,
            "store": false,
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "reasoning": reasons.then(|| fields(json!({"effort": model.reasoning_effort, "summary": "auto"}))),
            "temperature": temperature,
            "max_output_tokens": model.output_cap(),
            "prompt_cache_key": request.run,
            "tools": (!tools.is_empty()).then_some(tools),
            "instructions": request.prompt.system,
            "input": [],
        }))
    }

    fn assistant(&self, model: &Model, reply: &Reply) -> Vec<Value> {
        let call = |call: &ToolCall| {
            json!({
                "type": "function_call",
                "call_id": call_id(model, &call.id),
                "name": call_name(call),
                "arguments": call_arguments(call),
            })
        };
        let message = |text: &str| {
            json!({
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": text}],
            })
        };
        let mut calls = reply.calls.iter();
        let mut rest = reply.text.as_str();
        let mut output = Vec::new();
        // The stored items are a frame: text and arguments are kept once, in the reply.
        for frame in items(own_reasoning(model, reply).unwrap_or(&Value::Null)) {
            let filling = match text(&frame["type"]) {
                "function_call" => calls.next().map(call),
                "message" => Some(message(take_text(&mut rest, number(&frame["bytes"])))),
                _ => Some(json!({})),
            };
            output.extend(filling.map(|filling| {
                let mut item = fields(frame.clone());
                item.shift_remove("bytes");
                item.extend(fields(filling));
                Value::from(item)
            }));
        }
        output.extend((!rest.is_empty()).then(|| message(rest)));
        output.extend(calls.map(call));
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
            Message::Notice { text } => Some(json!({"role": "user", "content": text})),
            Message::Assistant(_) => None,
        };
        messages.iter().filter_map(item).collect()
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

#[derive(Default)]
struct Stream {
    items: Vec<Value>,
    /// The response as the closing event gave it.
    closing: Option<Value>,
}

impl Assembler for Stream {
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
        let mut reply = Reply::default();
        let mut frames = Vec::new();
        for item in if self.items.is_empty() {
            items(&closing["output"])
        } else {
            &self.items
        } {
            let mut frame = fields(item.clone());
            match text(&item["type"]) {
                "message" => {
                    let said: String = items(&item["content"])
                        .iter()
                        .flat_map(|part| [text(&part["text"]), text(&part["refusal"])])
                        .collect();
                    frame.insert("bytes".into(), said.len().into());
                    frame.insert("content".into(), json!([]));
                    reply.text.push_str(&said);
                }
                "function_call" => {
                    let field = |name: &str| text(&item[name]).to_owned();
                    reply.calls.push(ToolCall {
                        id: field("call_id"),
                        name: field("name"),
                        arguments: field("arguments"),
                    });
                    frame.insert("arguments".into(), "".into());
                }
                // Without its encrypted content, the server would look for a reasoning item it never stored.
                "reasoning" if !text(&item["encrypted_content"]).is_empty() => {}
                _ => continue,
            }
            frames.push(Value::from(frame));
        }
        // A reasoning item is refused without its successor, and an item's id without its reasoning.
        while frames
            .pop_if(|frame| frame["type"] == "reasoning")
            .is_some()
        {}
        if frames.iter().all(|frame| frame["type"] != "reasoning") {
            for frame in frames.iter_mut().filter_map(Value::as_object_mut) {
                frame.shift_remove("id");
            }
        }
        if frames
            .iter()
            .any(|frame| frame["type"] == "reasoning" || !frame["phase"].is_null())
        {
            reply.reasoning = Some(Reasoning {
                model: model.id(),
                data: frames.into(),
            });
        }
        let usage = closing
            .get("usage")
            .filter(|usage| usage.is_object())
            .map(|usage| Usage {
                input: number(&usage["input_tokens"]),
                cached: number(&usage["input_tokens_details"]["cached_tokens"]),
                cache_written: number(&usage["input_tokens_details"]["cache_write_tokens"]),
                output: number(&usage["output_tokens"]),
            });
        Ok(Completion { reply, usage })
    }
}
