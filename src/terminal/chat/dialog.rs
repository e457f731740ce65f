//! A question that the agent's thread puts to the person, and waits for.

use std::sync::mpsc::Sender;

/// Dropping it leaves it unanswered.
pub struct Dialog {
    pub kind: DialogKind,
    /// Without any, a text is wanted.
    pub choices: Vec<DialogChoice>,
    pub reply: Sender<DialogAnswer>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DialogKind {
    /// It comes in the middle of work, when the person may be away or typing a message. So it
    /// rings the bell, and keys that were on their way already must not answer it.
    Unprompted,
    /// A list that the person has just asked for, with a slash command.
    Requested,
}

pub struct DialogChoice {
    /// The key that selects it, if it has one.
    pub key: Option<char>,
    pub label: String,
    /// Choosing it opens the editor for a note.
    pub takes_note: bool,
}

impl DialogChoice {
    /// As the list shows it.
    pub fn line(&self) -> String {
        match self.key {
            Some(key) => format!("{key}  {}", self.label),
            None => self.label.clone(),
        }
    }
}

pub struct DialogAnswer {
    /// The index of the choice, if there were any.
    pub chosen: Option<usize>,
    /// The text that was wanted, or the note.
    pub text: String,
}
