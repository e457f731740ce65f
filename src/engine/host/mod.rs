//! The real world, as the driver sees it. Each part starts when it is first needed.

mod checks;
mod children;
mod commands;
mod fence;
mod files;
mod first_look;
mod hooks;
mod permissions;
mod requests;
mod secrets;
mod standalone;
mod tools;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

pub use files::{objects_of, own_base, subject};
pub use secrets::Secrets;

use super::driver::World;
use super::journal::Journal;
use super::models::Connection;
use super::{Agent, Live};
use crate::config::Config;
use crate::domain::*;
use crate::exec::{Interrupt, Keeper};
use crate::machine::{Permit, State};
use crate::store::Store;
use crate::tools::Plan;
use crate::{lsp, mcp};

pub const CHECKPOINTS: &str = "checkpoints";
pub const LOGS: &str = "output";
/// The wall clock is read this often, because a sleep does not count time in suspend.
const WAIT_SLICE: Duration = Duration::from_secs(1);

pub struct Host {
    agent: Agent,
    /// The run's place and settings, as of its latest start.
    run: RunSpec,
    pub config: Config,
    pub interrupt: Interrupt,
    pub secrets: Secrets,
    /// The provider that `CODEAGENT_API_KEY` and `CODEAGENT_BASE_URL` are for.
    pub override_provider: String,
    /// A person asked to go on, so a stored refusal is put to the test.
    pub doubts_quota: bool,
    /// A person has given the run a budget, which replaces its batch's.
    pub own_budget: bool,
    store: Option<Store>,
    connections: HashMap<String, Connection>,
    files: files::Files,
    /// The edit that is about to be written.
    plan: Option<Plan>,
    packages: Option<Vec<PathBuf>>,
    variables: Option<Vec<(String, String)>>,
    next_job: u64,
    mcp: Option<mcp::Servers>,
    lsp: Option<(lsp::Servers, Option<TreeId>)>,
    /// After the servers, which it ends.
    keeper: Option<Keeper>,
}

impl Host {
    pub fn new(
        agent: &Agent,
        state: &State,
        config: Config,
        interrupt: Interrupt,
        is_new: bool,
    ) -> Self {
        let own = state
            .run
            .settings
            .models
            .first()
            .map(|model| model.provider.clone())
            .unwrap_or_default();
        // On a resume, the environment may be set up for another provider by now.
        let named = agent
            .variables
            .get("CODEAGENT_MODEL")
            .filter(|_| !is_new && !state.is_child());
        let named = named
            .and_then(|id| config.provider(id.split('/').next()?).ok())
            .map(|(name, _)| name);
        Self {
            agent: agent.clone(),
            run: state.run.clone(),
            secrets: Secrets::new(agent, &config, &state.run.id),
            config,
            interrupt,
            override_provider: named.unwrap_or(own),
            doubts_quota: false,
            own_budget: false,
            store: None,
            connections: HashMap::new(),
            files: files::Files::default(),
            plan: None,
            packages: None,
            variables: None,
            next_job: 0,
            mcp: None,
            lsp: None,
            keeper: None,
        }
    }

    pub fn settings_changed(&mut self, state: &State) {
        if self.run.settings.sandbox != state.run.settings.sandbox
            || self.run.place != state.run.place
        {
            self.release();
        }
        if self.run.settings.models != state.run.settings.models {
            self.connections.clear();
        }
        self.run = state.run.clone();
    }

    /// Ends every process, and lets go of the workspace.
    pub fn release(&mut self) {
        (self.mcp, self.lsp, self.keeper, self.variables) = (None, None, None, None);
        self.forget_workspace();
    }

    fn store(&mut self) -> Result<&Store> {
        Ok(match &mut self.store {
            Some(store) => store,
            empty => empty.insert(self.agent.store()?),
        })
    }

    fn folder(&self) -> PathBuf {
        self.agent.dirs.run(&self.run.id)
    }
}

impl World for Host {
    fn halted(&self) -> Result<(), Halt> {
        self.interrupt.check()
    }

    fn prepare(&mut self, journal: &mut Journal) -> Result<(Prompt, Vec<Check>)> {
        Ok(self.first_look(&journal.state().run, journal.frontend.attended()))
    }

    fn begin_checkpoint(&mut self, state: &State, scope: Scope) {
        self.start_checkpoint(state, scope);
    }

    fn checkpoint(&mut self, journal: &mut Journal, scope: &Scope) -> Result<TreeId> {
        self.leave_out_leftovers(journal)?;
        self.collect_checkpoint(journal, scope)
    }

    fn set_up(&mut self, journal: &mut Journal) -> Result<()> {
        self.run_setup(journal)
    }

    fn run_hooks(&mut self, journal: &mut Journal, point: HookPoint) -> Result<Option<String>> {
        self.run_stage_hooks(journal, point)
    }

    fn call_model(&mut self, journal: &mut Journal) -> Result<Event> {
        self.next_reply(journal)
    }

    fn summarise(&mut self, journal: &mut Journal, planned: Compaction) -> Result<Event> {
        self.write_summary(journal, planned)
    }

    fn wait(&mut self, journal: &mut Journal, until: Millis, why: &str) -> Result<()> {
        while let left @ 1.. = until.saturating_sub(self.agent.now()) {
            journal.frontend.live(Live::Waiting { until, why });
            self.agent.clock.sleep(
                WAIT_SLICE.min(Duration::from_millis(left as u64)),
                &self.interrupt,
            )?;
        }
        Ok(())
    }

    fn decide(
        &mut self,
        journal: &mut Journal,
        call: &ToolCall,
    ) -> Result<Result<Decision, String>> {
        self.judge_call(journal, call)
    }

    fn ask(
        &mut self,
        journal: &mut Journal,
        call: &ToolCall,
        decision: &Decision,
    ) -> Option<Answer> {
        self.put_question(journal, call, decision)
    }

    fn intend(&mut self, state: &State, permit: &Permit) -> Result<Intent, ToolResult> {
        self.form_intent(state, permit)
            .map_err(|error| ToolResult::error(self.secrets.redactor.redact(&error)))
    }

    fn execute(
        &mut self,
        journal: &mut Journal,
        calls: &[(Permit, Intent)],
    ) -> Vec<Result<ToolResult>> {
        self.run_calls(journal, calls)
    }

    fn evidence(&mut self, journal: &mut Journal, intent: &Intent) -> Result<Evidence> {
        match intent {
            Intent::Write { files, .. } => Ok(Evidence::Files(
                crate::tools::finish_interrupted_write(&journal.state().run.place.workdir, files)?,
            )),
            Intent::Shell { job, boot } => self.command_evidence(journal, *job, boot),
            Intent::Read | Intent::Checks | Intent::Child { .. } | Intent::External => {
                Ok(Evidence::None)
            }
        }
    }

    fn verify(&mut self, journal: &mut Journal) -> Result<Report> {
        self.run_gate(journal, true)
    }

    fn hand_over(&mut self, journal: &mut Journal) -> Result<()> {
        self.publish(journal)
    }
}
