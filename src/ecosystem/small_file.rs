//! Reads the files of a project that are only searched for clues, such as manifests.

use std::path::Path;

use crate::text::read_text;

const BYTES_MAX: u64 = 1 << 20;

/// Empty unless the path is a readable file of less than 1 MB.
pub fn read_small(path: &Path) -> String {
    match path.metadata() {
        Ok(found) if found.is_file() && found.len() < BYTES_MAX => {
            read_text(path).unwrap_or_default()
        }
        _ => String::new(),
    }
}
