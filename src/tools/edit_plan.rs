//! What all editing tools share: an edit is planned in memory, and its files are then written
//! together or not at all.

use std::fmt::Debug;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::file_view::FileView;
use super::planned_file::{EditDetail, PlannedFile, digest_on_disk};
use crate::domain::{FileChange, Intent, Memo};
use crate::workspace::{stage, staged_path};
use crate::{ecosystem, edit};

/// A call that changes files.
pub trait Editing: Debug + Send + Sync {
    /// Opens each file with [`Draft::open`] and changes its text. Nothing is written here.
    fn plan(&self, context: &EditContext, draft: &mut Draft) -> Result<(), String>;

    /// The change as a person is shown it, going by the arguments alone.
    fn shown(&self) -> Vec<ShownEdit<'_>>;
}

pub struct ShownEdit<'a> {
    pub path: &'a str,
    /// The text that `new` replaces: empty for an insertion, and `None` for the whole file.
    pub old: Option<&'a str>,
    pub new: &'a str,
}

pub struct EditContext<'a> {
    pub files: &'a FileView<'a>,
    restore: &'a dyn Fn(&str, &str) -> String,
}

/// An edit while it is being planned.
pub struct Draft {
    files: Vec<PlannedFile>,
    pub detail: EditDetail,
    /// Lines for the end of the result.
    pub remarks: String,
}

/// What a call would do to the files.
pub struct EditPlan {
    files: Vec<PlannedFile>,
    report: String,
}

impl EditContext<'_> {
    /// The model sees placeholders for secrets. This turns those in `text` back into the secrets,
    /// as far as the model wrote them itself or `file_text` holds them.
    pub fn restore_secrets(&self, text: &str, file_text: &str) -> String {
        (self.restore)(text, file_text)
    }

    /// Edits follow links, so to delete or move a link would take away the file behind it.
    pub fn refuse_link(&self, path: &str) -> Result<(), String> {
        if self.files.place.cwd().join(path).is_symlink() {
            return Err("it is a link; use rm or mv.".into());
        }
        Ok(())
    }

    /// Replaces all of a file's text, which is safe only if the model knows what it held.
    pub fn overwrite(&self, file: &mut PlannedFile, content: &str) -> Result<(), String> {
        let old = file.text.as_deref().unwrap_or_default();
        if !old.is_empty() && !file.known {
            let why = if self.files.seen.contains_key(&file.key) {
                "has changed since you read it. Read it again"
            } else {
                "exists, and you have not read all of it. Read it first"
            };
            return Err(format!("{} {why}, or use edit_file.", file.shown));
        }
        edit::refuse_elision(old, content)?;
        let content = self.restore_secrets(content, old);
        file.text = Some(edit::with_endings(&content, edit::is_crlf(old)));
        file.known = true;
        Ok(())
    }
}

impl Draft {
    /// A file that was opened before keeps the changes made to it so far.
    pub fn open(&mut self, context: &EditContext, path: &str) -> Result<&mut PlannedFile, String> {
        let real = context.files.locate(path);
        if let Some(index) = self.files.iter().position(|file| file.real == real) {
            return Ok(&mut self.files[index]);
        }
        let file = PlannedFile::open(context.files, path, real)?;
        Ok(self.files.push_mut(file))
    }
}

impl EditPlan {
    /// `restore` does the work of [`EditContext::restore_secrets`].
    pub fn new(
        editing: &dyn Editing,
        files: &FileView,
        restore: &dyn Fn(&str, &str) -> String,
    ) -> Result<Self, String> {
        let mut draft = Draft {
            files: Vec::new(),
            detail: EditDetail::ChangedLines,
            remarks: String::new(),
        };
        editing.plan(&EditContext { files, restore }, &mut draft)?;
        let mut report = String::new();
        for file in &mut draft.files {
            file.encode()?;
            file.describe(draft.detail, &mut report);
        }
        report.push_str(&draft.remarks);
        Ok(Self {
            files: draft.files,
            report: files.redactor.redact(report.trim_end()).into_owned(),
        })
    }

    pub fn intent(&self) -> Intent {
        let change = |file: &PlannedFile| FileChange {
            path: file.key.clone(),
            before: file.digest_before.clone(),
            after: file.digest_after(),
        };
        Intent::Write {
            files: self.files.iter().map(change).collect(),
            report: self.report.clone(),
        }
    }

    /// The result for the model.
    pub fn report(&self) -> &str {
        &self.report
    }

    /// Each file that stays, with its text from before.
    pub fn written(&self) -> impl Iterator<Item = (&Path, &str)> {
        let kept = self.files.iter().filter(|file| file.text.is_some());
        kept.map(|file| (file.real.as_path(), file.original.text.as_str()))
    }

    /// A unified diff, for a person.
    pub fn preview(&self) -> String {
        let mut preview = String::new();
        for file in &self.files {
            let diff = file.diff();
            let mut unified = diff.unified_diff();
            preview += &unified.header(&file.shown, &file.shown).to_string();
        }
        preview
    }

    /// Every file is staged before the first is replaced, so a full disk changes none.
    pub fn write(&self) -> io::Result<()> {
        if let Err(error) = self.stage_all() {
            for file in &self.files {
                _ = fs::remove_file(staged_path(&file.real));
            }
            return Err(error);
        }
        for (path, _) in self.written() {
            fs::rename(staged_path(path), path)?;
        }
        for (path, _) in self.written() {
            ecosystem::forget_compiled(path);
        }
        // Last, so that a file that is moved goes only once it has arrived.
        for file in &self.files {
            if file.text.is_none() && file.digest_before.is_some() {
                fs::remove_file(&file.real)?;
            }
        }
        Ok(())
    }

    fn stage_all(&self) -> io::Result<()> {
        for file in &self.files {
            if digest_on_disk(&file.real) != file.digest_before {
                let message = format!("{} changed a moment ago; read it again", file.shown);
                return Err(io::Error::other(message));
            }
            let Some(bytes) = &file.bytes else {
                continue;
            };
            let staged = stage(&file.real, bytes)?;
            if let Some(permissions) = &file.permissions {
                fs::set_permissions(&staged, fs::Permissions::from_mode(permissions.mode()))?;
            }
        }
        Ok(())
    }

    /// Whether the files still hold what was planned.
    pub fn is_on_disk(&self) -> bool {
        let mut files = self.files.iter();
        files.all(|file| digest_on_disk(&file.real) == file.digest_after())
    }

    /// The files that the model now knows in full. Their hashes come from the disk, because a
    /// formatter may have run since the edit.
    pub fn memos(&self) -> Vec<Memo> {
        let mut memos = Vec::new();
        for file in &self.files {
            if file.known
                && let Some(digest) = digest_on_disk(&file.real)
            {
                memos.push(Memo::Seen(file.key.clone(), digest));
            }
        }
        memos
    }
}
