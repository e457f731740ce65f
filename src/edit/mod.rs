//! Text edits. Pure: bytes in, bytes out. An edit changes only what it matched, and an edit
//! that could mean two places changes nothing.

mod document;
mod loose;
mod miss;
mod patch;

#[cfg(test)]
mod tests;

use std::ops::Range;

pub use document::Document;
pub use patch::{FilePatch, Operation, parse_patch};

/// Comments that models write in place of the code that they were asked for.
const ELISIONS: &[&str] = &[
    "rest of",
    "existing code",
    "unchanged",
    "remains the same",
    "remain the same",
    "same as before",
    "previous code",
];

#[derive(Debug, PartialEq)]
pub struct Edited {
    pub text: String,
    pub replacements: usize,
    /// What the match had to overlook, if anything.
    pub overlooked: Option<&'static str>,
}

/// The error is written for the model.
pub fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<Edited, String> {
    if old.is_empty() {
        return Err("old_string is empty. Quote the text to replace, or use write_file.".into());
    }
    if old == new {
        return Err("old_string and new_string are the same.".into());
    }
    refuse_elision(old, new)?;
    let crlf = is_crlf(text);
    let old_exact = with_endings(old, crlf);
    let new_exact = with_endings(new, crlf);
    let starts = if all {
        text.match_indices(&old_exact).map(|(at, _)| at).collect()
    } else {
        overlapping_matches(text, &old_exact)
    };
    // A quote with too little indentation matches exactly, but its new lines need the rest of it.
    let under_indented = |at: &usize| {
        let before = text[..*at].rsplit('\n').next().unwrap_or_default();
        old.starts_with([' ', '\t'])
            && new.trim_end().contains('\n')
            && !before.is_empty()
            && before.trim().is_empty()
    };
    let loosely = starts
        .iter()
        .all(under_indented)
        .then(|| loose::find(text, old, new));
    let (changes, overlooked) =
        if let Some(found) = loosely.filter(|(found, _)| found.len() >= starts.len()) {
            found
        } else {
            let change = |at: &usize| (*at..at + old_exact.len(), new_exact.clone());
            (starts.iter().map(change).collect(), None)
        };
    let overlap = changes
        .windows(2)
        .any(|pair| pair[0].0.end > pair[1].0.start);
    match changes.len() {
        0 => Err(miss::not_found(text, old, new)),
        found if found > 1 && (!all || overlap) => Err(miss::ambiguous(text, &changes)),
        replacements => Ok(Edited {
            text: splice(text, &changes),
            replacements,
            overlooked,
        }),
    }
}

/// Refuses new text that gained a comment such as `// ... rest unchanged`.
pub fn refuse_elision(old: &str, new: &str) -> Result<(), String> {
    let elides = |line: &&str| {
        let line = line.trim().to_lowercase();
        let Some(comment) = ["//", "#", "/*", "{/*", "<!--", "--"]
            .iter()
            .find_map(|s| line.strip_prefix(s))
        else {
            return false;
        };
        let dotted = comment.contains("...") || comment.contains('…');
        let phrases = ELISIONS
            .iter()
            .filter(|phrase| comment.contains(*phrase))
            .count();
        phrases >= if dotted { 1 } else { 2 }
    };
    match new
        .lines()
        .filter(elides)
        .find(|line| !old.contains(line.trim()))
    {
        Some(line) if !old.is_empty() => Err(format!(
            "`{}` would replace real code with a comment. Write the code out, or make smaller edits.",
            line.trim()
        )),
        _ => Ok(()),
    }
}

pub fn is_crlf(text: &str) -> bool {
    text.matches("\r\n").count() * 2 > text.matches('\n').count()
}

pub fn with_endings(text: &str, crlf: bool) -> String {
    if crlf {
        text.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        text.to_owned()
    }
}

/// `aa` is in `aaa` twice, which makes it ambiguous.
fn overlapping_matches(text: &str, needle: &str) -> Vec<usize> {
    let next = |from: usize| text.get(from..)?.find(needle).map(|at| from + at);
    let starts = std::iter::successors(next(0), |at| next(text.ceil_char_boundary(at + 1)));
    starts.take(miss::PLACES_MAX + 1).collect()
}

type Change = (Range<usize>, String);

fn splice(text: &str, changes: &[Change]) -> String {
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for (range, replacement) in changes {
        result.push_str(&text[done..range.start]);
        result.push_str(replacement);
        done = range.end;
    }
    result + &text[done..]
}
