//! A file's text together with its syntax tree.

use std::path::Path;

use tree_sitter::{Node, Tree};

use super::language::Language;
use super::nodes::{children, parse_tree, walk};

/// Larger files are generated or data, and slow to parse.
pub const SOURCE_BYTES_MAX: usize = 2 << 20;

/// A parsed file. The other files of this module add the questions that can be put to it.
pub struct ParsedSource<'a> {
    pub(super) text: &'a str,
    pub(super) language: Language,
    pub(super) tree: Tree,
}

impl<'a> ParsedSource<'a> {
    /// `None` for another language, or a file past the limit.
    pub fn parse(path: &Path, text: &'a str) -> Option<Self> {
        let language = Language::of(path)?;
        if text.len() > SOURCE_BYTES_MAX {
            return None;
        }
        Some(Self {
            text,
            language,
            tree: parse_tree(&language.grammar(), text)?,
        })
    }

    pub(super) fn text(&self, node: Node) -> &'a str {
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
