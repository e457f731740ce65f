//! Counts and short lists in English, for messages of every layer.

use std::path::PathBuf;

/// "1 file", "2 files".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few items, and how many were left out: "a, b and 3 more".
pub(crate) fn first_few(items: &[impl AsRef<str>], shown: usize) -> String {
    let head: Vec<&str> = items.iter().take(shown).map(AsRef::as_ref).collect();
    let head = head.join(", ");
    match items.len().saturating_sub(shown) {
        0 => head,
        rest => format!("{head} and {rest} more"),
    }
}

/// [`first_few`] for paths.
pub(crate) fn first_paths<'a>(
    paths: impl IntoIterator<Item = &'a PathBuf>,
    shown: usize,
) -> String {
    let names: Vec<_> = paths
        .into_iter()
        .map(|path| path.to_string_lossy())
        .collect();
    first_few(&names, shown)
}
