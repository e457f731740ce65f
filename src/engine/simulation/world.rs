//! A disk, a keeper and a provider that outlive the process, and fail on cue.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, bail};

use super::script::{Action, Script, action_of, output};
use crate::domain::*;
use crate::engine::Clock;
use crate::engine::driver::World;
use crate::engine::journal::{Journal, Log};
use crate::machine::{Illegal, Permit, State};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    /// The keeper dies too.
    KillAll,
    DiskFull,
    Interrupt,
}

/// What really happened, whatever the journal says.
#[derive(Default)]
pub struct Facts {
    entries: Vec<Entry>,
    pub inbox: Vec<(i64, Event)>,
    pub posted: usize,
    /// The files change with each write and command.
    pub version: u32,
    /// The call behind each change, and behind each effect outside.
    pub effects: Vec<String>,
    /// The keeper's records: `None` for a command whose end no one saw.
    jobs: BTreeMap<u64, Option<ToolResult>>,
    requests: u32,
    last_request: Vec<Arc<Message>>,
    pub keepers_killed: u32,
    /// The points passed so far at which a fault can strike.
    pub points: u32,
    /// Of the current process.
    dead: Option<Fault>,
    disk_full: bool,
    interrupted: bool,
    pub failed: bool,
    pub violation: Option<String>,
}

pub struct Outside<'a> {
    pub script: &'a Script,
    faults: Vec<(u32, Fault)>,
    /// A planted bug.
    keeper_forgets: bool,
    facts: Mutex<Facts>,
}

pub fn tree(version: u32) -> TreeId {
    version.to_string().try_into().unwrap()
}

fn content(version: u32) -> Option<Digest> {
    version.to_string().try_into().ok()
}

impl<'a> Outside<'a> {
    pub fn new(script: &'a Script, faults: Vec<(u32, Fault)>, keeper_forgets: bool) -> Self {
        let event = Event::RunCreated {
            run: Box::new(script.run.clone()),
        };
        let facts = Facts {
            entries: vec![Entry {
                event,
                seq: 1,
                at: 0,
            }],
            ..Facts::default()
        };
        Self {
            script,
            faults,
            keeper_forgets,
            facts: facts.into(),
        }
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.try_lock().unwrap()
    }

    pub fn stored(&self) -> Result<State, Illegal> {
        State::fold(&self.facts().entries)
    }

    pub fn restart(&self) -> Result<State, Illegal> {
        let facts = &mut *self.facts();
        (facts.dead, facts.disk_full, facts.interrupted, facts.failed) = Default::default();
        State::fold(&facts.entries)
    }

    /// A dead process gets no further than its next point, so it has no more effects.
    fn point(&self) -> Result<MutexGuard<'_, Facts>> {
        let mut facts = self.facts();
        if facts.dead.is_none() {
            let now = facts.points;
            facts.points += 1;
            for (_, fault) in self.faults.iter().filter(|(point, _)| *point == now) {
                facts.keepers_killed += u32::from(*fault == Fault::KillAll);
                match fault {
                    Fault::Kill | Fault::KillAll => facts.dead = Some(*fault),
                    Fault::DiskFull => facts.disk_full = true,
                    Fault::Interrupt => facts.interrupted = true,
                }
            }
        }
        if facts.dead.is_some() {
            facts.failed = true;
            bail!("killed");
        }
        Ok(facts)
    }

    /// A point at which an effect starts.
    fn act(&self, journal: &Journal) -> Result<MutexGuard<'_, Facts>> {
        let mut facts = self.point()?;
        let committed = facts.entries.len() as u64 == journal.state().seq;
        facts.expect(committed, "a step is committed before its effect starts");
        Ok(facts)
    }

    fn run(&self, journal: &Journal, call: &ToolCall, intent: &Intent) -> Result<ToolResult> {
        let (result, mut facts) = (ToolResult::ok(output(&call.id)), self.act(journal)?);
        let permitted = facts.entries.iter().any(|entry| match &entry.event {
            Event::ToolDecided { call: id, decision } => {
                *id == call.id && decision.decision == Verdict::Allow
            }
            Event::AskAnswered {
                call: id,
                answer: Answer::Approve { .. },
            } => *id == call.id,
            _ => false,
        });
        facts.expect(permitted, "no tool runs without a recorded permission");
        if let Intent::Shell { job, .. } = intent {
            facts.jobs.insert(*job, None);
            drop(facts);
            let alive = self.point().is_ok();
            facts = self.facts();
            if !alive && facts.dead == Some(Fault::KillAll) {
                bail!("killed before the command did anything");
            }
        }
        facts
            .effects
            .extend((*intent != Intent::Read).then(|| call.id.clone()));
        facts.version += u32::from(matches!(
            intent,
            Intent::Write { .. } | Intent::Shell { .. }
        ));
        drop(facts);
        let alive = self.point().map(drop);
        let mut facts = self.facts();
        if let (Intent::Shell { job, .. }, None | Some(Fault::Kill)) = (intent, facts.dead) {
            facts.jobs.insert(*job, Some(result.clone()));
        }
        alive.map(|()| result)
    }
}

