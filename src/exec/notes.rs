//! The file in which a keeper notes when each durable job starts and ends. An agent that resumes
//! after a crash reads there what became of its command.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::job::CommandOutcome;
use super::protocol::send;
use crate::domain::Millis;
use crate::workspace::millis_of;

/// Only the last job's lines matter, but emptying the file costs more than adding to it.
const FILE_BYTES_MAX: u64 = 1 << 16;

/// What an earlier keeper knew of a job.
pub enum Record {
    /// With the time at which the job ended.
    Finished(CommandOutcome, Millis),
    Started,
    Absent,
}

/// One line of the file.
#[derive(Debug, Serialize, Deserialize)]
struct JobNote {
    job: u64,
    /// `None` in the line that notes the job's start.
    outcome: Option<CommandOutcome>,
}

/// The file, open for the keeper to write.
pub struct JobNotes(File);

impl JobNotes {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        Ok(Self(file))
    }

    pub fn note_start(&mut self, job: u64) -> io::Result<()> {
        if self.0.metadata()?.len() > FILE_BYTES_MAX {
            self.clear()?;
        }
        // The newline ends whatever a full disk or a crash left unfinished.
        self.0.write_all(b"\n")?;
        send(&self.0, &JobNote { job, outcome: None })
    }

    pub fn note_end(&mut self, job: u64, outcome: &CommandOutcome) -> io::Result<()> {
        let outcome = Some(outcome.clone());
        send(&self.0, &JobNote { job, outcome })
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.0.set_len(0)
    }
}

/// What the file at `path` says of `job`.
pub fn read_record(path: &Path, job: u64) -> Record {
    let text = fs::read_to_string(path).unwrap_or_default();
    let mut notes = text.lines().flat_map(serde_json::from_str::<JobNote>);
    let Some(latest) = notes.rfind(|note| note.job == job) else {
        return Record::Absent;
    };
    let Some(outcome) = latest.outcome else {
        return Record::Started;
    };
    // The end of the latest job is the last thing that a keeper notes.
    let ended_at = match path.metadata().and_then(|file| file.modified()) {
        Ok(written) => millis_of(written),
        Err(_) => 0,
    };
    Record::Finished(outcome, ended_at)
}
