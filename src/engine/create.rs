//! Makes a new run from a task: its id, and the place where it works.

use std::path::Path;

use anyhow::{Context, Result};

use super::agent::real_folder;
use super::named_paths::named_paths;
use super::task::check_text;
use super::{Agent, Run, Task};
use crate::domain::*;
use crate::store::Claim;
use crate::workspace::Origin;

/// Without the letters that look like digits.
const ID_CHARACTERS: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";
const ID_LENGTH: usize = 6;

/// Which files a run works on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placement {
    /// The user's own checkout.
    InPlace,
    Worktree,
}

impl Agent {
    /// A new run, which [`Run::drive`] starts.
    pub fn create(&self, task: Task) -> Result<Run, Error> {
        check_text(&task.text)?;
        let config = self.config(&task.dir)?;
        let store = self.store()?;
        let (mut settings, mut notes) = self.settings_for(&task, &config, Some(&store))?;
        if task.evaluation.is_none() {
            let cwd = crate::workspace::resolve(&task.dir);
            settings.open_paths(&named_paths(&task.text, &self.dirs, &config.root, &cwd));
        }
        let (id, claim) = match &task.id {
            Some(id) => (id.clone(), self.claim(id)?),
            None => self.new_id()?,
        };
        // A conversation can leave read-only mode later.
        let only_reads =
            settings.permissions.mode == Mode::ReadOnly && task.kind != RunKind::Conversation;
        let placement = if task.in_place || only_reads {
            Placement::InPlace
        } else {
            Placement::Worktree
        };
        let place = self.place(&id, &config.root, &task.dir, placement)?;
        if !only_reads {
            self.require_project(&place.origin)?;
        }
        if !config.withheld.is_empty() {
            notes.push(format!(
                "This repository is not trusted, so these of its settings are ignored: {}. \
                 `codeagent trust` shows and accepts them.",
                first_few(&config.withheld, 6)
            ));
        }
        let spec = RunSpec {
            id,
            task: task.text,
            images: task.images,
            kind: task.kind,
            batch: task.batch,
            place,
            settings,
        };
        let events = notes
            .into_iter()
            .map(|text| Event::Noted { text })
            .collect();
        Ok(Run::create(self, (store, claim), spec, events, config)?)
    }

    /// Refuses the home folder and `/`, unless they are repositories.
    fn require_project(&self, root: &Path) -> Result<()> {
        let is_home_or_top = root == self.dirs.home || root.parent().is_none();
        if is_home_or_top && !root.join(".git").exists() {
            return Err(Problem::usage(
                format!("{} is no project folder", root.display()),
                "start in the project's own folder, or name it with -C",
            ));
        }
        Ok(())
    }

    /// An id that no other run will get.
    pub(crate) fn reserve_id(&self) -> Result<RunId> {
        self.dirs.create_state()?;
        let (id, _) = self.new_id()?;
        Ok(id)
    }

    /// Draws ids until one is free. Creating the run's folder is what takes the id.
    pub(super) fn new_id(&self) -> Result<(RunId, Claim)> {
        let runs = self.dirs.state.join("runs");
        let unwritable = || format!("cannot write to {}", runs.display());
        std::fs::create_dir_all(&runs).with_context(unwritable)?;
        loop {
            let text: String = (0..ID_LENGTH)
                .map(|_| ID_CHARACTERS[fastrand::usize(..ID_CHARACTERS.len())] as char)
                .collect();
            let id = RunId::try_from(text).map_err(anyhow::Error::msg)?;
            match std::fs::create_dir(self.dirs.run(&id)) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => continue,
                created => created.with_context(unwritable)?,
            }
            let claim = self.claim(&id)?;
            return Ok((id, claim));
        }
    }

    /// Where a run works that is started in `dir`, in the project at `root`. Nothing is created
    /// yet.
    pub(super) fn place(
        &self,
        id: &RunId,
        root: &Path,
        dir: &Path,
        placement: Placement,
    ) -> Result<Place> {
        let origin = Origin::open(root)?;
        let workdir = match placement {
            Placement::InPlace => root.to_owned(),
            Placement::Worktree => crate::workspace::worktree_path(&self.dirs.trees(id), root),
        };
        let branch = if placement == Placement::Worktree && origin.is_repository() {
            Some(format!("codeagent/{id}"))
        } else {
            None
        };
        Ok(Place {
            origin: root.to_owned(),
            workdir,
            subdir: real_folder(dir)?.strip_prefix(root)?.to_owned(),
            head: origin.head(),
            branch,
        })
    }
}
