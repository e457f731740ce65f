//! Reads each test's result out of a runner's output.

use std::collections::BTreeMap;

use crate::domain::TestStatus::{self, Failed, Passed, Skipped};
use crate::domain::{Counts, Results};

/// Where Maven and Gradle leave their reports, below a module.
pub const JUNIT_FOLDERS: &[&str] = &[
    "target/surefire-reports",
    "build/test-results/test",
    "test-results",
];

impl Results {
    #[expect(clippy::disallowed_methods)]
    pub(crate) fn parse(output: &str, junit_reports: &[String]) -> Self {
        let mut results = Self::default();
        junit_reports
            .iter()
            .for_each(|report| results.junit(report));
        let has_report = !results.tests.is_empty();
        results.cargo(output);
        results.go(output);
        results.tap(output);
        results.ticks(output);
        let ran = results.unittest(output);
        let tally = |status| {
            results
                .tests
                .values()
                .filter(|found| **found == status)
                .count()
        };
        let named = Counts {
            passed: tally(Passed),
            failed: tally(Failed),
            skipped: tally(Skipped),
        };
        let stated = if has_report {
            None
        } else {
            ran.or_else(|| summary(output))
        };
        let total = |counts: &Counts| counts.ran() + counts.skipped;
        results.counts = match stated {
            Some(stated) if total(&stated) > total(&named) => Some(stated),
            None if results.tests.is_empty() => None,
            _ => Some(named),
        };
        results
    }

    fn add(&mut self, id: String, status: TestStatus) {
        let next = || {
            let twins = self
                .tests
                .range(format!("{id} #")..format!("{id} $"))
                .count();
            format!("{id} #{}", twins + 2)
        };
        let id = if self.tests.contains_key(&id) {
            next()
        } else {
            id
        };
        self.tests.insert(id, status);
    }

    fn junit(&mut self, report: &str) {
        let Ok(document) = roxmltree::Document::parse(report) else {
            return;
        };
        for case in document
            .descendants()
            .filter(|node| node.has_tag_name("testcase"))
        {
            let has = |tags: &[&str]| {
                case.children()
                    .any(|child| tags.contains(&child.tag_name().name()))
            };
            let status = if has(&["failure", "error"]) {
                Failed
            } else if has(&["skipped"]) {
                Skipped
            } else {
                Passed
            };
            let parts = ["classname", "name"].map(|name| case.attribute(name).unwrap_or_default());
            self.add(parts.join("::").trim_start_matches(':').to_owned(), status);
        }
    }

    fn cargo(&mut self, output: &str) {
        let mut target = String::new();
        for line in output.lines().map(str::trim) {
            if let Some((_, binary)) = line
                .strip_prefix("Running ")
                .and_then(|rest| rest.rsplit_once('/'))
            {
                target = binary
                    .rsplit_once('-')
                    .map_or(binary, |(name, _)| name)
                    .to_owned();
            } else if let Some((name, result)) = line
                .strip_prefix("test ")
                .and_then(|rest| rest.split_once(" ... "))
            {
                // A doc test's name holds its line, which any edit moves.
                let id = match name.split_once(" (line ") {
                    Some((place, rest)) => format!(
                        "doc::{}{}",
                        place.replacen(" - ", "::", 1),
                        rest.split_once(')').map_or("", |(_, note)| note)
                    ),
                    None if target.is_empty() => name.to_owned(),
                    None => format!("{target}::{name}"),
                };
                let status = if result.starts_with("ignored") {
                    Skipped
                } else if result.ends_with("FAILED") {
                    Failed
                } else {
                    Passed
                };
                self.add(id, status);
            } else if let Some((verdict, id)) = line
                .split_once(" [")
                .and_then(|(verdict, rest)| Some((verdict, rest.split_once("s] ")?.1)))
            {
                // nextest, which repeats its failures at the end.
                let id = id
                    .split_whitespace()
                    .rev()
                    .take(2)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .rev()
                    .collect::<Vec<_>>()
                    .join("::");
                self.tests.extend(
                    [("PASS", Passed), ("FAIL", Failed)]
                        .into_iter()
                        .filter(|(word, _)| *word == verdict)
                        .map(|(_, status)| (id.clone(), status)),
                );
            }
        }
    }

