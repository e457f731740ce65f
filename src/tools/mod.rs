//! The model's tools: their arguments, and those that work on files. A failure here is not an
//! error but a result, written so that the model's next call can succeed.

mod arguments;
mod call;
mod offer;
mod read;
mod search;
mod shell;
mod symbols;
pub mod web;
mod write;

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub use arguments::*;
pub use call::*;
pub use offer::{Offer, describe};
pub use shell::{clean_output, render_outcome};
pub use symbols::position_of;
pub use write::{Plan, finish_interrupted_write};

use crate::context::Redactor;
use crate::domain::{Digest, Permissions, Place, ToolResult};
use crate::{policy, workspace};

/// What the file tools work with.
pub struct Desk<'a> {
    pub place: &'a Place,
    pub home: &'a Path,
    pub permissions: &'a Permissions,
    /// Files and folders that a search does not enter.
    pub off_limits: Vec<PathBuf>,
    pub seen: &'a HashMap<PathBuf, Digest>,
    pub redactor: &'a Redactor,
    pub output_bytes: usize,
    pub read_bytes: usize,
    pub sees_images: bool,
}

impl Desk<'_> {
    pub fn locate(&self, path: impl AsRef<Path>) -> PathBuf {
        workspace::resolve(&policy::intended(self.place, self.home, path.as_ref()))
    }

    /// How the journal names a file.
    pub fn key(&self, real: &Path) -> PathBuf {
        real.strip_prefix(&self.place.workdir)
            .unwrap_or(real)
            .to_owned()
    }

    /// How the model names a file: relative to the working folder.
    pub fn show(&self, real: &Path) -> String {
        let cwd = self.place.cwd();
        let mut above = cwd
            .ancestors()
            .take(self.place.subdir.iter().count() + 1)
            .enumerate();
        let relative = above.find_map(|(ups, folder)| {
            Some("../".repeat(ups) + &real.strip_prefix(folder).ok()?.to_string_lossy())
        });
        relative.unwrap_or_else(|| real.to_string_lossy().into_owned())
    }
}

fn answer(result: Result<ToolResult, String>) -> ToolResult {
    result.unwrap_or_else(ToolResult::error)
}
