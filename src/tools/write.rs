//! `write_file`, `edit_file` and `apply_patch`: planned in memory, then written together.

use std::fmt::Write;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use similar::TextDiff;

use super::read::DOCUMENT_BYTES_MAX;
use super::{Call, Desk};
use crate::context::{Redactor, clip};
use crate::domain::{Digest, FileChange, Intent, Memo, count};
use crate::ecosystem;
use crate::edit::{self, Document, Operation};
use crate::syntax::Source;
use crate::workspace::{stage, staged_path};

const SHOWN_BYTES_MAX: usize = 1500;
/// Parsing a larger file would cost more than the rest of the step.
const CHECKED_BYTES_MAX: usize = 500_000;

/// What a call would do to the files.
#[derive(Default)]
pub struct Plan {
    files: Vec<Planned>,
    report: String,
}

struct Planned {
    real: PathBuf,
    key: PathBuf,
    shown: String,
    before: Option<Digest>,
    document: Document,
    /// `None` removes the file.
    text: Option<String>,
    bytes: Option<Vec<u8>>,
    /// The model knows all of `text`.
    known: bool,
    /// For a file that is moved here.
    permissions: Option<fs::Permissions>,
}

impl Desk<'_> {
    /// `restore` turns placeholders back into the secrets that the model wrote or that the given
    /// file holds. The error is written for the model.
    pub fn plan(
        &self,
        call: &Call,
        restore: &dyn Fn(&str, &str) -> String,
    ) -> Result<Plan, String> {
        let mut plan = Plan::default();
        let mut remarks = String::new();
        match call {
            Call::WriteFile(write) => {
                self.overwrite(plan.open(self, &write.path)?, &write.content, restore)?;
            }
            Call::EditFile(call) => {
                let file = plan.open(self, &call.path)?;
                for (index, edit) in call.edits.iter().enumerate() {
                    if file.text.as_ref().is_none_or(String::is_empty) && edit.old_string.is_empty()
                    {
                        file.text = Some(restore(&edit.new_string, ""));
                        continue;
                    }
                    let text = self.text_of(file)?;
                    let edited = edit::replace(
                        text,
                        &restore(&edit.old_string, text),
                        &restore(&edit.new_string, text),
                        edit.replace_all,
                    );
                    let which = if call.edits.len() > 1 {
                        format!("Edit {}: ", index + 1)
                    } else {
                        String::new()
                    };
                    let edited = edited.map_err(|error| {
                        let again = if index > 0 {
                            "\n[That is with the earlier edits, which were not saved. \
                             Send all again.]"
                        } else {
                            ""
                        };
                        format!("Nothing was changed. {which}{error}{again}")
                    })?;
                    if let Some(what) = edited.overlooked {
                        _ = writeln!(remarks, "[{which}matched apart from {what}]");
                    }
                    if edited.replacements > 1 {
                        _ = writeln!(
                            remarks,
                            "[{which}{}]",
                            count(edited.replacements, "replacement")
                        );
                    }
                    file.text = Some(edited.text);
                }
            }
            Call::ApplyPatch(patches) => {
                for patch in patches {
                    self.patch(&mut plan, &patch.path, &patch.operation, restore)
                        .map_err(|error| format!("Nothing was changed. {}: {error}", patch.path))?;
                }
            }
            _ => return Err("This is not a file tool.".into()),
        }
        for file in &mut plan.files {
            file.finish()?;
            file.describe(&mut plan.report, !matches!(call, Call::WriteFile(_)));
        }
        plan.report = self
            .redactor
            .redact((plan.report + &remarks).trim_end())
            .into_owned();
        Ok(plan)
    }

    fn text_of<'f>(&self, file: &'f Planned) -> Result<&'f str, String> {
        file.text
            .as_deref()
            .ok_or_else(|| self.explain(&file.shown, &file.real, &ErrorKind::NotFound.into()))
    }

    fn overwrite(
        &self,
        file: &mut Planned,
        content: &str,
        restore: &dyn Fn(&str, &str) -> String,
    ) -> Result<(), String> {
        let old = file.text.as_deref().unwrap_or_default();
        if !old.is_empty() && !file.known {
            return Err(if self.seen.contains_key(&file.key) {
                format!(
                    "{} has changed since you read it. Read it again, or use edit_file.",
                    file.shown
                )
            } else {
                format!(
                    "{} exists, and you have not read all of it. Read it first, or use edit_file.",
                    file.shown
                )
            });
        }
        edit::refuse_elision(old, content)?;
        file.text = Some(edit::with_endings(
            &restore(content, old),
            edit::is_crlf(old),
        ));
        file.known = true;
        Ok(())
    }

    fn patch(
        &self,
        plan: &mut Plan,
        path: &str,
        operation: &Operation,
        restore: &dyn Fn(&str, &str) -> String,
    ) -> Result<(), String> {
        let file = plan.open(self, path)?;
        let (move_to, hunks) = match operation {
            Operation::Add(content) => return self.overwrite(file, content, restore),
            Operation::Delete
            | Operation::Update {
                move_to: Some(_), ..
            } if self.place.cwd().join(path).is_symlink() => {
                return Err("it is a link; use rm or mv.".into());
            }
            Operation::Delete => return self.text_of(file).map(drop).map(|()| file.text = None),
            Operation::Update { move_to, hunks } => (move_to, hunks),
        };
        let text = self.text_of(file)?;
        let patched = hunks.map(|part| restore(part, text)).apply(text)?;
        let Some(move_to) = move_to else {
            file.text = Some(patched);
            return Ok(());
        };
        let permissions = file
            .real
            .metadata()
            .ok()
            .map(|metadata| metadata.permissions());
        let style = file.document.clone();
        file.text = None;
        let target = plan.open(self, move_to)?;
        if target.text.is_some() {
            return Err(format!("{move_to} exists already."));
        }
        (
            target.text,
            target.permissions,
            target.document,
            target.known,
        ) = (Some(patched), permissions, style, false);
        Ok(())
    }
}

