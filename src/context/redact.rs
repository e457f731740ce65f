//! Swaps secrets for placeholders, and back.
//!
//! A placeholder carries a hash of its secret, so an edit that quotes one can be matched against
//! the real file again.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use crate::domain::Digest;

pub const PLACEHOLDER: &str = "[REDACTED:";
const HASH_CHARS: usize = 8;
/// Anything shorter is too likely to be an ordinary word.
const KNOWN_CHARS_MIN: usize = 8;

/// A prefix, and how many token characters follow it at least.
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

    pub fn learn(&self, secret: &str) {
        if secret.len() >= KNOWN_CHARS_MIN {
            self.known
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .push(secret.to_owned());
        }
    }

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
        let secrets = self
            .secrets_in(source)
            .into_iter()
            .map(|range| &source[range]);
        secrets.fold(text.to_owned(), |text, secret| {
            text.replace(&placeholder(secret), secret)
        })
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

    /// In order, and without overlaps.
    pub fn secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        let keys = self.known.read().unwrap_or_else(PoisonError::into_inner);
        let known = keys
            .iter()
            .filter(|key| text.contains(*key))
            .flat_map(|key| {
                text.match_indices(key.as_str())
                    .map(|(at, key)| at..at + key.len())
            });
        let mut found: Vec<_> = known
            .chain(shaped(text))
            .chain(private_keys(text))
            .collect();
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

fn shaped(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    text.split(move |c| !is_token(c))
        .filter(|token| token.len() >= 20)
        .filter_map(move |token| {
            let at = token.as_ptr() as usize - text.as_ptr() as usize;
            // In JSON and string literals, a key may follow an escaped line break.
            let skip = usize::from(text[..at].ends_with('\\'));
            let is_key = |(prefix, chars_min): &(&str, usize)| {
                token[skip..].strip_prefix(prefix).is_some_and(|rest| {
                    // Identifiers such as `sk-some-long-css-class-name` have no long unbroken part.
                    rest.len() >= *chars_min && rest.split(['-', '_']).any(|part| part.len() >= 12)
                })
            };
            KEY_SHAPES
                .iter()
                .any(is_key)
                .then_some(at + skip..at + token.len())
        })
}

/// Each line of a PEM private key by itself, so that line numbers in between do no harm.
fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let mut covered = 0;
    text.match_indices("PRIVATE KEY-----")
        .flat_map(move |(at, marker)| {
            let start = at + marker.len();
            let opens = text[text.floor_char_boundary(at.saturating_sub(30))..at].contains("BEGIN");
            let body = if opens && start >= covered {
                &text[start..]
            } else {
                ""
            };
            let body = body.split("-----").next().unwrap_or_default();
            covered = covered.max(start + body.len());
            body.split(move |c| !is_base64(c))
                .filter(|line| line.len() >= 20)
                .map(move |line| {
                    let at = line.as_ptr() as usize - text.as_ptr() as usize;
                    at + usize::from(text[..at].ends_with('\\'))..at + line.len()
                })
        })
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
