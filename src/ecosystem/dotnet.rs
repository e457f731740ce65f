//! .NET.

use super::folder::{Folder, Found};
use super::{BLANK, Ecosystem, Selection, Tally, has_word, quoted, variable};
use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::Use;

/// At this level it names each test.
const LOGGER: &str = "--logger 'console;verbosity=normal'";

pub static DOTNET: Ecosystem = Ecosystem {
    name: ".NET",
    manifests: &["*.sln", "*.slnx", "*.csproj", "*.fsproj"],
    checks,
    read_results,
    narrow,
    // Servers that outlive a build would keep its files open.
    check_variables: |_, _| {
        vec![
            variable("MSBUILDDISABLENODEREUSE", "1"),
            variable("UseSharedCompilation", "false"),
            variable("DOTNET_NOLOGO", "1"),
            variable("DOTNET_CLI_UI_LANGUAGE", "en"),
        ]
    },
    sources: &["cs", "fs", "vb"],
    use_of: |_| Use::Compiled,
    definitions: &["*.runsettings"],
    movable_caches: &[
        ("NUGET_PACKAGES", ".nuget/packages"),
        ("DOTNET_CLI_HOME", ".cache/dotnet"),
    ],
    ..BLANK
};

fn checks(folder: &Folder) -> Vec<Found> {
    let solution = folder
        .matching("*.sln*")
        .filter(|name| name.ends_with(".sln") || name.ends_with(".slnx"));
    let is_test_project = |name: &&String| {
        ["Microsoft.NET.Test.Sdk", "IsTestProject", "MSTest.Sdk"]
            .iter()
            .any(|sign| folder.mentions(name, sign))
    };
    let shortest = solution.min_by_key(|name| name.len());
    let Some(file) = shortest.or_else(|| folder.matching("*proj").find(is_test_project)) else {
        return Vec::new();
    };
    vec![Found::test(format!("dotnet test {} {LOGGER}", quoted(file))).with_members()]
}

fn read_results(output: &str, tally: &mut Tally) {
    if !output.contains("Test run for ") {
        return;
    }
    for line in output.lines() {
        let Some((verdict, rest)) = line
            .strip_prefix("  ")
            .and_then(|rest| rest.split_once(' '))
        else {
            continue;
        };
        let status = match verdict {
            "Passed" => Passed,
            "Failed" => Failed,
            "Skipped" => Skipped,
            _ => continue,
        };
        let name = rest.rsplit_once(" [").map_or(rest, |(name, _)| name);
        let (method, arguments) = name.split_at(name.find('(').unwrap_or(name.len()));
        match method.rsplit_once('.') {
            Some((class, method)) => tally.add(format!("{class}::{method}{arguments}"), status),
            None => tally.add(name, status),
        }
    }
}

fn narrow(selection: &Selection) -> Option<String> {
    let Selection { command, names, .. } = *selection;

    if !command.starts_with("dotnet test")
        || has_word(command, "--filter")
        || !selection.has_only_identifiers()
    {
        return None;
    }
    Some(format!("{command} --filter {}", quoted(&names.join("|"))))
}
