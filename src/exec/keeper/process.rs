//! The keeper's main loop: it takes the agent's requests one at a time, and sees each to its end.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::adoption::AdoptionSocket;
use super::background::BackgroundJob;
use super::capture::Capture;
use super::downloads::Downloads;
use super::host::Host;
use super::keyboard::JobKeyboard;
use super::link::AgentLink;
use super::log::redactor_for;
use crate::domain::SandboxKind;
use crate::exec::docker;
use crate::exec::fence::SandboxTier;
use crate::exec::interrupt::{Interrupt, readable};
use crate::exec::job::{CommandOutcome, Exit, Job, JobAction};
use crate::exec::launcher::{JobStreams, Launcher};
use crate::exec::notes::JobNotes;
use crate::exec::platform::{self, Caps, OsSandbox};
use crate::exec::protocol::{KeeperRequest, KeeperResponse, KeeperSetup, send};
use crate::proxy::ProxySetup;
use crate::workspace::CheckoutLock;

const PROGRESS_EVERY: Duration = Duration::from_millis(150);
const BACKGROUND_POLL_EVERY: Duration = Duration::from_millis(50);
/// How long terminals are kept for the next agent, after one has died.
const ADOPTION_WAIT: Duration = Duration::from_hours(1);
const ADOPTION_POLL_EVERY: Duration = Duration::from_secs(1);

/// The keeper's `main`. It must run before the process has a second thread.
pub fn serve() -> ExitCode {
    let Ok(stdin) = io::stdin().as_fd().try_clone_to_owned() else {
        return ExitCode::FAILURE;
    };
    let socket = UnixStream::from(stdin);
    match KeeperProcess::new(&socket) {
        Ok(keeper) => {
            keeper.serve();
            ExitCode::SUCCESS
        }
        Err(error) => {
            _ = AgentLink::new(socket).respond(&KeeperResponse::refused(&error));
            ExitCode::FAILURE
        }
    }
}

/// The keeper's state. Dropping it ends every process that the keeper started.
struct KeeperProcess {
    setup: KeeperSetup,
    tier: SandboxTier,
    /// Raised by a later agent, which has no connection to this keeper.
    stop: Interrupt,
    /// Readable whenever some process may have ended.
    wake: PipeReader,
    notes: JobNotes,
    /// With the Docker sandbox, this runs the jobs that have a fence.
    containers: Option<Box<dyn Launcher>>,
    host: Host,
    background: HashMap<u64, BackgroundJob>,
    downloads: Option<Downloads>,
    /// After the jobs, as a cgroup can be removed only once it is empty.
    caps: Option<Caps>,
    /// Released only when everything above has ended.
    _lock: KeeperLock,
    /// Last, because the agent takes its closing to mean that all is over.
    agent: AgentLink,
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

/// What a wait for a background job is for.
#[derive(Clone, Copy)]
enum Awaited {
    End,
    /// Or else the end.
    QuietSince(Instant),
}

impl KeeperProcess {
    /// Sets the sandbox up, and tells the agent that the keeper is ready.
    fn new(socket: &UnixStream) -> Result<Self> {
        let mut arguments = std::env::args().skip(2);
        let setup: KeeperSetup = serde_json::from_str(&arguments.next().context("no settings")?)?;
        // No terminal: its signals are the agent's to act on, and no command may prompt on it.
        rustix::process::setsid()?;
        let lock = KeeperLock::take(&setup.lock_file())?;

        let (wake, waker) = io::pipe()?;
        let mut caps = None;
        let mut sandbox = None;
        let mut containers = None;
        let mut downloads = None;
        match setup.sandbox.kind {
            SandboxKind::Os => {
                let caps = caps.insert(Caps::apply(&setup.run, &setup.sandbox));
                let entered = OsSandbox::enter(arguments.next(), &setup.sandbox.ports, caps)?;
                platform::hide_memory();
                downloads = Downloads::for_sandbox(&setup, proxy_setup(socket)?, &entered)?;
                sandbox = Some(entered);
            }
            SandboxKind::Docker => {
                platform::hide_memory();
                let (started, hand_over) = Downloads::for_containers(&setup, proxy_setup(socket)?)?;
                containers = Some(docker::container_launcher(
                    &setup,
                    waker.try_clone()?,
                    Some(hand_over),
                )?);
                downloads = Some(started);
            }
            SandboxKind::Off => platform::hide_memory(),
        }
        platform::adopt_orphans();
        signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, waker)?;
        let tier = match &sandbox {
            Some(sandbox) => sandbox.tier(),
            None if containers.is_some() => SandboxTier::Full,
            None => SandboxTier::Off,
        };
        let keeper = Self {
            tier: tier.clone(),
            stop: Interrupt::open(&setup.stop_pipe())?,
            wake,
            notes: JobNotes::open(&setup.notes_file())?,
            containers,
            host: Host::new(&setup, sandbox),
            background: HashMap::new(),
            _lock: lock,
            downloads,
            caps,
            agent: AgentLink::new(socket.try_clone()?),
            setup,
        };
        keeper.agent.respond(&KeeperResponse::Ready(tier))?;
        Ok(keeper)
    }

