//! Cuts long text in the middle: a log's cause is at its start or its end.

use std::borrow::Cow;

/// The text, or if it is longer than `bytes_max` its two ends with a note of what was cut.
pub fn clip(text: &str, bytes_max: usize) -> Cow<'_, str> {
    if text.len() <= bytes_max {
        return Cow::Borrowed(text);
    }
    Cow::Owned(clip_ends(text, text, text.len() as u64, bytes_max, ""))
}

/// Joins the start of `head` and the end of `tail`, out of `total` bytes. `rest` says where to
/// find what is left out.
pub fn clip_ends(head: &str, tail: &str, total: u64, bytes_max: usize, rest: &str) -> String {
    let head = &head[..head.floor_char_boundary(bytes_max / 3)];
    let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(bytes_max * 2 / 3))..];
    // Whole lines read better, unless one line is most of the text.
    let head = match head.rfind('\n') {
        Some(end) if end > head.len() / 2 => &head[..end],
        _ => head,
    };
    let tail = match tail.find('\n') {
        Some(end) if end < tail.len() / 2 => &tail[end + 1..],
        _ => tail,
    };
    let cut = total.saturating_sub((head.len() + tail.len()) as u64);
    format!("{head}\n[... {cut} bytes cut{rest} ...]\n{tail}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn keeps_whole_lines_from_both_ends() {
        let text: String = (1..=100).map(|n| format!("line {n}\n")).collect();
        assert_eq!(
            clip(&text, 60),
            "line 1\nline 2\n[... 746 bytes cut ...]\nline 97\nline 98\nline 99\nline 100\n"
        );
    }

    proptest! {
        #[test]
        fn never_splits_a_character(text in "[aé漢🦀\n]{0,300}", max in 0usize..400) {
            let clipped = clip(&text, max);
            prop_assert!(clipped.len() <= max + 40);
            prop_assert!(text.len() > max || clipped == text);
        }
    }
}
