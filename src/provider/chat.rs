//! Chat Completions, and the many servers that nearly speak it.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::errors;
use super::format::{Assembler, Format, call_arguments, call_id, call_name, own_reasoning};
use super::interface::{Completion, Delta, Request};
use super::json::{append, fields, is_json, items, null_if_empty, number, text, text_or_json};
use crate::domain::*;

/// The names under which servers send reasoning as plain text.
const REASONING_FIELDS: &[&str] = &["reasoning_content", "reasoning", "reasoning_text"];
const THINK: &str = "<think>";
const THINK_END: &str = "</think>";

/// The format of `POST chat/completions`.
pub struct ChatFormat;

impl Format for ChatFormat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn head(&self, request: &Request) -> Map<String, Value> {
        let model = request.model;
        let tool = |tool: &ToolSchema| json!({"type": "function", "function": tool});
        let tools: Vec<_> = request.prompt.tools.iter().map(tool).collect();
        let cap_name = if model.has(Quirk::MaxCompletionTokens) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        let wants_usage = !model.has(Quirk::NoStreamOptions);
        let caches = model.has(Quirk::CacheControl) && model.name.starts_with("anthropic/");
        fields(json!({
            "model": model.name,
            "stream": true,
            "stream_options": wants_usage.then(|| json!({"include_usage": true})),
            cap_name: model.output_cap(),
            "temperature": model.temperature,
            "reasoning_effort": model.reasoning_effort,
            "cache_control": caches.then(|| json!({"type": "ephemeral"})),
            "tools": null_if_empty(tools),
            "messages": [{"role": "system", "content": request.prompt.system}],
        }))
    }

    fn assistant(&self, model: &Model, reply: &Reply) -> Vec<Value> {
        let echoed = own_reasoning(model, reply);
        let mut calls = Vec::new();
        for (index, call) in reply.calls.iter().enumerate() {
            let mut extra = echoed["extra_content"][index].clone();
            if extra.is_null() && index == 0 && model.has(Quirk::ThoughtSignatures) {
                // Gemini wants a turn's first call signed, and takes this for another model's call.
                let signature = "skip_thought_signature_validator";
                extra = json!({"google": {"thought_signature": signature}});
            }
            calls.push(Value::Object(fields(json!({
                "id": call_id(model, &call.id),
                "type": "function",
                "function": {"name": call_name(call), "arguments": call_arguments(call)},
                "extra_content": extra,
            }))));
        }
        let mut message = fields(json!({
            "role": "assistant",
            "content": reply.text,
            "tool_calls": null_if_empty(calls),
        }));
        if model.has(Quirk::AlwaysReasoningContent) {
            message.insert("reasoning_content".into(), "".into());
        }
        // Each server gets its reasoning back under the name that it used.
        message.extend(echoed["fields"].as_object().cloned().unwrap_or_default());
        vec![message.into()]
    }

    fn between(&self, model: &Model, messages: &[Cow<Message>]) -> Vec<Value> {
        let mut items = Vec::new();
        let mut texts = Vec::new();
        let mut pictures: Vec<&Image> = Vec::new();
        for message in messages {
            match &**message {
                Message::Tool {
                    call,
                    output,
                    images,
                    ..
                } => {
                    let id = call_id(model, call);
                    items.push(json!({"role": "tool", "tool_call_id": id, "content": output}));
                    // A tool's result can only be text here.
                    pictures.extend(images);
                }
                Message::User { text, images } => {
                    texts.push(text.as_str());
                    pictures.extend(images);
                }
                Message::Notice { text, .. } => texts.push(text),
                Message::Assistant(_) => {}
            }
        }
        if !model.images {
            pictures.clear();
        }
        if texts.is_empty() && pictures.is_empty() {
            return items;
        }
        if !items.is_empty() && model.has(Quirk::NoUserAfterTool) {
            items.push(json!({"role": "assistant", "content": "Noted."}));
        }
        // One message, as some chat templates demand alternating roles.
        let text = if texts.is_empty() {
            "The image that you read:".into()
        } else {
            texts.join("\n\n")
        };
        items.push(json!({"role": "user", "content": user_content(text, &pictures)}));
        items
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<ChatAssembler>::default()
    }
}

