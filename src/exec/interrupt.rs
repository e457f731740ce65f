//! A request to stop, as a named pipe: signal handlers, other threads and other processes can all
//! write to it, and every wait can watch it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::platform;
use crate::domain::Halt;

const CANCEL: u8 = b'c';

#[derive(Clone)]
pub struct Interrupt(Arc<Shared>);

struct Shared {
    pipe: File,
    halt: Mutex<Option<Halt>>,
}

impl Interrupt {
    pub fn open(path: &Path) -> io::Result<Self> {
        platform::make_fifo(path)?;
        let pipe = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        Ok(Self(Arc::new(Shared {
            pipe,
            halt: Mutex::new(None),
        })))
    }

    /// One that only this process can raise.
    pub fn unnamed() -> io::Result<Self> {
        Self::open(&tempfile::tempdir()?.path().join("signal"))
    }

    /// Returns whether anyone was listening.
    pub fn send(path: &Path, halt: Halt) -> bool {
        let pipe = File::options()
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path);
        pipe.and_then(|mut pipe| pipe.write_all(&[byte(halt)]))
            .is_ok()
    }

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

    pub fn check(&self) -> Result<(), Halt> {
        let mut halt = self
            .0
            .halt
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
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
        halt.map_or(Ok(()), Err)
    }

    /// Forgets a request that has been served.
    pub fn clear(&self) {
        let mut halt = self
            .0
            .halt
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        while matches!((&self.0.pipe).read(&mut [0; 64]), Ok(1..)) {}
        *halt = None;
    }

    /// May return early.
    pub fn sleep(&self, duration: Duration) -> Result<(), Halt> {
        _ = readable(&[self.as_fd()], Some(duration));
        self.check()
    }

    /// Returns once it is raised.
    pub fn wait(&self) {
        while self.sleep(Duration::from_hours(24)).is_ok() {}
    }

    /// Returns once `fd` can be read.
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

/// Which of `fds` can be read. None, after the timeout or a signal.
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
