//! Colours code by the kinds of its tokens.

use std::ops::Range;

use tree_sitter::Parser;

use super::{Language, walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shade {
    Keyword,
    Literal,
    Number,
    Comment,
}

/// `language` is the word after a Markdown fence. The spans are in order and do not overlap.
pub fn highlight(language: &str, code: &str) -> Vec<(Range<usize>, Shade)> {
    let grammar = match language.to_lowercase().as_str() {
        "sh" | "bash" | "shell" | "zsh" => tree_sitter_bash::LANGUAGE.into(),
        "rust" | "rs" => Language::Rust.grammar(),
        "python" | "py" => Language::Python.grammar(),
        "javascript" | "js" | "jsx" | "json" => Language::JavaScript.grammar(),
        "typescript" | "ts" | "tsx" => Language::Tsx.grammar(),
        "go" => Language::Go.grammar(),
        _ => return Vec::new(),
    };
    let mut parser = Parser::new();
    let Some(tree) = parser
        .set_language(&grammar)
        .ok()
        .and_then(|()| parser.parse(code, None))
    else {
        return Vec::new();
    };
    let mut spans = Vec::new();
    walk(tree.root_node(), |node| {
        let kind = node.kind();
        let shade = match node.is_named() {
            true if kind.contains("comment") => Shade::Comment,
            true if kind.contains("string") || kind == "char_literal" => Shade::Literal,
            true if [
                "int", "float", "number", "true", "false", "none", "nil", "null",
            ]
            .iter()
            .any(|start| kind.starts_with(start))
                && node.child_count() == 0 =>
            {
                Shade::Number
            }
            false if kind.len() > 1 && kind.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
                Shade::Keyword
            }
            _ => return true,
        };
        spans.push((node.byte_range(), shade));
        false
    });
    spans
}
