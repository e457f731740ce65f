//! The definitions in a file.

use tree_sitter::Node;

use super::nodes::walk;
use super::source::ParsedSource;

/// The kinds of definition whose bodies hold more definitions.
const CONTAINERS: &[&str] = &[
    "impl_item",
    "trait_item",
    "mod_item",
    "class_definition",
    "class_declaration",
    "abstract_class_declaration",
    "interface_declaration",
    "internal_module",
];
/// The kinds of definition whose bodies are not searched.
const LEAVES: &[&str] = &[
    "function_item",
    "function_signature_item",
    "struct_item",
    "enum_item",
    "union_item",
    "type_item",
    "const_item",
    "static_item",
    "macro_definition",
    "function_definition",
    "function_declaration",
    "generator_function_declaration",
    "method_definition",
    "method_signature",
    "abstract_method_signature",
    "type_alias_declaration",
    "enum_declaration",
    "variable_declarator",
    "assignment",
    "method_declaration",
    "type_spec",
    "const_spec",
    "var_spec",
];
/// No definitions themselves, and what they hold is local or comes from elsewhere.
const SKIPPED: &[&str] = &["arrow_function", "function_expression", "import_statement"];
const HEADER_BYTES_MAX: usize = 160;

/// One entry of an outline: a function, a type, a constant or the like.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub name: String,
    /// The class, type or module around it.
    pub parent: Option<String>,
    /// How many definitions lie around it.
    pub depth: usize,
    /// Its first and last line, counted from 1.
    pub lines: (usize, usize),
    /// The text up to its body, on one line.
    pub header: String,
    /// Its parameter list, without whitespace.
    pub parameters: Option<String>,
}

impl ParsedSource<'_> {
    /// The file's definitions in order, without those inside functions.
    pub fn outline(&self) -> Vec<Definition> {
        let mut found = Vec::new();
        // The last byte and the name of each container around the current node.
        let mut around = Vec::<(usize, String)>::new();
        walk(self.tree.root_node(), |node| {
            let is_container = CONTAINERS.contains(&node.kind());
            let is_definition = node.is_named() && (is_container || LEAVES.contains(&node.kind()));
            if !is_definition {
                return !SKIPPED.contains(&node.kind());
            }
            let Some(name) = self.defined_name(node) else {
                return is_container;
            };
            around.retain(|(end, _)| *end > node.start_byte());
            found.push(self.define(node, name.clone(), &around));
            if is_container {
                around.push((node.end_byte(), name));
            }
            is_container
        });
        found
    }

    /// Without generic parameters. `None` for a target such as `a.b` or `a, b`.
    fn defined_name(&self, node: Node) -> Option<String> {
        let name = ["name", "left", "type"]
            .iter()
            .find_map(|field| node.child_by_field_name(field))?;
        let name = self.text(name);
        if name.contains(['.', '[', '{', ',']) {
            return None;
        }
        Some(name.split('<').next().unwrap_or(name).to_owned())
    }

    fn define(&self, node: Node, name: String, around: &[(usize, String)]) -> Definition {
        // `const f = (a) => …` keeps its parameters and body one level down.
        let field = |name| {
            node.child_by_field_name(name)
                .or_else(|| node.child_by_field_name("value")?.child_by_field_name(name))
        };
        let header = match field("body") {
            Some(body) => &self.text[node.start_byte()..body.start_byte()],
            None => self.text(node).lines().next().unwrap_or_default(),
        };
        let mut header = header.split_whitespace().collect::<Vec<_>>().join(" ");
        header.truncate(header.floor_char_boundary(HEADER_BYTES_MAX));
        let parent = match field("receiver") {
            // A Go method belongs to the type in `(a *A)`.
            Some(receiver) => {
                let receiver = self.text(receiver).trim_end_matches(')');
                receiver.rsplit([' ', '*', '(']).next().map(str::to_owned)
            }
            None => around.last().map(|(_, name)| name.clone()),
        };
        Definition {
            name,
            parent,
            depth: around.len(),
            lines: (node.start_position().row + 1, node.end_position().row + 1),
            header,
            parameters: field("parameters")
                .map(|parameters| self.text(parameters).split_whitespace().collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outlines_five_languages() {
        for (path, text, expected) in [
            (
                "a.rs",
                "struct A;\nimpl<T> B for A {\n fn f(&self) { fn inner() {} }\n}\nconst N: u8 = 1;",
                "A A A.f N",
            ),
            (
                "a.py",
                "X = 1\nclass A:\n    @property\n    def f(self):\n        y = 2\ndef g(): pass",
                "X A A.f g",
            ),
            (
                "a.js",
                "export const f = (a) => { let b; };\nclass A { m() {} }\ntest('x', () => { const c = 1; });",
                "f A A.m",
            ),
            (
                "a.ts",
                "interface I { m(): void }\ntype T = 1;\nexport function f<A>(a: A) {}",
                "I I.m T f",
            ),
            (
                "a.go",
                "package p\ntype A struct{}\nfunc (a *A) M() {}\nfunc F() { var x int }",
                "A A.M F",
            ),
        ] {
            let source = ParsedSource::parse(path.as_ref(), text).unwrap();
            let name = |d: Definition| {
                d.parent
                    .map_or(d.name.clone(), |parent| format!("{parent}.{}", d.name))
            };
            assert_eq!(
                source
                    .outline()
                    .into_iter()
                    .map(name)
                    .collect::<Vec<_>>()
                    .join(" "),
                expected
            );
            assert!(source.error_lines().is_empty(), "{path}");
        }
    }

    #[test]
    fn finds_the_line_that_does_not_parse() {
        assert_eq!(
            ParsedSource::parse("a.py".as_ref(), "a = 1\nb = = 2\nc = 3\n")
                .unwrap()
                .error_lines(),
            [2]
        );
    }
}
