//! The calls that change nothing, and so can run side by side.

use anyhow::{Result, bail};
use secrecy::{ExposeSecret, SecretString};

use super::Shared;
use crate::context::{OUTPUT_PATH, clip};
use crate::domain::*;
use crate::exec::Interrupt;
use crate::machine::State;
use crate::net;
use crate::policy::CREDENTIAL_PATHS;
use crate::tools::{Call, Desk, ReadFile, web};

pub fn desk<'a>(shared: &'a Shared, state: &'a State) -> Desk<'a> {
    let dirs = &shared.agent.dirs;
    let settings = &state.run.settings;
    let mut off_limits = vec![dirs.state.clone(), dirs.config.clone()];
    off_limits.extend_from_slice(&settings.sandbox.hidden);
    off_limits.extend(CREDENTIAL_PATHS.iter().map(|path| dirs.home.join(path)));
    Desk {
        off_limits,
        place: &state.run.place,
        home: &dirs.home,
        permissions: &settings.permissions,
        seen: &state.seen,
        redactor: &shared.secrets.redactor,
        output_bytes: shared.output_bytes(),
        read_bytes: shared.fitted(settings.limits.read_bytes, 5),
        sees_images: state.model().is_some_and(|model| model.images),
    }
}

/// All that one such call needs. It can be sent to another thread.
pub struct Reader<'a> {
    desk: Desk<'a>,
    state: &'a State,
    interrupt: &'a Interrupt,
    search_key: Option<SecretString>,
    search_address: &'a str,
}

impl<'a> Reader<'a> {
    pub fn new(shared: &'a Shared, state: &'a State, call: &Call) -> Self {
        let searches = matches!(call, Call::WebSearch(_));
        Self {
            desk: desk(shared, state),
            state,
            interrupt: &shared.interrupt,
            // The keyring is slow, and may ask for a password.
            search_key: if searches {
                shared.config.search_key()
            } else {
                None
            },
            search_address: shared
                .config
                .file
                .web
                .search_url
                .as_deref()
                .unwrap_or(web::SEARCH_ADDRESS),
        }
    }

    pub fn run(&self, call: &Call) -> Result<ToolResult> {
        let desk = &self.desk;
        Ok(match call {
            Call::ReadFile(read) => self.read(read),
            Call::Grep(grep) => desk.grep(grep),
            Call::Glob(glob) => desk.glob(glob),
            Call::Symbols(symbols) => desk.symbols(symbols),
            Call::WebFetch(url) => {
                let private_hosts = &self.state.run.settings.extensions.private_hosts;
                self.download(web::fetch(url.clone(), private_hosts), desk.read_bytes)?
            }
            Call::WebSearch(search) => {
                let key = self
                    .search_key
                    .as_ref()
                    .map_or("", ExposeSecret::expose_secret);
                self.download(
                    web::search(self.search_address, key, &search.query),
                    desk.output_bytes,
                )?
            }
            _ => bail!("{} does not only read", call.name()),
        })
    }

    fn read(&self, read: &ReadFile) -> ToolResult {
        let Some(index) = read.path.strip_prefix(OUTPUT_PATH) else {
            return self.desk.read_file(read);
        };
        let message = index
            .parse()
            .ok()
            .and_then(|index: usize| self.state.timeline.messages.get(index));
        match message.map(|message| &**message) {
            Some(Message::Tool { output, .. }) => self.desk.read_text(read, output),
            _ => ToolResult::error(format!("There is no {}.", read.path)),
        }
    }

    fn download(
        &self,
        request: impl Future<Output = Result<String>>,
        bytes_max: usize,
    ) -> Result<ToolResult> {
        Ok(
            match net::runtime()?.block_on(self.interrupt.guard(request))? {
                Ok(page) => ToolResult::ok(clip(&page, bytes_max)),
                Err(error) => ToolResult::error(format!("{error:#}")),
            },
        )
    }
}
