//! Renders Markdown a line at a time, as it streams in. Code is never wrapped or indented by
//! us, so a copied command is exactly what the model wrote.

use console::{Style, style};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::text::safe;
use crate::syntax::{Shade, highlight};

/// How much of a code block is parsed again for each new line.
const CODE_BYTES_MAX: usize = 4000;

/// Stands for a space in a code span. No safe text holds it.
const UNBREAKABLE: &str = "\x01";

#[derive(Default)]
pub struct Markdown {
    /// The line that has not ended yet.
    pub partial: String,
    /// In a code block: its language, and its latest lines.
    fence: Option<(String, String)>,
    /// A table's rows wait for its end, which settles the columns' widths.
    table: Vec<Vec<String>>,
}

impl Markdown {
    /// The lines that `text` completes.
    pub fn push(&mut self, text: &str) -> Vec<String> {
        self.partial.push_str(text);
        if !text.contains('\n') {
            return Vec::new();
        }
        let Some(end) = self.partial.rfind('\n') else {
            return Vec::new();
        };
        let complete: String = self.partial.drain(..=end).collect();
        let mut lines = Vec::new();
        for line in safe(&complete).lines() {
            let row = if self.fence.is_none() {
                line.trim()
                    .strip_prefix('|')
                    .and_then(|row| row.strip_suffix('|'))
            } else {
                None
            };
            match row {
                Some(row) => self.table.push(
                    row.split('|')
                        .map(|cell| prose_line(cell.trim()).replace(UNBREAKABLE, " "))
                        .collect(),
                ),
                None => lines.extend(self.end_table().into_iter().chain([self.line(line)])),
            }
        }
        lines
    }

    pub fn finish(&mut self) -> Vec<String> {
        let lines = if self.partial.is_empty() {
            Vec::new()
        } else {
            self.push("\n")
        };
        self.fence = None;
        [lines, self.end_table()].concat()
    }

    fn end_table(&mut self) -> Vec<String> {
        let rows = std::mem::take(&mut self.table);
        let columns = 0..rows.iter().map(Vec::len).max().unwrap_or(0);
        let width = |column| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(|cell: &String| console::measure_text_width(cell))
                .max()
        };
        let widths: Vec<_> = columns.flat_map(width).collect();
        let render = |(index, row): (usize, &Vec<String>)| {
            let is_rule = index == 1
                && row
                    .iter()
                    .all(|cell| cell.contains('-') && cell.trim_matches(['-', ':']).is_empty());
            let cell = |(cell, width): (&String, &usize)| {
                if is_rule {
                    style("─".repeat(*width)).dim().to_string()
                } else {
                    console::pad_str(cell, *width, console::Alignment::Left, None).into_owned()
                }
            };
            row.iter()
                .zip(&widths)
                .map(cell)
                .collect::<Vec<_>>()
                .join("  ")
                .trim_end()
                .to_owned()
        };
        rows.iter().enumerate().map(render).collect()
    }

    fn line(&mut self, line: &str) -> String {
        if let Some(language) = line.trim_start().strip_prefix("```") {
            self.fence = self
                .fence
                .is_none()
                .then(|| (language.trim().to_owned(), String::new()));
            return style(line).dim().to_string();
        }
        match &mut self.fence {
            Some((language, code)) => code_line(language, code, line),
            None if console::Term::stdout().is_term() => {
                wrap(&prose_line(line), super::text::columns())
            }
            None => wrap(&prose_line(line), usize::MAX),
        }
    }
}

/// Breaks between words, and never inside a code span.
fn wrap(line: &str, columns: usize) -> String {
    let mut wrapped = String::new();
    let mut used = 0;
    let hanging = line
        .find("• ")
        .filter(|at| line[..*at].trim().is_empty())
        .map_or(0, |at| at + 2);
    let new_line = format!("\n{:hanging$}", "");
    for (index, word) in line.split(' ').enumerate() {
        let width = console::measure_text_width(&word.replace(UNBREAKABLE, " "));
        let breaks = used > 0 && used + 1 + width > columns;
        wrapped.push_str(if index == 0 {
            ""
        } else if breaks {
            &new_line
        } else {
            " "
        });
        wrapped.push_str(word);
        used = if index == 0 {
            width
        } else if breaks {
            hanging + width
        } else {
            used + 1 + width
        };
    }
    wrapped.replace(UNBREAKABLE, " ")
}

