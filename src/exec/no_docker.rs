//! Stands in for `docker/` in a build without the `docker` feature. Every call fails, so a command
//! that was meant for a container never runs outside one.

use std::io::PipeWriter;

use anyhow::{Result, bail};

use super::container_downloads::ContainerDownloads;
use super::launcher::Launcher;
use super::protocol::KeeperSetup;
use crate::domain::RunId;

const MISSING: &str = "this build cannot use Docker; build it with the Cargo feature `docker`";

pub fn docker_version() -> Result<String> {
    bail!(MISSING)
}

pub fn remove_leftovers(_: &RunId) -> Result<()> {
    bail!(MISSING)
}

pub fn container_launcher(
    _: &KeeperSetup,
    _: PipeWriter,
    _: Option<ContainerDownloads>,
) -> Result<Box<dyn Launcher>> {
    bail!(MISSING)
}
