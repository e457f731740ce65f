//! Compares texts as sets of lines, for `uncommitted.rs`, which asks whether a run's change has
//! lost or copied the user's uncommitted work. A *hunk* is a stretch of neighbouring lines that the
//! user added or rewrote since the last commit.

use std::collections::HashSet;
use std::time::Duration;

use similar::TextDiff;

/// How many pairs of lines are compared in search of one that was edited.
const COMPARISONS_MAX: usize = 200_000;
/// Fewer shared bytes than this do not make an excerpt.
const EXCERPT_BYTES_MIN: usize = 120;
/// An excerpt makes up this share of the lines that a file gained.
const EXCERPT_PERCENT_MIN: usize = 60;
/// From this similarity on, between 0 and 1, a line counts as an edit of another.
const EDIT_SIMILARITY_MIN: f64 = 0.5;
const DIFF_PATIENCE: Duration = Duration::from_millis(500);

/// The lines of a text, trimmed, without the blank ones.
pub(super) type LineSet<'a> = HashSet<&'a str>;

/// Where lines that left a file may have gone.
#[derive(Default)]
pub(super) struct Elsewhere<'a> {
    /// The lines that any file has gained.
    pub arrived: LineSet<'a>,
    /// The lines of new files. One may be the old file, renamed and edited.
    pub in_new_files: LineSet<'a>,
}

pub(super) fn lines(text: &str) -> LineSet<'_> {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect()
}

/// Whether `part` makes up at least this share of `whole`, in percent.
pub(super) fn holds_share(part: &LineSet, whole: &LineSet, percent: usize) -> bool {
    !whole.is_empty() && part.intersection(whole).count() * 100 >= whole.len() * percent
}

/// Whether the lines `added` to a file are mostly the user's `private` ones, and enough of them to
/// rule out chance.
pub(super) fn is_excerpt(added: &LineSet, private: &LineSet) -> bool {
    let bytes: usize = added.intersection(private).map(|line| line.len()).sum();
    bytes >= EXCERPT_BYTES_MIN && holds_share(private, added, EXCERPT_PERCENT_MIN)
}

/// The text without its merge conflicts, both sides of which are safe in git.
pub(super) fn outside_conflicts(text: &str) -> String {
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

/// Whether most lines of one of the user's hunks are gone from `new`, neither moved nor edited. The
/// hunks are those from `committed` to `old`.
pub(super) fn loses_a_hunk(committed: &str, old: &str, new: &str, elsewhere: &Elsewhere) -> bool {
    let before = lines(committed);
    let after = lines(new);
    // The lines that the change wrote. One of them may be a user's line, edited.
    let written = &(&after - &lines(old)) - &before;
    let mut budget_here = COMPARISONS_MAX;
    let mut budget_elsewhere = COMPARISONS_MAX;
    let mut survives = |line: &str| {
        after.contains(line)
            || elsewhere.arrived.contains(line)
            || has_an_edit_of(line, &written, &mut budget_here)
            || (new.is_empty()
                && has_an_edit_of(line, &elsewhere.in_new_files, &mut budget_elsewhere))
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
                if !survives(line) {
                    gone += 1;
                }
            }
        }
        let most_are_gone = gone * 2 > count;
        if most_are_gone {
            return true;
        }
    }
    false
}

/// Whether one of the `others` resembles the line. Once the budget of comparisons is spent, the
/// answer is no.
fn has_an_edit_of(line: &str, others: &LineSet, budget: &mut usize) -> bool {
    let Some(left) = budget.checked_sub(others.len()) else {
        return false;
    };
    *budget = left;
    others.iter().any(|other| {
        other.contains(line) || strsim::sorensen_dice(line, other) >= EDIT_SIMILARITY_MIN
    })
}
