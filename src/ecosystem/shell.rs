//! Reads and builds the text of shell commands.

/// The text as one word of a command.
pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

pub fn has_word(command: &str, word: &str) -> bool {
    command.split_whitespace().any(|other| other == word)
}

/// A regular expression, quoted for the shell, that matches exactly these texts.
pub fn any_of(texts: &[&str]) -> String {
    let escaped: Vec<String> = texts.iter().map(|text| regex::escape(text)).collect();
    quoted(&format!("^({})$", escaped.join("|")))
}
