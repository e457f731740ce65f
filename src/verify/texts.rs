//! Reads files out of a stored git tree as text, so that their versions can be compared and
//! searched. A missing file reads as empty, and no encoding is an error.

use std::path::{Component, Path};

use anyhow::Result;

use crate::domain::{TreeId, Trees, Version};

/// The text of one version of a file. Empty if there is no such file.
pub fn text_of(trees: &dyn Trees, version: Option<&Version>) -> Result<String> {
    let Some(version) = version else {
        return Ok(String::new());
    };
    let bytes = trees.content(version)?;
    let text = crate::text::decode(&bytes);
    if !text.contains('\u{fffd}') {
        return Ok(text);
    }
    // All invalid bytes would read as U+FFFD, and a change from one to another be missed. In
    // Windows-1252, each byte is a character of its own.
    let legacy = encoding_rs::WINDOWS_1252.decode(&bytes).0;
    Ok(legacy.replace("\r\n", "\n"))
}

/// The text of the file at `path`, or empty if the tree has none. `path` may be any word of a
/// command, so it need not be a valid path.
pub fn text_at(trees: &dyn Trees, tree: &TreeId, path: &Path) -> Result<String> {
    let path = crate::policy::normalize(path);
    let is_inside = path
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    let bytes = path.as_os_str().as_encoded_bytes();
    if !is_inside || bytes.is_empty() || bytes.contains(&0) {
        return Ok(String::new());
    }
    text_of(trees, trees.version(tree, &path)?.as_ref())
}
