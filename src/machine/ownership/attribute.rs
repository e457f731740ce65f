//! A *scan* has found the paths that differ from the last *checkpoint* (a saved git tree), one
//! *sighting* for each. This file gives each sighting a `Cause`, such as the run or the user, and
//! groups them into one *layer* for each cause, so that the run's changes can later be delivered or
//! taken back alone. *Unheld* files are those that checkpoints leave out, such as ignored ones.
//! `mod.rs` defines the other words.

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::Result;

use super::attribution::Attribution;
use super::likeness::{is_pruned, is_reformatted};
use super::maker::Maker;
use super::{NOTED_PATHS_MAX, OwnChanges, Timeliness};
use crate::domain::*;
use crate::machine::State;

impl State {
    /// The events that record a scan.
    pub(crate) fn attribute(
        &self,
        trees: &dyn Trees,
        scan: Scan,
        timeliness: Timeliness,
    ) -> Result<Vec<Event>> {
        let Some(last) = self.timeline.tree() else {
            // The first scan is the starting tree, all of which is the user's.
            let start = Layer {
                tree: scan.tree.clone(),
                cause: Cause::User,
                modes: scan.modes,
            };
            return Ok(vec![Event::Checkpointed {
                tree: scan.tree,
                layers: vec![start],
                displaced: Vec::new(),
                unclear: Vec::new(),
            }]);
        };
        let mut found = Attribution::default();
        // A forked run, and one stored in the first journal format, have no file permissions on
        // record yet. Those that this scan finds are then revealed, and no one's change.
        let knows_modes = self.timeline.modes().usual().is_some();
        // Working out the run's own changes is costly, and seldom needed.
        let own = OnceCell::new();
        for sighting in &scan.sightings {
            let cause = self.sort(trees, sighting, timeliness, &own, &mut found)?;
            if let Some(cause) = cause
                && let Some(bits) = scan.modes.get(&sighting.path)
            {
                let cause = if knows_modes { cause } else { Cause::Revealed };
                found.add_mode(cause, &sighting.path, *bits);
            }
        }
        self.sort_displacements(trees, scan.displaced, timeliness, &mut found);
        let layers = found.take_layers(trees, last, &scan.tree)?;
        let tree = match layers.last() {
            Some(layer) => layer.tree.clone(),
            None => last.clone(),
        };
        found.drop_unstorable_paths();
        let mut events = self.byproduct_events(found.byproducts);
        if !found.copies.is_empty() {
            events.push(Event::CopiesFound {
                files: found.copies,
            });
        }
        for text in found.notes {
            if !self.notes.contains(&text) {
                events.push(Event::Noted { text });
            }
        }
        events.push(Event::Checkpointed {
            tree,
            layers,
            displaced: found.displaced,
            unclear: found.unclear,
        });
        Ok(events)
    }

    /// Adds a change to `found` under its cause, and returns the cause. `None` for a byproduct, a
    /// new file that a check left behind.
    fn sort(
        &self,
        trees: &dyn Trees,
        sighting: &Sighting,
        timeliness: Timeliness,
        own: &OnceCell<Option<OwnChanges>>,
        found: &mut Attribution,
    ) -> Result<Option<Cause>> {
        let path = &sighting.path;
        // A folder of the user's that existed outside the checkpoints has only come into view.
        if let Some(times) = sighting.unheld_folder
            && sighting.old.is_none()
            && self.ledger.whose(path, times) == Owner::User
        {
            return Ok(Some(Cause::Revealed));
        }
        // A file of the user's that has come into view is first revealed as it was, so that it
        // never counts as the run's creation.
        let mut old = sighting.old.clone();
        if let Some((version, times)) = &sighting.unheld
            && self.ledger.whose(path, *times) == Owner::User
        {
            old = Some(version.clone());
            found.add_file(Cause::Revealed, path, old.clone());
        }
        let maker = self.maker_of(sighting, timeliness);
        // An edit whose result happens to equal an ignored file, such as a stale build, is no copy.
        let is_edit = sighting.old.is_some() && self.ledger.has_written(path);
        if let Some(new) = &sighting.new
            && sighting.is_copy
            && maker == Maker::Run
            && !is_edit
        {
            found.copies.push((path.clone(), new.clone()));
        }
        // The content is as it was: the file has only come into view, or only its mode differs.
        if old == sighting.new {
            return Ok(Some(match maker {
                _ if sighting.old != sighting.new => Cause::Revealed,
                Maker::Check => Cause::Revealed,
                Maker::Run => Cause::Run,
                Maker::User | Maker::Unknown => Cause::User,
            }));
        }
        let cause = match maker {
            Maker::Check if old.is_none() => {
                found.byproducts.push(path.clone());
                return Ok(None);
            }
            // A formatter's edit is part of the run's change. In place, any other edit during a
            // check may as well be a person's.
            Maker::Check if !self.run.place.in_place() => Cause::Run,
            Maker::Check if self.tidies_own_change(trees, sighting, own)? => Cause::Run,
            Maker::Check => Cause::DuringCheck,
            Maker::Run => Cause::Run,
            Maker::User => Cause::User,
            Maker::Unknown => Cause::Unclear,
        };
        if matches!(cause, Cause::Unclear | Cause::DuringCheck) {
            found.add_unclear(trees, path, old.as_ref());
        }
        found.add_file(cause, path, sighting.new.clone());
        Ok(Some(cause))
    }

    /// Whether the sighted edit only formats a file that the run has changed, or drops lines that
    /// the run added.
    fn tidies_own_change(
        &self,
        trees: &dyn Trees,
        sighting: &Sighting,
        own: &OnceCell<Option<OwnChanges>>,
    ) -> Result<bool> {
        if own.get().is_none() {
            _ = own.set(self.own_changes(trees)?);
        }
        let Some(Some(own)) = own.get() else {
            return Ok(false);
        };
        let (Some(old), Some(new)) = (&sighting.old, &sighting.new) else {
            return Ok(false);
        };
        let base = trees.version(&own.base, &sighting.path)?;
        // The run has not changed this file.
        if base == sighting.old {
            return Ok(false);
        }
        let base = match &base {
            Some(version) => trees.content(version)?,
            None => Vec::new(),
        };
        let old = trees.content(old)?;
        let new = trees.content(new)?;
        Ok(is_reformatted(&old, &new) || is_pruned(&base, &old, &new))
    }

    fn byproduct_events(&self, paths: Vec<PathBuf>) -> Vec<Event> {
        let mut events = Vec::new();
        if paths.is_empty() {
            return events;
        }
        if let Some(watch) = &self.ledger.watch
            && watch.end().is_none()
        {
            let text = format!(
                "These appeared after a check that was cut short, and are left out as its \
                 output: {}.",
                first_paths(&paths, NOTED_PATHS_MAX)
            );
            events.push(Event::Noted { text });
        }
        events.push(Event::ByproductsFound { paths });
        events
    }
}
