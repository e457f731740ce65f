//! The keeper's main loop: it takes the agent's requests one at a time, and sees each to its end.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::background::BackgroundJob;
use super::capture::Capture;
use super::host::Host;
use crate::domain::SandboxKind;
use crate::exec::docker;
use crate::exec::fence::SandboxTier;
use crate::exec::interrupt::{Interrupt, readable};
use crate::exec::job::{CommandOutcome, Exit, Job, JobAction};
use crate::exec::launcher::{JobStreams, Launcher};
use crate::exec::notes::JobNotes;
use crate::exec::platform::{self, OsSandbox};
use crate::exec::protocol::{KeeperRequest, KeeperResponse, KeeperSetup, send};
use crate::workspace::CheckoutLock;

const PROGRESS_EVERY: Duration = Duration::from_millis(150);
const BACKGROUND_POLL_EVERY: Duration = Duration::from_millis(50);

/// The keeper's `main`. It must run before the process has a second thread.
pub fn serve() -> ExitCode {
    let Ok(stdin) = io::stdin().as_fd().try_clone_to_owned() else {
        return ExitCode::FAILURE;
    };
    let socket = UnixStream::from(stdin);
    let code = match KeeperProcess::new(&socket) {
        Ok(keeper) => {
            keeper.serve();
            ExitCode::SUCCESS
        }
        Err(error) => {
            _ = send(&socket, &KeeperResponse::refused(&error));
            ExitCode::FAILURE
        }
    };
    _ = socket.shutdown(Shutdown::Both);
    code
}

/// The keeper's state. Dropping it ends every process that the keeper started.
struct KeeperProcess<'a> {
    setup: KeeperSetup,
    /// The connection to the agent.
    socket: BufReader<&'a UnixStream>,
    agent_gone: bool,
    /// Raised by a later agent, which has no connection to this keeper.
    stop: Interrupt,
    /// Readable whenever some process may have ended.
    wake: PipeReader,
    notes: JobNotes,
    /// With the Docker sandbox, this runs the jobs that have a fence.
    containers: Option<Box<dyn Launcher>>,
    host: Host,
    background: HashMap<u64, BackgroundJob>,
    /// Last, so that it is released only when everything else has ended.
    _lock: KeeperLock,
}

/// The keeper's lock file. It holds a byte for as long as processes may be left over.
struct KeeperLock(File);

impl KeeperLock {
    fn take(path: &Path) -> io::Result<Self> {
        let mut lock = Self(File::options().append(true).create(true).open(path)?);
        lock.0.lock()?;
        lock.0.write_all(b"1")?;
        Ok(lock)
    }
}

impl Drop for KeeperLock {
    fn drop(&mut self) {
        _ = self.0.set_len(0);
        _ = self.0.unlock();
    }
}

/// Why a wait ended.
#[derive(Clone, Copy, PartialEq)]
enum Wakeup {
    StopRequested,
    OutputReady,
    /// The time ran out, some process ended, or the agent went away.
    Other,
}

