//! The effects of a tool call: its decision, its intent, its run and its recovery.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::children::{self, Delegation};
use super::reader::{Reader, desk};
use super::servers::Servers;
use super::{Commands, Files, Judge, Shared};
use crate::context::{Redactor, clip};
use crate::domain::*;
use crate::engine::world::Stop;
use crate::engine::{Frontend, Question, Tool};
use crate::exec::platform;
use crate::machine::{Permit, State};
use crate::policy::Request;
use crate::tools::{self, Call, Plan};
use crate::{config, lsp};

const INSTRUCTIONS_BYTES_MAX: usize = 8000;
const PLAN_ITEMS_MAX: usize = 40;
const NO_ONE_THERE: &str =
    "No one is there to answer. Decide, and state your assumption in your last reply.";

#[derive(Default)]
pub struct Tools {
    /// The edit in flight, and the call that it is for.
    edit: Option<(String, Plan)>,
    servers: Servers,
}

/// What a tool borrows of the other parts, for one effect.
pub struct Workshop<'a> {
    pub shared: &'a Shared,
    pub commands: &'a mut Commands,
    pub files: &'a mut Files,
    pub main_provider: &'a str,
    pub state: &'a State,
    pub progress: &'a mut dyn Frontend,
}

/// The error is written for the model.
pub fn parse(shared: &Shared, state: &State, call: &ToolCall) -> Result<Call, String> {
    let mut parsed = Call::parse(call, &state.prompt.clone().unwrap_or_default())?;
    if let Call::Shell(shell) = &mut parsed {
        shell.command = shared.secrets.restore(&shell.command, "");
        if let Some(placeholder) = Redactor::placeholder_in(&shell.command).next() {
            return Err(format!(
                "{placeholder} stands for a secret, and a command would get the placeholder \
                 itself. edit_file keeps a file's secrets intact."
            ));
        }
    }
    if let RunKind::Child { role, .. } = &state.run.kind {
        let is_the_parents = matches!(
            parsed,
            Call::Agent(_) | Call::RunChecks(_) | Call::Remember(_)
        );
        if is_the_parents || !role.permits(parsed.name()) {
            return Err(format!(
                "A sub-agent in the role {} has no tool {}.",
                role.name,
                parsed.name()
            ));
        }
    }
    if matches!(parsed, Call::Remember(_) | Call::RunChecks(_)) && state.read_only() {
        return Err("This run may only read.".into());
    }
    Ok(parsed)
}

fn own_tool(shared: &Shared, name: &str) -> Result<Arc<dyn Tool>, String> {
    let found = shared
        .agent
        .tools
        .iter()
        .find(|tool| tool.schema().name == name);
    found.cloned().ok_or_else(|| {
        format!(
            "The tool {name} belongs to the program that started this run, and is not here now."
        )
    })
}

pub fn plan_edit(shared: &Shared, state: &State, call: &Call) -> Result<Plan, String> {
    desk(shared, state).plan(call, &|text, file| shared.secrets.restore(text, file))
}

fn request_of(shared: &Shared, state: &State, call: &ToolCall) -> Result<(Call, Request), String> {
    let parsed = parse(shared, state, call)?;
    let only_reads = match &parsed {
        Call::Agent(agent) => shared.role(agent.role())?.read_only,
        Call::Custom { name, .. } => own_tool(shared, name)?.read_only(),
        _ => false,
    };
    let mut request = parsed.request(only_reads);
    // Looking at jobs changes nothing of itself.
    if let (Call::Job(_), Request::Other { reach, .. }, true) =
        (&parsed, &mut request, state.read_only())
    {
        *reach = Reach::Nothing;
    }
    Ok((parsed, request))
}

pub fn decide(shop: &mut Workshop, call: ToolCall) -> Result<Event> {
    let (parsed, request) = match request_of(shop.shared, shop.state, &call) {
        Ok(understood) => understood,
        Err(error) => {
            return Ok(Event::ToolRejected {
                call: call.id,
                error,
            });
        }
    };
    let run = &shop.state.run;
    let mut judge = Judge::of_run(shop.shared, shop.commands, shop.files, shop.state);
    let mut decision = judge.decide(
        &run.settings.permissions,
        &run.place,
        parsed.name(),
        &request,
    )?;
    // Whatever the added command is, the others run with it.
    if matches!(parsed, Call::RunChecks(_)) {
        decision.reach = Reach::Anything;
    }
    // A language server answers one query at a time.
    if decision.reach == Reach::Reads
        && matches!(parsed, Call::Symbols(tools::Symbols { query: Some(_), .. }))
    {
        decision.reach = Reach::Nothing;
    }
    Ok(Event::ToolDecided {
        call: call.id,
        tool: parsed.name().to_owned(),
        decision,
    })
}

