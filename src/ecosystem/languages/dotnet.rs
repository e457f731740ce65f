//! C#, F# and Visual Basic, with `dotnet test`.

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::Use;
use crate::ecosystem::description::{BLANK, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::shell::{has_word, quoted};
use crate::ecosystem::tally::Tally;
use crate::ecosystem::variables::variable;

/// At this verbosity `dotnet test` names each test.
const LOGGER: &str = "--logger 'console;verbosity=normal'";

pub const ECOSYSTEM: Ecosystem = Ecosystem {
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

fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    let Some(file) = solution(folder).or_else(|| test_project(folder)) else {
        return Vec::new();
    };
    let command = format!("dotnet test {} {LOGGER}", quoted(&file));
    vec![FoundCheck::test(command).with_members()]
}

/// Of several solutions, the one with the shortest name.
fn solution(folder: &ProjectFolder) -> Option<String> {
    let is_solution = |name: &&String| name.ends_with(".sln") || name.ends_with(".slnx");
    let solutions = folder.names.iter().filter(is_solution);
    solutions.min_by_key(|name| name.len()).cloned()
}

fn test_project(folder: &ProjectFolder) -> Option<String> {
    let signs = ["Microsoft.NET.Test.Sdk", "IsTestProject", "MSTest.Sdk"];
    for name in folder.matching("*proj") {
        if signs.iter().any(|sign| folder.mentions(name, sign)) {
            return Some(name.clone());
        }
    }
    None
}

/// Reads lines such as `  Passed Namespace.Class.Method(arguments) [3 ms]`.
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
        let (name, _time) = rest.rsplit_once(" [").unwrap_or((rest, ""));
        let (method, arguments) = name.split_at(name.find('(').unwrap_or(name.len()));
        match method.rsplit_once('.') {
            Some((class, method)) => tally.add(format!("{class}::{method}{arguments}"), status),
            None => tally.add(name, status),
        }
    }
}

fn narrow(selection: &TestSelection) -> Option<String> {
    let TestSelection { command, names, .. } = *selection;

    if !command.starts_with("dotnet test")
        || has_word(command, "--filter")
        || !selection.has_only_identifiers()
    {
        return None;
    }
    Some(format!("{command} --filter {}", quoted(&names.join("|"))))
}
