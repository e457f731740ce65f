//! Explains a failed match so that the next call can succeed.

use std::collections::HashSet;

use super::Change;
use super::loose::essence;
use crate::domain::first_few;

pub const PLACES_MAX: usize = 10;
const SHOWN_LINES_MAX: usize = 30;
const COMPARED_CHARS_MAX: usize = 200;

pub fn ambiguous(text: &str, changes: &[Change]) -> String {
    let line = |(range, _): &Change| (text[..range.start].matches('\n').count() + 1).to_string();
    let lines: Vec<_> = changes.iter().take(PLACES_MAX).map(line).collect();
    format!(
        "old_string matches more than once, at lines {}. Quote more of the text around the one \
         you mean, or set replace_all.",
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

/// The window that shares the most text with the quote, else the line most like its longest.
fn closest(lines: &[&str], old: &str) -> Option<usize> {
    let wanted: Vec<String> = old.lines().map(essence).collect();
    let (offset, longest) = wanted
        .iter()
        .enumerate()
        .max_by_key(|(_, line)| line.len())?;
    let set: HashSet<&String> = wanted.iter().collect();
    let essences: Vec<String> = lines.iter().map(|line| essence(line)).collect();
    let weight = |line: &String| if set.contains(line) { line.len() } else { 0 };
    let mut best = (0, 0);
    let mut shared = 0;
    for (end, line) in essences.iter().enumerate() {
        shared += weight(line);
        shared -= end
            .checked_sub(wanted.len())
            .map_or(0, |gone| weight(&essences[gone]));
        if shared > best.0 {
            best = (
                shared,
                end + 1
                    - wanted
                        .iter()
                        .rposition(|w| w == line)
                        .map_or(1, |i| i + 1)
                        .min(end + 1),
            );
        }
    }
    if best.0 > 8 {
        return Some(best.1);
    }
    let likeness = |line: &String| strsim::sorensen_dice(shorten(line), shorten(longest));
    let scores = essences.iter().map(likeness).enumerate();
    let (index, score) = scores.max_by(|a, b| a.1.total_cmp(&b.1))?;
    (score > 0.4).then(|| index.saturating_sub(offset))
}
