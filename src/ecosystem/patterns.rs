//! Matches names against the simple patterns in the descriptions of ecosystems.

use std::path::Path;

/// Whether the file's name fits one of the patterns; see [`fits`].
pub fn is_named<'a>(path: &Path, patterns: impl IntoIterator<Item = &'a &'a str>) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else {
        return false;
    };
    patterns.into_iter().any(|pattern| fits(name, pattern))
}

/// A pattern is `text`, `start*end` or `start*middle*`, where `*` stands for any text.
pub fn fits(name: &str, pattern: &str) -> bool {
    // For speed: most names differ from the pattern in their first byte.
    if !pattern.starts_with('*') && name.as_bytes().first() != pattern.as_bytes().first() {
        return false;
    }
    let Some((start, rest)) = pattern.split_once('*') else {
        return name == pattern;
    };
    let Some(name) = name.strip_prefix(start) else {
        return false;
    };
    match rest.strip_suffix('*') {
        Some(middle) => name.contains(middle),
        None => name.ends_with(rest),
    }
}
