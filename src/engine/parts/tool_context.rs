//! What a tool call borrows from the rest of the run.

use anyhow::Result;

use super::commands::Commands;
use super::files::RunFiles;
use super::shared::SharedContext;
use crate::domain::ToolResult;
use crate::engine::Frontend;
use crate::machine::State;
use crate::policy::CREDENTIAL_PATHS;
use crate::tools::{self, FileView, ReadContext, Reading};

/// The other parts, lent for one effect.
pub struct ToolContext<'a> {
    pub shared: &'a SharedContext,
    pub commands: &'a mut Commands,
    pub files: &'a mut RunFiles,
    pub main_provider: &'a str,
    pub state: &'a State,
    pub progress: &'a mut dyn Frontend,
}

pub fn file_view<'a>(shared: &'a SharedContext, state: &'a State) -> FileView<'a> {
    let dirs = &shared.agent.dirs;
    let settings = &state.run.settings;
    let mut off_limits = vec![dirs.state.clone(), dirs.config.clone()];
    off_limits.extend_from_slice(&settings.sandbox.hidden);
    off_limits.extend(CREDENTIAL_PATHS.iter().map(|path| dirs.home.join(path)));
    let sight = shared.sight.get();
    if let Some(sight) = sight {
        off_limits.extend(sight.concealed());
    }
    FileView {
        sight,
        off_limits,
        place: &state.run.place,
        home: &dirs.home,
        permissions: &settings.permissions,
        path_tools: tools::path_tools(),
        seen: &state.seen,
        redactor: &shared.secrets.redactor,
        output_bytes: shared.output_bytes(),
        read_bytes: shared.fitted(settings.limits.read_bytes, 5),
        sees_images: state.model().is_some_and(|model| model.images),
    }
}

/// A call that only reads, with all that it needs, as a task that any thread can run.
pub fn reading_task<'a>(
    shared: &'a SharedContext,
    state: &'a State,
    reading: &'a dyn Reading,
) -> impl FnOnce() -> Result<ToolResult> + Send + 'a {
    let files = file_view(shared, state);
    let interrupt = &shared.interrupt;
    let config = &shared.config;
    move || {
        reading.run(&ReadContext {
            files,
            messages: &state.timeline.messages,
            interrupt,
            private_hosts: &state.run.settings.extensions.private_hosts,
            search_address: config.file.web.search_url.as_deref(),
            search_key: &|| config.search_key(),
        })
    }
}
