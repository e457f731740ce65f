//! Starts commands in a container. A call that is granted more than the run's usual fence gets a
//! container of its own, so that the grant reaches no other process.

use std::collections::HashMap;
use std::fs::File;
use std::io::{PipeWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::exec::{CreateExecOptions, StartExecOptions, StartExecResults};
use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountType};
use bollard::query_parameters::{
    CreateImageOptions, ListContainersOptions, RemoveContainerOptions, RestartContainerOptions,
};
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::runtime::Runtime;

use super::environment::unattended;
use super::job::{Access, Exit, Fence, JOB_VARIABLE, Job, KeeperSetup};
use super::keeper::{Launcher, Stdio};
use crate::domain::RunId;

const DEFAULT_IMAGE: &str = "buildpack-deps:stable";
const DEFAULT_MEMORY_MB: u32 = 4096;
const DEFAULT_PROCESSES: u32 = 1024;
const LABEL: &str = "codeagent.run";
const BEST_SHELL: &str = r#"command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0""#;
const KILL_MARKED: &str = concat!(
    r#"for p in /proc/[0-9]*; do case "$(tr '\0' ' ' < $p/environ)" in "#,
    r#"*"$0 "*) kill -9 "${p#/proc/}";; esac; done"#
);
const KILLED: i64 = 137;

pub struct Containers {
    runtime: Runtime,
    docker: Docker,
    setup: KeeperSetup,
    waker: Arc<PipeWriter>,
    containers: HashMap<Fence, String>,
    /// Each job's container, and its exit once it is known.
    jobs: HashMap<u64, (String, Arc<OnceLock<Exit>>)>,
}

fn connect() -> Result<(Runtime, Docker)> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let docker =
        runtime.block_on(async { Docker::connect_with_defaults()?.negotiate_version().await });
    Ok((
        runtime,
        docker.context("the Docker daemon does not answer")?,
    ))
}

pub fn docker_version() -> Result<String> {
    let (runtime, docker) = connect()?;
    Ok(runtime
        .block_on(docker.version())?
        .version
        .unwrap_or_default())
}

pub fn remove_leftovers(run: &RunId) -> Result<()> {
    let (runtime, docker) = connect()?;
    runtime.block_on(remove_all(&docker, run))
}

async fn remove_all(docker: &Docker, run: &RunId) -> Result<()> {
    let filters = Some(HashMap::from([(
        "label".to_owned(),
        vec![format!("{LABEL}={run}")],
    )]));
    let listed = docker.list_containers(Some(ListContainersOptions {
        all: true,
        filters,
        ..Default::default()
    }));
    for id in listed
        .await?
        .into_iter()
        .filter_map(|container| container.id)
    {
        docker
            .remove_container(
                &id,
                Some(RemoveContainerOptions {
                    force: true,
                    v: true,
                    ..Default::default()
                }),
            )
            .await?;
    }
    Ok(())
}

impl Containers {
    pub fn connect(setup: &KeeperSetup, waker: PipeWriter) -> Result<Self> {
        let (runtime, docker) = connect()?;
        Ok(Self {
            runtime,
            docker,
            setup: setup.clone(),
            waker: Arc::new(waker),
            containers: Default::default(),
            jobs: Default::default(),
        })
    }

