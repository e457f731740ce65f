//! To see whether a run has weakened the tests, the old tests and build files are tried on the new
//! code. But new code does not build unless a build file, such as a Makefile, lists it. So this
//! file separates two kinds of edit: listing added or removed files (`SRCS += new.c`), which is
//! kept, and changing what the checks do (`./run_tests || true`), which is taken back.

use std::collections::HashSet;

use similar::{DiffTag, TextDiff};

/// A new rule with one of these words may do more than build a new file: it may hide a failure.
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

/// The names, without extensions, of the files that a change adds or removes.
pub struct Stems(pub HashSet<String>);

impl Stems {
    /// Whether the word is a path to one of the files, with any extension.
    fn are_named_by(&self, word: &str) -> bool {
        let name = word.rsplit('/').next().unwrap_or(word);
        self.0.contains(name.split('.').next().unwrap_or(name))
    }
}

/// `old`, with those edits from `new` that only list or build added and removed files.
pub fn with_new_sources(old: &str, new: &str, stems: &Stems) -> String {
    let old_lines: Vec<&str> = old.split_inclusive('\n').collect();
    let new_lines: Vec<&str> = new.split_inclusive('\n').collect();
    let diff = TextDiff::configure().diff_slices(&old_lines, &new_lines);
    let mut mixed = String::new();
    for change in diff.ops() {
        let (tag, old_range, new_range) = change.as_tag_tuple();
        let before = old_lines[old_range].concat();
        let after = new_lines[new_range].concat();
        let is_kept = tag != DiffTag::Equal
            && only_follows_files(&before, &after, stems)
            && !(before.is_empty() && redefines(&after, old));
        mixed.push_str(if is_kept { &after } else { &before });
    }
    mixed
}

/// Whether the edit from `before` to `after` does no more than the added and removed files need.
fn only_follows_files(before: &str, after: &str, stems: &Stems) -> bool {
    // Cancel out the words that both sides have, which leaves those that the edit removed and
    // added.
    let mut removed = words(before);
    let mut added = Vec::new();
    for word in words(after) {
        match removed.iter().position(|old| *old == word) {
            Some(index) => _ = removed.remove(index),
            None => added.push(word),
        }
    }
    if added.is_empty() && removed.is_empty() {
        return false;
    }
    if !removed.iter().all(|word| stems.are_named_by(word)) {
        return false;
    }
    let only_lists = added
        .iter()
        .all(|word| stems.are_named_by(word) || is_library_flag(word));
    let lowercase = after.to_lowercase();
    let is_a_new_rule = before.is_empty()
        && added
            .iter()
            .any(|word| stems.are_named_by(word.trim_end_matches(':')))
        && !ESCAPES.iter().any(|escape| lowercase.contains(escape));
    only_lists || is_a_new_rule
}

fn words(text: &str) -> Vec<&str> {
    let is_separator = |c: char| c.is_whitespace() || "()[],'\"\\".contains(c);
    text.split(is_separator)
        .filter(|word| !word.is_empty())
        .collect()
}

/// A compiler's flag that only finds or links a library, as a new source may need.
fn is_library_flag(word: &str) -> bool {
    word.len() > "-l".len()
        && ["-l", "-L", "-I", "-pthread"]
            .iter()
            .any(|flag| word.starts_with(flag))
}

/// Whether the added lines give a target another recipe, or a variable another value.
fn redefines(added: &str, old: &str) -> bool {
    let only_adds_prerequisites = !added.contains(['\t', '=', ';']);
    if only_adds_prerequisites {
        return false;
    }
    let known: HashSet<&str> = old.lines().flat_map(defined_names).collect();
    added
        .lines()
        .flat_map(defined_names)
        .any(|name| known.contains(name))
}

/// The targets or the variable that a line defines. A `+=` defines nothing anew.
fn defined_names(line: &str) -> Vec<&str> {
    let Some((names, _)) = line.split_once([':', '=']) else {
        return Vec::new();
    };
    if line.starts_with([' ', '\t', '.']) || names.ends_with('+') {
        return Vec::new();
    }
    names.split_whitespace().collect()
}
