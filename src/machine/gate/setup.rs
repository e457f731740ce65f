//! The command that sets a new worktree up.

use super::TrialOrder;
use crate::domain::*;
use crate::machine::{Effect, State};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Setup {
    #[default]
    Due,
    Started(Decision),
    Passed,
    Failed(String),
}

impl Setup {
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

impl State {
    /// `None` once the worktree is set up, or if it need not be.
    pub(in crate::machine) fn set_up(&self, tree: &TreeId) -> Option<Effect> {
        let setup = self.run.settings.verify.setup.as_ref()?;
        if self.run.place.in_place() || self.is_child() {
            return None;
        }
        let check = Check::given("setup".into(), CheckKind::Build, setup);
        let order = || TrialOrder::new(&check, Trial::Setup, tree);
        match &self.setup {
            Setup::Due => Some(match self.checkpoint_due() {
                Some(look) => Effect::Checkpoint(look),
                None => Effect::PlanTrial(order()),
            }),
            Setup::Started(decision) => Some(Effect::RunTrial(order(), decision.clone())),
            Setup::Passed if self.is_setting_up() => self.checkpoint_due().map(Effect::Checkpoint),
            Setup::Passed => None,
            Setup::Failed(evidence) => Some(self.end(Ending::Failed {
                reason: "setup".into(),
                message: format!("the set-up command `{}` failed: {evidence}", setup.command),
            })),
        }
    }
}
