//! Swaps secrets for placeholders, and back.
//!
//! A placeholder carries a hash of its secret, so an edit that quotes one can be matched against
//! the real file again.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use crate::domain::Digest;

/// How every placeholder starts.
pub const PLACEHOLDER: &str = "[REDACTED:";
const HASH_CHARS: usize = 8;
/// Anything shorter is too likely to be an ordinary word.
const KNOWN_CHARS_MIN: usize = 8;
/// The shortest text that is taken for a key by its shape alone.
const KEY_CHARS_MIN: usize = 20;

/// The prefixes of well-known services' keys, each with the fewest characters that follow it.
const KEY_SHAPES: &[(&str, usize)] = &[
    ("sk-", 20),
    ("sk_live_", 16),
    ("rk_live_", 16),
    ("gsk_", 20),
    ("nvapi-", 20),
    ("xai-", 30),
    ("hf_", 30),
    ("AIza", 30),
    ("AKIA", 16),
    ("ASIA", 16),
    ("ghp_", 20),
    ("gho_", 20),
    ("ghs_", 20),
    ("ghu_", 20),
    ("github_pat_", 20),
    ("glpat-", 20),
    ("xoxb-", 20),
    ("xoxp-", 20),
    ("npm_", 36),
    ("pypi-AgE", 30),
];

/// Hides the secrets that it has been told, and whatever has the shape of a key.
#[derive(Clone, Default)]
pub struct Redactor {
    /// Shared with its clones, so that all of them hide a key that one has learned.
    known: Arc<RwLock<Vec<String>>>,
}

impl Redactor {
    pub fn new(known: impl IntoIterator<Item = String>) -> Self {
        let redactor = Self::default();
        for secret in known {
            redactor.learn(&secret);
        }
        redactor
    }

    /// Hides this secret from now on.
    pub fn learn(&self, secret: &str) {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if secret.len() >= KNOWN_CHARS_MIN && !known.iter().any(|old| old == secret) {
            known.push(secret.to_owned());
        }
    }

    /// The secrets that it has been told.
    pub fn known(&self) -> Vec<String> {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        known.clone()
    }

    /// What stands for this secret.
    pub fn placeholder_for(secret: &str) -> String {
        placeholder(secret)
    }

    /// The text with a placeholder for each secret.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let secrets = self.secrets_in(text);
        if secrets.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut clean = String::new();
        let mut done = 0;
        for range in secrets {
            clean.push_str(&text[done..range.start]);
            done = range.end;
            clean.push_str(&placeholder(&text[range]));
        }
        Cow::Owned(clean + &text[done..])
    }

    /// Puts back the secrets that occur in `source`. Other placeholders stay.
    pub fn restore(&self, text: &str, source: &str) -> String {
        if !text.contains(PLACEHOLDER) {
            return text.to_owned();
        }
        let mut restored = text.to_owned();
        for range in self.secrets_in(source) {
            let secret = &source[range];
            restored = restored.replace(&placeholder(secret), secret);
        }
        restored
    }

    /// Whatever in `text` has the exact form of a placeholder.
    pub fn placeholder_in(text: &str) -> impl Iterator<Item = &str> {
        text.match_indices(PLACEHOLDER).filter_map(|(at, _)| {
            let whole = text.get(at..at + PLACEHOLDER.len() + HASH_CHARS + 1)?;
            let hash = whole[PLACEHOLDER.len()..].strip_suffix(']')?;
            hash.bytes()
                .all(|byte| byte.is_ascii_hexdigit())
                .then_some(whole)
        })
    }

    /// Where the secrets lie in `text`: in order, and without overlaps.
    pub fn secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        let keys = self.known.read().unwrap_or_else(PoisonError::into_inner);
        let mut found: Vec<Range<usize>> = Vec::new();
        for key in keys.iter() {
            // `contains` is the faster search, and most texts hold no secret.
            if text.contains(key.as_str()) {
                let places = text.match_indices(key.as_str());
                found.extend(places.map(|(at, _)| at..at + key.len()));
            }
        }
        found.extend(shaped_keys(text));
        found.extend(private_keys(text));
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        found
    }
}

fn placeholder(secret: &str) -> String {
    format!(
        "{PLACEHOLDER}{}]",
        &Digest::of(secret).as_str()[..HASH_CHARS]
    )
}

/// Where `part`, which is a slice of `text`, lies in it. In JSON and string literals a key may
/// follow an escaped line break, so a letter after a backslash is left out.
fn unescaped_range(text: &str, part: &str) -> Range<usize> {
    let at = part.as_ptr() as usize - text.as_ptr() as usize;
    let escaped = usize::from(text[..at].ends_with('\\'));
    at + escaped..at + part.len()
}

fn shaped_keys(text: &str) -> Vec<Range<usize>> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mut keys = Vec::new();
    for token in text.split(|c: char| !is_token(c)) {
        if token.len() < KEY_CHARS_MIN {
            continue;
        }
        let range = unescaped_range(text, token);
        if has_a_key_shape(&text[range.clone()]) {
            keys.push(range);
        }
    }
    keys
}

fn has_a_key_shape(token: &str) -> bool {
    KEY_SHAPES.iter().any(|&(prefix, chars_min)| {
        let Some(rest) = token.strip_prefix(prefix) else {
            return false;
        };
        // Identifiers such as `sk-some-long-css-class-name` have no long unbroken part.
        rest.len() >= chars_min && rest.split(['-', '_']).any(|part| part.len() >= 12)
    })
}

/// Each line of a PEM private key by itself, so that line numbers in between do no harm.
fn private_keys(text: &str) -> Vec<Range<usize>> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let mut lines = Vec::new();
    let mut covered = 0;
    for (at, marker) in text.match_indices("PRIVATE KEY-----") {
        let start = at + marker.len();
        let before = &text[text.floor_char_boundary(at.saturating_sub(30))..at];
        if !before.contains("BEGIN") || start < covered {
            continue;
        }
        let body = text[start..].split("-----").next().unwrap_or_default();
        covered = start + body.len();
        for line in body.split(|c: char| !is_base64(c)) {
            if line.len() >= KEY_CHARS_MIN {
                lines.push(unescaped_range(text, line));
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(prefix: &str) -> String {
        format!("{prefix}{}", "Ab3d".repeat(10))
    }

    #[test]
    fn hides_keys_and_puts_them_back() {
        let redactor = Redactor::new(["correct-horse".to_owned(), "short".to_owned()]);
        let pem = format!(
            "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
            key("M")
        );
        let keys = KEY_SHAPES
            .iter()
            .map(|(prefix, _)| format!("a=\"{}\" b=\"\\n{0}\"", key(prefix)));
        for source in keys.chain([pem, "pw=correct-horse;".into()]) {
            let clean = redactor.redact(&source);
            assert!(
                !clean.contains("Ab3d") && !clean.contains("horse"),
                "{clean}"
            );
            assert!(Redactor::placeholder_in(&clean).next().is_some());
            assert_eq!(redactor.restore(&clean, &source), source);
            assert_eq!(redactor.restore(&clean, "another file"), clean);
        }
    }

    #[test]
    fn leaves_ordinary_text_alone() {
        let redactor = Redactor::new(["short".to_owned()]);
        for text in [
            "a short task-runner-configuration-documentation",
            ".sk-fading-circle-inner-child-element {}",
            "hf_hub_download_with_a_retry_and_a_long_name()",
            "commit 0123456789abcdef0123456789abcdef01234567",
        ] {
            assert_eq!(redactor.redact(text), text);
        }
    }
}
