//! The live rows: what is going on, the draft, and the status line.

use console::{style, truncate_str};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::app::App;
use super::dialog::{Dialog, DialogKind};
use super::screen::Frame;
use crate::domain::{Mode, PlanStatus};
use crate::wording::text::{self, dim, last_bytes, one_line, safe};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MENU_ROWS_MAX: usize = 6;
const DRAFT_ROWS_MAX: usize = 10;
const PARTIAL_ROWS_MAX: usize = 4;
const QUEUED_ROWS_MAX: usize = 3;

/// `text` in rows of at most `width`, and the row and column of the byte `cursor`.
fn wrap(text: &str, cursor: usize, width: usize) -> (Vec<String>, (usize, usize)) {
    let mut rows = vec![String::new()];
    let mut used = 0;
    let mut place = None;
    // The empty piece at the end gives a cursor there its place.
    for (at, grapheme) in text.grapheme_indices(true).chain([(text.len(), "")]) {
        let shown = if grapheme == "\t" {
            "  ".into()
        } else {
            safe(grapheme)
        };
        if grapheme != "\n" && used + shown.width().max(1) > width {
            rows.push(String::new());
            used = 0;
        }
        if place.is_none() && at >= cursor {
            place = Some((rows.len() - 1, used));
        }
        if grapheme == "\n" {
            rows.push(String::new());
            used = 0;
        } else if let Some(row) = rows.last_mut() {
            row.push_str(&shown);
            used += shown.width();
        }
    }
    (rows, place.unwrap_or_default())
}

/// The rows of a list that keep the selected one in view.
fn menu(items: &[String], selected: usize) -> Vec<String> {
    let first = (selected + 1).saturating_sub(MENU_ROWS_MAX);
    let mut rows = Vec::new();
    for (index, item) in items.iter().enumerate().skip(first).take(MENU_ROWS_MAX) {
        if index == selected {
            rows.push(format!(
                "{} {}",
                style("▸").cyan().bold(),
                style(item).cyan()
            ));
        } else {
            rows.push(format!("  {item}"));
        }
    }
    rows
}

impl App {
    /// For a terminal of this size.
    pub(super) fn frame(&self, columns: usize, height: usize) -> Frame {
        // The last column stays free: terminals disagree on what writing there does.
        let width = columns.saturating_sub(1).max(8);
        let mut rows = self.progress_rows(width);
        let below = match &self.dialog {
            Some(open) if !open.dialog.choices.is_empty() && !self.writes_note => {
                self.choices_frame(&open.dialog, width)
            }
            _ => self.draft_frame(width, height),
        };
        let (row, column) = below.cursor;
        let row = rows.len() + row;
        rows.extend(below.rows);

        // Rows that scroll off the top could never be redrawn.
        let cut = rows.len().saturating_sub(height).min(row);
        let visible = rows.iter().skip(cut).take(height);
        Frame {
            rows: visible
                .map(|row| truncate_str(row, width, "…").into_owned())
                .collect(),
            cursor: (row - cut, column),
        }
    }

    /// A dialog's choices, and how to answer.
    fn choices_frame(&self, dialog: &Dialog, width: usize) -> Frame {
        let items: Vec<String> = dialog.choices.iter().map(|choice| choice.line()).collect();
        let mut rows = menu(&items, self.selected);
        // A rule that would be saved has to be readable to its end.
        if let Some(item) = items.get(self.selected)
            && item.width() + 2 > width
        {
            let (in_full, _) = wrap(item, 0, width - 2);
            for row in in_full {
                rows.push(format!("  {}", dim(row)));
            }
        }
        let keys = match dialog.kind {
            DialogKind::Unprompted => "its key or ↑↓",
            DialogKind::Requested => "↑↓",
        };
        rows.push(dim(format!("  {keys} and Enter, or Esc")));
        let cursor = (rows.len() - 1, 0);
        Frame { rows, cursor }
    }

    /// The draft between two rules, and below it the suggestions or the status line.
    fn draft_frame(&self, width: usize, height: usize) -> Frame {
        let text = self.editor.text();
        let (draft, (row, column)) = wrap(text, self.editor.before_cursor().len(), width - 2);
        let shown = DRAFT_ROWS_MAX.min(height / 2).max(1);
        let first = (row + 1).saturating_sub(shown);
        let rule = dim("─".repeat(width));
        let prompt = style("›").cyan().bold();

        let mut rows = vec![rule.clone()];
        let cursor = (rows.len() + row - first, column + 2);
        for (index, line) in draft.iter().enumerate().skip(first).take(shown) {
            rows.push(match index {
                0 if text.is_empty() => format!("{prompt} {}", dim(self.placeholder())),
                0 => format!("{prompt} {line}"),
                _ => format!("  {line}"),
            });
        }
        rows.push(rule);
        if self.suggestions.is_empty() {
            rows.push(self.status_row());
        } else {
            rows.extend(self.suggestion_rows(width));
        }
        Frame { rows, cursor }
    }

