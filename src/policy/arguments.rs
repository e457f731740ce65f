//! Matches the words of a command line against flags and patterns.

pub fn is_flag(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// Whether the word fits the pattern, in which a `*` at either end stands for any text.
pub fn fits(pattern: &str, word: &str) -> bool {
    if let Some(end) = pattern.strip_prefix('*') {
        return match end.strip_suffix('*') {
            Some(middle) => word.contains(middle),
            None => word.ends_with(end),
        };
    }
    match pattern.strip_suffix('*') {
        Some(start) => word.starts_with(start),
        None => pattern == word,
    }
}

/// Finds `-f` in `-xfd`, and `--force` in `--force=1` and in the abbreviation `--forc`.
pub fn has(arguments: &[&str], wanted: &str) -> bool {
    arguments.iter().any(|argument| means(argument, wanted))
}

fn means(argument: &str, wanted: &str) -> bool {
    let Some(after_dash) = argument.strip_prefix('-') else {
        return fits(wanted, argument);
    };
    if let Some(letter) = wanted.strip_prefix('-')
        && letter.len() == 1
        && letter != "-"
    {
        let mut parts = after_dash.split(|c: char| !c.is_ascii_alphanumeric());
        let letters = parts.next().unwrap_or_default();
        return letters.contains(letter);
    }
    if wanted.starts_with("--") {
        let name = argument.split('=').next().unwrap_or(argument);
        let is_abbreviation = name.len() > 5 && wanted.starts_with(name);
        return fits(wanted, name) || is_abbreviation;
    }
    fits(wanted, argument)
}
