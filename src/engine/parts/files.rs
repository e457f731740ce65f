//! The workspace, its checkpoints, and the lock on the user's checkout.

use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Shared;
use crate::domain::*;
use crate::engine::{Frontend, Live};
use crate::machine::{Look, State, Timeliness};
use crate::policy::is_secret_name;
use crate::workspace::{self, CheckoutLock, Objects, Origin, Published, ScanOrder, Workspace};

const LOCK_RETRY: Duration = Duration::from_millis(5);
/// A shorter wait is not worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(1);
const WAITING: &str = "waiting for another run or operation that is changing this checkout";

#[derive(Default)]
pub struct Files {
    workspace: Option<Workspace>,
    /// While the model thinks, the workspace is with this thread.
    job: Option<JoinHandle<(Option<Workspace>, EarlyScan)>>,
    early: Option<EarlyScan>,
    /// From the look before a change in place to the look after it.
    change_lock: Option<CheckoutLock>,
    pub(super) operation_lock: Option<CheckoutLock>,
    /// Tells other runs in place that this one has jobs at work.
    jobs_sign: Option<CheckoutLock>,
}

/// A scan that was taken before the machine asked for it.
struct EarlyScan {
    watch: Option<String>,
    scan: Result<Scan>,
}

pub fn scan_order(state: &State, scope: Scope) -> ScanOrder {
    ScanOrder {
        scope,
        since: state.timeline.tree().cloned(),
        modes: state.timeline.modes(),
        leave_out: state.ledger.byproducts.clone(),
        watch: state.watch_name(),
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        if let Some(thread) = self.job.take() {
            _ = thread.join();
        }
    }
}

impl Files {
    /// Waits for the scan in the background.
    fn settle(&mut self) {
        if let Some(thread) = self.job.take() {
            let (workspace, early) = thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            self.workspace = workspace;
            self.early = Some(early);
        }
    }

    pub fn workspace(&mut self, shared: &Shared, state: &State) -> Result<&mut Workspace> {
        self.settle();
        let workspace = match self.workspace.take() {
            Some(workspace) => workspace,
            None => Workspace::open(
                &shared.site(),
                state.timeline.tree(),
                &state.timeline.modes(),
            )?,
        };
        Ok(self.workspace.insert(workspace))
    }

    pub(super) fn if_open(&mut self) -> Option<&Workspace> {
        self.settle();
        self.workspace.as_ref()
    }

    /// Such as after its files were changed behind its back.
    pub(super) fn close(&mut self) -> Option<Workspace> {
        self.settle();
        self.early = None;
        self.workspace.take()
    }

    /// Starts the look that is owed, while the run waits for something else.
    pub(super) fn look_meanwhile(&mut self, shared: &Shared, state: &State) {
        self.show_jobs(shared, state);
        let lock = self.change_lock.take();
        let Some(look) = state.checkpoint_due() else {
            return;
        };
        if self.job.is_some() || self.early.is_some() || state.timeliness() == Timeliness::Late {
            return;
        }
        let order = scan_order(state, look.scope());
        let site = shared.site();
        let workspace = self.workspace.take();
        self.job = Some(std::thread::spawn(move || {
            let _lock = lock;
            let watch = order.watch.clone();
            match workspace.map_or_else(
                || Workspace::open(&site, order.since.as_ref(), &order.modes),
                Ok,
            ) {
                Ok(mut workspace) => {
                    let scan = workspace.scan_and_save(&order);
                    (Some(workspace), EarlyScan { watch, scan })
                }
                Err(error) => (
                    None,
                    EarlyScan {
                        watch,
                        scan: Err(error),
                    },
                ),
            }
        }));
    }

    /// The files as the run's latest change left them, recorded or not.
    pub(super) fn latest_tree(&mut self, shared: &Shared, state: &State) -> Option<TreeId> {
        self.look_meanwhile(shared, state);
        self.settle();
        match &self.early {
            Some(EarlyScan { scan: Ok(scan), .. }) => Some(scan.tree.clone()),
            _ => state.timeline.tree().cloned(),
        }
    }