/// Plain text where there are no pictures, as not every server takes a list of parts.
fn user_content(text: String, pictures: &[&Image]) -> Value {
    if pictures.is_empty() {
        return Value::String(text);
    }
    let mut parts = vec![json!({"type": "text", "text": text})];
    for image in pictures {
        parts.push(json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
    }
    Value::Array(parts)
}

/// A reply as far as its stream has come.
#[derive(Default)]
struct ChatAssembler {
    text: String,
    /// How much of `text` has been shown.
    shown: usize,
    calls: Vec<PartialCall>,
    /// Reasoning as plain text, under the name that the server used.
    reasoning: Map<String, Value>,
    /// Reasoning as OpenRouter's `reasoning_details`.
    details: Vec<Value>,
    finish_reason: Option<String>,
    usage: Option<Usage>,
}

/// A tool call whose pieces are still arriving.
#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    call: ToolCall,
    /// What the server wants back with the call, such as Gemini's signature.
    extra_content: Value,
}

impl Assembler for ChatAssembler {
    fn feed(&mut self, event: &Value, stream: &mut dyn FnMut(Delta)) -> Result<bool, ModelError> {
        let choice = &event["choices"][0];
        let error_places = [&event["error"], &event["x_groq"]["error"], &choice["error"]];
        if let Some(error) = error_places.into_iter().find(|error| !error.is_null()) {
            return Err(errors::in_stream(error));
        }
        let usage_places = [&event["usage"], &event["x_groq"]["usage"], &choice["usage"]];
        if let Some(counts) = usage_places.into_iter().find(|usage| usage.is_object()) {
            self.usage = Some(usage_in(counts));
        }
        // A server that ignores `stream` sends the whole message.
        let delta = if choice["delta"].is_null() {
            &choice["message"]
        } else {
            &choice["delta"]
        };
        self.take_reasoning(delta, stream);
        self.text.push_str(text(&delta["content"]));
        for part in items(&delta["content"]) {
            self.text.push_str(text(&part["text"]));
            for thought in items(&part["thinking"]) {
                stream(Delta::Reasoning(text(&thought["text"])));
            }
        }
        self.show(stream);
        for piece in items(&delta["tool_calls"]) {
            self.take_call(piece);
        }
        let reason = text(&choice["finish_reason"]);
        if !reason.is_empty() {
            self.finish_reason = Some(reason.to_owned());
        }
        Ok(false)
    }

    fn finish(self: Box<Self>, model: &Model) -> Result<Completion, ModelError> {
        match self.finish_reason.as_deref() {
            None => return Err(errors::cut()),
            Some("length" | "model_length") => return Err(errors::truncated()),
            Some("error") => {
                return Err(ModelError::new(
                    ErrorClass::Overloaded,
                    "the provider failed in mid-reply",
                ));
            }
            Some("content_filter") => return Err(errors::refused()),
            Some(_) => {}
        }
        let reasoning = self.reasoning_to_keep(model);
        let calls = self.calls.into_iter().map(|partial| partial.call).collect();
        Ok(Completion {
            reply: Reply {
                text: self.text,
                calls,
                reasoning,
            },
            usage: self.usage,
        })
    }
}

fn usage_in(counts: &Value) -> Usage {
    let details = &counts["prompt_tokens_details"];
    let cached = number(&details["cached_tokens"]).max(number(&counts["prompt_cache_hit_tokens"]));
    Usage {
        input: number(&counts["prompt_tokens"]),
        cached,
        cache_written: number(&details["cache_write_tokens"]),
        output: number(&counts["completion_tokens"]),
    }
}

impl ChatAssembler {
    /// What later requests have to send back with this reply.
    fn reasoning_to_keep(&self, model: &Model) -> Option<Reasoning> {
        let mut data = Map::new();
        if !self.details.is_empty() {
            // The details hold the plain text too.
            data.insert("fields".into(), json!({"reasoning_details": self.details}));
        } else if !self.reasoning.is_empty() {
            data.insert("fields".into(), Value::Object(self.reasoning.clone()));
        }
        let extras: Vec<&Value> = self.calls.iter().map(|call| &call.extra_content).collect();
        if extras.iter().any(|extra| !extra.is_null()) {
            data.insert("extra_content".into(), json!(extras));
        }
        if data.is_empty() {
            return None;
        }
        Some(Reasoning {
            model: model.id(),
            data: data.into(),
        })
    }

