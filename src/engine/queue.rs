//! Which runs wake up by themselves, and when. Nothing that matters is kept in memory, so a new
//! server goes on where a killed one stopped.

use std::time::Duration;

use anyhow::Result;

use super::{Agent, RunPool, Silent};
use crate::domain::*;
use crate::store::{Filter, Store, Topic};

const WORKING: [Phase; 4] = [
    Phase::Preparing,
    Phase::Thinking,
    Phase::Acting,
    Phase::Verifying,
];

/// The runs that a server should take up.
#[derive(Default)]
pub struct Due {
    /// The most urgent first. Another process may have any of them.
    pub now: Vec<RunId>,
    /// When the next quota returns.
    pub next_at: Option<Millis>,
}

impl Agent {
    /// Asks the server to take a run up, whatever kind it is.
    pub(crate) fn want(&self, store: &Store, id: &RunId) -> Result<()> {
        store.set_fact(Topic::Wanted, id.as_str(), id.clone())?;
        self.wake_server();
        Ok(())
    }

    /// Gives a run a message, and sees to it that the run wakes.
    pub(crate) fn send_and_wake(&self, store: &Store, id: &RunId, text: &str) -> Result<()> {
        if !self.is_live(id) {
            self.open(id.as_str())?.send(text, Vec::new())?;
            return self.want(store, id);
        }
        // Its driver takes the message in. If that one ends first, the mail wakes the run.
        let run = &self.view(store, id)?.run;
        self.post_message(store, run, text, Vec::new())?;
        self.wake_server();
        Ok(())
    }

    /// The runs whose quota has returned, of any kind.
    pub(crate) fn past_their_quota(&self, store: &Store) -> Result<Vec<RunId>> {
        let rows = store.list(&Filter {
            statuses: &[Phase::WaitingQuota],
            due_by: Some(self.now()),
            oldest_first: true,
            ..Filter::default()
        })?;
        Ok(rows
            .into_iter()
            .map(|row| row.id)
            .filter(|id| !self.is_live(id))
            .collect())
    }

    /// What a server should take up. Of the runs that have not started, it lists `unstarted_max`.
    pub(crate) fn due(&self, store: &Store, unstarted_max: usize) -> Result<Due> {
        let queued = |statuses: &[Phase], limit| {
            store.list(&Filter {
                statuses,
                kind: Some(RunCategory::Queued),
                oldest_first: true,
                limit,
                ..Filter::default()
            })
        };
        let mut due = Due {
            now: store.facts(Topic::Wanted)?,
            next_at: None,
        };
        for id in store.runs_with_mail()? {
            if let Some(row) = store.row(&id)?
                && let Ok(summary) = row.summary()
                && wakes_for_mail(&summary)
            {
                due.now.push(id);
            }
        }
        for row in queued(&WORKING, None)? {
            due.now.push(row.id);
        }
        for row in queued(&[Phase::WaitingQuota, Phase::WaitingApproval], None)? {
            let summary = row.summary()?;
            if summary.disposal.is_some() || summary.unfinished.is_some() {
                continue;
            }
            let resume_at = summary.resume_at.map(|at| at.as_millisecond());
            if let Some(at) = resume_at
                && at > self.now()
            {
                due.next_at = Some(due.next_at.unwrap_or(at).min(at));
            } else if summary.request.is_none() {
                due.now.push(row.id);
            }
        }
        for row in queued(&[Phase::Queued], Some(unstarted_max))? {
            due.now.push(row.id);
        }
        Ok(due)
    }

    /// Drives a run that was due, unless a person has stopped it since.
    pub(crate) fn take_up(&self, pool: &RunPool, id: &RunId) -> Result<()> {
        let mut run = self.open(id.as_str())?;
        let store = self.store()?;
        let is_wanted = store.fact::<RunId>(Topic::Wanted, id.as_str())?.is_some();
        let has_mail = wakes_for_mail(&run.state().summary()) && !store.inbox(id)?.is_empty();
        let mut is_cut_short = false;
        if run.require_open().is_ok() && (is_wanted || is_under_way(run.state().phase) || has_mail)
        {
            let summary = pool.drive(&mut run, &mut Silent, Duration::ZERO)?;
            // A run that the server's own shutdown has stopped stays wanted, for its next start.
            is_cut_short = pool.stop().check().is_err() && summary.status == Phase::Interrupted;
        }
        if is_wanted || is_cut_short {
            store.change_fact(Topic::Wanted, id.as_str(), |slot| {
                *slot = if is_cut_short { Some(id.clone()) } else { None };
            })?;
        }
        Ok(())
    }
}

/// Whether a run in this phase has yet to come to an end.
pub(super) fn is_under_way(phase: Phase) -> bool {
    phase.is_working()
        || matches!(
            phase,
            Phase::Queued | Phase::WaitingQuota | Phase::WaitingApproval
        )
}

/// A conversation's mail waits for its terminal, and a run that a person has stopped stays so.
fn wakes_for_mail(summary: &Summary) -> bool {
    let is_open = summary.disposal.is_none() && summary.unfinished.is_none();
    let is_stopped = matches!(summary.status, Phase::Interrupted | Phase::Cancelled);
    let waits = matches!(summary.status, Phase::WaitingApproval | Phase::WaitingQuota);
    is_open && !is_stopped && !waits && summary.kind != RunCategory::Conversation
}
