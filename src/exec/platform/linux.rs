//! The Linux sandbox: namespaces, Landlock and seccomp.
//!
//! All of these bind a thread and pass to its children. So each distinct fence gets one thread
//! that confines itself once and then only spawns, and a confined command costs what a bare one
//! does.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{
    Pid, Signal, WaitOptions, getegid, geteuid, set_parent_process_death_signal, waitpid,
};
use rustix::thread::{self, CapabilitySet, CapabilitySets, LinkNameSpaceType, UnshareFlags};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::caps::Caps;
use super::layers::CacheLayers;
use super::mounts;
use super::network::{listen_in, private_network};
use super::processes::unshare;
use crate::exec::fence::{Fence, FenceAccess, Mounting, SandboxTier};

/// The kernel's keyrings hold credentials; the others reach past every namespace.
const DENIED_CALLS: &[i64] = &[
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_open_by_handle_at,
    libc::SYS_io_uring_setup,
];

/// The sandbox of one run's commands.
pub struct OsSandbox {
    tier: SandboxTier,
    /// A network with nothing but loopback, shared by all of the run's commands.
    network: Option<Arc<File>>,
    layers: CacheLayers,
    threads: HashMap<Fence, ConfinedThread>,
}

/// A thread that is confined to one fence, and does the work that it is sent.
struct ConfinedThread(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl OsSandbox {
    /// With namespaces, this returns in a child that is process 1 of the run's own process tree.
    /// `without_namespaces` is the reason to do without them. `ports` are the host's ports that
    /// commands may reach. The process must have one thread.
    pub fn enter(
        without_namespaces: Option<String>,
        ports: &[u16],
        caps: &mut Caps,
    ) -> Result<Self> {
        let (tier, network) = match without_namespaces {
            Some(why) if has_landlock() => (SandboxTier::WritesOnly(why), None),
            Some(why) => (SandboxTier::None(format!("{why}, and no Landlock")), None),
            None => {
                enter_namespaces(caps).context("no namespaces")?;
                let network = private_network(ports).context("no network namespace")?;
                (SandboxTier::Full, Some(Arc::new(network)))
            }
        };
        Ok(Self {
            tier,
            network,
            layers: CacheLayers::default(),
            threads: HashMap::new(),
        })
    }

    pub fn tier(&self) -> SandboxTier {
        self.tier.clone()
    }

    /// The command to pass to `spawn`. Linux needs no wrapper program, as macOS does.
    pub fn command(&self, _: &Fence, program: &Path) -> Command {
        Command::new(program)
    }

    /// Listens on the commands' loopback, on those of `ports` that are free. Without a network of
    /// their own, commands need no proxy, and there are no listeners.
    pub fn listen(&self, ports: &[u16]) -> Result<Vec<TcpListener>> {
        match &self.network {
            Some(network) => listen_in(network, ports),
            None => Ok(Vec::new()),
        }
    }

    /// The outer error is the sandbox's, the inner one the command's.
    pub fn spawn(&mut self, fence: &Fence, mut command: Command) -> Result<io::Result<Child>> {
        // The command holds our copy of the output pipe, and is dropped with the closure.
        self.within(fence, move || command.spawn())
    }

    /// Does `work` as a command behind `fence` would.
    pub fn within<T: Send + 'static>(
        &mut self,
        fence: &Fence,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        if matches!(self.tier, SandboxTier::None(_)) {
            return Ok(work());
        }
        if !self.threads.contains_key(fence) {
            let thread = self.confine_new_thread(fence)?;
            self.threads.insert(fence.clone(), thread);
        }
        let (sender, result) = mpsc::channel();
        _ = self.threads[fence]
            .0
            .send(Box::new(move || _ = sender.send(work())));
        result.recv().context("the fence's thread has ended")
    }

    fn confine_new_thread(&mut self, fence: &Fence) -> Result<ConfinedThread> {
        let mut paths = match self.network {
            Some(_) => fence.in_effect(Mounting::Available),
            None => fence.in_effect(Mounting::Unavailable),
        };
        self.layers.mount_all(&mut paths);
        let fence = fence.clone();
        let network = self.network.clone();
        let (sender, inbox) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let (report, confined) = mpsc::channel();
        std::thread::spawn(move || {
            _ = report.send(confine_thread(&fence, &paths, network.as_deref()));
            // After a failure the sender is dropped, so nothing comes.
            for work in inbox {
                work();
            }
        });
        confined.recv().context("the fence could not be set up")??;
        Ok(ConfinedThread(sender))
    }
}

