//! Facts about processes and the machine, from Linux's `/proc` and `prctl`.

use std::fs;
use std::path::Path;

use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};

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

pub fn adopt_orphans() {
    _ = process::set_child_subreaper(Some(process::getpid()));
}

/// Keeps the user's other processes from reading our memory and environment.
pub fn hide_memory() {
    _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

fn processes_where(file: &str, matches: impl Fn(&[u8]) -> bool) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let found = entries.filter_map(|entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        matches(&fs::read(entry.path().join(file)).ok()?).then_some(pid)
    });
    found.collect()
}

/// Kills every process whose `variable` starts with `value`.
pub fn kill_marked(variable: &str, value: &str) {
    let wanted = format!("{variable}={value}");
    let marked = |environment: &[u8]| {
        environment
            .split_inclusive(|byte| *byte == 0)
            .any(|pair| pair.starts_with(wanted.as_bytes()))
    };
    // One may fork while we look.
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
        stat.rsplit_once(") ")
            .is_some_and(|(_, rest)| rest.split(' ').nth(1) == Some(&me))
    };
    while process::wait(WaitOptions::NOHANG).is_ok() {
        let killed = processes_where("stat", is_child)
            .into_iter()
            .filter(|pid| process::kill_process(*pid, Signal::KILL).is_ok());
        if killed.count() == 0 || process::wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}
