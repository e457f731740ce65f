//! The changes that a patch makes to one file, applied through the same matching as other edits.

use super::elision::refuse_elision;
use super::line_endings::{is_crlf, with_endings};
use super::loose::{essence, find_lines};
use super::miss;
use super::splice::{Splice, apply_splices};

/// The body of an `*** Update File` section.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hunks(Vec<Hunk>);

/// One run of changed lines. `old` and `new` both include the unchanged lines around them.
#[derive(Clone, Debug, Default, PartialEq)]
struct Hunk {
    /// The text after each `@@`: lines that come before the hunk, outermost first.
    anchors: Vec<String>,
    old: String,
    new: String,
    /// It is marked `*** End of File`.
    at_end: bool,
}

impl Hunks {
    /// Adds a line of the patch. Returns whether such a line belongs in an update.
    pub(super) fn take_line(&mut self, line: &str) -> bool {
        let starts_a_hunk = match self.0.last() {
            Some(last) => line.starts_with("@@") && !(last.old.is_empty() && last.new.is_empty()),
            None => true,
        };
        if starts_a_hunk {
            self.0.push(Hunk::default());
        }
        self.0.last_mut().is_some_and(|hunk| hunk.take_line(line))
    }

    /// The old and the new text of each hunk.
    pub(super) fn texts(&self) -> Vec<(&str, &str)> {
        self.0
            .iter()
            .map(|hunk| (hunk.old.as_str(), hunk.new.as_str()))
            .collect()
    }

    /// Maps every text in the hunks.
    pub fn map(&self, map: impl Fn(&str) -> String) -> Self {
        let mut mapped = self.clone();
        for hunk in &mut mapped.0 {
            hunk.old = map(&hunk.old);
            hunk.new = map(&hunk.new);
        }
        mapped
    }

    /// The text with all hunks applied. The error is written for the model.
    pub fn apply(&self, text: &str) -> Result<String, String> {
        let mut text = text.to_owned();
        let mut cursor = 0;
        for (index, hunk) in self.0.iter().enumerate() {
            let splice = hunk.place(&text, cursor).map_err(|error| {
                let error = error.replace("old_string", "its context");
                format!("Hunk {}: {error}", index + 1)
            })?;
            cursor = splice.range.start;
            text = apply_splices(&text, &[splice]);
        }
        Ok(text)
    }
}

impl Hunk {
    fn take_line(&mut self, line: &str) -> bool {
        if let Some(anchor) = line.strip_prefix("@@") {
            let anchor = anchor.trim();
            // Unified diffs put line numbers there.
            let is_numbers = anchor.starts_with('-') && anchor.contains("@@");
            if !anchor.is_empty() && !is_numbers {
                self.anchors.push(essence(anchor));
            }
        } else if line.trim_end() == "*** End of File" {
            self.at_end = true;
        } else if let Some(text) = line.strip_prefix('-') {
            self.old.extend([text, "\n"]);
        } else if let Some(text) = line.strip_prefix('+') {
            self.new.extend([text, "\n"]);
        } else if line.is_empty() || line.starts_with(' ') {
            let text = line.strip_prefix(' ').unwrap_or(line);
            self.old.extend([text, "\n"]);
            self.new.extend([text, "\n"]);
        } else {
            return false;
        }
        true
    }

    /// Finds where the hunk goes. `cursor` is where the one before it began.
    fn place(&self, text: &str, mut cursor: usize) -> Result<Splice, String> {
        refuse_elision(&self.old, &self.new)?;
        let mut after_anchor = None;
        for anchor in &self.anchors {
            let from = after_anchor.unwrap_or(cursor);
            let mut lines = text[from..].split_inclusive('\n');
            let Some(line) = lines.find(|line| essence(line).starts_with(anchor.as_str())) else {
                return Err(format!("no line matches `@@ {anchor}`."));
            };
            cursor = line.as_ptr() as usize - text.as_ptr() as usize;
            after_anchor = Some(cursor + line.len());
        }
        if !self.old.trim().is_empty() {
            return self.locate(text, cursor);
        }
        // Lines with neither context nor an anchor go to the end of the file.
        let at = match after_anchor {
            Some(at) if !self.at_end => at,
            _ => text.len(),
        };
        let mut added = self.new.clone();
        if at > 0 && !text[..at].ends_with('\n') {
            added.insert(0, '\n');
        }
        Ok(Splice {
            range: at..at,
            replacement: with_endings(&added, is_crlf(text)),
        })
    }

    /// Finds the hunk's old lines, and chooses among several matches.
    fn locate(&self, text: &str, cursor: usize) -> Result<Splice, String> {
        let mut found = find_lines(text, &self.old, &self.new);
        // A blank last line may only be the gap before the patch's next section.
        if found.is_empty() && self.old.ends_with("\n\n") && self.new.ends_with("\n\n") {
            let old = &self.old[..self.old.len() - 1];
            let new = &self.new[..self.new.len() - 1];
            found = find_lines(text, old, new);
        }
        if !self.anchors.is_empty() {
            found.retain(|splice| splice.range.start >= cursor);
        }
        prefer(&mut found, |splice| splice.range.start >= cursor);
        prefer(&mut found, |splice| {
            self.at_end && splice.range.end == text.len()
        });
        prefer(&mut found, |splice| {
            text[splice.range.clone()].lines().eq(self.old.lines())
        });
        match found.len() {
            0 => Err(miss::not_found(text, &self.old, &self.new)),
            2.. if self.anchors.is_empty() => Err(miss::ambiguous(text, &found) + "."),
            // After an anchor, the nearest is the one that is meant.
            _ => Ok(found.swap_remove(0)),
        }
    }
}

/// Keeps only the better matches, if there are any.
fn prefer(found: &mut Vec<Splice>, is_better: impl Fn(&Splice) -> bool) {
    if found.iter().any(&is_better) {
        found.retain(is_better);
    }
}
