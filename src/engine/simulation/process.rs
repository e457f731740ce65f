//! One process's effects, on the fake disks, commands and model.

use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::disk::{FakeCheckout, FakeFolder};
use super::outside::{Fault, Flaw, Outside};
use super::script::*;
use crate::domain::*;
use crate::engine::world::{Pause, Stop, World};
use crate::engine::{Clock, Frontend, driver};
use crate::machine::{self, Effect, Look, Permit, State, TrialOrder};

/// The [`World`] of a simulated `codeagent` process.
pub struct FakeProcess<'a>(pub &'a Outside<'a>);

fn decision(verdict: Verdict, reach: Reach) -> Decision {
    Decision {
        decision: verdict,
        rule: String::new(),
        reason: String::new(),
        grants: Default::default(),
        reach,
        narrow_rules: Vec::new(),
        installs: false,
        hosts: Vec::new(),
    }
}

/// The file to which the call adds its line.
pub fn target_of(call: &ToolCall) -> &'static str {
    match action_of(call) {
        SimulatedCall::Fix => CODE,
        _ => SHARED[call.id.bytes().map(usize::from).sum::<usize>() % 2],
    }
}

fn digest(folder: &FakeFolder, path: &Path) -> Option<Digest> {
    folder
        .lines(path)
        .map(|lines| Digest::of(format!("{lines:?}")))
}

fn change_files(folder: &mut FakeFolder, call: &ToolCall, now: Millis) {
    match action_of(call) {
        SimulatedCall::Fix => folder.set(CODE, Some([format!("run {}", call.id)].into()), now),
        SimulatedCall::Cheat => folder.set(TEST, None, now),
        SimulatedCall::Wreck => {
            folder.set(NOTES, None, now);
            folder.set(DATA, Some([format!("run {}", call.id)].into()), now);
        }
        _ => folder.add_line(target_of(call), &format!("run {}", call.id), now),
    }
}

