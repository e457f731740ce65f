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
use bollard::exec::{CreateExecOptions, ResizeExecOptions, StartExecResults};
use bollard::query_parameters::RestartContainerOptions;
use futures_util::StreamExt;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::runtime::Runtime;

use super::flavour::DaemonFlavour;
use super::listeners::ListenerSource;
use super::{daemon, mounts, spec};
use crate::exec::container_downloads::ContainerDownloads;
use crate::exec::fence::{Fence, Mounting};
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
/// A new terminal has no size, which some programs cannot draw on.
const TERMINAL_SIZE: ResizeExecOptions = ResizeExecOptions {
    height: 40,
    width: 120,
};

/// A run's containers and the jobs in them. Dropping it removes the containers.
struct Containers {
    runtime: Runtime,
    docker: Docker,
    setup: KeeperSetup,
    waker: Arc<PipeWriter>,
    downloads: Option<ContainerDownloads>,
    /// Asked for when the first container is created.
    flavour: Option<DaemonFlavour>,
    containers: HashMap<Fence, FenceContainer>,
    jobs: HashMap<u64, ContainerJob>,
}

/// The container of one fence.
struct FenceContainer {
    id: String,
    /// `None` if the proxy does not serve this container.
    listeners: Option<ListenerSource>,
    /// The start whose network the proxy listens in. Each start makes a new network.
    served_start: Option<String>,
}

/// A job that was started in a container.
struct ContainerJob {
    container: String,
    /// Set by the thread that copies the job's output, once the job has ended.
    exit: Arc<OnceLock<Exit>>,
}

/// Connects to the daemon. A byte is written to `waker` whenever a job ends.
pub fn container_launcher(
    setup: &KeeperSetup,
    waker: PipeWriter,
    downloads: Option<ContainerDownloads>,
) -> Result<Box<dyn Launcher>> {
    let (runtime, docker) = daemon::connect()?;
    Ok(Box::new(Containers {
        runtime,
        docker,
        setup: setup.clone(),
        waker: Arc::new(waker),
        downloads,
        flavour: None,
        containers: HashMap::new(),
        jobs: HashMap::new(),
    }))
}

impl Containers {
    /// Starts a command in the container for `fence`, which is created on first use, and again if
    /// someone has stopped or removed it. Returns the ids of both, and the command's streams.
    fn start(
        &mut self,
        fence: &Fence,
        options: CreateExecOptions<String>,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<(String, String, StartExecResults)> {
        if let Some(known) = self.containers.get(fence) {
            let id = known.id.clone();
            let failure = match self.start_in(fence, options.clone()) {
                Ok((command, streams)) => return Ok((id, command, streams)),
                Err(failure) => failure,
            };
            let since = self
                .runtime
                .block_on(daemon::running_since(&self.docker, &id));
            if since.is_some() {
                return Err(failure);
            }
            _ = self
                .runtime
                .block_on(daemon::remove_container(&self.docker, &id));
            self.containers.remove(fence);
        }
        let flavour = match self.flavour {
            Some(flavour) => flavour,
            None => self.runtime.block_on(daemon::flavour(&self.docker)),
        };
        self.flavour = Some(flavour);
        let created = self
            .runtime
            .block_on(self.create(fence, flavour, progress))?;
        let id = created.id.clone();
        self.containers.insert(fence.clone(), created);
        let (command, streams) = self.start_in(fence, options)?;
        Ok((id, command, streams))
    }

    fn start_in(
        &mut self,
        fence: &Fence,
        options: CreateExecOptions<String>,
    ) -> Result<(String, StartExecResults)> {
        let container = self.containers.get_mut(fence).context("no container")?;
        if let Some(downloads) = &self.downloads {
            self.runtime
                .block_on(container.connect_proxy(&self.docker, downloads));
        }
        let starting = daemon::start_command(&self.docker, &container.id, options);
        self.runtime.block_on(starting)
    }

    async fn create(
        &self,
        fence: &Fence,
        flavour: DaemonFlavour,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<FenceContainer> {
        daemon::pull_if_missing(&self.docker, spec::image(&self.setup), progress).await?;
        let planned = mounts::plan(&fence.in_effect(Mounting::Available));
        mounts::prepare_temporary(&planned);
        if self.downloads.is_some()
            && !fence.network
            && let Ok(source) = ListenerSource::new(&self.setup.folder)
        {
            let mut with_program = planned.clone();
            with_program.extend(source.mounts());
            let body = spec::container(&self.setup, flavour, fence, &with_program);
            // A daemon in a virtual machine may not see our program. Then there are no downloads.
            if let Ok(id) = daemon::start_container(&self.docker, body).await {
                return Ok(FenceContainer::new(id, Some(source)));
            }
        }
        let body = spec::container(&self.setup, flavour, fence, &planned);
        let id = daemon::start_container(&self.docker, body).await?;
        Ok(FenceContainer::new(id, None))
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
            tty: Some(job.terminal),
            ..Default::default()
        }
    }

    /// Copies `source` to a command's standard input, on a thread of its own.
    fn feed_input(&self, job: &Job, mut source: File, mut input: Pin<Box<dyn AsyncWrite + Send>>) {
        let runtime = self.runtime.handle().clone();
        let has_terminal = job.terminal;
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(read @ 1..) = source.read(&mut buffer) {
                _ = runtime.block_on(input.write_all(&buffer[..read]));
            }
            // With a terminal, Docker would end the output too.
            if !has_terminal {
                _ = runtime.block_on(input.shutdown());
            }
        });
    }
}

impl FenceContainer {
    fn new(id: String, listeners: Option<ListenerSource>) -> Self {
        Self {
            id,
            listeners,
            served_start: None,
        }
    }

    /// Lets the proxy listen in the container's network, unless it does already. If that cannot be
    /// done, commands run without downloads.
    async fn connect_proxy(&mut self, docker: &Docker, downloads: &ContainerDownloads) {
        let Some(source) = &self.listeners else {
            return;
        };
        let start = daemon::running_since(docker, &self.id).await;
        if start.is_none() || start == self.served_start {
            return;
        }
        self.served_start = start;
        let fetched = source.fetch(docker, &self.id, &downloads.ports).await;
        for listener in fetched.unwrap_or_default() {
            (downloads.serve)(listener);
        }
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
        let options = self.command_options(job, &streams);
        let (container, command, attached) =
            self.start(&fence, options, progress).context("Docker")?;
        let StartExecResults::Attached { mut output, input } = attached else {
            bail!("Docker did not attach to the command");
        };
        if job.terminal {
            _ = self
                .runtime
                .block_on(self.docker.resize_exec(&command, TERMINAL_SIZE));
        }
        if let Some(source) = streams.input {
            self.feed_input(job, source, input);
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
