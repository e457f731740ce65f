//! The workspace, and the checkpoints that are taken while the model thinks.

use std::path::PathBuf;
use std::thread::JoinHandle;

use anyhow::{Context, Result};

use super::{CHECKPOINTS, Host};
use crate::domain::*;
use crate::engine::changes::keeping_outside_edits;
use crate::engine::journal::Journal;
use crate::engine::{Agent, Live};
use crate::exec::platform;
use crate::machine::State;
use crate::policy::is_secret_name;
use crate::workspace::{self, Objects, Origin, Workspace};

const SUBJECT_CHARS_MAX: usize = 72;

#[derive(Default)]
pub struct Files {
    workspace: Option<Workspace>,
    /// The workspace is with this thread.
    job: Option<(Scope, JoinHandle<Taken>)>,
    /// Secret files that no checkpoint holds.
    secrets: Option<Vec<PathBuf>>,
    git: Option<GitFolders>,
}

type Taken = (Option<Workspace>, Result<TreeId>);

#[derive(Clone, Default)]
pub struct GitFolders {
    pub own: Vec<PathBuf>,
    pub objects: Vec<PathBuf>,
}

impl Drop for Files {
    #[expect(clippy::disallowed_methods)]
    fn drop(&mut self) {
        self.job
            .take()
            .into_iter()
            .for_each(|(_, thread)| _ = thread.join());
    }
}

pub fn objects_of(agent: &Agent, run: &RunSpec) -> Result<Objects> {
    Objects::open(
        &agent.dirs.run(&run.id).join(CHECKPOINTS),
        &Origin::open(&run.place.origin)?,
    )
}

/// The tree that the run's own changes count from: in place, the start with the user's later edits.
pub fn own_base(objects: &Objects, state: &State) -> Result<TreeId> {
    let (start, later) = state
        .timeline
        .checkpoints
        .split_first()
        .context("the run has no checkpoint")?;
    let merged = state
        .run
        .place
        .in_place()
        .then(|| keeping_outside_edits(objects, &start.tree, later).ok())
        .flatten();
    Ok(merged.unwrap_or(start.tree.clone()))
}

pub fn subject(run: &RunSpec) -> String {
    let line = run.task.trim().lines().next().unwrap_or_default().trim();
    match line.char_indices().nth(SUBJECT_CHARS_MAX) {
        Some((end, _)) => {
            format!(
                "{}…",
                line[..end]
                    .rsplit_once(' ')
                    .map_or(&line[..end], |(start, _)| start)
            )
        }
        None => line.to_owned(),
    }
}

impl Host {
    fn checkpointer(
        &mut self,
        state: &State,
        scope: Scope,
    ) -> impl FnOnce() -> Taken + Send + use<> {
        let (workspace, folder, leave_out) = (
            self.files.workspace.take(),
            self.folder().join(CHECKPOINTS),
            state.byproducts.clone(),
        );
        let opening = workspace.is_none().then(|| {
            (
                state.run.id.clone(),
                state.run.place.clone(),
                state.timeline.tree().cloned(),
            )
        });
        move || {
            let opened = opening.map(|(id, place, last)| {
                Workspace::open(&id, &folder, &place, last.as_ref(), &platform::boot_id())
            });
            match workspace
                .map(Ok)
                .or(opened)
                .expect("it is open or was opened")
            {
                Ok(mut workspace) => {
                    let tree = workspace.checkpoint(&scope, &leave_out);
                    (Some(workspace), tree)
                }
                Err(error) => (None, Err(error)),
            }
        }
    }

    pub(super) fn start_checkpoint(&mut self, state: &State, scope: Scope) {
        if self.files.job.is_none() {
            self.files.job = Some((
                scope.clone(),
                std::thread::spawn(self.checkpointer(state, scope)),
            ));
        }
    }

    /// Waits for the checkpoint in the background, and returns it with its scope.
    pub(super) fn join_checkpoint(&mut self) -> Option<(Scope, Result<TreeId>)> {
        let (scope, thread) = self.files.job.take()?;
        let (workspace, tree) = thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.files.workspace = workspace;
        Some((scope, tree))
    }

