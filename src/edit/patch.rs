//! The patch format that GPT models are trained on, applied through the same matching as edits.

use super::loose::{essence, find_lines};
use super::{is_crlf, miss, refuse_elision, splice, with_endings};

const FORMAT: &str = "A patch is `*** Begin Patch`, then `*** Add File: PATH`, \
    `*** Update File: PATH` or `*** Delete File: PATH` sections, then `*** End Patch`.";

#[derive(Clone, Debug, PartialEq)]
pub struct FilePatch {
    pub path: String,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Add(String),
    Delete,
    Update {
        move_to: Option<String>,
        hunks: Hunks,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hunks(Vec<Hunk>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Hunk {
    /// Lines that come before it, outermost first.
    anchors: Vec<String>,
    old: String,
    new: String,
    at_end: bool,
}

/// The error is written for the model.
pub fn parse_patch(patch: &str) -> Result<Vec<FilePatch>, String> {
    let mut lines = patch
        .lines()
        .skip_while(|line| line.trim() != "*** Begin Patch")
        .skip(1);
    let mut files: Vec<FilePatch> = Vec::new();
    loop {
        let line = lines
            .next()
            .ok_or(format!("The patch is incomplete. {FORMAT}"))?;
        let header = |kind: &str| {
            Some(
                line.strip_prefix("*** ")?
                    .strip_prefix(kind)?
                    .trim()
                    .to_owned(),
            )
        };
        let mut start = |path, operation| files.push(FilePatch { path, operation });
        if line.trim_end() == "*** End Patch" {
            return if files.is_empty() {
                Err(format!("The patch is empty. {FORMAT}"))
            } else {
                Ok(files)
            };
        } else if let Some(path) = header("Add File:") {
            start(path, Operation::Add(String::new()));
        } else if let Some(path) = header("Delete File:") {
            start(path, Operation::Delete);
        } else if let Some(path) = header("Update File:") {
            start(
                path,
                Operation::Update {
                    move_to: None,
                    hunks: Hunks::default(),
                },
            );
        } else {
            let understood = match files.last_mut().map(|file| &mut file.operation) {
                Some(Operation::Add(content)) => line
                    .strip_prefix('+')
                    .map(|text| content.extend([text, "\n"]))
                    .is_some(),
                Some(Operation::Update { move_to, .. }) if header("Move to:").is_some() => {
                    *move_to = header("Move to:");
                    true
                }
                Some(Operation::Update { hunks, .. }) => hunks.take_line(line),
                _ => false,
            };
            if !understood && !line.trim().is_empty() {
                return Err(format!(
                    "Unexpected line in the patch: `{line}`. Lines start with a space, `-` or `+`. {FORMAT}"
                ));
            }
        }
    }
}

impl Operation {
    /// Each text that it replaces, with its replacement.
    pub fn texts(&self) -> Vec<(&str, &str)> {
        match self {
            Self::Add(content) => vec![("", content)],
            Self::Delete => Vec::new(),
            Self::Update { hunks, .. } => hunks
                .0
                .iter()
                .map(|hunk| (hunk.old.as_str(), hunk.new.as_str()))
                .collect(),
        }
    }
}

impl Hunks {
    /// Returns whether the line belongs in an update.
    fn take_line(&mut self, line: &str) -> bool {
        let anchor = line.strip_prefix("@@");
        let has_body = |hunk: &Hunk| !hunk.old.is_empty() || !hunk.new.is_empty();
        if self
            .0
            .last()
            .is_none_or(|last| anchor.is_some() && has_body(last))
        {
            self.0.push(Hunk::default());
        }
        let Some(hunk) = self.0.last_mut() else {
            return false;
        };
        let (mark, text) = line
            .split_at_checked(1)
            .unwrap_or((if line.is_empty() { " " } else { "?" }, ""));
        match (anchor.map(str::trim), mark) {
            // Unified diffs put line numbers there.
            (Some(anchor), _)
                if anchor.is_empty() || anchor.starts_with('-') && anchor.contains("@@") => {}
            (Some(anchor), _) => hunk.anchors.push(essence(anchor)),
            _ if line.trim_end() == "*** End of File" => hunk.at_end = true,
            (_, "-") => hunk.old.extend([text, "\n"]),
            (_, "+") => hunk.new.extend([text, "\n"]),
            (_, " ") => {
                hunk.old.extend([text, "\n"]);
                hunk.new.extend([text, "\n"]);
            }
            _ => return false,
        }
        true
    }

    /// Maps every text in the hunks.
    pub fn map(&self, map: impl Fn(&str) -> String) -> Self {
        Self(
            self.0
                .iter()
                .map(|hunk| Hunk {
                    old: map(&hunk.old),
                    new: map(&hunk.new),
                    ..hunk.clone()
                })
                .collect(),
        )
    }

    pub fn apply(&self, text: &str) -> Result<String, String> {
        let mut text = text.to_owned();
        let mut cursor = 0;
        for (index, hunk) in self.0.iter().enumerate() {
            let explain = |error: String| {
                format!(
                    "Hunk {}: {}",
                    index + 1,
                    error.replace("old_string", "its context")
                )
            };
            (text, cursor) = hunk.apply(&text, cursor).map_err(explain)?;
        }
        Ok(text)
    }
}

impl Hunk {
    /// The new text, and where the next hunk starts looking.
    fn apply(&self, text: &str, mut cursor: usize) -> Result<(String, usize), String> {
        refuse_elision(&self.old, &self.new)?;
        let mut after_anchor = None;
        for anchor in &self.anchors {
            let from = after_anchor.unwrap_or(cursor);
            let line = text[from..]
                .split_inclusive('\n')
                .find(|line| essence(line).starts_with(anchor.as_str()));
            let line = line.ok_or(format!("no line matches `@@ {anchor}`."))?;
            cursor = line.as_ptr() as usize - text.as_ptr() as usize;
            after_anchor = Some(cursor + line.len());
        }
        let change = if self.old.trim().is_empty() {
            // Lines with neither context nor an anchor go to the end of the file.
            let at = match after_anchor {
                Some(at) if !self.at_end => at,
                _ => text.len(),
            };
            let open_line = if at == 0 || text[..at].ends_with('\n') {
                ""
            } else {
                "\n"
            };
            (
                at..at,
                with_endings(&format!("{open_line}{}", self.new), is_crlf(text)),
            )
        } else {
            self.locate(text, cursor)?
        };
        let next = change.0.start;
        Ok((splice(text, &[change]), next))
    }

    fn locate(&self, text: &str, cursor: usize) -> Result<super::Change, String> {
        let mut found = find_lines(text, &self.old, &self.new);
        if found.is_empty() && self.old.ends_with("\n\n") && self.new.ends_with("\n\n") {
            found = find_lines(
                text,
                &self.old[..self.old.len() - 1],
                &self.new[..self.new.len() - 1],
            );
        }
        found.retain(|(range, _)| self.anchors.is_empty() || range.start >= cursor);
        let mut narrow = |keep: &dyn Fn(&super::Change) -> bool| {
            if found.iter().any(keep) {
                found.retain(keep);
            }
        };
        narrow(&|(range, _)| range.start >= cursor);
        narrow(&|(range, _)| self.at_end && range.end == text.len());
        narrow(&|(range, _)| text[range.clone()].lines().eq(self.old.lines()));
        match found.len() {
            0 => Err(miss::not_found(text, &self.old, &self.new)),
            // After an anchor, the nearest is the one that is meant.
            2.. if self.anchors.is_empty() => {
                Err(miss::ambiguous(text, &found).replace(", or set replace_all", ""))
            }
            _ => Ok(found.swap_remove(0)),
        }
    }
}
