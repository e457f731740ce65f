//! Reads text as editors save it: UTF-8, or UTF-16 with a byte order mark, with Unix or Windows
//! line endings.

use std::io::{self, Read};
use std::path::Path;

const TEXT_BYTES_MAX: u64 = 64 << 20;

/// The text, with `\n` for each `\r\n`. Bytes that are not valid become U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    // A byte order mark overrides the encoding that is named here.
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    text.replace("\r\n", "\n")
}

/// Reads a file of at most 64 MB, and decodes it with [`decode`].
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    file.take(TEXT_BYTES_MAX + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > TEXT_BYTES_MAX {
        return Err(io::Error::other("it is over 64 MB"));
    }
    Ok(decode(&bytes))
}
