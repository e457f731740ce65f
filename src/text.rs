//! Text as editors save it: UTF-8, or UTF-16 with a byte order mark, with any line endings.

use std::io::{self, Read};
use std::path::Path;

const TEXT_BYTES_MAX: u64 = 64 << 20;

pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    file.take(TEXT_BYTES_MAX + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > TEXT_BYTES_MAX {
        return Err(io::Error::other("it is over 64 MB"));
    }
    Ok(decode(&bytes))
}
