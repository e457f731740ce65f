//! Records a run's changes: as checkpoints while it works, and on its branch when it rests.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::locks::lock_checkout;
use super::{RunFiles, SharedContext};
use crate::domain::*;
use crate::engine::{Frontend, Live};
use crate::machine::{Look, State, Timeliness};
use crate::workspace::{CheckoutLock, Objects, Origin, Published, Workspace};

impl RunFiles {
    /// Scans the files, and returns the events that record what has changed.
    pub(super) fn checkpoint(
        &mut self,
        shared: &SharedContext,
        state: &State,
        look: &Look,
        progress: &mut dyn Frontend,
    ) -> Result<Vec<Event>> {
        let in_place = state.run.place.in_place();
        if state.timeline.tree().is_none() {
            progress.live(Live::Busy("preparing the workspace"));
        } else if in_place && self.if_open().is_none() && !shared.site().store.exists() {
            return Ok(vec![Event::CheckpointsDropped]);
        }
        self.settle();
        let mut events = Vec::new();
        let precedes_change = in_place && matches!(look, Look::BeforeChange(_));
        if precedes_change && self.change_lock.is_none() {
            self.change_lock = Some(lock_checkout(shared, progress, &mut events)?);
        }
        self.show_jobs(shared, state);
        let scanned = self.scan(shared, state, look);
        if !precedes_change {
            self.release_change();
        }
        let (scan, timeliness) = scanned?;
        let workspace = self.workspace(shared, state)?;
        let recorded = record(workspace, state, scan, timeliness)?;
        if precedes_change {
            workspace.guard(&look.scope(), &state.ledger)?;
        }
        let mut notes = workspace.take_notes();
        notes.retain(|text| !state.notes.contains(text));
        events.extend(notes.into_iter().map(|text| Event::Noted { text }));
        events.extend(recorded);
        let folder = shared.agent.dirs.project(&state.run.place.origin);
        if precedes_change && CheckoutLock::shows_other_jobs(&folder, shared.site().name()) {
            events.push(Event::CheckoutShared);
        }
        Ok(events)
    }

    /// Lists the run's changes, and puts them on its branch.
    pub(super) fn hand_over(
        &mut self,
        shared: &SharedContext,
        state: &State,
    ) -> Result<Vec<Event>> {
        self.release_change();
        if state.is_child() || state.timeline.tree().is_none() {
            return Ok(Vec::new());
        }
        let origin = Origin::open(&state.run.place.origin)?;
        let opened;
        let objects = match self.if_open() {
            Some(workspace) => &workspace.objects,
            None => {
                opened = Objects::open_existing(&shared.site().store, &origin)?;
                &opened
            }
        };
        let Some(mut own) = state.own_changes(objects)? else {
            return Ok(Vec::new());
        };
        own.mixed = state.withheld(objects, &own)?;
        let mut events = Vec::new();
        let published = origin.publish(objects, &state.run, &own, state.tip.as_deref());
        let published = published.unwrap_or_else(|error| {
            events.push(Event::Noted {
                text: format!("{error:#}."),
            });
            Published::default()
        });
        events.push(Event::ChangesListed {
            files: objects.stat(&own.base, &own.tree)?,
            not_on_branch: published.left_out,
            tip: published.tip,
        });
        Ok(events)
    }
}

/// The events for a scan, once all that they name is safely stored.
fn record(
    workspace: &mut Workspace,
    state: &State,
    scan: Scan,
    timeliness: Timeliness,
) -> Result<Vec<Event>> {
    let sightings = scan.sightings.clone();
    let events = state.attribute(&workspace.objects, scan, timeliness)?;
    workspace.objects.sync()?;
    let mut byproducts = state.ledger.byproducts.clone();
    for event in &events {
        match event {
            Event::ByproductsFound { paths } => byproducts.extend_from_slice(paths),
            Event::Checkpointed { unclear, .. } if !unclear.is_empty() => {
                let copies: HashSet<&PathBuf> =
                    unclear.iter().flat_map(|file| &file.copy).collect();
                for sighting in &sightings {
                    if let Some(version) = version_before(sighting)
                        && copies.contains(&workspace.objects.copy_path(version))
                    {
                        workspace.objects.keep_version(version)?;
                    }
                }
            }
            _ => {}
        }
    }
    if state.is_setting_up() {
        workspace.adopt_ignored(&byproducts)?;
    }
    Ok(events)
}

/// What the file held before the change, whether or not a checkpoint has it.
fn version_before(sighting: &Sighting) -> Option<&Version> {
    match (&sighting.old, &sighting.unheld) {
        (Some(version), _) | (None, Some((version, _))) => Some(version),
        (None, None) => None,
    }
}
