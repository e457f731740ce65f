//! The command that sets a new worktree up.

use super::{SetupStage, TrialOrder};
use crate::domain::*;
use crate::machine::{Effect, State};

impl State {
    /// The next effect of the set-up command, which runs like a check. `None` once the worktree is
    /// set up, or if it need not be.
    pub(in crate::machine) fn set_up(&self, tree: &TreeId) -> Option<Effect> {
        let setup = self.run.settings.verify.setup.as_ref()?;
        if self.run.place.in_place() || self.is_child() {
            return None;
        }
        let check = Check::given("setup".into(), CheckKind::Build, setup);
        let order = || TrialOrder::new(&check, Trial::Setup, tree);
        match &self.setup {
            SetupStage::Due => match self.checkpoint_due() {
                Some(look) => Some(Effect::Checkpoint(look)),
                None => Some(Effect::PlanTrial(order())),
            },
            SetupStage::Started(decision) => Some(Effect::RunTrial(order(), decision.clone())),
            SetupStage::Passed if self.is_setting_up() => {
                self.checkpoint_due().map(Effect::Checkpoint)
            }
            SetupStage::Passed => None,
            SetupStage::Failed(evidence) => Some(self.end(Ending::Failed {
                reason: FailureClass::Setup,
                message: format!("the set-up command `{}` failed: {evidence}", setup.command),
            })),
        }
    }
}
