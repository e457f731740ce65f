//! Types into a job's terminal from a thread, so that a program that never reads holds nothing up.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::mpsc::{self, SyncSender, TrySendError};

/// How many inputs may wait behind a full pipe.
const WAITING_MAX: usize = 4;

pub struct JobKeyboard(SyncSender<String>);

impl JobKeyboard {
    /// With the end of the pipe from which the job's launcher reads the keys.
    pub fn open() -> io::Result<(Self, File)> {
        let (reader, mut writer) = io::pipe()?;
        let (sender, inputs) = mpsc::sync_channel::<String>(WAITING_MAX);
        std::thread::spawn(move || {
            for keys in inputs {
                if writer.write_all(keys.as_bytes()).is_err() {
                    return;
                }
            }
        });
        Ok((Self(sender), File::from(OwnedFd::from(reader))))
    }

    /// Types all of `keys`, or none if too much is unread. Keys for a job that has ended are lost.
    pub fn try_to_type(&self, keys: String) -> bool {
        !matches!(self.0.try_send(keys), Err(TrySendError::Full(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_never_reads_blocks_no_one() {
        let (keyboard, _unread) = JobKeyboard::open().unwrap();
        let mut taken = 0;
        for _ in 0..20 {
            taken += usize::from(keyboard.try_to_type("x".repeat(2 << 20)));
        }
        assert!((WAITING_MAX..=WAITING_MAX + 1).contains(&taken), "{taken}");
    }
}
