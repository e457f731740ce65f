//! A pseudo-terminal for a job on this machine, joined to the keeper's two pipes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::exec::launcher::JobStreams;

/// Wide, so that few lines are wrapped or cut.
const SIZE: Winsize = Winsize {
    ws_row: 50,
    ws_col: 200,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

pub struct PseudoTerminal {
    /// The side of the screen and the keyboard.
    ours: File,
    /// The side that the job sees.
    device: File,
}

impl PseudoTerminal {
    /// Opens one in the `/dev/pts` that the calling thread sees.
    pub fn open() -> io::Result<Self> {
        let mut options = File::options();
        // The keeper must not get a controlling terminal itself.
        options.read(true).write(true).custom_flags(libc::O_NOCTTY);
        let ours = options.open("/dev/ptmx")?;
        grantpt(&ours)?;
        unlockpt(&ours)?;
        let name = ptsname(&ours, Vec::<u8>::new())?;
        let device = options.open(name.to_string_lossy().into_owned())?;
        tcsetwinsize(&device, SIZE)?;
        Ok(Self { ours, device })
    }

    /// Makes `command` lead a session on this terminal. `streams` get what it shows, and give what
    /// is typed.
    pub fn attach(self, command: &mut Command, streams: JobStreams) -> io::Result<()> {
        command
            .stdin(self.device.try_clone()?)
            .stdout(self.device.try_clone()?)
            .stderr(self.device);
        // SAFETY: the function only makes system calls that are allowed between fork and exec.
        unsafe { command.pre_exec(lead_session) };
        if let Some(input) = streams.input {
            pass_on(input, self.ours.try_clone()?);
        }
        pass_on(self.ours, File::from(streams.output));
        Ok(())
    }
}

fn lead_session() -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
    // An agent that was started in the background passes these on as ignored.
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
        // SAFETY: the default action runs none of our code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

/// Copies on a thread of its own. Reading our side fails once no process has the device open.
fn pass_on(mut from: File, mut to: File) {
    std::thread::spawn(move || {
        // `io::copy` would splice, which holds the pipe's lock while the terminal is silent.
        let mut buffer = [0; 8192];
        loop {
            match from.read(&mut buffer) {
                Ok(read @ 1..) if to.write_all(&buffer[..read]).is_ok() => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return,
            }
        }
    });
}