pub fn ask(
    shared: &Shared,
    state: &State,
    call: &ToolCall,
    decision: &Decision,
    person: &mut dyn Frontend,
) -> Option<Event> {
    let (tool, subject) = tools::describe(call, state.prompt.as_deref()?);
    let plan = parse(shared, state, call).and_then(|parsed| plan_edit(shared, state, &parsed));
    let diff = plan
        .ok()
        .map(|plan| shared.secrets.redactor.redact(&plan.preview()).into_owned());
    let question = Question {
        call,
        decision,
        tool,
        subject,
        diff,
        interrupt: &shared.interrupt,
    };
    let answer = person.approve(&question)?;
    Some(Event::AskAnswered {
        call: call.id.clone(),
        answer,
    })
}

pub fn recover(shop: &mut Workshop, call: &ToolCall, intent: &Intent) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    let evidence = match intent {
        Intent::Write { files, .. } => Evidence::Files(tools::finish_interrupted_write(
            &shop.state.run.place.workdir,
            files,
        )?),
        Intent::Shell { job, boot } => shop.command_evidence(*job, boot)?,
        Intent::Child { run, .. } => Delegation::new(shop.shared, shop.main_provider, shop.state)
            .evidence(shop.files, run, &mut events)?,
        Intent::Read | Intent::Checks | Intent::External => Evidence::None,
    };
    events.push(shop.state.recover(&call.id, intent, evidence));
    Ok(events)
}

impl Tools {
    pub fn intend(&mut self, shared: &Shared, state: &State, permits: &[Permit]) -> Vec<Event> {
        let mut events = Vec::new();
        for permit in permits {
            let call = permit.call().id.clone();
            events.push(match self.intent_of(shared, state, permit) {
                Ok(intent) => Event::ToolStarted { call, intent },
                Err(error) => Event::ToolFinished {
                    call,
                    result: ToolResult::error(error),
                },
            });
        }
        events
    }

    fn intent_of(
        &mut self,
        shared: &Shared,
        state: &State,
        permit: &Permit,
    ) -> Result<Intent, String> {
        let call = parse(shared, state, permit.call())?;
        Ok(match &call {
            Call::Shell(_) => Intent::Shell {
                job: state.seq + 1,
                boot: platform::boot_id(),
            },
            Call::WriteFile(_) | Call::EditFile(_) | Call::ApplyPatch(_) => {
                let desk = desk(shared, state);
                let paths = call
                    .paths()
                    .into_iter()
                    .map(|path| desk.key(&desk.locate(path)));
                // An approval can be days old, and a link may point elsewhere by now.
                if matches!(&permit.decision().reach, Reach::Files(judged) if !paths.eq(judged.iter().cloned()))
                {
                    return Err("The path leads to another file than the one that was approved. Call it again.".into());
                }
                let plan = plan_edit(shared, state, &call)?;
                self.edit
                    .insert((permit.call().id.clone(), plan))
                    .1
                    .intent()
            }
            Call::RunChecks(_) => Intent::Checks,
            Call::Agent(_) => state.child_intent(permit),
            Call::Mcp { .. } | Call::Custom { .. } => Intent::External,
            _ => Intent::Read,
        })
    }

