//! How far the command that sets a new worktree up has got.

use crate::domain::{CheckStatus, Decision, Event, Trial};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum SetupStage {
    #[default]
    Due,
    Started(Decision),
    Passed,
    /// With the evidence.
    Failed(String),
}

impl SetupStage {
    /// Events of other trials change nothing.
    pub(super) fn take(&mut self, event: &Event) {
        match event {
            Event::CheckStarted {
                trial: Trial::Setup,
                decision,
                ..
            } => *self = Self::Started(decision.clone()),
            Event::CheckFinished {
                trial: Trial::Setup,
                status: CheckStatus::Pass,
                ..
            } => *self = Self::Passed,
            Event::CheckFinished {
                trial: Trial::Setup,
                run,
                ..
            }
            | Event::CheckSettled {
                trial: Trial::Setup,
                run,
                ..
            } => {
                *self = Self::Failed(run.evidence.clone());
            }
            _ => {}
        }
    }
}
