//! Follows the user's uncommitted lines through a change: are they lost, or carried elsewhere?

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use similar::TextDiff;

use crate::domain::{Change, SUBMODULE, TreeId, Trees, Version};

/// Less than this is too likely to be written again by chance.
const COPIED_BYTES_MIN: usize = 20;
/// How many uncommitted files are read in search of one that was copied and then edited.
const SOURCES_MAX: usize = 500;
/// How many pairs of lines are compared in search of one that was edited.
const COMPARISONS_MAX: usize = 200_000;
const EXCERPT_BYTES_MIN: usize = 120;
const COMMON_FILES_MAX: usize = 50;
const DIFF_PATIENCE: Duration = Duration::from_millis(500);

type Lines<'a> = HashSet<&'a str>;

/// A change from `from` to `to`, where `from` is the commit `committed` plus the user's work.
pub struct Uncommitted<'a> {
    pub trees: &'a dyn Trees,
    pub committed: &'a TreeId,
    pub from: &'a TreeId,
    pub to: &'a TreeId,
    /// Whether git holds this version, although a filter or a nested repository hides that.
    pub is_committed: &'a dyn Fn(&Path, &Version) -> bool,
}

/// A changed file, as text.
struct Edit {
    change: Change,
    old: String,
    new: String,
}

/// Where lines that left a file may have gone.
#[derive(Default)]
struct Elsewhere<'a> {
    arrived: Lines<'a>,
    /// A file that was renamed may have been edited too.
    in_new_files: Lines<'a>,
}

impl Edit {
    fn added_lines(&self) -> Lines<'_> {
        &lines(&self.new) - &lines(&self.old)
    }
}

fn lines(text: &str) -> Lines<'_> {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect()
}

/// Whether `part` makes up at least this share of `whole`, in percent.
fn holds_share(part: &Lines, whole: &Lines, percent: usize) -> bool {
    !whole.is_empty() && part.intersection(whole).count() * 100 >= whole.len() * percent
}

impl Uncommitted<'_> {
    fn text(&self, version: Option<&Version>) -> Result<String> {
        match version {
            Some(version) if version.mode != SUBMODULE => {
                // A partial clone may lack the committed content.
                let content = self.trees.content(version).unwrap_or_default();
                Ok(String::from_utf8_lossy(&content).into_owned())
            }
            _ => Ok(String::new()),
        }
    }

    fn edits(&self) -> Result<Vec<Edit>> {
        let mut edits = Vec::new();
        for change in self.trees.changes(self.from, self.to)? {
            edits.push(Edit {
                old: self.text(change.old.as_ref())?,
                new: self.text(change.new.as_ref())?,
                change,
            });
        }
        Ok(edits)
    }

    /// The files in which the change removes or reverts uncommitted work. Editing it is neither.
    pub fn lost(&self) -> Result<Vec<PathBuf>> {
        let mut exposed = Vec::new();
        for change in self.trees.changes(self.from, self.to)? {
            let committed = self.trees.version(self.committed, &change.path)?;
            if committed != change.old {
                exposed.push((change, committed));
            }
        }
        if exposed.is_empty() {
            return Ok(Vec::new());
        }
        let edits = self.edits()?;
        let mut elsewhere = Elsewhere::default();
        for edit in &edits {
            elsewhere.arrived.extend(edit.added_lines());
            if edit.change.old.is_none()
                && self
                    .trees
                    .version(self.committed, &edit.change.path)?
                    .is_none()
            {
                elsewhere.in_new_files.extend(lines(&edit.new));
            }
        }
        let mut lost = Vec::new();
        for (change, committed) in exposed {
            let same_content = |other: &Option<Version>| {
                other.as_ref().map(|version| &version.id) == change.old.as_ref().map(|old| &old.id)
            };
            let loses = if change.old.is_none() {
                change.new == committed
            } else if edits.iter().any(|edit| same_content(&edit.change.new)) {
                // Only a mode of the user's can be lost, by being set back.
                change.new == committed && same_content(&committed)
            } else {
                let old = self.text(change.old.as_ref())?;
                let new = self.text(change.new.as_ref())?;
                let before = self.text(committed.as_ref())?;
                let has_own_lines = !lines(&old).is_subset(&lines(&before));
                change.new == committed && !has_own_lines
                    || loses_a_hunk(&before, &outside_conflicts(&old), &new, &elsewhere)
            };
            let is_safe = |old: &Version| (self.is_committed)(&change.path, old);
            if loses && !change.old.as_ref().is_some_and(is_safe) {
                lost.push(change.path);
            }
        }
        Ok(lost)
    }

    /// The changed files that uncommitted work was moved or copied to, with those that it left.
    pub fn carried(&self) -> Result<Vec<PathBuf>> {
        self.carried_from(self.trees.changes(self.committed, self.from)?)
    }

    /// The same for the work that these changes add.
    pub(in crate::machine) fn carried_from(
        &self,
        mut sources: Vec<Change>,
    ) -> Result<Vec<PathBuf>> {
        sources.retain(|source| source.new.is_some());
        if sources.is_empty() {
            return Ok(Vec::new());
        }
        let edits = self.edits()?;
        let added: Vec<Lines> = edits.iter().map(Edit::added_lines).collect();
        let mut carried = Vec::new();
        let mut committed_files = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let Some(version) = &source.new else { continue };
            let is_copy = |edit: &Edit| {
                edit.change
                    .new
                    .as_ref()
                    .is_some_and(|new| new.id == version.id)
            };
            let own_edit = edits.iter().find(|edit| edit.change.path == source.path);
            if index >= SOURCES_MAX && own_edit.is_none() && !edits.iter().any(is_copy) {
                continue;
            }
            let text = self.text(Some(version))?;
            let committed = self.text(source.old.as_ref())?;
            let whole = lines(&text);
            let private = &whole - &lines(&committed);
            let has_left =
                own_edit.is_some_and(|edit| !holds_share(&lines(&edit.new), &private, 50));
            let targets_of = |private: &Lines| {
                let mut targets = Vec::new();
                for (edit, added) in edits.iter().zip(&added) {
                    let is_near_copy = || {
                        text.len() >= COPIED_BYTES_MIN && holds_share(&lines(&edit.new), &whole, 90)
                    };
                    let has_most = holds_share(added, private, 50)
                        && (has_left || is_copy(edit) || is_near_copy());
                    if edit.change.path != source.path && (has_most || is_excerpt(added, private)) {
                        targets.push(edit.change.path.clone());
                    }
                }
                targets
            };
            if targets_of(&private).is_empty() || (self.is_committed)(&source.path, version) {
                continue;
            }
            if committed_files.is_empty() {
                committed_files = self.trees.changes(&self.trees.empty()?, self.committed)?;
            }
            let common = self.common_text(&source.path, &committed_files, &edits)?;
            let mut targets = targets_of(&(&private - &lines(&common)));
            if targets.is_empty() {
                continue;
            }
            carried.append(&mut targets);
            // Without its other half, a move would be a deletion.
            if has_left && source.old.is_some() {
                carried.push(source.path.clone());
            }
        }
        Ok(carried)
    }

    /// Committed files that are likely to share lines with this one, such as a licence or imports.
    /// Those lines are no one's secret.
    fn common_text(&self, like: &Path, all: &[Change], edits: &[Edit]) -> Result<String> {
        let changed: HashSet<&Path> = edits
            .iter()
            .map(|edit| edit.change.path.as_path())
            .collect();
        let mut files: Vec<&Change> = all.iter().collect();
        files.retain(|file| {
            changed.contains(file.path.as_path())
                || like.extension().is_some() && file.path.extension() == like.extension()
        });
        files.sort_by_key(|file| {
            (
                !changed.contains(file.path.as_path()),
                file.path.parent() != like.parent(),
            )
        });
        let mut text = String::new();
        for file in files.into_iter().take(COMMON_FILES_MAX) {
            text.push_str(&self.text(file.new.as_ref())?);
            text.push('\n');
        }
        Ok(text)
    }
}

