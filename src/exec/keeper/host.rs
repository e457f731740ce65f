//! Starts commands as processes of this machine, inside the OS sandbox or without one.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, wait,
};

use super::terminal::PseudoTerminal;
use crate::exec::fence::SandboxTier;
use crate::exec::job::{Exit, Job};
use crate::exec::launcher::{JobStreams, Launcher};
use crate::exec::platform::{self, OsSandbox};
use crate::exec::protocol::{JOB_VARIABLE, KeeperSetup};

/// Time for a command to remove its lock files.
const GRACE: Duration = Duration::from_millis(300);

/// The jobs that run on this machine. Dropping it kills them.
pub struct Host {
    setup: KeeperSetup,
    sandbox: Option<OsSandbox>,
    /// The program that runs the jobs' scripts.
    shell: PathBuf,
    shells: HashMap<u64, JobShell>,
}

/// A job's shell, which leads the job's process group.
struct JobShell {
    pid: Pid,
    exit: Option<Exit>,
}

impl Host {
    pub fn new(setup: &KeeperSetup, sandbox: Option<OsSandbox>) -> Self {
        Self {
            setup: setup.clone(),
            sandbox,
            shell: best_shell(),
            shells: HashMap::new(),
        }
    }

    /// A sandbox with terminals of its own has to open it, or the job could not find it by name.
    fn open_terminal(&mut self, job: &Job) -> Result<PseudoTerminal> {
        let opened = match self.sandbox.as_mut().zip(job.fence.as_ref()) {
            Some((sandbox, fence)) if sandbox.tier() == SandboxTier::Full => {
                sandbox.within(fence, PseudoTerminal::open)?
            }
            _ => PseudoTerminal::open(),
        };
        opened.context("cannot open a terminal")
    }

    /// Collects the children that have ended: the jobs' shells, and orphans that we adopted.
    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let mut shells = self.shells.values_mut();
            let Some(shell) = shells.find(|shell| shell.pid == pid && shell.exit.is_none()) else {
                continue;
            };
            shell.exit = match status.exit_status() {
                Some(code) => Some(Exit::Code(code)),
                None => status.terminating_signal().map(Exit::Signal),
            };
        }
    }
}

fn best_shell() -> PathBuf {
    let bash = PathBuf::from("/bin/bash");
    if bash.exists() {
        return bash;
    }
    platform::find_program("bash").unwrap_or_else(|| PathBuf::from("/bin/sh"))
}

impl Launcher for Host {
    fn launch(
        &mut self,
        job: &Job,
        streams: JobStreams,
        _: &mut dyn FnMut(&str) -> bool,
    ) -> Result<()> {
        let mut command = match self.sandbox.as_ref().zip(job.fence.as_ref()) {
            Some((sandbox, fence)) => sandbox.command(fence, &self.shell),
            None => Command::new(&self.shell),
        };
        command
            .arg("-c")
            .arg(&job.script)
            .current_dir(&job.cwd)
            .envs(job.env.iter().cloned())
            .env(JOB_VARIABLE, self.setup.marker(job.id));
        if job.terminal {
            self.open_terminal(job)?.attach(&mut command, streams)?;
        } else {
            let input = match streams.input {
                Some(file) => Stdio::from(file),
                None => Stdio::null(),
            };
            command
                .process_group(0)
                .stdin(input)
                .stdout(streams.output)
                .stderr(streams.errors);
        }
        let child = match self.sandbox.as_mut().zip(job.fence.as_ref()) {
            Some((sandbox, fence)) => sandbox.spawn(fence, command)?,
            None => command.spawn(),
        };
        let child =
            child.with_context(|| format!("cannot start a shell in {}", job.cwd.display()))?;
        let pid = Pid::from_child(&child);
        self.shells.insert(job.id, JobShell { pid, exit: None });
        Ok(())
    }

    fn exit(&mut self, job: u64) -> Option<Exit> {
        self.reap();
        self.shells.get(&job)?.exit.clone()
    }

    fn kill(&mut self, job: u64) {
        for signal in [Signal::TERM, Signal::KILL] {
            let started = Instant::now();
            if self.lingers(job) {
                _ = kill_process_group(self.shells[&job].pid, signal);
            }
            while self.lingers(job) && started.elapsed() < GRACE {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        // Some processes leave the group. The NUL keeps job 1 from matching job 10.
        platform::kill_marked(JOB_VARIABLE, &format!("{}\0", self.setup.marker(job)));
    }

    fn lingers(&mut self, job: u64) -> bool {
        self.reap();
        self.shells
            .get(&job)
            .is_some_and(|shell| test_kill_process_group(shell.pid).is_ok())
    }

    fn forget(&mut self, job: u64) {
        self.shells.remove(&job);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let jobs: Vec<u64> = self.shells.keys().copied().collect();
        for job in jobs {
            self.kill(job);
        }
        platform::kill_children();
    }
}
