//! Finds and controls processes, and reads facts about the machine, on Linux.

use std::fs;
use std::io;
use std::path::Path;

use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};
use rustix::thread::{self, UnshareFlags};

/// Filesystems on which SQLite's shared-memory log is unsafe: NFS, SMB, CIFS, SMB2, 9p, Ceph.
const NETWORK_FILESYSTEMS: &[u32] = &[
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x0102_1997,
    0x00c3_6400,
];

/// Differs after each restart of the machine, when unsynced files may have been lost.
pub fn boot_id() -> String {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    id.chars().take(8).collect()
}

pub fn is_network_filesystem(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|stats| NETWORK_FILESYSTEMS.contains(&(stats.f_type as u32)))
}

/// Moves the calling thread into new namespaces.
pub(super) fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only `FILES` can invalidate descriptors, and no caller passes it.
    Ok(unsafe { thread::unshare_unsafe(flags) }?)
}

/// Makes this process the parent of any descendant whose own parent dies.
pub fn adopt_orphans() {
    _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Keeps the user's other processes from reading our memory and environment.
pub fn hide_memory() {
    _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

/// The processes whose `/proc/PID/{file}` has content that `matches` accepts.
fn processes_where(file: &str, matches: impl Fn(&[u8]) -> bool) -> Vec<Pid> {
    let Ok(entries) = fs::read_dir("/proc") else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for entry in entries.flatten() {
        if let Ok(number) = entry.file_name().to_string_lossy().parse::<i32>()
            && let Some(pid) = Pid::from_raw(number)
            && let Ok(content) = fs::read(entry.path().join(file))
            && matches(&content)
        {
            found.push(pid);
        }
    }
    found
}

/// Kills every process whose `variable` starts with `value`. A NUL in `value` matches its end.
pub fn kill_marked(variable: &str, value: &str) {
    let wanted = format!("{variable}={value}");
    let marked = |environment: &[u8]| {
        environment
            .split_inclusive(|byte| *byte == 0)
            .any(|pair| pair.starts_with(wanted.as_bytes()))
    };
    // A process may fork while we look, so look again.
    for _ in 0..20 {
        let found = processes_where("environ", marked);
        if found.is_empty() {
            return;
        }
        for pid in found {
            _ = process::kill_process(pid, Signal::KILL);
        }
    }
}

/// Kills our children, and theirs as we adopt them.
pub fn kill_children() {
    let me = process::getpid().as_raw_nonzero().to_string();
    let is_child = |stat: &[u8]| {
        let stat = String::from_utf8_lossy(stat);
        // The line reads `PID (NAME) STATE PARENT ...`.
        stat.rsplit_once(") ")
            .is_some_and(|(_, rest)| rest.split(' ').nth(1) == Some(&me))
    };
    while process::wait(WaitOptions::NOHANG).is_ok() {
        let mut killed_any = false;
        for child in processes_where("stat", is_child) {
            killed_any |= process::kill_process(child, Signal::KILL).is_ok();
        }
        if !killed_any || process::wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}
