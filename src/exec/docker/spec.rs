//! Describes a run's container to Docker: its image, limits, variables and mounts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountType};
use rustix::process::{getegid, geteuid};

use crate::exec::environment::UNATTENDED;
use crate::exec::fence::{Fence, FenceAccess};
use crate::exec::protocol::KeeperSetup;

/// The label whose value names a container's run.
pub const RUN_LABEL: &str = "codeagent.run";
const DEFAULT_IMAGE: &str = "buildpack-deps:stable";
const DEFAULT_MEMORY_MB: u32 = 4096;
const DEFAULT_PROCESSES: u32 = 1024;
/// The container's own process does nothing. Commands are started beside it.
const IDLE: [&str; 3] = ["sh", "-c", "while :; do sleep 86400; done"];

pub fn image(setup: &KeeperSetup) -> &str {
    setup.sandbox.image.as_deref().unwrap_or(DEFAULT_IMAGE)
}

/// A container that enforces `fence`.
pub fn container(setup: &KeeperSetup, fence: &Fence) -> ContainerCreateBody {
    let sandbox = &setup.sandbox;
    let memory_bytes = i64::from(sandbox.memory_mb.unwrap_or(DEFAULT_MEMORY_MB)) << 20;
    let network = if fence.network { "bridge" } else { "none" };
    let host = HostConfig {
        mounts: Some(mounts(fence)),
        network_mode: Some(network.into()),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into()]),
        memory: Some(memory_bytes),
        memory_swap: Some(memory_bytes),
        pids_limit: Some(sandbox.processes.unwrap_or(DEFAULT_PROCESSES).into()),
        init: Some(true),
        ..Default::default()
    };
    ContainerCreateBody {
        image: Some(image(setup).into()),
        entrypoint: Some(IDLE.map(String::from).into()),
        user: Some(format!("{}:{}", geteuid().as_raw(), getegid().as_raw())),
        env: Some(variables(setup)),
        labels: Some(HashMap::from([(RUN_LABEL.into(), setup.run.to_string())])),
        host_config: Some(host),
        ..Default::default()
    }
}

/// Of the user's variables, only those that the settings name enter the container.
fn variables(setup: &KeeperSetup) -> Vec<String> {
    let mut variables = Vec::new();
    for (name, value) in UNATTENDED {
        variables.push(format!("{name}={value}"));
    }
    for name in &setup.sandbox.pass_env {
        if let Ok(value) = std::env::var(name) {
            variables.push(format!("{name}={value}"));
        }
    }
    variables.push("HOME=/tmp".to_owned());
    variables
}

/// Only the run's own paths enter the container.
fn mounts(fence: &Fence) -> Vec<Mount> {
    let paths = fence.existing();
    let mut mounts = Vec::new();
    for (path, access) in &paths {
        let (kind, source) = match access {
            FenceAccess::Write | FenceAccess::Read => {
                (MountType::BIND, Some(path.display().to_string()))
            }
            FenceAccess::Scratch | FenceAccess::Guard => continue,
            FenceAccess::Hide if !lies_in_mounted_folder(path, &paths) => continue,
            FenceAccess::Hide if path.is_file() => (MountType::BIND, Some("/dev/null".to_owned())),
            FenceAccess::Hide => (MountType::TMPFS, None),
        };
        mounts.push(Mount {
            typ: Some(kind),
            source,
            target: Some(path.display().to_string()),
            read_only: Some(*access != FenceAccess::Write),
            ..Default::default()
        });
    }
    mounts
}

/// `paths` come parents first, so the last one above `path` is the one that decides.
fn lies_in_mounted_folder(path: &Path, paths: &[(PathBuf, FenceAccess)]) -> bool {
    let above = paths
        .iter()
        .rfind(|(other, _)| path.starts_with(other) && other != path);
    matches!(above, Some((_, FenceAccess::Write | FenceAccess::Read)))
}
