//! The agent's end of the keeper.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use super::job::*;
use super::keeper::{KEEPER_ARGUMENT, LOCK, NOTE, STOP};
use super::{Environment, Interrupt, docker, platform};
use crate::domain::{Halt, Millis, Problem, SandboxKind};

pub struct Keeper {
    socket: BufReader<UnixStream>,
    process: Option<Child>,
    setup: KeeperSetup,
    pub tier: Tier,
}

/// What an earlier keeper knew of a job.
pub enum Record {
    /// With the time at which it ended.
    Finished(Outcome, Millis),
    Started,
    Absent,
}

/// The keeper died under a job.
#[derive(Debug)]
struct Gone;

impl std::fmt::Display for Gone {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("the keeper process ended unexpectedly")
    }
}

impl std::error::Error for Gone {}

impl Keeper {
    /// `program` is our own binary.
    pub fn start(program: &Path, setup: &KeeperSetup, environment: &Environment) -> Result<Self> {
        fs::create_dir_all(&setup.folder)?;
        fs::create_dir_all(&setup.logs)?;
        let spawn = |without_namespaces: Option<&str>| -> Result<Result<Self, String>> {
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
            let socket = BufReader::new(ours);
            let process = Some(process);
            let mut keeper = Self {
                socket,
                process,
                setup: setup.clone(),
                tier: Tier::Off,
            };
            match keeper.receive()? {
                Response::Ready(tier) => keeper.tier = tier,
                Response::Refused(why) => return Ok(Err(why)),
                _ => return Err(Gone.into()),
            }
            Ok(Ok(keeper))
        };
        match spawn(None)? {
            // A process cannot leave a namespace that turned out useless, so start afresh.
            Err(why) if setup.sandbox.kind == SandboxKind::Os => {
                spawn(Some(&why))?.map_err(refusal)
            }
            keeper => keeper.map_err(refusal),
        }
    }

    pub fn is_gone(error: &anyhow::Error) -> bool {
        error.is::<Gone>()
    }

    /// An interrupt stops the job, and its outcome says so.
    pub fn run(
        &mut self,
        job: Job,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Outcome> {
        self.request(&Request::Run(job), interrupt, progress)?
            .ok_or(Gone.into())
    }

    /// `None` if there is no such job.
    pub fn background(
        &mut self,
        id: u64,
        action: JobAction,
        output_bytes: usize,
        interrupt: &Interrupt,
    ) -> Result<Option<Outcome>> {
        self.request(
            &Request::Background {
                id,
                action,
                output_bytes,
            },
            interrupt,
            &mut |_| {},
        )
    }

    /// Starts a server that ends with the keeper, and returns its input and its output.
    pub fn serve(&mut self, mut job: Job, interrupt: &Interrupt) -> Result<(File, File)> {
        let [input, output] =
            ["in", "out"].map(|end| self.setup.folder.join(format!("{}.{end}", job.id)));
        for path in [&input, &output] {
            platform::make_fifo(path)?;
        }
        let open = |path: &Path, write: bool| {
            File::options()
                .read(!write)
                .write(write)
                .custom_flags(libc::O_NONBLOCK)
                .open(path)
        };
        // Opening one end of a named pipe fails or blocks until the other end is open.
        let _placeholder = open(&input, false)?;
        let writer = open(&input, true)?;
        let reader = open(&output, false)?;
        job.input = Some(input.clone());
        let started = self.request(
            &Request::Serve {
                job,
                output: output.clone(),
            },
            interrupt,
            &mut |_| {},
        );
        for path in [&input, &output] {
            fs::remove_file(path)?;
        }
        started?;
        for end in [&writer, &reader] {
            rustix::io::ioctl_fionbio(end, false)?;
        }
        Ok((writer, reader))
    }

    fn request(
        &mut self,
        request: &Request,
        interrupt: &Interrupt,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Option<Outcome>> {
        send(self.socket.get_ref(), request).map_err(|_| Gone)?;
        let mut stopping = false;
        loop {
            if !stopping
                && self.socket.buffer().is_empty()
                && interrupt.wait_for(self.socket.get_ref().as_fd()).is_err()
            {
                stopping = true;
                send(self.socket.get_ref(), &Request::Stop).map_err(|_| Gone)?;
            }
            match self.receive()? {
                Response::Progress(line) => progress(&line),
                Response::Done(outcome) => return Ok(Some(outcome)),
                Response::Refused(why) => {
                    return Err(interrupt.check().map_or_else(Into::into, |()| refusal(why)));
                }
                Response::Missing | Response::Ready(_) => return Ok(None),
            }
        }
    }

    fn receive(&mut self) -> Result<Response> {
        let mut line = String::new();
        self.socket.read_line(&mut line).map_err(|_| Gone)?;
        Ok(serde_json::from_str(&line).map_err(|_| Gone)?)
    }

    /// Waits until an earlier keeper has seen its command to the end. An interrupt stops that
    /// command. Whatever outlived a killed keeper is removed.
    pub fn outlive(
        setup: &KeeperSetup,
        interrupt: &Interrupt,
        waiting: &mut dyn FnMut(),
    ) -> Result<()> {
        let Ok(lock) = File::options()
            .read(true)
            .write(true)
            .open(setup.folder.join(LOCK))
        else {
            return Ok(());
        };
        while lock.try_lock().is_err() {
            waiting();
            if interrupt.sleep(Duration::from_millis(5)).is_err() {
                Interrupt::send(&setup.folder.join(STOP), Halt::Interrupt);
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        // A keeper empties its lock file as its last act.
        if lock.metadata()?.len() > 0 {
            platform::kill_marked(JOB_VARIABLE, &format!("{}:", setup.run));
            if setup.sandbox.kind == SandboxKind::Docker {
                docker::remove_leftovers(&setup.run)
                    .map_err(|error| refusal(format!("{error:#}")))?;
            }
            lock.set_len(0)?;
        }
        Ok(())
    }

    pub fn record(setup: &KeeperSetup, job: u64) -> Record {
        let text = fs::read_to_string(setup.folder.join(NOTE)).unwrap_or_default();
        let mut notes = text.lines().flat_map(serde_json::from_str::<Note>);
        match notes.rfind(|note| note.job == job) {
            Some(Note {
                outcome: Some(outcome),
                ..
            }) => {
                // The end of the latest job is the last thing that a keeper notes.
                let written = setup
                    .folder
                    .join(NOTE)
                    .metadata()
                    .and_then(|note| note.modified());
                Record::Finished(outcome, written.map_or(0, crate::workspace::millis_of))
            }
            Some(_) => Record::Started,
            None => Record::Absent,
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // The keeper hangs up once everything that it started has ended.
        _ = self.socket.get_ref().shutdown(Shutdown::Write);
        _ = std::io::copy(&mut self.socket, &mut std::io::sink());
        if let Some(mut process) = self.process.take() {
            std::thread::spawn(move || process.wait());
        }
    }
}

fn refusal(why: String) -> anyhow::Error {
    Problem::failure(
        format!("sandbox: {why}"),
        "`codeagent doctor` checks the sandbox; nothing ran outside it",
    )
}

pub(super) fn send(mut to: impl Write, message: &impl Serialize) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}
