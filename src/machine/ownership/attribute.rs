//! Splits one look at the files by who made each change.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::OwnChanges;
use super::ledger::{Actor, Watch};
use super::likeness::{is_pruned, is_reformatted};
use crate::domain::*;
use crate::machine::State;

/// Whether a scan followed straight on the effects that it is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timeliness {
    Prompt,
    Late,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Maker {
    Run,
    User,
    Check,
    /// Either the run or the user. It counts as the user's, and a copy is kept.
    Unknown,
}

/// The changes of one cause.
#[derive(Default)]
struct Share {
    files: Vec<(PathBuf, Option<Version>)>,
    modes: ModeChanges,
}

/// What a look adds up to.
#[derive(Default)]
struct Findings {
    shares: BTreeMap<Cause, Share>,
    byproducts: Vec<PathBuf>,
    copies: Vec<(PathBuf, Version)>,
    displaced: Vec<Displaced>,
    unclear: Vec<Unclear>,
    notes: Vec<String>,
}

impl Findings {
    fn share(&mut self, cause: Cause) -> &mut Share {
        self.shares.entry(cause).or_default()
    }

    fn add_unclear(&mut self, trees: &dyn Trees, path: &Path, before: Option<&Version>) {
        self.unclear.push(Unclear {
            path: path.to_owned(),
            copy: before.map(|version| trees.copy_path(version)),
        });
    }
}

impl State {
    /// The events that record a scan.
    pub fn attribute(
        &self,
        trees: &dyn Trees,
        scan: Scan,
        timeliness: Timeliness,
    ) -> Result<Vec<Event>> {
        let Some(last) = self.timeline.tree() else {
            let start = Layer {
                tree: scan.tree.clone(),
                cause: Cause::User,
                modes: scan.modes,
            };
            return Ok(vec![checkpointed(scan.tree, vec![start])]);
        };
        let mut found = Findings::default();
        // A fork, and a run of format 1, learn only now which modes there are.
        let knows_modes = self.timeline.modes().usual().is_some();
        let own = OnceCell::new();
        for sighting in &scan.sightings {
            let cause = self.sort(trees, sighting, timeliness, &own, &mut found)?;
            if let (Some(cause), Some(bits)) = (cause, scan.modes.get(&sighting.path)) {
                let cause = if knows_modes { cause } else { Cause::Revealed };
                found
                    .share(cause)
                    .modes
                    .insert(sighting.path.clone(), *bits);
            }
        }
        self.sort_displacements(trees, scan.displaced, timeliness, &mut found);
        let is_whole = found.shares.len() == 1 && found.byproducts.is_empty();
        let mut tree = last.clone();
        let mut layers = Vec::new();
        for (cause, share) in found.shares {
            tree = if is_whole {
                scan.tree.clone()
            } else {
                trees.update(&tree, &share.files)?
            };
            layers.push(Layer {
                tree: tree.clone(),
                cause,
                modes: share.modes,
            });
        }
        // A name that is not UTF-8 cannot be stored.
        found.unclear.retain(|file| file.path.to_str().is_some());
        found.byproducts.retain(|path| path.to_str().is_some());
        found.copies.retain(|(path, _)| path.to_str().is_some());
        let mut events = self.byproduct_events(found.byproducts);
        if !found.copies.is_empty() {
            events.push(Event::CopiesFound {
                files: found.copies,
            });
        }
        found.notes.retain(|text| !self.notes.contains(text));
        events.extend(found.notes.into_iter().map(|text| Event::Noted { text }));
        events.push(Event::Checkpointed {
            tree,
            layers,
            displaced: found.displaced,
            unclear: found.unclear,
        });
        Ok(events)
    }

    /// Adds a change to the share of its cause, which it returns. A check's output has none.
    fn sort(
        &self,
        trees: &dyn Trees,
        sighting: &Sighting,
        timeliness: Timeliness,
        own: &OnceCell<Option<OwnChanges>>,
        found: &mut Findings,
    ) -> Result<Option<Cause>> {
        let path = &sighting.path;
        if let Some(times) = sighting.unheld_folder
            && sighting.old.is_none()
            && self.ledger.whose(path, times) == Owner::User
        {
            return Ok(Some(Cause::Revealed));
        }
        let mut old = sighting.old.clone();
        if let Some((version, times)) = &sighting.unheld
            && self.ledger.whose(path, *times) == Owner::User
        {
            old = Some(version.clone());
            found
                .share(Cause::Revealed)
                .files
                .push((path.clone(), old.clone()));
        }
        let maker = self.maker_of(sighting, timeliness);
        // An edit can happen to match a stale build.
        let is_edit = sighting.old.is_some() && self.ledger.has_written(path);
        if let Some(new) = &sighting.new
            && sighting.is_copy
            && maker == Maker::Run
            && !is_edit
        {
            found.copies.push((path.clone(), new.clone()));
        }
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
            // A formatter's edit is part of the change. In place, others may as well be a person's.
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
        found
            .share(cause)
            .files
            .push((path.clone(), sighting.new.clone()));
        Ok(Some(cause))
    }

