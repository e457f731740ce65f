//! Hands over the files that the task asks for in a temporary folder. The run has written them to
//! its own, where no one would look.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::own_folders::OwnFolders;
use crate::domain::{Digest, Message, RunKind};
use crate::engine::ATTACHMENT;
use crate::engine::parts::SharedContext;
use crate::machine::State;
use crate::policy::normalize;

/// Copies each such file to the real folder, and returns a note on each that could not be. Only the
/// run's own earlier delivery is replaced.
pub fn deliver_named_files(shared: &SharedContext, state: &State, own: &OwnFolders) -> Vec<String> {
    let mut notes = Vec::new();
    // A sub-agent's task is the model's words, not a person's.
    if matches!(state.run.kind, RunKind::Child { .. }) {
        return notes;
    }
    for folder in shared.temporary_folders() {
        let stand_in = own.temporary(&folder);
        for named in paths_in_messages(state, &folder) {
            let top = stand_in.join(named.strip_prefix(&folder).unwrap_or(&named));
            // A link that a command has left must not be followed.
            if top.canonicalize().ok().as_ref() != Some(&top) {
                continue;
            }
            for entry in WalkDir::new(top).into_iter().flatten() {
                let written = entry.path();
                let real = folder.join(written.strip_prefix(&stand_in).unwrap_or(written));
                if entry.file_type().is_file() && deliver(own, written, &real).is_err() {
                    notes.push(format!(
                        "{} was not written. The run's version is {}, until `apply` or `gc`.",
                        real.display(),
                        written.display()
                    ));
                }
            }
        }
    }
    notes
}

/// Whether the file or folder at `real` is still the run's own, so that it may go on changing it.
pub fn holds_only_deliveries(own: &OwnFolders, real: &Path) -> bool {
    let mut has_one = false;
    for entry in WalkDir::new(real).into_iter().flatten() {
        if entry.file_type().is_dir() {
            continue;
        }
        if !is_as_delivered(own, entry.path()) {
            return false;
        }
        has_one = true;
    }
    has_one
}

fn is_as_delivered(own: &OwnFolders, real: &Path) -> bool {
    let Ok(recorded) = fs::read_to_string(own.delivery_record(real)) else {
        return false;
    };
    fs::read(real).is_ok_and(|bytes| Digest::of(&bytes).as_str() == recorded)
}

fn deliver(own: &OwnFolders, written: &Path, real: &Path) -> io::Result<()> {
    let bytes = fs::read(written)?;
    // A file that was shown leaves an empty one as its mount point.
    if real.exists() && (bytes.is_empty() || fs::read(real)? == bytes) {
        return Ok(());
    }
    if is_as_delivered(own, real) {
        fs::remove_file(real)?;
    }
    fs::create_dir_all(real.parent().unwrap_or(real))?;
    let mode = written.metadata()?.mode() & 0o777;
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(real)?;
    file.write_all(&bytes)?;
    fs::write(own.delivery_record(real), Digest::of(&bytes).as_str())
}

fn paths_in_messages(state: &State, folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for message in &state.timeline.messages {
        let Message::User { text, .. } = &**message else {
            continue;
        };
        let typed = text.split(ATTACHMENT).next().unwrap_or_default();
        for word in typed.split(|c: char| c.is_whitespace() || "\"'`(),;".contains(c)) {
            let path = normalize(Path::new(word.trim_end_matches(['.', ':', '!', '?'])));
            if path.starts_with(folder) && path != folder && !paths.contains(&path) {
                paths.push(path);
            }
        }
    }
    paths
}