    fn suggestion_rows(&self, width: usize) -> Vec<String> {
        let mut items = Vec::new();
        for suggestion in &self.suggestions {
            let text = one_line(&suggestion.text, width);
            let note = dim(one_line(&suggestion.note, width));
            items.push(format!("{text:<14} {note}"));
        }
        menu(&items, self.selected)
    }

    /// What an empty draft shows.
    fn placeholder(&self) -> &'static str {
        if self.searching {
            "search your earlier messages"
        } else if self.writes_note {
            "what should the model do instead? (optional)"
        } else if self.dialog.is_some() {
            "your answer"
        } else if self.work.is_some() {
            "type to queue a message"
        } else {
            "ask, or give a task · /help"
        }
    }

    /// What the agent is doing. While it rests or waits for an answer, that is one blank row.
    fn progress_rows(&self, width: usize) -> Vec<String> {
        let work = match &self.work {
            Some(work) if self.dialog.is_none() => work,
            _ => return vec![String::new()],
        };
        let activity = &self.activity;
        let mut rows = Vec::new();
        if !activity.partial.is_empty() {
            let (partial, _) = wrap(&activity.partial, 0, width);
            let first = partial.len().saturating_sub(PARTIAL_ROWS_MAX);
            rows.extend_from_slice(&partial[first..]);
        }
        rows.push(String::new());
        rows.push(self.spinner_row(work.since.elapsed().as_millis() as i64, width));
        if let Some(line) = activity.tail.lines().rfind(|line| !line.trim().is_empty()) {
            let end = one_line(last_bytes(line, width - 2), width);
            rows.push(dim(format!("  {end}")));
        }
        let plan = &self.status.plan;
        if let Some(next) = plan.iter().find(|item| item.status != PlanStatus::Done) {
            let done = plan
                .iter()
                .filter(|item| item.status == PlanStatus::Done)
                .count();
            let step = one_line(&next.step, width);
            rows.push(format!("  {}/{} {step}", done + 1, plan.len()));
        }
        for message in self.queued.iter().take(QUEUED_ROWS_MAX) {
            rows.push(dim(format!("  queued: {}", one_line(message, width))));
        }
        rows
    }

    fn spinner_row(&self, elapsed_ms: i64, width: usize) -> String {
        let time = match self.activity.until {
            Some(until) => format!("{} left", text::span(until - self.agent.now())),
            None => format!("{}s", elapsed_ms / 1000),
        };
        let trailer = format!("· {time} · Esc interrupts");
        let room = width.saturating_sub(trailer.width() + 3).max(10);
        let what = one_line(&self.activity.what, room);
        let spinner = SPINNER[(elapsed_ms / 100 % 10) as usize];
        format!("{} {what} {}", style(spinner).cyan(), dim(trailer))
    }

    fn status_row(&self) -> String {
        if self.leaving {
            return style("  Ctrl-C again to leave").yellow().to_string();
        }
        let status = &self.status;
        let mode = if status.mode == Mode::WorkspaceWrite {
            style(status.mode).dim()
        } else {
            style(status.mode).yellow()
        };
        let mut facts = String::new();
        if status.run.is_some() {
            facts.push_str(&format!(" · {:.0}% of context", status.context * 100.0));
        }
        if status.cost_usd.is_some() {
            facts.push_str(&format!(" · {}", text::dollars(status.cost_usd)));
        }
        let model = one_line(status.model.rsplit('/').next().unwrap_or_default(), 40);
        if !model.is_empty() {
            facts.push_str(&format!(" · {model}"));
        }
        format!("  {mode}{}", dim(facts))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_and_the_cursor_wrap_together() {
        assert_eq!(
            wrap("a漢字\nb", 4, 4),
            (vec!["a漢".to_owned(), "字".into(), "b".into()], (1, 0))
        );
        assert_eq!(
            wrap("abcd", 4, 4),
            (vec!["abcd".to_owned(), String::new()], (1, 0))
        );
    }
}
