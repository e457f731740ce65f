//! Turns code into tokens that formatting and comments do not change, so that two versions of it
//! can be compared.

use tree_sitter::Node;

use super::language::Language;
use super::nodes::{children, walk};
use super::source::ParsedSource;

const LITERAL_KINDS: &[&str] = &[
    "integer",
    "float",
    "number",
    "true",
    "false",
    "none",
    "null",
    "nil",
    "undefined",
];
/// Comments that start like this are read by a compiler or by the system.
const DIRECTIVES: &[&str] = &["//go:", "// +build", "#!", "/// <"];
const SKIP_MARKS: &[&str] = &["skip", "xfail", "#[cfg", "#[ignore"];
/// Python's keyword arguments that only label a test or a failure.
const LABELS: &[&str] = &["msg", "reason", "id", "ids"];
/// Go's calls whose arguments are only a message.
const REPORTS: &[&str] = &["t.Error", "t.Fatal", "t.Log", "b.Error", "b.Fatal"];

/// A word or a symbol. A string has lost its quotes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Token {
    pub kind: TokenKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TokenKind {
    Name,
    Literal,
    /// An operator or a bracket, and in parsed code also a keyword.
    Symbol,
}

/// The tokens of text in no language that we parse.
pub fn plain_tokens(text: &str) -> Vec<Token> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    for piece in text.split_inclusive(|c| !is_word(c)) {
        let (word, symbol) = piece.split_at(piece.find(|c| !is_word(c)).unwrap_or(piece.len()));
        if !word.is_empty() {
            let kind = if word.starts_with(|c: char| c.is_ascii_digit()) {
                TokenKind::Literal
            } else {
                TokenKind::Name
            };
            tokens.push(Token {
                kind,
                text: word.into(),
            });
        }
        let symbol = symbol.trim().trim_matches([',', ';', '"', '\'']);
        if !symbol.is_empty() {
            tokens.push(Token {
                kind: TokenKind::Symbol,
                text: symbol.into(),
            });
        }
    }
    tokens
}

impl ParsedSource<'_> {
    /// Every name in the file.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let tokens = self.tokens(&[self.tree.root_node()], None).into_iter();
        tokens
            .filter(|token| token.kind == TokenKind::Name)
            .map(|token| token.text)
    }

    /// The kind and text of each node, without comments and docstrings. Two versions of a file
    /// for which this is equal are the same program.
    pub fn code(&self) -> Vec<(&str, &str)> {
        let mut code = Vec::new();
        walk(self.tree.root_node(), |node| {
            let text = self.text(node);
            let is_directive = DIRECTIVES.iter().any(|start| text.starts_with(start));
            let is_comment = node.kind().contains("comment") && !is_directive;
            let is_docstring = self.language == Language::Python
                && node.named_child_count() == 1
                && is_string_statement(node);
            if is_comment || is_docstring {
                return false;
            }
            let is_leaf = node.child_count() == 0 || node.kind().contains("string");
            code.push((node.kind(), if is_leaf { text } else { "" }));
            // Indentation alone can move a statement out of a block, so each one leaves a mark.
            if node.kind() == "block" {
                for child in children(node) {
                    if !child.is_extra() {
                        code.push(("", ""));
                    }
                }
            }
            !is_leaf
        });
        code
    }

    /// The tokens of `nodes` that bear on what a test expects, apart from those of `except`.
    pub(super) fn tokens(&self, nodes: &[Node], except: Option<Node>) -> Vec<Token> {
        let mut tokens = Vec::new();
        let mut visit = |node: Node| {
            if Some(node) == except || self.expects_nothing(node) {
                return false;
            }
            let Some(kind) = token_kind(node) else {
                return true;
            };
            let text = self.text(node);
            let text = if text.starts_with(|c: char| c.is_ascii_digit()) {
                text.replace('_', "")
            } else {
                unquote(text).replace("\\'", "'").replace("\\\"", "\"")
            };
            tokens.push(Token { kind, text });
            false
        };
        for node in nodes {
            walk(*node, &mut visit);
        }
        tokens
    }

    /// Comments, separators, messages and type annotations say nothing about what a test expects.
    fn expects_nothing(&self, node: Node) -> bool {
        let kind = node.kind();
        kind.contains("comment")
            || is_string_statement(node)
            || self.only_skips(node)
            || self.is_message(node)
            || [",", ";", "->"].contains(&kind)
            || (self.language == Language::Python && kind == "type")
    }

    /// Whether the node only says when a test is skipped. Running the tests shows that better.
    fn only_skips(&self, node: Node) -> bool {
        let text = self.text(node);
        match node.kind() {
            "decorator" | "attribute_item" | "pair" => is_about_skipping(text),
            "keyword_argument" => text.starts_with("marks"),
            "if_statement" if node.child_by_field_name("alternative").is_none() => {
                let Some(body) = node.child_by_field_name("consequence") else {
                    return false;
                };
                let body = self.text(body);
                is_about_skipping(body)
                    && body.trim().lines().count() <= 4
                    && !body.contains("assert")
            }
            _ => false,
        }
    }

    /// Whether the node only describes a test, or its failure.
    fn is_message(&self, node: Node) -> bool {
        let before = &self.text[..node.start_byte()];
        match node.kind() {
            "keyword_argument" => {
                let name = node.child_by_field_name("name");
                name.is_some_and(|name| LABELS.contains(&self.text(name)))
            }
            "argument_list" => {
                let callee = before
                    .rsplit(char::is_whitespace)
                    .next()
                    .unwrap_or_default();
                REPORTS.iter().any(|call| callee.starts_with(call))
            }
            // `t.plan(2)` says how many assertions there are to be.
            "arguments" => before.ends_with(".plan") || before.ends_with(".assertions"),
            // The message in `assert x, "why"`.
            "string" if before.trim_end().ends_with(',') => {
                node.next_sibling().is_none()
                    && node
                        .parent()
                        .is_some_and(|parent| parent.kind() == "assert_statement")
            }
            _ => false,
        }
    }
}

/// `None` for a node that is made of several tokens.
fn token_kind(node: Node) -> Option<TokenKind> {
    let kind = node.kind();
    let is_literal = kind.contains("string")
        || (kind.ends_with("literal") && node.named_child_count() == 0)
        || LITERAL_KINDS.contains(&kind);
    if node.is_named() && is_literal {
        Some(TokenKind::Literal)
    } else if node.child_count() > 0 {
        None
    } else if kind.ends_with("identifier") || kind.ends_with("identifier_pattern") {
        Some(TokenKind::Name)
    } else {
        Some(TokenKind::Symbol)
    }
}

/// Whether the node is a statement that begins with a bare string, as a docstring is.
fn is_string_statement(node: Node) -> bool {
    node.kind() == "expression_statement"
        && node
            .named_child(0)
            .is_some_and(|first| first.kind() == "string")
}

fn is_about_skipping(code: &str) -> bool {
    let head = code
        .split(['(', '=', ':'])
        .next()
        .unwrap_or(code)
        .to_lowercase();
    SKIP_MARKS.iter().any(|mark| head.contains(mark))
}

pub fn unquote(text: &str) -> &str {
    text.trim_matches(['"', '\'', '`'])
}