    async fn pull_if_missing(
        &self,
        image: &str,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<()> {
        if self
            .docker
            .inspect_image(
                image,
                None::<bollard::query_parameters::InspectImageOptions>,
            )
            .await
            .is_ok()
        {
            return Ok(());
        }
        // Without a tag, the daemon would pull every tag.
        let has_tag = image
            .rsplit('/')
            .next()
            .is_some_and(|name| name.contains([':', '@']));
        let options = CreateImageOptions {
            from_image: Some(image.to_owned()),
            tag: (!has_tag).then(|| "latest".to_owned()),
            ..Default::default()
        };
        let mut steps = self.docker.create_image(Some(options), None, None);
        while let Some(step) = steps.next().await {
            let step = step.with_context(|| format!("cannot pull {image}; set sandbox.image"))?;
            let done = step
                .progress_detail
                .and_then(|detail| Some(100 * detail.current? / detail.total?.max(1)));
            let done = done
                .map(|percent| format!(" {percent}%"))
                .unwrap_or_default();
            ensure!(
                progress(&format!(
                    "{image}: {}{done}",
                    step.status.unwrap_or_default()
                )),
                "the pull was stopped"
            );
        }
        Ok(())
    }

    async fn create(
        &self,
        fence: &Fence,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<String> {
        let sandbox = &self.setup.sandbox;
        let image = sandbox.image.as_deref().unwrap_or(DEFAULT_IMAGE);
        self.pull_if_missing(image, progress).await?;
        let memory = i64::from(sandbox.memory_mb.unwrap_or(DEFAULT_MEMORY_MB)) << 20;
        let host = HostConfig {
            mounts: Some(mounts(fence)),
            network_mode: Some(if fence.network { "bridge" } else { "none" }.into()),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(vec!["no-new-privileges".into()]),
            memory: Some(memory),
            memory_swap: Some(memory),
            pids_limit: Some(sandbox.processes.unwrap_or(DEFAULT_PROCESSES).into()),
            init: Some(true),
            ..Default::default()
        };
        let passed = sandbox
            .pass_env
            .iter()
            .filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
        let user = format!(
            "{}:{}",
            rustix::process::geteuid().as_raw(),
            rustix::process::getegid().as_raw()
        );
        let body = ContainerCreateBody {
            image: Some(image.into()),
            entrypoint: Some(
                ["sh", "-c", "while :; do sleep 86400; done"]
                    .map(String::from)
                    .into(),
            ),
            user: Some(user),
            env: Some(
                unattended()
                    .chain(passed)
                    .chain(["HOME=/tmp".into()])
                    .collect(),
            ),
            labels: Some(HashMap::from([(LABEL.into(), self.setup.run.to_string())])),
            host_config: Some(host),
            ..Default::default()
        };
        let id = self.docker.create_container(None, body).await?.id;
        self.docker.start_container(&id, None).await?;
        Ok(id)
    }

    async fn exec(
        &self,
        container: &str,
        options: CreateExecOptions<String>,
    ) -> Result<(String, StartExecResults)> {
        let id = self.docker.create_exec(container, options).await?.id;
        let results = self
            .docker
            .start_exec(&id, None::<StartExecOptions>)
            .await?;
        Ok((id, results))
    }
}

/// Only the run's own paths enter the container.
fn mounts(fence: &Fence) -> Vec<Mount> {
    let paths = fence.existing();
    let mounted = |path: &Path| {
        let above = paths
            .iter()
            .rfind(|(other, _)| path.starts_with(other) && other != path);
        above.is_some_and(|(_, access)| matches!(access, Access::Write | Access::Read))
    };
    let mount = |(path, access): &(PathBuf, Access)| {
        let source = match access {
            Access::Write | Access::Read => path.display().to_string(),
            Access::Hide if path.is_file() && mounted(path) => "/dev/null".to_owned(),
            Access::Hide if mounted(path) => {
                return Some(Mount {
                    typ: Some(MountType::TMPFS),
                    target: Some(path.display().to_string()),
                    read_only: Some(true),
                    ..Default::default()
                });
            }
            Access::Hide | Access::Scratch | Access::Guard => return None,
        };
        Some(Mount {
            typ: Some(MountType::BIND),
            source: Some(source),
            target: Some(path.display().to_string()),
            read_only: Some(*access != Access::Write),
            ..Default::default()
        })
    };
    paths.iter().filter_map(mount).collect()
}

impl Launcher for Containers {
    fn launch(
        &mut self,
        job: &Job,
        stdio: Stdio,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<()> {
        let fence = job.fence.clone().unwrap_or_default();
        if !self.containers.contains_key(&fence) {
            let container = self
                .runtime
                .block_on(self.create(&fence, progress))
                .context("Docker")?;
            self.containers.insert(fence.clone(), container);
        }
        let container = self.containers[&fence].clone();
        let marker = (JOB_VARIABLE.to_owned(), self.setup.marker(job.id));
        let options = CreateExecOptions {
            cmd: Some(
                ["sh", "-c", BEST_SHELL, &job.script]
                    .map(String::from)
                    .into(),
            ),
            env: Some(
                job.env
                    .iter()
                    .chain([&marker])
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect(),
            ),
            working_dir: Some(job.cwd.display().to_string()),
            attach_stdin: Some(stdio.input.is_some()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let (exec, results) = self
            .runtime
            .block_on(self.exec(&container, options))
            .context("Docker")?;
        let StartExecResults::Attached {
            mut output,
            mut input,
        } = results
        else {
            anyhow::bail!("Docker did not attach to the command");
        };
        if let Some(mut source) = stdio.input {
            let runtime = self.runtime.handle().clone();
            std::thread::spawn(move || {
                let mut buffer = [0; 8192];
                while let Ok(read @ 1..) = source.read(&mut buffer) {
                    _ = runtime.block_on(input.write_all(&buffer[..read]));
                }
                _ = runtime.block_on(input.shutdown());
            });
        }
        let exit = Arc::new(OnceLock::new());
        self.jobs.insert(job.id, (container.clone(), exit.clone()));
        let docker = self.docker.clone();
        let waker = self.waker.clone();
        let runtime = self.runtime.handle().clone();
        let mut out = File::from(stdio.output);
        let mut errors = File::from(stdio.errors);
        std::thread::spawn(move || {
            while let Some(Ok(chunk)) = runtime.block_on(output.next()) {
                let to = if matches!(chunk, LogOutput::StdErr { .. }) {
                    &mut errors
                } else {
                    &mut out
                };
                _ = to.write_all(chunk.as_ref());
            }
            drop((out, errors));
            _ = exit.set(runtime.block_on(exit_of(&docker, &container, &exec)));
            _ = (&*waker).write(b"x");
        });
        Ok(())
    }

    fn exit(&mut self, job: u64) -> Option<Exit> {
        self.jobs.get(&job)?.1.get().cloned()
    }

    fn kill(&mut self, job: u64) {
        let Some((container, exit)) = self.jobs.get(&job) else {
            return;
        };
        let marker = format!("{JOB_VARIABLE}={}", self.setup.marker(job));
        let cmd = Some(["sh", "-c", KILL_MARKED, &marker].map(String::from).into());
        let options = CreateExecOptions {
            cmd,
            attach_stdout: Some(true),
            ..Default::default()
        };
        if let Ok((_, StartExecResults::Attached { output, .. })) =
            self.runtime.block_on(self.exec(container, options))
        {
            self.runtime.block_on(output.count());
        }
        let started = Instant::now();
        while exit.get().is_none() && started.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(10));
        }
        // It cleared its environment, or used up the container's processes.
        if exit.get().is_none() {
            let now = RestartContainerOptions {
                t: Some(0),
                ..Default::default()
            };
            _ = self
                .runtime
                .block_on(self.docker.restart_container(container, Some(now)));
        }
    }

    fn lingers(&mut self, job: u64) -> bool {
        self.jobs
            .get(&job)
            .is_some_and(|(_, exit)| exit.get().is_none())
    }

    fn forget(&mut self, job: u64) {
        self.jobs.remove(&job);
    }
}

async fn exit_of(docker: &Docker, container: &str, exec: &str) -> Exit {
    loop {
        match docker
            .inspect_exec(exec)
            .await
            .map(|state| (state.running, state.exit_code))
        {
            Ok((Some(true), _)) => tokio::time::sleep(Duration::from_millis(5)).await,
            Ok((_, Some(code))) if code != KILLED => return Exit::Code(code as i32),
            _ => break,
        }
    }
    // Older daemons set the container's own flag only when its first process dies.
    let now = jiff::Timestamp::now();
    let filters = [("container", container), ("event", "oom")]
        .map(|(key, value)| (key.to_owned(), vec![value.to_owned()]));
    let window = bollard::query_parameters::EventsOptions {
        since: Some((now.as_second() - 3).to_string()),
        until: Some((now.as_second() + 1).to_string()),
        filters: Some(filters.into()),
    };
    let out_of_memory = matches!(docker.events(Some(window)).next().await, Some(Ok(_)));
    if out_of_memory {
        Exit::OutOfMemory
    } else {
        Exit::Signal(libc::SIGKILL)
    }
}

impl Drop for Containers {
    fn drop(&mut self) {
        _ = self
            .runtime
            .block_on(remove_all(&self.docker, &self.setup.run));
    }
}
