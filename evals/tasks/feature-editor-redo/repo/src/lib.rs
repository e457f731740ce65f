//! The text of an editor window, with its history.

pub struct Buffer {
    text: String,
    past: Vec<String>,
    /// The length of `past` at the last save, while that point can still be reached.
    saved_at: Option<usize>,
}

impl Buffer {
    pub fn open(text: &str) -> Self {
        Self { text: text.to_owned(), past: Vec::new(), saved_at: Some(0) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn edit(&mut self, text: &str) {
        if text != self.text {
            self.past.push(std::mem::replace(&mut self.text, text.to_owned()));
        }
    }

    pub fn undo(&mut self) -> bool {
        let Some(text) = self.past.pop() else { return false };
        self.text = text;
        self.saved_at = self.saved_at.filter(|&at| at <= self.past.len());
        true
    }

    pub fn save(&mut self) {
        self.saved_at = Some(self.past.len());
    }

    pub fn is_modified(&self) -> bool {
        self.saved_at != Some(self.past.len())
    }
}
