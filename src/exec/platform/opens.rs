//! Watches which files are opened.

use std::path::PathBuf;

/// A watch on some files. It sees every process that opens them, in a sandbox or a container too,
/// and cannot tell the processes apart.
pub struct OpenWatch {
    files: Vec<PathBuf>,
    /// The inotify queue, and the id of the watch on each of `files`.
    #[cfg(target_os = "linux")]
    kernel: Option<(std::os::fd::OwnedFd, Vec<i32>)>,
}

#[cfg(target_os = "linux")]
impl OpenWatch {
    pub fn start(mut files: Vec<PathBuf>) -> Self {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
        files.retain(|file| file.is_file());
        let watch = || {
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            let mut watches = Vec::new();
            for file in &files {
                let once = WatchFlags::OPEN | WatchFlags::ONESHOT;
                watches.push(inotify::add_watch(&queue, file, once).ok()?);
            }
            Some((queue, watches))
        };
        let kernel = if files.is_empty() { None } else { watch() };
        Self { files, kernel }
    }

    /// `None` if the system could not keep track.
    fn seen(&self) -> Option<Vec<PathBuf>> {
        use rustix::fs::inotify::{ReadFlags, Reader};
        let (queue, watches) = self.kernel.as_ref()?;
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut reader = Reader::new(queue, &mut buffer);
        let mut fired = std::collections::HashSet::new();
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return None;
            }
            if event.events().contains(ReadFlags::OPEN) {
                fired.insert(event.wd());
            }
        }
        let pairs = self.files.iter().zip(watches);
        let opened = pairs.filter(|(_, watch)| fired.contains(watch));
        Some(opened.map(|(file, _)| file.clone()).collect())
    }
}

#[cfg(not(target_os = "linux"))]
impl OpenWatch {
    pub fn start(mut files: Vec<PathBuf>) -> Self {
        files.retain(|file| file.is_file());
        Self { files }
    }

    fn seen(&self) -> Option<Vec<PathBuf>> {
        None
    }
}

/// Which of the watched files were opened.
pub enum Opens {
    Seen(Vec<PathBuf>),
    /// The system could not keep track, so any of these may have been opened.
    Unknown(Vec<PathBuf>),
}

impl OpenWatch {
    pub fn finish(self) -> Opens {
        let Some(opened) = self.seen() else {
            return Opens::Unknown(self.files);
        };
        // The kernel takes some milliseconds to let go of watches.
        std::thread::spawn(move || drop(self));
        Opens::Seen(opened)
    }
}