    pub(super) fn checkpoint(
        &mut self,
        shared: &Shared,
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
        let guards = in_place && matches!(look, Look::BeforeChange(_));
        if guards && self.change_lock.is_none() {
            self.change_lock = Some(lock_checkout(shared, progress, &mut events)?);
        }
        self.show_jobs(shared, state);
        let scanned = self.scan(shared, state, look);
        if !guards {
            self.release_change();
        }
        let (scan, timeliness) = scanned?;
        let workspace = self.workspace(shared, state)?;
        let recorded = record(workspace, state, scan, timeliness)?;
        if guards {
            workspace.guard(&look.scope(), &state.ledger)?;
        }
        let mut notes = workspace.take_notes();
        notes.retain(|text| !state.notes.contains(text));
        events.extend(notes.into_iter().map(|text| Event::Noted { text }));
        events.extend(recorded);
        let folder = shared.agent.dirs.project(&state.run.place.origin);
        if guards && CheckoutLock::shows_other_jobs(&folder, shared.site().name()) {
            events.push(Event::CheckoutShared);
        }
        Ok(events)
    }

    fn show_jobs(&mut self, shared: &Shared, state: &State) {
        let place = &state.run.place;
        if state.jobs.is_empty() {
            self.jobs_sign.take_if(|_| !state.is_child());
        } else if place.in_place() && self.jobs_sign.is_none() {
            let folder = shared.agent.dirs.project(&place.origin);
            self.jobs_sign = CheckoutLock::for_jobs(&folder, shared.site().name()).ok();
        }
    }

    fn scan(&mut self, shared: &Shared, state: &State, look: &Look) -> Result<(Scan, Timeliness)> {
        let order = scan_order(state, look.scope());
        if let Some(early) = self.early.take()
            && early.watch == order.watch
            && state.checkpoint_due().is_some()
        {
            return Ok((early.scan?, Timeliness::Prompt));
        }
        let timeliness = state.timeliness();
        if timeliness == Timeliness::Late
            && let Some(watch) = &order.watch
            && let Some(scan) = workspace::saved_scan(&shared.site().store, watch)
        {
            self.workspace = None;
            let mut modes = (*order.modes).clone();
            modes.change(&scan.modes);
            self.workspace = Some(Workspace::open(&shared.site(), Some(&scan.tree), &modes)?);
            return Ok((scan, Timeliness::Prompt));
        }
        Ok((self.workspace(shared, state)?.scan(&order)?, timeliness))
    }

    /// The secret files that no checkpoint holds, if the workspace has been scanned.
    pub(super) fn secret_files(&self) -> Option<Vec<PathBuf>> {
        let workspace = self
            .workspace
            .as_ref()
            .filter(|workspace| workspace.is_scanned())?;
        Some(
            workspace
                .unheld()
                .filter(|path| is_secret_name(path))
                .cloned()
                .collect(),
        )
    }

    pub(super) fn release_change(&mut self) {
        self.change_lock = None;
    }

    pub(super) fn lock_for_operation(
        &mut self,
        shared: &Shared,
        progress: &mut dyn Frontend,
    ) -> Result<Vec<Event>> {
        self.settle();
        self.release_change();
        let mut events = Vec::new();
        self.operation_lock = Some(lock_checkout(shared, progress, &mut events)?);
        Ok(events)
    }

    pub(super) fn release_operation(&mut self) {
        self.operation_lock = None;
    }

    /// Lists the run's changes, and puts them on its branch.
    pub(super) fn hand_over(&mut self, shared: &Shared, state: &State) -> Result<Vec<Event>> {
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
                let copies: std::collections::HashSet<_> =
                    unclear.iter().flat_map(|file| &file.copy).collect();
                for Sighting { old, unheld, .. } in &sightings {
                    let before = old.as_ref().or(unheld.as_ref().map(|(version, _)| version));
                    if let Some(version) = before
                        .filter(|version| copies.contains(&workspace.objects.copy_path(version)))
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

/// No budget counts the wait.
fn lock_checkout(
    shared: &Shared,
    progress: &mut dyn Frontend,
    events: &mut Vec<Event>,
) -> Result<CheckoutLock> {
    let folder = shared.agent.dirs.project(&shared.run.place.origin);
    let started = Instant::now();
    let mut has_said_so = false;
    loop {
        if let Some(lock) = CheckoutLock::try_take(&folder)? {
            events.extend(has_said_so.then_some(Event::Waited));
            return Ok(lock);
        }
        if !has_said_so && started.elapsed() > QUIET_WAIT {
            progress.live(Live::Blocked(WAITING));
            has_said_so = true;
        }
        shared.interrupt.sleep(LOCK_RETRY)?;
    }
}
