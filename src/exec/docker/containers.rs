//! Starts commands in a container. A call that is granted more than the run's usual fence gets a
//! container of its own, so that the grant reaches no other process.

use std::collections::HashMap;
use std::fs::File;
use std::io::{PipeWriter, Read, Write};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::exec::{CreateExecOptions, StartExecResults};
use bollard::query_parameters::RestartContainerOptions;
use futures_util::StreamExt;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::runtime::Runtime;

use super::{daemon, spec};
use crate::exec::fence::Fence;
use crate::exec::job::{Exit, Job};
use crate::exec::launcher::{JobStreams, Launcher};
use crate::exec::protocol::{JOB_VARIABLE, KeeperSetup};

/// Runs the script in `$0` with bash, or with sh if the image has no bash.
const BEST_SHELL: &str = r#"command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0""#;
/// Kills every process whose environment holds the `NAME=value` in `$0`.
const KILL_MARKED: &str = concat!(
    r#"for p in /proc/[0-9]*; do case "$(tr '\0' ' ' < $p/environ)" in "#,
    r#"*"$0 "*) kill -9 "${p#/proc/}";; esac; done"#
);
/// How long a killed job may take to end before its container is restarted.
const KILL_PATIENCE: Duration = Duration::from_secs(1);

/// A run's containers and the jobs in them. Dropping it removes the containers.
struct Containers {
    runtime: Runtime,
    docker: Docker,
    setup: KeeperSetup,
    waker: Arc<PipeWriter>,
    /// The id of each fence's container.
    containers: HashMap<Fence, String>,
    jobs: HashMap<u64, ContainerJob>,
}

/// A job that was started in a container.
struct ContainerJob {
    container: String,
    /// Set by the thread that copies the job's output, once the job has ended.
    exit: Arc<OnceLock<Exit>>,
}

/// Connects to the daemon. A byte is written to `waker` whenever a job ends.
pub fn container_launcher(setup: &KeeperSetup, waker: PipeWriter) -> Result<Box<dyn Launcher>> {
    let (runtime, docker) = daemon::connect()?;
    Ok(Box::new(Containers {
        runtime,
        docker,
        setup: setup.clone(),
        waker: Arc::new(waker),
        containers: HashMap::new(),
        jobs: HashMap::new(),
    }))
}

impl Containers {
    /// The id of the container for `fence`, which is created on first use.
    fn container_for(
        &mut self,
        fence: Fence,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<String> {
        if let Some(id) = self.containers.get(&fence) {
            return Ok(id.clone());
        }
        let id = self.runtime.block_on(self.create(&fence, progress))?;
        self.containers.insert(fence, id.clone());
        Ok(id)
    }

    async fn create(
        &self,
        fence: &Fence,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<String> {
        daemon::pull_if_missing(&self.docker, spec::image(&self.setup), progress).await?;
        let body = spec::container(&self.setup, fence);
        let id = self.docker.create_container(None, body).await?.id;
        self.docker.start_container(&id, None).await?;
        Ok(id)
    }

    /// The `NAME=value` that marks a job's processes.
    fn marker(&self, job: u64) -> String {
        format!("{JOB_VARIABLE}={}", self.setup.marker(job))
    }

    fn command_options(&self, job: &Job, streams: &JobStreams) -> CreateExecOptions<String> {
        let mut variables = Vec::new();
        for (name, value) in &job.env {
            variables.push(format!("{name}={value}"));
        }
        variables.push(self.marker(job.id));
        CreateExecOptions {
            cmd: Some(shell_command(BEST_SHELL, &job.script)),
            env: Some(variables),
            working_dir: Some(job.cwd.display().to_string()),
            attach_stdin: Some(streams.input.is_some()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        }
    }

    /// Copies `source` to a command's standard input, on a thread of its own.
    fn feed_input(&self, mut source: File, mut input: Pin<Box<dyn AsyncWrite + Send>>) {
        let runtime = self.runtime.handle().clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(read @ 1..) = source.read(&mut buffer) {
                _ = runtime.block_on(input.write_all(&buffer[..read]));
            }
            _ = runtime.block_on(input.shutdown());
        });
    }
}

/// The arguments that run `script` with `argument` as its `$0`.
fn shell_command(script: &str, argument: &str) -> Vec<String> {
    ["sh", "-c", script, argument].map(String::from).into()
}

impl Launcher for Containers {
    fn launch(
        &mut self,
        job: &Job,
        streams: JobStreams,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<()> {
        let fence = job.fence.clone().unwrap_or_default();
        let container = self.container_for(fence, progress).context("Docker")?;
        let options = self.command_options(job, &streams);
        let starting = daemon::start_command(&self.docker, &container, options);
        let (command, attached) = self.runtime.block_on(starting).context("Docker")?;
        let StartExecResults::Attached { mut output, input } = attached else {
            bail!("Docker did not attach to the command");
        };
        if let Some(source) = streams.input {
            self.feed_input(source, input);
        }
        let exit = Arc::new(OnceLock::new());
        let started = ContainerJob {
            container: container.clone(),
            exit: exit.clone(),
        };
        self.jobs.insert(job.id, started);

        let docker = self.docker.clone();
        let waker = self.waker.clone();
        let runtime = self.runtime.handle().clone();
        let mut stdout = File::from(streams.output);
        let mut stderr = File::from(streams.errors);
        std::thread::spawn(move || {
            while let Some(Ok(chunk)) = runtime.block_on(output.next()) {
                let to = match chunk {
                    LogOutput::StdErr { .. } => &mut stderr,
                    _ => &mut stdout,
                };
                _ = to.write_all(chunk.as_ref());
            }
            drop(stdout);
            drop(stderr);
            _ = exit.set(runtime.block_on(daemon::exit_of(&docker, &container, &command)));
            _ = (&*waker).write(b"x");
        });
        Ok(())
    }

    fn exit(&mut self, job: u64) -> Option<Exit> {
        self.jobs.get(&job)?.exit.get().cloned()
    }

    fn kill(&mut self, job: u64) {
        let Some(ContainerJob { container, exit }) = self.jobs.get(&job) else {
            return;
        };
        let options = CreateExecOptions {
            cmd: Some(shell_command(KILL_MARKED, &self.marker(job))),
            attach_stdout: Some(true),
            ..Default::default()
        };
        let killing = daemon::start_command(&self.docker, container, options);
        if let Ok((_, StartExecResults::Attached { output, .. })) = self.runtime.block_on(killing) {
            // The output ends when the script does.
            self.runtime.block_on(output.count());
        }
        let started = Instant::now();
        while exit.get().is_none() && started.elapsed() < KILL_PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
        }
        // The job cleared its environment, or left the container no process for our script.
        if exit.get().is_none() {
            let at_once = RestartContainerOptions {
                t: Some(0),
                ..Default::default()
            };
            let restart = self.docker.restart_container(container, Some(at_once));
            _ = self.runtime.block_on(restart);
        }
    }

    fn lingers(&mut self, job: u64) -> bool {
        self.jobs
            .get(&job)
            .is_some_and(|job| job.exit.get().is_none())
    }

    fn forget(&mut self, job: u64) {
        self.jobs.remove(&job);
    }
}

impl Drop for Containers {
    fn drop(&mut self) {
        let removal = daemon::remove_containers(&self.docker, &self.setup.run);
        _ = self.runtime.block_on(removal);
    }
}