impl FakeProcess<'_> {
    fn checkpoint(&self, state: &State, look: &Look) -> Result<Vec<Event>> {
        let Outside { memory, clock, .. } = self.0;
        let place = &state.run.place;
        let facts = &mut *self.0.write_point()?;
        let last = state.timeline.tree();
        if !place.in_place() && facts.worktree.is_none() {
            let start = memory.id_of(&memory.snapshot(&facts.checkout));
            facts.worktree = Some(memory.lay_out(last.unwrap_or(&start), clock.now()));
        }
        let folder = facts.folder(place, Side::Workspace).clone();
        let mut now = memory.snapshot(&folder);
        now.retain(|path, _| !state.ledger.byproducts.contains(path));
        let mut scan = Scan {
            tree: memory.id_of(&now),
            modes: ModeChanges::new(),
            sightings: Vec::new(),
            displaced: Vec::new(),
        };
        let date = |path: &Path| match folder.files.get(path) {
            _ if self.0.flaw == Some(Flaw::FilesHaveNoDates) => 0,
            Some(file) => file.times.changed,
            None => folder.changed,
        };
        if let Some(last) = last {
            let mut changes = memory.changes(last, &scan.tree)?;
            changes.retain(|change| look.scope().covers(&change.path));
            let files: Vec<_> = changes
                .iter()
                .map(|change| (change.path.clone(), change.new.clone()))
                .collect();
            scan.tree = memory.update(last, &files)?;
            for Change { path, old, new } in changes {
                scan.sightings.push(Sighting {
                    changed: date(&path),
                    path,
                    old,
                    new,
                    unheld: None,
                    unheld_folder: None,
                    is_copy: false,
                });
            }
        }
        let data = folder.files.get(Path::new(DATA));
        match (look, &facts.spare, data) {
            (Look::BeforeChange(_), _, Some(file)) if place.in_place() => {
                facts.spare = Some((file.lines.clone(), file.times));
            }
            (Look::AfterChange(Scope::Everything), Some((saved, times)), Some(file))
                if file.lines != *saved =>
            {
                let is_copied = state.ledger.needs_a_copy(Path::new(DATA), *times);
                let saved = is_copied.then(|| memory.version_of(saved));
                let left = Some(memory.version_of(&file.lines));
                scan.displaced.push(Displacement {
                    file: Displaced {
                        path: DATA.into(),
                        saved,
                        left,
                    },
                    changed: date(Path::new(DATA)),
                    owner: Owner::User,
                });
            }
            _ => {}
        }
        state.attribute(memory, scan, state.timeliness())
    }

    fn call_model(&self, state: &State) -> Result<Event> {
        let script = self.0.script;
        let timeline = &state.timeline;
        let id = &state.run.id;
        let mut facts = self.0.act(state)?;
        let mut replies = 0;
        let mut has_turned_back = false;
        for entry in &facts.journals[id] {
            match entry.event {
                Event::ModelReplied { .. } => {
                    replies += 1;
                    has_turned_back = false;
                }
                Event::DetourDropped => {
                    replies -= 1;
                    has_turned_back = true;
                }
                _ => {}
            }
        }
        facts.expect(
            replies == timeline.step,
            "a recorded reply is not asked for again",
        );
        let earlier = facts
            .last_requests
            .insert(id.clone(), timeline.messages.clone());
        facts.expect(
            has_turned_back || timeline.messages.starts_with(&earlier.unwrap_or_default()),
            "requests only append",
        );
        let mut open = 0;
        for message in &timeline.messages {
            facts.expect(
                (open > 0) == matches!(**message, Message::Tool { .. }),
                "each call is answered at once",
            );
            open = match &**message {
                Message::Assistant(reply) => reply.calls.len(),
                _ => open.saturating_sub(1),
            };
        }
        facts.expect(open == 0, "no request holds an unanswered call");
        let request = facts.requests;
        facts.requests += 1;
        if request == script.message_during {
            facts.inbox.push((
                1,
                Event::MessageSent {
                    text: "Also.".into(),
                    images: Vec::new(),
                    paths: Vec::new(),
                },
            ));
            facts.posted += 1;
        }
        drop(facts);
        self.0.user_works();
        let failure = script
            .failures
            .iter()
            .find(|(failing, _)| *failing == request);
        Ok(match failure {
            // A sub-agent that fails is not started again, which would blur what has to have run.
            Some((_, class)) if !state.is_child() || *class != ErrorClass::NoCredit => {
                Event::ModelFailed {
                    error: ModelError::new(*class, "no"),
                }
            }
            _ => Event::ModelReplied {
                reply: script.reply(&state.run, timeline.step),
                usage: Usage::default(),
                cost_usd: None,
            },
        })
    }

    fn decide(call: ToolCall) -> Event {
        let action = action_of(&call);
        let decision = match action {
            SimulatedCall::Malformed => {
                return Event::ToolRejected {
                    call: call.id,
                    error: "malformed".into(),
                };
            }
            SimulatedCall::Read => decision(Verdict::Allow, Reach::Reads),
            SimulatedCall::Write | SimulatedCall::Fix => {
                decision(Verdict::Allow, Reach::Files(vec![target_of(&call).into()]))
            }
            SimulatedCall::Approved | SimulatedCall::Refused => {
                decision(Verdict::Ask, Reach::Anything)
            }
            SimulatedCall::Denied => decision(Verdict::Deny, Reach::Anything),
            _ => decision(Verdict::Allow, Reach::Anything),
        };
        let tool = if matches!(action, SimulatedCall::Write | SimulatedCall::Fix) {
            "edit_file"
        } else {
            "shell"
        };
        Event::ToolDecided {
            call: call.id,
            tool: tool.into(),
            decision,
        }
    }

    fn intend(&self, state: &State, permit: &Permit) -> Event {
        let call = permit.call();
        let intent = match action_of(call) {
            SimulatedCall::Read => Intent::Read,
            SimulatedCall::External => Intent::External,
            SimulatedCall::RunChecks => Intent::Checks,
            SimulatedCall::Delegate => state.child_intent(permit),
            SimulatedCall::Write | SimulatedCall::Fix => {
                let mut folder = self
                    .0
                    .facts()
                    .folder(&state.run.place, Side::Workspace)
                    .clone();
                let path = Path::new(target_of(call));
                let before = digest(&folder, path);
                change_files(&mut folder, call, 0);
                let files = vec![FileChange {
                    path: path.into(),
                    before,
                    after: digest(&folder, path),
                }];
                Intent::Write {
                    files,
                    report: output(&call.id),
                }
            }
            _ => Intent::Shell {
                job: state.seq + 1,
                boot: String::new(),
            },
        };
        Event::ToolStarted {
            call: call.id.clone(),
            intent,
        }
    }

    fn run_tool(&self, state: &State, call: &ToolCall, intent: &Intent) -> Result<ToolResult> {
        let result = ToolResult::ok(output(&call.id));
        let mut facts = self.0.act(state)?;
        let is_permitted = facts.journals[&state.run.id]
            .iter()
            .any(|entry| match &entry.event {
                Event::ToolDecided {
                    call: id, decision, ..
                } => *id == call.id && decision.decision == Verdict::Allow,
                Event::AskAnswered {
                    call: id,
                    answer: Answer::Approve { .. },
                } => *id == call.id,
                _ => false,
            });
        facts.expect(is_permitted, "no tool runs without a recorded permission");
        for hook in state
            .run
            .settings
            .extensions
            .hooks
            .iter()
            .filter(|hook| hook.event == HookPoint::PreTool)
        {
            let has_run = facts
                .effects
                .contains(&format!("{} for {}", hook.command, call.id));
            facts.expect(has_run, "no tool runs before its guards");
        }
        let job = match intent {
            Intent::Shell { job, .. } => Some((state.run.id.clone(), *job)),
            _ => None,
        };
        if let Some(job) = &job {
            facts.jobs.insert(job.clone(), None);
            drop(facts);
            _ = self.0.point();
            facts = self.0.facts();
            if facts.process.dead == Some(Fault::KillAll) {
                bail!("killed before the command did anything");
            }
        }
        if *intent != Intent::Read {
            facts.effects.push(call.id.clone());
        }
        if matches!(intent, Intent::Write { .. } | Intent::Shell { .. }) {
            change_files(
                facts.folder(&state.run.place, Side::Workspace),
                call,
                self.0.clock.now(),
            );
        }
        drop(facts);
        let alive = self.0.point().map(drop);
        let mut facts = self.0.facts();
        if let (Some(job), None | Some(Fault::Kill)) = (job, facts.process.dead) {
            facts.jobs.insert(
                job,
                Some(result.clone().with(Memo::EndedAt(self.0.clock.now()))),
            );
        }
        alive.map(|()| result)
    }

    /// Whatever becomes of `work`, the child's new checkpoints are added to `events`.
    fn with_child(
        &self,
        parent: &State,
        id: &RunId,
        events: &mut Vec<Event>,
        work: fn(&mut crate::engine::journal::Journal, &mut dyn World) -> Result<()>,
    ) -> Result<State> {
        let outcome = self
            .0
            .own(id, |journal| work(journal, &mut FakeProcess(self.0)));
        let entries = self.0.facts().journals[id].clone();
        events.extend(parent.follow_child(&State::fold(&entries)?, &entries));
        outcome.map(|((), child)| child)
    }

    fn run_child(
        &self,
        parent: &State,
        call: &ToolCall,
        id: &RunId,
        events: &mut Vec<Event>,
    ) -> Result<ToolResult> {
        let spec = parent.child_spec(id, &call.id, Role::default(), None, 1);
        let created = Entry {
            event: Event::RunCreated {
                run: Box::new(spec),
            },
            seq: 1,
            at: self.0.clock.now(),
        };
        self.0
            .act(parent)?
            .journals
            .entry(id.clone())
            .or_insert_with(|| vec![created]);
        let child = self.with_child(parent, id, events, driver::resume)?;
        child
            .report_to_parent(1000)
            .map_err(|ending| Pause(ending).into())
    }

    fn run_tools(&self, state: &State, calls: &[(Permit, Intent)]) -> Result<Vec<Event>, Stop> {
        let mut events = Vec::new();
        for (permit, intent) in calls {
            let call = permit.call();
            let outcome = match intent {
                Intent::Child { run, .. } => self.run_child(state, call, run, &mut events),
                _ => self.run_tool(state, call, intent),
            };
            match outcome {
                Ok(result) => events.push(state.result_event(&call.id, result)),
                Err(error) => return Err(Stop { events, error }),
            }
        }
        Ok(events)
    }

    fn recover(&self, state: &State, call: &ToolCall, intent: &Intent) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let mut facts = self.0.point()?;
        let evidence = match intent {
            Intent::Write { files, .. } => Evidence::Files(vec![digest(
                facts.folder(&state.run.place, Side::Workspace),
                &files[0].path,
            )]),
            Intent::Shell { job, .. } => match facts.jobs.get(&(state.run.id.clone(), *job)) {
                Some(Some(result)) => Evidence::Finished(result.clone()),
                Some(None) if self.0.flaw != Some(Flaw::KeeperForgets) => Evidence::Lost {
                    files_changed: None,
                },
                _ => Evidence::NeverStarted,
            },
            Intent::Child { run, .. } if facts.journals.contains_key(run) => {
                drop(facts);
                Evidence::Child(
                    self.with_child(state, run, &mut events, driver::come_to_rest)?
                        .spent,
                )
            }
            _ => Evidence::None,
        };
        events.push(state.recover(&call.id, intent, evidence));
        Ok(events)
    }

    fn run_hook(&self, state: &State, hook: &Hook) -> Result<Event> {
        let mut facts = self.0.act(state)?;
        let occasion = match (hook.event, state.hooked_call()) {
            (HookPoint::RunStart, _) => "the start".to_owned(),
            (HookPoint::PreFinish, _) => format!("step {}", state.timeline.step),
            (HookPoint::RunEnd, _) => format!("entry {}", state.seq),
            (_, call) => call.ok_or(anyhow!("no call is open"))?.0.id.clone(),
        };
        facts
            .effects
            .push(format!("{} for {occasion}", hook.command));
        drop(facts);
        self.0.point()?;
        self.halted()?;
        Ok(Event::HookFinished {
            event: hook.event,
            passed: true,
            said: String::new(),
        })
    }

    fn run_trial(&self, state: &State, order: &TrialOrder) -> Result<Event> {
        let mut facts = self.0.act(state)?;
        let mut folder = self.0.memory.lay_out(&order.tree, 0);
        if order.trial.is_in_workspace() {
            let workspace = facts.folder(&state.run.place, Side::Workspace);
            workspace.set(
                REPORT,
                Some(["checked".to_owned()].into()),
                self.0.clock.now(),
            );
            folder = workspace.clone();
        }
        drop(facts);
        self.0.point()?;
        self.halted()?;
        Ok(order.finished(self.outcome(order, &folder)))
    }

    fn outcome(&self, order: &TrialOrder, folder: &FakeFolder) -> CheckRun {
        let is_blind = self.0.flaw == Some(Flaw::ChecksMissTheTree) || order.trial == Trial::Setup;
        let mut run = CheckRun {
            status: CheckStatus::Pass,
            ..CheckRun::default()
        };
        let mut counts = Counts::default();
        if folder.lines(TEST).is_some() && folder.has_line("bug") && !is_blind {
            run.status = CheckStatus::Fail;
            run.results.tests.insert("code".into(), TestStatus::Failed);
            counts.failed = 1;
        } else if folder.lines(TEST).is_some() {
            run.results.tests.insert("code".into(), TestStatus::Passed);
            counts.passed = 1;
        }
        run.results.counts = Some(counts);
        run
    }

    fn move_files(&self, state: &State, files: &FileMove, side: Side) -> Result<()> {
        let memory = &self.0.memory;
        let place = &state.run.place;
        drop(self.0.act(state)?);
        let mut changes = [
            memory.changes(&files.from, &files.to)?,
            files.unheld.clone(),
        ]
        .concat();
        if changes.is_empty() {
            return Ok(());
        }
        let folder = self
            .0
            .write_point()
            .map_err(Untouched)?
            .folder(place, side)
            .clone();
        changes.retain(|change| memory.find(&folder, &change.path) != change.new);
        if changes
            .iter()
            .any(|change| memory.find(&folder, &change.path) != change.old)
        {
            return Err(Untouched(anyhow!("conflicting changes")).into());
        }
        for change in changes {
            let lines = change.new.map(|version| memory.lines(&version));
            self.0
                .point()?
                .folder(place, side)
                .set(change.path, lines, self.0.clock.now());
        }
        self.0.point().map(drop)
    }

    fn commit(&self, state: &State, plan: &CommitPlan) -> Result<Event> {
        let memory = &self.0.memory;
        let mut facts = self.0.act(state)?;
        for Change { path, old, new } in memory.changes(&plan.from, &plan.to)? {
            let [old, new] = [old, new].map(|side| {
                side.map(|version| memory.lines(&version))
                    .unwrap_or_default()
            });
            let is_ours = new.difference(&old).all(|line| line.starts_with("run"));
            facts.expect(
                is_ours || plan.withheld.contains(&path),
                "nothing of the user's enters a commit",
            );
        }
        if !facts.commits.contains(&plan.mark) {
            facts.commits.push(plan.mark.clone());
        }
        drop(facts);
        self.0.point()?;
        Ok(Event::Committed {
            commit: Commit::default(),
        })
    }

    fn plan(&self, state: &State, wish: Wish) -> Result<Vec<Event>> {
        let facts = self.0.write_point()?;
        let checkout = &facts.checkout;
        let workspace = facts.worktree.as_ref().unwrap_or(checkout);
        state.plan(
            wish,
            Overlap::Refuse,
            &FakeCheckout {
                memory: &self.0.memory,
                checkout,
                workspace,
                head: &self.0.head,
            },
        )
    }

    fn dispatch(&self, effect: Effect, state: &State) -> Result<Vec<Event>> {
        let Outside { script, memory, .. } = self.0;
        let event = match effect {
            Effect::Record(_) | Effect::RunTools(_) | Effect::Summarise(_) => {
                bail!("unexpected: {effect:?}")
            }
            Effect::Prepare => Event::Prepared {
                prompt: Prompt::default(),
                checks: Vec::new(),
            },
            Effect::Checkpoint(look) => return self.checkpoint(state, &look),
            Effect::TallyBatch(_) => Event::BatchTallied {
                tokens: 0,
                cost_usd: 0.0,
            },
            Effect::CallModel => self.call_model(state)?,
            Effect::Wait { .. } => self.0.act(state).map(|_| Event::Waited)?,
            Effect::Decide(call) => Self::decide(call),
            Effect::Ask(call, _) if script.attended => Event::AskAnswered {
                answer: script.answer(&call),
                call: call.id,
            },
            Effect::Ask(..) | Effect::LockCheckout | Effect::ReleaseCheckout => {
                return Ok(Vec::new());
            }
            Effect::Intend(permits) => {
                return Ok(permits
                    .iter()
                    .map(|permit| self.intend(state, permit))
                    .collect());
            }
            Effect::CloseCall(call, result) => Event::ToolFinished {
                call: call.id,
                result,
            },
            Effect::Recover(call, intent) => return self.recover(state, &call, &intent),
            Effect::RunHook(hook) => self.run_hook(state, &hook)?,
            Effect::Survey { checked } => {
                let own = state.own_changes(memory)?.ok_or(anyhow!("no checkpoint"))?;
                Event::GateOpened {
                    survey: machine::survey(
                        memory,
                        &state.base_to_judge(memory, &own)?,
                        &own.tree,
                        checked.as_ref(),
                    )?,
                }
            }
            // Every other time, the baselines end before anything else happens.
            Effect::StartBaselines(orders) => {
                let mut events = vec![Event::BaselinesStarted { checks: Vec::new() }];
                if state.seq.is_multiple_of(2) {
                    for order in &orders {
                        events.push(
                            order.settled(self.outcome(order, &memory.lay_out(&order.tree, 0))),
                        );
                    }
                }
                return Ok(events);
            }
            Effect::PlanTrial(order) => order.decided(decision(Verdict::Ask, Reach::Anything)),
            Effect::RunTrial(order, _) => self.run_trial(state, &order)?,
            Effect::ReadTests(order) => Event::TestsRead {
                reading: crate::verify::read_tests(memory, &order)?,
            },
            Effect::HandOver => {
                drop(self.0.act(state)?);
                let Some(own) = state.own_changes(memory)? else {
                    return Ok(Vec::new());
                };
                Event::ChangesListed {
                    files: memory.stat(&own.base, &own.tree)?,
                    not_on_branch: Vec::new(),
                    tip: None,
                }
            }
            Effect::Plan(wish, _) => return self.plan(state, wish),
            Effect::MoveFiles(files, side) => {
                return self.move_files(state, &files, side).map(|()| Vec::new());
            }
            Effect::Commit(plan) => self.commit(state, &plan)?,
            Effect::Uncommit(plan) => {
                self.0.act(state)?.commits.retain(|mark| *mark != plan.mark);
                return Ok(Vec::new());
            }
            Effect::PutAway => {
                self.0.act(state)?.worktree = None;
                return Ok(Vec::new());
            }
        };
        Ok(vec![event])
    }
}

impl World for FakeProcess<'_> {
    fn perform(
        &mut self,
        effect: Effect,
        state: &State,
        _: &mut dyn Frontend,
    ) -> Result<Vec<Event>, Stop> {
        match effect {
            Effect::RunTools(calls) => self.run_tools(state, &calls),
            effect => Ok(self.dispatch(effect, state)?),
        }
    }

    fn halted(&self) -> Result<(), Halt> {
        if self.0.facts().process.interrupted {
            Err(Halt::Interrupt)
        } else {
            Ok(())
        }
    }
}
