//! Compares two contents of a file loosely, to help decide whose a change is: did a formatter or a
//! linter only tidy the text, or is one text a copy of the other? *Layout* is white space and the
//! punctuation in `LAYOUT`.

use std::collections::HashSet;

/// What formatters add, drop and swap.
const LAYOUT: &[u8] = b"'\",;()[]{}";
/// An edited copy still has this share of the original's words.
const KEPT_PERCENT_MIN: usize = 80;
/// The words taken from the original make up this share of an edited copy's words.
const COPIED_PERCENT_MIN: usize = 50;

fn words(content: &[u8]) -> HashSet<&[u8]> {
    content
        .split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect()
}

/// The lines without their layout. Those that hold nothing else are left out.
fn bare_lines(content: &[u8]) -> Vec<Vec<u8>> {
    let mut lines = Vec::new();
    for line in content.split(|byte| *byte == b'\n') {
        let mut bare = line.to_vec();
        bare.retain(|byte| !byte.is_ascii_whitespace() && !LAYOUT.contains(byte));
        if !bare.is_empty() {
            lines.push(bare);
        }
    }
    lines
}

fn line_set(content: &[u8]) -> HashSet<Vec<u8>> {
    bare_lines(content).into_iter().collect()
}

/// Whether only the layout differs, or the order of whole lines, as after sorting imports.
pub fn is_reformatted(old: &[u8], new: &[u8]) -> bool {
    let mut old = bare_lines(old);
    let mut new = bare_lines(new);
    if old.concat() == new.concat() {
        return true;
    }
    old.sort_unstable();
    new.sort_unstable();
    old == new
}

/// Whether the edit from `old` to `new` adds no line, and removes only lines that `base` lacks. For
/// example, a linter drops an unused import that the run had added.
pub fn is_pruned(base: &[u8], old: &[u8], new: &[u8]) -> bool {
    let base = line_set(base);
    let old = line_set(old);
    let new = line_set(new);
    new.is_subset(&old) && old.difference(&new).all(|line| !base.contains(line))
}

pub fn is_edited_copy(original: &[u8], other: &[u8]) -> bool {
    let original = words(original);
    let other = words(other);
    let shared = original.intersection(&other).count() * 100;
    shared > 0
        && shared >= original.len() * KEPT_PERCENT_MIN
        && shared >= other.len() * COPIED_PERCENT_MIN
}

pub fn shares_a_line(one: &[u8], other: &[u8]) -> bool {
    one == other || !line_set(one).is_disjoint(&line_set(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formatter_changes_layout_and_a_linter_prunes() {
        let base = b"import b\n";
        let old = "import b\nimport a\nx=f('é')>1".as_bytes();
        for (new, reformatted, pruned) in [
            (
                "import b\nimport a\nx = f(\n    \"é\",\n) > 1\n",
                true,
                false,
            ),
            ("import a\nimport b\nx = f('é') > 1", true, true),
            ("import b\nx=f('é')>1", false, true),
            ("import a\nx=f('é')>1", false, false),
            ("import b\nimport a\nx=f('é')>1 # mine", false, false),
            ("import b\nimport a\nx=f('é')>=1", false, false),
            ("import b\nimport a\nx=1>f('é')", false, false),
            ("import b\nimport a\nx=f('è')>1", false, false),
        ] {
            let found = (
                is_reformatted(old, new.as_bytes()),
                is_pruned(base, old, new.as_bytes()),
            );
            assert_eq!(found, (reformatted, pruned), "{new}");
        }
    }
}
