//! A tool call as an editor shows it: its title, its icon, the files it names and its diffs.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{
    self as protocol, ToolCallContent, ToolCallLocation, ToolCallStatus,
};
use serde_json::Value;

use crate::domain::{Place, Prompt, ToolCall};
use crate::tools::{self, Call, ToolKind};

/// When a call is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum CallTiming {
    /// Before it runs, so the files on disk are those that it will change.
    Live,
    /// As part of a loaded session's history.
    Replayed,
}

pub fn describe(
    call: &ToolCall,
    prompt: &Prompt,
    place: &Place,
    timing: CallTiming,
) -> protocol::ToolCall {
    let (tool, subject) = tools::describe(call, prompt);
    let title = format!("{tool} {subject}");
    let mut described = protocol::ToolCall::new(call.id.clone(), title.trim())
        .kind(kind(&tool))
        .status(ToolCallStatus::Pending);
    if let Ok(parsed) = Call::parse(call, prompt) {
        described.content = diffs(&parsed, place, timing);
        for path in &parsed.meaning.paths {
            let location = ToolCallLocation::new(absolute(place, path));
            described.locations.push(location);
        }
    }
    if let Ok(arguments) = serde_json::from_str::<Value>(&call.arguments)
        && !arguments.is_null()
    {
        described.raw_input = Some(arguments);
    }
    described
}

fn kind(tool: &str) -> protocol::ToolKind {
    match tools::kind_of(tool) {
        ToolKind::Read => protocol::ToolKind::Read,
        ToolKind::Edit => protocol::ToolKind::Edit,
        ToolKind::Search => protocol::ToolKind::Search,
        ToolKind::Command | ToolKind::Process => protocol::ToolKind::Execute,
        ToolKind::Web => protocol::ToolKind::Fetch,
        ToolKind::Planning => protocol::ToolKind::Think,
        ToolKind::Other => protocol::ToolKind::Other,
    }
}

fn diffs(call: &Call, place: &Place, timing: CallTiming) -> Vec<ToolCallContent> {
    let mut diffs = Vec::new();
    for edit in call.shown_edits() {
        let mut diff = protocol::Diff::new(absolute(place, edit.path), edit.new);
        diff.old_text = match (edit.old, timing) {
            (Some(old), _) => Some(old.to_owned()),
            (None, CallTiming::Live) => text_on_disk(place, edit.path),
            (None, CallTiming::Replayed) => None,
        };
        diffs.push(ToolCallContent::Diff(diff));
    }
    diffs
}

/// The call has not been judged yet, so only a file in the workspace that is no secret is read.
fn text_on_disk(place: &Place, path: &str) -> Option<String> {
    let real = crate::workspace::resolve(&absolute(place, path));
    if !real.starts_with(&place.workdir) || !real.is_file() || crate::policy::is_secret_name(&real)
    {
        return None;
    }
    std::fs::read_to_string(real).ok()
}

fn absolute(place: &Place, path: &str) -> PathBuf {
    crate::policy::normalize(&place.cwd().join(path))
}