    /// Serves one agent after another, until one hangs up or there is nothing left to hand on.
    fn serve(mut self) {
        self.answer_requests();
        while self.agent.has_died()
            && let Some(socket) = self.wait_for_next_agent()
        {
            self.agent = AgentLink::new(socket);
            _ = self.agent.respond(&KeeperResponse::Adopted {
                tier: self.tier.clone(),
                sandbox: Box::new(self.setup.sandbox.clone()),
            });
            self.answer_requests();
        }
    }

    fn answer_requests(&mut self) {
        while let Some(request) = self.agent.next_request() {
            let answered = match request {
                KeeperRequest::Run(job) => {
                    self.run_and_respond(&self.admitted(job));
                    continue;
                }
                KeeperRequest::Serve { job, output } => {
                    self.start_server(&self.admitted(job), &output)
                }
                KeeperRequest::Background {
                    id,
                    action,
                    output_bytes,
                } => self.attend_background(id, action, output_bytes),
                KeeperRequest::Downloads(_) | KeeperRequest::Stop | KeeperRequest::HangUp => {
                    continue;
                }
            };
            let response = answered.unwrap_or_else(|error| KeeperResponse::refused(&error));
            _ = self.agent.respond(&response);
        }
    }

    fn admitted(&self, mut job: Job) -> Job {
        if let Some(downloads) = &self.downloads {
            downloads.admit(&mut job);
        }
        job
    }

    /// Adds what only the proxy and the caps know of a job.
    fn complete(&mut self, mut outcome: CommandOutcome) -> CommandOutcome {
        if let Some(downloads) = &self.downloads {
            outcome.visits = downloads.proxy.take_visits();
        }
        let has_failed = matches!(outcome.exit, Exit::Code(1..) | Exit::Signal(_));
        if self.caps.as_mut().is_some_and(Caps::ran_out_of_memory) && has_failed {
            outcome.exit = Exit::OutOfMemory;
        }
        outcome
    }

    /// Ends every job but those on terminals. `None` if none of those is left, or no one comes.
    fn wait_for_next_agent(&mut self) -> Option<UnixStream> {
        if !self.has_live_terminal() {
            return None;
        }
        for (id, job) in std::mem::take(&mut self.background) {
            if job.keyboard.is_some() {
                self.background.insert(id, job);
            } else {
                self.launcher(job.fenced).kill(id);
                self.launcher(job.fenced).forget(id);
            }
        }
        let socket = AdoptionSocket::open(&self.setup.folder).ok()?;
        let started = Instant::now();
        while started.elapsed() < ADOPTION_WAIT && socket.is_reachable() && self.has_live_terminal()
        {
            let watched = [self.stop.as_fd(), socket.as_fd()];
            let ready = readable(&watched, Some(ADOPTION_POLL_EVERY)).ok()?;
            let stop_raised = ready[0];
            let has_caller = ready[1];
            if stop_raised {
                return None;
            }
            if has_caller && let Some(agent) = socket.admit() {
                return Some(agent);
            }
        }
        None
    }

    fn has_live_terminal(&mut self) -> bool {
        let mut terminals = Vec::new();
        for (id, job) in &self.background {
            if job.keyboard.is_some() {
                terminals.push(*id);
            }
        }
        terminals
            .into_iter()
            .any(|id| self.final_exit(id).is_none())
    }

