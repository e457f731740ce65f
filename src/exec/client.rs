//! The agent's end of the keeper: starts the keeper's process, and sends it requests.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::environment::Environment;
use super::error::sandbox_failure;
use super::fence::SandboxTier;
use super::interrupt::Interrupt;
use super::job::{CommandOutcome, Job, JobAction};
use super::keeper::call_waiting_keeper;
use super::notes::{Record, read_record};
use super::protocol::{
    JOB_VARIABLE, KEEPER_ARGUMENT, KeeperRequest, KeeperResponse, KeeperSetup, send,
};
use super::{docker, platform};
use crate::domain::{Halt, SandboxKind};
use crate::proxy::ProxySetup;

const LOCK_POLL_EVERY: Duration = Duration::from_millis(5);
const ADOPTION_WAIT: Duration = Duration::from_secs(10);
/// Removing containers takes the longest.
const DISMISSAL_WAIT: Duration = Duration::from_secs(30);

/// A connection to a running keeper. Dropping it ends the keeper and all that it started.
pub struct Keeper {
    socket: BufReader<UnixStream>,
    process: Option<Child>,
    setup: KeeperSetup,
    pub tier: SandboxTier,
}

/// What a keeper said when it was started.
enum KeeperStart {
    Ready(Box<Keeper>),
    /// It could not set the sandbox up, for this reason.
    Refused(String),
}

/// The keeper died under a job.
#[derive(Debug)]
struct KeeperGone;

impl std::fmt::Display for KeeperGone {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("the keeper process ended unexpectedly")
    }
}

impl std::error::Error for KeeperGone {}

/// Why a job took no input.
#[derive(Debug)]
struct TypingRefused(String);

impl std::fmt::Display for TypingRefused {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for TypingRefused {}

impl Keeper {
    /// `program` is our own binary.
    pub fn start(
        program: &Path,
        setup: &KeeperSetup,
        environment: &Environment,
        proxy: &ProxySetup,
    ) -> Result<Self> {
        fs::create_dir_all(&setup.folder)?;
        fs::create_dir_all(&setup.logs)?;
        let started = match Self::spawn(program, setup, environment, proxy, None)? {
            // A process cannot leave a namespace that turned out useless, so start afresh.
            KeeperStart::Refused(why) if setup.sandbox.kind == SandboxKind::Os => {
                Self::spawn(program, setup, environment, proxy, Some(why.as_str()))?
            }
            started => started,
        };
        match started {
            KeeperStart::Ready(keeper) => Ok(*keeper),
            KeeperStart::Refused(why) => Err(sandbox_failure(why)),
        }
    }

    /// `without_namespaces` is the reason why an earlier keeper could not use namespaces.
    fn spawn(
        program: &Path,
        setup: &KeeperSetup,
        environment: &Environment,
        proxy: &ProxySetup,
        without_namespaces: Option<&str>,
    ) -> Result<KeeperStart> {
        let (ours, theirs) = UnixStream::pair()?;
        let process = Command::new(program)
            .arg(KEEPER_ARGUMENT)
            .arg(serde_json::to_string(setup)?)
            .args(without_namespaces)
            .env_clear()
            .envs(environment.shared.iter().cloned())
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot start {}", program.display()))?;
        let mut keeper = Self {
            socket: BufReader::new(ours),
            process: Some(process),
            setup: setup.clone(),
            tier: SandboxTier::Off,
        };
        if setup.sandbox.kind != SandboxKind::Off {
            // A keeper that cannot start says why, and may have gone by now.
            _ = send(
                keeper.socket.get_ref(),
                &KeeperRequest::Downloads(proxy.clone()),
            );
        }
        match keeper.receive()? {
            KeeperResponse::Ready(tier) => {
                keeper.tier = tier;
                Ok(KeeperStart::Ready(Box::new(keeper)))
            }
            KeeperResponse::Refused(why) => Ok(KeeperStart::Refused(why)),
            _ => Err(KeeperGone.into()),
        }
    }

    /// Whether `error` says that the keeper has died.
    pub fn is_gone(error: &anyhow::Error) -> bool {
        error.is::<KeeperGone>()
    }

    /// Whether `error` only says why a job took no input.
    pub fn refused_typing(error: &anyhow::Error) -> bool {
        error.is::<TypingRefused>()
    }

