//! Recovers the thoughts and tool calls that small models and misconfigured servers send as text.

use serde_json::{Map, Value};

use super::json::{is_json, text_or_json};
use crate::domain::{Prompt, Reply, ToolCall};

/// The tags in which models wrap a call.
#[derive(Clone, Copy)]
enum CallTag {
    /// `<tool_call>`, around JSON or around a `<function=` tag.
    ToolCall,
    /// `<function=NAME>`, around the arguments.
    Function,
}

/// Takes a `<think>` block off the text, and turns calls in it into real ones.
pub fn recover(reply: &mut Reply, prompt: &Prompt) {
    let (thought, said) = split_thought(&reply.text);
    let mut said = said.to_owned();
    let mut calls = Vec::new();
    if reply.calls.is_empty() {
        (said, calls) = extract(&said, prompt);
        if calls.is_empty() && said.trim().is_empty() {
            calls = extract(thought, prompt).1;
        }
    }
    if said.len() != reply.text.len() || !calls.is_empty() {
        reply.text = said.trim().to_owned();
        reply.calls.extend(calls);
    }
}

/// The thought, and what follows it. Either tag may be missing: a chat template can supply the
/// first, and the reply may end before the second.
fn split_thought(text: &str) -> (&str, &str) {
    let opened = text.trim_start().starts_with("<think>");
    if let Some((thought, said)) = text.split_once("</think>") {
        // In mid-line, or after a `<think>` in mid-text, the tag is only being talked about.
        let at_line_break = thought.ends_with('\n') || said.starts_with('\n');
        if opened || (at_line_break && !thought.contains("<think>")) {
            return (thought, said);
        }
    }
    if opened { (text, "") } else { ("", text) }
}

/// The text without its calls, and the calls. Only calls of tools on offer count.
fn extract(text: &str, prompt: &Prompt) -> (String, Vec<ToolCall>) {
    for tag in [CallTag::ToolCall, CallTag::Function] {
        let (rest, mut calls) = split_tagged(text, tag);
        calls.retain(|call| prompt.offers(&call.name));
        if !calls.is_empty() {
            return (rest, calls);
        }
    }
    // Plain JSON counts only as the reply's last words; before them it is an example.
    let (before, json) = split_last_code_block(text.trim());
    if is_json(json) {
        let mut calls = from_json(json);
        calls.retain(|call| prompt.offers(&call.name));
        if !calls.is_empty() {
            return (before.to_owned(), calls);
        }
    }
    (text.to_owned(), Vec::new())
}

/// The text outside the tags, and the calls inside them.
fn split_tagged(text: &str, tag: CallTag) -> (String, Vec<ToolCall>) {
    let (open, close) = match tag {
        CallTag::ToolCall => ("<tool_call>", "</tool_call>"),
        CallTag::Function => ("<function=", "</function>"),
    };
    let mut pieces = text.split(open);
    let mut rest = pieces.next().unwrap_or_default().to_owned();
    let mut calls = Vec::new();
    for piece in pieces {
        let (inner, after) = piece.split_once(close).unwrap_or((piece, ""));
        rest.push_str(after);
        let function = match tag {
            CallTag::ToolCall => inner.trim_start().strip_prefix("<function="),
            CallTag::Function => Some(inner),
        };
        let Some(function) = function else {
            calls.extend(from_json(inner));
            continue;
        };
        if let Some(call) = from_tags(function) {
            calls.push(call);
        }
    }
    (rest, calls)
}

/// The text before a fenced block that ends `text`, and the block's code. Without such a block,
/// all of `text` is the code.
fn split_last_code_block(text: &str) -> (&str, &str) {
    if let Some(unclosed) = text.strip_suffix("```")
        && let Some((before, code)) = unclosed.rsplit_once("```")
    {
        return (before, code.trim_start_matches("json"));
    }
    ("", text)
}

/// The calls in the JSON at the start of `text`: one call, or a list of them.
fn from_json(text: &str) -> Vec<ToolCall> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let candidates = match values.next() {
        Some(Ok(Value::Array(list))) => list,
        Some(Ok(one)) => vec![one],
        Some(Err(_)) | None => Vec::new(),
    };
    candidates.iter().filter_map(call_in).collect()
}

/// `{"name": …, "arguments": …}`, which may be wrapped in `{"function": …}`.
fn call_in(value: &Value) -> Option<ToolCall> {
    let call = if value["function"].is_object() {
        &value["function"]
    } else {
        value
    };
    let arguments = call.get("arguments").or(call.get("parameters"))?;
    Some(ToolCall {
        id: String::new(),
        name: call["name"].as_str()?.to_owned(),
        arguments: text_or_json(arguments),
    })
}

/// `NAME><parameter=KEY>VALUE</parameter>…`, or `NAME>{json}`.
fn from_tags(text: &str) -> Option<ToolCall> {
    let (name, body) = text.split_once('>')?;
    let body = body.split("</function>").next()?;
    let mut arguments = Map::new();
    for parameter in body.split("<parameter=").skip(1) {
        let (key, value) = parameter.split_once('>')?;
        let value = value.split("</parameter>").next()?;
        let value = value.strip_prefix('\n').unwrap_or(value);
        let value = value.strip_suffix('\n').unwrap_or(value);
        arguments.insert(key.trim().to_owned(), value.into());
    }
    let arguments = if body.trim_start().starts_with('{') {
        body.trim().to_owned()
    } else {
        Value::from(arguments).to_string()
    };
    Some(ToolCall {
        id: String::new(),
        name: name.trim().to_owned(),
        arguments,
    })
}
