//! Finds the items of a Rust file that are tests, by their attributes.

use std::ops::Range;

use tree_sitter::Node;

use super::language::Language;
use super::nodes::children;
use super::source::ParsedSource;

impl ParsedSource<'_> {
    /// Rust's top-level items that exist only in test builds, with their attributes.
    pub fn test_regions(&self) -> Vec<Range<usize>> {
        if self.language != Language::Rust {
            return Vec::new();
        }
        let mut regions = Vec::new();
        for item in with_attributes(&children(self.tree.root_node())) {
            if item.iter().any(|node| self.marks_test_code(*node))
                && let Some(first) = item.first()
                && let Some(last) = item.last()
            {
                regions.push(first.start_byte()..last.end_byte());
            }
        }
        regions
    }

    /// Whether the node is an attribute such as `#[test]` or `#[cfg(test)]`.
    fn marks_test_code(&self, node: Node) -> bool {
        if node.kind() != "attribute_item" {
            return false;
        }
        let text = self.text(node);
        let is_cfg_test = text.starts_with("#[cfg(")
            && !text.contains("not(test")
            && ["(test)", "(test,", " test)"]
                .iter()
                .any(|word| text.contains(word));
        is_test_attribute(text) || is_cfg_test
    }
}

/// `#[test]`, `#[async_std::test]`, `#[rstest]` and the like.
pub fn is_test_attribute(text: &str) -> bool {
    let path = text
        .strip_prefix("#[")
        .and_then(|rest| rest.split([']', '(']).next());
    path.is_some_and(|path| path.ends_with("test"))
}

/// Each item with the attributes before it, which Rust's grammar makes its siblings.
pub fn with_attributes<'t>(nodes: &[Node<'t>]) -> Vec<Vec<Node<'t>>> {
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