    /// An interrupt stops the job, and its outcome says so.
    pub fn run(
        &mut self,
        job: Job,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<CommandOutcome> {
        match self.request(&KeeperRequest::Run(job), interrupt, progress)? {
            Some(outcome) => Ok(outcome),
            None => Err(KeeperGone.into()),
        }
    }

    /// Waits for, types into or stops a job that was left running. `None` if there is no such job.
    pub fn background(
        &mut self,
        id: u64,
        action: JobAction,
        output_bytes: usize,
        interrupt: &Interrupt,
    ) -> Result<Option<CommandOutcome>> {
        let request = KeeperRequest::Background {
            id,
            action,
            output_bytes,
        };
        self.request(&request, interrupt, &mut |_| {})
    }

    /// Starts a server that ends with the keeper, and returns its input and its output.
    pub fn serve(&mut self, mut job: Job, interrupt: &Interrupt) -> Result<(File, File)> {
        let input = self.setup.folder.join(format!("{}.in", job.id));
        let output = self.setup.folder.join(format!("{}.out", job.id));
        platform::make_fifo(&input)?;
        platform::make_fifo(&output)?;
        // Opening one end of a named pipe fails or blocks until the other end is open.
        let _placeholder = nonblocking().read(true).open(&input)?;
        let writer = nonblocking().write(true).open(&input)?;
        let reader = nonblocking().read(true).open(&output)?;
        job.input = Some(input.clone());
        let request = KeeperRequest::Serve {
            job,
            output: output.clone(),
        };
        let started = self.request(&request, interrupt, &mut |_| {});
        fs::remove_file(&input)?;
        fs::remove_file(&output)?;
        started?;
        // Callers expect blocking reads and writes.
        for end in [&writer, &reader] {
            rustix::io::ioctl_fionbio(end, false)?;
        }
        Ok((writer, reader))
    }

    /// Sends a request and waits for its outcome, if it has one.
    fn request(
        &mut self,
        request: &KeeperRequest,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Option<CommandOutcome>> {
        send(self.socket.get_ref(), request).map_err(|_| KeeperGone)?;
        let mut stopping = false;
        loop {
            if !stopping
                && self.socket.buffer().is_empty()
                && interrupt.wait_for(self.socket.get_ref().as_fd()).is_err()
            {
                stopping = true;
                send(self.socket.get_ref(), &KeeperRequest::Stop).map_err(|_| KeeperGone)?;
            }
            match self.receive()? {
                KeeperResponse::Progress(line) => progress(&line),
                KeeperResponse::Done(outcome) => return Ok(Some(outcome)),
                KeeperResponse::Refused(why) => {
                    // A launch that we stopped is no fault of the sandbox.
                    interrupt.check()?;
                    return Err(sandbox_failure(why));
                }
                KeeperResponse::NotTyped(why) => return Err(TypingRefused(why).into()),
                KeeperResponse::Missing
                | KeeperResponse::Ready(_)
                | KeeperResponse::Adopted { .. } => return Ok(None),
            }
        }
    }

    fn receive(&mut self) -> Result<KeeperResponse> {
        let mut line = String::new();
        self.socket.read_line(&mut line).map_err(|_| KeeperGone)?;
        Ok(serde_json::from_str(&line).map_err(|_| KeeperGone)?)
    }

    /// Waits until an earlier keeper has seen its command to the end. If it has kept a terminal,
    /// that keeper is returned. An interrupt stops the command and the keeper. Whatever outlived a
    /// killed keeper is removed.
    pub fn outlive(
        setup: &KeeperSetup,
        interrupt: &Interrupt,
        waiting: &mut dyn FnMut(),
    ) -> Result<Option<Self>> {
        let path = setup.lock_file();
        let Ok(lock) = File::options().read(true).write(true).open(path) else {
            return Ok(None);
        };
        while lock.try_lock().is_err() {
            if interrupt.check().is_err() {
                Interrupt::send(&setup.stop_pipe(), Halt::Interrupt);
            } else if let Some(keeper) = Self::adopt(setup) {
                return Ok(Some(keeper));
            }
            waiting();
            std::thread::sleep(LOCK_POLL_EVERY);
        }
        // A keeper empties its lock file as its last act.
        let was_killed = lock.metadata()?.len() > 0;
        if was_killed {
            platform::kill_marked(JOB_VARIABLE, &format!("{}:", setup.run));
            if setup.sandbox.kind == SandboxKind::Docker {
                docker::remove_leftovers(&setup.run)
                    .map_err(|error| sandbox_failure(format!("{error:#}")))?;
            }
            lock.set_len(0)?;
        }
        Ok(None)
    }

    /// `None` if no keeper waits. One of another version or sandbox is dropped, which ends it.
    fn adopt(setup: &KeeperSetup) -> Option<Self> {
        let socket = call_waiting_keeper(setup).ok()?;
        socket.set_read_timeout(Some(ADOPTION_WAIT)).ok()?;
        let mut keeper = Self {
            socket: BufReader::new(socket),
            process: None,
            setup: setup.clone(),
            tier: SandboxTier::Off,
        };
        let KeeperResponse::Adopted { tier, sandbox } = keeper.receive().ok()? else {
            return None;
        };
        if *sandbox != setup.sandbox {
            return None;
        }
        keeper.socket.get_ref().set_read_timeout(None).ok()?;
        keeper.tier = tier;
        Some(keeper)
    }

    /// Ends the keeper that an earlier agent left, if there is one, with all its jobs. The caller
    /// must own the run, and have no keeper of its own.
    pub fn dismiss(setup: &KeeperSetup) {
        if !Interrupt::send(&setup.stop_pipe(), Halt::Interrupt) {
            return;
        }
        let Ok(lock) = File::options().write(true).open(setup.lock_file()) else {
            return;
        };
        let started = Instant::now();
        while lock.try_lock().is_err() && started.elapsed() < DISMISSAL_WAIT {
            std::thread::sleep(LOCK_POLL_EVERY);
        }
    }

    /// What an earlier keeper noted of a durable job.
    pub fn record(setup: &KeeperSetup, job: u64) -> Record {
        read_record(&setup.notes_file(), job)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        _ = send(self.socket.get_ref(), &KeeperRequest::HangUp);
        // The keeper hangs up once everything that it started has ended.
        _ = self.socket.get_ref().shutdown(Shutdown::Write);
        _ = io::copy(&mut self.socket, &mut io::sink());
        if let Some(mut process) = self.process.take() {
            std::thread::spawn(move || process.wait());
        }
    }
}

fn nonblocking() -> fs::OpenOptions {
    let mut options = File::options();
    options.custom_flags(libc::O_NONBLOCK);
    options
}
