//! What each key does at the prompt. Keys that only edit the draft go on to the editor.

use anyhow::Result;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::app::App;
use super::commands::MODES;
use super::complete::Suggestion;
use super::editor::Vertical;
use super::input::{ChatInput, SlashCommand};
use super::orders::Order;
use super::view::remark;
use crate::domain::{Mode, RunSpec};
use crate::engine::{attach, mode_events};

impl App {
    pub(super) fn react(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                if let Err(error) = self.key(key) {
                    self.finished.push(remark(&format!("{error:#}")));
                }
            }
            Event::Paste(text) => {
                self.notice_typing();
                self.editor.insert(&text);
            }
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent) -> Result<()> {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let unmodified = key.modifiers.is_empty();
        let was_leaving = std::mem::take(&mut self.leaving);
        let is_empty = self.editor.text().is_empty();
        let suggests = !self.suggestions.is_empty();
        let stops = key.code == KeyCode::Esc || (control && key.code == KeyCode::Char('c'));
        match key.code {
            _ if stops && self.dialog.is_some() => self.dismiss_dialog(),
            _ if self.dialog.is_some() => self.dialog_key(key),
            KeyCode::Esc if self.searching || suggests => self.close_suggestions(),
            _ if stops && self.outstanding > 0 => self.interrupt(),
            KeyCode::Char('c') if control => {
                self.leaving = is_empty;
                self.quit = is_empty && was_leaving;
                self.close_suggestions();
                self.history.add(&self.editor.take());
            }
            KeyCode::Char('d') if control && is_empty => self.quit = true,
            KeyCode::Char('l') if control => self.screen.clear(),
            KeyCode::Char('z') if control => {
                let suspend = || signal_hook::low_level::raise(signal_hook::consts::SIGTSTP);
                _ = self.screen.lend(suspend)?;
            }
            KeyCode::Char('g') if control => self.edit_outside()?,
            KeyCode::Char('r') if control && self.searching => {
                self.move_selection(Vertical::Down, self.suggestions.len());
            }
            KeyCode::Char('r') if control => {
                self.searching = true;
                self.suggest();
            }
            KeyCode::BackTab => self.next_mode()?,
            KeyCode::Up => self.move_vertically(Vertical::Up),
            KeyCode::Down => self.move_vertically(Vertical::Down),
            KeyCode::Char('p') if control => self.move_vertically(Vertical::Up),
            KeyCode::Char('n') if control => self.move_vertically(Vertical::Down),
            KeyCode::Tab if unmodified && suggests => _ = self.accept_suggestion(),
            KeyCode::Enter if unmodified && suggests => {
                let is_ready = self.accept_suggestion();
                if is_ready {
                    self.submit()?;
                }
            }
            KeyCode::Enter if unmodified && self.editor.before_cursor().ends_with('\\') => {
                self.editor.replace_back(1, "\n");
            }
            KeyCode::Enter if unmodified => self.submit()?,
            _ => {
                self.editor.key(key);
                self.suggest();
            }
        }
        Ok(())
    }

    fn suggest(&mut self) {
        let typed = self.editor.before_cursor();
        if self.searching {
            self.suggestions.clear();
            for text in self.history.search(typed) {
                self.suggestions.push(Suggestion {
                    text,
                    note: String::new(),
                    replaces: typed.len(),
                });
            }
        } else {
            self.suggestions = self.completer.suggest(typed);
        }
        self.selected = 0;
    }

    /// Through the suggestions, or else the draft's lines, and past those through the history.
    fn move_vertically(&mut self, direction: Vertical) {
        if !self.suggestions.is_empty() {
            self.move_selection(direction, self.suggestions.len());
        } else if !self.editor.move_line(direction)
            && let Some(entry) = self.history.step(direction, self.editor.text())
        {
            self.editor.set(&entry);
        }
    }

    /// Puts the selected suggestion into the draft. Returns whether Enter should send it at once:
    /// a command, or a path that the person had typed out.
    fn accept_suggestion(&mut self) -> bool {
        let Suggestion { text, replaces, .. } = self.suggestions.swap_remove(self.selected);
        let from_history = self.searching;
        self.close_suggestions();
        let typed_out = self.editor.before_cursor().ends_with(&text);
        let replaces = replaces.min(self.editor.before_cursor().len());
        if from_history {
            self.editor.replace_back(replaces, &text);
            return false;
        }
        self.editor.replace_back(replaces, &format!("{text} "));
        text.starts_with('/') || typed_out
    }

    fn submit(&mut self) -> Result<()> {
        let text = self.editor.text().trim().to_owned();
        self.searching = false;
        match (ChatInput::parse(&text), self.working_run()) {
            (ChatInput::Command(SlashCommand::Exit, ""), _) => self.quit = true,
            (ChatInput::Empty, _) if self.outstanding > 0 => {}
            (ChatInput::Message(message), Some(run)) if !message.starts_with('/') => {
                self.post_message(run, message)?;
                self.queued.push_back(text.clone());
            }
            _ => self.order(Order::Input(text.clone())),
        }
        self.editor.take();
        self.history.add(&text);
        Ok(())
    }

    /// The run, while the agent's thread is busy. That may be for minutes, so whatever is meant
    /// for the run goes straight to its inbox in the database.
    fn working_run(&self) -> Option<&RunSpec> {
        if self.work.is_some() {
            self.status.run.as_ref()
        } else {
            None
        }
    }

    fn post_message(&self, run: &RunSpec, text: &str) -> Result<()> {
        let place = &run.place;
        let (message, images) = attach(
            text,
            &place.workdir,
            &place.cwd(),
            &run.settings.permissions,
        );
        let store = self.agent.store()?;
        self.agent.post_message(&store, run, &message, images)?;
        Ok(())
    }

    fn next_mode(&mut self) -> Result<()> {
        let mode = match MODES.iter().position(|mode| *mode == self.status.mode) {
            Some(index) => MODES[(index + 1) % MODES.len()],
            None => Mode::default(),
        };
        self.status.mode = mode;
        if let Some(run) = self.working_run() {
            let store = self.agent.store()?;
            for event in mode_events(mode) {
                store.post(&run.id, &event)?;
            }
        }
        // Unlike other orders, this one does not take back an interrupt.
        let interrupted = self.interrupted;
        self.order(Order::SetMode(mode));
        self.interrupted = interrupted;
        Ok(())
    }

    /// Opens the draft in the person's own editor.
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
        let status = self.screen.lend(|| command.status())??;
        anyhow::ensure!(
            status.success(),
            "`{editor}` failed, so the draft is as it was"
        );
        self.editor
            .set(crate::text::read_text(file.path())?.trim_end());
        Ok(())
    }
}
