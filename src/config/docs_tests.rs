//! Compares the declared settings with the tables in `docs/settings.md`.

use std::collections::BTreeSet;

use toml::Table;

use super::entries::{ModelEntry, ProviderEntry};
use super::file::SettingsFile;
use super::layers::flatten;
use super::setting::{Contents, Declared, Keys};
use crate::domain::McpServer;

const MANUAL: &str = include_str!("../../docs/settings.md");
/// These are declared without a default. The manual's is applied in `exec/docker/spec.rs`.
const DEFAULTED_BY_DOCKER: &[&str] = &["sandbox.image", "sandbox.memory_mb", "sandbox.processes"];

/// The cells of each row of the table whose first column has this heading.
fn rows(heading: &str) -> Vec<Vec<&'static str>> {
    let start = format!("| {heading} |");
    let table = MANUAL.lines().skip_while(|line| !line.starts_with(&start));
    let mut rows = Vec::new();
    for line in table.skip(2).take_while(|line| line.starts_with('|')) {
        rows.push(line.split('|').skip(1).map(str::trim).collect());
    }
    assert!(!rows.is_empty(), "no table starts with {start}");
    rows
}

/// What stands between backticks.
fn quoted_in(cell: &str) -> Vec<&str> {
    cell.split('`').skip(1).step_by(2).collect()
}

/// The keys in a table's first column. `[[hooks]]` and `[mcp.NAME]` give `hooks` and `mcp`.
fn documented(heading: &str) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for row in rows(heading) {
        for key in quoted_in(row[0]) {
            let key = key.trim_matches(['[', ']']).trim_end_matches(".NAME");
            assert!(keys.insert(key.to_owned()), "{key} has two rows");
        }
    }
    keys
}

/// The dotted keys. A table of named entries counts as one.
fn declared(keys: Keys) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (name, setting) in keys {
        if let Contents::Section(inner) = setting.contents {
            for key in declared(inner) {
                names.insert(format!("{name}.{key}"));
            }
        } else {
            names.insert((*name).to_owned());
        }
    }
    names
}

#[test]
fn every_setting_has_a_row_and_every_row_a_setting() {
    for (heading, keys) in [
        ("Key", SettingsFile::KEYS),
        ("Key of `[mcp.NAME]`", McpServer::KEYS),
        ("Key of `[providers.NAME]`", ProviderEntry::KEYS),
        ("Key of `[models.NAME]`", ModelEntry::KEYS),
    ] {
        let declared = declared(keys);
        let documented = documented(heading);
        let unmatched: Vec<_> = declared.symmetric_difference(&documented).collect();
        assert!(
            unmatched.is_empty(),
            "{unmatched:?}: declared or in the table \"{heading}\" of docs/settings.md, not both"
        );
    }
}

#[test]
fn the_documented_defaults_are_the_declared_ones() {
    let defaults = Table::try_from(SettingsFile::default()).unwrap();
    let mut keys_with_a_default = Vec::new();
    for assignment in flatten(defaults.clone()) {
        if !assignment.value.as_array().is_some_and(Vec::is_empty) {
            keys_with_a_default.push(assignment.key());
        }
    }
    for row in rows("Key") {
        for key in quoted_in(row[0]) {
            if DEFAULTED_BY_DOCKER.contains(&key) {
                continue;
            }
            // A cell in backticks is a value. Any other, such as "no cap", says that there is none.
            if row[1].starts_with('`') {
                let line = format!("{key} = {}", row[1].trim_matches('`'));
                let file: SettingsFile = toml::from_str(&line).unwrap();
                assert_eq!(Table::try_from(file).unwrap(), defaults, "{line}");
            } else {
                let has_default = keys_with_a_default.contains(&key.to_owned());
                assert!(!has_default, "the row of {key} lacks its default");
            }
        }
    }
}
