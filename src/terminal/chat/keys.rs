//! What each key does.

use std::time::Instant;

use anyhow::Result;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::app::App;
use super::commands::MODES;
use super::complete::Suggestion;
use super::relay::Dialog;
use super::session::{Order, dim};
use crate::domain::Halt;
use crate::engine::{attach, mode_events};
use crate::terminal::approval::TYPE_AHEAD;

impl App {
    pub(super) fn react(&mut self, event: Event) {
        let outcome = match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(text) => {
                self.take_for_typing();
                self.editor.insert(&text);
                Ok(())
            }
            _ => Ok(()),
        };
        self.finished.extend(
            outcome
                .err()
                .into_iter()
                .flat_map(|error| dim(format!("{error:#}"))),
        );
    }

    fn key(&mut self, key: KeyEvent) -> Result<()> {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let leaving = std::mem::take(&mut self.leaving);
        let empty = self.editor.text().is_empty();
        let stops = key.code == KeyCode::Esc || control && key.code == KeyCode::Char('c');
        match key.code {
            _ if stops && self.dialog.is_some() => self.dismiss(),
            _ if self.dialog.is_some() => self.dialog_key(key),
            KeyCode::Esc if self.searching || !self.suggestions.is_empty() => {
                self.searching = false;
                self.suggestions = Vec::new();
            }
            _ if stops && self.outstanding > 0 => self.interrupt(),
            KeyCode::Char('c') if control => {
                self.leaving = empty;
                self.quit = empty && leaving;
                self.searching = false;
                self.suggestions = Vec::new();
                self.history.add(&self.editor.take());
            }
            KeyCode::Char('d') if control && empty => self.quit = true,
            KeyCode::Char('l') if control => self.screen.clear(),
            KeyCode::Char('z') if control => {
                _ = self
                    .screen
                    .lend(|| signal_hook::low_level::raise(signal_hook::consts::SIGTSTP))?;
            }
            KeyCode::Char('g') if control => self.edit_outside()?,
            KeyCode::Char('r') if control && !self.searching => {
                self.searching = true;
                self.suggest();
            }
            KeyCode::BackTab => self.next_mode()?,
            KeyCode::Char('r') if control => self.select(1, self.suggestions.len()),
            KeyCode::Up | KeyCode::Down => self.vertical(key.code == KeyCode::Up),
            KeyCode::Char(letter @ ('p' | 'n')) if control => self.vertical(letter == 'p'),
            KeyCode::Tab | KeyCode::Enter
                if key.modifiers.is_empty() && !self.suggestions.is_empty() =>
            {
                self.accept(key.code == KeyCode::Enter)?;
            }
            KeyCode::Enter
                if key.modifiers.is_empty() && self.editor.before_cursor().ends_with('\\') =>
            {
                self.editor.replace_back(1, "\n");
            }
            KeyCode::Enter if key.modifiers.is_empty() => self.submit()?,
            _ => {
                self.editor.key(key);
                self.suggest();
            }
        }
        Ok(())
    }

    fn interrupt(&mut self) {
        self.interrupted = true;
        if let Some((interrupt, _)) = &self.work {
            interrupt.raise(Halt::Interrupt);
        }
    }

    fn suggest(&mut self) {
        let typed = self.editor.before_cursor();
        let replaces = typed.len();
        let earlier = |text| Suggestion {
            text,
            note: String::new(),
            replaces,
        };
        self.suggestions = if self.searching {
            self.history
                .search(typed)
                .into_iter()
                .map(earlier)
                .collect()
        } else {
            self.completer.suggest(typed)
        };
        self.selected = 0;
    }

    fn select(&mut self, step: isize, among: usize) {
        self.selected = (self.selected as isize + step).rem_euclid(among.max(1) as isize) as usize;
    }

    fn vertical(&mut self, up: bool) {
        if !self.suggestions.is_empty() {
            self.select(if up { -1 } else { 1 }, self.suggestions.len());
        } else if !self.editor.move_line(up)
            && let Some(entry) = self.history.step(up, self.editor.text())
        {
            self.editor.set(&entry);
        }
    }

    fn accept(&mut self, entered: bool) -> Result<()> {
        let Suggestion { text, replaces, .. } =
            std::mem::take(&mut self.suggestions).swap_remove(self.selected);
        let searched = std::mem::take(&mut self.searching);
        let typed_out = self.editor.before_cursor().ends_with(&text);
        self.editor.replace_back(
            replaces.min(self.editor.before_cursor().len()),
            &if searched {
                text.clone()
            } else {
                format!("{text} ")
            },
        );
        if entered && !searched && (text.starts_with('/') || typed_out) {
            self.submit()
        } else {
            Ok(())
        }
    }

    fn submit(&mut self) -> Result<()> {
        let text = self.editor.text().trim().to_owned();
        let working = self.work.is_some();
        self.searching = false;
        let is_message = !text.starts_with(['/', '!']);
        let queue_for = if working && is_message {
            self.status.run.as_ref()
        } else {
            None
        };
        match queue_for {
            _ if text == "/exit" => self.quit = true,
            _ if text.is_empty() && self.outstanding > 0 => {}
            // Straight to the database: the agent's thread may be busy for minutes.
            Some(run) => {
                let (message, images) = attach(
                    &text,
                    &run.place.workdir,
                    &run.place.cwd(),
                    &run.settings.permissions,
                );
                self.agent.post_message(
                    &self.agent.store()?,
                    (&run.id, &run.place.origin),
                    &message,
                    images,
                )?;
                self.queued.push_back(text.clone());
            }
            None => self.order(Order::Input(text.clone())),
        }
        self.editor.take();
        self.history.add(&text);
        Ok(())
    }

    fn next_mode(&mut self) -> Result<()> {
        let mode = MODES
            .iter()
            .cycle()
            .skip_while(|mode| **mode != self.status.mode)
            .nth(1)
            .copied()
            .unwrap_or_default();
        self.status.mode = mode;
        if let Some(run) = &self.status.run
            && self.work.is_some()
        {
            let store = self.agent.store()?;
            for event in mode_events(mode) {
                store.post(&run.id, &event)?;
            }
        }
        let interrupted = self.interrupted;
        self.order(Order::SetMode(mode));
        self.interrupted = interrupted;
        Ok(())
    }

    fn edit_outside(&mut self) -> Result<()> {
        let file = tempfile::Builder::new().suffix(".md").tempfile()?;
        std::fs::write(&file, self.editor.text())?;
        let editor = ["VISUAL", "EDITOR"]
            .iter()
            .find_map(|name| self.agent.variables.get(name))
            .unwrap_or("vi");
        let mut command = std::process::Command::new("sh");
        command
            .args(["-c", &format!("{editor} \"$0\"")])
            .arg(file.path());
        anyhow::ensure!(
            self.screen.lend(|| command.status())??.success(),
            "`{editor}` failed, so the draft is as it was"
        );
        self.editor
            .set(crate::text::read_text(file.path())?.trim_end());
        Ok(())
    }

    pub(super) fn open(&mut self, dialog: Dialog) {
        if dialog.guarded {
            self.screen.bell();
        }
        if dialog.choices.is_empty() {
            self.set_aside = Some(std::mem::take(&mut self.editor));
        }
        self.selected = 0;
        self.searching = false;
        self.suggestions = Vec::new();
        self.dialog = Some((dialog, Instant::now()));
        self.guard_dialog();
    }

    /// Selects nothing, so that the Enter which ends a sentence answers nothing.
    fn guard_dialog(&mut self) {
        if let Some((dialog, counts_from)) =
            self.dialog.as_mut().filter(|(dialog, _)| dialog.guarded)
        {
            self.selected = dialog.choices.len();
            *counts_from = Instant::now() + TYPE_AHEAD;
        }
    }

    fn take_for_typing(&mut self) {
        if self.set_aside.is_none() {
            self.guard_dialog();
        }
    }

    fn dialog_key(&mut self, key: KeyEvent) {
        let Some((dialog, counts_from)) = &mut self.dialog else {
            return;
        };
        // Someone who is still typing goes on typing their draft, however long they take.
        if Instant::now() < *counts_from {
            *counts_from = Instant::now() + TYPE_AHEAD;
            return self.set_aside.as_mut().unwrap_or(&mut self.editor).key(key);
        }
        let choices = dialog.choices.len();
        let wants_text = dialog.choices.is_empty() || self.writes_note;
        let keyed = dialog
            .choices
            .iter()
            .position(|(letter, _)| letter.is_some_and(|letter| key.code == KeyCode::Char(letter)));
        let refuses = dialog
            .choices
            .get(self.selected)
            .is_some_and(|(letter, _)| *letter == Some('n'));
        let undecided = self.selected == choices;
        match (key.code, keyed) {
            (KeyCode::Enter, _) if undecided && !wants_text => {}
            (KeyCode::Enter, _) if wants_text || !refuses => self.answer(),
            _ if wants_text => self.editor.key(key),
            (KeyCode::Enter, _) => {
                self.writes_note = true;
                self.set_aside = Some(std::mem::take(&mut self.editor));
            }
            (KeyCode::Up, _) => self.select(-1, choices),
            (KeyCode::Down | KeyCode::Tab, _) => self.select((!undecided).into(), choices),
            // A letter only selects, so that the start of a sentence approves nothing.
            (_, Some(index)) if undecided || index == self.selected => self.selected = index,
            (KeyCode::Char(_), _) => self.take_for_typing(),
            _ => {}
        }
    }

    fn answer(&mut self) {
        let chosen = self.selected;
        if let Some((dialog, text)) = self.close() {
            _ = dialog
                .reply
                .send(((!dialog.choices.is_empty()).then_some(chosen), text));
        }
    }

    /// The run stops too, if it was the one that asked.
    fn dismiss(&mut self) {
        self.interrupt();
        self.close();
    }

    fn close(&mut self) -> Option<(Dialog, String)> {
        let typed = self
            .set_aside
            .take()
            .map(|draft| std::mem::replace(&mut self.editor, draft).take());
        self.writes_note = false;
        self.selected = 0;
        Some((self.dialog.take()?.0, typed.unwrap_or_default()))
    }
}