fn code_line(language: &str, code: &mut String, line: &str) -> String {
    if code.len() > CODE_BYTES_MAX {
        code.clear();
    }
    let start = code.len();
    code.extend([line, "\n"]);
    let mut shown = String::new();
    let mut done = start;
    let end = start + line.len();
    for (range, shade) in highlight(language, code)
        .into_iter()
        .filter(|(range, _)| range.end > start && range.start < end)
    {
        let from = range.start.max(done);
        let to = range.end.min(end);
        let paint = match shade {
            Shade::Keyword => Style::new().magenta(),
            Shade::Literal => Style::new().green(),
            Shade::Number => Style::new().cyan(),
            Shade::Comment => Style::new().dim(),
        };
        shown.extend([
            &code[done..from],
            &paint.apply_to(&code[from..to]).to_string(),
        ]);
        done = to;
    }
    shown + &code[done..end]
}

fn prose_line(line: &str) -> String {
    let content = line.trim_start();
    let mut shown = line[..line.len() - content.len()].to_owned();
    let mut styles = vec![Style::new()];
    for (event, range) in Parser::new_ext(content, Options::ENABLE_STRIKETHROUGH).into_offset_iter()
    {
        let current = styles.last().cloned().unwrap_or_default();
        let source = &content[range];
        match event {
            // `__init__` is a name far more often than it is emphasis.
            Event::Start(Tag::Strong | Tag::Emphasis)
            | Event::End(TagEnd::Strong | TagEnd::Emphasis)
                if source.starts_with('_') =>
            {
                shown.push_str(
                    if matches!(
                        event,
                        Event::Start(Tag::Strong) | Event::End(TagEnd::Strong)
                    ) {
                        "__"
                    } else {
                        "_"
                    },
                );
            }
            Event::Start(Tag::Heading { .. } | Tag::Strong) => styles.push(current.bold()),
            Event::Start(Tag::Emphasis) => styles.push(current.italic()),
            Event::Start(Tag::Strikethrough) => styles.push(current.strikethrough()),
            Event::End(
                TagEnd::Heading(_) | TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough,
            ) => _ = styles.pop(),
            Event::Start(Tag::List(first)) => {
                shown.push_str(&first.map_or("• ".into(), |number| format!("{number}. ")));
            }
            Event::Start(Tag::BlockQuote(_)) => shown.push_str(&style("│ ").dim().to_string()),
            Event::End(TagEnd::Link) if source.ends_with(')') => {
                shown.push_str(
                    &style(format!(
                        " ({}",
                        source.rsplit_once("](").map_or("", |(_, address)| address)
                    ))
                    .dim()
                    .to_string(),
                );
            }
            Event::Code(code) if console::colors_enabled() => shown.push_str(
                &current
                    .cyan()
                    .apply_to(code.replace(' ', UNBREAKABLE))
                    .to_string(),
            ),
            Event::Code(_) | Event::Rule => shown.push_str(&source.replace(' ', UNBREAKABLE)),
            // From the source: `&#27;` must not turn into the character.
            Event::Text(_) | Event::Html(_) | Event::InlineHtml(_) => {
                shown.push_str(&current.apply_to(source).to_string());
            }
            _ => {}
        }
    }
    if shown.trim().is_empty() {
        line.to_owned()
    } else {
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_the_same_however_the_text_is_split() {
        let text = "| a | bbbb |\n|---|---|\n| cccc | d |\n\
                    # Title\n- **bold** __init__ &#27; [a](b)\n\
                    ```sh\n  echo  '*x*'\n```\n2. end";
        let expected = [
            "a     bbbb",
            "────  ────",
            "cccc  d",
            "Title",
            "• bold __init__ &#27; a (b)",
            "```sh",
            "  echo  '*x*'",
            "```",
            "2. end",
        ];
        for at in 0..text.len() {
            let mut markdown = Markdown::default();
            let lines = [
                markdown.push(&text[..at]),
                markdown.push(&text[at..]),
                markdown.finish(),
            ]
            .concat();
            assert_eq!(
                lines
                    .iter()
                    .map(|line| console::strip_ansi_codes(line))
                    .collect::<Vec<_>>(),
                expected
            );
        }
    }
}
