//! Which hooks have run, which one is running, and what they said.

use std::collections::BTreeMap;

use crate::domain::HookPoint;

/// The hooks that run one after another at one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Round {
    Start,
    BeforeCall,
    AfterCall,
    Finish,
    End,
}

impl Round {
    pub fn of(point: HookPoint) -> Self {
        match point {
            HookPoint::RunStart => Self::Start,
            HookPoint::PreTool => Self::BeforeCall,
            HookPoint::PostTool | HookPoint::PostEdit => Self::AfterCall,
            HookPoint::PreFinish => Self::Finish,
            HookPoint::RunEnd => Self::End,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct HookOutcome {
    pub point: HookPoint,
    pub passed: bool,
    /// Its output, with the reason if it did not pass.
    pub said: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct HookProgress {
    /// For each round that is under way, the hooks that have run.
    outcomes: BTreeMap<Round, Vec<HookOutcome>>,
    /// The hook that has started and not finished, with its command.
    in_flight: Option<(HookPoint, String)>,
    /// The `run_start` hooks need not run any more.
    pub started: bool,
    /// The run has just come to rest, which its `run_end` hooks have yet to hear.
    pub end_is_news: bool,
    /// How often the `pre_finish` hooks have objected since a person last spoke.
    pub objections: u32,
}

impl HookProgress {
    /// Of the round's hooks that have run so far, in order.
    pub fn outcomes(&self, round: Round) -> &[HookOutcome] {
        match self.outcomes.get(&round) {
            Some(outcomes) => outcomes.as_slice(),
            None => &[],
        }
    }

    pub fn is_in_flight(&self) -> bool {
        self.in_flight.is_some()
    }

    /// Ends these rounds, so that their hooks run again the next time.
    pub fn forget(&mut self, rounds: &[Round]) {
        self.outcomes.retain(|round, _| !rounds.contains(round));
        if let Some((point, _)) = &self.in_flight
            && rounds.contains(&Round::of(*point))
        {
            self.in_flight = None;
        }
    }

    pub fn start(&mut self, point: HookPoint, command: &str) {
        self.in_flight = Some((point, command.to_owned()));
    }

    pub fn finish(&mut self, outcome: HookOutcome) {
        self.in_flight = None;
        let round = Round::of(outcome.point);
        self.outcomes.entry(round).or_default().push(outcome);
    }

    /// A hook that was cut short is never repeated.
    pub fn cut_short(&mut self) {
        let Some((point, command)) = self.in_flight.take() else {
            return;
        };
        let said = if point == HookPoint::PreTool {
            "The run was interrupted after a hook, before this call had any effect. Call it again."
                .into()
        } else {
            format!(
                "The run was interrupted during the {point} hook `{command}`; its outcome is \
                 unknown."
            )
        };
        self.finish(HookOutcome {
            point,
            passed: false,
            said,
        });
    }
}
