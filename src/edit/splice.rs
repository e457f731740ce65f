//! Puts new text in the place of ranges of the old.

use std::ops::Range;

/// A place that an edit has matched, and what goes there.
pub struct Splice {
    pub range: Range<usize>,
    pub replacement: String,
}

/// The splices have to be in order, and must not overlap.
pub fn apply_splices(text: &str, splices: &[Splice]) -> String {
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for splice in splices {
        result.push_str(&text[done..splice.range.start]);
        result.push_str(&splice.replacement);
        done = splice.range.end;
    }
    result + &text[done..]
}
