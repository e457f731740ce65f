//! Small models and misconfigured servers send thoughts and tool calls as text.

use serde_json::{Map, Value};

use crate::domain::{Prompt, Reply, ToolCall};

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

/// Either tag may be missing: a chat template can supply the first.
fn split_thought(text: &str) -> (&str, &str) {
    let opened = text.trim_start().starts_with("<think>");
    match text.split_once("</think>") {
        // In mid-line and unopened, it is only being talked about.
        Some((thought, said))
            if opened
                || !thought.contains("<think>")
                    && (thought.ends_with('\n') || said.starts_with('\n')) =>
        {
            (thought, said)
        }
        _ if opened => (text, ""),
        _ => ("", text),
    }
}

/// The text without its calls, and the calls.
fn extract(text: &str, prompt: &Prompt) -> (String, Vec<ToolCall>) {
    let known = |call: &ToolCall| prompt.offers(&call.name);
    for (open, close) in [
        ("<tool_call>", "</tool_call>"),
        ("<function=", "</function>"),
    ] {
        let mut pieces = text.split(open);
        let mut rest = pieces.next().unwrap_or_default().to_owned();
        let mut calls = Vec::new();
        for piece in pieces {
            let (inner, after) = piece.split_once(close).unwrap_or((piece, ""));
            let tagged = inner
                .trim_start()
                .strip_prefix("<function=")
                .or((open == "<function=").then_some(inner));
            let found = tagged.map_or_else(
                || from_json(inner),
                |tagged| from_tags(tagged).into_iter().collect(),
            );
            calls.extend(found.into_iter().filter(known));
            rest.push_str(after);
        }
        if !calls.is_empty() {
            return (rest, calls);
        }
    }
    // Plain JSON counts only as the reply's last words; before them it is an example.
    let trimmed = text.trim();
    let fenced = trimmed
        .strip_suffix("```")
        .and_then(|rest| rest.rsplit_once("```"));
    let (before, json) = fenced.map_or(("", trimmed), |(before, code)| {
        (before, code.trim_start_matches("json"))
    });
    let whole = serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok();
    let calls: Vec<_> = from_json(json)
        .into_iter()
        .filter(|call| whole && known(call))
        .collect();
    (
        if calls.is_empty() { text } else { before }.to_owned(),
        calls,
    )
}

fn from_json(text: &str) -> Vec<ToolCall> {
    let call = |value: &Value| {
        let value = value
            .get("function")
            .filter(|inner| inner.is_object())
            .unwrap_or(value);
        let arguments = value.get("arguments").or(value.get("parameters"))?;
        let arguments = arguments
            .as_str()
            .map_or_else(|| arguments.to_string(), str::to_owned);
        Some(ToolCall {
            id: String::new(),
            name: value["name"].as_str()?.to_owned(),
            arguments,
        })
    };
    match serde_json::Deserializer::from_str(text)
        .into_iter::<Value>()
        .next()
    {
        Some(Ok(Value::Array(values))) => values.iter().filter_map(call).collect(),
        Some(Ok(value)) => call(&value).into_iter().collect(),
        _ => Vec::new(),
    }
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
        arguments.insert(
            key.trim().to_owned(),
            value.strip_suffix('\n').unwrap_or(value).into(),
        );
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
