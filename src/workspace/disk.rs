//! File operations that `std::fs` lacks: atomic writes, real paths, and a file's times and bits.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::domain::{Bits, Millis, Times};

/// Ends the names of our temporary files in a project. Checkpoints ignore them.
pub const STAGED_ENDING: &str = ".codeagent-staged";
/// How many links are followed on one path, so that a loop of them ends.
const LINKS_MAX: u32 = 40;

/// The real path: symlinks are followed, dangling ones too, and the rest need not exist.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| follow(PathBuf::new(), path, &mut 0))
}

/// Goes along `path` from the folder `real`. `links` counts the links that were followed.
fn follow(mut real: PathBuf, path: &Path, links: &mut u32) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            part => {
                real.push(part);
                if let Ok(target) = real.read_link()
                    && *links < LINKS_MAX
                {
                    *links += 1;
                    real.pop();
                    real = follow(real, &target, links);
                }
            }
        }
    }
    real
}

/// Where [`stage`] writes the file's next content.
pub fn staged_path(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!(
        ".{}{STAGED_ENDING}",
        &name[..name.floor_char_boundary(200)]
    ))
}

/// Writes the file's next content beside it, with the same mode and owner. Returns the path to
/// rename over the file.
pub fn stage(path: &Path, content: &[u8]) -> io::Result<PathBuf> {
    let staged = staged_path(path);
    let existing = path.metadata().ok();
    if existing.is_none() {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
    }
    let write = || {
        let mut file = File::create_new(&staged)
            .or_else(|_| fs::remove_file(&staged).and_then(|()| File::create_new(&staged)))?;
        if let Some(existing) = existing {
            // Only root may give a file away.
            _ = std::os::unix::fs::fchown(&file, Some(existing.uid()), Some(existing.gid()));
            file.set_permissions(existing.permissions())?;
        }
        file.write_all(content)?;
        file.sync_data()
    };
    write().inspect_err(|_| _ = fs::remove_file(&staged))?;
    Ok(staged)
}

/// A crash or a full disk leaves the old content or the new, never a part.
pub fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = resolve(path);
    fs::rename(stage(&path, content)?, path)
}

/// Removes a folder with all in it, or a file. It is fine if there is none.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => fs::remove_file(path),
        // Go's module cache, for one, is made of read-only folders.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            open_up(path);
            fs::remove_dir_all(path)
        }
        other => other,
    }
}

/// A folder is opened up before it is listed, since an overlay leaves one that cannot even be read.
fn open_up(folder: &Path) {
    _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    for entry in entries_of(folder) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            open_up(&entry.path());
        }
    }
}

pub fn size_of_tree(path: &Path) -> u64 {
    WalkDir::new(path)
        .into_iter()
        .flatten()
        .flat_map(|entry| entry.metadata())
        .map(|metadata| metadata.len())
        .sum()
}

/// The entries of a folder, as far as they can be read.
pub fn entries_of(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// `None` unless a plain file is at this path. Links are not followed.
pub fn file_metadata(path: &Path) -> Option<fs::Metadata> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_file() => Some(metadata),
        _ => None,
    }
}

/// `None` unless a folder is at this path. Links are not followed.
pub fn folder_metadata(path: &Path) -> Option<fs::Metadata> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => Some(metadata),
        _ => None,
    }
}

/// When the inode at this path last changed, or 0 if there is none.
pub fn changed_at(path: &Path) -> Millis {
    match path.symlink_metadata() {
        Ok(metadata) => times_of(&metadata).changed,
        Err(_) => 0,
    }
}

/// Dates a plain file, if that can be done.
pub fn set_modified(path: &Path, time: SystemTime) {
    if file_metadata(path).is_some()
        && let Ok(file) = File::open(path)
    {
        _ = file.set_modified(time);
    }
}

pub fn permissions_of(metadata: &fs::Metadata) -> u32 {
    metadata.mode() & 0o7777
}

/// `None` for a link, and for what does not exist.
pub fn bits_of(path: &Path) -> Option<Bits> {
    let metadata = path.symlink_metadata().ok()?;
    let bits = permissions_of(&metadata);
    if metadata.is_file() {
        return Some(Bits::File(bits));
    }
    if !metadata.is_dir() {
        return None;
    }
    let is_empty = path
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_none());
    Some(if is_empty {
        Bits::EmptyFolder(bits)
    } else {
        Bits::Folder(bits)
    })
}

pub fn millis_of(time: SystemTime) -> Millis {
    let since = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    since.as_millis() as Millis
}

/// Where the filesystem keeps no time of birth, a file counts as older than any run.
pub fn times_of(metadata: &fs::Metadata) -> Times {
    let changed = metadata.ctime() * 1000 + metadata.ctime_nsec() / 1_000_000;
    // A date in the future comes from a file server's clock, and says nothing.
    let is_credible = changed <= millis_of(SystemTime::now());
    let born = metadata.created().unwrap_or(SystemTime::UNIX_EPOCH);
    Times {
        born: millis_of(born),
        changed: if is_credible { changed } else { 0 },
    }
}

/// Whether the inode changed later than the content did, as after a move or a change of mode.
pub fn changed_after_its_content(metadata: &fs::Metadata) -> bool {
    (metadata.mtime(), metadata.mtime_nsec()) < (metadata.ctime(), metadata.ctime_nsec())
}

/// Has every build look at the file again. Make and Cargo trust its date, which `cp -p` can set
/// back.
pub fn freshen(path: &Path) {
    set_modified(path, SystemTime::now());
    crate::ecosystem::forget_compiled(path);
}

/// Runs `work` over the items on a few threads: file operations wait on the kernel.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    /// With fewer, starting the threads costs more than it saves.
    const ITEMS_MIN: usize = 512;
    const THREADS_MAX: usize = 8;
    if items.len() < ITEMS_MIN {
        return items.iter().map(work).collect();
    }
    let threads = match std::thread::available_parallelism() {
        Ok(cores) => cores.get().min(THREADS_MAX),
        Err(_) => 2,
    };
    std::thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(threads));
        let handles: Vec<_> = chunks
            .map(|chunk| scope.spawn(|| chunk.iter().map(&work).collect::<Vec<_>>()))
            .collect();
        let mut results = Vec::with_capacity(items.len());
        for handle in handles {
            match handle.join() {
                Ok(chunk) => results.extend(chunk),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        results
    })
}
