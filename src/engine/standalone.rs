//! The table, the prompt, the sandbox and the gate, for a person who has started no run.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::parts::{self, Checks, Commands, Judge, Shared};
use super::{Agent, Frontend, Options, Silent, Task};
use crate::config::Config;
use crate::domain::*;
use crate::exec::{Interrupt, Outcome, Tier};
use crate::machine::{self, Depth, GateStep, Ledger, Terms, Trials};
use crate::policy::Request;
use crate::store::Store;
use crate::workspace::{self, Origin, ScanOrder, Workspace};

/// The means to run commands in a checkout. It leaves nothing behind.
struct Visit {
    commands: Commands,
    shared: Shared,
    _folders: Scratch,
}

struct Scratch([PathBuf; 2]);

impl Drop for Scratch {
    fn drop(&mut self) {
        for folder in &self.0 {
            _ = workspace::remove_tree(folder);
        }
    }
}

impl Agent {
    /// With a store, a model is chosen if there is one.
    fn visit(&self, task: &Task, store: Option<&Store>, interrupt: &Interrupt) -> Result<Visit> {
        let config = self.config(&task.dir)?;
        let (settings, _) = self
            .settings_for(task, &config, store)
            .or_else(|_| self.settings_for(task, &config, None))?;
        // It names the keeper's folder and its containers.
        let id = self.reserve_id()?;
        let folders = Scratch([self.dirs.run(&id), self.dirs.trees(&id)]);
        let spec = RunSpec {
            place: self.place(&id, &config.root, &task.dir, true)?,
            id,
            task: task.text.clone(),
            images: Vec::new(),
            kind: RunKind::Task,
            batch: None,
            settings,
        };
        let shared = Shared::new(self, config, spec, interrupt.clone());
        Ok(Visit {
            commands: Commands::default(),
            shared,
            _folders: folders,
        })
    }

    /// Those that the settings name, or else the detected ones.
    pub(crate) fn checks_of(&self, config: &Config) -> Vec<Check> {
        let given = machine::given_checks(&config.settings().verify.checks);
        if !given.is_empty() {
            return given;
        }
        let path = self.variables.get("PATH").unwrap_or_default();
        let search_path = Vec::from_iter(std::env::split_paths(path));
        crate::ecosystem::detect(&config.root, &search_path).checks
    }

    /// What the table says to each of these commands in a run of `task`. Nothing runs.
    pub fn explain(&self, task: &Task, commands: &[String]) -> Result<Vec<Decision>> {
        let mut visit = self.visit(task, None, &Interrupt::unnamed()?)?;
        let RunSpec {
            settings, place, ..
        } = &visit.shared.run;
        let mut place = place.clone();
        if !task.in_place {
            // The checkout stands in for the worktree that a run would have.
            place.origin = "/nonexistent/checkout".into();
        }
        let mut judge = Judge::without_a_run(&visit.shared, &mut visit.commands);
        let mut decisions = Vec::new();
        for command in commands {
            let request = Request::Shell {
                command: command.clone(),
                network: false,
            };
            decisions.push(judge.decide(&settings.permissions, &place, "shell", &request)?);
        }
        Ok(decisions)
    }

    pub fn prompt_for(&self, task: &Task) -> Result<Prompt> {
        let mut visit = self.visit(task, self.store().ok().as_ref(), &Interrupt::unnamed()?)?;
        Ok(parts::first_look(&visit.shared, &mut visit.commands, false).0)
    }

    /// Runs one command as a run would.
    pub fn sandboxed(
        &self,
        task: &Task,
        command: &str,
        grants: &[Grant],
    ) -> Result<(Tier, Outcome)> {
        let Visit {
            commands, shared, ..
        } = &mut self.visit(task, None, &Interrupt::unnamed()?)?;
        let job = commands.job(
            shared,
            command,
            &shared.run.place.workdir,
            &grants.iter().copied().collect(),
        );
        Ok((
            commands.tier(shared)?,
            commands.run(shared, job, &mut Silent)?,
        ))
    }

