//! The files of a tree, as text.

use std::path::{Component, Path};

use anyhow::Result;

use crate::domain::{TreeId, Trees, Version};

/// Empty where there is no file.
pub fn text_of(trees: &dyn Trees, version: Option<&Version>) -> Result<String> {
    let Some(version) = version else {
        return Ok(String::new());
    };
    let bytes = trees.content(version)?;
    let text = crate::text::decode(&bytes);
    if !text.contains('\u{fffd}') {
        return Ok(text);
    }
    // Two bytes that are no UTF-8 still have to differ.
    Ok(encoding_rs::WINDOWS_1252
        .decode(&bytes)
        .0
        .replace("\r\n", "\n"))
}

/// For a word of some command, which may be no path at all. Empty if it names no file of the tree.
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
