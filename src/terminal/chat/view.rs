//! What a conversation needs from whatever shows it.

use crate::domain::{Mode, PlanItem, RunSpec};
use crate::engine::Frontend;
use crate::exec::Interrupt;
use crate::machine::State;
use crate::wording::text::{dim, one_line, safe};

pub trait View {
    /// What follows the run while it works.
    fn frontend(&mut self) -> &mut dyn Frontend;
    fn print(&mut self, lines: Vec<String>);
    /// Waits for the person to choose, and returns the index of their choice.
    fn pick(&mut self, picker: Picker, choices: Vec<String>) -> Option<usize>;
    /// Work begins, which `interrupt` stops.
    fn begin(&mut self, interrupt: &Interrupt, state: Option<&State>);
    fn status(&mut self, status: ChatStatus);
    /// What the person entered, where the terminal has not shown it already.
    fn echo(&mut self, _lines: Vec<String>) {}

    /// Prints a `remark`.
    fn remark(&mut self, text: &str) {
        self.print(vec![remark(text)]);
    }
}

/// A question that is answered from a list.
#[derive(Clone, Copy)]
pub enum Picker {
    AcceptPlan,
    Message,
    Conversation,
    Mode,
}

impl Picker {
    pub fn title(self) -> &'static str {
        match self {
            Self::AcceptPlan => "Go ahead with this plan?",
            Self::Message => "Go back to before which message?",
            Self::Conversation => "Pick up which conversation?",
            Self::Mode => "Which mode?",
        }
    }
}

/// What the screen knows of the conversation, mostly for its status line.
#[derive(Clone, Default)]
pub struct ChatStatus {
    pub model: String,
    pub mode: Mode,
    /// The share of the window that the next request takes.
    pub context: f64,
    pub cost_usd: Option<f64>,
    pub plan: Vec<PlanItem>,
    /// Where a message goes while the agent works.
    pub run: Option<RunSpec>,
}

impl ChatStatus {
    pub fn of(state: &State) -> Self {
        let mut status = Self {
            mode: state.run.settings.permissions.mode,
            cost_usd: state.spent.cost_usd,
            plan: state.timeline.plan.clone(),
            run: Some(RunSpec {
                task: String::new(),
                images: Vec::new(),
                ..state.run.clone()
            }),
            ..Self::default()
        };
        if let Some(model) = state.model() {
            status.model = model.id();
            status.context = state.request_tokens() as f64 / model.window() as f64;
        }
        status
    }
}

/// A quiet line of our own, as opposed to the model's or the person's.
pub fn remark(text: &str) -> String {
    dim(safe(text))
}

/// For a message that has not reached the model yet.
pub fn queued_line(text: &str) -> String {
    remark(&format!("queued: {}", one_line(text, 200)))
}
