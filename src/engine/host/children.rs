//! Sub-agents: runs of their own, in the parent's workspace and on the parent's budget.

use anyhow::Result;

use super::{Host, Secrets};
use crate::context::clip;
use crate::domain::*;
use crate::engine::driver::Pause;
use crate::engine::{Agent, Run, Silent};
use crate::exec::Interrupt;
use crate::machine::State;
use crate::tools;

const STEPS_MAX: u32 = 50;

/// The same after a crash, so that the child is resumed and not started again.
pub fn child_id(parent: &State, call: &ToolCall) -> RunId {
    let turn = parent.timeline.messages.len();
    let turn = parent
        .timeline
        .messages
        .iter()
        .rposition(|message| matches!(**message, Message::Assistant(_)))
        .unwrap_or(turn);
    let hash = Digest::of(format!(
        "{} {turn} {} {}",
        parent.run.id, parent.rollbacks, call.id
    ));
    RunId::try_from(format!("0{}", &hash.as_str()[..9])).expect("a hash is alphanumeric")
}

pub struct Delegation<'a> {
    agent: &'a Agent,
    interrupt: &'a Interrupt,
    override_provider: &'a str,
    roles: Vec<Role>,
    /// How many children share what is left of the budget.
    siblings: u32,
}

impl Host {
    pub(super) fn role(&self, name: &str) -> Result<Role, String> {
        find_role(&self.roles(), name)
    }

    pub(super) fn delegation(&self, children: usize) -> Delegation<'_> {
        let roles = if children > 0 {
            self.roles()
        } else {
            Vec::new()
        };
        Delegation {
            agent: &self.agent,
            interrupt: &self.interrupt,
            override_provider: &self.override_provider,
            roles,
            siblings: children.max(1) as u32,
        }
    }
}

fn find_role(roles: &[Role], name: &str) -> Result<Role, String> {
    let names: Vec<&str> = roles.iter().map(|role| role.name.as_str()).collect();
    let found = roles
        .iter()
        .find(|role| role.name.eq_ignore_ascii_case(name));
    found.cloned().ok_or_else(|| {
        format!(
            "There is no role `{name}`. The roles are: {}.",
            names.join(", ")
        )
    })
}

impl Delegation<'_> {
    pub fn run(
        &self,
        parent: &State,
        call: &tools::Agent,
        id: &RunId,
        bytes_max: usize,
    ) -> Result<ToolResult> {
        let role = find_role(&self.roles, call.role()).map_err(anyhow::Error::msg)?;
        let (agent, store) = (self.agent, self.agent.store()?);
        let (settings, claim) = (self.settings(parent, &role)?, agent.claim(id)?);
        let mut child = if store.find(id.as_str()).is_ok() {
            let mut child = Run::load(agent, (store, claim), id)?;
            child.record(Event::SettingsChanged {
                settings: Box::new(settings),
            })?;
            child
        } else {
            Secrets::copy(agent, &parent.run.id, id)?;
            let kind = RunKind::Child {
                parent: parent.run.id.clone(),
                role,
            };
            let spec = RunSpec {
                id: id.clone(),
                task: call.task.clone(),
                images: Vec::new(),
                kind,
                batch: None,
                place: parent.run.place.clone(),
                settings,
            };
            Run::create(agent, (store, claim), spec, Vec::new(), None)?
        };
        (child.host.interrupt, child.host.override_provider) =
            (self.interrupt.clone(), self.override_provider.to_owned());
        let summary = child.drive(&mut Silent)?;
        let report = clip(
            summary.answer.as_deref().unwrap_or("(no report)"),
            bytes_max,
        )
        .into_owned();
        let result = match child.state().ending.clone() {
            Some(Ending::Answered) => ToolResult::ok(report),
            // What stops the child here would stop the parent too, and both can be resumed.
            Some(ending @ Ending::WaitingQuota { .. }) => return Err(Pause(ending).into()),
            Some(Ending::Interrupted | Ending::Cancelled) => {
                return Err(self
                    .interrupt
                    .check()
                    .err()
                    .unwrap_or(Halt::Interrupt)
                    .into());
            }
            _ => {
                let why = summary.message.or(summary.reason).unwrap_or_default();
                ToolResult::error(format!(
                    "The sub-agent {} early ({why}). Its last words: {report}",
                    summary.status
                ))
            }
        };
        Ok(result.with(Memo::Spent(child.state().spent)))
    }

    /// Never more than the parent has.
    fn settings(&self, parent: &State, role: &Role) -> Result<Settings> {
        let (mut settings, left, share) = (
            parent.run.settings.clone(),
            parent.budget_left(),
            self.siblings,
        );
        settings.budget = Budget {
            steps: (left.steps / share).min(STEPS_MAX),
            tool_calls: left.tool_calls.map(|calls| calls / share),
            tokens: left.tokens.map(|tokens| tokens / u64::from(share)),
            cost: left.cost / f64::from(share),
            time: left.time,
        };
        // No one is there to approve; the parent can ask in its own name.
        settings.permissions.on_ask = OnAsk::Deny;
        if role.read_only {
            settings.permissions.mode = Mode::ReadOnly;
        }
        let main = parent.model().map(Model::id).unwrap_or_default();
        let named = role
            .model
            .as_ref()
            .map(|id| self.agent.config_of(&parent.run)?.model(id, &main))
            .transpose()?;
        let own = named.or(settings
            .cheap_model
            .clone()
            .filter(|_| role.read_only && role.name != "reviewer"));
        settings.models = own.into_iter().chain(parent.model().cloned()).collect();
        Ok(settings)
    }
}
