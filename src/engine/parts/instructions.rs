//! Gives the model a folder's instruction files, such as AGENTS.md, when a call first enters it.

use std::path::Path;

use super::shared::SharedContext;
use super::tool_context::file_view;
use crate::config;
use crate::context::clip;
use crate::domain::Memo;
use crate::machine::State;

const INSTRUCTIONS_BYTES_MAX: usize = 8000;

/// The instructions that are new to the model above these paths, the outermost first.
pub fn new_instructions(shared: &SharedContext, state: &State, paths: &[String]) -> Vec<Memo> {
    let files = file_view(shared, state);
    let bytes_max = shared.fitted(INSTRUCTIONS_BYTES_MAX, 16);
    let mut memos = Vec::new();
    for path in paths {
        let path = files.key(&files.locate(path));
        let lies_outside = path.is_absolute();
        if lies_outside {
            continue;
        }
        let mut found = Vec::new();
        for folder in path.ancestors() {
            if !is_known(state, folder) {
                found.extend(config::instructions_in(&state.run.place.workdir, folder));
            }
        }
        for (path, text) in found.into_iter().rev() {
            let text = shared.secrets.redactor.redact(text.trim());
            memos.push(Memo::Instructions(path, clip(&text, bytes_max).into()));
        }
    }
    memos
}

fn is_known(state: &State, folder: &Path) -> bool {
    let is_in_system_prompt = state.run.place.subdir.starts_with(folder);
    let mut given = state.timeline.instructions.keys();
    is_in_system_prompt || given.any(|file| file.parent() == Some(folder))
}
