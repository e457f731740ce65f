//! The screen's thread. It sleeps until a key, the agent or the spinner needs it.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::commands::COMMANDS;
use super::complete::{Completer, Suggestion};
use super::editor::Editor;
use super::history::History;
use super::relay::{Activity, Dialog, Note, Relay};
use super::screen::{self, Frame, Screen};
use super::session::{Order, Session, Status, dim, queued_line};
use crate::domain::Halt;
use crate::engine::Agent;
use crate::exec::Interrupt;

const SPIN_EVERY: Duration = Duration::from_millis(100);
/// A burst of output or keys is drawn once.
const DRAW_WITHIN: Duration = Duration::from_millis(15);
/// After this long, the person has probably looked away.
const RING_AFTER: Duration = Duration::from_secs(15);

pub struct App {
    pub agent: Agent,
    pub screen: Screen,
    pub orders: Sender<Order>,
    /// Orders that the agent's thread has not finished.
    pub outstanding: usize,
    /// Lines for the scrollback.
    pub finished: Vec<String>,
    pub editor: Editor,
    pub history: History,
    pub completer: Completer,
    pub suggestions: Vec<Suggestion>,
    /// In the suggestions, or in the dialog's choices.
    pub selected: usize,
    pub searching: bool,
    pub status: Status,
    pub work: Option<(Interrupt, Instant)>,
    pub activity: Activity,
    pub interrupted: bool,
    pub queued: VecDeque<String>,
    /// With the time from which keys count as answers.
    pub dialog: Option<(Dialog, Instant)>,
    pub writes_note: bool,
    /// The draft that a dialog has displaced.
    pub set_aside: Option<Editor>,
    pub leaving: bool,
    pub quit: bool,
}

pub fn run(agent: &Agent, mut session: Session) -> Result<()> {
    let (notes, inbox) = mpsc::channel();
    let (orders, order_inbox) = mpsc::channel();
    let (handled, handled_inbox) = mpsc::channel::<()>();
    let built_in = COMMANDS
        .iter()
        .map(|(name, what)| (name.to_string(), what.to_string()));
    let commands = built_in
        .chain(
            session
                .skills()
                .into_iter()
                .map(|skill| (skill.name, skill.description)),
        )
        .collect();
    agent.dirs.create_state()?;
    let mut app = App {
        agent: agent.clone(),
        screen: Screen::open()?,
        orders,
        outstanding: 0,
        finished: Vec::new(),
        editor: Editor::default(),
        history: History::load(agent.dirs.project(&session.root()).join("history.jsonl")),
        completer: Completer {
            commands,
            cwd: session.cwd(),
            files: None,
        },
        suggestions: Vec::new(),
        selected: 0,
        searching: false,
        status: Status::default(),
        work: None,
        activity: Activity::default(),
        interrupted: false,
        queued: VecDeque::new(),
        dialog: None,
        writes_note: false,
        set_aside: None,
        leaving: false,
        quit: false,
    };
    let signals = Interrupt::unnamed()?;
    let on_signal = notes.clone();
    let on_key = notes.clone();
    signals.raise_on_signals()?;
    std::thread::spawn(move || {
        signals.wait();
        on_signal.send(Note::Quit)
    });
    // It reads on only when a key has been handled, so it takes none from an external editor.
    std::thread::spawn(move || {
        while crossterm::event::read().is_ok_and(|event| on_key.send(Note::Terminal(event)).is_ok())
            && handled_inbox.recv().is_ok()
        {}
        on_key.send(Note::Quit)
    });
    let mut relay = Relay::new(notes, agent.dirs.clone(), session.root());
    let worker = std::thread::spawn(move || {
        let served = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            while order_inbox
                .recv()
                .is_ok_and(|order| session.obey(order, &mut relay))
            {
                relay.send(Note::Idle);
            }
        }));
        relay.send(Note::Quit);
        served
    });
    app.order(Order::Greet);
    while !app.quit {
        let first = if app.work.is_some() && app.dialog.is_none() {
            inbox.recv_timeout(SPIN_EVERY).ok()
        } else {
            inbox.recv().ok()
        };
        let started = Instant::now();
        for note in first.into_iter().chain(std::iter::from_fn(|| {
            (started.elapsed() < DRAW_WITHIN).then(|| inbox.try_recv().ok())?
        })) {
            let is_key = matches!(note, Note::Terminal(_));
            app.take(note);
            if is_key && !app.quit {
                _ = handled.send(());
            }
        }
        app.draw();
    }
    app.leave();
    // The worker may have begun, or asked something, that we have not heard of yet.
    while !worker.is_finished() {
        if let Ok(Note::Began(interrupt)) = inbox.recv_timeout(Duration::from_millis(5)) {
            interrupt.raise(Halt::Interrupt);
        }
    }
    worker.join().and_then(|served| served).map_err(|_| {
        anyhow::anyhow!("the conversation crashed; `codeagent --continue` picks it up")
    })
}

impl App {
    pub fn order(&mut self, order: Order) {
        self.outstanding += 1;
        self.interrupted = false;
        _ = self.orders.send(order);
    }

    fn draw(&mut self) {
        let frame = self.frame(screen::size());
        self.screen.draw(&std::mem::take(&mut self.finished), frame);
    }

    fn take(&mut self, note: Note) {
        match note {
            Note::Terminal(event) => self.react(event),
            Note::Lines(lines) => self.finished.extend(lines),
            Note::Began(interrupt) => {
                if self.interrupted {
                    interrupt.raise(Halt::Interrupt);
                }
                self.work = Some((interrupt, Instant::now()));
            }
            Note::Activity(activity) => self.activity = activity,
            // A change of mode may still be on its way to the run.
            Note::Status(status) => {
                self.status = Status {
                    mode: if self.work.is_some() {
                        self.status.mode
                    } else {
                        status.mode
                    },
                    ..*status
                }
            }
            Note::Delivered => _ = self.queued.pop_front(),
            Note::Dialog(dialog) => self.open(dialog),
            Note::Idle => self.rest(),
            Note::Quit => self.quit = true,
        }
    }

    fn rest(&mut self) {
        self.outstanding -= 1;
        if self
            .work
            .take()
            .is_some_and(|(_, since)| since.elapsed() > RING_AFTER)
            && !self.interrupted
        {
            self.screen.bell();
        }
        self.completer.files = None;
        if let Some(run) = self
            .status
            .run
            .as_ref()
            .filter(|run| run.place.cwd().is_dir())
        {
            self.completer.cwd = run.place.cwd();
        }
        if let Some(run) = &self.status.run {
            self.status.mode = if self.outstanding == 0 {
                run.settings.permissions.mode
            } else {
                self.status.mode
            };
        }
        let queued = if self.outstanding == 0 {
            std::mem::take(&mut self.queued)
        } else {
            VecDeque::new()
        };
        if self.interrupted {
            self.finished
                .extend(queued.iter().flat_map(|text| queued_line(text)));
        } else if !queued.is_empty() {
            // It was queued just as the turn ended.
            self.order(Order::Continue);
        }
    }

    /// A question that is open stays open, for `--continue`.
    fn leave(mut self) {
        if let Some((interrupt, _)) = &self.work {
            interrupt.raise(Halt::Interrupt);
        }
        let farewell = if self.status.run.is_some() {
            dim("`codeagent --continue` picks this conversation up.")
        } else {
            Vec::new()
        };
        self.screen.draw(
            &[std::mem::take(&mut self.finished), farewell].concat(),
            Frame::default(),
        );
    }
}
