//! A file's stats, which tell that it has not changed without a look at its content.

use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use git2::{IndexEntry, IndexTime};

use super::blob::Blob;
use crate::domain::Millis;

/// A file can change again within one tick of the kernel's clock and keep its stats.
const CLOCK_TICK: Duration = Duration::from_millis(12);
/// The tick of a filesystem that keeps whole seconds only.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// As much of a file's stats as git's index keeps. Times are seconds and nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Stat {
    modified: (i32, u32),
    changed: (i32, u32),
    inode: u32,
    size: u32,
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            modified: (metadata.mtime() as i32, metadata.mtime_nsec() as u32),
            changed: (metadata.ctime() as i32, metadata.ctime_nsec() as u32),
            inode: metadata.ino() as u32,
            size: metadata.len() as u32,
        }
    }

    pub fn changed_ms(self) -> Millis {
        Millis::from(self.changed.0) * 1000 + Millis::from(self.changed.1) / 1_000_000
    }

    /// Without the time of change, which also moves when another hard link to the file goes.
    pub fn of_content(self) -> Self {
        Self {
            changed: (0, 0),
            ..self
        }
    }

    pub fn of_entry(entry: &IndexEntry) -> Self {
        let time = |time: IndexTime| (time.seconds(), time.nanoseconds());
        Self {
            modified: time(entry.mtime),
            changed: time(entry.ctime),
            inode: entry.ino,
            size: entry.file_size,
        }
    }

    /// `None` if the file changed too shortly before `now` for its stats to vouch for it.
    pub fn settled(self, now: SystemTime) -> Option<Self> {
        let (seconds, nanoseconds) = self.changed;
        let tick = if nanoseconds == 0 {
            COARSE_CLOCK_TICK
        } else {
            CLOCK_TICK
        };
        let changed = time_of(seconds, nanoseconds);
        if changed + tick < now {
            Some(self)
        } else {
            None
        }
    }
}

/// A time as git's index keeps it.
pub fn time_of(seconds: i32, nanoseconds: u32) -> SystemTime {
    UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds)
}

/// An entry for git's index. Without a `stat`, git will read the file to see whether it changed.
pub fn index_entry(path: &Path, blob: Blob, stat: Option<Stat>) -> IndexEntry {
    let stat = stat.unwrap_or_default();
    IndexEntry {
        ctime: IndexTime::new(stat.changed.0, stat.changed.1),
        mtime: IndexTime::new(stat.modified.0, stat.modified.1),
        dev: 0,
        ino: stat.inode,
        mode: blob.mode,
        uid: rustix::process::geteuid().as_raw(),
        gid: rustix::process::getegid().as_raw(),
        file_size: stat.size,
        id: blob.id,
        flags: 0,
        flags_extended: 0,
        path: path.as_os_str().as_bytes().to_vec(),
    }
}
