//! One pass of the gate: what it judges, and the results that it has so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::order::{GateStep, OrNextStep, TrialKey, TrialOrder, Tried};
use super::terms::Terms;
use crate::domain::*;

/// In a conversation, a check that took longer than this waits for `/verify`.
const SLOW_MS: i64 = 30_000;

/// Where the gate stands in a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Gate {
    #[default]
    Idle,
    Running(Box<Trials>),
    /// It has answered the model's latest claim.
    Judged(Report),
}

/// How far the gate goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// For a turn of a conversation: without the checks that are known to be slow.
    Brisk,
    Thorough,
    /// The model or a person has asked, so the checks run even if nothing has changed.
    Requested,
}

/// The trials of one pass of the gate.
#[derive(Clone, Debug, PartialEq)]
pub struct Trials {
    pub(super) checks: Vec<Check>,
    pub(super) depth: Depth,
    pub(super) terms: Terms,
    pub(super) survey: Survey,
    pub(super) results: BTreeMap<TrialKey, Arc<CheckRun>>,
    /// What comparing the old and the new tests showed, once that is done.
    pub(super) reading: Option<TestReading>,
    /// The trial that has been allowed to run, and has no result yet.
    pub(super) started: Option<(TrialKey, Decision)>,
    /// Set if the checks changed the files on their second try too: the files as they are now.
    pub(super) unsteady: Option<Survey>,
}

impl Trials {
    pub fn new(checks: Vec<Check>, depth: Depth, terms: Terms, survey: Survey) -> Self {
        Self {
            checks,
            depth,
            terms,
            survey,
            results: BTreeMap::new(),
            reading: None,
            started: None,
            unsteady: None,
        }
    }

    /// A trial's result, or else the step that gets it.
    pub(super) fn result(&self, order: TrialOrder) -> OrNextStep<Arc<CheckRun>> {
        match self.results.get(&order.key()) {
            Some(run) => Ok(run.clone()),
            None => Err(Box::new(GateStep::Plan(order))),
        }
    }

    pub(super) fn baseline(&self, tried: &Tried) -> OrNextStep<Arc<CheckRun>> {
        self.result(tried.order(Trial::Baseline, &self.survey.base))
    }

    /// Whether the check is too slow for a turn of a conversation.
    pub(super) fn is_put_off(&self, check: &Check) -> bool {
        self.depth == Depth::Brisk && self.survey.durations_ms.get(&check.name) > Some(&SLOW_MS)
    }
}
