//! What a crash means for each effect.

use super::State;
use crate::domain::{Event, Evidence, Intent, Memo, ToolResult, first_few};

impl State {
    /// Settles a call that was started and has no recorded result, by what the disk shows.
    pub(crate) fn recover(&self, call: &str, intent: &Intent, evidence: Evidence) -> Event {
        let result = match (intent, evidence) {
            (Intent::Child { .. }, Evidence::Child(spent)) => {
                return self.start_again(call, vec![Memo::Spent(spent)]);
            }
            (Intent::Read | Intent::Checks | Intent::Child { .. }, _)
            | (Intent::Shell { .. }, Evidence::NeverStarted) => {
                return self.start_again(call, Vec::new());
            }
            (Intent::Shell { .. }, evidence) => result_after_crash(evidence),
            (Intent::External, _) => ToolResult::error(
                "The run was interrupted during this call, and its outcome is unknown. Check its \
                 effects before you repeat it.",
            ),
            (Intent::Write { files, report }, Evidence::Files(now))
                if now.iter().eq(files.iter().map(|file| &file.after)) =>
            {
                ToolResult::ok(report)
            }
            (Intent::Write { files, .. }, Evidence::Files(now))
                if now.iter().eq(files.iter().map(|file| &file.before)) =>
            {
                return self.start_again(call, Vec::new());
            }
            (Intent::Write { .. }, _) => ToolResult::error(
                "The run was interrupted during this edit, and the file has changed since. \
                 Read it before you edit it again.",
            ),
        };
        self.result_event(call, result)
    }

    /// For a call that is safe to repeat. If a person no longer wants it, it ends with `memos`.
    fn start_again(&self, call: &str, memos: Vec<Memo>) -> Event {
        let is_unwanted = self
            .calls
            .iter()
            .any(|open| open.call.id == call && open.unwanted);
        let call = call.to_owned();
        if !is_unwanted {
            return Event::ToolReset { call };
        }
        let result = ToolResult {
            memos,
            ..ToolResult::error("Not finished: the user interrupted.")
        };
        Event::ToolFinished { call, result }
    }
}

/// What the model hears of a command that was started.
pub fn result_after_crash(evidence: Evidence) -> ToolResult {
    let files_changed = match evidence {
        Evidence::Finished(result) => return result,
        Evidence::Lost { files_changed } => files_changed,
        _ => None,
    };
    let files = match files_changed.as_deref() {
        None => "It may have changed files.".to_owned(),
        Some([]) => "No file in the workspace changed (ignored files aside).".to_owned(),
        Some(files) => format!("Files changed: {}.", first_few(files, 30)),
    };
    ToolResult::error(format!(
        "The run was interrupted during this command. Its outcome is unknown: it may have run in \
         full, in part or not at all. {files} Check its effects before you run it again."
    ))
}
