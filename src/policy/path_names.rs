//! What the spelling of a path means, without a look at the disk.

use std::path::{Component, Path, PathBuf};

/// Removes `.` and `..` without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normal.pop(),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

/// Windows and macOS ignore case, and Windows also trailing dots and spaces and stream names.
pub fn as_windows_reads(name: &str) -> String {
    name.split(':')
        .next()
        .unwrap_or(name)
        .trim_end_matches(['.', ' '])
        .to_lowercase()
}

/// Whether some part of the path has one of these lowercase names, on any system.
pub fn has_component(path: &Path, names: &[&str]) -> bool {
    let text = path.to_string_lossy();
    text.split(['/', '\\'])
        .any(|part| names.contains(&as_windows_reads(part).as_str()))
}

/// Whether Windows would take it for a drive, a network share or a device.
pub fn is_windows_path(text: &str) -> bool {
    let is_drive = matches!(text.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    let is_share = text.starts_with("\\\\");
    let name = text
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(text)
        .to_lowercase();
    let stem = name.split('.').next().unwrap_or_default();
    let is_port = matches!(
        stem.as_bytes(),
        [b'c', b'o', b'm', b'1'..=b'9'] | [b'l', b'p', b't', b'1'..=b'9']
    );
    let is_device = is_port || stem == "nul" || ["con", "prn"].contains(&name.as_str());
    is_drive || is_share || is_device
}
