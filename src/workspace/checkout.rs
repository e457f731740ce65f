//! The real disk, as the planning of an operation sees it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::blob::{FILE_BYTES_MAX, content_of, mode_of};
use super::disk::bits_of;
use super::scanner::Scanner;
use super::transplant::obstacle_above;
use super::{Objects, Origin, Workspace};
use crate::domain::*;
use crate::machine::CheckoutAccess;

/// Answers the machine's questions about the user's checkout and the run's workspace.
pub struct RealCheckout<'a> {
    pub objects: &'a Objects,
    pub origin: &'a Origin,
    pub place: &'a Place,
    /// `None` if the run's workspace is not open.
    pub workspace: Option<&'a Workspace>,
}

/// The user's checkout as a tree.
pub fn snapshot(objects: &Objects, origin: &Origin) -> Result<TreeId> {
    let mut scanner = Scanner::of_checkout(objects, origin, origin.head().as_deref())?;
    scanner.scan(objects, &Scope::Everything, &[])
}

/// The file as it is now. Its content is stored.
pub(super) fn read_version(objects: &Objects, file: &Path) -> Result<Option<Version>> {
    let Ok(metadata) = file.symlink_metadata() else {
        return Ok(None);
    };
    let Some(mode) = mode_of(&metadata) else {
        return Ok(None);
    };
    if metadata.len() > FILE_BYTES_MAX {
        return Err(Problem::failure(
            format!(
                "{} is too large to merge; nothing was changed",
                file.display()
            ),
            "move it out of the way, and try again",
        ));
    }
    objects.store(&content_of(file, mode)?, mode).map(Some)
}

impl RealCheckout<'_> {
    /// `None` if the way there leads through a link or a file.
    fn locate(&self, side: Side, path: &Path) -> Option<PathBuf> {
        let root = self.place.root(side);
        if obstacle_above(root, path).is_some() {
            return None;
        }
        Some(root.join(path))
    }
}

impl CheckoutAccess for RealCheckout<'_> {
    fn trees(&self) -> &dyn Trees {
        self.objects
    }

    fn snapshot(&self) -> Result<TreeId> {
        snapshot(self.objects, self.origin)
    }

    fn read(&self, side: Side, path: &Path) -> Result<Option<Version>> {
        match self.locate(side, path) {
            Some(file) => read_version(self.objects, &file),
            None => Ok(None),
        }
    }

    fn bits(&self, side: Side, path: &Path) -> Option<Bits> {
        bits_of(&self.locate(side, path)?)
    }

    fn set_aside(&self, path: &Path) -> Result<Option<Version>> {
        match self.locate(Side::Workspace, path) {
            Some(file) => self.objects.keep_file(&file),
            None => Ok(None),
        }
    }

    fn lay_out(&self, version: &Version) -> Result<PathBuf> {
        self.objects.keep_version(version)?;
        Ok(self.objects.copy_path(version))
    }

    fn committed(&self) -> Option<TreeId> {
        self.origin.tree_of(&self.origin.head()?)
    }

    fn is_committed(&self, path: &Path, version: &Version) -> bool {
        self.origin
            .holds(self.objects, self.committed().as_ref(), path, version)
    }

    fn can_commit(&self) -> Result<()> {
        self.origin.can_commit()
    }

    fn find_unheld(&self, deleted: &[&Change]) -> Result<Vec<(PathBuf, PathBuf)>> {
        match self.workspace {
            Some(workspace) => workspace.find_unheld(deleted),
            None => Ok(Vec::new()),
        }
    }
}