    /// Whether this only formats a file that the run has changed, or drops lines that it added.
    fn tidies_own_change(
        &self,
        trees: &dyn Trees,
        sighting: &Sighting,
        own: &OnceCell<Option<OwnChanges>>,
    ) -> Result<bool> {
        if own.get().is_none() {
            _ = own.set(self.own_changes(trees)?);
        }
        let (Some(Some(own)), Some(old), Some(new)) = (own.get(), &sighting.old, &sighting.new)
        else {
            return Ok(false);
        };
        let base = trees.version(&own.base, &sighting.path)?;
        if base == sighting.old {
            return Ok(false);
        }
        let base = base
            .map(|base| trees.content(&base))
            .transpose()?
            .unwrap_or_default();
        let old = trees.content(old)?;
        let new = trees.content(new)?;
        Ok(is_reformatted(&old, &new) || is_pruned(&base, &old, &new))
    }

    fn maker_of(&self, sighting: &Sighting, timeliness: Timeliness) -> Maker {
        let in_place = self.run.place.in_place();
        let is_late = timeliness == Timeliness::Late;
        let covers = |watch: &&Watch| watch.scope.covers(&sighting.path);
        let Some(watch) = self.ledger.watch.as_ref().filter(covers) else {
            return match (in_place, self.jobs.is_empty()) {
                (true, true) => Maker::User,
                (true, false) => Maker::Unknown,
                // In a worktree at work, only the run's own jobs change files.
                (false, _) if self.away => Maker::User,
                (false, _) => Maker::Run,
            };
        };
        if watch.actor != Actor::Run {
            // A check dies with its agent, so what is found after a crash may be days younger.
            let is_edit = sighting.old.is_some();
            return if is_late && (in_place || is_edit) {
                Maker::User
            } else {
                Maker::Check
            };
        }
        if watch
            .confirmed
            .iter()
            .any(|path| path.starts_with(&sighting.path))
        {
            return Maker::Run;
        }
        if self.ledger.is_shared && !self.ledger.has_written(&sighting.path) {
            return Maker::Unknown;
        }
        // The date of a deletion is its folder's, which any new neighbour moves on.
        let is_undated = sighting.new.is_none() && !is_late;
        match watch.end() {
            Some(end) if sighting.changed <= end || is_undated => Maker::Run,
            Some(_) if in_place || is_late => Maker::Unknown,
            None if in_place && is_late && !watch.has_outlasted(sighting.changed) => Maker::Unknown,
            Some(_) | None => Maker::Run,
        }
    }

    /// Putting back a file that is gone harms nothing, so only an edit's date counts.
    fn sort_displacements(
        &self,
        trees: &dyn Trees,
        displacements: Vec<Displacement>,
        timeliness: Timeliness,
        found: &mut Findings,
    ) {
        let Some(watch) = &self.ledger.watch else {
            return;
        };
        let is_alone = watch.actor == Actor::Run && !self.ledger.is_shared;
        let written: HashSet<PathBuf> = match found.shares.get(&Cause::Run) {
            Some(share) => share.files.iter().map(|(path, _)| path.clone()).collect(),
            None => HashSet::new(),
        };
        let mut saved = Vec::new();
        let mut unsaved = Vec::new();
        for Displacement {
            file,
            changed,
            owner,
        } in displacements
        {
            let is_in_time = match watch.end() {
                Some(end) => changed <= end,
                None => timeliness == Timeliness::Prompt || watch.has_outlasted(changed),
            };
            let is_ours = file.left.is_none()
                || (is_alone || self.ledger.has_written(&file.path)) && is_in_time
                || watch.confirmed.contains(&file.path);
            let is_folder = file.saved.as_ref().and_then(Version::folder_bits).is_some();
            match &file.saved {
                None if self.ledger.displaced.contains(&file.path) => {
                    if is_ours {
                        found.displaced.push(file);
                    } else {
                        found.add_unclear(trees, &file.path, self.timeline.last_saved(&file.path));
                    }
                }
                None if owner == Owner::User => unsaved.push(file.path),
                None => {}
                // The checkpoints hold it from now on.
                Some(version) if written.contains(&file.path) => found.notes.push(format!(
                    "The run has overwritten {}, which appeared while a check ran. It is kept in {}.",
                    file.path.display(),
                    trees.copy_path(version).display()
                )),
                Some(_) if is_ours => {
                    if owner == Owner::User && !is_folder {
                        saved.push(file.path.clone());
                    }
                    found.displaced.push(file);
                }
                Some(_) if is_folder || owner != Owner::User && watch.actor != Actor::Run => {}
                Some(version) => found.add_unclear(trees, &file.path, Some(version)),
            }
        }
        if !saved.is_empty() {
            found.notes.push(format!(
                "The run has changed or removed these, which no diff shows. `discard` and \
                 `rollback` put them back: {}.",
                first_paths(&saved, 8)
            ));
        }
        if !unsaved.is_empty() {
            found.notes.push(format!(
                "These changed during the run, and we have no copy of what they held: {}.",
                first_paths(&unsaved, 8)
            ));
        }
    }

    fn byproduct_events(&self, paths: Vec<PathBuf>) -> Vec<Event> {
        let mut events = Vec::new();
        if paths.is_empty() {
            return events;
        }
        if self
            .ledger
            .watch
            .as_ref()
            .is_some_and(|watch| watch.end().is_none())
        {
            let text = format!(
                "These appeared after a check that was cut short, and are left out as its output: {}.",
                first_paths(&paths, 8)
            );
            events.push(Event::Noted { text });
        }
        events.push(Event::ByproductsFound { paths });
        events
    }
}

fn checkpointed(tree: TreeId, layers: Vec<Layer>) -> Event {
    Event::Checkpointed {
        tree,
        layers,
        displaced: Vec::new(),
        unclear: Vec::new(),
    }
}
