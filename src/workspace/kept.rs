//! Plain copies of files, named by their content. They hold what is too large for a git object, and
//! what a person may want to open.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{ObjectType, Oid};

use super::Objects;
use super::blob::{Blob, content_of, mode_of};
use super::disk::write_atomically;
use crate::domain::{SYMLINK, Trees, Version};

/// A file's whole mode, where a tree has only git's.
fn exact_mode(metadata: &Metadata) -> Option<u32> {
    match mode_of(metadata)? {
        SYMLINK => Some(SYMLINK),
        _ => Some(metadata.mode()),
    }
}

impl Objects {
    pub(super) fn kept_folder(&self) -> PathBuf {
        self.folder.join("kept")
    }

    /// The file as it is, with its whole mode. Nothing is stored.
    pub(super) fn identify(&self, file: &Path) -> Result<Option<Version>> {
        let Ok(metadata) = file.symlink_metadata() else {
            return Ok(None);
        };
        let Some(mode) = exact_mode(&metadata) else {
            return Ok(None);
        };
        let id = if mode == SYMLINK {
            self.hash(&content_of(file, mode)?)?
        } else {
            Oid::hash_file_ext(ObjectType::Blob, file, self.format())?
        };
        Ok(Some(Blob { id, mode }.into()))
    }

    /// Keeps a copy of the file, beyond the reach of a power cut.
    pub(super) fn keep_file(&self, file: &Path) -> Result<Option<Version>> {
        let Some(version) = self.identify(file)? else {
            return Ok(None);
        };
        let copy = self.copy_path(&version);
        if copy.exists() || self.is_scratch() {
            return Ok(Some(version));
        }
        fs::create_dir_all(self.kept_folder())?;
        let partial = tempfile::NamedTempFile::new_in(self.kept_folder())?;
        if version.mode == SYMLINK {
            fs::write(&partial, content_of(file, SYMLINK)?)?;
        } else {
            io::copy(&mut File::open(file)?, &mut partial.as_file())?;
        }
        partial.as_file().sync_data()?;
        partial.persist(copy)?;
        Ok(Some(version))
    }

    /// Lays a version that a checkpoint holds out as a plain file.
    pub fn keep_version(&self, version: &Version) -> Result<()> {
        let copy = self.copy_path(version);
        if !copy.exists() && !self.is_scratch() {
            write_atomically(&copy, &self.content(version)?)?;
            fs::set_permissions(&copy, fs::Permissions::from_mode(0o600))?;
        }
        Ok(())
    }
}
