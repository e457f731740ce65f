//! Runs the gate on the user's checkout, without a run or a journal.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::parts::{self, Attendance, Checks, Judge, SharedContext};
use super::standalone::StandaloneRunner;
use super::{Agent, Frontend, Task};
use crate::domain::*;
use crate::exec::Interrupt;
use crate::machine::{self, Depth, GateStep, Ledger, Terms, Trials};
use crate::workspace::{Origin, ScanOrder, Workspace};

impl Agent {
    /// Runs the checks on the checkout, and lets later runs finish although the tests that fail
    /// now still do. Returns those tests.
    pub(crate) fn accept_failures(
        &self,
        dir: &Path,
        interrupt: &Interrupt,
        frontend: &mut dyn Frontend,
    ) -> Result<Vec<String>> {
        let summary = self.verify_checkout(&Task::new("verify", dir), interrupt, frontend)?;
        parts::remember_failures(&self.store()?, &summary.dir, &summary.checks)
    }

    /// Runs the gate on the checkout, with its uncommitted work as the change.
    pub(crate) fn verify_checkout(
        &self,
        task: &Task,
        interrupt: &Interrupt,
        frontend: &mut dyn Frontend,
    ) -> Result<Summary> {
        let mut runner = self.standalone_runner(task, None, interrupt)?;
        let started = self.now();
        let mut site = runner.shared.site();
        // Nothing outlives this call, so no ref has to keep the commit.
        site.run = None;
        let mut gate = CheckoutGate {
            workspace: Workspace::open(&site, None, &Modes::default())?,
            checks: Checks::default(),
            byproducts: Vec::new(),
            seq: 0,
            frontend,
        };
        let tree = gate.look(None)?;
        let base = Origin::open(&site.place.origin)?
            .without_uncommitted(&gate.workspace.objects, &tree)?;
        let report = gate.run_gate(&mut runner, &base, tree)?;
        let diff = gate.workspace.objects.stat(&base, &report.tree)?;
        let run = &runner.shared.run;
        // Here a clean checkout is as good a subject as a changed one.
        let as_if_changed = Report {
            changed: true,
            ..report.clone()
        };
        let (status, reason) = match as_if_changed.verdict(run.settings.verify.allow_test_changes) {
            Ok(_) => (Phase::Finished, None),
            Err(doubt) => (Phase::Unverified, Some(Reason::Doubt(doubt))),
        };
        Ok(Summary {
            status,
            reason,
            files_changed: diff.iter().map(|file| file.path.clone()).collect(),
            diff,
            updated_at: timestamp(self.now()),
            work_ms: self.now() - started,
            ..Summary::new(run, started).with_report(&report)
        })
    }
}

/// The gate's trials on a checkout.
struct CheckoutGate<'a> {
    workspace: Workspace,
    checks: Checks,
    /// Files that the checks have made.
    byproducts: Vec<PathBuf>,
    /// The number of the last entry that the front end was shown.
    seq: u64,
    frontend: &'a mut dyn Frontend,
}

impl CheckoutGate<'_> {
    /// The files now, without those that have appeared since the checks started on `checked`.
    fn look(&mut self, checked: Option<&TreeId>) -> Result<TreeId> {
        let scan = self.workspace.scan(&ScanOrder {
            scope: Scope::Everything,
            since: checked.cloned(),
            modes: Default::default(),
            leave_out: self.byproducts.clone(),
            watch: None,
        })?;
        let mut dropped = Vec::new();
        for sighting in scan.sightings {
            if sighting.old.is_none() && sighting.new.is_some() {
                self.byproducts.push(sighting.path.clone());
                dropped.push((sighting.path, None));
            }
        }
        self.workspace.objects.update(&scan.tree, &dropped)
    }

    fn survey(
        &mut self,
        shared: &SharedContext,
        base: &TreeId,
        tree: &TreeId,
        checked: Option<&TreeId>,
    ) -> Result<Survey> {
        let mut survey = machine::survey(&self.workspace.objects, base, tree, checked)?;
        let around = self.workspace.own_surroundings(&Ledger::default(), &[]);
        self.checks.take_stock(shared, around, &mut survey)?;
        Ok(survey)
    }

    /// Takes the gate's steps until it closes, as the driver does for a run.
    fn run_gate(
        &mut self,
        runner: &mut StandaloneRunner,
        base: &TreeId,
        mut tree: TreeId,
    ) -> Result<Report> {
        let StandaloneRunner {
            commands, shared, ..
        } = runner;
        let (_, checks) = parts::first_look(shared, commands, Attendance::Unattended);
        let terms = Terms {
            settings: shared.run.settings.verify.clone(),
            ..Terms::default()
        };
        let survey = self.survey(shared, base, &tree, None)?;
        let mut trials = Trials::new(checks, Depth::Requested, terms, survey);
        let mut has_looked = true;
        loop {
            shared.interrupt.check()?;
            let event = match trials.next(&tree) {
                GateStep::Plan(order) => self
                    .checks
                    .plan_trial(&mut Judge::without_a_run(shared, commands), &order)?,
                GateStep::Run(order, decision) => {
                    has_looked = false;
                    self.checks.run_trial(
                        shared,
                        commands,
                        &self.workspace,
                        (&order, &decision),
                        self.frontend,
                    )?
                }
                GateStep::ReadTests(order) => Event::TestsRead {
                    reading: crate::verify::read_tests(&self.workspace.objects, &order)?,
                },
                GateStep::Resurvey(checked) => Event::GateOpened {
                    survey: self.survey(shared, base, &tree, Some(&checked))?,
                },
                GateStep::Close(_) if !has_looked => {
                    tree = self.look(Some(&tree))?;
                    has_looked = true;
                    continue;
                }
                GateStep::Close(report) => {
                    self.show(
                        shared,
                        Event::GateClosed {
                            report: report.clone(),
                        },
                    );
                    return Ok(report);
                }
            };
            trials.take(&event);
            for aside in commands.take_events() {
                self.show(shared, aside);
            }
            self.show(shared, event);
        }
    }

    fn show(&mut self, shared: &SharedContext, event: Event) {
        self.seq += 1;
        self.frontend.gate_event(&Entry {
            event,
            seq: self.seq,
            at: shared.agent.now(),
        });
    }
}