    pub(super) fn collect_checkpoint(
        &mut self,
        journal: &mut Journal,
        scope: &Scope,
    ) -> Result<TreeId> {
        if journal.state().timeline.tree().is_none() {
            journal.frontend.live(Live::Busy("preparing the workspace"));
        }
        let quick = match &self.files.job {
            Some((_, thread)) => thread.is_finished(),
            None => {
                matches!(scope, Scope::Paths(_))
                    || self.open_workspace().is_some_and(Workspace::is_small)
            }
        };
        // A reply has been paid for, and must not wait unsaved.
        if !quick {
            journal.commit()?;
        }
        let tree = match self.join_checkpoint() {
            Some((taken, tree)) if taken == *scope => tree?,
            _ => {
                let (workspace, tree) = self.checkpointer(journal.state(), scope.clone())();
                self.files.workspace = workspace;
                tree?
            }
        };
        let workspace = self.workspace()?;
        let (notes, secrets) = (
            workspace.take_notes(),
            workspace
                .ignored()
                .filter(|path| is_secret_name(path))
                .cloned()
                .collect(),
        );
        self.files.secrets = Some(secrets);
        for text in notes
            .into_iter()
            .filter(|text| !journal.state().notes.contains(text))
            .collect::<Vec<_>>()
        {
            journal.record(Event::Noted { text })?;
        }
        Ok(tree)
    }

    /// Open once a checkpoint has been collected.
    pub(super) fn workspace(&mut self) -> Result<&mut Workspace> {
        self.files
            .workspace
            .as_mut()
            .context("the workspace is not open")
    }

    pub(super) fn open_workspace(&self) -> Option<&Workspace> {
        self.files.workspace.as_ref()
    }

    /// After its files were changed behind its back.
    pub fn forget_workspace(&mut self) {
        self.files = Files::default();
    }

    /// Whether the workspace has no ignored files that the run made.
    pub fn holds_nothing_else(&self, state: &State) -> bool {
        self.open_workspace().is_some_and(|workspace| {
            workspace
                .strays()
                .iter()
                .all(|path| state.byproducts.contains(path))
        })
    }

    pub(super) fn secret_files(&mut self) -> Vec<PathBuf> {
        let root = &self.run.place.workdir;
        let find = || {
            workspace::unsaved(root, root)
                .into_iter()
                .filter(|path| is_secret_name(path))
                .collect()
        };
        self.files
            .secrets
            .get_or_insert_with(find)
            .iter()
            .map(|path| root.join(path))
            .filter(|path| path.is_file())
            .collect()
    }

    pub(super) fn git_folders(&mut self) -> GitFolders {
        let find = || {
            Origin::open(&self.run.place.origin).map(|origin| GitFolders {
                own: origin.git_folders(),
                objects: origin.object_folders(),
            })
        };
        self.files
            .git
            .get_or_insert_with(|| find().unwrap_or_default())
            .clone()
    }

    pub(super) fn publish(&mut self, journal: &mut Journal) -> Result<()> {
        let state = journal.state();
        let Some(tree) = state.timeline.tree() else {
            return Ok(());
        };
        let opened = self
            .open_workspace()
            .is_none()
            .then(|| objects_of(&self.agent, &state.run))
            .transpose()?;
        let objects = opened
            .as_ref()
            .or(self.open_workspace().map(|workspace| &workspace.objects))
            .context("no object store")?;
        let (run, base) = (&state.run, own_base(objects, state)?);
        let files = objects.stat(&base, tree)?;
        let publish = || {
            Origin::open(&run.place.origin)?.publish(
                objects,
                &run.id,
                &run.place,
                (&base, tree),
                &subject(run),
            )
        };
        let published = if run.place.branch.is_some() {
            publish()
        } else {
            Ok(Vec::new())
        };
        journal.record(Event::ChangesListed {
            files,
            not_on_branch: published.as_ref().cloned().unwrap_or_default(),
        })?;
        published.map(drop).or_else(|error| {
            journal.record(Event::Noted {
                text: format!("{error:#}."),
            })
        })
    }
}
