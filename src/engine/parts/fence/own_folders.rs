//! The folders that a run has in place of the user's: temporary files, caches and settings.

use std::fs;
use std::io::Write;
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use crate::domain::Digest;
use crate::ecosystem;
use crate::exec::{Fence, FenceAccess, layer_changes, platform};

const FOR_CHECKS: &str = "for checks";
/// Files are dated by a clock that can be this far behind.
const CLOCK_TICK_MS: i64 = 10;
/// A package is unpacked at once, so a file that changes later than this after its folder was made
/// has been edited.
const UNPACKING_TIME: Duration = Duration::from_secs(5);

/// One set of such folders. The baseline runs beside the model's commands, and has its own.
#[derive(Clone)]
pub struct OwnFolders {
    pub root: PathBuf,
    /// A sub-agent shares these with its parent, who may have left files there for it.
    pub temporary: PathBuf,
}

impl OwnFolders {
    /// The folder that stands in for the temporary folder at `path`.
    pub fn temporary(&self, path: &Path) -> PathBuf {
        self.temporary.join(name_for(path))
    }

    /// The folder that stands in for a cache that is not kept warm.
    pub fn cache(&self, path: &Path) -> PathBuf {
        self.root.join("caches").join(name_for(path))
    }

    /// A layer is never synced, so one from before a reboot may be damaged, and is not used again.
    pub fn layer(&self, cache: &Path) -> PathBuf {
        let layers = self.root.join(format!("layers-{}", platform::boot_id()));
        layers.join(name_for(cache))
    }

    /// The file that holds the digest of what the run has delivered to `path`.
    pub fn delivery_record(&self, path: &Path) -> PathBuf {
        self.root.join(format!("delivered-{}", name_for(path)))
    }

    /// Writes the text that stands in for the file at `path`.
    pub fn substitute(&self, path: &Path, text: &str) -> std::io::Result<PathBuf> {
        let folder = self.root.join("settings");
        fs::create_dir_all(&folder)?;
        let file = folder.join(name_for(path));
        fs::write(&file, text)?;
        Ok(file)
    }
}

fn name_for(path: &Path) -> String {
    Digest::of(path.as_os_str().as_encoded_bytes()).as_str()[..12].to_owned()
}

/// The caches are not delivered, so no pass may rest on a dependency that was patched in one.
impl OwnFolders {
    fn vouched_file(&self) -> PathBuf {
        self.root.join("installs")
    }

    /// Notes that what has just been written to the caches came from an install or a check.
    pub fn vouch_for_the_time_since(&self, began: SystemTime) {
        let millis = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default()
                .as_millis()
        };
        let line = format!("{} {}\n", millis(began), millis(SystemTime::now()));
        // Without the note, a check only downloads again.
        if let Ok(mut file) = fs::File::options()
            .append(true)
            .create(true)
            .open(self.vouched_file())
        {
            _ = file.write_all(line.as_bytes());
        }
    }

    fn vouched_times(&self) -> Vec<RangeInclusive<i64>> {
        let mut times = Vec::new();
        for line in fs::read_to_string(self.vouched_file())
            .unwrap_or_default()
            .lines()
        {
            if let Some((began, ended)) = line.split_once(' ')
                && let (Ok(began), Ok(ended)) = (began.parse::<i64>(), ended.parse::<i64>())
            {
                times.push(began - CLOCK_TICK_MS..=ended);
            }
        }
        times
    }

    /// Gives a check a fresh stand-in for each cache in which the model may have edited a source file.
    pub fn avoid_patched_caches(&self, fence: &mut Fence) {
        let vouched = self.vouched_times();
        let caches = self.root.join("caches");
        let mut fresh_parts = Vec::new();
        for (cache, access) in &mut fence.paths {
            match access {
                FenceAccess::Layer(layer)
                    if holds_a_patch(&layer_changes(layer), Some(cache), &vouched) =>
                {
                    *layer = self.layer(&cache.join(FOR_CHECKS));
                }
                // Many programs share `~/.cache`, so each folder in it is judged alone.
                FenceAccess::Own(folder) if folder.starts_with(&caches) => {
                    for part in folder.read_dir().into_iter().flatten().flatten() {
                        let is_folder = part.file_type().is_ok_and(|kind| kind.is_dir());
                        if is_folder && holds_a_patch(&part.path(), None, &vouched) {
                            let path = cache.join(part.file_name());
                            let fresh = self.cache(&path.join(FOR_CHECKS));
                            fresh_parts.push((path, FenceAccess::Own(fresh)));
                        }
                    }
                }
                _ => {}
            }
        }
        fence.paths.extend(fresh_parts);
    }
}

/// Whether a source file in `written` was written outside the `vouched` times, was edited after it
/// was unpacked, or differs from the one in `originals`.
fn holds_a_patch(
    written: &Path,
    originals: Option<&Path>,
    vouched: &[RangeInclusive<i64>],
) -> bool {
    for entry in WalkDir::new(written).into_iter().flatten() {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        let is_source = ecosystem::every(|one| one.sources).any(|source| extension == *source);
        if !is_source || entry.file_type().is_dir() {
            continue;
        }
        let Ok(file) = path.symlink_metadata() else {
            continue;
        };
        // Unlike the date of modification, no command can set this one.
        let changed_at = file.ctime() * 1000 + file.ctime_nsec() / 1_000_000;
        if !vouched.iter().any(|time| time.contains(&changed_at)) {
            return true;
        }
        let inside = path.strip_prefix(written).unwrap_or(path);
        let is_patched = match originals.and_then(|folder| fs::read(folder.join(inside)).ok()) {
            Some(original) => !file.is_file() || fs::read(path).ok() != Some(original),
            None => was_edited_after_unpacking(path).unwrap_or(false),
        };
        if is_patched {
            return true;
        }
    }
    false
}

/// `None` if the filesystem does not say when a folder was made.
fn was_edited_after_unpacking(file: &Path) -> Option<bool> {
    let unpacked = file.parent()?.metadata().ok()?.created().ok()?;
    let written = file.symlink_metadata().ok()?.modified().ok()?;
    Some(written > unpacked + UNPACKING_TIME)
}
