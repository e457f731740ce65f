//! Asks one of the user's package managers which registries it uses.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::setup::ProxySetup;
use crate::ecosystem::{Registry, RegistryQuery};

const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
const OUTPUT_BYTES_MAX: u64 = 1 << 20;

/// Blocks. A manager that is missing, fails or hangs has no registries.
pub fn registries_of(query: &RegistryQuery, setup: &ProxySetup) -> Vec<Registry> {
    let path = setup.variable("PATH").unwrap_or_default();
    if !std::env::split_paths(&path).any(|folder| folder.join(query.program).is_file()) {
        return Vec::new();
    }
    match output_of(query.script, setup) {
        Ok(output) => {
            let mut registries = (query.read)(&String::from_utf8_lossy(&output));
            registries.retain(|registry| ["http", "https"].contains(&registry.url.scheme()));
            registries
        }
        Err(error) => {
            tracing::warn!("cannot ask {} for its registries: {error}", query.program);
            Vec::new()
        }
    }
}

/// The keeper reaps every child, so the end of the output is the only sign that this one is done.
fn output_of(script: &str, setup: &ProxySetup) -> io::Result<Vec<u8>> {
    let (reader, writer) = io::pipe()?;
    let child = Command::new("/bin/sh")
        .args(["-c", script])
        .env_clear()
        .envs(setup.variables.iter().cloned())
        .env("PWD", &setup.folder)
        .current_dir(&setup.folder)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let mut output = Vec::new();
        let _ = reader.take(OUTPUT_BYTES_MAX).read_to_end(&mut output);
        let _ = sender.send(output);
    })?;
    if let Ok(output) = receiver.recv_timeout(QUERY_TIMEOUT) {
        return Ok(output);
    }
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    Err(io::ErrorKind::TimedOut.into())
}
