//! Source code through tree-sitter: outlines, syntax errors, and tests as token lists. Pure.

mod highlight;
mod language;
mod nodes;
mod outline;
mod rust_items;
mod source;
mod tokens;
mod units;

pub use highlight::{Shade, highlight};
pub use language::Language;
pub use outline::Definition;
pub use source::{ParsedSource, SOURCE_BYTES_MAX};
pub use tokens::{Token, TokenKind, plain_tokens};
pub use units::{Unit, UnitKind};
