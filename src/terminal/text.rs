//! Small pieces of text for a terminal.

use std::borrow::Cow;

use console::style;

use crate::domain::{Millis, timestamp};

/// Text from a model, a tool or a repository, with whatever a terminal would obey made visible.
pub fn safe(text: &str) -> Cow<'_, str> {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t' || reorders(c);
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let shown = |c: char| match c {
        '\x1b' => "\\e".to_owned(),
        c if is_unsafe(c) => c.escape_default().collect(),
        c => c.into(),
    };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

/// The start of a text on one line of at most `columns`.
pub fn one_line(text: &str, columns: usize) -> String {
    let start = &text[..text.floor_char_boundary(columns.saturating_mul(8))];
    let joined = safe(start).split_whitespace().collect::<Vec<_>>().join(" ");
    console::truncate_str(&joined, columns, "…").into_owned()
}

pub fn columns() -> usize {
    console::Term::stdout()
        .size_checked()
        .or(console::Term::stderr().size_checked())
        .map_or(160, |(_, columns)| columns.into())
}

pub fn span(ms: i64) -> String {
    match ms.max(0) / 1000 {
        0..10 => format!("{:.1}s", ms.max(0) as f64 / 1000.0),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn local_time(at: Millis) -> String {
    jiff::fmt::strtime::format(
        "%a %d %b %H:%M %Z",
        &timestamp(at).to_zoned_datetime(jiff::tz::TimeZone::system()),
    )
    .unwrap_or_default()
}

pub fn thousands(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        1000..1_000_000 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.2}M", number as f64 / 1e6),
    }
}

pub fn dollars(cost: Option<f64>) -> String {
    cost.map_or("cost unknown".into(), |cost| {
        if cost < 1.0 {
            format!("${cost:.3}")
        } else {
            format!("${cost:.2}")
        }
    })
}

/// Only the terminal's own named colours are used, here and elsewhere, so any theme reads well.
pub fn diff_line(line: &str) -> String {
    let line = safe(line);
    match line.as_bytes() {
        [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', b' ', ..] | [b'd', b'i', b'f', b'f', ..] => {
            style(line).bold()
        }
        [b'+', ..] => style(line).green(),
        [b'-', ..] => style(line).red(),
        [b'@', b'@', ..] => style(line).cyan(),
        _ => style(line),
    }
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_shown_not_obeyed() {
        assert_eq!(
            safe("a\x1b]52;c;x\x07\rb\u{9b}\u{202e}\n\tc"),
            "a\\e]52;c;x\\u{7}\\rb\\u{9b}\\u{202e}\n\tc"
        );
        assert_eq!(one_line("漢字\n漢字 and more", 8), "漢字 漢…");
    }
}
