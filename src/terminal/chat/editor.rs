//! The draft, and the usual keys for editing it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

#[derive(Clone, Default)]
pub struct Editor {
    text: String,
    /// In bytes.
    cursor: usize,
    killed: String,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    pub fn set(&mut self, text: &str) {
        self.take();
        self.insert(text);
    }

    pub fn take(&mut self) -> String {
        self.cursor = 0;
        std::mem::take(&mut self.text)
    }

    /// Pasted text may hold anything.
    pub fn insert(&mut self, text: &str) {
        let text: String = text
            .replace("\r\n", "\n")
            .replace('\r', "\n")
            .chars()
            .filter(|c| !c.is_control() || matches!(c, '\n' | '\t'))
            .collect();
        self.text.insert_str(self.cursor, &text);
        self.cursor += text.len();
    }

    pub fn replace_back(&mut self, bytes: usize, text: &str) {
        self.remove_to(self.cursor - bytes);
        self.insert(text);
    }

    fn remove_to(&mut self, other: usize) -> String {
        let range = self.cursor.min(other)..self.cursor.max(other);
        self.cursor = range.start;
        self.text.drain(range).collect()
    }

    fn left(&self) -> usize {
        self.cursor
            - self
                .before_cursor()
                .graphemes(true)
                .next_back()
                .map_or(0, str::len)
    }

    fn right(&self) -> usize {
        self.cursor
            + self.text[self.cursor..]
                .graphemes(true)
                .next()
                .map_or(0, str::len)
    }

    fn word_left(&self, in_word: fn(char) -> bool) -> usize {
        self.before_cursor()
            .trim_end_matches(|c| !in_word(c))
            .trim_end_matches(in_word)
            .len()
    }

    fn word_right(&self) -> usize {
        self.text.len()
            - self.text[self.cursor..]
                .trim_start_matches(|c: char| !c.is_alphanumeric())
                .trim_start_matches(char::is_alphanumeric)
                .len()
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |end| end + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..]
            .find('\n')
            .map_or(self.text.len(), |end| at + end)
    }

    /// Returns whether there was a line to move to.
    pub fn move_line(&mut self, up: bool) -> bool {
        let start = self.line_start(self.cursor);
        let end = self.line_end(self.cursor);
        let target = if up {
            start.checked_sub(1).map(|end| self.line_start(end))
        } else {
            (end < self.text.len()).then_some(end + 1)
        };
        let Some(target) = target else { return false };
        let column = self.text[start..self.cursor].graphemes(true).count();
        self.cursor = target
            + self.text[target..self.line_end(target)]
                .graphemes(true)
                .take(column)
                .map(str::len)
                .sum::<usize>();
        true
    }

    pub fn key(&mut self, key: KeyEvent) {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let alt = key.modifiers.contains(KeyModifiers::ALT);
        match (key.code, control, alt) {
            (KeyCode::Left, false, false) | (KeyCode::Char('b'), true, _) => {
                self.cursor = self.left();
            }
            (KeyCode::Right, false, false) | (KeyCode::Char('f'), true, _) => {
                self.cursor = self.right();
            }
            (KeyCode::Left, ..) | (KeyCode::Char('b'), _, true) => {
                self.cursor = self.word_left(char::is_alphanumeric);
            }
            (KeyCode::Right, ..) | (KeyCode::Char('f'), _, true) => self.cursor = self.word_right(),
            (KeyCode::Home, ..) | (KeyCode::Char('a'), true, _) => {
                self.cursor = self.line_start(self.cursor);
            }
            (KeyCode::End, ..) | (KeyCode::Char('e'), true, _) => {
                self.cursor = self.line_end(self.cursor);
            }
            (KeyCode::Backspace, _, true) => {
                self.killed = self.remove_to(self.word_left(char::is_alphanumeric));
            }
            (KeyCode::Backspace, ..) | (KeyCode::Char('h'), true, _) => {
                _ = self.remove_to(self.left());
            }
            (KeyCode::Delete, ..) | (KeyCode::Char('d'), true, _) => {
                _ = self.remove_to(self.right());
            }
            (KeyCode::Char('d'), _, true) => self.killed = self.remove_to(self.word_right()),
            (KeyCode::Char('w'), true, _) => {
                self.killed = self.remove_to(self.word_left(|c| !c.is_whitespace()));
            }
            (KeyCode::Char('u'), true, _) => {
                self.killed = self.remove_to(self.line_start(self.cursor));
            }
            (KeyCode::Char('k'), true, _) => {
                self.killed = self.remove_to(self.line_end(self.cursor).max(self.right()));
            }
            (KeyCode::Char('y'), true, _) => self.insert(&self.killed.clone()),
            (KeyCode::Enter, ..) | (KeyCode::Char('j'), true, _) => self.insert("\n"),
            (KeyCode::Char(c), false, false) => self.insert(c.encode_utf8(&mut [0; 4])),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_by_grapheme_word_and_line() {
        for (text, keys, expected) in [
            ("ae\u{301}", "h", "a|"),
            ("one two/three", "w", "one |"),
            ("one two", "wayk", "two|"),
            ("漢字", "bbf", "漢|字"),
            ("a\r\nb\x1b[0m", "u", "a\n|"),
        ] {
            let mut editor = Editor::default();
            editor.insert(text);
            for key in keys.chars() {
                editor.key(KeyEvent::new(KeyCode::Char(key), KeyModifiers::CONTROL));
            }
            editor.insert("|");
            assert_eq!(editor.text(), expected);
        }
    }
}
