//! Replaces quoted text: where it stands exactly, or else where it matches loosely.

use super::elision::refuse_elision;
use super::line_endings::{is_crlf, with_endings};
use super::splice::{Splice, apply_splices};
use super::{loose, miss};

/// The result of a replacement.
#[derive(Debug, PartialEq)]
pub struct Edited {
    pub text: String,
    pub replacements: usize,
    /// What the match had to overlook, if anything.
    pub overlooked: Option<&'static str>,
}

/// Replaces `old`, which has to match once unless `all` is set. The error is written for the model.
pub fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<Edited, String> {
    if old.is_empty() {
        return Err("old_string is empty. Quote the text to replace, or use write_file.".into());
    }
    if old == new {
        return Err("old_string and new_string are the same.".into());
    }
    refuse_elision(old, new)?;
    let mut splices = find_exactly(text, old, new, all);
    let mut overlooked = None;
    let lacks_indent = |splice: &Splice| is_under_indented(&text[..splice.range.start], old, new);
    // This also holds if there is no exact match.
    if splices.iter().all(lacks_indent) {
        let (loose_splices, differences) = loose::find(text, old, new);
        if loose_splices.len() >= splices.len() {
            splices = loose_splices;
            overlooked = Some(differences);
        }
    }
    if splices.is_empty() {
        return Err(miss::not_found(text, old, new));
    }
    let overlap = splices
        .windows(2)
        .any(|pair| pair[0].range.end > pair[1].range.start);
    if splices.len() > 1 && (!all || overlap) {
        return Err(miss::ambiguous(text, &splices) + ", or set replace_all.");
    }
    Ok(Edited {
        text: apply_splices(text, &splices),
        replacements: splices.len(),
        overlooked,
    })
}

/// The places where `old` stands as it is, given the file's line endings.
fn find_exactly(text: &str, old: &str, new: &str, all: bool) -> Vec<Splice> {
    let crlf = is_crlf(text);
    let old = with_endings(old, crlf);
    let new = with_endings(new, crlf);
    let starts: Vec<usize> = if all {
        text.match_indices(&old).map(|(at, _)| at).collect()
    } else {
        overlapping_matches(text, &old)
    };
    let mut splices = Vec::new();
    for at in starts {
        splices.push(Splice {
            range: at..at + old.len(),
            replacement: new.clone(),
        });
    }
    splices
}

/// A quote with too little indentation matches exactly, but its new lines need the rest of it.
/// `before` is the file up to the match.
fn is_under_indented(before: &str, old: &str, new: &str) -> bool {
    let line_start = before.rsplit('\n').next().unwrap_or_default();
    old.starts_with([' ', '\t'])
        && new.trim_end().contains('\n')
        && !line_start.is_empty()
        && line_start.trim().is_empty()
}

/// `aa` is in `aaa` twice, which makes it ambiguous.
fn overlapping_matches(text: &str, needle: &str) -> Vec<usize> {
    let next = |from: usize| text.get(from..)?.find(needle).map(|at| from + at);
    let starts = std::iter::successors(next(0), |at| next(text.ceil_char_boundary(at + 1)));
    starts.take(miss::PLACES_MAX + 1).collect()
}
