//! Carries out the tool calls that are permitted: it states each one's intent, runs it, and
//! gathers the evidence for one that a crash cut off.

use anyhow::{Context, Result, bail};

use super::children::{self, Delegation};
use super::instructions::new_instructions;
use super::servers::ToolServers;
use super::shared::SharedContext;
use super::tool_context::{ToolContext, file_view, reading_task};
use super::tool_requests::{embedded_tool, parse, plan_edit};
use crate::context::clip;
use crate::domain::{Decision, Event, Evidence, Intent, Reach, ToolCall, ToolResult, Verdict};
use crate::engine::world::Stop;
use crate::exec::platform;
use crate::machine::{Permit, State};
use crate::tools::{self, Action, Call, EditPlan, SubTask};
use crate::{config, lsp};

const NO_ONE_THERE: &str =
    "No one is there to answer. Decide, and state your assumption in your last reply.";

#[derive(Default)]
pub struct Tools {
    edit: Option<EditInFlight>,
    servers: ToolServers,
}

/// An edit is planned for its intent, and the same plan is then written.
struct EditInFlight {
    call_id: String,
    plan: EditPlan,
}

impl Tools {
    pub fn intend(&mut self, context: &mut ToolContext, permits: &[Permit]) -> Result<Vec<Event>> {
        let ToolContext { shared, state, .. } = *context;
        let mut events = Vec::new();
        for permit in permits {
            // An earlier process may have judged an approved call, so this one has yet to look outside.
            if permit.decision().decision == Verdict::Ask
                && names_paths(shared, state, permit.call())
            {
                context.commands.sight(shared)?;
            }
            let call = permit.call().id.clone();
            events.push(match self.intent_of(shared, state, permit) {
                Ok(intent) => Event::ToolStarted { call, intent },
                Err(error) => Event::ToolFinished {
                    call,
                    result: ToolResult::error(error),
                },
            });
        }
        Ok(events)
    }

    /// The intent is stored before the call starts, and tells recovery what to look for.
    fn intent_of(
        &mut self,
        shared: &SharedContext,
        state: &State,
        permit: &Permit,
    ) -> Result<Intent, String> {
        let call = parse(shared, state, permit.call())?;
        Ok(match &call.meaning.action {
            Action::Command(_) => Intent::Shell {
                job: state.seq + 1,
                boot: platform::boot_id(),
            },
            Action::Edit(edit) => {
                check_same_files(shared, state, &call, permit.decision())?;
                let plan = plan_edit(shared, state, &**edit)?;
                let intent = plan.intent();
                let call_id = permit.call().id.clone();
                self.edit = Some(EditInFlight { call_id, plan });
                intent
            }
            Action::RunChecks => Intent::Checks,
            Action::Delegate(_) => state.child_intent(permit),
            Action::TypeIntoJob(_) | Action::CallMcp { .. } | Action::CallEmbedded { .. } => {
                Intent::External
            }
            Action::Read(_)
            | Action::AttendJob(_)
            | Action::Remember(_)
            | Action::AskUser(_)
            | Action::AskLanguageServer(_)
            | Action::SearchMcp(_) => Intent::Read,
        })
    }

