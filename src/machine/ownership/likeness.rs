//! Whether two contents say the same, going by their words.

use std::collections::HashSet;

/// So much of a file's words, in percent, make another file a copy of it.
const COPIED_SHARE: usize = 80;

fn words(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content
        .split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// Spaces, punctuation and order may differ, so nothing was written and nothing removed.
pub fn is_reformatted(old: &[u8], new: &[u8]) -> bool {
    let [mut old, mut new] = [old, new].map(|content| Vec::from_iter(words(content)));
    old.sort_unstable();
    new.sort_unstable();
    old == new
}

pub fn is_edited_copy(original: &[u8], other: &[u8]) -> bool {
    let [original, other] =
        [original, other].map(|content| HashSet::<_>::from_iter(words(content)));
    let shared = original.intersection(&other).count();
    shared > 0 && shared * 100 >= original.len() * COPIED_SHARE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_layout_is_a_formatters_doing() {
        for (new, expected) in [
            ("import a\nimport b\nx = f(\n    \"é\",\n)\n", true),
            ("import b\nimport a\nx=f('é') # mine", false),
            ("import b\nx=f('é')", false),
            ("import b\nimport a\nx=f('è')", false),
        ] {
            let old = "import b\nimport a\nx=f('é')";
            assert_eq!(
                is_reformatted(old.as_bytes(), new.as_bytes()),
                expected,
                "{new}"
            );
        }
    }
}