    /// Runs a person's own command, outside the sandbox.
    pub fn unsandboxed(
        &self,
        dir: &Path,
        command: &str,
        interrupt: &Interrupt,
        frontend: &mut dyn Frontend,
    ) -> Result<ToolResult> {
        let options = Options {
            sandbox: Some(SandboxKind::Off),
            ..Options::default()
        };
        let Visit {
            commands, shared, ..
        } = &mut self.visit(
            &Task {
                options,
                ..Task::new("", dir)
            },
            None,
            interrupt,
        )?;
        let in_their_name = [Grant::Network, Grant::Secrets].into();
        let job = commands.job(shared, command, &shared.run.place.cwd(), &in_their_name);
        let outcome = commands.run(shared, job, frontend)?;
        let redactor = &shared.secrets.redactor;
        Ok(crate::tools::render_outcome(
            &outcome,
            0,
            Path::new(""),
            shared.output_bytes(),
            false,
            redactor,
        ))
    }

    /// Runs the checks on the checkout, and lets later runs finish although the tests that fail
    /// now still do. Returns those tests.
    pub fn accept_failures(
        &self,
        dir: &Path,
        interrupt: &Interrupt,
        frontend: &mut dyn Frontend,
    ) -> Result<Vec<String>> {
        let summary = self.verify_checkout(&Task::new("verify", dir), interrupt, frontend)?;
        parts::remember_failures(&self.store()?, &summary.dir, &summary.checks)
    }

    /// Runs the gate on the checkout, with its uncommitted work as the change.
    pub fn verify_checkout(
        &self,
        task: &Task,
        interrupt: &Interrupt,
        frontend: &mut dyn Frontend,
    ) -> Result<Summary> {
        let mut visit = self.visit(task, None, interrupt)?;
        let started = self.now();
        let mut site = visit.shared.site();
        // Nothing outlives this call, so no ref has to keep the commit.
        site.run = None;
        let mut inspection = Inspection {
            workspace: Workspace::open(&site, None, &Modes::default())?,
            checks: Checks::default(),
            byproducts: Vec::new(),
            seq: 0,
            frontend,
        };
        let tree = inspection.look(None)?;
        let base = Origin::open(&site.place.origin)?
            .without_uncommitted(&inspection.workspace.objects, &tree)?;
        let report = inspection.run_gate(&mut visit, &base, tree)?;
        let diff = inspection.workspace.objects.stat(&base, &report.tree)?;
        let run = &visit.shared.run;
        // Here a clean checkout is as good a subject as a changed one.
        let verdict = Report {
            changed: true,
            ..report.clone()
        }
        .verdict(run.settings.verify.allow_test_changes);
        Ok(Summary {
            status: if verdict.is_ok() {
                Phase::Finished
            } else {
                Phase::Unverified
            },
            reason: verdict.err().map(|doubt| doubt.to_string()),
            files_changed: diff.iter().map(|file| file.path.clone()).collect(),
            diff,
            updated_at: timestamp(self.now()),
            work_ms: self.now() - started,
            ..Summary::new(run, started).with_report(&report)
        })
    }
}

/// The gate's trials on a checkout.
struct Inspection<'a> {
    workspace: Workspace,
    checks: Checks,
    byproducts: Vec<PathBuf>,
    seq: u64,
    frontend: &'a mut dyn Frontend,
}

impl Inspection<'_> {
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
        for sighting in scan
            .sightings
            .into_iter()
            .filter(|sighting| sighting.old.is_none() && sighting.new.is_some())
        {
            self.byproducts.push(sighting.path.clone());
            dropped.push((sighting.path, None));
        }
        self.workspace.objects.update(&scan.tree, &dropped)
    }

    fn survey(
        &mut self,
        shared: &Shared,
        base: &TreeId,
        tree: &TreeId,
        checked: Option<&TreeId>,
    ) -> Result<Survey> {
        let mut survey = machine::survey(&self.workspace.objects, base, tree, checked)?;
        let around = self.workspace.own_surroundings(&Ledger::default(), &[]);
        self.checks.take_stock(shared, around, &mut survey)?;
        Ok(survey)
    }

    fn run_gate(&mut self, visit: &mut Visit, base: &TreeId, mut tree: TreeId) -> Result<Report> {
        let Visit {
            commands, shared, ..
        } = visit;
        let (_, checks) = parts::first_look(shared, commands, false);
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
            for text in commands.take_notes() {
                self.show(shared, Event::Noted { text });
            }
            self.show(shared, event);
        }
    }

    fn show(&mut self, shared: &Shared, event: Event) {
        self.seq += 1;
        self.frontend.gate_event(&Entry {
            event,
            seq: self.seq,
            at: shared.agent.now(),
        });
    }
}