    /// A call that ends in an error, and not in a result, stays in flight.
    pub fn run(
        &mut self,
        context: &mut ToolContext,
        started: &[(Permit, Intent)],
    ) -> Result<Vec<Event>, Stop> {
        let ToolContext { shared, state, .. } = *context;
        let mut calls = Vec::new();
        for (permit, _) in started {
            calls.push(parse(shared, state, permit.call()).map_err(anyhow::Error::msg)?);
        }
        let mut events = Vec::new();
        let results = if let [(permit, intent)] = started {
            let action = &calls[0].meaning.action;
            vec![self.run_one(context, action, permit.decision(), intent, &mut events)]
        } else {
            run_side_by_side(context, &calls, started)?
        };
        let mut first_error = None;
        for ((result, call), (permit, _)) in results.into_iter().zip(&calls).zip(started) {
            match result {
                Ok(result) => events.push(self.conclude(context, &permit.call().id, call, result)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        match first_error {
            Some(error) => Err(Stop { events, error }),
            None => Ok(events),
        }
    }

    /// `events` gets what has to be recorded before the result.
    fn run_one(
        &mut self,
        context: &mut ToolContext,
        action: &Action,
        decision: &Decision,
        intent: &Intent,
        events: &mut Vec<Event>,
    ) -> Result<ToolResult> {
        let shared = context.shared;
        match action {
            Action::Read(reading) => reading_task(shared, context.state, &**reading)(),
            Action::Edit(_) => self.write_edit(),
            Action::Command(command) => {
                let Intent::Shell { job, boot } = intent else {
                    bail!("a command was started without a job");
                };
                context.run_shell(command, decision, *job, boot)
            }
            Action::AttendJob(request) => context.attend_job(request),
            Action::TypeIntoJob(input) => context.type_into_job(input),
            Action::RunChecks => bail!("only the gate runs the checks"),
            Action::Delegate(task) => delegate(context, task, intent, events),
            Action::Remember(text) => Ok(remember(shared, text)),
            Action::AskUser(question) => ask_user(context, question),
            Action::AskLanguageServer(question) => Ok(self.servers.query(context, question)),
            Action::SearchMcp(words) => self.servers.search_mcp(context, words),
            Action::CallMcp { name, arguments } => self.servers.call_mcp(context, name, arguments),
            Action::CallEmbedded { name, arguments } => Ok(call_embedded(shared, name, arguments)),
        }
    }

    fn write_edit(&self) -> Result<ToolResult> {
        let edit = self.edit.as_ref().context("no edit is planned")?;
        match edit.plan.write() {
            Ok(()) => Ok(ToolResult::ok(edit.plan.report())),
            Err(error) => Ok(ToolResult::error(format!("Nothing was changed: {error}."))),
        }
    }

    /// The event for a result. It closes the call, unless a hook has to see the result first.
    fn conclude(
        &mut self,
        context: &mut ToolContext,
        call_id: &str,
        call: &Call,
        mut result: ToolResult,
    ) -> Event {
        let ToolContext { shared, state, .. } = *context;
        if !state.model().is_some_and(|model| model.images) {
            result.images.clear();
        }
        let instructions = new_instructions(shared, state, &call.meaning.paths);
        result.memos.extend(instructions);
        let mut event = state.result_event(call_id, result);
        if let Event::ToolFinished { result, .. } = &mut event {
            self.finish_edit(context, call_id, result);
        }
        event
    }

    /// Closes a call whose hooks have run.
    pub fn close(
        &mut self,
        context: &mut ToolContext,
        call: ToolCall,
        mut result: ToolResult,
    ) -> Event {
        if let Some(edit) = &self.edit
            && edit.call_id == call.id
            && !result.failed
            && !edit.plan.is_on_disk()
        {
            result.output.push_str("\n[A hook then reformatted it.]");
        }
        self.finish_edit(context, &call.id, &mut result);
        Event::ToolFinished {
            call: call.id,
            result,
        }
    }

    /// Adds the files' hashes and their new errors to an edit's result. This waits until the call
    /// closes, because a hook may format the files.
    fn finish_edit(&mut self, context: &mut ToolContext, call_id: &str, result: &mut ToolResult) {
        let Some(edit) = self.edit.take() else {
            return;
        };
        if edit.call_id != call_id || result.failed {
            return;
        }
        result.memos.extend(edit.plan.memos());
        for (file, before) in edit.plan.written() {
            if lsp::LanguageServers::serves(file)
                && let Some(errors) = self.servers.new_errors(context, file, before)
            {
                result.output.push_str(&errors);
            }
        }
    }
}

/// Settles a call that has an intent and no result.
pub fn recover(context: &mut ToolContext, call: &ToolCall, intent: &Intent) -> Result<Vec<Event>> {
    let state = context.state;
    let mut events = Vec::new();
    let evidence = match intent {
        Intent::Write { files, .. } => {
            let root = &state.run.place.workdir;
            Evidence::Files(tools::finish_interrupted_write(root, files)?)
        }
        Intent::Shell { job, boot } => {
            let parsed = parse(context.shared, state, call);
            let shell = match parsed.map(|parsed| parsed.meaning.action) {
                Ok(Action::Command(shell)) => Some(shell),
                _ => None,
            };
            context.command_evidence(*job, boot, shell.as_ref())?
        }
        Intent::Child { run, .. } => {
            delegation(context).evidence(context.files, run, &mut events)?
        }
        Intent::Read | Intent::Checks | Intent::External => Evidence::None,
    };
    events.push(state.recover(&call.id, intent, evidence));
    Ok(events)
}

fn names_paths(shared: &SharedContext, state: &State, call: &ToolCall) -> bool {
    parse(shared, state, call).is_ok_and(|call| !call.meaning.paths.is_empty())
}

/// An approval can be days old, and a link may point elsewhere by now.
fn check_same_files(
    shared: &SharedContext,
    state: &State,
    call: &Call,
    decision: &Decision,
) -> Result<(), String> {
    let files = file_view(shared, state);
    let paths = call.meaning.paths.iter();
    let now: Vec<_> = paths.map(|path| files.key(&files.locate(path))).collect();
    if let Reach::Files(judged) = &decision.reach
        && now != *judged
    {
        return Err(
            "The path leads to another file than the one that was approved. Call it again.".into(),
        );
    }
    Ok(())
}

fn delegation<'a>(context: &ToolContext<'a>) -> Delegation<'a> {
    Delegation::new(context.shared, context.main_provider, context.state)
}

fn delegate(
    context: &mut ToolContext,
    task: &SubTask,
    intent: &Intent,
    events: &mut Vec<Event>,
) -> Result<ToolResult> {
    let Intent::Child {
        run,
        own_checkpoints,
    } = intent
    else {
        bail!("a sub-agent was started without a run");
    };
    let siblings = 1;
    let spec = children::spec_of(context.shared, context.state, task, run, siblings)?;
    if *own_checkpoints {
        delegation(context).run_with(context.files, spec, events)
    } else {
        delegation(context).run(spec)
    }
}

fn remember(shared: &SharedContext, text: &str) -> ToolResult {
    match config::remember(&shared.agent.dirs, &shared.run.place.origin, text) {
        Ok(path) => ToolResult::ok(format!("Saved in {}.", path.display())),
        Err(error) => ToolResult::error(format!("Not saved: {error}.")),
    }
}

fn ask_user(context: &mut ToolContext, question: &str) -> Result<ToolResult> {
    let shared = context.shared;
    context.files.look_meanwhile(shared, context.state);
    let Some(answer) = context.progress.ask(question, &shared.interrupt) else {
        shared.interrupt.check()?;
        return Ok(ToolResult::ok(NO_ONE_THERE));
    };
    let answer = shared.secrets.keep(&answer)?;
    Ok(ToolResult::ok(format!("The user says: {answer}")))
}

fn call_embedded(shared: &SharedContext, name: &str, arguments: &serde_json::Value) -> ToolResult {
    let cwd = shared.run.place.cwd();
    match embedded_tool(shared, name).and_then(|tool| tool.call(arguments.clone(), &cwd)) {
        Ok(text) => ToolResult::ok(clip(&text, shared.output_bytes())),
        Err(text) => ToolResult::error(clip(&text, shared.output_bytes())),
    }
}

/// Reads, and sub-agents that only read, each on a thread.
fn run_side_by_side(
    context: &ToolContext,
    calls: &[Call],
    started: &[(Permit, Intent)],
) -> Result<Vec<Result<ToolResult>>> {
    let ToolContext { shared, state, .. } = *context;
    let delegates = |call: &&Call| matches!(call.meaning.action, Action::Delegate(_));
    let siblings = calls.iter().filter(delegates).count() as u32;
    let delegation = &delegation(context);
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for (call, (_, intent)) in calls.iter().zip(started) {
            if let Action::Read(reading) = &call.meaning.action {
                threads.push(scope.spawn(reading_task(shared, state, &**reading)));
            } else if let Action::Delegate(task) = &call.meaning.action
                && let Intent::Child { run, .. } = intent
            {
                let spec = children::spec_of(shared, state, task, run, siblings)?;
                threads.push(scope.spawn(move || delegation.run(spec)));
            } else {
                bail!("{} does not only read", call.name);
            }
        }
        let mut results = Vec::new();
        for thread in threads {
            match thread.join() {
                Ok(result) => results.push(result),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        Ok(results)
    })
}
