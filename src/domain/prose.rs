//! Files that only people read.

use std::path::Path;

const PROSE_EXTENSIONS: &[&str] = &["md", "markdown", "mdx", "rst", "adoc", "rdoc"];
const PROSE_NAMES: &[&str] = &[
    "README",
    "LICENSE",
    "LICENCE",
    "COPYING",
    "NOTICE",
    "AUTHORS",
    "CHANGES",
    "CHANGELOG",
    "NEWS",
    "HISTORY",
    "CONTRIBUTORS",
    "TODO",
    "NOTES",
];

/// Whether the file is documentation, to judge by its name.
pub(crate) fn is_prose(path: &Path) -> bool {
    let extension = path.extension().unwrap_or("txt".as_ref());
    if extension != "txt" {
        return PROSE_EXTENSIONS.iter().any(|prose| extension == *prose);
    }
    let stem = path.file_stem().unwrap_or_default();
    PROSE_NAMES
        .iter()
        .any(|name| stem.eq_ignore_ascii_case(name))
}
