//! The Linux sandbox: namespaces, Landlock and seccomp.
//!
//! All of these bind a thread and pass to its children. So each distinct fence gets one thread
//! that confines itself once and then only spawns, and a confined command costs what a bare one
//! does.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, anyhow};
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

use super::mounts;
use crate::exec::job::{Access, Fence, Tier};

/// The kernel's keyrings hold credentials; the others reach past every namespace.
const DENIED_CALLS: &[i64] = &[
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_open_by_handle_at,
    libc::SYS_io_uring_setup,
];

pub struct Sandbox {
    tier: Tier,
    /// A network with nothing but loopback, shared by all of the run's commands.
    network: Option<Arc<File>>,
    spawners: HashMap<Fence, Spawner>,
}

struct Spawner {
    commands: mpsc::Sender<Command>,
    children: mpsc::Receiver<Result<io::Result<Child>>>,
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only `FILES` can invalidate descriptors, and no caller passes it.
    Ok(unsafe { thread::unshare_unsafe(flags) }?)
}

impl Sandbox {
    /// With namespaces, this returns in a child that is process 1 of the run's own process tree.
    /// The process must have one thread.
    pub fn enter(without_namespaces: Option<String>, ports: &[u16]) -> Result<Self> {
        let (tier, network) = match without_namespaces {
            Some(why) if has_landlock() => (Tier::WritesOnly(why), None),
            Some(why) => (Tier::None(format!("{why}, and no Landlock")), None),
            None => {
                enter_namespaces().context("no namespaces")?;
                (
                    Tier::Full,
                    Some(Arc::new(
                        private_network(ports).context("no network namespace")?,
                    )),
                )
            }
        };
        Ok(Self {
            tier,
            network,
            spawners: HashMap::new(),
        })
    }

    pub fn tier(&self) -> Tier {
        self.tier.clone()
    }

    pub fn command(&self, _: &Fence, program: &Path) -> Command {
        Command::new(program)
    }

    /// The outer error is the sandbox's, the inner one the command's.
    pub fn spawn(&mut self, fence: &Fence, mut command: Command) -> Result<io::Result<Child>> {
        if matches!(self.tier, Tier::None(_)) {
            return Ok(command.spawn());
        }
        if !self.spawners.contains_key(fence) {
            self.spawners.insert(
                fence.clone(),
                Spawner::start(fence.clone(), self.network.clone()),
            );
        }
        let spawner = &self.spawners[fence];
        _ = spawner.commands.send(command);
        spawner
            .children
            .recv()
            .map_err(|_| anyhow!("the fence could not be set up"))?
    }
}

impl Spawner {
    fn start(fence: Fence, network: Option<Arc<File>>) -> Self {
        let (commands, inbox) = mpsc::channel::<Command>();
        let (outbox, children) = mpsc::channel();
        std::thread::spawn(move || match confine_thread(&fence, network.as_deref()) {
            Err(error) => _ = outbox.send(Err(error)),
            Ok(()) => {
                for mut command in inbox {
                    let child = command.spawn();
                    // The command holds our copy of the output pipe.
                    drop(command);
                    _ = outbox.send(Ok(child));
                }
            }
        });
        Self { commands, children }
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

fn enter_namespaces() -> Result<()> {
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
            std::process::exit(0);
        }
    }
    // When process 1 dies, the kernel kills every command.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(mount(
        "proc",
        "/proc",
        "proc",
        MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
        None,
    )?)
}

fn private_network(ports: &[u16]) -> Result<File> {
    let create = || -> Result<(File, Vec<TcpListener>)> {
        unshare(UnshareFlags::NEWNET)?;
        let socket = std::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        // SAFETY: all zeroes is a valid `ifreq`, and the call only reads it.
        let raised = unsafe {
            let mut request: libc::ifreq = std::mem::zeroed();
            request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
        };
        if raised != 0 {
            return Err(io::Error::last_os_error().into());
        }
        let listeners = ports
            .iter()
            .map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)));
        Ok((
            File::open("/proc/thread-self/ns/net")?,
            listeners.collect::<io::Result<_>>()?,
        ))
    };
    let created = std::thread::scope(|scope| scope.spawn(create).join());
    let (network, listeners) = created.map_err(|_| anyhow!("the thread panicked"))??;
    for (listener, port) in listeners.into_iter().zip(ports.to_vec()) {
        std::thread::spawn(move || {
            for inner in listener.incoming().flatten() {
                _ = forward(inner, port);
            }
        });
    }
    Ok(network)
}

/// Joins a connection made in the sandbox to the same port on the host.
fn forward(inner: TcpStream, port: u16) -> io::Result<()> {
    let outer = TcpStream::connect(("localhost", port))?;
    for (mut from, mut to) in [(inner.try_clone()?, outer.try_clone()?), (outer, inner)] {
        to.set_nodelay(true)?;
        std::thread::spawn(move || {
            _ = io::copy(&mut from, &mut to);
            _ = to.shutdown(Shutdown::Write);
        });
    }
    Ok(())
}

fn confine_thread(fence: &Fence, network: Option<&File>) -> Result<()> {
    let paths = fence.existing();
    if let Some(network) = network {
        unshare(UnshareFlags::FS | UnshareFlags::NEWNS)?;
        mounts::build(&paths).context("cannot build the sandbox's mounts")?;
        if !fence.network {
            thread::move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
        }
    }
    drop_capabilities()?;
    restrict_writes(&paths, network.is_some()).context("Landlock")?;
    filter_calls().context("seccomp")
}

/// Root keeps only its power over files, which the other fences bound.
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

fn restrict_writes(paths: &[(PathBuf, Access)], has_namespaces: bool) -> Result<()> {
    let writes = AccessFs::from_write(ABI::V9);
    let writable = paths
        .iter()
        .filter(|(_, access)| matches!(access, Access::Write | Access::Scratch));
    let writable = writable
        .map(|(path, _)| path.as_path())
        .chain(mounts::DEVICES.iter().map(Path::new));
    // With namespaces, the run's commands see only each other, and may stop each other.
    let scopes = if has_namespaces {
        Scope::AbstractUnixSocket.into()
    } else {
        Scope::from_all(ABI::V6)
    };
    let terminals = ["/dev/shm", "/dev/ptmx"]
        .into_iter()
        .chain(has_namespaces.then_some("/dev/pts"));
    let ruleset = Ruleset::default()
        .handle_access(writes)?
        .scope(scopes)?
        .create()?;
    ruleset
        .add_rules(path_beneath_rules(
            writable.chain(terminals.map(Path::new)),
            writes,
        ))?
        .restrict_self()?;
    Ok(())
}

fn filter_calls() -> Result<()> {
    // Sockets to the hypervisor belong to no network namespace.
    let vsock = SeccompCondition::new(
        0,
        SeccompCmpArgLen::Dword,
        SeccompCmpOp::Eq,
        libc::AF_VSOCK as u64,
    )?;
    let denied = DENIED_CALLS.iter().map(|call| (*call, Vec::new()));
    let rules = denied
        .chain([(libc::SYS_socket, vec![SeccompRule::new(vec![vsock])?])])
        .collect();
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        refuse,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
