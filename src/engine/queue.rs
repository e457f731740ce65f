//! Which runs wake up by themselves, and when. Nothing that matters is kept in memory, so a new
//! server goes on where a killed one stopped.

use std::time::Duration;

use anyhow::Result;

use super::{Agent, Crew, Silent};
use crate::domain::*;
use crate::store::{Filter, Store, Topic};

const WORKING: [Phase; 4] = [
    Phase::Preparing,
    Phase::Thinking,
    Phase::Acting,
    Phase::Verifying,
];

#[derive(Default)]
pub struct Due {
    /// The most urgent first. Another process may have any of them.
    pub now: Vec<RunId>,
    /// When the next quota returns.
    pub next_at: Option<Millis>,
}

impl Agent {
    /// Asks the server to take a run up, whatever kind it is.
    pub fn want(&self, store: &Store, id: &RunId) -> Result<()> {
        store.set_fact(Topic::Wanted, id.as_str(), id.clone())?;
        self.wake_server();
        Ok(())
    }

    /// Gives a run a message, and sees to it that the run wakes.
    pub fn send_and_wake(&self, store: &Store, id: &RunId, text: &str) -> Result<()> {
        if !self.is_live(id) {
            self.open(id.as_str())?.send(text, Vec::new())?;
            return self.want(store, id);
        }
        // Its driver takes the message in. If that one ends first, the mail wakes the run.
        self.post_message(
            store,
            (id, &self.view(store, id)?.run.place.origin),
            text,
            Vec::new(),
        )?;
        self.wake_server();
        Ok(())
    }

    /// The runs whose quota has returned, of any kind.
    pub fn past_their_quota(&self, store: &Store) -> Result<Vec<RunId>> {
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
    pub fn due(&self, store: &Store, unstarted_max: usize) -> Result<Due> {
        let queued = |statuses: &[Phase], limit| {
            store.list(&Filter {
                statuses,
                kind: Some("queued"),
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
            if store
                .row(&id)?
                .is_some_and(|row| row.summary().is_ok_and(|summary| wakes_for_mail(&summary)))
            {
                due.now.push(id);
            }
        }
        due.now
            .extend(queued(&WORKING, None)?.into_iter().map(|row| row.id));
        for row in queued(&[Phase::WaitingQuota, Phase::WaitingApproval], None)? {
            let summary = row.summary()?;
            match summary.resume_at.map(|at| at.as_millisecond()) {
                _ if summary.disposal.is_some() || summary.unfinished.is_some() => {}
                Some(at) if at > self.now() => {
                    due.next_at = Some(due.next_at.map_or(at, |next| next.min(at)));
                }
                _ if summary.request.is_none() => due.now.push(row.id),
                _ => {}
            }
        }
        due.now.extend(
            queued(&[Phase::Queued], Some(unstarted_max))?
                .into_iter()
                .map(|row| row.id),
        );
        Ok(due)
    }

    /// Drives a run that was due, unless a person has stopped it since.
    pub fn take_up(&self, crew: &Crew, id: &RunId) -> Result<()> {
        let mut run = self.open(id.as_str())?;
        let store = self.store()?;
        let is_wanted = store.fact::<RunId>(Topic::Wanted, id.as_str())?.is_some();
        let phase = run.state().phase;
        let is_under_way = phase.is_working()
            || matches!(
                phase,
                Phase::Queued | Phase::WaitingQuota | Phase::WaitingApproval
            );
        let has_mail = wakes_for_mail(&run.state().summary()) && !store.inbox(id)?.is_empty();
        let mut is_cut_short = false;
        if run.require_open().is_ok() && (is_wanted || is_under_way || has_mail) {
            let summary = crew.drive(&mut run, &mut Silent, Duration::ZERO)?;
            // Only our own shutdown is made up for at the next start.
            is_cut_short = crew.stop().check().is_err() && summary.status == Phase::Interrupted;
        }
        if is_wanted || is_cut_short {
            store.change_fact(Topic::Wanted, id.as_str(), |slot| {
                *slot = is_cut_short.then(|| id.clone());
            })?;
        }
        Ok(())
    }
}

/// A conversation's mail waits for its terminal, and a run that a person has stopped stays so.
fn wakes_for_mail(summary: &Summary) -> bool {
    let is_open = summary.disposal.is_none() && summary.unfinished.is_none();
    let is_stopped = matches!(summary.status, Phase::Interrupted | Phase::Cancelled);
    let waits = matches!(summary.status, Phase::WaitingApproval | Phase::WaitingQuota);
    is_open && !is_stopped && !waits && summary.kind != "conversation"
}
