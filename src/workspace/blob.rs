//! A file as git sees it: a content and a mode.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use git2::{Oid, TreeEntry};

use crate::domain::{BlobId, EXECUTABLE, FILE, FOLDER, SYMLINK, Version};

/// Checkpoints leave out files that are larger.
pub const FILE_BYTES_MAX: u64 = 100 << 20;

/// A [`Version`] in libgit2's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Blob {
    pub(super) id: Oid,
    pub(super) mode: u32,
}

impl Blob {
    pub(super) fn of_entry(entry: &TreeEntry) -> Self {
        Self {
            id: entry.id(),
            mode: entry.filemode() as u32,
        }
    }
}

impl From<Blob> for Version {
    fn from(blob: Blob) -> Self {
        let id = BlobId::try_from(blob.id.to_string()).expect("a git hash is hexadecimal");
        Self {
            id,
            mode: blob.mode,
        }
    }
}

pub fn is_folder(entry: &TreeEntry) -> bool {
    entry.filemode() as u32 == FOLDER
}

/// Git's mode for a file or a link. `None` for anything else, such as a folder or a socket.
pub fn mode_of(metadata: &Metadata) -> Option<u32> {
    if metadata.is_symlink() {
        Some(SYMLINK)
    } else if !metadata.is_file() {
        None
    } else if metadata.mode() & 0o100 != 0 {
        Some(EXECUTABLE)
    } else {
        Some(FILE)
    }
}

/// A link's content is its target.
pub fn content_of(path: &Path, mode: u32) -> io::Result<Vec<u8>> {
    if mode == SYMLINK {
        Ok(path.read_link()?.into_os_string().into_vec())
    } else {
        fs::read(path)
    }
}
