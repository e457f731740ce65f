//! A request to stop, as a named pipe: signal handlers, other threads and other processes can all
//! write to it, and every wait can watch it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::platform;
use crate::domain::Halt;

/// The byte in the pipe that asks to cancel. Any other asks to interrupt.
const CANCEL: u8 = b'c';

/// A way to ask work to stop. Clones share one request, which stands until it is cleared.
#[derive(Clone)]
pub struct Interrupt(Arc<InterruptState>);

struct InterruptState {
    pipe: File,
    /// The request, once it has been read from the pipe.
    halt: Mutex<Option<Halt>>,
}

impl Interrupt {
    /// Listens on the named pipe at `path`, which is created if need be.
    pub fn open(path: &Path) -> io::Result<Self> {
        platform::make_fifo(path)?;
        let pipe = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        Ok(Self(Arc::new(InterruptState {
            pipe,
            halt: Mutex::new(None),
        })))
    }

    /// An interrupt that only this process can raise.
    pub fn unnamed() -> io::Result<Self> {
        Self::open(&tempfile::tempdir()?.path().join("signal"))
    }

    /// Raises the interrupt that listens at `path`. Returns whether one was listening.
    pub fn send(path: &Path, halt: Halt) -> bool {
        let pipe = File::options()
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path);
        pipe.and_then(|mut pipe| pipe.write_all(&[byte(halt)]))
            .is_ok()
    }

    /// Asks all who watch this interrupt to stop.
    pub fn raise(&self, halt: Halt) {
        // A full pipe has the message already.
        _ = (&self.0.pipe).write(&[byte(halt)]);
    }

    /// Ctrl-C, SIGTERM and a closed terminal raise it, for the rest of the process's life.
    pub fn raise_on_signals(&self) -> io::Result<()> {
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            // `nohup` asks us to outlive the terminal.
            if signal != SIGHUP || !platform::ignores(SIGHUP) {
                signal_hook::low_level::pipe::register(signal, self.0.pipe.try_clone()?)?;
            }
        }
        Ok(())
    }

    /// Fails if the interrupt has been raised.
    pub fn check(&self) -> Result<(), Halt> {
        let mut halt = self.lock_halt();
        let mut bytes = [0; 64];
        if halt.is_none()
            && let Ok(read @ 1..) = (&self.0.pipe).read(&mut bytes)
        {
            let cancelled = bytes[..read].contains(&CANCEL);
            *halt = Some(if cancelled {
                Halt::Cancel
            } else {
                Halt::Interrupt
            });
            // The pipe stays readable for everyone else who waits on it.
            self.raise(Halt::Interrupt);
        }
        match *halt {
            Some(halt) => Err(halt),
            None => Ok(()),
        }
    }

    fn lock_halt(&self) -> MutexGuard<'_, Option<Halt>> {
        self.0.halt.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forgets a request that has been served.
    pub fn clear(&self) {
        let mut halt = self.lock_halt();
        while matches!((&self.0.pipe).read(&mut [0; 64]), Ok(1..)) {}
        *halt = None;
    }

    /// Sleeps for at most `duration`, and fails if the interrupt is raised. May return early.
    pub fn sleep(&self, duration: Duration) -> Result<(), Halt> {
        _ = readable(&[self.as_fd()], Some(duration));
        self.check()
    }

    /// Returns once the interrupt is raised.
    pub fn wait(&self) {
        while self.sleep(Duration::from_hours(24)).is_ok() {}
    }

    /// Returns once `fd` can be read, and fails if the interrupt is raised first.
    pub fn wait_for(&self, fd: BorrowedFd) -> anyhow::Result<()> {
        while !readable(&[fd, self.as_fd()], None)?[0] {
            self.check()?;
        }
        Ok(())
    }

    /// Runs a future until it ends or a person stops the run.
    pub async fn guard<T>(&self, future: impl Future<Output = T>) -> anyhow::Result<T> {
        let pipe = tokio::net::unix::pipe::Receiver::from_file_unchecked(self.0.pipe.try_clone()?)?;
        tokio::select! {
            biased;
            value = future => Ok(value),
            _ = pipe.readable() => Err(self.check().err().unwrap_or(Halt::Interrupt).into()),
        }
    }
}

impl AsFd for Interrupt {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.pipe.as_fd()
    }
}

fn byte(halt: Halt) -> u8 {
    if halt == Halt::Cancel { CANCEL } else { b'i' }
}

/// Waits until one of `fds` can be read, and says of each whether it can. After the timeout or a
/// signal, all are false.
pub(super) fn readable(fds: &[BorrowedFd], timeout: Option<Duration>) -> io::Result<Vec<bool>> {
    let mut polled: Vec<_> = fds
        .iter()
        .map(|fd| PollFd::new(fd, PollFlags::IN))
        .collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    match poll(&mut polled, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {
            Ok(polled.iter().map(|fd| !fd.revents().is_empty()).collect())
        }
        Err(error) => Err(error.into()),
    }
}
