//! Elixir, with Mix and ExUnit.

use crate::domain::TestStatus::Failed;
use crate::domain::Use;
use crate::ecosystem::description::{BLANK, BuildFolder, Ecosystem};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::tally::{Numbers, Tally, numbered};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "Elixir",
    manifests: &["mix.exs"],
    foreign_folders: &["_build"],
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
        if is_build {
            Some(BuildFolder::Movable { without: &[] })
        } else {
            None
        }
    },
    fixed_caches: &[".hex/packages", ".cache/rebar3"],
    use_of: |_| Use::Compiled,
    stopping_flags: &["--max-failures*"],
    runner_names: &["mix"],
    toolchain_places: &["$ERL_LIBS", "~/.kerl/installs", "~/.kiex"],
    layered_caches: &[
        "$MIX_HOME|~/.mix",
        "$HEX_HOME/packages",
        "$XDG_CACHE_HOME/mix",
        "$XDG_CACHE_HOME/elixir_make",
    ],
    registry_keys: &["$hex_mirror", "$hex_mirror_url"],
    certificate_keys: &["$hex_cacerts_path"],
    authority_variables: &["HEX_CACERTS_PATH"],
    ..BLANK
};

fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    if !folder.has("mix.exs") {
        return Vec::new();
    }
    let found = FoundCheck::test("mix test");
    // An umbrella project tests all of its applications.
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
        if let Some(id) = failure_in(line) {
            tally.add(id, Failed);
        } else if let Some(numbers) = Numbers::of(line.split(" (").next().unwrap_or(line))
            && let Some(failed) = numbers.find(&["failure"])
            // Ruby's runners print much the same line, but count assertions or examples in it.
            && numbers.find(&["assertion", "example"]).is_none()
        {
            // A word is matched by its start, so the last covers "property" and "properties".
            let total = numbers.sum(&["test", "doctest", "propert"]);
            let failed = failed + numbers.sum(&["invalid"]);
            tally.state(total, failed, numbers.sum(&["skipped", "excluded"]));
        }
    }
}

/// The id in a line such as `  1) test adds numbers (CalcTest)`.
fn failure_in(line: &str) -> Option<String> {
    let title = numbered(line)?.strip_suffix(')')?;
    let (name, module) = title.rsplit_once(" (")?;
    let kinds = ["test ", "doctest ", "property "];
    if !kinds.iter().any(|kind| name.starts_with(kind)) {
        return None;
    }
    Some(format!("{module}::{}", name.trim_start_matches("test ")))
}
