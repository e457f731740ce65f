//! Which old failures a run may finish with.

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
    /// Whether a person has named the test, in the settings or among those that are `known`.
    pub(super) fn knows(&self, id: &str, known: &BTreeSet<String>) -> bool {
        let mut entries = self.settings.known_failures.iter();
        // The id of a case may be another in each run.
        known.iter().any(|other| family(other) == family(id))
            || entries.any(|entry| means(entry, id))
    }

    pub fn excuses(&self, id: &str, known: &BTreeSet<String>) -> bool {
        (self.settings.allow_old_failures || self.knows(id, known)) && !self.names(id)
    }

    /// Only failures that have names are excused, and only beside tests that pass.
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

    /// The task is about failing tests, and none has been mended.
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

    /// Why a person's consent does not reach these old failures, if they have given one.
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
        if let Some(id) = failures.iter().find(|id| self.names(id)) {
            return Some(format!("The task names {id}, so it has to pass."));
        }
        if self.asks_for_a_fix(result) {
            return Some("The task is to fix failing tests, and none of them passes now.".into());
        }
        let has_passed = result.counts.is_some_and(|counts| counts.passed > 0);
        (failures.is_empty() || !has_passed).then(|| {
            format!(
                "`{}` shows no single tests that pass and fail, so only `approve` can accept its \
                 failure.",
                result.command
            )
        })
    }

    fn names(&self, id: &str) -> bool {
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
            word == name && word.len() >= NAME_BYTES_MIN || is_a_name && means(word, id)
        })
    }
}

/// Whether a person's spelling, such as `tests/test_net.py::test_dns`, means this test or its group.
fn means(entry: &str, id: &str) -> bool {
    let (path, rest) = entry.split_once("::").unwrap_or((entry, ""));
    let entry_parts = parts(entry);
    let without_extension = path
        .rsplit_once('.')
        .map(|(stem, _)| [parts(stem), parts(rest)].concat());
    let is_file = !rest.is_empty() || path.contains('/') || path.starts_with("test");
    let holds = |wanted: &[&str]| {
        let is_in = |id| {
            parts(id)
                .windows(wanted.len())
                .any(|window| window == wanted)
        };
        !wanted.is_empty() && (is_in(id) || is_in(family(id)))
    };
    holds(&entry_parts) || is_file && without_extension.is_some_and(|wanted| holds(&wanted))
}

fn parts(id: &str) -> Vec<&str> {
    let parts = id.split(['/', '.', ':', '#']);
    parts.filter(|part| !part.is_empty()).collect()
}