    /// A call that fails stays in flight.
    pub fn run(
        &mut self,
        shop: &mut Workshop,
        started: &[(Permit, Intent)],
    ) -> Result<Vec<Event>, Stop> {
        let mut calls = Vec::new();
        for (permit, _) in started {
            calls.push(parse(shop.shared, shop.state, permit.call()).map_err(anyhow::Error::msg)?);
        }
        let mut events = Vec::new();
        let results = match (started, calls.as_slice()) {
            ([(permit, intent)], [call]) => {
                vec![self.run_one(shop, call, permit.decision(), intent, &mut events)]
            }
            _ => run_side_by_side(shop, &calls, started)?,
        };
        let mut failure = None;
        for ((result, call), (permit, _)) in results.into_iter().zip(&calls).zip(started) {
            let id = &permit.call().id;
            match result {
                Ok(mut result) => {
                    add_instructions(shop, call, &mut result);
                    let mut event = shop.state.result_event(id, result);
                    if let Event::ToolFinished { result, .. } = &mut event {
                        self.finish_edit(shop, id, result);
                    }
                    events.push(event);
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        match failure {
            Some(error) => Err(Stop { events, error }),
            None => Ok(events),
        }
    }

    fn run_one(
        &mut self,
        shop: &mut Workshop,
        call: &Call,
        decision: &Decision,
        intent: &Intent,
        events: &mut Vec<Event>,
    ) -> Result<ToolResult> {
        let shared = shop.shared;
        Ok(match (call, intent) {
            (Call::Shell(shell), Intent::Shell { job, boot }) => {
                shop.run_shell(shell, decision, *job, boot)?
            }
            (
                Call::Agent(agent),
                Intent::Child {
                    run,
                    own_checkpoints,
                },
            ) => {
                let spec = children::spec_of(shared, shop.state, agent, run, 1)?;
                let delegation = Delegation::new(shared, shop.main_provider, shop.state);
                if *own_checkpoints {
                    delegation.run_with(shop.files, spec, events)?
                } else {
                    delegation.run(spec)?
                }
            }
            (_, Intent::Write { .. }) => {
                let (_, plan) = self.edit.as_ref().context("no edit is planned")?;
                match plan.write() {
                    Ok(()) => ToolResult::ok(plan.report()),
                    Err(error) => ToolResult::error(format!("Nothing was changed: {error}.")),
                }
            }
            (Call::Job(job), _) => shop.attend_job(job)?,
            (Call::Plan(plan), _) if plan.items.len() > PLAN_ITEMS_MAX => {
                ToolResult::error(format!("A plan has at most {PLAN_ITEMS_MAX} steps."))
            }
            (Call::Plan(plan), _) => ToolResult::ok("Saved.").with(Memo::Plan(plan.items.clone())),
            (Call::Remember(note), _) => {
                match config::remember(&shared.agent.dirs, &shared.run.place.origin, &note.text) {
                    Ok(path) => ToolResult::ok(format!("Saved in {}.", path.display())),
                    Err(error) => ToolResult::error(format!("Not saved: {error}.")),
                }
            }
            (Call::AskUser(ask), _) => {
                shop.files.look_meanwhile(shared, shop.state);
                match shop.progress.ask(&ask.question, &shared.interrupt) {
                    Some(answer) => {
                        ToolResult::ok(format!("The user says: {}", shared.secrets.keep(&answer)?))
                    }
                    None => shared
                        .interrupt
                        .check()
                        .map(|()| ToolResult::ok(NO_ONE_THERE))?,
                }
            }
            (Call::McpSearch(_) | Call::Mcp { .. }, _) => self.servers.use_mcp(shop, call)?,
            (Call::Custom { name, arguments }, _) => {
                let cwd = shared.run.place.cwd();
                match own_tool(shared, name).and_then(|tool| tool.call(arguments.clone(), &cwd)) {
                    Ok(text) => ToolResult::ok(clip(&text, shared.output_bytes())),
                    Err(text) => ToolResult::error(clip(&text, shared.output_bytes())),
                }
            }
            (Call::Symbols(symbols @ tools::Symbols { query: Some(_), .. }), _) => {
                self.servers.query(shop, symbols)
            }
            _ => Reader::new(shared, shop.state, call).run(call)?,
        })
    }

    pub fn close(&mut self, shop: &mut Workshop, call: ToolCall, mut result: ToolResult) -> Event {
        let is_stale = |(id, plan): &(String, Plan)| *id == call.id && !plan.is_on_disk();
        if !result.failed && self.edit.as_ref().is_some_and(is_stale) {
            result.output.push_str("\n[A hook then reformatted it.]");
        }
        self.finish_edit(shop, &call.id, &mut result);
        Event::ToolFinished {
            call: call.id,
            result,
        }
    }

    /// Only now, because a formatter may have run since the edit.
    fn finish_edit(&mut self, shop: &mut Workshop, call: &str, result: &mut ToolResult) {
        let Some((id, plan)) = self.edit.take() else {
            return;
        };
        if id != call || result.failed {
            return;
        }
        result.memos.extend(plan.memos());
        for (file, before) in plan
            .written()
            .filter(|(file, _)| lsp::Servers::serves(file))
        {
            result.output.push_str(
                &self
                    .servers
                    .new_errors(shop, file, before)
                    .unwrap_or_default(),
            );
        }
    }
}

fn run_side_by_side(
    shop: &Workshop,
    calls: &[Call],
    started: &[(Permit, Intent)],
) -> Result<Vec<Result<ToolResult>>> {
    let siblings = calls
        .iter()
        .filter(|call| matches!(call, Call::Agent(_)))
        .count() as u32;
    let delegation = &Delegation::new(shop.shared, shop.main_provider, shop.state);
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for (call, (_, intent)) in calls.iter().zip(started) {
            if let (Call::Agent(agent), Intent::Child { run, .. }) = (call, intent) {
                let spec = children::spec_of(shop.shared, shop.state, agent, run, siblings)?;
                threads.push(scope.spawn(move || delegation.run(spec)));
            } else {
                let reader = Reader::new(shop.shared, shop.state, call);
                threads.push(scope.spawn(move || reader.run(call)));
            }
        }
        let results = threads.into_iter().map(|thread| thread.join());
        Ok(results
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    })
}

/// The instruction files of the folders that the call has entered.
fn add_instructions(shop: &Workshop, call: &Call, result: &mut ToolResult) {
    let Workshop { shared, state, .. } = shop;
    let place = &state.run.place;
    let desk = desk(shared, state);
    result.images.retain(|_| desk.sees_images);
    for path in call.paths() {
        let path = desk.key(&desk.locate(path));
        if path.is_absolute() {
            continue;
        }
        let mut found = Vec::new();
        for folder in path.ancestors() {
            // Those at and above the working folder are in the system prompt.
            let is_known = place.subdir.starts_with(folder)
                || state
                    .timeline
                    .instructions
                    .keys()
                    .any(|known| known.parent() == Some(folder));
            if !is_known {
                found.extend(config::instructions_in(&place.workdir, folder));
            }
        }
        for (path, text) in found.into_iter().rev() {
            let text = shared.secrets.redactor.redact(text.trim());
            let text = clip(&text, shared.fitted(INSTRUCTIONS_BYTES_MAX, 16));
            result.memos.push(Memo::Instructions(path, text.into()));
        }
    }
}
