//! C#, F# and Visual Basic, with `dotnet test`.

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::Use;
use crate::ecosystem::addresses::urls_in;
use crate::ecosystem::description::{BLANK, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::formats::sift_xml;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::registry::{LoginScope, RegistryQuery, StatedLogin, basic, registries_in};
use crate::ecosystem::shell::{has_word, quoted};
use crate::ecosystem::sieve::{NO_SETTINGS, StatedSetting, ToolSettings, value_of};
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
    toolchain_places: &[
        "$DOTNET_ROOT",
        "~/.dotnet/sdk",
        "~/.dotnet/shared",
        "~/.dotnet/host",
        "~/.dotnet/packs",
        "~/.dotnet/tools",
    ],
    layered_caches: &["$NUGET_HTTP_CACHE_PATH|$XDG_DATA_HOME/NuGet"],
    settings_files: &[NUGET_SETTINGS],
    registry_keys: &["packagesources.*"],
    cache_keys: &["config.globalpackagesfolder"],
    registry_queries: &[NUGET_QUERY],
    logins,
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

const NUGET_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$DOTNET_CLI_HOME/.nuget/NuGet/NuGet.Config",
        "~/.nuget/NuGet/NuGet.Config",
        "~/.nuget/config/*",
        "$XDG_CONFIG_HOME/NuGet/NuGet.Config",
        "/etc/opt/NuGet/Config/*",
    ],
    sift: sift_xml,
    kept: &[
        "packagesources.*",
        "disabledpackagesources.*",
        "packagesourcemapping.*",
        "fallbackpackagefolders.*",
        "packagerestore.*",
        "config.globalpackagesfolder",
    ],
    secret: &["apikeys.*"],
    ..NO_SETTINGS
};

/// The line of a source that is enabled starts with `E`.
const NUGET_QUERY: RegistryQuery = RegistryQuery {
    program: "dotnet",
    script: "DOTNET_NOLOGO=1 DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=0 \
DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 dotnet nuget list source --format short 2>/dev/null |
grep '^E[A-Z]* '",
    read: |output| registries_in(output, None),
};

fn logins(stated: &[StatedSetting]) -> Vec<StatedLogin> {
    let mut logins = Vec::new();
    for setting in stated {
        let Some(name) = setting.between("packagesourcecredentials.", ".cleartextpassword") else {
            continue;
        };
        let user = value_of(stated, &format!("packagesourcecredentials.{name}.username"));
        let key = format!("packagesources.{}", name.replace("_x0020_", " "));
        for url in urls_in(value_of(stated, &key).unwrap_or_default()) {
            let server = LoginScope::Below(url.origin().ascii_serialization());
            logins.push(server.with(basic(user.unwrap_or_default(), &setting.value)));
        }
    }
    logins
}
