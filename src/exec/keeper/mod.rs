//! The keeper: one small process per run that starts every command and outlives the agent just
//! long enough to record the result of the one in flight.

mod capture;
mod host;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::client::send;
use super::docker::Containers;
use super::interrupt::readable;
use super::job::*;
use super::{Interrupt, platform};
use crate::domain::SandboxKind;
use crate::workspace::CheckoutLock;
use capture::Capture;
use host::Host;

/// The first argument that makes our binary a keeper.
pub const KEEPER_ARGUMENT: &str = "__keeper";
pub(super) const LOCK: &str = "lock";
pub(super) const NOTE: &str = "note";
pub(super) const STOP: &str = "stop";
/// Only the last job's lines matter, but emptying the file costs more than adding to it.
const NOTE_BYTES_MAX: u64 = 1 << 16;
const PROGRESS_EVERY: Duration = Duration::from_millis(150);

/// One way to start commands.
pub(super) trait Launcher {
    /// `progress` returns whether to go on.
    fn launch(
        &mut self,
        job: &Job,
        stdio: Stdio,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<()>;
    /// How the job's shell ended, once it has.
    fn exit(&mut self, job: u64) -> Option<Exit>;
    /// Ends the job's whole process tree.
    fn kill(&mut self, job: u64);
    fn lingers(&mut self, job: u64) -> bool;
    /// Lets go of a job that has ended.
    fn forget(&mut self, job: u64);
}

pub(super) struct Stdio {
    pub input: Option<File>,
    pub output: OwnedFd,
    pub errors: OwnedFd,
}

/// The keeper's `main`. It must run before the process has a second thread.
pub fn serve() -> ExitCode {
    let Ok(socket) = std::io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .map(UnixStream::from)
    else {
        return ExitCode::FAILURE;
    };
    let served = Keeper::new(&socket).and_then(|mut keeper| keeper.serve());
    if let Err(error) = &served {
        _ = send(&socket, &Response::Refused(format!("{error:#}")));
    }
    _ = socket.shutdown(Shutdown::Both);
    if served.is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

struct Keeper<'a> {
    setup: KeeperSetup,
    socket: BufReader<&'a UnixStream>,
    agent_gone: bool,
    stop: Interrupt,
    /// Readable whenever some process may have ended.
    wake: PipeReader,
    note: File,
    containers: Option<Containers>,
    host: Host,
    background: HashMap<u64, Background>,
    /// Last, so that it is released only when everything else has ended.
    _lock: CleanLock,
}

struct Background {
    in_container: bool,
    capture: Arc<Mutex<Capture>>,
}

/// Holds a byte for as long as processes may be left over.
struct CleanLock(File);

impl Drop for CleanLock {
    fn drop(&mut self) {
        _ = self.0.set_len(0);
        _ = self.0.unlock();
    }
}

fn lock(capture: &Mutex<Capture>) -> MutexGuard<'_, Capture> {
    capture
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}

