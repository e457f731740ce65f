//! macOS: Seatbelt for the sandbox, and `ps` and `sysctl` for what Linux has in `/proc`.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::LazyLock;

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};

use super::seatbelt;
use crate::exec::fence::{Fence, Mounting, SandboxTier};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Confines commands by starting them through `sandbox-exec`.
pub struct OsSandbox {
    available: bool,
}

impl OsSandbox {
    pub fn enter(_: Option<String>, _: &[u16], _: &mut super::Caps) -> Result<Self> {
        Ok(Self {
            available: Path::new(SANDBOX_EXEC).exists(),
        })
    }

    pub fn tier(&self) -> SandboxTier {
        if self.available {
            SandboxTier::Seatbelt
        } else {
            SandboxTier::None(format!("{SANDBOX_EXEC} is missing"))
        }
    }

    pub fn command(&self, fence: &Fence, program: &Path) -> Command {
        if !self.available {
            return Command::new(program);
        }
        let mut command = Command::new(SANDBOX_EXEC);
        command
            .args(seatbelt::arguments(
                &fence.in_effect(Mounting::Unavailable),
                fence.network,
            ))
            .arg(program);
        command
    }

    /// Commands share the host's loopback, so the proxy takes any free port there.
    pub fn listen(&self, _: &[u16]) -> Result<Vec<TcpListener>> {
        if !self.available {
            return Ok(Vec::new());
        }
        Ok(vec![TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?])
    }

    pub fn within<T>(&mut self, _: &Fence, work: impl FnOnce() -> T) -> Result<T> {
        Ok(work())
    }

    pub fn spawn(&mut self, _: &Fence, mut command: Command) -> Result<io::Result<Child>> {
        Ok(command.spawn())
    }
}

/// What a program prints. Empty if it cannot be run.
fn output(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output();
    output
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default()
}

pub fn boot_id() -> String {
    static ID: LazyLock<String> =
        LazyLock::new(|| output("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"]));
    ID.chars().take(8).collect()
}

pub fn is_network_filesystem(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|stats| stats.f_flags & libc::MNT_LOCAL as u32 == 0)
}

/// macOS has no way to adopt orphans; `kill_marked` finds them.
pub fn adopt_orphans() {}

pub fn kill_children() {}

/// On macOS, reading another process's memory takes an entitlement already.
pub fn hide_memory() {}

/// Kills every process whose `variable` starts with `value`. A NUL in `value` matches its end.
pub fn kill_marked(variable: &str, value: &str) {
    let wanted = format!(" {variable}={}", value.replace('\0', " "));
    for line in output("/bin/ps", &["-axEww", "-o", "pid=,command="]).lines() {
        let pid = line
            .split_whitespace()
            .next()
            .and_then(|pid| Pid::from_raw(pid.parse().ok()?));
        if let Some(pid) = pid
            && format!("{line} ").contains(&wanted)
        {
            _ = kill_process(pid, Signal::KILL);
        }
    }
}
