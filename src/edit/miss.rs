//! Explains a failed match so that the next call can succeed.

use std::collections::HashSet;

use super::loose::essence;
use super::splice::Splice;
use crate::domain::first_few;

pub const PLACES_MAX: usize = 10;
const SHOWN_LINES_MAX: usize = 30;
const COMPARED_CHARS_MAX: usize = 200;
/// Less than this is shared by chance, as a closing brace is.
const SHARED_BYTES_MIN: usize = 9;
const LIKENESS_THRESHOLD: f64 = 0.4;

/// The last sentence is left open, for the caller to end.
pub fn ambiguous(text: &str, splices: &[Splice]) -> String {
    let mut lines = Vec::new();
    for splice in splices.iter().take(PLACES_MAX) {
        let line = text[..splice.range.start].matches('\n').count() + 1;
        lines.push(line.to_string());
    }
    format!(
        "old_string matches more than once, at lines {}. Quote more of the text around the one \
         you mean",
        first_few(&lines, PLACES_MAX)
    )
}

pub fn not_found(text: &str, old: &str, new: &str) -> String {
    let mut message = "old_string was not found.".to_owned();
    if new.trim().len() > 12 && text.contains(new.trim()) {
        message.push_str(" The file already holds new_string.");
    }
    let lines: Vec<&str> = text.lines().collect();
    let Some(start) = closest(&lines, old) else {
        return message + " Read the file again.";
    };
    message.push_str(" The closest text:");
    let shown = old.lines().count().min(SHOWN_LINES_MAX) + 2;
    for (index, line) in lines
        .iter()
        .enumerate()
        .skip(start.saturating_sub(1))
        .take(shown)
    {
        message.push_str(&format!("\n{}\t{}", index + 1, shorten(line)));
    }
    message
}

fn shorten(line: &str) -> &str {
    &line[..line.floor_char_boundary(COMPARED_CHARS_MAX)]
}

/// The index of the line at which the text most like the quote begins.
fn closest(lines: &[&str], old: &str) -> Option<usize> {
    let wanted: Vec<String> = old.lines().map(essence).collect();
    if wanted.is_empty() {
        return None;
    }
    let lines: Vec<String> = lines.iter().map(|line| essence(line)).collect();
    by_shared_lines(&lines, &wanted).or_else(|| by_longest_line(&lines, &wanted))
}

/// Slides a window of the quote's length over the file, to where they share the most text.
fn by_shared_lines(lines: &[String], wanted: &[String]) -> Option<usize> {
    let quoted: HashSet<&String> = wanted.iter().collect();
    let weight = |line: &String| if quoted.contains(line) { line.len() } else { 0 };
    let mut shared = 0;
    let mut most_shared = 0;
    let mut start = 0;
    for (index, line) in lines.iter().enumerate() {
        shared += weight(line);
        if index >= wanted.len() {
            shared -= weight(&lines[index - wanted.len()]);
        }
        if shared > most_shared {
            most_shared = shared;
            let place_in_quote = wanted.iter().rposition(|other| other == line).unwrap_or(0);
            start = index.saturating_sub(place_in_quote);
        }
    }
    if most_shared < SHARED_BYTES_MIN {
        return None;
    }
    Some(start)
}

/// Lines the quote up with the line that is most like its longest.
fn by_longest_line(lines: &[String], wanted: &[String]) -> Option<usize> {
    let (place_in_quote, longest) = wanted
        .iter()
        .enumerate()
        .max_by_key(|(_, line)| line.len())?;
    let likeness = |line: &String| strsim::sorensen_dice(shorten(line), shorten(longest));
    let scores = lines.iter().map(likeness).enumerate();
    let (index, score) = scores.max_by(|a, b| a.1.total_cmp(&b.1))?;
    if score > LIKENESS_THRESHOLD {
        Some(index.saturating_sub(place_in_quote))
    } else {
        None
    }
}
