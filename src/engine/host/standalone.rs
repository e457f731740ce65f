//! The table, the prompt, the sandbox and the gate, used without a run that is stored.

use std::path::Path;

use anyhow::Result;

use super::{Host, objects_of};
use crate::domain::*;
use crate::engine::journal::{Journal, Log};
use crate::engine::{Agent, Frontend, Silent, Task};
use crate::exec::{Interrupt, Outcome, Tier};
use crate::machine::State;
use crate::policy::Request;
use crate::workspace::{self, Origin};

struct Unstored;

impl Log for Unstored {
    fn append(&self, _: &RunId, _: &[Entry], _: Option<&Summary>, _: Option<i64>) -> Result<()> {
        Ok(())
    }

    fn inbox(&self, _: &RunId) -> Result<Vec<(i64, Event)>> {
        Ok(Vec::new())
    }
}

impl Agent {
    /// Lends `work` a run in place that leaves nothing behind.
    #[expect(clippy::disallowed_methods)]
    fn pretend<T>(
        &self,
        task: &Task,
        with_model: bool,
        frontend: &mut dyn Frontend,
        work: impl FnOnce(&mut Journal, &mut Host) -> Result<T>,
    ) -> Result<T> {
        self.dirs.create_state()?;
        let config = self.config(&task.dir)?;
        let chosen = with_model
            .then(|| self.settings_for(task, &config, Some(&self.store()?)))
            .and_then(Result::ok);
        let (settings, _) = chosen.map_or_else(|| self.settings_for(task, &config, None), Ok)?;
        let (id, _claim) = self.new_id()?;
        let place = self.place(&id, &config.root, &task.dir, true)?;
        let run = RunSpec {
            id: id.clone(),
            task: task.text.clone(),
            images: Vec::new(),
            kind: task.kind.clone(),
            batch: None,
            place,
            settings,
        };
        let mut state = State::fold(&[Entry {
            event: Event::RunCreated { run: Box::new(run) },
            seq: 1,
            at: self.now(),
        }])?;
        let mut host = Host::new(
            self,
            &state,
            config,
            Interrupt::open(&self.dirs.run(&id).join("signal"))?,
            true,
        );
        let result = work(
            &mut Journal::new(&mut state, Vec::new(), &Unstored, &*self.clock, frontend),
            &mut host,
        );
        drop(host);
        Origin::open(&state.run.place.origin)?.unpin(&id)?;
        [self.dirs.run(&id), self.dirs.trees(&id)]
            .iter()
            .try_for_each(|folder| workspace::remove_tree(folder))?;
        result
    }

    /// What the table says to each of these commands in a run of `task`. Nothing runs.
    pub fn explain(&self, task: &Task, commands: &[String]) -> Result<Vec<Decision>> {
        self.pretend(task, false, &mut Silent, |journal, host| {
            let run = journal.state().run.clone();
            // The checkout stands in for the worktree that a run would have.
            let origin = if task.in_place {
                run.place.origin.clone()
            } else {
                Path::new("/nonexistent/checkout").to_owned()
            };
            let place = Place {
                origin,
                ..run.place
            };
            let decide = |command: &String| {
                host.consult_table(
                    journal,
                    (&run.settings.permissions, &place),
                    "shell",
                    &Request::Shell {
                        command: command.clone(),
                        network: false,
                    },
                )
            };
            commands.iter().map(decide).collect()
        })
    }

    pub fn prompt_for(&self, task: &Task) -> Result<Prompt> {
        self.pretend(task, true, &mut Silent, |journal, host| {
            Ok(host.first_look(&journal.state().run, false).0)
        })
    }

    /// Runs one command as a run would.
    pub fn sandboxed(
        &self,
        task: &Task,
        command: &str,
        grants: &[Grant],
    ) -> Result<(Tier, Outcome)> {
        self.pretend(task, false, &mut Silent, |journal, host| {
            let (tier, root) = (
                host.tier(journal)?,
                journal.state().run.place.workdir.clone(),
            );
            let job = host.job(
                journal.state(),
                command,
                &root,
                &grants.iter().copied().collect(),
            );
            Ok((tier, host.run_job(journal, job)?))
        })
    }

    /// Runs a person's own command, outside the sandbox.
    pub fn unsandboxed(
        &self,
        dir: &Path,
        command: &str,
        interrupt: &Interrupt,
        frontend: &mut dyn Frontend,
    ) -> Result<ToolResult> {
        let options = crate::engine::Options {
            sandbox: Some(SandboxKind::Off),
            ..Default::default()
        };
        self.pretend(
            &Task {
                options,
                ..Task::new("", dir)
            },
            false,
            frontend,
            |journal, host| {
                host.interrupt = interrupt.clone();
                let in_their_name = [Grant::Network, Grant::Secrets].into();
                let job = host.job(
                    journal.state(),
                    command,
                    &journal.state().run.place.cwd(),
                    &in_their_name,
                );
                let bytes_max = job.output_bytes;
                Ok(crate::tools::render_outcome(
                    &host.run_job(journal, job)?,
                    0,
                    Path::new(""),
                    bytes_max,
                    false,
                    &host.secrets.redactor,
                ))
            },
        )
    }

    /// Runs the gate on the checkout, with its uncommitted work as the change.
    #[expect(clippy::disallowed_methods)]
    pub fn verify_checkout(
        &self,
        task: &Task,
        interrupt: &Interrupt,
        frontend: &mut dyn Frontend,
    ) -> Result<Summary> {
        self.pretend(task, false, frontend, |journal, host| {
            host.interrupt = interrupt.clone();
            let run = journal.state().run.clone();
            let (prompt, checks) = host.first_look(&run, false);
            [Event::Started, Event::Prepared { prompt, checks }]
                .into_iter()
                .try_for_each(|event| journal.record(event))?;
            let (origin, objects) = (Origin::open(&run.place.origin)?, objects_of(self, &run)?);
            let tree = host.collect_checkpoint(journal, &Scope::Everything)?;
            let base = origin.without_uncommitted(&objects, &tree)?;
            journal.record(Event::Forked {
                from: run.id,
                messages: Vec::new(),
                trees: Some((base, tree)),
            })?;
            journal.record(Event::VerifyRequested)?;
            let report = host.run_gate(journal, true)?;
            host.publish(journal)?;
            // Here a clean checkout is as good a subject as a changed one.
            let verdict = journal.state().verdict(&Report {
                changed: true,
                ..report.clone()
            });
            journal.commit_one(Event::GateClosed { report })?;
            let (status, reason) = verdict.map_or_else(
                |doubt| (Phase::Unverified, Some(doubt.to_string())),
                |_| (Phase::Finished, None),
            );
            Ok(Summary {
                status,
                reason,
                ..journal.state().summary()
            })
        })
    }
}
