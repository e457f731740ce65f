//! Small pieces of text for a person to read: numbers, times, signs and untrusted text.

use std::borrow::Cow;

use console::style;

use crate::domain::{Counts, Millis, timestamp};

/// Text from a model, a tool or a repository, with whatever a terminal would obey made visible.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_obeyed) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '\x1b' => shown.push_str("\\e"),
            c if is_obeyed(c) => shown.extend(c.escape_default()),
            c => shown.push(c),
        }
    }
    shown.into()
}

/// Whether a terminal takes the character as a command, and not as something to show.
fn is_obeyed(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_layout = c == '\n' || c == '\t';
    reorders_text || (c.is_control() && !is_layout)
}

/// The start of a text on one line of at most `columns`.
pub fn one_line(text: &str, columns: usize) -> String {
    let start = &text[..text.floor_char_boundary(columns.saturating_mul(8))];
    let joined = safe(start).split_whitespace().collect::<Vec<_>>().join(" ");
    console::truncate_str(&joined, columns, "…").into_owned()
}

/// The end of a text, cut between characters.
pub fn last_bytes(text: &str, bytes_max: usize) -> &str {
    let start = text.len().saturating_sub(bytes_max);
    &text[text.ceil_char_boundary(start)..]
}

/// The terminal's width, or a generous one where there is no terminal.
pub fn columns() -> usize {
    let of_stdout = console::Term::stdout().size_checked();
    let of_stderr = console::Term::stderr().size_checked();
    match of_stdout.or(of_stderr) {
        Some((_, columns)) => columns.into(),
        None => 160,
    }
}

/// A duration, such as "1.5s" or "2h 5m".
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
    let local = timestamp(at).to_zoned_datetime(jiff::tz::TimeZone::system());
    jiff::fmt::strtime::format("%a %d %b %H:%M %Z", &local).unwrap_or_default()
}

/// A count, such as "999", "1.2k" or "3.45M".
pub fn thousands(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        1000..1_000_000 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.2}M", number as f64 / 1e6),
    }
}

pub fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => "cost unknown".into(),
        Some(cost) if cost < 1.0 => format!("${cost:.3}"),
        Some(cost) => format!("${cost:.2}"),
    }
}

/// Such as "1 failed, 20 passed". It is empty if no test was counted.
pub fn counts(counts: Option<Counts>) -> String {
    let counts = counts.unwrap_or_default();
    let mut parts = Vec::new();
    for (number, what) in [
        (counts.failed, "failed"),
        (counts.passed, "passed"),
        (counts.skipped, "skipped"),
    ] {
        if number > 0 {
            parts.push(format!("{number} {what}"));
        }
    }
    parts.join(", ")
}

pub fn dim(text: impl std::fmt::Display) -> String {
    style(text).dim().to_string()
}

/// A tick or a cross.
pub fn mark(good: bool) -> String {
    if good {
        style("✓").green().to_string()
    } else {
        style("✗").red().to_string()
    }
}

/// The text, made safe, after an exclamation mark.
pub fn warning(text: &str) -> String {
    format!("{} {}", style("!").yellow().bold(), safe(text))
}

/// The text, as it is, after a question mark.
pub fn question(text: impl std::fmt::Display) -> String {
    format!("{} {text}", style("?").yellow().bold())
}

/// One line of a patch, in colour. Only the terminal's own named colours are used, here and
/// elsewhere, so any theme reads well.
pub fn diff_line(line: &str) -> String {
    let line = safe(line);
    let is_header = line.starts_with("+++") || line.starts_with("--- ") || line.starts_with("diff");
    let styled = if is_header {
        style(line).bold()
    } else if line.starts_with('+') {
        style(line).green()
    } else if line.starts_with('-') {
        style(line).red()
    } else if line.starts_with("@@") {
        style(line).cyan()
    } else {
        style(line)
    };
    styled.to_string()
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
