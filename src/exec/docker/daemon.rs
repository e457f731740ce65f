//! The requests that we make of the Docker daemon.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bollard::Docker;
use bollard::exec::{CreateExecOptions, StartExecOptions, StartExecResults};
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{
    CreateImageOptions, EventsOptions, InspectImageOptions, ListContainersOptions,
    RemoveContainerOptions,
};
use futures_util::StreamExt;
use tokio::runtime::Runtime;

use super::flavour::{DaemonFlavour, addresses};
use super::login;
use super::spec::RUN_LABEL;
use crate::domain::RunId;
use crate::exec::job::Exit;

/// The exit code of a process that SIGKILL ended.
const KILLED: i64 = 137;

/// A connection to the daemon, and the runtime that drives it.
pub fn connect() -> Result<(Runtime, Docker)> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let docker = runtime
        .block_on(first_that_answers())
        .context("the Docker daemon does not answer")?;
    Ok((runtime, docker))
}

async fn first_that_answers() -> Result<Docker> {
    // From `DOCKER_HOST` or the current context, and empty if neither is set.
    let chosen = bollard::context::resolve_host("")?;
    let runtime_folder = match std::env::var_os("XDG_RUNTIME_DIR") {
        Some(folder) => PathBuf::from(folder),
        None => PathBuf::from(format!("/run/user/{}", rustix::process::geteuid().as_raw())),
    };
    let mut failures = Vec::new();
    for address in addresses(&chosen, &runtime_folder) {
        let answer = match Docker::connect_with_host(&address) {
            Ok(docker) => docker.negotiate_version().await,
            Err(error) => Err(error),
        };
        match answer {
            Ok(docker) => return Ok(docker),
            Err(error) => failures.push(format!("{:#}", anyhow::Error::from(error))),
        }
    }
    bail!("{}", failures.join("; "))
}

/// A daemon that does not say is taken for plain Docker.
pub async fn flavour(docker: &Docker) -> DaemonFlavour {
    let version = docker.version().await.unwrap_or_default();
    let mut components = Vec::new();
    for component in version.components.unwrap_or_default() {
        components.push(component.name);
    }
    let info = docker.info().await.unwrap_or_default();
    let storage = std::fs::metadata(info.docker_root_dir.unwrap_or_default());
    let storage_owner = storage.map_or(0, |folder| folder.uid());
    DaemonFlavour::new(
        &components,
        &info.security_options.unwrap_or_default(),
        storage_owner,
    )
}

pub fn docker_version() -> Result<String> {
    let (runtime, docker) = connect()?;
    let answer = runtime.block_on(docker.version())?;
    Ok(answer.version.unwrap_or_default())
}

/// Removes the containers that a killed keeper left behind.
pub fn remove_leftovers(run: &RunId) -> Result<()> {
    let (runtime, docker) = connect()?;
    runtime.block_on(remove_containers(&docker, run))
}

pub async fn remove_containers(docker: &Docker, run: &RunId) -> Result<()> {
    let label = format!("{RUN_LABEL}={run}");
    let of_this_run = ListContainersOptions {
        all: true,
        filters: Some(HashMap::from([("label".to_owned(), vec![label])])),
        ..Default::default()
    };
    for container in docker.list_containers(Some(of_this_run)).await? {
        if let Some(id) = container.id {
            remove_container(docker, &id).await?;
        }
    }
    Ok(())
}

pub async fn remove_container(docker: &Docker, id: &str) -> Result<()> {
    let with_volumes = RemoveContainerOptions {
        force: true,
        v: true,
        ..Default::default()
    };
    Ok(docker.remove_container(id, Some(with_volumes)).await?)
}

/// Creates a container and starts it. Returns its id.
pub async fn start_container(docker: &Docker, body: ContainerCreateBody) -> Result<String> {
    let id = docker.create_container(None, body).await?.id;
    docker.start_container(&id, None).await?;
    Ok(id)
}

/// When the container was last started. `None` if it has stopped, or is gone.
pub async fn running_since(docker: &Docker, container: &str) -> Option<String> {
    let state = docker
        .inspect_container(container, None)
        .await
        .ok()?
        .state?;
    if state.running != Some(true) {
        return None;
    }
    state.started_at
}

/// `progress` gets each step of the download, and returns whether to go on.
pub async fn pull_if_missing(
    docker: &Docker,
    image: &str,
    progress: &mut dyn FnMut(&str) -> bool,
) -> Result<()> {
    let inspected = docker.inspect_image(image, None::<InspectImageOptions>);
    if inspected.await.is_ok() {
        return Ok(());
    }
    let mut options = CreateImageOptions {
        from_image: Some(image.to_owned()),
        ..Default::default()
    };
    // Without a tag, the daemon would pull every tag.
    let name = image.rsplit('/').next().unwrap_or(image);
    if !name.contains([':', '@']) {
        options.tag = Some("latest".to_owned());
    }
    let mut steps = docker.create_image(Some(options), None, login::for_image(image));
    while let Some(step) = steps.next().await {
        let step = step.with_context(|| format!("cannot pull {image}; set sandbox.image"))?;
        let mut line = format!("{image}: {}", step.status.unwrap_or_default());
        if let Some(detail) = step.progress_detail
            && let Some(current) = detail.current
            && let Some(total) = detail.total
        {
            line.push_str(&format!(" {}%", 100 * current / total.max(1)));
        }
        ensure!(progress(&line), "the pull was stopped");
    }
    Ok(())
}

/// Starts a command in a running container. Returns the command's id and its streams.
pub async fn start_command(
    docker: &Docker,
    container: &str,
    options: CreateExecOptions<String>,
) -> Result<(String, StartExecResults)> {
    let start = StartExecOptions {
        tty: options.tty == Some(true),
        ..Default::default()
    };
    let id = docker.create_exec(container, options).await?.id;
    let streams = docker.start_exec(&id, Some(start)).await?;
    Ok((id, streams))
}

/// Waits for the end of a command that [`start_command`] started.
pub async fn exit_of(docker: &Docker, container: &str, command: &str) -> Exit {
    while let Ok(state) = docker.inspect_exec(command).await {
        if state.running == Some(true) {
            tokio::time::sleep(Duration::from_millis(5)).await;
            continue;
        }
        match state.exit_code {
            Some(KILLED) | None => break,
            Some(code) => return Exit::Code(code as i32),
        }
    }
    if just_ran_out_of_memory(docker, container).await {
        Exit::OutOfMemory
    } else {
        Exit::Signal(libc::SIGKILL)
    }
}

/// Reads the event log, as older daemons flag a container only when its first process dies.
async fn just_ran_out_of_memory(docker: &Docker, container: &str) -> bool {
    let now = jiff::Timestamp::now().as_second();
    let filters = HashMap::from([
        ("container".to_owned(), vec![container.to_owned()]),
        ("event".to_owned(), vec!["oom".to_owned()]),
    ]);
    let recent = EventsOptions {
        since: Some((now - 3).to_string()),
        until: Some((now + 1).to_string()),
        filters: Some(filters),
    };
    matches!(docker.events(Some(recent)).next().await, Some(Ok(_)))
}
