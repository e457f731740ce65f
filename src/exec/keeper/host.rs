//! Starts commands as processes of this machine, inside the OS sandbox or without one.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, wait,
};

use super::{Launcher, Stdio};
use crate::exec::job::{Exit, JOB_VARIABLE, Job, KeeperSetup};
use crate::exec::platform::{self, Sandbox};

/// Time for a command to remove its lock files.
const GRACE: Duration = Duration::from_millis(300);

pub struct Host {
    setup: KeeperSetup,
    sandbox: Option<Sandbox>,
    shell: PathBuf,
    /// Each job's shell, which leads the job's process group.
    shells: HashMap<u64, (Pid, Option<Exit>)>,
}

impl Host {
    pub fn new(setup: &KeeperSetup, sandbox: Option<Sandbox>) -> Self {
        let shell = ["/bin/bash".into()]
            .into_iter()
            .find(|bash: &PathBuf| bash.exists());
        let shell = shell
            .or_else(|| platform::find_program("bash"))
            .unwrap_or("/bin/sh".into());
        Self {
            setup: setup.clone(),
            sandbox,
            shell,
            shells: HashMap::new(),
        }
    }

    /// Orphans come to us too.
    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some((_, exit)) = self
                .shells
                .values_mut()
                .find(|(shell, exit)| *shell == pid && exit.is_none())
            {
                *exit = status
                    .exit_status()
                    .map(Exit::Code)
                    .or(status.terminating_signal().map(Exit::Signal));
            }
        }
    }
}

impl Launcher for Host {
    fn launch(&mut self, job: &Job, stdio: Stdio, _: &mut dyn FnMut(&str) -> bool) -> Result<()> {
        let sandbox = self.sandbox.as_mut().zip(job.fence.as_ref());
        let mut command = match &sandbox {
            Some((sandbox, fence)) => sandbox.command(fence, &self.shell),
            None => Command::new(&self.shell),
        };
        command
            .arg("-c")
            .arg(&job.script)
            .current_dir(&job.cwd)
            .process_group(0);
        command
            .envs(job.env.iter().cloned())
            .env(JOB_VARIABLE, self.setup.marker(job.id));
        command.stdin(stdio.input.map_or(std::process::Stdio::null(), Into::into));
        command.stdout(stdio.output).stderr(stdio.errors);
        let child = match sandbox {
            Some((sandbox, fence)) => sandbox.spawn(fence, command)?,
            None => command.spawn(),
        };
        let child =
            child.with_context(|| format!("cannot start a shell in {}", job.cwd.display()))?;
        self.shells.insert(job.id, (Pid::from_child(&child), None));
        Ok(())
    }

    fn exit(&mut self, job: u64) -> Option<Exit> {
        self.reap();
        self.shells.get(&job)?.1.clone()
    }

    fn kill(&mut self, job: u64) {
        for signal in [Signal::TERM, Signal::KILL] {
            let started = Instant::now();
            if self.lingers(job) {
                _ = kill_process_group(self.shells[&job].0, signal);
            }
            while self.lingers(job) && started.elapsed() < GRACE {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        // Some leave the group.
        platform::kill_marked(JOB_VARIABLE, &format!("{}\0", self.setup.marker(job)));
    }

    fn lingers(&mut self, job: u64) -> bool {
        self.reap();
        self.shells
            .get(&job)
            .is_some_and(|(shell, _)| test_kill_process_group(*shell).is_ok())
    }

    fn forget(&mut self, job: u64) {
        self.shells.remove(&job);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        for job in self.shells.keys().copied().collect::<Vec<_>>() {
            self.kill(job);
        }
        platform::kill_children();
    }
}
