//! Colours code by the kinds of its tokens.

use std::ops::Range;

use tree_sitter::Node;

use super::language::Language;
use super::nodes::{parse_tree, walk};

/// Nodes whose kind starts with one of these are coloured like numbers.
const CONSTANT_KINDS: &[&str] = &[
    "int", "float", "number", "true", "false", "none", "nil", "null",
];

/// The kinds of token that get a colour of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shade {
    Keyword,
    Literal,
    Number,
    Comment,
}

/// `language` is the word after a Markdown fence. The spans are in order and do not overlap.
pub fn highlight(language: &str, code: &str) -> Vec<(Range<usize>, Shade)> {
    let grammar: tree_sitter::Language = match language.to_lowercase().as_str() {
        "sh" | "bash" | "shell" | "zsh" => tree_sitter_bash::LANGUAGE.into(),
        "rust" | "rs" => Language::Rust.grammar(),
        "python" | "py" => Language::Python.grammar(),
        "javascript" | "js" | "jsx" | "json" => Language::JavaScript.grammar(),
        "typescript" | "ts" | "tsx" => Language::Tsx.grammar(),
        "go" => Language::Go.grammar(),
        _ => return Vec::new(),
    };
    let Some(tree) = parse_tree(&grammar, code) else {
        return Vec::new();
    };
    let mut spans = Vec::new();
    walk(tree.root_node(), |node| {
        let Some(shade) = shade_of(node) else {
            return true;
        };
        spans.push((node.byte_range(), shade));
        false
    });
    spans
}

fn shade_of(node: Node) -> Option<Shade> {
    let kind = node.kind();
    if !node.is_named() {
        // The kind of an unnamed node is its own text.
        let is_a_word = kind.len() > 1 && kind.bytes().all(|byte| byte.is_ascii_alphabetic());
        return if is_a_word {
            Some(Shade::Keyword)
        } else {
            None
        };
    }
    if kind.contains("comment") {
        Some(Shade::Comment)
    } else if kind.contains("string") || kind == "char_literal" {
        Some(Shade::Literal)
    } else if node.child_count() == 0 && CONSTANT_KINDS.iter().any(|start| kind.starts_with(start))
    {
        Some(Shade::Number)
    } else {
        None
    }
}
