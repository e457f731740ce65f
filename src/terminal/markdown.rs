//! Renders Markdown a line at a time, as it streams in. Code is never wrapped or indented by
//! us, so a copied command is exactly what the model wrote.

use console::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::syntax::{Shade, highlight};
use crate::wording::text::{self, dim, safe};

/// How much of a code block is parsed again for each new line.
const CODE_BYTES_MAX: usize = 4000;

/// Stands for a space in a code span until the line is wrapped. `safe` lets no such character by.
const UNBREAKABLE: &str = "\x01";

#[derive(Default)]
pub struct Markdown {
    /// The line that has not ended yet.
    pub partial: String,
    /// The code block that is open.
    block: Option<CodeBlock>,
    /// A table's rows wait for its end, which settles the columns' widths.
    table: Vec<Vec<String>>,
}

struct CodeBlock {
    language: String,
    /// The latest lines, which show whether the next one starts inside a string or a comment.
    code: String,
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
            if self.block.is_none()
                && let Some(cells) = table_cells(line)
            {
                self.table.push(cells);
            } else {
                lines.extend(self.end_table());
                lines.push(self.line(line));
            }
        }
        lines
    }

    /// The text has ended: returns the lines that were held back.
    pub fn finish(&mut self) -> Vec<String> {
        let mut lines = if self.partial.is_empty() {
            Vec::new()
        } else {
            self.push("\n")
        };
        self.block = None;
        lines.extend(self.end_table());
        lines
    }

    fn end_table(&mut self) -> Vec<String> {
        let rows = std::mem::take(&mut self.table);
        let widths = column_widths(&rows);
        let mut lines = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            let is_rule = index == 1 && row.iter().all(|cell| is_dashes(cell));
            let mut cells = Vec::new();
            for (cell, &width) in row.iter().zip(&widths) {
                if is_rule {
                    cells.push(dim("─".repeat(width)));
                } else {
                    let padded = console::pad_str(cell, width, console::Alignment::Left, None);
                    cells.push(padded.into_owned());
                }
            }
            lines.push(cells.join("  ").trim_end().to_owned());
        }
        lines
    }

    fn line(&mut self, line: &str) -> String {
        if let Some(language) = line.trim_start().strip_prefix("```") {
            self.block = match self.block {
                Some(_) => None,
                None => Some(CodeBlock {
                    language: language.trim().to_owned(),
                    code: String::new(),
                }),
            };
            return dim(line);
        }
        match &mut self.block {
            Some(block) => block.line(line),
            None if console::Term::stdout().is_term() => wrap(&prose_line(line), text::columns()),
            None => wrap(&prose_line(line), usize::MAX),
        }
    }
}

impl CodeBlock {
    /// Adds a line, and returns it in colour.
    fn line(&mut self, line: &str) -> String {
        let code = &mut self.code;
        if code.len() > CODE_BYTES_MAX {
            code.clear();
        }
        let start = code.len();
        let end = start + line.len();
        code.push_str(line);
        code.push('\n');
        let mut shown = String::new();
        let mut done = start;
        for (range, shade) in highlight(&self.language, code) {
            if range.end <= start || range.start >= end {
                continue;
            }
            let from = range.start.max(done);
            let to = range.end.min(end);
            let paint = match shade {
                Shade::Keyword => Style::new().magenta(),
                Shade::Literal => Style::new().green(),
                Shade::Number => Style::new().cyan(),
                Shade::Comment => Style::new().dim(),
            };
            shown.push_str(&code[done..from]);
            shown.push_str(&paint.apply_to(&code[from..to]).to_string());
            done = to;
        }
        shown + &code[done..end]
    }
}

/// The rendered cells, if the line is a row of a table.
fn table_cells(line: &str) -> Option<Vec<String>> {
    let row = line.trim().strip_prefix('|')?.strip_suffix('|')?;
    let render = |cell: &str| prose_line(cell.trim()).replace(UNBREAKABLE, " ");
    Some(row.split('|').map(render).collect())
}

/// Such as `---` or `:-:`, below a table's heading.
fn is_dashes(cell: &str) -> bool {
    cell.contains('-') && cell.trim_matches(['-', ':']).is_empty()
}

fn column_widths(rows: &[Vec<String>]) -> Vec<usize> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0_usize; columns];
    for row in rows {
        for (column, cell) in row.iter().enumerate() {
            widths[column] = widths[column].max(console::measure_text_width(cell));
        }
    }
    widths
}

/// Breaks between words, and never inside a code span.
fn wrap(line: &str, columns: usize) -> String {
    // A list item goes on below its text, not below its bullet.
    let indent = match line.find("• ") {
        Some(at) if line[..at].trim().is_empty() => at + 2,
        _ => 0,
    };
    let mut wrapped = String::new();
    let mut used = 0;
    for (index, word) in line.split(' ').enumerate() {
        let width = console::measure_text_width(&word.replace(UNBREAKABLE, " "));
        if used > 0 && used + 1 + width > columns {
            wrapped.push('\n');
            wrapped.push_str(&" ".repeat(indent));
            used = indent;
        } else if index > 0 {
            wrapped.push(' ');
            used += 1;
        }
        wrapped.push_str(word);
        used += width;
    }
    wrapped.replace(UNBREAKABLE, " ")
}

/// A line outside a code block, with styles in place of its markup.
fn prose_line(line: &str) -> String {
    let content = line.trim_start();
    let mut shown = line[..line.len() - content.len()].to_owned();
    let mut styles = vec![Style::new()];
    let parser = Parser::new_ext(content, Options::ENABLE_STRIKETHROUGH);
    for (event, range) in parser.into_offset_iter() {
        let current = styles.last().cloned().unwrap_or_default();
        let source = &content[range];
        // `__init__` is a name far more often than it is emphasis.
        let is_name = source.starts_with('_');
        match event {
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if is_name => {
                shown.push_str("__");
            }
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) if is_name => {
                shown.push('_');
            }
            Event::Start(Tag::Heading { .. } | Tag::Strong) => styles.push(current.bold()),
            Event::Start(Tag::Emphasis) => styles.push(current.italic()),
            Event::Start(Tag::Strikethrough) => styles.push(current.strikethrough()),
            Event::End(
                TagEnd::Heading(_) | TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough,
            ) => _ = styles.pop(),
            Event::Start(Tag::List(Some(number))) => shown.push_str(&format!("{number}. ")),
            Event::Start(Tag::List(None)) => shown.push_str("• "),
            Event::Start(Tag::BlockQuote(_)) => shown.push_str(&dim("│ ")),
            Event::End(TagEnd::Link) if source.ends_with(')') => {
                // The address still has its closing bracket.
                let (_, address) = source.rsplit_once("](").unwrap_or_default();
                shown.push_str(&dim(format!(" ({address}")));
            }
            Event::Code(code) if console::colors_enabled() => {
                let code = code.replace(' ', UNBREAKABLE);
                shown.push_str(&current.cyan().apply_to(code).to_string());
            }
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
