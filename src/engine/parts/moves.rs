//! The effects of an apply, a discard, a rollback or an undo, on the real checkout.

use anyhow::Result;

use super::{RunFiles, SharedContext};
use crate::domain::*;
use crate::machine::State;
use crate::workspace::{self, Durability, Objects, Origin, RealCheckout, Spares};

fn open(shared: &SharedContext) -> Result<(Origin, Objects)> {
    let origin = Origin::open(&shared.run.place.origin)?;
    let objects = Objects::open(&shared.site().store, &origin)?;
    Ok((origin, objects))
}

fn notes(texts: impl IntoIterator<Item = String>) -> Vec<Event> {
    texts
        .into_iter()
        .map(|text| Event::Noted { text })
        .collect()
}

/// Turns a wish into a planned move, or refuses it. No file changes yet.
pub fn plan(
    shared: &SharedContext,
    files: &mut RunFiles,
    state: &State,
    wish: Wish,
    overlap: Overlap,
) -> Result<Vec<Event>> {
    let origin = Origin::open(&state.run.place.origin)?;
    let store = shared.site().store;
    if wish != Wish::Undo && state.unfinished().is_none() {
        state.require_undisposed()?;
    }
    let objects = match state.timeline.tree() {
        Some(_) => Objects::open_existing(&store, &origin)?,
        None => Objects::open(&store, &origin)?,
    };
    let checkout = RealCheckout {
        objects: &objects,
        origin: &origin,
        place: &state.run.place,
        workspace: files.if_open(),
    };
    let events = state.plan(wish, overlap, &checkout)?;
    objects.sync()?;
    Ok(events)
}

pub fn move_files(
    shared: &SharedContext,
    files: &mut RunFiles,
    plan: &FileMove,
    side: Side,
) -> Result<Vec<Event>> {
    let place = &shared.run.place;
    if place.root(side) == place.workdir {
        files.close();
    }
    let (_, objects) = open(shared).map_err(Untouched)?;
    workspace::transplant(&objects, place.root(side), plan, Durability::Synced)?;
    Ok(Vec::new())
}

pub fn commit(shared: &SharedContext, files: &RunFiles, plan: &CommitPlan) -> Result<Vec<Event>> {
    let (origin, objects) = open(shared)?;
    // Should we be killed, git and its hooks go on, and so the checkout has to stay locked.
    let stdin = match &files.operation_lock {
        Some(lock) => lock.share()?.into(),
        None => std::process::Stdio::null(),
    };
    let committed = origin.commit(&objects, plan, &shared.run.subject(), stdin)?;
    let mut events = notes(committed.notes);
    if !committed.commit.altered.is_empty() {
        let names = first_paths(&committed.commit.altered, 8);
        events.extend(notes([format!(
            "These changed during the commit, such as by a git hook: {names}."
        )]));
    }
    events.push(Event::Committed {
        commit: committed.commit,
    });
    Ok(events)
}

pub fn uncommit(shared: &SharedContext, plan: &CommitPlan) -> Result<Vec<Event>> {
    let (origin, objects) = open(shared)?;
    Ok(notes(origin.uncommit(&objects, plan)?))
}

/// Removes the run's worktree and its branch. It is safe to repeat.
pub fn put_away(shared: &SharedContext, files: &mut RunFiles, state: &State) -> Result<Vec<Event>> {
    let place = &state.run.place;
    let mut said = Vec::new();
    if let Some(tree) = state.timeline.tree()
        && !place.in_place()
        && place.workdir.is_dir()
    {
        files.workspace(shared, state)?;
        if let Some(workspace) = files.close() {
            said.extend(workspace.put_away(tree, &state.ledger)?);
        }
    }
    files.close();
    Spares::remove(&shared.site().store)?;
    workspace::remove_tree(&shared.agent.dirs.trees(&state.run.id))?;
    workspace::remove_tree(&shared.agent.dirs.own_folders(&state.run.id))?;
    if let (Ok(origin), Some(branch)) = (Origin::open(&place.origin), &place.branch)
        && !origin.delete_branch(branch, state.tip.as_deref())?
    {
        said.push(format!(
            "{branch} is checked out or has commits of yours, so it was kept."
        ));
    }
    Ok(notes(said))
}
