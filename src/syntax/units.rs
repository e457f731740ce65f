//! Splits test code into units: tests, imports and the rest.

use tree_sitter::Node;

use super::language::Language;
use super::nodes::children;
use super::rust_items::{is_test_attribute, with_attributes};
use super::source::ParsedSource;
use super::tokens::{Token, plain_tokens, unquote};

const NESTING_MAX: usize = 16;
/// Beside these, any kind of node with `import` in its name.
const IMPORT_KINDS: &[&str] = &[
    "use_declaration",
    "mod_item",
    "package_clause",
    "extern_crate_declaration",
];

/// One item of a test file, in the form in which its old and new versions are compared.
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

impl ParsedSource<'_> {
    /// The file's items. A class, a module or a `describe` block gives way to the items inside it.
    pub fn units(&self) -> Vec<Unit> {
        let mut units = Vec::new();
        self.collect_units(&children(self.tree.root_node()), 0, &mut units);
        units
    }

    /// The examples in Rust's doc comments that assert something.
    pub fn doc_tests(&self) -> Vec<Unit> {
        if self.language != Language::Rust {
            return Vec::new();
        }
        let mut docs = Vec::new();
        for line in self.text.lines().map(str::trim) {
            if let Some(doc) = line.strip_prefix("///").or(line.strip_prefix("//!")) {
                docs.push(doc);
            }
        }
        let docs = docs.join("\n");
        let is_code =
            |line: &&str| !line.trim().starts_with("use ") && !line.trim().starts_with("//");
        let mut units = Vec::new();
        // Every second part lies between two fences.
        for example in docs.split("```").skip(1).step_by(2) {
            if !example.contains("assert") || example.starts_with("text") {
                continue;
            }
            let code: Vec<&str> = example.lines().filter(is_code).collect();
            units.push(Unit {
                kind: UnitKind::Test,
                name: Some("a doc test".into()),
                tokens: plain_tokens(&code.join("\n")),
            });
        }
        units
    }

    fn collect_units(&self, nodes: &[Node], depth: usize, units: &mut Vec<Unit>) {
        for item in with_attributes(nodes) {
            let Some(&last) = item.last() else { continue };
            // In Python, a decorated definition wraps the real one.
            let node = last.child_by_field_name("definition").unwrap_or(last);
            if let Some(body) = self.group_body(node)
                && depth < NESTING_MAX
            {
                self.collect_units(&children(body), depth + 1, units);
                continue;
            }
            if node.kind() == "if_statement" && self.text(node).starts_with("if __name__") {
                continue;
            }
            let (kind, name) = match self.javascript_call(node) {
                Some(("test" | "it", arguments)) => (UnitKind::Test, arguments.first().copied()),
                _ => (
                    self.unit_kind(node, &item),
                    node.child_by_field_name("name"),
                ),
            };
            let test_name = if kind == UnitKind::Test { name } else { None };
            let tokens = self.tokens(&item, test_name);
            if !tokens.is_empty() {
                let name = name.map(|name| unquote(self.text(name)).to_owned());
                units.push(Unit { kind, name, tokens });
            }
        }
    }

    /// The body of a node that groups tests.
    fn group_body<'t>(&self, node: Node<'t>) -> Option<Node<'t>> {
        if matches!(node.kind(), "class_definition" | "mod_item") {
            return node.child_by_field_name("body");
        }
        match self.javascript_call(node)? {
            ("describe" | "suite" | "context", arguments) => {
                arguments.last()?.child_by_field_name("body")
            }
            _ => None,
        }
    }

    /// `item` is the node together with its attributes.
    fn unit_kind(&self, node: Node, item: &[Node]) -> UnitKind {
        let name = match node.child_by_field_name("name") {
            Some(name) => self.text(name),
            None => "",
        };
        let is_test = match node.kind() {
            "function_definition" => name.starts_with("test"),
            "function_declaration" if self.language == Language::Go => {
                (name.starts_with("Test") && !name.starts_with("TestMain"))
                    || name.starts_with("Example")
            }
            "function_item" => item.iter().any(|part| is_test_attribute(self.text(*part))),
            _ => false,
        };
        let is_import = match node.kind() {
            "lexical_declaration" | "variable_declaration" => {
                self.text(node).contains("= require(")
            }
            kind => kind.contains("import") || IMPORT_KINDS.contains(&kind),
        };
        if is_test {
            UnitKind::Test
        } else if is_import {
            UnitKind::Import
        } else {
            UnitKind::Support
        }
    }

    /// The first word and the arguments of a statement such as `test.skip("name", () => {})`.
    fn javascript_call<'t>(&self, statement: Node<'t>) -> Option<(&str, Vec<Node<'t>>)> {
        if matches!(
            self.language,
            Language::Rust | Language::Python | Language::Go
        ) {
            return None;
        }
        let call = statement.named_child(0)?;
        if call.kind() != "call_expression" {
            return None;
        }
        let callee = self.text(call.child_by_field_name("function")?);
        let first_word = callee.split(['.', '(']).next()?;
        Some((first_word, children(call.child_by_field_name("arguments")?)))
    }
}