    fn take_reasoning(&mut self, delta: &Value, stream: &mut dyn FnMut(Delta)) {
        // Some servers send the same text under two names.
        for name in REASONING_FIELDS {
            let more = text(&delta[*name]);
            if !more.is_empty() {
                append(self.reasoning.entry(*name).or_insert(Value::Null), more);
                stream(Delta::Reasoning(more));
                break;
            }
        }
        for piece in items(&delta["reasoning_details"]) {
            if piece.is_object() {
                self.take_detail(piece);
            }
        }
    }

    /// Joins a piece of text or summary to the detail that it continues. Any other piece is new.
    fn take_detail(&mut self, piece: &Value) {
        let kind = text(&piece["type"]);
        let field = ["text", "summary"]
            .into_iter()
            .find(|field| kind.ends_with(*field));
        if let Some(field) = field
            && let Some(last) = self.details.last_mut()
            && last["type"] == piece["type"]
            && last["index"] == piece["index"]
        {
            append(&mut last[field], text(&piece[field]));
            if !text(&piece["signature"]).is_empty() {
                last["signature"] = piece["signature"].clone();
            }
            return;
        }
        self.details.push(piece.clone());
    }

    /// Shows new text, and a leading `<think>` block as reasoning.
    fn show(&mut self, stream: &mut dyn FnMut(Delta)) {
        let start = self.text.trim_start();
        // The text so far may be the start of the tag.
        if THINK.starts_with(start) {
            return;
        }
        if start.starts_with(THINK) {
            let end = self.text.find(THINK_END).map(|at| at + THINK_END.len());
            if end.is_none_or(|end| end > self.shown) {
                let end = end.unwrap_or(self.text.len());
                stream(Delta::Reasoning(&self.text[self.shown..end]));
                self.shown = end;
            }
        }
        if self.shown < self.text.len() {
            stream(Delta::Text(&self.text[self.shown..]));
            self.shown = self.text.len();
        }
    }

    /// Adds a piece to the call that it continues, or starts a call with it.
    fn take_call(&mut self, piece: &Value) {
        let id = text(&piece["id"]);
        let index = piece["index"].as_u64();
        let name = text(&piece["function"]["name"]);
        let arguments = match &piece["function"]["arguments"] {
            Value::Null => String::new(),
            given => text_or_json(given),
        };
        let at = match self.continued_call(id, index, name, &arguments) {
            Some(at) => at,
            None => {
                self.calls.push(PartialCall {
                    index,
                    ..PartialCall::default()
                });
                self.calls.len() - 1
            }
        };
        let partial = &mut self.calls[at];
        if !id.is_empty() {
            partial.call.id = id.to_owned();
        }
        if !name.is_empty() {
            partial.call.name = name.to_owned();
        }
        partial.call.arguments.push_str(&arguments);
        if !piece["extra_content"].is_null() {
            partial.extra_content = piece["extra_content"].clone();
        }
    }

    /// The position of the call that a piece continues. No one field tells, as servers leave out
    /// indexes, repeat index 0, reuse ids and resend names.
    fn continued_call(
        &self,
        id: &str,
        index: Option<u64>,
        name: &str,
        arguments: &str,
    ) -> Option<usize> {
        let at = self.calls.iter().rposition(|partial| {
            let id_fits = id.is_empty() || partial.call.id.is_empty() || partial.call.id == id;
            let index_fits = index.is_none() || partial.index == index;
            id_fits && index_fits
        })?;
        let call = &self.calls[at].call;
        let only_repeats_name = arguments.is_empty() && !id.is_empty() && call.name == name;
        // A name that comes after whole arguments starts the next call.
        if !name.is_empty() && !only_repeats_name && is_json(&call.arguments) {
            return None;
        }
        Some(at)
    }
}
