//! Keeps a file's own line endings in the text that an edit adds.

/// Whether most lines end in `\r\n`.
pub fn is_crlf(text: &str) -> bool {
    text.matches("\r\n").count() * 2 > text.matches('\n').count()
}

/// The text with `\r\n` endings if `crlf` is set, and else as it is.
pub fn with_endings(text: &str, crlf: bool) -> String {
    if crlf {
        text.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        text.to_owned()
    }
}

/// The text without its last line ending.
pub fn strip_ending(text: &str) -> &str {
    match text.strip_suffix('\n') {
        Some(rest) => rest.strip_suffix('\r').unwrap_or(rest),
        None => text,
    }
}
