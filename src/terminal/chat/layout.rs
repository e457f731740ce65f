//! The live rows: what is going on, the draft, and the status line.

use console::{style, truncate_str};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::app::App;
use super::screen::Frame;
use crate::domain::{Mode, PlanStatus};
use crate::terminal::text::{self, one_line, safe};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const MENU_ROWS_MAX: usize = 6;
const DRAFT_ROWS_MAX: usize = 10;
const PARTIAL_ROWS_MAX: usize = 4;

/// `text` in rows of at most `width`, and where the byte `cursor` falls.
fn wrap(text: &str, cursor: usize, width: usize) -> (Vec<String>, (usize, usize)) {
    let mut rows = vec![String::new()];
    let mut used = 0;
    let mut place = None;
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
        place = place.or((at >= cursor).then_some((rows.len() - 1, used)));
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
fn menu(items: Vec<String>, selected: usize, rows_max: usize) -> Vec<String> {
    let row = |(index, item): (usize, String)| {
        if index == selected {
            format!("{} {}", style("▸").cyan().bold(), style(item).cyan())
        } else {
            format!("  {item}")
        }
    };
    items
        .into_iter()
        .enumerate()
        .skip((selected + 1).saturating_sub(rows_max))
        .take(rows_max)
        .map(row)
        .collect()
}

impl App {
    pub(super) fn frame(&self, (columns, height): (usize, usize)) -> Frame {
        // The last column stays free: terminals disagree on what writing there does.
        let width = columns.saturating_sub(1).max(8);
        let mut rows = self.progress_rows(width);
        let mut cursor = None;
        if let Some((dialog, _)) = self
            .dialog
            .as_ref()
            .filter(|(dialog, _)| !dialog.choices.is_empty() && !self.writes_note)
        {
            let item = |(key, what): &(Option<char>, String)| {
                key.map_or(what.clone(), |key| format!("{key}  {what}"))
            };
            // A rule that would be saved has to be readable to its end.
            let long = dialog
                .choices
                .get(self.selected)
                .map(item)
                .filter(|item| item.width() + 2 > width);
            rows.extend(menu(
                dialog.choices.iter().map(item).collect(),
                self.selected,
                MENU_ROWS_MAX,
            ));
            rows.extend(
                long.into_iter()
                    .flat_map(|item| wrap(&item, 0, width - 2).0)
                    .map(|row| format!("  {}", style(row).dim())),
            );
            let keys = if dialog.guarded {
                "its key or ↑↓"
            } else {
                "↑↓"
            };
            rows.push(
                style(format!("  {keys} and Enter, or Esc"))
                    .dim()
                    .to_string(),
            );
        } else {
            let rule = style("─".repeat(width)).dim().to_string();
            rows.push(rule.clone());
            let (draft, (row, column)) = wrap(
                self.editor.text(),
                self.editor.before_cursor().len(),
                width - 2,
            );
            let shown = DRAFT_ROWS_MAX.min(height / 2).max(1);
            let first = (row + 1).saturating_sub(shown);
            cursor = Some((rows.len() + row - first, column + 2));
            rows.extend(draft.into_iter().enumerate().skip(first).take(shown).map(
                |(index, row)| match index {
                    0 if self.editor.text().is_empty() => {
                        format!(
                            "{} {}",
                            style("›").cyan().bold(),
                            style(self.placeholder()).dim()
                        )
                    }
                    0 => format!("{} {row}", style("›").cyan().bold()),
                    _ => format!("  {row}"),
                },
            ));
            rows.push(rule);
            let items = self.suggestions.iter().map(|found| {
                format!(
                    "{:<14} {}",
                    one_line(&found.text, width),
                    style(one_line(&found.note, width)).dim()
                )
            });
            rows.extend(if self.suggestions.is_empty() {
                vec![self.status_row()]
            } else {
                menu(items.collect(), self.selected, MENU_ROWS_MAX)
            });
        }
        // Rows that scroll off the top could never be redrawn.
        let cursor = cursor.unwrap_or((rows.len() - 1, 0));
        let cut = rows.len().saturating_sub(height).min(cursor.0);
        Frame {
            rows: rows
                .iter()
                .skip(cut)
                .take(height)
                .map(|row| truncate_str(row, width, "…").into_owned())
                .collect(),
            cursor: (cursor.0 - cut, cursor.1),
        }
    }

    fn placeholder(&self) -> &'static str {
        match (&self.dialog, &self.work) {
            _ if self.searching => "search your earlier messages",
            _ if self.writes_note => "what should the model do instead? (optional)",
            (Some(_), _) => "your answer",
            (_, Some(_)) => "type to queue a message",
            _ => "ask, or give a task · /help",
        }
    }

    fn progress_rows(&self, width: usize) -> Vec<String> {
        if self.dialog.is_some() {
            return vec![String::new()];
        }
        let Some((_, since)) = &self.work else {
            return vec![String::new()];
        };
        let activity = &self.activity;
        let mut rows = if activity.partial.is_empty() {
            Vec::new()
        } else {
            wrap(&activity.partial, 0, width).0
        };
        rows.drain(..rows.len().saturating_sub(PARTIAL_ROWS_MAX));
        let elapsed = since.elapsed().as_millis() as i64;
        let time = activity
            .until
            .map_or(format!("{}s", elapsed / 1000), |until| {
                format!("{} left", text::span(until - self.agent.now()))
            });
        let trailer = format!("· {time} · Esc interrupts");
        let what = one_line(
            &activity.what,
            width.saturating_sub(trailer.width() + 3).max(10),
        );
        rows.extend([
            String::new(),
            format!(
                "{} {what} {}",
                style(SPINNER[(elapsed / 100 % 10) as usize]).cyan(),
                style(trailer).dim()
            ),
        ]);
        let tail = activity
            .tail
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .map(|line| &line[line.ceil_char_boundary(line.len().saturating_sub(width - 2))..]);
        rows.extend(tail.map(|line| {
            style(format!("  {}", one_line(line, width)))
                .dim()
                .to_string()
        }));
        let plan = &self.status.plan;
        let done = plan
            .iter()
            .filter(|item| item.status == PlanStatus::Done)
            .count();
        rows.extend(
            plan.iter()
                .find(|item| item.status != PlanStatus::Done)
                .map(|item| {
                    format!(
                        "  {}/{} {}",
                        done + 1,
                        plan.len(),
                        one_line(&item.step, width)
                    )
                }),
        );
        rows.extend(self.queued.iter().take(3).map(|message| {
            style(format!("  queued: {}", one_line(message, width)))
                .dim()
                .to_string()
        }));
        rows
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
        let model = Some(one_line(
            status.model.rsplit('/').next().unwrap_or_default(),
            40,
        ))
        .filter(|name| !name.is_empty());
        let used = status
            .run
            .as_ref()
            .map(|_| format!("{:.0}% of context", status.context * 100.0));
        let parts = [
            used,
            status.cost_usd.map(|cost| text::dollars(Some(cost))),
            model,
        ];
        format!(
            "  {mode}{}",
            style(
                parts
                    .into_iter()
                    .flatten()
                    .map(|part| format!(" · {part}"))
                    .collect::<String>()
            )
            .dim()
        )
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
