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
    #[doc(hidden)]
    fn gate_event(&mut self, _entry: &Entry) {}

    /// Called with progress while an effect is in flight.
    fn live(&mut self, _live: Live) {}

    /// Whether a person is there to answer.
    fn attended(&self) -> bool {
        false
    }

    /// Decides on a tool call that needs approval. `None` leaves the run waiting, until
    /// [`Run::answer`](crate::Run::answer) or `codeagent approve`. Unless the front end is
    /// [attended](Frontend::attended), the model is first told once, and may find another way.
    fn approve(&mut self, _question: &Question) -> Option<Answer> {
        None
    }

    /// The answer to the model's own question. With `None`, the model decides by itself.
    fn ask(&mut self, _question: &str, _interrupt: &Interrupt) -> Option<String> {
        None
    }
}

/// Shows nothing and answers nothing.
pub struct Silent;

impl Frontend for Silent {}

/// Progress that is worth showing and not worth storing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Live<'a> {
    /// A request has been sent to the model.
    Thinking,
    /// The next piece of the model's reply.
    Text(&'a str),
    /// The next piece of the model's reasoning.
    Reasoning(&'a str),
    /// The latest line of the command or check in flight.
    Output(&'a str),
    /// Names other work that takes time.
    Busy(&'a str),
    /// Says, once, what the run has to wait for.
    Blocked(&'a str),
    /// The run sleeps, such as for a rate limit.
    Waiting {
        /// When it goes on, in milliseconds since 1970.
        until: Millis,
        /// The reason, for a person.
        why: &'a str,
    },
}

/// A call that needs approval.
#[non_exhaustive]
pub struct Question<'a> {
    /// The call as the model wrote it.
    pub call: &'a ToolCall,
    /// The rule that asks for approval, and why.
    pub decision: &'a Decision,
    /// The tool's name.
    pub tool: String,
    /// The command or the paths.
    pub subject: String,
    /// What a file tool would change.
    pub diff: Option<String>,
    /// Raised when the run is stopped. Stop waiting for an answer then.
    pub interrupt: &'a Interrupt,
}

/// A tool of your own. It is judged, recorded and hooked like any other, and never repeated after
/// a crash.
pub trait Tool: Send + Sync {
    /// The name, description and parameters that the model sees.
    fn schema(&self) -> ToolSchema;

    /// Whether the tool changes nothing. Such a tool runs without asking, also in read-only mode.
    fn read_only(&self) -> bool {
        false
    }

    /// Runs the tool in the run's folder. The text goes to the model, as a result or as an error.
    fn call(&self, arguments: Value, workdir: &Path) -> Result<String, String>;
}

/// Time, which tests replace. It must not be behind the system's, by which files are dated.
pub trait Clock: Send + Sync {
    /// Milliseconds since 1970.
    fn now(&self) -> Millis {
        jiff::Timestamp::now().as_millisecond()
    }

    /// Sleeps for up to `duration`, and fails if `interrupt` is raised meanwhile.
    fn sleep(&self, duration: Duration, interrupt: &Interrupt) -> Result<(), Halt> {
        interrupt.sleep(duration)
    }
}

pub(super) struct WallClock;

impl Clock for WallClock {}