    fn run_and_respond(&mut self, job: &Job) {
        let handover = job.handover.as_deref();
        let lock = handover.map(|handover| CheckoutLock::for_command(&handover.lock));
        let outcome = if job.terminal {
            self.start_on_terminal(job)
        } else {
            self.run(job)
        };
        let response = match outcome {
            Ok(outcome) => KeeperResponse::Done(outcome),
            Err(error) => KeeperResponse::refused(&error),
        };
        if !self.agent.is_gone() {
            // The agent keeps others out of the checkout until it has scanned the files.
            drop(lock);
            if self.agent.respond(&response).is_ok() {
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

    fn launch(&mut self, job: &Job, streams: JobStreams) -> Result<()> {
        let socket = self.agent.socket();
        // Anything from the agent in mid-launch is a request to stop, or its death.
        let mut progress = |line: &str| {
            _ = send(socket, &KeeperResponse::Progress(line.to_owned()));
            readable(&[socket.as_fd()], Some(Duration::ZERO)).is_ok_and(|ready| !ready[0])
        };
        // `launcher` would borrow the socket too.
        match &mut self.containers {
            Some(containers) if job.fence.is_some() => {
                containers.launch(job, streams, &mut progress)
            }
            _ => self.host.launch(job, streams, &mut progress),
        }
    }

    /// Starts a command, and returns the pipe that has both its output and its errors.
    fn start_command(&mut self, job: &Job, input: Option<File>) -> Result<PipeReader> {
        let (output, writer) = io::pipe()?;
        let streams = JobStreams {
            input,
            output: writer.try_clone()?.into(),
            errors: writer.into(),
        };
        if job.durable {
            self.notes.note_start(job.id)?;
        }
        if let Err(error) = self.launch(job, streams) {
            if job.durable {
                self.notes.clear()?;
            }
            return Err(error);
        }
        Ok(output)
    }

    fn capture_for(&self, job: &Job) -> Capture {
        let redactor = redactor_for(&job.secrets);
        Capture::new(self.setup.log(job.id), job.output_bytes, redactor)
    }

    fn note_end(&mut self, job: &Job, outcome: &CommandOutcome) {
        if !job.durable {
            return;
        }
        let redactor = redactor_for(&job.secrets);
        let clean = CommandOutcome {
            exit: outcome.exit.clone(),
            head: redactor.redact(&outcome.head).into_owned(),
            tail: redactor.redact(&outcome.tail).into_owned(),
            visits: outcome.visits.clone(),
            ..*outcome
        };
        // On a full disk the agent still gets the result, if it is alive.
        _ = self.notes.note_end(job.id, &clean);
    }

    /// A server's errors are logged as a background job's output is.
    fn start_server(&mut self, job: &Job, output: &Path) -> Result<KeeperResponse> {
        let (errors, writer) = io::pipe()?;
        let streams = JobStreams {
            input: job.input.as_ref().map(File::open).transpose()?,
            output: File::options().write(true).open(output)?.into(),
            errors: writer.into(),
        };
        self.launch(job, streams)?;
        let fenced = job.fence.is_some();
        let server = BackgroundJob::start_reading(fenced, errors, self.capture_for(job));
        self.background.insert(job.id, server);
        Ok(KeeperResponse::Missing)
    }

    /// Starts a job on a terminal, and waits until its output has gone quiet.
    fn start_on_terminal(&mut self, job: &Job) -> Result<CommandOutcome> {
        let (keyboard, input) = JobKeyboard::open()?;
        let output = self.start_command(job, Some(input))?;
        let started = Instant::now();
        let fenced = job.fence.is_some();
        let mut terminal = BackgroundJob::start_reading(fenced, output, self.capture_for(job));
        terminal.keyboard = Some(keyboard);
        self.background.insert(job.id, terminal);
        let awaited = Awaited::QuietSince(started);
        let exit = self.wait_for_background(job.id, awaited, job.timeout_ms)?;
        let outcome = self.take_outcome(job.id, exit, started, job.output_bytes);
        self.note_end(job, &outcome);
        Ok(outcome)
    }

    /// Runs a job until it ends, is stopped or runs out of time.
    fn run(&mut self, job: &Job) -> Result<CommandOutcome> {
        let started = Instant::now();
        let fenced = job.fence.is_some();
        let input = job.input.as_ref().map(File::open).transpose()?;
        let mut output = self.start_command(job, input)?;
        let mut capture = self.capture_for(job);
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
        let outcome = self.complete(capture.outcome(exit, started, lingers));
        self.note_end(job, &outcome);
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
            let has_no_reader = self.agent.is_gone() && !job.durable;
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
                self.agent.report_progress(capture.last_line());
            }
        }
    }

    /// Waits for output, a request to stop or the end of some process.
    fn wait(&mut self, output: Option<&PipeReader>, timeout: Duration) -> Result<Wakeup> {
        let stop = self.stop.as_fd();
        // The stop pipe fills the place of whatever there is no point in watching.
        let socket = if self.agent.is_gone() {
            stop
        } else {
            self.agent.socket().as_fd()
        };
        let output = match output {
            Some(output) => output.as_fd(),
            None => stop,
        };
        let has_buffered = self.agent.has_buffered();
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
        if stop_raised || (agent_spoke && self.agent.next_request().is_some()) {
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
            JobAction::Wait { timeout_ms } => {
                self.wait_for_background(id, Awaited::End, timeout_ms)?
            }
            JobAction::Type { keys, timeout_ms } => {
                let Some(keyboard) = &job.keyboard else {
                    let why = "it has no terminal. Start it with terminal=true";
                    return Ok(KeeperResponse::NotTyped(why.into()));
                };
                if !keyboard.try_to_type(keys) {
                    let why = "it has not read the earlier input";
                    return Ok(KeeperResponse::NotTyped(why.into()));
                }
                self.wait_for_background(id, Awaited::QuietSince(started), timeout_ms)?
            }
            JobAction::Probe => return Ok(KeeperResponse::Done(still_there())),
            JobAction::Stop => {
                self.launcher(fenced).kill(id);
                Exit::Stopped
            }
        };
        // The output is left for the next agent.
        if self.agent.is_gone() {
            return Ok(KeeperResponse::Missing);
        }
        let outcome = self.take_outcome(id, exit, started, output_bytes);
        Ok(KeeperResponse::Done(outcome))
    }

    /// A terminal is closed once its job's end has been told.
    fn take_outcome(
        &mut self,
        id: u64,
        exit: Exit,
        started: Instant,
        output_bytes: usize,
    ) -> CommandOutcome {
        let job = &self.background[&id];
        let fenced = job.fenced;
        let outcome = job.take_outcome(exit, started, output_bytes);
        if job.keyboard.is_some() && !outcome.lingers {
            self.background.remove(&id);
            self.launcher(fenced).forget(id);
        }
        self.complete(outcome)
    }

    /// How a background job ended, once all its processes have and all its output is read.
    fn final_exit(&mut self, id: u64) -> Option<Exit> {
        let fenced = self.background[&id].fenced;
        let exit = self.launcher(fenced).exit(id)?;
        if !self.background[&id].has_all_output() || self.launcher(fenced).lingers(id) {
            return None;
        }
        Some(exit)
    }

    /// Gives [`Exit::Running`] if the wait ends before the job does.
    fn wait_for_background(&mut self, id: u64, awaited: Awaited, timeout_ms: u64) -> Result<Exit> {
        let started = Instant::now();
        loop {
            if let Some(exit) = self.final_exit(id) {
                return Ok(exit);
            }
            let is_quiet = match awaited {
                Awaited::End => false,
                Awaited::QuietSince(since) => self.background[&id].has_gone_quiet(since),
            };
            let left = time_left(timeout_ms, started);
            if is_quiet || left.is_zero() {
                return Ok(Exit::Running);
            }
            let wakeup = self.wait(None, left.min(BACKGROUND_POLL_EVERY))?;
            if wakeup == Wakeup::StopRequested || self.agent.is_gone() {
                return Ok(Exit::Running);
            }
        }
    }
}

/// Read only once the keeper's memory is hidden. The agent sends no more until it has an answer.
fn proxy_setup(socket: &UnixStream) -> Result<ProxySetup> {
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line)?;
    match serde_json::from_str(&line)? {
        KeeperRequest::Downloads(setup) => Ok(setup),
        _ => anyhow::bail!("the agent did not set the proxy up"),
    }
}

/// The answer to a probe of a job that the keeper has.
fn still_there() -> CommandOutcome {
    CommandOutcome {
        exit: Exit::Running,
        head: String::new(),
        tail: String::new(),
        total_bytes: 0,
        duration_ms: 0,
        lingers: true,
        visits: Vec::new(),
    }
}

fn time_left(timeout_ms: u64, started: Instant) -> Duration {
    Duration::from_millis(timeout_ms).saturating_sub(started.elapsed())
}
