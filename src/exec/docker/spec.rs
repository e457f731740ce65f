//! Describes a run's container to Docker: its image, limits, variables and mounts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bollard::models::{ContainerCreateBody, HostConfig, Mount, MountType};
use rustix::process::{getegid, geteuid};

use super::flavour::DaemonFlavour;
use super::mounts::{MountContent, TEMPORARY};
use crate::exec::environment::UNATTENDED;
use crate::exec::fence::Fence;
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

/// A container that has `mounts`, and the network that `fence` grants.
pub fn container(
    setup: &KeeperSetup,
    flavour: DaemonFlavour,
    fence: &Fence,
    mounts: &[(PathBuf, MountContent)],
) -> ContainerCreateBody {
    let sandbox = &setup.sandbox;
    let memory_bytes = i64::from(sandbox.memory_mb.unwrap_or(DEFAULT_MEMORY_MB)) << 20;
    let network = if fence.network { "bridge" } else { "none" };
    let mut host = HostConfig {
        network_mode: Some(network.into()),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(flavour.security_options()),
        userns_mode: flavour.user_namespace(),
        memory: Some(memory_bytes),
        memory_swap: Some(memory_bytes),
        pids_limit: Some(sandbox.processes.unwrap_or(DEFAULT_PROCESSES).into()),
        init: Some(true),
        ..Default::default()
    };
    for (target, content) in mounts {
        add_mount(&mut host, flavour, target, content);
    }
    ContainerCreateBody {
        image: Some(image(setup).into()),
        entrypoint: Some(IDLE.map(String::from).into()),
        user: Some(flavour.user(geteuid().as_raw(), getegid().as_raw())),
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
    variables.push(format!("HOME={TEMPORARY}"));
    variables
}

fn add_mount(host: &mut HostConfig, flavour: DaemonFlavour, path: &Path, content: &MountContent) {
    let target = path.display().to_string();
    let (kind, source) = match content {
        MountContent::Writable(source) | MountContent::ReadOnly(source) => {
            (MountType::BIND, Some(source.display().to_string()))
        }
        MountContent::Empty if path.is_file() => (MountType::BIND, Some("/dev/null".to_owned())),
        // Unless told not to, Podman fills a tmpfs with the files that it covers.
        MountContent::Empty if flavour.is_podman => {
            let folders = host.tmpfs.get_or_insert_default();
            folders.insert(target, "ro,notmpcopyup".to_owned());
            return;
        }
        MountContent::Empty => (MountType::TMPFS, None),
    };
    host.mounts.get_or_insert_default().push(Mount {
        typ: Some(kind),
        source,
        target: Some(target),
        read_only: Some(!matches!(content, MountContent::Writable(_))),
        ..Default::default()
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn podman_copies_nothing_into_a_hidden_folder() {
        let podman = DaemonFlavour::new(&["Podman Engine".to_owned()], &[], 0);
        let mut host = HostConfig::default();
        add_mount(&mut host, podman, Path::new("/usr"), &MountContent::Empty);
        assert_eq!(host.mounts, None);
        assert_eq!(host.tmpfs.unwrap()["/usr"], "ro,notmpcopyup");
    }
}
