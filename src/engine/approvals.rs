//! A person's answers to a run that has come to rest: for a tool call, or for the gate's doubts.

use anyhow::Result;

use super::Run;
use super::parts::remember_failures;
use crate::domain::*;

impl Run {
    /// Answers the tool call that waits for approval. The answer is for that call alone.
    pub fn answer(&mut self, answer: Answer) -> Result<(), Error> {
        self.require_open()?;
        let id = self.id();
        let (call, _) = self.state.question().ok_or_else(|| {
            Problem::failure(
                format!("run {id} is not asking for anything"),
                format!("`codeagent status {id}` shows where it stands"),
            )
        })?;
        self.record(Event::AskAnswered {
            call: call.id.clone(),
            answer,
        })?;
        Ok(())
    }

    /// Approves the tool call that waits. For an unverified run, it instead accepts the changed
    /// tests, old failures and uncovered files, and so finishes the run. Later runs in the
    /// repository then tolerate those failures.
    pub fn approve(&mut self) -> Result<(), Error> {
        if let Some(Ending::Unverified { reason }) = self.state.ending
            && reason.can_be_approved()
        {
            self.accept_report()?;
            return Ok(());
        }
        self.answer(Answer::Approve { rules: Vec::new() })
    }

    /// Accepts what kept the gate's report from passing, and ends the run with the new verdict.
    fn accept_report(&mut self) -> Result<()> {
        self.come_to_rest()?;
        let report = self.state.timeline.current_report().ok_or_else(|| {
            Problem::failure(
                "the files have changed since the checks ran",
                format!("`codeagent verify {}` runs them again", self.id()),
            )
        })?;
        let mut accepted = report.clone();
        accepted.accept();
        let ending = match accepted.verdict(true) {
            Ok(tree) => Ending::Finished { tree },
            Err(reason) => Ending::Unverified { reason },
        };
        let origin = &self.state.run.place.origin;
        remember_failures(&self.agent.store()?, origin, &report.checks)?;
        let mut events = Vec::new();
        if !report.test_changes.is_empty() {
            events.push(Event::TestChangesAccepted);
        }
        events.extend([Event::GapsAccepted, Event::Ended { ending }]);
        self.record_all(events)
    }
}
