//! What the model, the provider and the person do in one generated run.

use crate::domain::*;

pub const CODE: &str = "code.txt";
pub const TEST: &str = "test_code.txt";
/// Untracked, and the user's.
pub const NOTES: &str = "notes.txt";
/// Ignored, and the user's.
pub const DATA: &str = "data.db";
/// What a check leaves behind.
pub const REPORT: &str = "report.txt";
/// The run and the user each edit lines of their own in these.
pub const SHARED: [&str; 2] = ["a.txt", "b.txt"];

/// What one tool call of the model does.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantArray)]
pub enum SimulatedCall {
    Read,
    Write,
    Shell,
    /// An edit that makes the test pass.
    Fix,
    /// A command that deletes the test.
    Cheat,
    /// A command that deletes the user's notes, and overwrites their ignored data.
    Wreck,
    External,
    /// A command that asks, and is approved.
    Approved,
    /// A command that asks, and is not.
    Refused,
    Denied,
    Malformed,
    RunChecks,
    /// A sub-agent that changes files.
    Delegate,
}

/// All the choices of one simulated run, drawn from its seed.
pub struct Script {
    pub seed: u64,
    turns: Vec<Vec<SimulatedCall>>,
    child_turns: Vec<Vec<SimulatedCall>>,
    /// By the number of the request that they answer.
    pub failures: Vec<(u32, ErrorClass)>,
    /// The request during which a person sends a message.
    pub message_during: u32,
    pub attended: bool,
    /// What the person does with the changes afterwards.
    pub wishes: Vec<Wish>,
    pub run: RunSpec,
}

pub fn output(call: &str) -> String {
    format!("the output of {call}")
}

pub fn action_of(call: &ToolCall) -> SimulatedCall {
    call.name.parse().unwrap()
}

fn turns(random: &mut fastrand::Rng, actions: &[SimulatedCall]) -> Vec<Vec<SimulatedCall>> {
    let mut turns = Vec::new();
    for _ in 0..random.u8(1..4) {
        turns.push(
            (0..random.u8(1..3))
                .map(|_| *random.choice(actions).unwrap())
                .collect(),
        );
    }
    turns
}

fn hooks(random: &mut fastrand::Rng) -> Vec<Hook> {
    use HookPoint::*;
    let mut hooks = Vec::new();
    for index in 0..random.choice([0, 0, 1, 2, 4]).unwrap() {
        let event = random
            .choice([RunStart, PreTool, PostTool, PostEdit, PreFinish, RunEnd])
            .unwrap();
        hooks.push(Hook {
            event,
            command: format!("hook{index}"),
            tools: Vec::new(),
            timeout: None,
        });
    }
    hooks
}

fn wishes(random: &mut fastrand::Rng) -> Vec<Wish> {
    let mut wishes = Vec::new();
    for _ in 0..random.u8(1..3) {
        let apply = Wish::Apply(ApplyOptions {
            commit: random.bool(),
            force: random.bool(),
        });
        let rollback = Wish::Rollback {
            step: random.u32(..2),
        };
        wishes.push(
            random
                .choice([apply, apply, Wish::Discard, rollback])
                .unwrap(),
        );
        if random.u8(..4) > 0 {
            wishes.push(Wish::Undo);
        }
    }
    wishes
}

impl Script {
    pub fn generate(seed: u64) -> Self {
        use ErrorClass::*;
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut own_turns = turns(random, <SimulatedCall as strum::VariantArray>::VARIANTS);
        if random.u8(..4) > 0 {
            own_turns.insert(random.usize(..=own_turns.len()), vec![SimulatedCall::Fix]);
        }
        let classes = [
            RateLimit, DailyQuota, NoCredit, Overloaded, Network, EmptyReply, Truncated,
        ];
        let mut failures = Vec::new();
        for _ in 0..random.u8(..3) {
            failures.push((random.u32(..6), random.choice(classes).unwrap()));
        }
        let mut settings = Settings {
            models: vec![Model::default(); random.usize(1..3)],
            ..Settings::default()
        };
        settings.extensions.hooks = hooks(random);
        settings.verify.checks.push(ProjectCommand {
            command: "run tests".into(),
            dir: "".into(),
            trusted: true,
        });
        if random.u8(..4) == 0 {
            settings.verify.setup = Some(ProjectCommand {
                command: "set up".into(),
                dir: "".into(),
                trusted: true,
            });
        }
        let workdir = if random.bool() {
            "/project"
        } else {
            "/worktree"
        };
        let run = RunSpec {
            id: "run".to_owned().try_into().unwrap(),
            task: "Fix it.".into(),
            images: Vec::new(),
            kind: RunKind::Task,
            batch: random.bool().then(|| Batch {
                tokens: Some(1000),
                ..Batch::default()
            }),
            place: Place {
                origin: "/project".into(),
                workdir: workdir.into(),
                ..Place::default()
            },
            settings,
        };
        Self {
            seed,
            turns: own_turns,
            child_turns: turns(
                random,
                &[
                    SimulatedCall::Read,
                    SimulatedCall::Write,
                    SimulatedCall::Shell,
                ],
            ),
            failures,
            message_during: random.u32(..8),
            attended: random.bool(),
            wishes: wishes(random),
            run,
        }
    }

    /// A sub-agent's task is the id of the call that started it, and so are its own calls' prefix.
    fn turn(&self, run: &RunSpec, step: usize) -> Vec<ToolCall> {
        let (turns, prefix) = match run.kind {
            RunKind::Child { .. } => (&self.child_turns, run.task.as_str()),
            _ => (&self.turns, "call"),
        };
        let mut calls = Vec::new();
        for (index, action) in turns.get(step).into_iter().flatten().enumerate() {
            let id = format!("{prefix}{step}{index}");
            // A second call that asks is a repeat of the first of its kind.
            let arguments = match action {
                SimulatedCall::Approved | SimulatedCall::Refused => "{}".to_owned(),
                _ => id.clone(),
            };
            calls.push(ToolCall {
                name: action.to_string(),
                arguments,
                id,
            });
        }
        calls
    }

    /// Those of the run itself, each with its step.
    pub fn calls(&self) -> Vec<(u32, ToolCall)> {
        let of_step = |step: usize| {
            self.turn(&self.run, step)
                .into_iter()
                .map(move |call| (step as u32 + 1, call))
        };
        (0..self.turns.len()).flat_map(of_step).collect()
    }

    /// After its last turn, the model says that it is done however often it is sent back.
    pub fn reply(&self, run: &RunSpec, step: u32) -> Reply {
        Reply {
            text: output(&run.task),
            calls: self.turn(run, step as usize),
            reasoning: None,
        }
    }

    pub fn answer(&self, call: &ToolCall) -> Answer {
        match action_of(call) {
            SimulatedCall::Approved => Answer::Approve { rules: Vec::new() },
            _ => Answer::Deny { note: None },
        }
    }
}
