//! Tests that ran at the start and do not now.

use std::collections::{BTreeMap, HashMap};

use super::weakening::Reading;
use crate::domain::{Results, TestStatus, family, leaf};

/// The cases of one test. Their ids can be random, or shift when a case is added.
#[derive(Default)]
struct Cases<'a> {
    ran: Vec<&'a str>,
    skipped: usize,
}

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

/// In a title, a word with a digit may be a date, a port or a random name.
fn without_numbers(name: &str) -> String {
    if !name.contains(' ') {
        return name.to_owned();
    }
    let words = name
        .split(' ')
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    words.collect::<Vec<_>>().join(" ")
}

pub fn no_longer_run(
    reading: &Reading,
    command: &str,
    before: &Results,
    now: &Results,
) -> Vec<String> {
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
    let earlier = by_family(before);
    let families = by_family(now);
    let none = Cases::default();
    // By their own name, as a test may move.
    let mut newcomers = HashMap::<&str, usize>::new();
    for (name, cases) in &families {
        let known = earlier.get(name).unwrap_or(&none).ran.len();
        *newcomers.entry(leaf(name)).or_default() += cases.ran.len().saturating_sub(known);
    }
    let mut facts = Vec::new();
    for (name, old) in &earlier {
        let cases = families.get(name).unwrap_or(&none);
        let mut skipped = cases.skipped.saturating_sub(old.skipped);
        let newly_skipped = old
            .ran
            .iter()
            .filter(|id| now.tests.get(**id) == Some(&TestStatus::Skipped));
        skipped = skipped.min(newly_skipped.count());
        let mut missing = old.ran.len().saturating_sub(cases.ran.len() + skipped);
        let own = leaf(name);
        for successor in [Some(own), reading.new_name_of(own)].into_iter().flatten() {
            if let Some(left) = newcomers.get_mut(without_numbers(successor).as_str()) {
                let taken = missing.min(*left);
                missing -= taken;
                *left -= taken;
            }
        }
        // A doc test is named after its item.
        if name.starts_with("doc::") && reading.is_gone(own.split([' ', '<']).next().unwrap_or(own))
        {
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
