//! Caps the memory and the processes of a keeper and all that it starts, where the system lets a
//! user do so. A cap that cannot be had is left out: nothing here fails a run.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use super::cgroups::{CgroupPlace, CgroupVersion, places, read};
use crate::domain::{RunId, Sandbox};
use crate::exec::fence::SandboxTier;

/// Threads count too.
const DEFAULT_PROCESSES: u64 = 8192;
const DEFAULT_MEMORY_PERCENT: u64 = 80;
/// Our cgroups are named `codeagent-RUN-PID`.
const PREFIX: &str = "codeagent-";

/// How a cap is enforced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CapMeans {
    Cgroup,
    /// For memory, this binds each process alone.
    Rlimit,
}

/// Which caps hold, and their sizes.
#[derive(Clone, Copy, Debug)]
pub struct HeldCaps {
    pub memory: Option<CapMeans>,
    pub memory_mb: u64,
    pub processes: Option<CapMeans>,
    pub process_count: u64,
}

/// The caps on this process. Dropping it calls [`Caps::release`].
pub struct Caps {
    held: HeldCaps,
    cgroups: Vec<OwnCgroup>,
    /// Kept open, as the sandbox's mounts may cover its path.
    memory_events: Option<File>,
    kills_seen: u64,
}

/// A cgroup that we created.
struct OwnCgroup {
    folder: PathBuf,
    place: CgroupPlace,
}

impl Caps {
    /// The process must have one thread, and must not have entered its namespaces.
    pub fn apply(run: &RunId, sandbox: &Sandbox) -> Self {
        let mut caps = Self::create(run.as_str(), sandbox);
        if caps.join().is_err() {
            caps.release();
            caps.cgroups.clear();
            caps.held.memory = None;
            caps.held.processes = None;
        }
        if caps.held.memory.is_none() && may_limit_data(sandbox) {
            lower(Resource::Data, caps.held.memory_mb << 20);
        }
        caps
    }

    /// Call this once the process is in its namespaces. Set any earlier, the limit would count all
    /// of the user's processes on the machine.
    pub fn apply_in_namespaces(&self) {
        if self.held.processes.is_none() && counts_processes_by_namespace() {
            lower(Resource::Nproc, self.held.process_count);
        }
    }

    /// What would hold for a keeper that this process starts, and that reaches `tier`.
    pub fn available(sandbox: &Sandbox, tier: &SandboxTier) -> HeldCaps {
        let mut held = Self::create("trial", sandbox).held;
        if held.memory.is_none() && may_limit_data(sandbox) {
            held.memory = Some(CapMeans::Rlimit);
        }
        if held.processes.is_none() && *tier == SandboxTier::Full && counts_processes_by_namespace()
        {
            held.processes = Some(CapMeans::Rlimit);
        }
        held
    }

    /// Whether a process has been killed for lack of memory since the last call.
    pub fn ran_out_of_memory(&mut self) -> bool {
        let Some(events) = &self.memory_events else {
            return false;
        };
        let mut buffer = [0; 512];
        let length = events.read_at(&mut buffer, 0).unwrap_or(0);
        let text = String::from_utf8_lossy(&buffer[..length]);
        let kills = number_after("oom_kill", &text).unwrap_or(self.kills_seen);
        let is_new = kills > self.kills_seen;
        self.kills_seen = kills;
        is_new
    }

    /// Moves this process back, and removes the cgroups if it was the last in them. Those that a
    /// killed keeper leaves are removed by the next keeper.
    pub fn release(&self) {
        for cgroup in &self.cgroups {
            if fs::remove_dir(&cgroup.folder).is_err() {
                _ = set(&cgroup.place.current, "cgroup.procs", 0);
                _ = fs::remove_dir(&cgroup.folder);
            }
        }
    }

    /// Creates the cgroups and sets their limits, without entering them.
    fn create(run: &str, sandbox: &Sandbox) -> Self {
        let name = format!("{PREFIX}{run}-{}", std::process::id());
        let held = HeldCaps {
            memory: None,
            memory_mb: sandbox.memory_mb.map_or_else(default_memory_mb, u64::from),
            processes: None,
            process_count: sandbox.processes.map_or(DEFAULT_PROCESSES, u64::from),
        };
        let mut caps = Self {
            held,
            cgroups: Vec::new(),
            memory_events: None,
            kills_seen: 0,
        };
        let [for_memory, for_processes] = places();
        // As for Docker, zero means no cap.
        if let Some(place) = for_memory
            && held.memory_mb > 0
        {
            _ = caps.limit_memory(place, &name, sandbox);
        }
        if let Some(place) = for_processes {
            _ = caps.limit_processes(place, &name);
        }
        caps
    }

    fn limit_memory(
        &mut self,
        place: CgroupPlace,
        name: &str,
        sandbox: &Sandbox,
    ) -> io::Result<()> {
        let bytes = self.held.memory_mb << 20;
        let (limit, swap, swap_bytes, events) = match place.version {
            CgroupVersion::One => (
                "memory.limit_in_bytes",
                "memory.memsw.limit_in_bytes",
                bytes,
                "memory.oom_control",
            ),
            CgroupVersion::Two => ("memory.max", "memory.swap.max", 0, "memory.events"),
        };
        let folder = self.cgroup_at(place, name)?;
        set(&folder, limit, bytes)?;
        // By default swap stays open, since a small machine may need it for an ordinary build.
        if sandbox.memory_mb.is_some() {
            _ = set(&folder, swap, swap_bytes);
        }
        self.memory_events = File::open(folder.join(events)).ok();
        self.held.memory = Some(CapMeans::Cgroup);
        Ok(())
    }

