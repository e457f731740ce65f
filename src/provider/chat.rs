//! Chat Completions, and the many servers that nearly speak it.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::body::*;
use super::{Completion, Delta, Request, errors};
use crate::domain::*;

const REASONING_FIELDS: &[&str] = &["reasoning_content", "reasoning", "reasoning_text"];
const THINK: &str = "<think>";
const THINK_END: &str = "</think>";

pub struct Chat;

impl Format for Chat {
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
        let caches = model.has(Quirk::CacheControl) && model.name.starts_with("anthropic/");
        fields(json!({
            "model": model.name,
            "stream": true,
            "stream_options": (!model.has(Quirk::NoStreamOptions)).then(|| json!({"include_usage": true})),
            cap_name: model.output_cap(),
            "temperature": model.temperature,
            "reasoning_effort": model.reasoning_effort,
            "cache_control": caches.then(|| json!({"type": "ephemeral"})),
            "tools": (!tools.is_empty()).then_some(tools),
            "messages": [{"role": "system", "content": request.prompt.system}],
        }))
    }

    fn assistant(&self, model: &Model, reply: &Reply) -> Vec<Value> {
        let echoed = own_reasoning(model, reply).unwrap_or(&Value::Null);
        let call = |(index, call): (usize, &ToolCall)| {
            let foreign =
                json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
            let needs_signature = index == 0 && model.has(Quirk::ThoughtSignatures);
            let extra = Some(&echoed["extra_content"][index]).filter(|extra| !extra.is_null());
            fields(json!({
                "id": call_id(model, &call.id),
                "type": "function",
                "function": {"name": call_name(call), "arguments": call_arguments(call)},
                "extra_content": extra.or(needs_signature.then_some(&foreign)),
            }))
        };
        let calls: Vec<_> = reply.calls.iter().enumerate().map(call).collect();
        let mut message = fields(
            json!({"role": "assistant", "content": reply.text, "tool_calls": (!calls.is_empty()).then_some(calls)}),
        );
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
        let mut pictures = Vec::new();
        for message in messages {
            match &**message {
                Message::Tool {
                    call,
                    output,
                    images,
                    ..
                } => {
                    items.push(json!({"role": "tool", "tool_call_id": call_id(model, call), "content": output}));
                    // A tool's result can only be text here.
                    pictures.extend(images);
                }
                Message::User { text, images } => {
                    texts.push(text.as_str());
                    pictures.extend(images);
                }
                Message::Notice { text } => texts.push(text),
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
        let parts = pictures
            .iter()
            .map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
        let parts: Vec<_> = [json!({"type": "text", "text": text})]
            .into_iter()
            .chain(parts)
            .collect();
        items.push(json!({"role": "user", "content": if pictures.is_empty() { json!(text) } else { json!(parts) }}));
        items
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

#[derive(Default)]
struct Stream {
    text: String,
    /// How much of `text` has been shown.
    shown: usize,
    calls: Vec<PartialCall>,
    reasoning: Map<String, Value>,
    details: Vec<Value>,
    finish_reason: Option<String>,
    usage: Option<Usage>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    call: ToolCall,
    extra_content: Value,
}

impl Assembler for Stream {
    fn feed(&mut self, event: &Value, stream: &mut dyn FnMut(Delta)) -> Result<bool, ModelError> {
        let choice = &event["choices"][0];
        if let Some(error) = [&event["error"], &event["x_groq"]["error"], &choice["error"]]
            .into_iter()
            .find(|error| !error.is_null())
        {
            return Err(errors::in_stream(error));
        }
        if let Some(usage) = [&event["usage"], &event["x_groq"]["usage"], &choice["usage"]]
            .into_iter()
            .find(|usage| usage.is_object())
        {
            let details = &usage["prompt_tokens_details"];
            self.usage = Some(Usage {
                input: number(&usage["prompt_tokens"]),
                cached: number(&details["cached_tokens"])
                    .max(number(&usage["prompt_cache_hit_tokens"])),
                cache_written: number(&details["cache_write_tokens"]),
                output: number(&usage["completion_tokens"]),
            });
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
        if let Some(reason) = choice["finish_reason"]
            .as_str()
            .filter(|reason| !reason.is_empty())
        {
            self.finish_reason = Some(reason.to_owned());
        }
        Ok(false)
    }

    fn finish(mut self: Box<Self>, model: &Model) -> Result<Completion, ModelError> {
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
        if !self.details.is_empty() {
            // The text is in the details already.
            self.reasoning = fields(json!({"reasoning_details": self.details}));
        }
        let extras: Vec<_> = self.calls.iter().map(|call| &call.extra_content).collect();
        let has_extras = extras.iter().any(|extra| !extra.is_null());
        let data = fields(json!({
            "fields": (!self.reasoning.is_empty()).then_some(&self.reasoning),
            "extra_content": has_extras.then_some(extras),
        }));
        let reasoning = (!data.is_empty()).then(|| Reasoning {
            model: model.id(),
            data: data.into(),
        });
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

impl Stream {
    fn take_reasoning(&mut self, delta: &Value, stream: &mut dyn FnMut(Delta)) {
        if let Some(name) = REASONING_FIELDS
            .iter()
            .find(|name| !text(&delta[**name]).is_empty())
        {
            append(
                self.reasoning.entry(*name).or_insert(Value::Null),
                text(&delta[*name]),
            );
            stream(Delta::Reasoning(text(&delta[*name])));
        }
        for piece in items(&delta["reasoning_details"])
            .iter()
            .filter(|piece| piece.is_object())
        {
            let field = ["text", "summary"]
                .into_iter()
                .find(|field| text(&piece["type"]).ends_with(field));
            let open = self
                .details
                .last_mut()
                .filter(|last| last["type"] == piece["type"] && last["index"] == piece["index"]);
            match open.zip(field) {
                Some((open, field)) => {
                    append(&mut open[field], text(&piece[field]));
                    if !text(&piece["signature"]).is_empty() {
                        open["signature"] = piece["signature"].clone();
                    }
                }
                None => self.details.push(piece.clone()),
            }
        }
    }

    /// Shows new text, and a leading `<think>` block as reasoning.
    fn show(&mut self, stream: &mut dyn FnMut(Delta)) {
        let start = self.text.trim_start();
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

    /// Servers leave out indexes, repeat index 0, reuse ids and resend names.
    fn take_call(&mut self, piece: &Value) {
        let id = text(&piece["id"]);
        let index = piece["index"].as_u64();
        let function = &piece["function"];
        let name = text(&function["name"]);
        let arguments = match &function["arguments"] {
            Value::Null => String::new(),
            Value::String(part) => part.clone(),
            whole => whole.to_string(),
        };
        let continues = |partial: &PartialCall| {
            (id.is_empty() || partial.call.id.is_empty() || partial.call.id == id)
                && (index.is_none() || partial.index == index)
        };
        let is_whole = |partial: &PartialCall| {
            serde_json::from_str::<serde::de::IgnoredAny>(&partial.call.arguments).is_ok()
        };
        let open = self.calls.iter().rposition(continues);
        let open = open.filter(|at| {
            let resent =
                arguments.is_empty() && !id.is_empty() && self.calls[*at].call.name == name;
            name.is_empty() || resent || !is_whole(&self.calls[*at])
        });
        let at = open.unwrap_or_else(|| {
            self.calls.push(PartialCall {
                index,
                ..PartialCall::default()
            });
            self.calls.len() - 1
        });
        let partial = &mut self.calls[at];
        for (field, value) in [(&mut partial.call.id, id), (&mut partial.call.name, name)] {
            if !value.is_empty() {
                value.clone_into(field);
            }
        }
        partial.call.arguments.push_str(&arguments);
        if !piece["extra_content"].is_null() {
            partial.extra_content = piece["extra_content"].clone();
        }
    }
}
