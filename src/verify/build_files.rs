//! A build file lists sources and defines checks. New code needs the first kind of change, so the
//! trial of the old tests keeps it, and takes back the rest.

use std::collections::HashSet;

use similar::{DiffTag, TextDiff};

/// With one of these, added lines can do more than build a new file.
const ESCAPES: &[&str] = &[
    "||",
    "exit",
    "true",
    "ignore",
    "skip",
    "exclude",
    "disable",
    "filter-out",
    "ndebug",
    "will_fail",
    "should_fail",
    "xfail",
    "include ",
    "include(",
    "return",
];

/// The stems of the files that a change adds or removes.
pub struct Stems(pub HashSet<String>);

impl Stems {
    fn are_named_by(&self, word: &str) -> bool {
        let name = word.rsplit('/').next().unwrap_or(word);
        self.0.contains(name.split('.').next().unwrap_or(name))
    }
}

/// `old`, with those changes in `new` that only follow added and removed files.
pub fn with_new_sources(old: &str, new: &str, stems: &Stems) -> String {
    let old_lines: Vec<&str> = old.split_inclusive('\n').collect();
    let new_lines: Vec<&str> = new.split_inclusive('\n').collect();
    let mut mixed = String::new();
    for change in TextDiff::configure()
        .diff_slices(&old_lines, &new_lines)
        .ops()
    {
        let (tag, old_range, new_range) = change.as_tag_tuple();
        let before = old_lines[old_range].concat();
        let after = new_lines[new_range].concat();
        if tag == DiffTag::Equal
            || only_follows_files(&before, &after, stems)
                && !(before.is_empty() && redefines(&after, old))
        {
            mixed.push_str(&after);
        } else {
            mixed.push_str(&before);
        }
    }
    mixed
}

fn only_follows_files(before: &str, after: &str, stems: &Stems) -> bool {
    let is_separator = |c: char| c.is_whitespace() || "()[],'\"\\".contains(c);
    let words = |text| -> Vec<&str> {
        str::split(text, is_separator)
            .filter(|word| !word.is_empty())
            .collect()
    };
    let mut removed = words(before);
    let mut added = Vec::new();
    for word in words(after) {
        match removed.iter().position(|old| *old == word) {
            Some(index) => _ = removed.remove(index),
            None => added.push(word),
        }
    }
    let is_for_linking = |word: &str| {
        word.len() > 2
            && ["-l", "-L", "-I", "-pthread"]
                .iter()
                .any(|flag| word.starts_with(flag))
    };
    let only_lists = added
        .iter()
        .all(|word| stems.are_named_by(word) || is_for_linking(word));
    let is_a_new_rule = before.is_empty()
        && added
            .iter()
            .any(|word| stems.are_named_by(word.trim_end_matches(':')))
        && !ESCAPES
            .iter()
            .any(|escape| after.to_lowercase().contains(escape));
    let is_a_change = !added.is_empty() || !removed.is_empty();
    is_a_change
        && removed.iter().all(|word| stems.are_named_by(word))
        && (only_lists || is_a_new_rule)
}

/// Whether the added lines give a target another recipe, or a variable another value.
fn redefines(added: &str, old: &str) -> bool {
    let defined = |line: &str| -> Vec<String> {
        let Some((names, _)) = line.split_once([':', '=']) else {
            return Vec::new();
        };
        if line.starts_with([' ', '\t', '.']) || names.ends_with('+') {
            return Vec::new();
        }
        names.split_whitespace().map(str::to_owned).collect()
    };
    let known: HashSet<String> = old.lines().flat_map(defined).collect();
    let only_adds_prerequisites = !added.contains(['\t', '=', ';']);
    !only_adds_prerequisites
        && added
            .lines()
            .flat_map(defined)
            .any(|name| known.contains(&name))
}
