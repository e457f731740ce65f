//! Splits test code into tests, imports and the rest, as tokens that formatting does not change.

use std::ops::Range;

use tree_sitter::Node;

use super::{Language, Source, children, walk};

const NESTING_MAX: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Token {
    pub kind: TokenKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TokenKind {
    Name,
    Literal,
    Symbol,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub kind: UnitKind,
    pub name: Option<String>,
    /// Without a test's own name.
    pub tokens: Vec<Token>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitKind {
    Test,
    Import,
    /// Helpers, fixtures and data.
    Support,
}

/// For text in no language that we parse.
pub fn plain_tokens(text: &str) -> Vec<Token> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    for piece in text.split_inclusive(|c| !is_word(c)) {
        let (word, symbol) = piece.split_at(piece.find(|c| !is_word(c)).unwrap_or(piece.len()));
        let kind = if word.starts_with(|c: char| c.is_ascii_digit()) {
            TokenKind::Literal
        } else {
            TokenKind::Name
        };
        let parts = [
            (kind, word),
            (
                TokenKind::Symbol,
                symbol.trim().trim_matches([',', ';', '"', '\'']),
            ),
        ];
        tokens.extend(parts.into_iter().filter(|(_, text)| !text.is_empty()).map(
            |(kind, text)| Token {
                kind,
                text: text.into(),
            },
        ));
    }
    tokens
}

impl Source<'_> {
    pub fn units(&self) -> Vec<Unit> {
        let mut units = Vec::new();
        self.collect(&children(self.tree.root_node()), 0, &mut units);
        units
    }

    /// Every name in the file.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let tokens = self.tokens(&[self.tree.root_node()], None).into_iter();
        tokens
            .filter(|token| token.kind == TokenKind::Name)
            .map(|token| token.text)
    }

    /// Rust's top-level items that exist only in test builds, with their attributes.
    pub fn test_regions(&self) -> Vec<Range<usize>> {
        if self.language != Language::Rust {
            return Vec::new();
        }
        let items = with_attributes(&children(self.tree.root_node()));
        let for_tests = |item: &&Vec<Node>| {
            let mut attributes = item
                .iter()
                .filter(|node| node.kind() == "attribute_item")
                .map(|node| self.text(*node));
            attributes.any(|text| {
                is_test_attribute(text)
                    || text.starts_with("#[cfg(")
                        && !text.contains("not(test")
                        && ["(test)", "(test,", " test)"]
                            .iter()
                            .any(|word| text.contains(word))
            })
        };
        items
            .iter()
            .filter(for_tests)
            .filter_map(|item| Some(item.first()?.start_byte()..item.last()?.end_byte()))
            .collect()
    }

    /// The examples in Rust's doc comments.
    pub fn doc_tests(&self) -> Vec<Unit> {
        if self.language != Language::Rust {
            return Vec::new();
        }
        let docs = self.text.lines().filter_map(|line| {
            ["///", "//!"]
                .iter()
                .find_map(|mark| line.trim().strip_prefix(mark))
        });
        let docs = docs.collect::<Vec<_>>().join("\n");
        let examples = docs
            .split("```")
            .skip(1)
            .step_by(2)
            .filter(|code| code.contains("assert") && !code.starts_with("text"));
        let code = |example: &str| {
            example
                .lines()
                .filter(|line| !line.trim().starts_with("use ") && !line.trim().starts_with("//"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        examples
            .map(|example| Unit {
                kind: UnitKind::Test,
                name: Some("a doc test".into()),
                tokens: plain_tokens(&code(example)),
            })
            .collect()
    }

    fn collect(&self, nodes: &[Node], depth: usize, units: &mut Vec<Unit>) {
        for item in with_attributes(nodes) {
            let Some(&last) = item.last() else { continue };
            let node = last.child_by_field_name("definition").unwrap_or(last);
            let text = self.text(node);
            let mut name = node.child_by_field_name("name");
            let call = self.javascript_call(node);
            let group = match (node.kind(), &call) {
                ("class_definition" | "mod_item", _) => node.child_by_field_name("body"),
                (_, Some(("describe" | "suite" | "context", arguments))) => {
                    arguments.last().and_then(|f| f.child_by_field_name("body"))
                }
                _ => None,
            };
            if let Some(body) = group
                && depth < NESTING_MAX
            {
                self.collect(&children(body), depth + 1, units);
                continue;
            }
            let named = |start: &str| name.is_some_and(|name| self.text(name).starts_with(start));
            let kind = match (node.kind(), &call) {
                ("function_definition", _) if named("test") => UnitKind::Test,
                ("function_declaration", _)
                    if self.language == Language::Go
                        && (named("Test") && !named("TestMain") || named("Example")) =>
                {
                    UnitKind::Test
                }
                ("function_item", _)
                    if item.iter().any(|part| is_test_attribute(self.text(*part))) =>
                {
                    UnitKind::Test
                }
                (_, Some(("test" | "it", arguments))) => {
                    name = arguments.first().copied();
                    UnitKind::Test
                }
                (kind, _)
                    if kind.contains("import")
                        || [
                            "use_declaration",
                            "mod_item",
                            "package_clause",
                            "extern_crate_declaration",
                        ]
                        .contains(&kind) =>
                {
                    UnitKind::Import
                }
                ("lexical_declaration" | "variable_declaration", _)
                    if text.contains("= require(") =>
                {
                    UnitKind::Import
                }
                ("if_statement", _) if text.starts_with("if __name__") => continue,
                _ => UnitKind::Support,
            };
            let test_name = if kind == UnitKind::Test { name } else { None };
            let tokens = self.tokens(&item, test_name);
            if !tokens.is_empty() {
                units.push(Unit {
                    kind,
                    name: name.map(|name| unquote(self.text(name)).to_owned()),
                    tokens,
                });
            }
        }
    }

    /// Whether it only says when a test is left out. A run shows that better than its words do.
    fn only_skips(&self, node: Node) -> bool {
        let text = self.text(node);
        let is_about_skipping = |text: &str| {
            let head = text
                .split(['(', '=', ':'])
                .next()
                .unwrap_or(text)
                .to_lowercase();
            ["skip", "xfail", "#[cfg", "#[ignore"]
                .iter()
                .any(|word| head.contains(word))
        };
        match node.kind() {
            "decorator" | "attribute_item" | "pair" => is_about_skipping(text),
            "keyword_argument" => text.starts_with("marks"),
            "if_statement" if node.child_by_field_name("alternative").is_none() => {
                let body = node
                    .child_by_field_name("consequence")
                    .map(|body| self.text(body));
                body.is_some_and(|body| {
                    is_about_skipping(body)
                        && body.trim().lines().count() <= 4
                        && !body.contains("assert")
                })
            }
            _ => false,
        }
    }

    /// Whether it only describes a test, or its failure.
    fn is_message(&self, node: Node) -> bool {
        const LABELS: &[&str] = &["msg", "reason", "id", "ids"];
        const REPORTS: &[&str] = &["t.Error", "t.Fatal", "t.Log", "b.Error", "b.Fatal"];
        match node.kind() {
            "keyword_argument" => {
                let name = node.child_by_field_name("name");
                name.is_some_and(|name| LABELS.contains(&self.text(name)))
            }
            "argument_list" => {
                let line = self.text[..node.start_byte()]
                    .rsplit(char::is_whitespace)
                    .next();
                REPORTS
                    .iter()
                    .any(|call| line.is_some_and(|callee| callee.starts_with(call)))
            }
            // How many assertions there are to be.
            "arguments" => [".plan", ".assertions"]
                .iter()
                .any(|call| self.text[..node.start_byte()].ends_with(call)),
            "string" if self.text[..node.start_byte()].trim_end().ends_with(',') => {
                node.next_sibling().is_none()
                    && node
                        .parent()
                        .is_some_and(|parent| parent.kind() == "assert_statement")
            }
            _ => false,
        }
    }

    /// The whole file without its comments and docstrings, with the nesting of each token.
    pub fn code(&self) -> Vec<(&str, &str)> {
        let mut code = Vec::new();
        walk(self.tree.root_node(), |node| {
            let text = self.text(node);
            let is_directive = ["//go:", "// +build", "#!", "/// <"]
                .iter()
                .any(|start| text.starts_with(start));
            let is_docstring = self.language == Language::Python
                && node.kind() == "expression_statement"
                && node.named_child_count() == 1
                && node
                    .named_child(0)
                    .is_some_and(|only| only.kind() == "string");
            if is_docstring || node.kind().contains("comment") && !is_directive {
                return false;
            }
            let is_leaf = node.child_count() == 0 || node.kind().contains("string");
            code.push((node.kind(), if is_leaf { text } else { "" }));
            // Indentation alone can move a statement out of a block.
            if node.kind() == "block" {
                code.extend(
                    children(node)
                        .iter()
                        .filter(|child| !child.is_extra())
                        .map(|_| ("", "")),
                );
            }
            !is_leaf
        });
        code
    }

    /// The first word and the arguments of a statement such as `test.skip("name", () => {})`.
    fn javascript_call<'t>(&self, statement: Node<'t>) -> Option<(&str, Vec<Node<'t>>)> {
        let is_script = !matches!(
            self.language,
            Language::Rust | Language::Python | Language::Go
        );
        let call = statement
            .named_child(0)
            .filter(|call| is_script && call.kind() == "call_expression")?;
        let callee = self
            .text(call.child_by_field_name("function")?)
            .split(['.', '('])
            .next()?;
        Some((callee, children(call.child_by_field_name("arguments")?)))
    }

    fn tokens(&self, nodes: &[Node], except: Option<Node>) -> Vec<Token> {
        let mut tokens = Vec::new();
        let mut visit = |node: Node| {
            let kind = node.kind();
            let text = self.text(node);
            let is_docstring = kind == "expression_statement"
                && node
                    .named_child(0)
                    .is_some_and(|only| only.kind() == "string");
            // Annotations say nothing about what a test expects.
            if Some(node) == except
                || kind.contains("comment")
                || is_docstring
                || self.only_skips(node)
                || self.is_message(node)
                || [",", ";", "->"].contains(&kind)
                || self.language == Language::Python && kind == "type"
            {
                return false;
            }
            let is_literal = node.is_named()
                && (kind.contains("string")
                    || kind.ends_with("literal") && node.named_child_count() == 0
                    || [
                        "integer",
                        "float",
                        "number",
                        "true",
                        "false",
                        "none",
                        "null",
                        "nil",
                        "undefined",
                    ]
                    .contains(&kind));
            let kind = match (is_literal, node.child_count()) {
                (true, _) => TokenKind::Literal,
                (_, 0) if kind.ends_with("identifier") || kind.ends_with("identifier_pattern") => {
                    TokenKind::Name
                }
                (_, 0) => TokenKind::Symbol,
                _ => return true,
            };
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
}

fn unquote(text: &str) -> &str {
    text.trim_matches(['"', '\'', '`'])
}

fn is_test_attribute(text: &str) -> bool {
    let path = text
        .strip_prefix("#[")
        .and_then(|rest| rest.split([']', '(']).next());
    path.is_some_and(|path| path.ends_with("test"))
}

/// Each item with the attributes before it, which Rust's grammar makes its siblings.
fn with_attributes<'t>(nodes: &[Node<'t>]) -> Vec<Vec<Node<'t>>> {
    let nodes: Vec<_> = nodes
        .iter()
        .filter(|node| !node.kind().contains("comment"))
        .copied()
        .collect();
    nodes
        .split_inclusive(|node| node.kind() != "attribute_item")
        .map(<[Node]>::to_vec)
        .collect()
}
