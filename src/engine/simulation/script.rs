//! What the model, the provider and the person do in one generated run.

use crate::domain::*;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantArray)]
pub enum Action {
    Read,
    Write,
    Shell,
    External,
    /// A command that asks, and is approved.
    Approved,
    /// A command that asks, and is not.
    Refused,
    Denied,
    Malformed,
}

pub struct Script {
    turns: Vec<Vec<Action>>,
    /// By the number of the request that they answer.
    pub failures: Vec<(u32, ErrorClass)>,
    /// The request during which a person sends a message.
    pub message_during: u32,
    pub checks_pass: bool,
    pub attended: bool,
    pub run: RunSpec,
}

pub fn output(call: &str) -> String {
    format!("the output of {call}")
}

impl Script {
    pub fn generate(seed: u64) -> Self {
        use ErrorClass::*;
        let random = &mut fastrand::Rng::with_seed(seed);
        let actions = <Action as strum::VariantArray>::VARIANTS;
        let turns = (0..random.u8(1..4))
            .map(|_| {
                (0..random.u8(1..4))
                    .map(|_| *random.choice(actions).unwrap())
                    .collect()
            })
            .collect();
        let classes = [
            RateLimit, DailyQuota, NoCredit, Overloaded, Network, EmptyReply, Truncated,
        ];
        let failures = (0..random.u8(..3))
            .map(|_| (random.u32(..5), random.choice(classes).unwrap()))
            .collect();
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
            batch: None,
            place: Place {
                origin: "/project".into(),
                workdir: workdir.into(),
                ..Place::default()
            },
            settings: Settings {
                models: vec![Model::default(); random.usize(1..3)],
                ..Settings::default()
            },
        };
        let (checks_pass, attended) = (random.u8(..4) > 0, random.bool());
        Self {
            turns,
            failures,
            message_during: random.u32(..8),
            checks_pass,
            attended,
            run,
        }
    }

    fn turn(&self, step: usize) -> impl Iterator<Item = (String, Action)> {
        let actions = self.turns.get(step).into_iter().flatten().enumerate();
        actions.map(move |(index, action)| (format!("call{step}{index}"), *action))
    }

    pub fn actions(&self) -> impl Iterator<Item = (String, Action)> {
        (0..self.turns.len()).flat_map(|step| self.turn(step))
    }

    /// After its last turn, the model says that it is done however often it is sent back.
    pub fn reply(&self, step: u32) -> Reply {
        let call = |(id, action): (String, Action)| ToolCall {
            name: action.to_string(),
            arguments: id.clone(),
            id,
        };
        Reply {
            calls: self.turn(step as usize).map(call).collect(),
            ..Reply::default()
        }
    }

    pub fn answer(&self, call: &ToolCall) -> Answer {
        match action_of(call) {
            Action::Approved => Answer::Approve { rules: Vec::new() },
            _ => Answer::Deny { note: None },
        }
    }
}

pub fn action_of(call: &ToolCall) -> Action {
    call.name.parse().unwrap()
}
