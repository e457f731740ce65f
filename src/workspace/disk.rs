//! Careful file operations.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::domain::{Bits, Millis, Times};

/// Checkpoints ignore this ending.
pub const STAGED_ENDING: &str = ".codeagent-staged";
const LINKS_MAX: u32 = 40;

/// The real path: symlinks are followed, dangling ones too, and the rest need not exist.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| follow(PathBuf::new(), path, &mut 0))
}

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

pub fn staged_path(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!(
        ".{}{STAGED_ENDING}",
        &name[..name.floor_char_boundary(200)]
    ))
}

/// Writes the file's next content beside it, with its mode and owner, ready to be renamed over it.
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

pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => fs::remove_file(path),
        // Go's module cache, for one, is made of read-only folders.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            for entry in WalkDir::new(path)
                .into_iter()
                .flatten()
                .filter(|entry| entry.file_type().is_dir())
            {
                _ = fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o700));
            }
            fs::remove_dir_all(path)
        }
        other => other,
    }
}

pub fn size_of_tree(path: &Path) -> u64 {
    WalkDir::new(path)
        .into_iter()
        .flatten()
        .flat_map(|entry| entry.metadata())
        .map(|m| m.len())
        .sum()
}

pub fn permissions_of(metadata: &fs::Metadata) -> u32 {
    metadata.mode() & 0o7777
}

/// `None` for a link, and for what does not exist.
pub fn bits_of(path: &Path) -> Option<Bits> {
    let metadata = path.symlink_metadata().ok()?;
    let bits = permissions_of(&metadata);
    if !metadata.is_dir() {
        return metadata.is_file().then_some(Bits::File(bits));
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
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.map_or(0, |since| since.as_millis() as Millis)
}

/// Where the filesystem keeps no time of birth, a file counts as older than any run.
pub fn times_of(metadata: &fs::Metadata) -> Times {
    let changed = metadata.ctime() * 1000 + metadata.ctime_nsec() / 1_000_000;
    // A date in the future comes from a file server's clock, and says nothing.
    let is_credible = changed <= millis_of(SystemTime::now());
    Times {
        born: metadata.created().map_or(0, millis_of),
        changed: if is_credible { changed } else { 0 },
    }
}

/// As after a move, or a change of mode.
pub fn changed_after_its_content(metadata: &fs::Metadata) -> bool {
    (metadata.mtime(), metadata.mtime_nsec()) < (metadata.ctime(), metadata.ctime_nsec())
}

/// Has every build look at the file again. Make and Cargo trust its date, which `cp -p` can set back.
pub fn freshen(path: &Path) {
    if path.symlink_metadata().is_ok_and(|found| found.is_file()) {
        _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }
    crate::ecosystem::forget_compiled(path);
}

/// Runs `work` over the items on a few threads: file operations wait on the kernel.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.len() < 512 {
        return items.iter().map(work).collect();
    }
    let threads = std::thread::available_parallelism()
        .map_or(2, usize::from)
        .min(8);
    std::thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(threads));
        let handles: Vec<_> = chunks
            .map(|chunk| scope.spawn(|| chunk.iter().map(&work).collect::<Vec<_>>()))
            .collect();
        handles
            .into_iter()
            .flat_map(|handle| {
                handle
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}