impl Facts {
    fn expect(&mut self, holds: bool, guarantee: &str) {
        self.violation = self
            .violation
            .take()
            .or((!holds).then(|| guarantee.to_owned()));
    }
}

impl Clock for Outside<'_> {
    fn now(&self) -> Millis {
        self.facts().points.into()
    }
}

impl Log for Outside<'_> {
    fn append(
        &self,
        _: &RunId,
        entries: &[Entry],
        _: Option<&Summary>,
        delivered: Option<i64>,
    ) -> Result<()> {
        let mut facts = self.point()?;
        if facts.disk_full {
            facts.failed = true;
            bail!("the disk is full");
        }
        facts.entries.extend_from_slice(entries);
        facts.inbox.retain(|(key, _)| Some(*key) > delivered);
        drop(facts);
        self.point().map(drop)
    }

    fn inbox(&self, _: &RunId) -> Result<Vec<(i64, Event)>> {
        Ok(self.facts().inbox.clone())
    }
}

pub struct Process<'a>(pub &'a Outside<'a>);

impl World for Process<'_> {
    fn halted(&self) -> Result<(), Halt> {
        if self.0.facts().interrupted {
            Err(Halt::Interrupt)
        } else {
            Ok(())
        }
    }

    fn prepare(&mut self, _: &mut Journal) -> Result<(Prompt, Vec<Check>)> {
        Ok(Default::default())
    }

    fn begin_checkpoint(&mut self, _: &State, _: Scope) {}

    fn checkpoint(&mut self, _: &mut Journal, _: &Scope) -> Result<TreeId> {
        let mut facts = self.0.point()?;
        facts.failed |= facts.disk_full;
        anyhow::ensure!(!facts.disk_full, "the disk is full");
        Ok(tree(facts.version))
    }

    fn set_up(&mut self, _: &mut Journal) -> Result<()> {
        unreachable!("no script has a setup command")
    }

    fn run_hooks(&mut self, _: &mut Journal, _: HookPoint) -> Result<Option<String>> {
        unreachable!("no script has hooks")
    }

    fn summarise(&mut self, _: &mut Journal, _: Compaction) -> Result<Event> {
        unreachable!("no script fills the window")
    }

    #[expect(clippy::disallowed_methods)]
    fn call_model(&mut self, journal: &mut Journal) -> Result<Event> {
        let (script, timeline) = (self.0.script, &journal.state().timeline);
        let facts = &mut *self.0.act(journal)?;
        let is_reply = |entry: &&Entry| matches!(entry.event, Event::ModelReplied { .. });
        let recorded = facts.entries.iter().filter(is_reply).count();
        facts.expect(
            recorded == timeline.step as usize,
            "a recorded reply is not asked for again",
        );
        facts.expect(
            timeline.messages.starts_with(&facts.last_request),
            "requests only append",
        );
        let unanswered = timeline
            .messages
            .iter()
            .try_fold(0, |open, message| match &**message {
                Message::Tool { .. } => usize::checked_sub(open, 1),
                Message::Assistant(reply) => (open == 0).then_some(reply.calls.len()),
                _ => (open == 0).then_some(0),
            });
        facts.expect(unanswered == Some(0), "no request holds an unanswered call");
        facts.last_request.clone_from(&timeline.messages);
        let request = facts.requests;
        facts.requests += 1;
        if request == script.message_during {
            facts.inbox.push((
                1,
                Event::MessageSent {
                    text: "Also.".into(),
                    images: Vec::new(),
                },
            ));
            facts.posted += 1;
        }
        Ok(
            match script
                .failures
                .iter()
                .find(|(failing, _)| *failing == request)
            {
                Some((_, class)) => Event::ModelFailed {
                    error: ModelError::new(*class, "no"),
                },
                None => Event::ModelReplied {
                    reply: script.reply(timeline.step),
                    usage: Usage::default(),
                    cost_usd: None,
                },
            },
        )
    }

    fn wait(&mut self, journal: &mut Journal, _: Millis, _: &str) -> Result<()> {
        self.0.act(journal).map(drop)
    }

    fn decide(&mut self, _: &mut Journal, call: &ToolCall) -> Result<Result<Decision, String>> {
        let (decision, reach) = match action_of(call) {
            Action::Malformed => return Ok(Err("malformed".into())),
            Action::Read => (Verdict::Allow, Reach::Reads),
            Action::Write => (Verdict::Allow, Reach::Files(vec!["file".into()])),
            Action::Shell | Action::External => (Verdict::Allow, Reach::Anything),
            Action::Approved | Action::Refused => (Verdict::Ask, Reach::Anything),
            Action::Denied => (Verdict::Deny, Reach::Anything),
        };
        let (rule, reason, grants, narrow_rules) = Default::default();
        Ok(Ok(Decision {
            decision,
            rule,
            reason,
            grants,
            reach,
            narrow_rules,
        }))
    }

    fn ask(&mut self, _: &mut Journal, call: &ToolCall, _: &Decision) -> Option<Answer> {
        self.0.script.attended.then(|| self.0.script.answer(call))
    }

    fn intend(&mut self, state: &State, permit: &Permit) -> Result<Intent, ToolResult> {
        let version = self.0.facts().version;
        Ok(match action_of(permit.call()) {
            Action::Read => Intent::Read,
            Action::External => Intent::External,
            Action::Write => {
                let (before, after) = (content(version), content(version + 1));
                let files = vec![FileChange {
                    path: "file".into(),
                    before,
                    after,
                }];
                Intent::Write {
                    files,
                    report: output(&permit.call().id),
                }
            }
            _ => Intent::Shell {
                job: state.seq + 1,
                boot: String::new(),
            },
        })
    }

    fn execute(
        &mut self,
        journal: &mut Journal,
        calls: &[(Permit, Intent)],
    ) -> Vec<Result<ToolResult>> {
        calls
            .iter()
            .map(|(permit, intent)| self.0.run(journal, permit.call(), intent))
            .collect()
    }

    fn evidence(&mut self, _: &mut Journal, intent: &Intent) -> Result<Evidence> {
        let facts = self.0.point()?;
        Ok(match intent {
            Intent::Write { .. } => Evidence::Files(vec![content(facts.version)]),
            Intent::Shell { job, .. } => match facts.jobs.get(job) {
                Some(Some(result)) => Evidence::Finished(result.clone()),
                Some(None) if !self.0.keeper_forgets => Evidence::Lost {
                    files_changed: None,
                },
                _ => Evidence::NeverStarted,
            },
            _ => Evidence::None,
        })
    }

    fn verify(&mut self, journal: &mut Journal) -> Result<Report> {
        let version = self.0.act(journal)?.version;
        let status = if self.0.script.checks_pass {
            CheckStatus::Pass
        } else {
            CheckStatus::Fail
        };
        Ok(Report {
            tree: tree(version),
            changed: version > 0,
            checks: vec![CheckResult {
                status,
                ..CheckResult::default()
            }],
            test_changes: Vec::new(),
            notes: Vec::new(),
            new_tests_fail_without_change: None,
        })
    }

    fn hand_over(&mut self, journal: &mut Journal) -> Result<()> {
        self.0.act(journal).map(drop)
    }
}
