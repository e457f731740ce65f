//! The terms on which the gate judges, and which old failures they let a run finish with.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::domain::{CheckResult, Verify, family, leaf};

/// A shorter name may as well be a word of the task.
const NAME_BYTES_MIN: usize = 4;

/// What has been settled before the gate opens.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub settings: Verify,
    /// All that the user has asked of the run.
    pub task: String,
    /// The latest part of that.
    pub request: String,
    /// Files that a person has accepted as they are, with no check to exercise them.
    pub waived: Vec<PathBuf>,
    /// The model's own checks that have run once, and so stay.
    pub kept_checks: Vec<String>,
    /// The commands with which the run has installed packages.
    pub installs: Vec<String>,
}

impl Terms {
    /// Whether a person has listed the test as a known failure: in the settings, or among the
    /// repository's `known` ones.
    pub(super) fn knows(&self, id: &str, known: &BTreeSet<String>) -> bool {
        let mut entries = self.settings.known_failures.iter();
        // The id of a case may be another in each run.
        known.iter().any(|other| family(other) == family(id))
            || entries.any(|entry| means(entry, id))
    }

    /// Whether this test may go on failing.
    pub fn excuses(&self, id: &str, known: &BTreeSet<String>) -> bool {
        (self.settings.allow_old_failures || self.knows(id, known)) && !self.task_names(id)
    }

    /// Whether a failed check may finish the run. Only failures that have names are excused, and
    /// only beside tests that pass.
    pub(super) fn accepts(&self, result: &CheckResult, known: &BTreeSet<String>) -> bool {
        let Some(counts) = result.counts else {
            return false;
        };
        let failures = &result.already_failing;
        result.no_worse
            && counts.passed > 0
            && !self.asks_for_a_fix(result)
            && !failures.is_empty()
            && failures.len() >= counts.failed
            && failures.iter().all(|id| self.excuses(id, known))
    }

    /// Whether the latest request is to fix failing tests, and none has been mended.
    fn asks_for_a_fix(&self, result: &CheckResult) -> bool {
        let request = self.request.to_lowercase();
        let words = request.split(|c: char| !c.is_alphabetic());
        let is_filler =
            |word: &&str| ["", "the", "all", "a", "any", "our", "these", "those"].contains(word);
        let words: Vec<&str> = words.filter(|word| !is_filler(word)).collect();
        let asks = |phrase: &[&str]| {
            matches!(
                phrase,
                ["fix", "failing" | "broken", "test" | "tests"]
                    | ["fix", "test", "failure" | "failures"]
            )
        };
        result.fixed.is_empty() && words.windows(3).any(asks)
    }

    /// If a person has allowed old failures and these still block the run, a note that says why.
    pub(super) fn objection(
        &self,
        result: &CheckResult,
        known: &BTreeSet<String>,
    ) -> Option<String> {
        let failures = &result.already_failing;
        let has_consent =
            self.settings.allow_old_failures || failures.iter().any(|id| self.knows(id, known));
        if !has_consent || !result.blocks() || !result.no_worse {
            return None;
        }
        if let Some(id) = failures.iter().find(|id| self.task_names(id)) {
            return Some(format!("The task names {id}, so it has to pass."));
        }
        if self.asks_for_a_fix(result) {
            return Some("The task is to fix failing tests, and none of them passes now.".into());
        }
        let has_passed = result.counts.is_some_and(|counts| counts.passed > 0);
        if has_passed && !failures.is_empty() {
            return None;
        }
        Some(format!(
            "`{}` shows no single tests that pass and fail, so only `approve` can accept its \
                 failure.",
            result.command
        ))
    }

    /// Whether the task mentions this test, which then has to pass.
    fn task_names(&self, id: &str) -> bool {
        let name = leaf(family(id));
        if name.contains(' ') {
            return self.task.to_lowercase().contains(&name.to_lowercase());
        }
        let is_in_a_word = |c: char| c.is_alphanumeric() || "_-./:".contains(c);
        let mut words = self.task.split(|c| !is_in_a_word(c));
        words.any(|word| {
            let word = word.trim_end_matches(['.', ':']);
            // A plain word such as `tests` would name a whole folder.
            let is_a_name =
                word.contains(['_', '.', ':']) || word.chars().skip(1).any(char::is_uppercase);
            (word == name && word.len() >= NAME_BYTES_MIN) || (is_a_name && means(word, id))
        })
    }
}

/// Whether a person's `entry`, such as `tests/test_net.py::test_dns`, means this test or its group.
fn means(entry: &str, id: &str) -> bool {
    if has_parts(id, &parts(entry)) {
        return true;
    }
    // Runners often leave a file's extension out of their ids.
    let (path, rest) = entry.split_once("::").unwrap_or((entry, ""));
    let is_file = !rest.is_empty() || path.contains('/') || path.starts_with("test");
    let Some((stem, _)) = path.rsplit_once('.') else {
        return false;
    };
    is_file && has_parts(id, &[parts(stem), parts(rest)].concat())
}

/// Whether the id, or that of its family, holds these parts in a row.
fn has_parts(id: &str, wanted: &[&str]) -> bool {
    if wanted.is_empty() {
        return false;
    }
    for name in [id, family(id)] {
        if parts(name).windows(wanted.len()).any(|row| row == wanted) {
            return true;
        }
    }
    false
}

fn parts(id: &str) -> Vec<&str> {
    let parts = id.split(['/', '.', ':', '#']);
    parts.filter(|part| !part.is_empty()).collect()
}