/// Whether most of what a file gained is a sizeable part of these lines.
fn is_excerpt(added: &Lines, private: &Lines) -> bool {
    let bytes: usize = added.intersection(private).map(|line| line.len()).sum();
    bytes >= EXCERPT_BYTES_MIN && holds_share(private, added, 60)
}

/// Git holds both sides of a merge conflict.
fn outside_conflicts(text: &str) -> String {
    let mut kept = String::new();
    let mut rest = text;
    while let Some((before, conflict)) = rest.split_once("<<<<<<< ")
        && let Some((_, end)) = conflict.split_once("\n>>>>>>> ")
    {
        kept.push_str(before);
        rest = end.split_once('\n').map_or("", |(_, after)| after);
    }
    kept + rest
}

/// Whether most lines of one of the user's hunks are gone, neither moved nor edited.
fn loses_a_hunk(committed: &str, old: &str, new: &str, elsewhere: &Elsewhere) -> bool {
    let before = lines(committed);
    let after = lines(new);
    let written = &(&after - &lines(old)) - &before;
    let mut budgets = [COMPARISONS_MAX; 2];
    let mut survives = |line: &str| {
        let [here, there] = &mut budgets;
        after.contains(line)
            || elsewhere.arrived.contains(line)
            || has_an_edit_of(line, &written, here)
            || new.is_empty() && has_an_edit_of(line, &elsewhere.in_new_files, there)
    };
    let diff = TextDiff::configure()
        .timeout(DIFF_PATIENCE)
        .diff_lines(committed, old);
    for hunk in diff.ops() {
        let mut count = 0;
        let mut gone = 0;
        for change in diff.iter_changes(hunk) {
            let line = change.value().trim();
            if change.tag() == similar::ChangeTag::Insert
                && !line.is_empty()
                && !before.contains(line)
            {
                count += 1;
                gone += usize::from(!survives(line));
            }
        }
        if gone * 2 > count {
            return true;
        }
    }
    false
}

/// Once the budget of comparisons is spent, the answer is no.
fn has_an_edit_of(line: &str, others: &Lines, budget: &mut usize) -> bool {
    let Some(left) = budget.checked_sub(others.len()) else {
        return false;
    };
    *budget = left;
    others
        .iter()
        .any(|other| other.contains(line) || strsim::sorensen_dice(line, other) >= 0.5)
}