    fn limit_processes(&mut self, place: CgroupPlace, name: &str) -> io::Result<()> {
        // A cgroup beside the current one is not bound by that one's limit.
        if let Ok(limit) = read(&place.current.join("pids.max")).trim().parse::<u64>()
            && (limit < self.held.process_count || self.held.process_count == 0)
        {
            self.held.process_count = limit;
        }
        if self.held.process_count > 0 {
            let folder = self.cgroup_at(place, name)?;
            set(&folder, "pids.max", self.held.process_count)?;
            self.held.processes = Some(CapMeans::Cgroup);
        }
        Ok(())
    }

    /// Creates our cgroup at `place`, unless another controller has it there already.
    fn cgroup_at(&mut self, place: CgroupPlace, name: &str) -> io::Result<PathBuf> {
        let folder = place.parent.join(name);
        for cgroup in &self.cgroups {
            if cgroup.folder == folder {
                return Ok(folder);
            }
            // A process is in only one cgroup of a hierarchy.
            if cgroup.place.current == place.current {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
        }
        sweep(&place.parent);
        fs::create_dir(&folder)?;
        self.cgroups.push(OwnCgroup {
            folder: folder.clone(),
            place,
        });
        Ok(folder)
    }

    fn join(&self) -> io::Result<()> {
        for cgroup in &self.cgroups {
            let members = match cgroup.place.version {
                // Moving just our one thread spares the wait for a lock on all processes.
                CgroupVersion::One => "tasks",
                CgroupVersion::Two => "cgroup.procs",
            };
            // Zero names the writer.
            set(&cgroup.folder, members, 0)?;
        }
        Ok(())
    }
}

impl Drop for Caps {
    fn drop(&mut self) {
        self.release();
    }
}

fn set(cgroup: &Path, file: &str, value: u64) -> io::Result<()> {
    let mut file = File::options().write(true).open(cgroup.join(file))?;
    file.write_all(value.to_string().as_bytes())
}

/// Removes the cgroups of keepers that have died. The kernel refuses to remove one that is in use.
fn sweep(parent: &Path) {
    let Ok(entries) = fs::read_dir(parent) else {
        return;
    };
    for entry in entries.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some(rest) = name.strip_prefix(PREFIX)
            && let Some((_, pid)) = rest.split_once('-')
            && pid.parse::<u32>().is_ok()
            && !Path::new("/proc").join(pid).exists()
        {
            _ = fs::remove_dir(entry.path());
        }
    }
}

/// Zero if the machine does not say how much it has.
fn default_memory_mb() -> u64 {
    let kilobytes = number_after("MemTotal:", &read(Path::new("/proc/meminfo")));
    (kilobytes.unwrap_or(0) >> 10) * DEFAULT_MEMORY_PERCENT / 100
}

/// The number on the line whose first word is `name`.
fn number_after(name: &str, text: &str) -> Option<u64> {
    for line in text.lines() {
        let mut words = line.split_whitespace();
        if words.next() == Some(name) {
            return words.next()?.parse().ok();
        }
    }
    None
}

/// Never by default: the limit counts memory that is only reserved, which breaks sanitizers.
fn may_limit_data(sandbox: &Sandbox) -> bool {
    cfg!(target_os = "linux") && sandbox.memory_mb.is_some_and(|megabytes| megabytes > 0)
}

/// Root is exempt from the limit.
fn counts_processes_by_namespace() -> bool {
    let release = read(Path::new("/proc/sys/kernel/osrelease"));
    !geteuid().is_root() && kernel_version(&release) >= Some((5, 14))
}

fn kernel_version(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|character: char| !character.is_ascii_digit());
    let major = numbers.next()?.parse().ok()?;
    let minor = numbers.next()?.parse().ok()?;
    Some((major, minor))
}

/// Never raises a limit. Zero means none.
fn lower(resource: Resource, cap: u64) {
    if cap == 0 {
        return;
    }
    let old = getrlimit(resource);
    let new = Rlimit {
        current: Some(old.current.unwrap_or(cap).min(cap)),
        maximum: Some(old.maximum.unwrap_or(cap).min(cap)),
    };
    _ = setrlimit(resource, new);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_files_are_read() {
        for (name, text, number) in [
            (
                "oom_kill",
                "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
                Some(2),
            ),
            ("oom_kill", "oom 4\noom_kill 3\noom_group_kill 0\n", Some(3)),
            ("oom_kill", "oom_kill_disable 0\n", None),
            ("MemTotal:", "MemTotal:    2048 kB\n", Some(2048)),
        ] {
            assert_eq!(number_after(name, text), number, "{text}");
        }
        assert_eq!(kernel_version("5.14.0-427.el9\n"), Some((5, 14)));
        assert_eq!(kernel_version("6.1-rc2"), Some((6, 1)));
        assert_eq!(kernel_version(""), None);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn only_the_cgroups_of_dead_keepers_are_swept() {
        let parent = tempfile::tempdir().unwrap();
        let cases = [
            (format!("codeagent-a1-{}", std::process::id()), true),
            ("codeagent-a1-99999999".to_owned(), false),
            ("codeagent-server.service".to_owned(), true),
            ("other-a1-99999999".to_owned(), true),
        ];
        for (name, _) in &cases {
            fs::create_dir(parent.path().join(name)).unwrap();
        }
        sweep(parent.path());
        for (name, stays) in cases {
            assert_eq!(parent.path().join(&name).exists(), stays, "{name}");
        }
    }
}