impl Plan {
    fn open(&mut self, desk: &Desk, path: &str) -> Result<&mut Planned, String> {
        let real = desk.locate(path);
        if let Some(index) = self.files.iter().position(|file| file.real == real) {
            return Ok(&mut self.files[index]);
        }
        let bytes = match real.metadata() {
            Ok(metadata) if !metadata.is_file() => return Err(format!("{path} is not a file.")),
            Ok(metadata) if metadata.len() > DOCUMENT_BYTES_MAX => {
                return Err(format!(
                    "{path} is over 16 MB. Change it with a shell command."
                ));
            }
            Ok(metadata) if metadata.mode() & 0o222 == 0 => {
                return Err(format!(
                    "{path} is read-only. If it is meant to change, chmod it first."
                ));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            _ => Some(fs::read(&real).map_err(|error| format!("{path}: {error}."))?),
        };
        let document = bytes
            .as_deref()
            .map(|bytes| {
                Document::decode(bytes).ok_or(format!(
                    "{path} is a binary file. Change it with a shell command."
                ))
            })
            .transpose()?;
        let key = desk.key(&real);
        let before = bytes.map(Digest::of);
        let known = before.is_none() || desk.seen.get(&key) == before.as_ref();
        let text = document.as_ref().map(|document| document.text.clone());
        let shown = desk.show(&real);
        let document = document.unwrap_or_default();
        Ok(self.files.push_mut(Planned {
            real,
            key,
            shown,
            before,
            document,
            text,
            bytes: None,
            known,
            permissions: None,
        }))
    }

    pub fn intent(&self) -> Intent {
        let change = |file: &Planned| FileChange {
            path: file.key.clone(),
            before: file.before.clone(),
            after: file.bytes.as_ref().map(Digest::of),
        };
        Intent::Write {
            files: self.files.iter().map(change).collect(),
            report: self.report.clone(),
        }
    }

    pub fn report(&self) -> &str {
        &self.report
    }

    /// Each file that stays, with its text from before.
    pub fn written(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.files
            .iter()
            .filter(|file| file.text.is_some())
            .map(|file| (file.real.as_path(), file.document.text.as_str()))
    }

    /// A unified diff, for a person.
    pub fn preview(&self) -> String {
        let diff = |file: &Planned| {
            diff(
                &file.document.text,
                file.text.as_deref().unwrap_or_default(),
            )
            .unified_diff()
            .header(&file.shown, &file.shown)
            .to_string()
        };
        self.files.iter().map(diff).collect()
    }

    /// Every file is staged before the first is replaced, so a full disk changes none.
    pub fn write(&self) -> io::Result<()> {
        if let Err(error) = self.stage_all() {
            for file in &self.files {
                _ = fs::remove_file(staged_path(&file.real));
            }
            return Err(error);
        }
        let (kept, removed): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|file| file.bytes.is_some());
        for file in &kept {
            fs::rename(staged_path(&file.real), &file.real)?;
        }
        for file in &kept {
            ecosystem::forget_compiled(&file.real);
        }
        for file in &removed {
            if file.before.is_some() {
                fs::remove_file(&file.real)?;
            }
        }
        Ok(())
    }

