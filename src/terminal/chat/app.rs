//! The state of the screen's thread. `keys` and `dialog_keys` change it, and `layout` draws it.

use std::collections::VecDeque;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::complete::{Completer, Suggestion};
use super::dialog::Dialog;
use super::editor::{Editor, Vertical};
use super::history::History;
use super::orders::Order;
use super::relay::Activity;
use super::screen::{Frame, Screen};
use super::session::ChatSession;
use super::view::{ChatStatus, queued_line, remark};
use crate::domain::Halt;
use crate::engine::Agent;
use crate::exec::Interrupt;

/// After this long, the person has probably looked away.
const RING_AFTER: Duration = Duration::from_secs(15);

pub struct App {
    pub agent: Agent,
    pub screen: Screen,
    /// To the agent's thread.
    orders: Sender<Order>,
    /// Orders that the agent's thread has not finished.
    pub outstanding: usize,
    /// Lines that the next draw adds to the scrollback.
    pub finished: Vec<String>,
    pub editor: Editor,
    pub history: History,
    pub completer: Completer,
    pub suggestions: Vec<Suggestion>,
    /// An index into the suggestions, or into the dialog's choices. One past the last choice means
    /// that none is selected.
    pub selected: usize,
    /// The suggestions come from the history (Ctrl-R).
    pub searching: bool,
    pub status: ChatStatus,
    pub work: Option<WorkInProgress>,
    pub activity: Activity,
    /// The person has interrupted the latest order, perhaps before its work began.
    pub interrupted: bool,
    /// Messages that were entered during work, and have not reached the run yet.
    pub queued: VecDeque<String>,
    pub dialog: Option<OpenDialog>,
    /// The editor holds a note for the choice that was made in the dialog.
    pub writes_note: bool,
    /// The draft that a dialog has displaced.
    pub set_aside: Option<Editor>,
    /// The last key was Ctrl-C on an empty draft, so another one quits.
    pub leaving: bool,
    pub quit: bool,
}

pub struct WorkInProgress {
    pub interrupt: Interrupt,
    pub since: Instant,
}

pub struct OpenDialog {
    pub dialog: Dialog,
    /// Earlier keys go to the draft, and answer nothing.
    pub keys_count_from: Instant,
}

impl App {
    /// Takes over the terminal.
    pub fn new(agent: &Agent, session: &ChatSession, orders: Sender<Order>) -> Result<Self> {
        let skills = session.skills();
        agent.dirs.create_state()?;
        Ok(Self {
            agent: agent.clone(),
            screen: Screen::open()?,
            orders,
            outstanding: 0,
            finished: Vec::new(),
            editor: Editor::default(),
            history: History::load(agent.dirs.project(&session.root()).join("history.jsonl")),
            completer: Completer::new(skills, session.cwd()),
            suggestions: Vec::new(),
            selected: 0,
            searching: false,
            status: ChatStatus::default(),
            work: None,
            activity: Activity::default(),
            interrupted: false,
            queued: VecDeque::new(),
            dialog: None,
            writes_note: false,
            set_aside: None,
            leaving: false,
            quit: false,
        })
    }

    pub fn order(&mut self, order: Order) {
        self.outstanding += 1;
        self.interrupted = false;
        _ = self.orders.send(order);
    }

    /// Stops the work in progress, or the work that is about to begin.
    pub fn interrupt(&mut self) {
        self.interrupted = true;
        if let Some(work) = &self.work {
            work.interrupt.raise(Halt::Interrupt);
        }
    }

    pub fn close_suggestions(&mut self) {
        self.searching = false;
        self.suggestions = Vec::new();
    }

    /// Moves the selection by one in a list of this `length`, and around its ends.
    pub fn move_selection(&mut self, direction: Vertical, length: usize) {
        let length = length.max(1);
        self.selected = match direction {
            Vertical::Up => (self.selected + length - 1) % length,
            Vertical::Down => (self.selected + 1) % length,
        };
    }

    pub fn work_began(&mut self, interrupt: Interrupt) {
        if self.interrupted {
            interrupt.raise(Halt::Interrupt);
        }
        self.work = Some(WorkInProgress {
            interrupt,
            since: Instant::now(),
        });
    }

    pub fn set_status(&mut self, mut status: ChatStatus) {
        // A change of mode may still be on its way to the run.
        if self.work.is_some() {
            status.mode = self.status.mode;
        }
        self.status = status;
    }

    pub fn order_finished(&mut self) {
        self.outstanding -= 1;
        if let Some(work) = self.work.take()
            && work.since.elapsed() > RING_AFTER
            && !self.interrupted
        {
            self.screen.bell();
        }
        self.completer.forget_files();
        if let Some(run) = &self.status.run
            && run.place.cwd().is_dir()
        {
            self.completer.cwd = run.place.cwd();
        }
        if self.outstanding > 0 {
            return;
        }
        if let Some(run) = &self.status.run {
            self.status.mode = run.settings.permissions.mode;
        }
        let queued = std::mem::take(&mut self.queued);
        if self.interrupted {
            for text in &queued {
                self.finished.push(queued_line(text));
            }
        } else if !queued.is_empty() {
            // They were queued just as the turn ended.
            self.order(Order::Continue);
        }
    }

    /// Gives the terminal back. A question that is open stays open, for `--continue`.
    pub fn leave(mut self) {
        self.interrupt();
        if self.status.run.is_some() {
            self.finished
                .push(remark("`codeagent --continue` picks this conversation up."));
        }
        self.screen.draw(&self.finished, Frame::default());
    }
}
