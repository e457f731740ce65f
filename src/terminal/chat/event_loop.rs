//! Starts the conversation's threads, and runs the screen's loop on this one. The loop sleeps until
//! a key, the agent or the spinner needs it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::app::App;
use super::orders::Order;
use super::relay::{Relay, ScreenEvent};
use super::screen;
use super::session::ChatSession;
use crate::domain::Halt;
use crate::engine::Agent;
use crate::exec::Interrupt;

const SPIN_EVERY: Duration = Duration::from_millis(100);
/// A burst of output or keys is drawn once.
const DRAW_WITHIN: Duration = Duration::from_millis(15);

pub fn run(agent: &Agent, session: ChatSession) -> Result<()> {
    let (to_screen, events) = mpsc::channel();
    let (to_agent, orders) = mpsc::channel();
    let mut app = App::new(agent, &session, to_agent)?;
    quit_on_signals(to_screen.clone())?;
    let key_handled = spawn_key_reader(to_screen.clone());
    let relay = Relay::new(to_screen, agent.dirs.clone(), session.root());
    let agent_thread = spawn_agent(session, orders, relay);

    app.order(Order::Greet);
    while !app.quit {
        app.handle_burst(&events, &key_handled);
        app.draw();
    }
    app.leave();

    // The agent may have begun, or asked something, that we have not heard of yet.
    while !agent_thread.is_finished() {
        if let Ok(ScreenEvent::Began(interrupt)) = events.recv_timeout(Duration::from_millis(5)) {
            interrupt.raise(Halt::Interrupt);
        }
    }
    match agent_thread.join() {
        Ok(Ok(())) => Ok(()),
        _ => bail!("the conversation crashed; `codeagent --continue` picks it up"),
    }
}

fn quit_on_signals(to_screen: Sender<ScreenEvent>) -> Result<()> {
    let signals = Interrupt::unnamed()?;
    signals.raise_on_signals()?;
    thread::spawn(move || {
        signals.wait();
        _ = to_screen.send(ScreenEvent::Quit);
    });
    Ok(())
}

/// After each key, the reader waits for a word on the returned channel. So it takes no keys from
/// an external editor that the key has started.
fn spawn_key_reader(to_screen: Sender<ScreenEvent>) -> Sender<()> {
    let (key_handled, go_on) = mpsc::channel();
    thread::spawn(move || {
        while let Ok(event) = crossterm::event::read() {
            if to_screen.send(ScreenEvent::Terminal(event)).is_err() || go_on.recv().is_err() {
                break;
            }
        }
        _ = to_screen.send(ScreenEvent::Quit);
    });
    key_handled
}

/// The thread that carries out orders. It tells the screen to quit when it ends, even by a panic.
fn spawn_agent(
    mut session: ChatSession,
    orders: Receiver<Order>,
    mut relay: Relay,
) -> JoinHandle<thread::Result<()>> {
    thread::spawn(move || {
        let served = catch_unwind(AssertUnwindSafe(|| {
            for order in &orders {
                if !session.obey(order, &mut relay) {
                    break;
                }
                relay.send(ScreenEvent::Idle);
            }
        }));
        relay.send(ScreenEvent::Quit);
        served
    })
}

impl App {
    /// Waits for an event or the spinner's next turn, and handles all that has arrived.
    fn handle_burst(&mut self, events: &Receiver<ScreenEvent>, key_handled: &Sender<()>) {
        let spins = self.work.is_some() && self.dialog.is_none();
        let first = if spins {
            events.recv_timeout(SPIN_EVERY).ok()
        } else {
            events.recv().ok()
        };
        let started = Instant::now();
        if let Some(event) = first {
            self.handle(event, key_handled);
        }
        while started.elapsed() < DRAW_WITHIN
            && let Ok(event) = events.try_recv()
        {
            self.handle(event, key_handled);
        }
    }

    fn handle(&mut self, event: ScreenEvent, key_handled: &Sender<()>) {
        match event {
            ScreenEvent::Terminal(event) => {
                self.react(event);
                if !self.quit {
                    _ = key_handled.send(());
                }
            }
            ScreenEvent::Lines(lines) => self.finished.extend(lines),
            ScreenEvent::Began(interrupt) => self.work_began(interrupt),
            ScreenEvent::Activity(activity) => self.activity = activity,
            ScreenEvent::Status(status) => self.set_status(*status),
            ScreenEvent::Delivered => _ = self.queued.pop_front(),
            ScreenEvent::Dialog(dialog) => self.open_dialog(dialog),
            ScreenEvent::Idle => self.order_finished(),
            ScreenEvent::Quit => self.quit = true,
        }
    }

    fn draw(&mut self) {
        let (columns, height) = screen::size();
        let frame = self.frame(columns, height);
        let finished = std::mem::take(&mut self.finished);
        self.screen.draw(&finished, frame);
    }
}
