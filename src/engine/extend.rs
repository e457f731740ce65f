//! What a program plugs into the engine.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use crate::domain::{Answer, Decision, Entry, Halt, Millis, ToolCall, ToolSchema};
use crate::exec::Interrupt;
use crate::machine::State;

/// Follows a run, and answers for the person. Every method has a default that does nothing.
pub trait Frontend {
    /// Called for each entry once it is on disk. `state` may be a few entries further on.
    fn event(&mut self, _entry: &Entry, _state: &State) {}

    /// The same for a gate that runs on a checkout, without a run.
    fn gate_event(&mut self, _entry: &Entry) {}

    fn live(&mut self, _live: Live) {}

    /// Whether a person is there to answer.
    fn attended(&self) -> bool {
        false
    }

    /// `None` parks the run until `approve` or `deny`.
    fn approve(&mut self, _question: &Question) -> Option<Answer> {
        None
    }

    /// The answer to the model's own question.
    fn ask(&mut self, _question: &str, _interrupt: &Interrupt) -> Option<String> {
        None
    }
}

/// Shows nothing and answers nothing.
pub struct Silent;

impl Frontend for Silent {}

/// Progress that is worth showing and not worth storing.
#[derive(Clone, Copy, Debug)]
pub enum Live<'a> {
    /// A request has left.
    Thinking,
    Text(&'a str),
    Reasoning(&'a str),
    /// The latest line of the command or check in flight.
    Output(&'a str),
    /// Something else that takes time.
    Busy(&'a str),
    /// Something else has to end first. It is said once.
    Blocked(&'a str),
    Waiting {
        until: Millis,
        why: &'a str,
    },
}

/// A call that needs approval.
pub struct Question<'a> {
    pub call: &'a ToolCall,
    pub decision: &'a Decision,
    pub tool: String,
    /// The command or the paths.
    pub subject: String,
    /// What a file tool would change.
    pub diff: Option<String>,
    pub interrupt: &'a Interrupt,
}

/// A tool of your own. It is judged, recorded and hooked like any other, and never repeated after
/// a crash.
pub trait Tool: Send + Sync {
    fn schema(&self) -> ToolSchema;

    /// One that changes nothing runs without asking, also in read-only mode.
    fn read_only(&self) -> bool {
        false
    }

    /// Either text goes to the model.
    fn call(&self, arguments: Value, workdir: &Path) -> Result<String, String>;
}

/// Time, which tests replace. It must not be behind the system's, by which files are dated.
pub trait Clock: Send + Sync {
    fn now(&self) -> Millis {
        jiff::Timestamp::now().as_millisecond()
    }

    /// May return early.
    fn sleep(&self, duration: Duration, interrupt: &Interrupt) -> Result<(), Halt> {
        interrupt.sleep(duration)
    }
}

pub(super) struct WallClock;

impl Clock for WallClock {}