impl<'a> Keeper<'a> {
    fn new(socket: &'a UnixStream) -> Result<Self> {
        let mut arguments = std::env::args().skip(2);
        let setup: KeeperSetup = serde_json::from_str(&arguments.next().context("no settings")?)?;
        // No terminal: its signals are the agent's to act on, and no command may prompt on it.
        rustix::process::setsid()?;
        let append = |name| {
            File::options()
                .append(true)
                .create(true)
                .open(setup.folder.join(name))
        };
        let mut lock = CleanLock(append(LOCK)?);
        lock.0.lock()?;
        lock.0.write_all(b"1")?;
        let sandbox = match setup.sandbox.kind {
            SandboxKind::Os => Some(platform::Sandbox::enter(
                arguments.next(),
                &setup.sandbox.ports,
            )?),
            SandboxKind::Docker | SandboxKind::Off => None,
        };
        platform::adopt_orphans();
        platform::hide_memory();
        let (wake, waker) = std::io::pipe()?;
        signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, waker.try_clone()?)?;
        let containers =
            (setup.sandbox.kind == SandboxKind::Docker).then(|| Containers::connect(&setup, waker));
        let containers = containers.transpose()?;
        let tier = match &sandbox {
            Some(sandbox) => sandbox.tier(),
            None if containers.is_some() => Tier::Full,
            None => Tier::Off,
        };
        let keeper = Self {
            socket: BufReader::new(socket),
            agent_gone: false,
            stop: Interrupt::open(&setup.folder.join(STOP))?,
            wake,
            note: append(NOTE)?,
            containers,
            host: Host::new(&setup, sandbox),
            background: HashMap::new(),
            _lock: lock,
            setup,
        };
        send(socket, &Response::Ready(tier))?;
        Ok(keeper)
    }

    fn serve(&mut self) -> Result<()> {
        while let Some(request) = self.next_request() {
            let response = match request {
                Request::Run(job) => {
                    self.see_through(&job);
                    continue;
                }
                Request::Serve { job, output } => {
                    self.start_server(&job, &output).map(|()| Response::Missing)
                }
                Request::Background {
                    id,
                    action,
                    output_bytes,
                } => self.attend(id, action, output_bytes),
                Request::Stop => continue,
            };
            let response = response.unwrap_or_else(|error| Response::Refused(format!("{error:#}")));
            _ = send(*self.socket.get_ref(), &response);
        }
        Ok(())
    }

    fn see_through(&mut self, job: &Job) {
        let handover = job.handover.as_deref();
        let lock = handover.map(|handover| CheckoutLock::for_command(&handover.lock));
        let response = match self.run(job) {
            Ok(outcome) => Response::Done(outcome),
            Err(error) => Response::Refused(format!("{error:#}")),
        };
        if !self.agent_gone {
            // The agent has the checkout to itself until it has looked.
            drop(lock);
            if send(*self.socket.get_ref(), &response).is_ok() {
                return;
            }
        }
        // Without this look, only the files' dates tell the command's changes from later ones.
        if let Some(handover) = handover {
            _ = handover.scan();
        }
    }

    fn next_request(&mut self) -> Option<Request> {
        let mut line = String::new();
        let request = self
            .socket
            .read_line(&mut line)
            .ok()
            .and_then(|_| serde_json::from_str(&line).ok());
        self.agent_gone = request.is_none();
        request
    }

    fn launcher(&mut self, in_container: bool) -> &mut dyn Launcher {
        match &mut self.containers {
            Some(containers) if in_container => containers,
            _ => &mut self.host,
        }
    }

    fn launch(&mut self, job: &Job, output: OwnedFd, errors: OwnedFd) -> Result<()> {
        let input = job.input.as_ref().map(File::open).transpose()?;
        let socket = *self.socket.get_ref();
        // Anything from the agent in mid-launch is a request to stop, or its death.
        let mut progress = |line: &str| {
            _ = send(socket, &Response::Progress(line.to_owned()));
            readable(&[socket.as_fd()], Some(Duration::ZERO)).is_ok_and(|ready| !ready[0])
        };
        self.launcher(job.fence.is_some()).launch(
            job,
            Stdio {
                input,
                output,
                errors,
            },
            &mut progress,
        )
    }

    fn start_server(&mut self, job: &Job, output: &std::path::Path) -> Result<()> {
        let output = File::options().write(true).open(output)?;
        self.launch(
            job,
            output.into(),
            File::create(self.setup.log(job.id))?.into(),
        )
    }

    fn run(&mut self, job: &Job) -> Result<Outcome> {
        let started = Instant::now();
        let in_container = job.fence.is_some();
        if job.durable {
            if self.note.metadata()?.len() > NOTE_BYTES_MAX {
                self.note.set_len(0)?;
            }
            // The newline ends whatever a full disk or a crash left unfinished.
            self.note.write_all(b"\n")?;
            send(
                &self.note,
                &Note {
                    job: job.id,
                    outcome: None,
                },
            )?;
        }
        let (mut output, writer) = std::io::pipe()?;
        if let Err(error) = self.launch(job, writer.try_clone()?.into(), writer.into()) {
            if job.durable {
                self.note.set_len(0)?;
            }
            return Err(error);
        }
        let mut capture = Capture::new(self.setup.log(job.id), job.output_bytes);
        let exit = match self.watch(job, &mut output, &mut capture)? {
            Exit::TimedOut if job.background => Exit::Running,
            exit @ (Exit::TimedOut | Exit::Stopped) => {
                self.launcher(in_container).kill(job.id);
                exit
            }
            exit => exit,
        };
        let closed = capture.drain(&mut output)?;
        let ended = matches!(exit, Exit::TimedOut | Exit::Stopped);
        let lingers = !ended && (!closed || self.launcher(in_container).lingers(job.id));
        let outcome = capture.outcome(exit, started, lingers);
        if job.durable {
            // On a full disk the agent still gets the result, if it is alive.
            _ = send(
                &self.note,
                &Note {
                    job: job.id,
                    outcome: Some(outcome.clone()),
                },
            );
        }
        if lingers {
            self.keep_reading(job.id, in_container, output, capture);
        } else {
            self.launcher(in_container).forget(job.id);
        }
        Ok(outcome)
    }

    /// Returns when the shell ends, even if a process that it started holds the pipe open.
    fn watch(&mut self, job: &Job, output: &mut PipeReader, capture: &mut Capture) -> Result<Exit> {
        let started = Instant::now();
        let mut open = true;
        let mut reported = started;
        let mut fresh = false;
        loop {
            let left = Duration::from_millis(job.timeout_ms).saturating_sub(started.elapsed());
            if left.is_zero() {
                return Ok(Exit::TimedOut);
            }
            let timeout = if fresh {
                left.min(PROGRESS_EVERY)
            } else {
                left
            };
            let Some(has_output) = self.wait(open.then_some(&*output), timeout)? else {
                return Ok(Exit::Stopped);
            };
            // No one will ever read this job's result.
            if self.agent_gone && !job.durable {
                return Ok(Exit::Stopped);
            }
            if has_output {
                open = capture.read(output)?;
                fresh = true;
            }
            if let Some(exit) = self.launcher(job.fence.is_some()).exit(job.id) {
                return Ok(exit);
            }
            if fresh && reported.elapsed() >= PROGRESS_EVERY {
                reported = Instant::now();
                fresh = false;
                self.report(capture.last_line());
            }
        }
    }

    /// Dropped if the agent is not reading, because a timeout must not wait for it.
    fn report(&self, line: String) {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        let socket = *self.socket.get_ref();
        if poll(
            &mut [PollFd::new(socket, PollFlags::OUT)],
            Some(&Timespec::default()),
        ) == Ok(1)
        {
            _ = send(socket, &Response::Progress(line));
        }
    }

    /// Whether `output` can be read, or `None` if someone asked to stop.
    fn wait(&mut self, output: Option<&PipeReader>, timeout: Duration) -> Result<Option<bool>> {
        let idle = self.stop.as_fd();
        let socket = if self.agent_gone {
            idle
        } else {
            self.socket.get_ref().as_fd()
        };
        let buffered = !self.socket.buffer().is_empty();
        let fds = [
            idle,
            socket,
            self.wake.as_fd(),
            output.map_or(idle, AsFd::as_fd),
        ];
        let ready = readable(&fds, Some(if buffered { Duration::ZERO } else { timeout }))?;
        if ready[2] {
            _ = self.wake.read(&mut [0; 256])?;
        }
        let stopped = ready[0] || (ready[1] || buffered) && self.next_request().is_some();
        Ok((!stopped).then_some(ready[3]))
    }

    fn keep_reading(
        &mut self,
        id: u64,
        in_container: bool,
        mut output: PipeReader,
        capture: Capture,
    ) {
        let capture = Arc::new(Mutex::new(capture.continued()));
        self.background.insert(
            id,
            Background {
                in_container,
                capture: capture.clone(),
            },
        );
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(read @ 1..) = output.read(&mut buffer) {
                lock(&capture).push(&buffer[..read]);
            }
        });
    }

    fn attend(&mut self, id: u64, action: JobAction, output_bytes: usize) -> Result<Response> {
        let Some(job) = self.background.get(&id) else {
            return Ok(Response::Missing);
        };
        let in_container = job.in_container;
        let capture = job.capture.clone();
        let started = Instant::now();
        let exit = loop {
            let launcher = self.launcher(in_container);
            let JobAction::Wait { timeout_ms } = action else {
                launcher.kill(id);
                break Exit::Stopped;
            };
            // The reading thread lets go of the capture once it has all the output.
            if let Some(exit) = launcher.exit(id)
                && Arc::strong_count(&capture) == 2
                && !launcher.lingers(id)
            {
                break exit;
            }
            let left = Duration::from_millis(timeout_ms).saturating_sub(started.elapsed());
            if left.is_zero()
                || self
                    .wait(None, left.min(Duration::from_millis(50)))?
                    .is_none()
                || self.agent_gone
            {
                break Exit::Running;
            }
        };
        let lingers = exit == Exit::Running;
        let mut capture = lock(&capture);
        let outcome = capture.outcome(exit, started, lingers);
        capture.restart(output_bytes);
        Ok(Response::Done(outcome))
    }
}