    #[expect(clippy::disallowed_methods)]
    fn go(&mut self, output: &str) {
        let mut package = Vec::new();
        for line in output.lines() {
            let result = line
                .trim()
                .strip_prefix("--- ")
                .and_then(|rest| rest.split_once(": "));
            match (result, line.split('\t').collect::<Vec<_>>().as_slice()) {
                (Some((verdict @ ("PASS" | "FAIL" | "SKIP"), rest)), _) => {
                    let status = if verdict == "PASS" {
                        Passed
                    } else if verdict == "FAIL" {
                        Failed
                    } else {
                        Skipped
                    };
                    package.push((rest.split(' ').next().unwrap_or(rest), status));
                }
                (_, ["ok  " | "FAIL", name, ..]) => std::mem::take(&mut package)
                    .into_iter()
                    .for_each(|(test, status)| self.add(format!("{name}::{test}"), status)),
                _ => {}
            }
        }
    }

    fn tap(&mut self, output: &str) {
        for line in output.lines().map(str::trim) {
            let (rest, status) = match (line.strip_prefix("ok "), line.strip_prefix("not ok ")) {
                (Some(rest), _) => (rest, Passed),
                (_, Some(rest)) => (rest, Failed),
                _ => continue,
            };
            if rest.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
                let name = rest
                    .trim_start_matches(|c: char| c.is_ascii_digit())
                    .trim_start()
                    .trim_start_matches("- ");
                self.add_script_test(name, status);
            }
        }
    }

    /// The spec reporters of node, mocha and jest.
    fn ticks(&mut self, output: &str) {
        for line in output
            .lines()
            .map(str::trim)
            .take_while(|line| !line.ends_with("failing tests:"))
        {
            let Some((mark, name)) = line.split_once(' ') else {
                continue;
            };
            let status = match mark {
                "✔" | "✓" if !name.contains(" tests)") && !name.contains(" test)") => Passed,
                "✖" | "✕" if !name.contains(" problem") => Failed,
                "﹣" | "○" => Skipped,
                _ => continue,
            };
            let timed = name.rsplit_once(" (").filter(|(_, time)| {
                time.starts_with(|c: char| c.is_ascii_digit()) && time.contains("ms)")
            });
            let directive = name.find(" # ").map_or("", |at| &name[at..]);
            self.add_script_test(
                &timed.map_or(name.to_owned(), |(name, _)| format!("{name}{directive}")),
                status,
            );
        }
    }

    fn add_script_test(&mut self, name: &str, status: TestStatus) {
        let (name, directive) = name.split_once(" # ").unwrap_or((name, ""));
        let skipped = ["SKIP", "TODO"]
            .iter()
            .any(|word| directive.to_uppercase().starts_with(word));
        // Node reports a file without tests as a test, under its absolute path.
        let name = if name.starts_with('/') {
            name.rsplit('/').next().unwrap_or(name)
        } else {
            name
        };
        self.add(name.to_owned(), if skipped { Skipped } else { status });
    }

    /// Returns the counts that unittest states, which are all there is without `-v`.
    fn unittest(&mut self, output: &str) -> Option<Counts> {
        let (mut found, mut current, mut counts) = (BTreeMap::new(), None, None::<Counts>);
        for line in output.lines() {
            let failure = ["FAIL: ", "ERROR: "]
                .iter()
                .find_map(|start| line.strip_prefix(start));
            if let Some(id) = unittest_id(failure.unwrap_or(line)) {
                found.insert(id.clone(), if failure.is_some() { Failed } else { Passed });
                current = failure.is_none().then_some(id);
            }
            let result = line.rsplit(" ... ").next().unwrap_or(line);
            if let Some(id) =
                current.take_if(|_| result.starts_with("skipped ") || result == "expected failure")
            {
                found.insert(id, Skipped);
            }
            let ran = line
                .strip_prefix("Ran ")
                .filter(|rest| rest.contains(" in "))
                .and_then(|rest| rest.split(' ').next()?.parse::<u32>().ok());
            if let Some(ran) = ran {
                counts.get_or_insert_default().passed += ran as usize;
            }
            if let Some((counts, details)) = counts.as_mut().zip(
                ["OK (", "FAILED ("]
                    .iter()
                    .find_map(|start| line.strip_prefix(start)),
            ) {
                for (name, number) in details
                    .trim_end_matches(')')
                    .split(", ")
                    .filter_map(|part| part.split_once('='))
                {
                    // Failed subtests can outnumber the tests.
                    let number = number.parse::<usize>().unwrap_or(0).min(counts.passed);
                    *(if name == "skipped" || name == "expected failures" {
                        &mut counts.skipped
                    } else {
                        &mut counts.failed
                    }) += number;
                    counts.passed -= number;
                }
            }
        }
        // Without its closing line, the runner died on the way.
        if counts.is_some() {
            self.tests.extend(found);
        }
        counts
    }
}