impl<'a> KeeperProcess<'a> {
    /// Sets the sandbox up, and tells the agent that the keeper is ready.
    fn new(socket: &'a UnixStream) -> Result<Self> {
        let mut arguments = std::env::args().skip(2);
        let setup: KeeperSetup = serde_json::from_str(&arguments.next().context("no settings")?)?;
        // No terminal: its signals are the agent's to act on, and no command may prompt on it.
        rustix::process::setsid()?;
        let lock = KeeperLock::take(&setup.lock_file())?;
        let sandbox = match setup.sandbox.kind {
            SandboxKind::Os => Some(OsSandbox::enter(arguments.next(), &setup.sandbox.ports)?),
            SandboxKind::Docker | SandboxKind::Off => None,
        };
        platform::adopt_orphans();
        platform::hide_memory();
        let (wake, waker) = io::pipe()?;
        signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, waker.try_clone()?)?;
        let containers = match setup.sandbox.kind {
            SandboxKind::Docker => Some(docker::container_launcher(&setup, waker)?),
            SandboxKind::Os | SandboxKind::Off => None,
        };
        let tier = match &sandbox {
            Some(sandbox) => sandbox.tier(),
            None if containers.is_some() => SandboxTier::Full,
            None => SandboxTier::Off,
        };
        let keeper = Self {
            socket: BufReader::new(socket),
            agent_gone: false,
            stop: Interrupt::open(&setup.stop_pipe())?,
            wake,
            notes: JobNotes::open(&setup.notes_file())?,
            containers,
            host: Host::new(&setup, sandbox),
            background: HashMap::new(),
            _lock: lock,
            setup,
        };
        keeper.respond(&KeeperResponse::Ready(tier))?;
        Ok(keeper)
    }

    /// Answers requests until the agent hangs up.
    fn serve(mut self) {
        while let Some(request) = self.next_request() {
            let answered = match request {
                KeeperRequest::Run(job) => {
                    self.run_and_respond(&job);
                    continue;
                }
                KeeperRequest::Serve { job, output } => self.start_server(&job, &output),
                KeeperRequest::Background {
                    id,
                    action,
                    output_bytes,
                } => self.attend_background(id, action, output_bytes),
                KeeperRequest::Stop => continue,
            };
            let response = answered.unwrap_or_else(|error| KeeperResponse::refused(&error));
            _ = self.respond(&response);
        }
    }

    /// `None` if the agent has gone.
    fn next_request(&mut self) -> Option<KeeperRequest> {
        let mut line = String::new();
        let request: Option<KeeperRequest> = match self.socket.read_line(&mut line) {
            Ok(_) => serde_json::from_str(&line).ok(),
            Err(_) => None,
        };
        self.agent_gone = request.is_none();
        request
    }

    fn respond(&self, response: &KeeperResponse) -> io::Result<()> {
        send(*self.socket.get_ref(), response)
    }

    fn run_and_respond(&mut self, job: &Job) {
        let handover = job.handover.as_deref();
        let lock = handover.map(|handover| CheckoutLock::for_command(&handover.lock));
        let response = match self.run(job) {
            Ok(outcome) => KeeperResponse::Done(outcome),
            Err(error) => KeeperResponse::refused(&error),
        };
        if !self.agent_gone {
            // The agent keeps others out of the checkout until it has scanned the files.
            drop(lock);
            if self.respond(&response).is_ok() {
                return;
            }
        }
        // The agent is gone, so scan in its place. Otherwise only the files' dates would tell the
        // command's changes from later ones.
        if let Some(handover) = handover {
            _ = handover.scan();
        }
    }

    /// A job without a fence runs on the host, even if there are containers.
    fn launcher(&mut self, fenced: bool) -> &mut dyn Launcher {
        match &mut self.containers {
            Some(containers) if fenced => &mut **containers,
            _ => &mut self.host,
        }
    }

    fn launch(&mut self, job: &Job, output: OwnedFd, errors: OwnedFd) -> Result<()> {
        let input = job.input.as_ref().map(File::open).transpose()?;
        let streams = JobStreams {
            input,
            output,
            errors,
        };
        let socket = *self.socket.get_ref();
        // Anything from the agent in mid-launch is a request to stop, or its death.
        let mut progress = |line: &str| {
            _ = send(socket, &KeeperResponse::Progress(line.to_owned()));
            readable(&[socket.as_fd()], Some(Duration::ZERO)).is_ok_and(|ready| !ready[0])
        };
        let launcher = self.launcher(job.fence.is_some());
        launcher.launch(job, streams, &mut progress)
    }

    fn start_server(&mut self, job: &Job, output: &Path) -> Result<KeeperResponse> {
        let output = File::options().write(true).open(output)?;
        let errors = File::create(self.setup.log(job.id))?;
        self.launch(job, output.into(), errors.into())?;
        Ok(KeeperResponse::Missing)
    }

    /// Runs a job until it ends, is stopped or runs out of time.
    fn run(&mut self, job: &Job) -> Result<CommandOutcome> {
        let started = Instant::now();
        let fenced = job.fence.is_some();
        if job.durable {
            self.notes.note_start(job.id)?;
        }
        let (mut output, writer) = io::pipe()?;
        if let Err(error) = self.launch(job, writer.try_clone()?.into(), writer.into()) {
            if job.durable {
                self.notes.clear()?;
            }
            return Err(error);
        }
        let mut capture = Capture::new(self.setup.log(job.id), job.output_bytes);
        let exit = match self.watch(job, &mut output, &mut capture)? {
            Exit::TimedOut if job.background => Exit::Running,
            exit => exit,
        };
        let cut_short = matches!(exit, Exit::TimedOut | Exit::Stopped);
        if cut_short {
            self.launcher(fenced).kill(job.id);
        }
        let closed = capture.drain(&mut output)?;
        let lingers = !cut_short && (!closed || self.launcher(fenced).lingers(job.id));
        let outcome = capture.outcome(exit, started, lingers);
        if job.durable {
            // On a full disk the agent still gets the result, if it is alive.
            _ = self.notes.note_end(job.id, &outcome);
        }
        if lingers {
            let background = BackgroundJob::start_reading(fenced, output, capture);
            self.background.insert(job.id, background);
        } else {
            self.launcher(fenced).forget(job.id);
        }
        Ok(outcome)
    }

    /// Reads a job's output until its shell ends, even if another process holds the pipe open.
    fn watch(&mut self, job: &Job, output: &mut PipeReader, capture: &mut Capture) -> Result<Exit> {
        let started = Instant::now();
        let mut pipe_open = true;
        let mut reported_at = started;
        let mut has_unreported = false;
        loop {
            let mut timeout = time_left(job.timeout_ms, started);
            if timeout.is_zero() {
                return Ok(Exit::TimedOut);
            }
            if has_unreported {
                timeout = timeout.min(PROGRESS_EVERY);
            }
            let watched = if pipe_open { Some(&*output) } else { None };
            let wakeup = self.wait(watched, timeout)?;
            let has_no_reader = self.agent_gone && !job.durable;
            if wakeup == Wakeup::StopRequested || has_no_reader {
                return Ok(Exit::Stopped);
            }
            if wakeup == Wakeup::OutputReady {
                pipe_open = capture.read(output)?;
                has_unreported = true;
            }
            if let Some(exit) = self.launcher(job.fence.is_some()).exit(job.id) {
                return Ok(exit);
            }
            if has_unreported && reported_at.elapsed() >= PROGRESS_EVERY {
                reported_at = Instant::now();
                has_unreported = false;
                self.report_progress(capture.last_line());
            }
        }
    }

    /// The line is dropped if the agent is not reading, because a timeout must not wait for it.
    fn report_progress(&self, line: String) {
        let socket = *self.socket.get_ref();
        let mut writable = [PollFd::new(socket, PollFlags::OUT)];
        if poll(&mut writable, Some(&Timespec::default())) == Ok(1) {
            _ = self.respond(&KeeperResponse::Progress(line));
        }
    }

    /// Waits for output, a request to stop or the end of some process.
    fn wait(&mut self, output: Option<&PipeReader>, timeout: Duration) -> Result<Wakeup> {
        let stop = self.stop.as_fd();
        // The stop pipe fills the place of whatever there is no point in watching.
        let socket = if self.agent_gone {
            stop
        } else {
            self.socket.get_ref().as_fd()
        };
        let output = match output {
            Some(output) => output.as_fd(),
            None => stop,
        };
        let has_buffered = !self.socket.buffer().is_empty();
        let timeout = if has_buffered {
            Duration::ZERO
        } else {
            timeout
        };
        let ready = readable(&[stop, socket, self.wake.as_fd(), output], Some(timeout))?;
        let stop_raised = ready[0];
        let agent_spoke = ready[1] || has_buffered;
        let process_ended = ready[2];
        let has_output = ready[3];
        if process_ended {
            _ = self.wake.read(&mut [0; 256])?;
        }
        // While a request is in flight, the only one that the agent sends is `Stop`.
        if stop_raised || (agent_spoke && self.next_request().is_some()) {
            Ok(Wakeup::StopRequested)
        } else if has_output {
            Ok(Wakeup::OutputReady)
        } else {
            Ok(Wakeup::Other)
        }
    }

    fn attend_background(
        &mut self,
        id: u64,
        action: JobAction,
        output_bytes: usize,
    ) -> Result<KeeperResponse> {
        let Some(job) = self.background.get(&id) else {
            return Ok(KeeperResponse::Missing);
        };
        let fenced = job.fenced;
        let started = Instant::now();
        let exit = match action {
            JobAction::Wait { timeout_ms } => self.wait_for_background(id, timeout_ms)?,
            JobAction::Stop => {
                self.launcher(fenced).kill(id);
                Exit::Stopped
            }
        };
        let outcome = self.background[&id].take_outcome(exit, started, output_bytes);
        Ok(KeeperResponse::Done(outcome))
    }

    /// Gives [`Exit::Running`] if the wait ends before the job does.
    fn wait_for_background(&mut self, id: u64, timeout_ms: u64) -> Result<Exit> {
        let fenced = self.background[&id].fenced;
        let started = Instant::now();
        loop {
            if let Some(exit) = self.launcher(fenced).exit(id)
                && self.background[&id].has_all_output()
                && !self.launcher(fenced).lingers(id)
            {
                return Ok(exit);
            }
            let left = time_left(timeout_ms, started);
            if left.is_zero() {
                return Ok(Exit::Running);
            }
            let wakeup = self.wait(None, left.min(BACKGROUND_POLL_EVERY))?;
            if wakeup == Wakeup::StopRequested || self.agent_gone {
                return Ok(Exit::Running);
            }
        }
    }
}

fn time_left(timeout_ms: u64, started: Instant) -> Duration {
    Duration::from_millis(timeout_ms).saturating_sub(started.elapsed())
}
