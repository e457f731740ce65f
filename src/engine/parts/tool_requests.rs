//! A tool call before it runs: it is understood, judged by the permission table, and perhaps put to
//! a person. The `Err(String)`s here are addressed to the model.

use std::sync::Arc;

use anyhow::Result;

use super::permissions::Judge;
use super::shared::SharedContext;
use super::tool_context::{ToolContext, file_view};
use crate::context::Redactor;
use crate::domain::{Decision, Event, Reach, RunKind, ToolCall, Verdict};
use crate::engine::{Frontend, Question, Tool};
use crate::exec::SandboxTier;
use crate::machine::State;
use crate::policy::{AccessRequest, ToolRule};
use crate::tools::{self, Action, Availability, Call, EditPlan, Editing};

/// Reads a call, and refuses one that this run may not make.
pub fn parse(shared: &SharedContext, state: &State, call: &ToolCall) -> Result<Call, String> {
    let mut parsed = Call::parse(call, &state.prompt.clone().unwrap_or_default())?;
    if let Action::Command(command) = &mut parsed.meaning.action {
        command.script = with_secrets(shared, &command.script)?;
        // The table has to judge the command that will run.
        parsed.meaning.access = command.access();
    }
    if let Action::TypeIntoJob(input) = &mut parsed.meaning.action {
        input.text = with_secrets(shared, &input.text)?;
    }
    check_availability(state, &parsed)?;
    Ok(parsed)
}

/// Text for a command, with the secrets that were taken out of it.
fn with_secrets(shared: &SharedContext, text: &str) -> Result<String, String> {
    let restored = shared.secrets.restore(text, "");
    if let Some(placeholder) = Redactor::placeholder_in(&restored).next() {
        return Err(format!(
            "{placeholder} stands for a secret, and a command would get the placeholder itself. \
             edit_file keeps a file's secrets intact."
        ));
    }
    Ok(restored)
}

fn check_availability(state: &State, call: &Call) -> Result<(), String> {
    if let RunKind::Child { role, .. } = &state.run.kind {
        let is_for_sub_agents = match call.availability {
            Availability::Everyone | Availability::WhereOffered => true,
            Availability::MainAgent | Availability::MainAgentThatWrites => false,
        };
        if !is_for_sub_agents || !tools::role_permits(role, &call.name) {
            return Err(format!(
                "A sub-agent in the role {} has no tool {}.",
                role.name, call.name
            ));
        }
    }
    if call.availability == Availability::MainAgentThatWrites && state.read_only() {
        return Err("This run may only read.".into());
    }
    Ok(())
}

/// A tool that the embedding program has added.
pub fn embedded_tool(shared: &SharedContext, name: &str) -> Result<Arc<dyn Tool>, String> {
    let mut tools = shared.agent.tools.iter();
    match tools.find(|tool| tool.schema().name == name) {
        Some(tool) => Ok(tool.clone()),
        None => Err(format!(
            "The tool {name} belongs to the program that started this run, and is not here now."
        )),
    }
}

pub fn plan_edit(
    shared: &SharedContext,
    state: &State,
    edit: &dyn Editing,
) -> Result<EditPlan, String> {
    let restore = |text: &str, file_text: &str| shared.secrets.restore(text, file_text);
    EditPlan::new(edit, &file_view(shared, state), &restore)
}

/// What the call would write. `None` if it is no edit, or one that would fail.
pub fn foreseen_edit(shared: &SharedContext, state: &State, call: &Call) -> Option<EditPlan> {
    let Action::Edit(edit) = &call.meaning.action else {
        return None;
    };
    plan_edit(shared, state, &**edit).ok()
}

/// Narrows what a call asks for, where the engine knows more than the tool does.
fn narrow_access(shared: &SharedContext, state: &State, mut call: Call) -> Result<Call, String> {
    let access = &mut call.meaning.access;
    if let Action::Delegate(task) = &call.meaning.action
        && shared.role(&task.role)?.read_only
    {
        *access = tools::by_rule(ToolRule::Delegate, &task.role, Reach::Reads);
    }
    if let Action::CallEmbedded { name, .. } = &call.meaning.action
        && embedded_tool(shared, name)?.read_only()
    {
        *access = tools::within_the_run();
    }
    // A run that only reads has started no job that could change a file.
    if let Action::AttendJob(_) = &call.meaning.action
        && let AccessRequest::Other { reach, .. } = access
        && state.read_only()
    {
        *reach = Reach::Nothing;
    }
    Ok(call)
}

pub fn decide(context: &mut ToolContext, call: ToolCall) -> Result<Event> {
    let ToolContext { shared, state, .. } = *context;
    let parsed = parse(shared, state, &call);
    let mut parsed = match parsed.and_then(|parsed| narrow_access(shared, state, parsed)) {
        Ok(parsed) => parsed,
        Err(error) => {
            return Ok(Event::ToolRejected {
                call: call.id,
                error,
            });
        }
    };
    if let Action::TypeIntoJob(input) = &parsed.meaning.action {
        let rule = if context.commands.tier(shared)? == SandboxTier::Full {
            ToolRule::Sandboxed
        } else {
            ToolRule::Unknown
        };
        parsed.meaning.access = input.access(rule);
    }
    let run = &state.run;
    let access = &parsed.meaning.access;
    let mut judge = Judge::of_run(shared, context.commands, context.files, state);
    let mut decision = judge.decide(&run.settings.permissions, &run.place, &parsed.name, access)?;
    let action = &parsed.meaning.action;
    if let Action::Command(command) = action
        && command.terminal
        && decision.decision != Verdict::Deny
        && !decision.grants.is_empty()
    {
        return Ok(Event::ToolRejected {
            call: call.id,
            error: format!(
                "This needs the sandbox opened ({}), which is never done for a terminal, as \
                 anything can be typed there. Run that part without one.",
                decision.reason
            ),
        });
    }
    // However harmless an added check is, the others run with it.
    if matches!(action, Action::RunChecks) {
        decision.reach = Reach::Anything;
    }
    // A language server answers one question at a time, so these cannot run side by side.
    if matches!(action, Action::AskLanguageServer(_)) && decision.reach == Reach::Reads {
        decision.reach = Reach::Nothing;
    }
    Ok(Event::ToolDecided {
        call: call.id,
        tool: parsed.name,
        decision,
    })
}

/// `None` if no one answers.
pub fn ask(
    shared: &SharedContext,
    state: &State,
    call: &ToolCall,
    decision: &Decision,
    person: &mut dyn Frontend,
) -> Option<Event> {
    let (tool, subject) = tools::describe(call, state.prompt.as_deref()?);
    let mut diff = None;
    if let Ok(parsed) = parse(shared, state, call)
        && let Some(plan) = foreseen_edit(shared, state, &parsed)
    {
        diff = Some(shared.secrets.redactor.redact(&plan.preview()).into_owned());
    }
    let answer = person.approve(&Question {
        call,
        decision,
        tool,
        subject,
        diff,
        interrupt: &shared.interrupt,
    })?;
    Some(Event::AskAnswered {
        call: call.id.clone(),
        answer,
    })
}
