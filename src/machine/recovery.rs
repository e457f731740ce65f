//! What a crash means for each effect.

use crate::domain::{Event, Evidence, Intent, ToolResult, first_few};

/// Settles a call that was started and has no recorded result. `hooked` says that a hook has run
/// for it, which starting again would repeat.
pub fn recover(call: &str, intent: &Intent, hooked: bool, evidence: Evidence) -> Event {
    let finished = |result| Event::ToolFinished {
        call: call.to_owned(),
        result,
    };
    let again = if hooked {
        finished(ToolResult::error(
            "The run was interrupted after a hook, before this call had any effect. Call it again.",
        ))
    } else {
        Event::ToolReset {
            call: call.to_owned(),
        }
    };
    match intent {
        Intent::Read | Intent::Checks | Intent::Child { .. } => again,
        Intent::External => finished(ToolResult::error(
            "The run was interrupted during this call, and its outcome is unknown. Check its effects before you repeat it.",
        )),
        Intent::Write { files, report } => match evidence {
            Evidence::Files(now) if now.iter().eq(files.iter().map(|file| &file.after)) => {
                finished(ToolResult::ok(report))
            }
            Evidence::Files(now) if now.iter().eq(files.iter().map(|file| &file.before)) => again,
            _ => finished(ToolResult::error(
                "The run was interrupted during this edit, and the file has changed since. \
                 Read it before you edit it again.",
            )),
        },
        Intent::Shell { .. } => match evidence {
            Evidence::NeverStarted => again,
            evidence => finished(result_after_crash(evidence)),
        },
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
