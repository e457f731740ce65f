//! The draft, and the usual keys for editing it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_segmentation::UnicodeSegmentation;

#[derive(Clone, Copy)]
pub enum Vertical {
    Up,
    Down,
}

#[derive(Clone, Default)]
pub struct Editor {
    text: String,
    /// In bytes.
    cursor: usize,
    /// What was last cut by word or line, which Ctrl-Y puts back.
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

    /// Control characters are left out, as pasted text may hold anything.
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

    /// Replaces this many bytes before the cursor.
    pub fn replace_back(&mut self, bytes: usize, text: &str) {
        self.remove_to(self.cursor - bytes);
        self.insert(text);
    }

    /// Removes and returns what lies between the cursor and `other`.
    fn remove_to(&mut self, other: usize) -> String {
        let range = self.cursor.min(other)..self.cursor.max(other);
        self.cursor = range.start;
        self.text.drain(range).collect()
    }

    fn after_cursor(&self) -> &str {
        &self.text[self.cursor..]
    }

    /// The position one character to the left of the cursor.
    fn left(&self) -> usize {
        let previous = self.before_cursor().graphemes(true).next_back();
        self.cursor - previous.unwrap_or_default().len()
    }

    fn right(&self) -> usize {
        let next = self.after_cursor().graphemes(true).next();
        self.cursor + next.unwrap_or_default().len()
    }

    fn word_left(&self, in_word: fn(char) -> bool) -> usize {
        self.before_cursor()
            .trim_end_matches(|c| !in_word(c))
            .trim_end_matches(in_word)
            .len()
    }

    fn word_right(&self) -> usize {
        let after_word = self
            .after_cursor()
            .trim_start_matches(|c: char| !c.is_alphanumeric())
            .trim_start_matches(char::is_alphanumeric);
        self.text.len() - after_word.len()
    }

    fn line_start(&self, at: usize) -> usize {
        match self.text[..at].rfind('\n') {
            Some(newline) => newline + 1,
            None => 0,
        }
    }

    fn line_end(&self, at: usize) -> usize {
        match self.text[at..].find('\n') {
            Some(offset) => at + offset,
            None => self.text.len(),
        }
    }

    /// Keeps the column, as far as the other line reaches. Returns whether there was such a line.
    pub fn move_line(&mut self, direction: Vertical) -> bool {
        let start = self.line_start(self.cursor);
        let end = self.line_end(self.cursor);
        let target = match direction {
            Vertical::Up if start > 0 => self.line_start(start - 1),
            Vertical::Down if end < self.text.len() => end + 1,
            Vertical::Up | Vertical::Down => return false,
        };
        let column = self.text[start..self.cursor].graphemes(true).count();
        let line = &self.text[target..self.line_end(target)];
        let offset: usize = line.graphemes(true).take(column).map(str::len).sum();
        self.cursor = target + offset;
        true
    }

    pub fn key(&mut self, key: KeyEvent) {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let alt = key.modifiers.contains(KeyModifiers::ALT);
        let plain = !control && !alt;
        // Each of these letters is another way to press a named key.
        let code = match key.code {
            KeyCode::Char('a') if control => KeyCode::Home,
            KeyCode::Char('e') if control => KeyCode::End,
            KeyCode::Char('d') if control => KeyCode::Delete,
            KeyCode::Char('j') if control => KeyCode::Enter,
            code => code,
        };
        match code {
            KeyCode::Left if plain => self.cursor = self.left(),
            KeyCode::Left => self.cursor = self.word_left(char::is_alphanumeric),
            KeyCode::Right if plain => self.cursor = self.right(),
            KeyCode::Right => self.cursor = self.word_right(),
            KeyCode::Home => self.cursor = self.line_start(self.cursor),
            KeyCode::End => self.cursor = self.line_end(self.cursor),
            KeyCode::Backspace if alt => self.kill_to(self.word_left(char::is_alphanumeric)),
            KeyCode::Backspace => _ = self.remove_to(self.left()),
            KeyCode::Delete => _ = self.remove_to(self.right()),
            KeyCode::Enter => self.insert("\n"),
            KeyCode::Char(c) if plain => self.insert(c.encode_utf8(&mut [0; 4])),
            KeyCode::Char('b') if control => self.cursor = self.left(),
            KeyCode::Char('b') if alt => self.cursor = self.word_left(char::is_alphanumeric),
            KeyCode::Char('f') if control => self.cursor = self.right(),
            KeyCode::Char('f') if alt => self.cursor = self.word_right(),
            KeyCode::Char('h') if control => _ = self.remove_to(self.left()),
            KeyCode::Char('d') if alt => self.kill_to(self.word_right()),
            KeyCode::Char('w') if control => self.kill_to(self.word_left(|c| !c.is_whitespace())),
            KeyCode::Char('u') if control => self.kill_to(self.line_start(self.cursor)),
            // At the end of a line, it cuts the line break.
            KeyCode::Char('k') if control => {
                self.kill_to(self.line_end(self.cursor).max(self.right()));
            }
            KeyCode::Char('y') if control => self.insert(&self.killed.clone()),
            _ => {}
        }
    }

    fn kill_to(&mut self, other: usize) {
        self.killed = self.remove_to(other);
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