/// `name (module.Class.name)`, or before Python 3.11 `name (module.Class)`.
fn unittest_id(line: &str) -> Option<String> {
    let (name, rest) = line.split_once(" (")?;
    let place = rest.split_once(')')?.0;
    let is_path = |text: &str| {
        !text.is_empty()
            && text
                .chars()
                .all(|c| c.is_alphanumeric() || "_.".contains(c))
    };
    let group = place
        .strip_suffix(name)
        .map_or(place, |group| group.trim_end_matches('.'));
    (is_path(name) && is_path(place) && place.contains('.')).then(|| format!("{group}::{name}"))
}

/// The closing counts of cargo, pytest, jest, vitest, mocha, bun, node and go.
fn summary(output: &str) -> Option<Counts> {
    let mut counts = None::<Counts>;
    for line in output
        .lines()
        .map(|line| line.trim().trim_matches(['=', ' ']))
    {
        let words: Vec<&str> = line
            .split([' ', ',', ';', '|'])
            .filter(|word| !word.is_empty())
            .take(40)
            .collect();
        let is_pytest = words
            .first()
            .is_some_and(|word| word.parse::<u32>().is_ok())
            && line.contains(" in ")
            && line.contains('s');
        let is_closing = line.starts_with("test result:")
            || line.starts_with("Tests:")
            || line.starts_with("Tests ") && !line.starts_with("Tests run");
        if line.starts_with("no tests ran")
            || line.ends_with("[no test files]")
            || line.starts_with("No tests found")
        {
            counts.get_or_insert_default();
        }
        let pairs: Vec<(&str, &str)> = match words.as_slice() {
            ["#" | "ℹ", word, number] => vec![(*number, *word)],
            [
                number,
                word @ ("passing" | "failing" | "pending" | "pass" | "fail" | "skip"),
                ..,
            ] if words.len() <= 3 => {
                vec![(*number, *word)]
            }
            _ if is_pytest || is_closing => {
                words.windows(2).map(|pair| (pair[0], pair[1])).collect()
            }
            _ => continue,
        };
        for (number, word) in pairs
            .into_iter()
            .filter_map(|(number, word)| Some((number.parse::<u32>().ok()? as usize, word)))
        {
            match word {
                "passed" | "passing" | "pass" => counts.get_or_insert_default().passed += number,
                "failed" | "failing" | "fail" | "error" | "errors"
                    if word != "errors" || line.contains("passed") || line.contains("failed") =>
                {
                    counts.get_or_insert_default().failed += number;
                }
                "skipped" | "ignored" | "pending" | "skip" | "todo" | "xfailed" | "deselected" => {
                    counts.get_or_insert_default().skipped += number;
                }
                _ => {}
            }
        }
    }
    // `go test` without -v names no test that passes.
    counts
        .filter(|counts| counts.ran() > 0 || !output.lines().any(|line| line.starts_with("ok  \t")))
}
