//! Mix and ExUnit.

use super::folder::{Folder, Found};
use super::tally::{Numbers, numbered};
use super::{BLANK, Ecosystem, Tally};
use crate::domain::TestStatus::Failed;
use crate::domain::Use;

pub static ELIXIR: Ecosystem = Ecosystem {
    name: "Elixir",
    manifests: &["mix.exs"],
    checks,
    package_name: |folder| {
        let manifest = folder.text("mix.exs");
        let (_, rest) = manifest.split_once("app: :")?;
        rest.split([',', '\n', ']']).next().map(str::to_owned)
    },
    read_results,
    missing_program: &["run \"mix deps.get\""],
    sources: &["ex", "exs", "erl"],
    example_prompt: Some("iex> "),
    test_support: &["test_helper.exs"],
    build_files: &["mix.exs"],
    is_installed: |folder| folder.ends_with("deps") && folder.with_file_name("mix.exs").exists(),
    build_folder: |folder| {
        let is_build = folder.ends_with("_build") && folder.with_file_name("mix.exs").exists();
        is_build.then_some(super::BuildFolder::Movable { without: &[] })
    },
    fixed_caches: &[".hex/packages", ".cache/rebar3"],
    use_of: |_| Use::Compiled,
    stopping_flags: &["--max-failures*"],
    runner_names: &["mix"],
    ..BLANK
};

fn checks(folder: &Folder) -> Vec<Found> {
    if !folder.has("mix.exs") {
        return Vec::new();
    }
    let found = Found::test("mix test");
    if folder.mentions("mix.exs", "apps_path") {
        return vec![found.with_members()];
    }
    vec![found]
}

/// ExUnit names only the tests that fail.
fn read_results(output: &str, tally: &mut Tally) {
    if !output.contains("\nFinished in ") {
        return;
    }
    for line in output.lines() {
        if let Some(title) = numbered(line).and_then(|title| title.strip_suffix(')'))
            && let Some((name, module)) = title.rsplit_once(" (")
            && ["test ", "doctest ", "property "]
                .iter()
                .any(|kind| name.starts_with(kind))
        {
            tally.add(
                format!("{module}::{}", name.trim_start_matches("test ")),
                Failed,
            );
        } else if let Some(numbers) = Numbers::of(line.split(" (").next().unwrap_or(line))
            && let Some(failed) = numbers.find(&["failure"])
            && numbers.find(&["assertion", "example"]).is_none()
        {
            let total = numbers.sum(&["test", "doctest", "propert"]);
            let failed = failed + numbers.sum(&["invalid"]);
            tally.state(total, failed, numbers.sum(&["skipped", "excluded"]));
        }
    }
}
