//! Finds the tests that a check ran before the run's change, and now skips or lacks. The ids of a
//! parameterized test's *cases* can be random, or shift when a case is added. So the cases of each
//! test are counted, and a test has vanished only if fewer of them run. For the id
//! `a.py::test_x[1]`, the *family* is `a.py::test_x`, and the *leaf* of that is `test_x`.

use std::collections::{BTreeMap, HashMap};

use super::comparison::TestComparison;
use crate::domain::{Results, TestStatus, family, leaf};

/// The cases of one test in one run of a check.
#[derive(Default)]
struct Cases<'a> {
    /// The ids of those that passed or failed.
    ran: Vec<&'a str>,
    skipped: usize,
}

/// Groups the cases by their test's name.
fn by_family(results: &Results) -> BTreeMap<String, Cases<'_>> {
    let mut families = BTreeMap::<_, Cases>::new();
    for (id, status) in &results.tests {
        let cases = families.entry(without_numbers(family(id))).or_default();
        if *status == TestStatus::Skipped {
            cases.skipped += 1;
        } else {
            cases.ran.push(id);
        }
    }
    families
}

/// Drops the words with digits from a title, as they may be dates, ports or random names.
fn without_numbers(name: &str) -> String {
    if !name.contains(' ') {
        return name.to_owned();
    }
    let words = name
        .split(' ')
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    words.collect::<Vec<_>>().join(" ")
}

/// One sentence for each test that `command` ran `before`, and `now` skips or lacks.
pub fn no_longer_run(
    comparison: &TestComparison,
    command: &str,
    before: &Results,
    now: &Results,
) -> Vec<String> {
    // Without the name of every test, only the totals can be compared.
    if !before.is_complete() || !now.is_complete() {
        if now.ran() >= before.ran() {
            return Vec::new();
        }
        return vec![format!(
            "`{command}` ran {} tests at the start, and runs {} now",
            before.ran(),
            now.ran()
        )];
    }
    let old_tests = by_family(before);
    let new_tests = by_family(now);
    let none = Cases::default();
    // How many cases each test has gained, by its name without its module, as a test may move.
    let mut gained = HashMap::<&str, usize>::new();
    for (name, new) in &new_tests {
        let old = old_tests.get(name).unwrap_or(&none);
        *gained.entry(leaf(name)).or_default() += new.ran.len().saturating_sub(old.ran.len());
    }
    let mut facts = Vec::new();
    for (name, old) in &old_tests {
        let new = new_tests.get(name).unwrap_or(&none);
        let mut skipped = count_newly_skipped(old, new, now);
        let mut missing = old.ran.len().saturating_sub(new.ran.len() + skipped);
        // Cases are not missing if they turn up in another module, or under the test's new name.
        missing -= take_gained(&mut gained, leaf(name), missing);
        if let Some(new_name) = comparison.new_name_of(leaf(name)) {
            missing -= take_gained(&mut gained, new_name, missing);
        }
        if documents_a_removed_item(name, comparison) {
            missing = 0;
        }
        for id in &old.ran {
            match now.tests.get(*id) {
                Some(TestStatus::Skipped) if skipped > 0 => {
                    skipped -= 1;
                    facts.push(format!("{id} is now skipped"));
                }
                None if missing > 0 => {
                    missing -= 1;
                    facts.push(format!("{id} no longer runs"));
                }
                _ => {}
            }
        }
    }
    facts
}

/// The cases that ran and are skipped now. As ids can shift, the number of skips must be up too.
fn count_newly_skipped(old: &Cases, new: &Cases, now: &Results) -> usize {
    let by_id = old
        .ran
        .iter()
        .filter(|id| now.tests.get(**id) == Some(&TestStatus::Skipped));
    by_id.count().min(new.skipped.saturating_sub(old.skipped))
}

/// Uses up at most `wanted` of the cases that the test `name` has gained, and returns how many.
fn take_gained(gained: &mut HashMap<&str, usize>, name: &str, wanted: usize) -> usize {
    let Some(left) = gained.get_mut(without_numbers(name).as_str()) else {
        return 0;
    };
    let taken = wanted.min(*left);
    *left -= taken;
    taken
}

/// A doc test is named after the item that it documents, and rightly goes when that does.
fn documents_a_removed_item(test: &str, comparison: &TestComparison) -> bool {
    let name = leaf(test);
    let item = name.split([' ', '<']).next().unwrap_or(name);
    test.starts_with("doc::") && comparison.is_gone(item)
}
