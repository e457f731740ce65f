//! Opens and closes a dialog, and says what each key does while one is open.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};

use super::app::{App, OpenDialog};
use super::dialog::{Dialog, DialogAnswer, DialogKind};
use super::editor::Vertical;
use crate::terminal::approval::TYPE_AHEAD;

impl App {
    pub(super) fn open_dialog(&mut self, dialog: Dialog) {
        if dialog.kind == DialogKind::Unprompted {
            self.screen.bell();
        }
        if dialog.choices.is_empty() {
            self.set_draft_aside();
        }
        self.selected = 0;
        self.close_suggestions();
        self.dialog = Some(OpenDialog {
            dialog,
            keys_count_from: Instant::now(),
        });
        self.guard_dialog();
    }

    fn set_draft_aside(&mut self) {
        self.set_aside = Some(std::mem::take(&mut self.editor));
    }

    /// Selects nothing and lets a moment pass, so that the Enter which ends a sentence answers
    /// nothing.
    fn guard_dialog(&mut self) {
        if let Some(open) = &mut self.dialog
            && open.dialog.kind == DialogKind::Unprompted
        {
            self.selected = open.dialog.choices.len();
            open.keys_count_from = Instant::now() + TYPE_AHEAD;
        }
    }

    /// The person is writing text. Unless the dialog wants text, that is no answer to it.
    pub(super) fn notice_typing(&mut self) {
        if self.set_aside.is_none() {
            self.guard_dialog();
        }
    }

    pub(super) fn dialog_key(&mut self, key: KeyEvent) {
        let Some(open) = &mut self.dialog else {
            return;
        };
        // Someone who is still typing goes on typing their draft, however long they take.
        if Instant::now() < open.keys_count_from {
            open.keys_count_from = Instant::now() + TYPE_AHEAD;
            let draft = self.set_aside.as_mut().unwrap_or(&mut self.editor);
            draft.key(key);
            return;
        }
        let wants_text = open.dialog.choices.is_empty() || self.writes_note;
        if !wants_text {
            self.choice_key(key.code);
        } else if key.code == KeyCode::Enter {
            self.answer_dialog();
        } else {
            self.editor.key(key);
        }
    }

    /// A key while the list of choices is shown.
    fn choice_key(&mut self, code: KeyCode) {
        let Some(open) = &self.dialog else {
            return;
        };
        let choices = &open.dialog.choices;
        let length = choices.len();
        let undecided = self.selected == length;
        let takes_note = choices
            .get(self.selected)
            .is_some_and(|choice| choice.takes_note);
        match code {
            KeyCode::Enter if undecided => {}
            KeyCode::Enter if takes_note => {
                self.writes_note = true;
                self.set_draft_aside();
            }
            KeyCode::Enter => self.answer_dialog(),
            KeyCode::Up => self.move_selection(Vertical::Up, length),
            KeyCode::Down | KeyCode::Tab if undecided => self.selected = 0,
            KeyCode::Down | KeyCode::Tab => self.move_selection(Vertical::Down, length),
            KeyCode::Char(letter) => {
                let keyed = choices.iter().position(|choice| choice.key == Some(letter));
                match keyed {
                    // A letter only selects, so that the start of a sentence approves nothing.
                    Some(index) if undecided || index == self.selected => self.selected = index,
                    _ => self.notice_typing(),
                }
            }
            _ => {}
        }
    }

    fn answer_dialog(&mut self) {
        let selected = self.selected;
        let Some((dialog, text)) = self.close_dialog() else {
            return;
        };
        let chosen = if dialog.choices.is_empty() {
            None
        } else {
            Some(selected)
        };
        _ = dialog.reply.send(DialogAnswer { chosen, text });
    }

    /// The run stops too, if it was the one that asked.
    pub(super) fn dismiss_dialog(&mut self) {
        self.interrupt();
        self.close_dialog();
    }

    /// Brings the draft back. Returns the dialog, and the text that was typed for it.
    fn close_dialog(&mut self) -> Option<(Dialog, String)> {
        let mut typed = String::new();
        if let Some(draft) = self.set_aside.take() {
            typed = self.editor.take();
            self.editor = draft;
        }
        self.writes_note = false;
        self.selected = 0;
        let open = self.dialog.take()?;
        Some((open.dialog, typed))
    }
}
