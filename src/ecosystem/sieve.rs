//! Decides, one key at a time, which part of a tool's settings a command may see.
//!
//! A key is the path to a value, joined with dots, such as `registries.work.token`. That of a
//! variable is `$` and its name. Patterns see a key in lower case and with `_` for `-`.

use super::addresses::{note_login, without_logins};
use super::patterns::fits;

/// Stands in for a token that a tool insists on having. The proxy sends the real one.
pub const PLACEHOLDER: &str = "added-by-the-proxy";
/// A name with a word that ends in one of these is that of a secret.
const SECRET_WORDS: &[&str] = &["token", "password", "passwd", "passphrase", "secret"];
/// So is a name whose last word is one of these.
const SECRET_LAST_WORDS: &[&str] = &["auth", "key", "apikey", "pass", "pat", "pwd"];

type KeyPatterns = &'static [&'static str];

/// One kind of settings file. A description ends in `..NO_SETTINGS`.
pub struct ToolSettings {
    /// Where such files are, with those that take precedence first; see `UserSetup::paths`.
    pub places: &'static [&'static str],
    /// Writes the file again with what the sieve lets through. `None` if it cannot be parsed.
    pub sift: fn(&str, &mut Sieve) -> Option<String>,
    /// The keys that are known to be harmless. All others are dropped.
    pub kept: KeyPatterns,
    /// Keys that hold a secret unless they are kept, although their names do not say so.
    pub secret: KeyPatterns,
    /// Keys that name another file of this kind.
    pub includes: KeyPatterns,
    /// Keys that name a file which is harmless as it is.
    pub companions: KeyPatterns,
}

/// Files of which nothing is shown.
pub const NO_SETTINGS: ToolSettings = ToolSettings {
    places: &[],
    sift: |_, _| None,
    kept: &[],
    secret: &[],
    includes: &[],
    companions: &[],
};

/// A value that the user has set, in a file or a variable.
#[derive(Clone)]
pub struct StatedSetting {
    /// As patterns see it.
    pub key: String,
    /// The key as it was written. It is as long as `key`.
    pub spelling: String,
    pub value: String,
}

impl StatedSetting {
    pub fn new(spelling: &str, value: &str) -> Self {
        Self {
            key: normal_key(spelling),
            spelling: spelling.to_owned(),
            value: value.to_owned(),
        }
    }

    pub fn is_any(&self, patterns: &[&str]) -> bool {
        fits_any(&self.key, patterns)
    }

    /// The part of the key, as it was written, between this start and this end.
    pub fn between(&self, start: &str, end: &str) -> Option<&str> {
        let inner = self.key.strip_prefix(start)?.strip_suffix(end)?;
        self.spelling.get(start.len()..start.len() + inner.len())
    }
}

/// The value of the first setting with this key.
pub fn value_of<'a>(settings: &'a [StatedSetting], key: &str) -> Option<&'a str> {
    let key = normal_key(key);
    let found = settings.iter().find(|setting| setting.key == key)?;
    Some(found.value.as_str())
}

/// Is given each value of one file, and remembers what it has seen.
#[derive(Default)]
pub struct Sieve {
    kept: KeyPatterns,
    secret: KeyPatterns,
    placeholders: &'static [(&'static str, &'static str)],
    pub stated: Vec<StatedSetting>,
    pub secrets: Vec<String>,
}

impl Sieve {
    pub fn new(kind: &ToolSettings, placeholders: &'static [(&'static str, &'static str)]) -> Self {
        Self {
            kept: kind.kept,
            secret: kind.secret,
            placeholders,
            stated: Vec::new(),
            secrets: Vec::new(),
        }
    }

    /// What a command sees in place of the value. `None` if the key is dropped.
    pub fn pass(&mut self, key: &str, value: &str) -> Option<String> {
        let setting = StatedSetting::new(key, value);
        let cleaned = self.clean(value);
        let is_kept = self.keeps(key);
        if is_secret_key(&setting.key) {
            self.secrets.push(value.to_owned());
        } else if !is_kept && setting.is_any(self.secret) {
            self.secrets.push(value.to_owned());
            note_login(value, &mut self.secrets);
        }
        let placeholder = placeholder_for(&setting.key, self.placeholders);
        self.stated.push(setting);
        match placeholder {
            Some(text) => Some(text.to_owned()),
            None if is_kept => Some(cleaned),
            None => None,
        }
    }

    pub fn keeps(&self, key: &str) -> bool {
        let key = normal_key(key);
        fits_any(&key, self.kept) && !is_secret_key(&key)
    }

    /// The text without the logins of its URLs.
    pub fn clean(&mut self, text: &str) -> String {
        without_logins(text, &mut self.secrets)
    }
}

pub fn placeholder_for(key: &str, placeholders: &[(&str, &'static str)]) -> Option<&'static str> {
    let found = placeholders.iter().find(|pair| fits(key, pair.0))?;
    Some(found.1)
}

pub fn normal_key(key: &str) -> String {
    key.to_ascii_lowercase().replace('-', "_")
}

pub fn fits_any(key: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| fits(key, pattern))
}

/// Whether the last name of a normal key says that it holds a secret.
pub fn is_secret_key(key: &str) -> bool {
    let key = key.strip_suffix(".value").unwrap_or(key);
    let name = key.rsplit('.').next().unwrap_or(key);
    let mut last = "";
    for word in name.split(|c: char| !c.is_ascii_alphanumeric()) {
        if SECRET_WORDS.iter().any(|secret| word.ends_with(secret)) {
            return true;
        }
        last = word;
    }
    SECRET_LAST_WORDS.contains(&last)
}

/// The secrets that are worth redacting. A short word, a path or the name of a variable would hit
/// innocent text.
pub fn worth_redacting(mut secrets: Vec<String>) -> Vec<String> {
    secrets.retain(|secret| {
        let is_reference = ["${", "~/", "/"]
            .iter()
            .any(|start| secret.starts_with(start));
        secret.len() >= 6 && !is_reference && secret != "x-oauth-basic"
    });
    secrets.sort();
    secrets.dedup();
    secrets
}
