//! Splits one look at the files by who made each change.

use std::path::PathBuf;

use anyhow::Result;

use super::ledger::{Actor, Watch};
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
        let mut revealed = Share::default();
        let mut ours = Share::default();
        let mut theirs = Share::default();
        let mut byproducts = Vec::new();
        let mut unclear = Vec::new();
        for sighting in &scan.sightings {
            let path = &sighting.path;
            let mut old = sighting.old.clone();
            if let Some((version, times)) = &sighting.unheld
                && self.ledger.whose(path, *times) == Owner::User
            {
                old = Some(version.clone());
                revealed.files.push((path.clone(), old.clone()));
            }
            let differs = old != sighting.new;
            let share = match self.maker_of(sighting, timeliness) {
                _ if !differs && sighting.old != sighting.new => &mut revealed,
                Maker::Check if differs && old.is_none() => {
                    byproducts.push(path.clone());
                    continue;
                }
                // A formatter's edit is part of the change. In place, it may just as well be a person's.
                Maker::Check if differs && !self.run.place.in_place() => &mut ours,
                Maker::Check if !differs => &mut revealed,
                Maker::Run => &mut ours,
                Maker::Unknown if differs => {
                    unclear.push(unclear_file(trees, path, old.as_ref()));
                    &mut theirs
                }
                Maker::User | Maker::Unknown | Maker::Check => &mut theirs,
            };
            if differs {
                share.files.push((path.clone(), sighting.new.clone()));
            }
            if let Some(bits) = scan.modes.get(path) {
                share.modes.insert(path.clone(), *bits);
            }
        }
        let mut shares = vec![
            (Cause::Revealed, revealed),
            (Cause::Run, ours),
            (Cause::User, theirs),
        ];
        shares.retain(|(_, share)| !share.files.is_empty() || !share.modes.is_empty());
        let is_whole = shares.len() == 1 && byproducts.is_empty();
        let mut tree = last.clone();
        let mut layers = Vec::new();
        for (cause, share) in shares {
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
        let displaced = self.own_displacements(trees, scan.displaced, timeliness, &mut unclear);
        // A name that is not UTF-8 cannot be stored.
        unclear.retain(|file| file.path.to_str().is_some());
        byproducts.retain(|path| path.to_str().is_some());
        let mut events = self.byproduct_events(byproducts);
        events.push(Event::Checkpointed {
            tree,
            layers,
            displaced,
            unclear,
        });
        Ok(events)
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
        // The date of a deletion is its folder's, which any new neighbour moves on.
        let is_undated = sighting.new.is_none() && !is_late;
        match watch.end() {
            Some(end) if sighting.changed <= end || is_undated => Maker::Run,
            Some(_) if in_place || is_late => Maker::Unknown,
            None if in_place && is_late => Maker::Unknown,
            Some(_) | None => Maker::Run,
        }
    }

    /// Putting back a file that is gone harms nothing, so only an edit's date counts.
    fn own_displacements(
        &self,
        trees: &dyn Trees,
        found: Vec<(Displaced, Millis)>,
        timeliness: Timeliness,
        unclear: &mut Vec<Unclear>,
    ) -> Vec<Displaced> {
        let watch = self.ledger.watch.as_ref();
        let end = watch.and_then(Watch::end);
        let mut own = Vec::new();
        for (file, changed) in found {
            let is_in_time = end.map_or(timeliness == Timeliness::Prompt, |end| changed <= end);
            let is_confirmed = watch.is_some_and(|watch| watch.confirmed.contains(&file.path));
            if file.left.is_none() || is_in_time || is_confirmed {
                if file.saved.is_some() || self.ledger.displaced.contains(&file.path) {
                    own.push(file);
                }
            } else if file.saved.is_some() {
                unclear.push(unclear_file(trees, &file.path, file.saved.as_ref()));
            }
        }
        own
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

fn unclear_file(trees: &dyn Trees, path: &std::path::Path, before: Option<&Version>) -> Unclear {
    Unclear {
        path: path.to_owned(),
        copy: before.map(|version| trees.copy_path(version)),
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
