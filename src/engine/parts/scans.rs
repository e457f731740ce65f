//! Opens a run's workspace and scans it for changes, ahead of time where that is possible.

use anyhow::Result;

use super::SharedContext;
use super::files::{EarlyScan, RunFiles};
use crate::domain::*;
use crate::machine::{Look, State, Timeliness};
use crate::workspace::{self, ScanOrder, Site, Workspace};

/// What to scan for the run's next checkpoint.
pub fn scan_order(state: &State, scope: Scope) -> ScanOrder {
    ScanOrder {
        scope,
        since: state.timeline.tree().cloned(),
        modes: state.timeline.modes(),
        leave_out: state.ledger.byproducts.clone(),
        watch: state.watch_name(),
    }
}

impl RunFiles {
    /// The run's workspace, which is opened, and if need be created, on first use.
    pub fn workspace(&mut self, shared: &SharedContext, state: &State) -> Result<&mut Workspace> {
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

    /// Starts the scan for the checkpoint that is due, while the run waits for something else.
    pub(super) fn look_meanwhile(&mut self, shared: &SharedContext, state: &State) {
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
            // No other run may change the checkout until the scan is over.
            let _lock = lock;
            scan_early(workspace, &site, &order)
        }));
    }

    /// The files as the run's latest change left them, recorded or not.
    pub(super) fn latest_tree(&mut self, shared: &SharedContext, state: &State) -> Option<TreeId> {
        self.look_meanwhile(shared, state);
        self.settle();
        match &self.early {
            Some(EarlyScan { scan: Ok(scan), .. }) => Some(scan.tree.clone()),
            _ => state.timeline.tree().cloned(),
        }
    }

    /// Uses a scan that a thread or the keeper has taken already, or else scans now.
    pub(super) fn scan(
        &mut self,
        shared: &SharedContext,
        state: &State,
        look: &Look,
    ) -> Result<(Scan, Timeliness)> {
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
}

/// The work of the scanning thread. It hands the workspace back, unless that could not be opened.
fn scan_early(
    workspace: Option<Workspace>,
    site: &Site,
    order: &ScanOrder,
) -> (Option<Workspace>, EarlyScan) {
    let opened = match workspace {
        Some(workspace) => Ok(workspace),
        None => Workspace::open(site, order.since.as_ref(), &order.modes),
    };
    let (workspace, scan) = match opened {
        Ok(mut workspace) => {
            let scan = workspace.scan_and_save(order);
            (Some(workspace), scan)
        }
        Err(error) => (None, Err(error)),
    };
    let watch = order.watch.clone();
    (workspace, EarlyScan { watch, scan })
}
