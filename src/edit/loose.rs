//! Matches whole lines that differ from the quote only in ways that carry no meaning.

use std::ops::Range;

use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::indentation::{Indents, indent};
use super::line_endings::{is_crlf, strip_ending};
use super::splice::Splice;

const OVERLOOKED: &str = "indentation, trailing space, line endings or quote style";
const OVERLOOKED_NUMBERS: &str = "pasted line numbers";

/// The loose matches of `old`, and in words what they overlook.
pub fn find(text: &str, old: &str, new: &str) -> (Vec<Splice>, &'static str) {
    let splices = find_lines(text, old, new);
    if !splices.is_empty() {
        return (splices, OVERLOOKED);
    }
    // The model may have quoted the numbers too, with which a file's lines are shown to it.
    let unnumbered: Option<String> = old.split_inclusive('\n').map(strip_number).collect();
    let Some(old) = unnumbered else {
        return (splices, OVERLOOKED);
    };
    let new: String = new
        .split_inclusive('\n')
        .map(|line| strip_number(line).unwrap_or(line))
        .collect();
    (find_lines(text, &old, &new), OVERLOOKED_NUMBERS)
}

/// A line's content, as far as it carries meaning.
pub fn essence(line: &str) -> String {
    let plain = |c| match c {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '\u{a0}' => ' ',
        c => c,
    };
    line.trim().chars().map(plain).collect()
}

/// The line without its leading number and separator. `None` if it has no number.
fn strip_number(line: &str) -> Option<&str> {
    let from_number = line.trim_start_matches(' ');
    let rest = from_number.trim_start_matches(|c: char| c.is_ascii_digit());
    if rest.len() == from_number.len() {
        return None;
    }
    match rest.strip_prefix(['\t', ':', '|', '→']) {
        None if rest.trim().is_empty() => Some(rest),
        content => content,
    }
}

/// Every run of whole lines that means the same as `old`.
pub fn find_lines(text: &str, old: &str, new: &str) -> Vec<Splice> {
    let old_lines: Vec<&str> = old.lines().collect();
    let wanted: Vec<String> = old_lines.iter().map(|line| essence(line)).collect();
    if wanted.iter().all(String::is_empty) {
        return Vec::new();
    }
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let essences: Vec<String> = lines.iter().map(|line| essence(line)).collect();
    let ending = if is_crlf(text) { "\r\n" } else { "\n" };
    let mut splices = Vec::new();
    for (at, window) in essences.windows(wanted.len()).enumerate() {
        if window != wanted.as_slice() {
            continue;
        }
        let found = &lines[at..at + wanted.len()];
        let Some(indents) = Indents::learn(&old_lines, found) else {
            continue;
        };
        let mut replacement = rewrite(&old_lines, found, new, &indents, ending);
        let mut range = span(text, found);
        let matched = &text[range.clone()];
        let needs_ending = if old.ends_with('\n') {
            matched.ends_with('\n')
        } else {
            // The quote stops before the last line ending, so that stays in the file.
            range.end = range.start + strip_ending(matched).len();
            new.ends_with('\n')
        };
        if !needs_ending {
            replacement.truncate(strip_ending(&replacement).len());
        }
        splices.push(Splice { range, replacement });
    }
    splices
}

/// Where `lines`, which are neighbouring slices of `text`, lie in it.
fn span(text: &str, lines: &[&str]) -> Range<usize> {
    let start = lines[0].as_ptr() as usize - text.as_ptr() as usize;
    start..start + lines.iter().map(|line| line.len()).sum::<usize>()
}

/// The new lines in the file's style. A line that the model left alone keeps its own bytes.
fn rewrite(old: &[&str], found: &[&str], new: &str, indents: &Indents, ending: &str) -> String {
    let new: Vec<&str> = new.lines().collect();
    let mut result = String::new();
    for op in capture_diff_slices(Algorithm::Myers, old, &new) {
        if let DiffOp::Equal { old_index, len, .. } = op {
            for line in &found[old_index..old_index + len] {
                result.push_str(line);
                if !line.ends_with('\n') {
                    result.push_str(ending);
                }
            }
            continue;
        }
        for line in &new[op.new_range()] {
            if !line.trim().is_empty() {
                result.push_str(&indents.translate(indent(line)));
                result.push_str(&line[indent(line).len()..]);
            }
            result.push_str(ending);
        }
    }
    result
}
