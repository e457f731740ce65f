//! Reads a run's diff and summary, without locking the run, storing anything or moving a file.

use std::path::Path;

use anyhow::Result;

use super::Agent;
use super::agent::real_folder;
use super::parts::{finished_command, scan_order};
use crate::domain::*;
use crate::machine::{State, Timeliness};
use crate::store::{Filter, Row, Store};
use crate::workspace::{self, Objects, Origin, Workspace};

type PatchAndStats = (Vec<u8>, Vec<DiffStat>);

/// The run's place, if its repository has moved to the one around `dir`.
pub fn moved_place(run: &RunSpec, dir: &Path) -> Result<Option<Place>> {
    let mut place = run.place.clone();
    if place.origin.is_dir() {
        return Ok(None);
    }
    let origin = match Origin::open(&Origin::root_of(&real_folder(dir)?)) {
        Ok(here) if here.knows(&run.id) => here,
        _ => {
            // This gives the error that says where the repository used to be.
            Origin::open(&place.origin)?;
            return Ok(None);
        }
    };
    if place.in_place() {
        place.workdir.clone_from(&origin.root);
    }
    place.origin = origin.root;
    Ok(Some(place))
}

/// Folds an event into a copy of a state, which is never stored.
fn suppose(state: &mut State, event: Event) -> Result<()> {
    let entry = Entry {
        event,
        seq: state.seq + 1,
        at: state.updated_at,
    };
    Ok(state.apply(&entry)?)
}

fn diff_of(state: &State, objects: &Objects) -> Result<PatchAndStats> {
    match state.own_changes(objects)? {
        Some(own) => Ok((
            objects.patch(&own.base, &own.tree)?,
            objects.stat(&own.base, &own.tree)?,
        )),
        None => Ok(PatchAndStats::default()),
    }
}

impl Agent {
    /// The run's own changes: a patch, and its figures. While it is at work, they are those of its
    /// last checkpoint.
    pub(crate) fn diff(&self, state: &State) -> Result<PatchAndStats> {
        if self.is_live(&state.run.id) {
            self.diff_as_recorded(state)
        } else {
            self.diff_at_rest(state)
        }
    }

    /// Like [`Agent::diff`], for a person in `dir`, to where the repository may have moved.
    pub(crate) fn diff_from(&self, mut state: State, dir: &Path) -> Result<PatchAndStats> {
        if let Some(place) = moved_place(&state.run, dir)? {
            suppose(&mut state, Event::Relocated { place })?;
        }
        self.diff(&state)
    }

    fn diff_as_recorded(&self, state: &State) -> Result<PatchAndStats> {
        if state.timeline.tree().is_none() {
            return Ok(PatchAndStats::default());
        }
        let origin = Origin::open(&state.run.place.origin)?;
        diff_of(
            state,
            &Objects::open_to_look(&self.site_of(&state.run).store, &origin)?,
        )
    }

    /// The diff of a run that is not at work, with what has changed since its last checkpoint.
    pub(super) fn diff_at_rest(&self, state: &State) -> Result<PatchAndStats> {
        match self.look(state)? {
            Some((now, workspace)) => diff_of(&now, &workspace.objects),
            None => self.diff_as_recorded(state),
        }
    }

    /// The state as it would be if the files were scanned now. `None` if a scan can tell nothing
    /// new.
    fn look(&self, recorded: &State) -> Result<Option<(State, Workspace)>> {
        let site = self.site_of(&recorded.run);
        let is_settled = recorded.run.place.in_place() && recorded.checkpoint_due().is_none();
        let is_closed = recorded.disposal.is_some() || recorded.unfinished().is_some();
        if is_settled || is_closed || recorded.timeline.tree().is_none() || !site.is_ready() {
            return Ok(None);
        }
        let mut state = recorded.clone();
        if state.phase.is_working() {
            suppose(&mut state, Event::Recovered)?;
        }
        match state.in_flight() {
            Some((call, intent @ Intent::Shell { job, .. })) => {
                let Some(at) = finished_command(self, &state.run, *job) else {
                    return Ok(None);
                };
                let evidence = Evidence::Finished(ToolResult::default().with(Memo::EndedAt(at)));
                let event = state.recover(&call.id, intent, evidence);
                suppose(&mut state, event)?;
            }
            Some((_, Intent::Write { .. } | Intent::Child { .. } | Intent::External)) => {
                return Ok(None);
            }
            Some((_, Intent::Read | Intent::Checks)) | None => {}
        }
        let mut workspace = Workspace::open_to_look(&site, state.timeline.tree())?;
        let saved = state
            .watch_name()
            .and_then(|watch| workspace::saved_scan(&site.store, &watch));
        let (scan, timeliness) = match saved {
            Some(scan) => (scan, Timeliness::Prompt),
            None => (
                workspace.scan(&scan_order(&state, Scope::Everything))?,
                state.timeliness(),
            ),
        };
        for event in state.attribute(&workspace.objects, scan, timeliness)? {
            suppose(&mut state, event)?;
        }
        Ok(Some((state, workspace)))
    }

    /// A run whose process died shows as interrupted, and so does a finished one whose worktree has
    /// been edited since.
    pub(crate) fn summary(&self, store: &Store, id: &RunId) -> Result<Summary> {
        // In this order, so that a run that ends meanwhile is not taken for dead.
        let was_live = self.is_live(id);
        let state = self.view(store, id)?;
        let mut summary = state.summary();
        if was_live || self.is_live(id) {
            return Ok(summary);
        }
        if summary.status.is_working() {
            summary.status = Phase::Interrupted;
            summary.reason = Some(Reason::Crashed);
        } else if summary.status == Phase::Finished
            && let Ok(Some((now, _))) = self.look(&state)
            && now.phase != Phase::Finished
        {
            summary = now.summary();
            summary.message = Some("its worktree has been edited since the checks passed".into());
        }
        Ok(summary)
    }

    /// The index, brought up to date for the runs at work.
    pub(crate) fn list(&self, store: &Store, filter: &Filter) -> Result<Vec<Row>> {
        let mut rows = store.list(filter)?;
        for row in rows.iter_mut().filter(|row| row.status.is_working()) {
            let summary = self.summary(store, &row.id)?;
            row.status = summary.status;
            row.json = serde_json::to_string(&summary)?;
        }
        Ok(rows)
    }
}
