//! Matches whole lines that differ from the quote only in ways that carry no meaning.

use std::collections::BTreeMap;
use std::ops::Range;

use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::{Change, is_crlf};

const OVERLOOKED: &str = "indentation, trailing space, line endings or quote style";
const OVERLOOKED_NUMBERS: &str = "pasted line numbers";

pub fn find(text: &str, old: &str, new: &str) -> (Vec<Change>, Option<&'static str>) {
    let changes = find_lines(text, old, new);
    match without_numbers(old) {
        Some(old) if changes.is_empty() => {
            let new = new
                .split_inclusive('\n')
                .map(|line| strip_number(line).unwrap_or(line));
            (
                find_lines(text, &old, &new.collect::<String>()),
                Some(OVERLOOKED_NUMBERS),
            )
        }
        _ => (changes, Some(OVERLOOKED)),
    }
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

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn strip_number(line: &str) -> Option<&str> {
    let digits = line.trim_start_matches(' ');
    let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    if rest.len() == digits.len() {
        return None;
    }
    let bare = rest.trim().is_empty().then_some(rest);
    rest.strip_prefix(['\t', ':', '|', '→']).or(bare)
}

fn without_numbers(text: &str) -> Option<String> {
    text.split_inclusive('\n').map(strip_number).collect()
}

/// Every run of whole lines that means the same as `old`.
pub fn find_lines(text: &str, old: &str, new: &str) -> Vec<Change> {
    let old_lines: Vec<&str> = old.lines().collect();
    let wanted: Vec<String> = old_lines.iter().map(|line| essence(line)).collect();
    if wanted.iter().all(String::is_empty) {
        return Vec::new();
    }
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let essences: Vec<String> = lines.iter().map(|line| essence(line)).collect();
    let ending = if is_crlf(text) { "\r\n" } else { "\n" };
    let places = essences
        .windows(wanted.len())
        .enumerate()
        .filter(|(_, found)| *found == wanted);
    let change = |(at, _)| {
        let found = &lines[at..at + wanted.len()];
        let indents = Indents::learn(&old_lines, found)?;
        let mut replacement = rewrite(&old_lines, found, new, &indents, ending);
        let mut range = span(text, found);
        let quoted_ending = old.ends_with('\n');
        let has_ending = text[range.clone()].ends_with('\n');
        if !quoted_ending {
            range.end = range.start + strip_ending(&text[range.clone()]).len();
        }
        if !new.ends_with('\n') && !quoted_ending || quoted_ending && !has_ending {
            replacement.truncate(strip_ending(&replacement).len());
        }
        Some((range, replacement))
    };
    places.filter_map(change).collect()
}

fn strip_ending(text: &str) -> &str {
    text.strip_suffix('\n')
        .map_or(text, |text| text.strip_suffix('\r').unwrap_or(text))
}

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

/// How the model's indentation maps to the file's.
struct Indents<'a> {
    /// The model's and the file's, by the width of the model's.
    levels: BTreeMap<usize, &'a str>,
    file_uses_tabs: bool,
}

/// Columns, with a tab as four.
fn width(indent: &str) -> usize {
    indent.chars().map(|c| if c == '\t' { 4 } else { 1 }).sum()
}

impl<'a> Indents<'a> {
    /// `None` if the lines nest differently, which in some languages is another program.
    fn learn(old: &[&str], found: &[&'a str]) -> Option<Self> {
        let mut levels = BTreeMap::new();
        for (old, found) in old
            .iter()
            .zip(found)
            .filter(|(old, _)| !old.trim().is_empty())
        {
            if *levels.entry(width(indent(old))).or_insert(indent(found)) != indent(found) {
                return None;
            }
        }
        let ordered = levels
            .values()
            .is_sorted_by(|outer, inner| width(outer) < width(inner));
        let file_uses_tabs = levels.values().any(|indent| indent.contains('\t'));
        ordered.then_some(Self {
            levels,
            file_uses_tabs,
        })
    }

    fn translate(&self, indent: &str) -> String {
        let wanted = width(indent);
        let below = self.levels.range(..=wanted).next_back();
        let Some((&known, &in_file)) = below.or(self.levels.first_key_value()) else {
            return indent.to_owned();
        };
        if known == wanted {
            return in_file.to_owned();
        }
        let mut levels = self
            .levels
            .iter()
            .map(|(model, file)| (*model as i64, width(file) as i64));
        let (model_step, file_step) = match (levels.next(), levels.next()) {
            (Some(outer), Some(inner)) => (inner.0 - outer.0, inner.1 - outer.1),
            (Some((model @ 1.., file)), None) if self.file_uses_tabs => (model, file),
            _ => (1, 1),
        };
        let shift = (wanted as i64 - known as i64) * file_step / model_step;
        let columns = (width(in_file) as i64 + shift).max(0) as usize;
        if self.file_uses_tabs {
            "\t".repeat(columns / 4) + &" ".repeat(columns % 4)
        } else {
            " ".repeat(columns)
        }
    }
}
