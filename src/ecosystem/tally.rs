//! The results of tests, as the readers of a check's output gather them.

use std::collections::BTreeMap;

use crate::domain::{Counts, TestStatus};

/// What the output of one check says about its tests.
#[derive(Debug, Default)]
pub struct Tally {
    /// The tests that the output names, by id.
    pub tests: BTreeMap<String, TestStatus>,
    /// The sum of the counts in the runners' closing lines.
    pub stated: Option<Counts>,
    /// How many tests have had each id.
    namesakes: BTreeMap<String, usize>,
}

impl Tally {
    /// Records a test. A second test of the same id gets a number.
    pub fn add(&mut self, id: impl Into<String>, status: TestStatus) {
        let mut id = id.into();
        let times = self.namesakes.entry(id.clone()).or_default();
        *times += 1;
        if *times > 1 {
            id = format!("{id} #{times}");
        }
        self.tests.insert(id, status);
    }

    /// Records a test in place of any with the same id, for a runner that names a test twice.
    pub fn set(&mut self, id: impl Into<String>, status: TestStatus) {
        self.tests.insert(id.into(), status);
    }

    /// Records a test whose title may end in a TAP directive, such as `# SKIP`.
    pub fn add_titled(&mut self, title: &str, status: TestStatus) {
        let (mut name, directive) = title.split_once(" # ").unwrap_or((title, ""));
        let directive = directive.to_uppercase();
        // A file without tests can stand as a test, under its absolute path.
        if name.starts_with('/') {
            name = name.rsplit('/').next().unwrap_or(name);
        }
        if directive.starts_with("SKIP") || directive.starts_with("TODO") {
            self.add(name, TestStatus::Skipped);
        } else {
            self.add(name, status);
        }
    }

    /// Adds the counts in words such as `3 passed, 1 failed`.
    pub fn state_words(&mut self, line: &str) {
        let words = line
            .split([' ', ',', ';', '|'])
            .filter(|word| !word.is_empty());
        let words: Vec<&str> = words.take(40).collect();

        for pair in words.windows(2) {
            let Ok(number) = pair[0].parse::<u32>() else {
                continue;
            };
            let number = number as usize;
            // A compiler counts its errors too.
            let is_of_tests = line.contains("passed") || line.contains("failed");
            match pair[1] {
                "passed" | "passing" | "pass" => self.state(number, 0, 0),
                "failed" | "failing" | "fail" | "error" => self.state(number, number, 0),
                "errors" if is_of_tests => self.state(number, number, 0),
                "skipped" | "ignored" | "pending" | "skip" | "todo" | "xfailed" | "deselected" => {
                    self.state(number, 0, number);
                }
                _ => {}
            }
        }
    }

    /// Adds counts that a runner states. `total` includes the failed and the skipped.
    pub fn state(&mut self, total: usize, failed: usize, skipped: usize) {
        let counts = self.stated.get_or_insert_default();
        counts.passed += total.saturating_sub(failed + skipped);
        counts.failed += failed;
        counts.skipped += skipped;
    }
}

/// The numbers in a line such as `3 tests, 1 failure` or `Tests: 3, Failures: 1`.
pub struct Numbers<'a>(Vec<(&'a str, usize)>);

impl<'a> Numbers<'a> {
    /// `None` if some part of the line is not a number with its word.
    pub fn of(line: &'a str) -> Option<Self> {
        let mut numbers = Vec::new();
        for part in line.trim().trim_end_matches('.').split(", ") {
            let (word, number) = match part.split_once(':') {
                Some(pair) => pair,
                None => part.split_once(' ').map(|(number, word)| (word, number))?,
            };
            if !word.chars().all(|c| c.is_alphabetic() || c == ' ') {
                return None;
            }
            numbers.push((word.trim(), number.trim().parse::<u32>().ok()? as usize));
        }
        Some(Self(numbers))
    }

    /// The sum for the words that start like one of these. `None` if there is no such word.
    pub fn find(&self, starts: &[&str]) -> Option<usize> {
        let mut sum = None;
        for (word, number) in &self.0 {
            if starts.iter().any(|start| word.starts_with(start)) {
                *sum.get_or_insert(0) += number;
            }
        }
        sum
    }

    /// Like [`Self::find`], but 0 if there is no such word.
    pub fn sum(&self, starts: &[&str]) -> usize {
        self.find(starts).unwrap_or(0)
    }
}

/// What follows the number in a line such as `  1) name`.
pub fn numbered(line: &str) -> Option<&str> {
    let (number, rest) = line.trim().split_once(") ")?;
    number.parse::<u32>().ok()?;
    Some(rest)
}