    fn stage_all(&self) -> io::Result<()> {
        for file in &self.files {
            if digest_of(&file.real) != file.before {
                return Err(io::Error::other(format!(
                    "{} changed a moment ago; read it again",
                    file.shown
                )));
            }
            let Some(bytes) = &file.bytes else {
                continue;
            };
            let staged = stage(&file.real, bytes)?;
            if let Some(from) = &file.permissions {
                fs::set_permissions(&staged, fs::Permissions::from_mode(from.mode()))?;
            }
        }
        Ok(())
    }

    /// Whether the files still hold what was planned.
    pub fn is_on_disk(&self) -> bool {
        self.files
            .iter()
            .all(|file| digest_of(&file.real) == file.bytes.as_ref().map(Digest::of))
    }

    /// From the disk, because a formatter may have run since.
    pub fn memos(&self) -> Vec<Memo> {
        self.files
            .iter()
            .filter(|file| file.known)
            .filter_map(|file| Some(Memo::Seen(file.key.clone(), digest_of(&file.real)?)))
            .collect()
    }
}

fn digest_of(path: &Path) -> Option<Digest> {
    fs::read(path).ok().map(Digest::of)
}

fn diff<'a>(old: &'a str, new: &'a str) -> TextDiff<'a, 'a, str> {
    TextDiff::configure()
        .timeout(Duration::from_millis(200))
        .diff_lines(old, new)
}

impl Planned {
    fn finish(&mut self) -> Result<(), String> {
        let Some(text) = &self.text else {
            return Ok(());
        };
        if let Some(placeholder) = Redactor::placeholder_in(text)
            .find(|placeholder| !self.document.text.contains(placeholder))
        {
            return Err(format!(
                "Nothing was changed: {placeholder} stands for a secret from elsewhere, which cannot be written to {}.",
                self.shown
            ));
        }
        self.bytes = Some(self.document.encode(text)?);
        Ok(())
    }

    fn describe(&self, report: &mut String, show_lines: bool) {
        let old = &self.document.text;
        let name = &self.shown;
        let Some(text) = &self.text else {
            _ = writeln!(report, "Deleted {name}.");
            return;
        };
        if self.before.is_none() || !show_lines {
            _ = writeln!(
                report,
                "Wrote {name} ({}).",
                count(text.lines().count(), "line")
            );
        } else {
            let diff = diff(old, text);
            let mut lines = String::new();
            for group in diff.grouped_ops(1) {
                for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
                    if let Some(index) = change.new_index() {
                        _ = writeln!(
                            lines,
                            "{}\t{}",
                            index + 1,
                            change.value().trim_end_matches(['\r', '\n'])
                        );
                    }
                }
            }
            _ = write!(report, "Edited {name}:\n{}", clip(&lines, SHOWN_BYTES_MAX));
        }
        let errors = |text: &str| {
            Source::parse(&self.real, text)
                .map(|source| source.error_lines())
                .unwrap_or_default()
        };
        let now = if text.len() <= CHECKED_BYTES_MAX {
            errors(text)
        } else {
            Vec::new()
        };
        if !now.is_empty() && now.len() > errors(old).len() {
            let unchanged = old
                .lines()
                .zip(text.lines())
                .take_while(|(old, new)| old == new)
                .count();
            let line = now
                .iter()
                .find(|line| **line > unchanged)
                .unwrap_or(&now[0]);
            _ = writeln!(
                report,
                "[New syntax error near line {line}: {}]",
                clip(text.lines().nth(line - 1).unwrap_or_default().trim(), 200)
            );
        }
        if self
            .real
            .metadata()
            .is_ok_and(|metadata| metadata.nlink() > 1)
        {
            _ = writeln!(
                report,
                "[{name} had other hard links, which keep the old content.]"
            );
        }
    }
}

/// Completes a write that a crash stopped between two files, and returns each file's hash.
pub fn finish_interrupted_write(
    root: &Path,
    files: &[FileChange],
) -> io::Result<Vec<Option<Digest>>> {
    let begun = files
        .iter()
        .any(|file| file.before != file.after && digest_of(&root.join(&file.path)) == file.after);
    for file in files {
        let real = root.join(&file.path);
        let staged = staged_path(&root.join(&file.path));
        let waiting = begun && digest_of(&real) == file.before;
        match &file.after {
            Some(_) if waiting && digest_of(&staged) == file.after => fs::rename(&staged, &real)?,
            _ => _ = fs::remove_file(&staged),
        }
    }
    // A file that is being moved goes only once it has arrived.
    let now = |file: &FileChange| digest_of(&root.join(&file.path));
    if begun
        && files
            .iter()
            .all(|file| file.after.is_none() || now(file) == file.after)
    {
        let leaving = |file: &&FileChange| {
            file.after.is_none() && file.before.is_some() && now(file) == file.before
        };
        for file in files.iter().filter(leaving) {
            fs::remove_file(root.join(&file.path))?;
        }
    }
    Ok(files.iter().map(now).collect())
}
