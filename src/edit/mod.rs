//! Text edits. Pure: bytes in, bytes out. An edit changes only what it matched, and an edit
//! that could mean two places changes nothing.
//!
//! An edit arrives as a quote and its replacement (`replacing`) or as a `patch`. Both can match
//! `loose`ly, and both explain a failure with `miss`.

mod elision;
mod hunks;
mod indentation;
mod line_endings;
mod loose;
mod miss;
mod patch;
mod replacing;
mod splice;
mod text_file;

#[cfg(test)]
mod tests;

pub use elision::refuse_elision;
pub use line_endings::{is_crlf, with_endings};
pub use patch::{FilePatch, PatchOperation, parse_patch};
pub use replacing::replace;
pub use text_file::TextFile;
