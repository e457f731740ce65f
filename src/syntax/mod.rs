//! Source code through tree-sitter: outlines, syntax errors, and tests as token lists. Pure.

mod highlight;
mod outline;
mod units;

use std::path::Path;

use tree_sitter::{Node, Parser, Tree};

pub use highlight::{Shade, highlight};
pub use outline::Definition;
pub use units::{Token, TokenKind, Unit, UnitKind, plain_tokens};

/// Larger files are generated or data, and slow to parse.
pub const SOURCE_BYTES_MAX: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Go,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()? {
            "rs" => Self::Rust,
            "py" | "pyi" => Self::Python,
            "js" | "mjs" | "cjs" | "jsx" => Self::JavaScript,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            "go" => Self::Go,
            _ => return None,
        })
    }

    fn grammar(self) -> tree_sitter::Language {
        match self {
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::Go => tree_sitter_go::LANGUAGE,
        }
        .into()
    }
}

pub struct Source<'a> {
    text: &'a str,
    language: Language,
    tree: Tree,
}

impl<'a> Source<'a> {
    /// `None` for another language, or a file past the limit.
    pub fn parse(path: &Path, text: &'a str) -> Option<Self> {
        let language = Language::of(path)?;
        if text.len() > SOURCE_BYTES_MAX {
            return None;
        }
        let mut parser = Parser::new();
        parser.set_language(&language.grammar()).ok()?;
        Some(Self {
            text,
            language,
            tree: parser.parse(text, None)?,
        })
    }

    fn text(&self, node: Node) -> &'a str {
        &self.text[node.byte_range()]
    }

    /// The lines, counted from 1, at which the text does not parse.
    pub fn error_lines(&self) -> Vec<usize> {
        let mut lines = Vec::new();
        walk(self.tree.root_node(), |node| {
            // Python's grammar accepts a body that is not indented, as an empty block.
            let broken = node.is_error()
                || node.is_missing()
                || node.kind() == "block" && node.child_count() == 0;
            if broken && !children(node).iter().any(Node::has_error) {
                lines.push(node.start_position().row + 1);
            }
            true
        });
        lines
    }
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

/// Visits nodes in order, without recursion. `visit` returns whether to enter the node.
fn walk<'t>(root: Node<'t>, mut visit: impl FnMut(Node<'t>) -> bool) {
    let mut cursor = root.walk();
    loop {
        if visit(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
        }
    }
}
