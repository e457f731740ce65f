//! Reads a language server's answers into the protocol's types. Lists are read one item at a time,
//! so that an item that breaks the protocol does not cost the others.

use lsp_types::{Diagnostic, DiagnosticSeverity, Location, LocationLink, Position, Range, Url};
use serde::Deserialize;
use serde_json::Value;

const LOCATIONS_MAX: usize = 60;

/// The protocol often allows one value in place of a list.
fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    }
}

/// `None` if `list` is no list.
pub fn diagnostics(list: &Value) -> Option<Vec<Diagnostic>> {
    let mut found = Vec::new();
    for item in list.as_array()? {
        found.push(Diagnostic::deserialize(item).unwrap_or_else(|_| salvage_diagnostic(item)));
    }
    Some(found)
}

/// The parts that we show of a malformed diagnostic. A negative column must not hide an error.
fn salvage_diagnostic(item: &Value) -> Diagnostic {
    Diagnostic {
        range: start_line_of(item),
        severity: DiagnosticSeverity::deserialize(&item["severity"]).ok(),
        message: String::deserialize(&item["message"]).unwrap_or_default(),
        ..Default::default()
    }
}

/// The paragraphs of an answer to `textDocument/hover`.
pub fn hover_texts(answer: &Value) -> Vec<String> {
    let mut texts = Vec::new();
    for part in one_or_many(&answer["contents"]) {
        // The protocol's three forms are a string, or an object with a `value`.
        if let Some(text) = part.as_str().or(part["value"].as_str()) {
            texts.push(text.to_owned());
        }
    }
    texts
}

/// The first places in an answer to `textDocument/definition` or `textDocument/references`.
pub fn locations(answer: &Value) -> Vec<Location> {
    let mut found = Vec::new();
    for item in one_or_many(answer).iter().take(LOCATIONS_MAX) {
        if let Ok(location) = Location::deserialize(item) {
            found.push(location);
        } else if let Ok(link) = LocationLink::deserialize(item) {
            found.push(Location::new(link.target_uri, link.target_selection_range));
        } else if let Ok(uri) = Url::deserialize(&item["uri"]) {
            found.push(Location::new(uri, start_line_of(item)));
        }
    }
    found
}

/// The start of the first line of an item whose `range` is malformed.
fn start_line_of(item: &Value) -> Range {
    let line = u32::deserialize(&item["range"]["start"]["line"]).unwrap_or(0);
    let start = Position::new(line, 0);
    Range::new(start, start)
}
