//! Attaches the files that a message mentions as `@path`.

use std::path::Path;

use crate::domain::{Image, Permissions};
use crate::edit::TextFile;
use crate::{policy, workspace};

/// Opens each file that is attached to a message.
pub const ATTACHMENT: &str = "\n\n<attached ";
const TEXT_BYTES_MAX: u64 = 40_000;
const IMAGE_BYTES_MAX: u64 = 3_700_000;

/// `text` with the text files that it mentions, and the images that it mentions. What the model may
/// not read stays out.
pub fn attach(
    text: &str,
    root: &Path,
    cwd: &Path,
    permissions: &Permissions,
) -> (String, Vec<Image>) {
    let mut message = text.to_owned();
    let mut images = Vec::new();
    let hides = policy::hides(permissions, crate::tools::path_tools());
    for name in mentioned_files(text, cwd) {
        let real = workspace::resolve(&cwd.join(name));
        let Ok(metadata) = real.metadata() else {
            continue;
        };
        let size = metadata.len();
        if hides(real.strip_prefix(root).unwrap_or(&real)) || size > IMAGE_BYTES_MAX {
            continue;
        }
        let bytes = std::fs::read(&real).unwrap_or_default();
        if let Some(image) = Image::from_bytes(&bytes) {
            images.push(image);
        } else if real.starts_with(root)
            && size <= TEXT_BYTES_MAX
            && let Some(document) = TextFile::decode(&bytes)
        {
            let content = document.text.trim_end();
            message.push_str(&format!(
                "{ATTACHMENT}path={name:?}>\n{content}\n</attached>"
            ));
        }
    }
    (message, images)
}

/// Each `@name` and `@"name"` that starts a word and names a file, once.
fn mentioned_files<'a>(text: &'a str, cwd: &Path) -> Vec<&'a str> {
    let mut mentioned = Vec::new();
    for (at, _) in text.match_indices('@') {
        let starts_a_word = at == 0 || text[..at].ends_with(char::is_whitespace);
        if !starts_a_word {
            continue;
        }
        let rest = &text[at + 1..];
        let word = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => rest.split(char::is_whitespace).next(),
        };
        let word = word.unwrap_or_default();
        let without_punctuation = word.trim_end_matches(['.', ',', ':', ';', '?', '!', ')']);
        for name in [word, without_punctuation] {
            if cwd.join(name).is_file() && !mentioned.contains(&name) {
                mentioned.push(name);
                break;
            }
        }
    }
    mentioned
}