fn has_landlock() -> bool {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    // Before its third version, Landlock does not stop truncation.
    required
        .handle_access(AccessFs::from_write(ABI::V3))
        .and_then(Ruleset::create)
        .is_ok()
}

/// Forks. Only the child returns; the parent waits for it, and exits.
fn enter_namespaces(caps: &mut Caps) -> Result<()> {
    let uid = geteuid().as_raw();
    let gid = getegid().as_raw();
    let own = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    // In a user namespace, root would lose its access to other users' files.
    if uid != 0 || unshare(own).is_err() {
        unshare(UnshareFlags::NEWUSER | own)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
    }
    mount_change(
        "/",
        MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM,
    )?;
    mounts::probe()?;
    // SAFETY: the process has one thread, so the child inherits no lock that another holds.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error().into()),
        0 => {}
        child => {
            _ = waitpid(Pid::from_raw(child), WaitOptions::empty());
            caps.release();
            std::process::exit(0);
        }
    }
    caps.apply_in_namespaces();
    // When process 1 dies, the kernel kills every command.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    Ok(mount("proc", "/proc", "proc", flags, None)?)
}

/// `network` is the run's private network. Without one, there are no namespaces at all.
fn confine_thread(
    fence: &Fence,
    paths: &[(PathBuf, FenceAccess)],
    network: Option<&File>,
) -> Result<()> {
    if let Some(network) = network {
        unshare(UnshareFlags::FS | UnshareFlags::NEWNS)?;
        mounts::build(paths, &fence.links()).context("cannot build the sandbox's mounts")?;
        if !fence.network {
            thread::move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
        }
    }
    drop_capabilities()?;
    restrict_writes(paths, network.is_some()).context("Landlock")?;
    filter_calls().context("seccomp")
}

/// Root keeps only its power over files, which the mounts and Landlock limit.
fn drop_capabilities() -> io::Result<()> {
    let over_files = CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN;
    let kept = if geteuid().is_root() {
        over_files
    } else {
        CapabilitySet::empty()
    };
    let kept = kept & thread::capabilities(None)?.permitted;
    // With this set, `exec` cannot give back what we drop.
    thread::set_no_new_privs(true)?;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    Ok(thread::set_capabilities(None, sets)?)
}

fn restrict_writes(paths: &[(PathBuf, FenceAccess)], has_namespaces: bool) -> Result<()> {
    let writes = AccessFs::from_write(ABI::V9);
    let mut writable: Vec<&Path> = Vec::new();
    for (path, access) in paths {
        if access.is_writable() {
            writable.push(path.as_path());
        }
    }
    writable.extend(mounts::DEVICES.iter().map(Path::new));
    writable.extend(["/dev/shm", "/dev/ptmx"].map(Path::new));
    if has_namespaces {
        // Only then are these terminals the run's own.
        writable.push(Path::new("/dev/pts"));
    }
    // With namespaces, the run's commands see only each other, and may stop each other.
    let scopes = if has_namespaces {
        Scope::AbstractUnixSocket.into()
    } else {
        Scope::from_all(ABI::V6)
    };
    Ruleset::default()
        .handle_access(writes)?
        .scope(scopes)?
        .create()?
        .add_rules(path_beneath_rules(writable, writes))?
        .restrict_self()?;
    Ok(())
}

/// Makes the system calls that would reach out of the sandbox fail.
fn filter_calls() -> Result<()> {
    let mut denied: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
    for call in DENIED_CALLS {
        // Without a rule, a call is denied whatever its arguments.
        denied.insert(*call, Vec::new());
    }
    // Sockets to the hypervisor belong to no network namespace.
    let vsock = SeccompCondition::new(
        0,
        SeccompCmpArgLen::Dword,
        SeccompCmpOp::Eq,
        libc::AF_VSOCK as u64,
    )?;
    denied.insert(libc::SYS_socket, vec![SeccompRule::new(vec![vsock])?]);
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(
        denied,
        SeccompAction::Allow,
        refuse,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
