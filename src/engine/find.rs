//! Finds an existing run, to open it or to reach the process that drives it.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::agent::real_folder;
use super::named_paths::named_paths;
use super::secrets::Secrets;
use super::task::check_text;
use super::{Agent, Run};
use crate::domain::*;
use crate::exec::Interrupt;
use crate::machine::State;
use crate::store::{Filter, Store};
use crate::workspace::Origin;

/// How long another process gets to let go of a run that is being cancelled.
const CANCEL_PATIENCE: Duration = Duration::from_secs(30);

impl Agent {
    /// Takes a run up, by its id or a unique prefix. It is ours until the [`Run`] is dropped.
    pub fn open(&self, id: &str) -> Result<Run, Error> {
        let store = self.store()?;
        let id = store.find(id)?;
        let claim = self.claim(&id)?;
        Ok(Run::load(self, (store, claim), &id)?)
    }

    /// A run as it stands, by its id or a unique prefix. Another process may be driving it.
    pub fn inspect(&self, id: &str) -> Result<State, Error> {
        let store = self.store()?;
        let id = store.find(id)?;
        Ok(self.view(&store, &id)?)
    }

    /// The latest run in the repository around `dir`.
    pub(crate) fn latest(
        &self,
        store: &Store,
        dir: &Path,
        kind: Option<RunCategory>,
    ) -> Result<RunId> {
        let root = Origin::root_of(&real_folder(dir)?);
        let filter = Filter {
            dir: Some(&root),
            kind,
            limit: Some(1),
            ..Filter::default()
        };
        if let Some(row) = store.list(&filter)?.pop() {
            return Ok(row.id);
        }
        let noun = match kind {
            Some(kind) => kind.to_string(),
            None => "run".to_owned(),
        };
        Err(Problem::usage(
            format!("there is no {noun} in {}", root.display()),
            "`codeagent status` lists those of all repositories",
        ))
    }

    /// Leaves a message for a run. Its driver takes it in before the next step.
    pub(crate) fn post_message(
        &self,
        store: &Store,
        run: &RunSpec,
        text: &str,
        images: Vec<Image>,
    ) -> Result<()> {
        check_text(text)?;
        let id = &run.id;
        let root = &run.place.origin;
        let mut event = Event::MessageSent {
            text: text.to_owned(),
            images,
            paths: named_paths(text, &self.dirs, root, &root.join(&run.place.subdir)),
        };
        Secrets::new(self, &self.config_at(root)?, &self.dirs.run(id)).take_out_of(&mut event)?;
        store.post(id, &event)
    }

    /// Asks the process that drives the run to stop. Returns whether there was one.
    pub(crate) fn signal(&self, id: &RunId, halt: Halt) -> bool {
        Interrupt::send(&self.signal_path(id), halt)
    }

    /// Ends a run for good, whichever process has it. Its changes stay.
    pub fn cancel(&self, id: &RunId) -> Result<Summary, Error> {
        let started = Instant::now();
        while self.is_live(id) && started.elapsed() < CANCEL_PATIENCE {
            self.signal(id, Halt::Cancel);
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(self.open(id.as_str())?.cancel()?)
    }
}
