//! C and C++, with CMake, Meson or autotools.

use std::collections::BTreeSet;
use std::path::Path;

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::Use;
use crate::ecosystem::description::{BLANK, BreakingLine, BuildFolder, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::shell::{any_of, has_word};
use crate::ecosystem::tally::Tally;
use crate::ecosystem::variables::{Inherited, VariableList, variable};

/// We build in a folder of our own, so that the user's `build` keeps its settings.
const BUILD: &str = "build-check";
/// Options of these kinds need tools that CI installs, or slow the tests down.
const UNWANTED_OPTIONS: &[&str] = &[
    "SANITI",
    "SAN",
    "VALGRIND",
    "COVERAGE",
    "WERROR",
    "PEDANTIC",
    "FUZZ",
    "BENCH",
    "DOC",
    "CUDA",
    "MODULE",
    "SAFE_STACK",
    "TIDY",
    "SYSTEM",
];
/// An option with one of these words turns something off.
const NEGATIONS: &[&str] = &["NO", "WITHOUT", "DISABLE", "SKIP", "OMIT", "EXCLUDE"];

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "C/C++",
    manifests: &["CMakeLists.txt", "meson.build", "configure.ac"],
    foreign_folders: &["subprojects", BUILD],
    checks,
    read_results,
    narrow,
    check_variables,
    sources: &["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx", "m", "mm"],
    use_of: |_| Use::Compiled,
    build_files: &[
        "CMakeLists.txt",
        "*.cmake",
        "meson.build",
        "meson_options.txt",
        "meson.options",
        "Makefile.am",
    ],
    build_folder: |folder| {
        if folder.ends_with(BUILD) {
            Some(BuildFolder::Fixed)
        } else {
            None
        }
    },
    own_build_folder: Some(BUILD),
    always_ignored: &[BUILD],
    movable_caches: &[("CCACHE_DIR", ".cache/ccache")],
    breaking_line: BreakingLine::Last("int spoiled = not_declared;"),
    idle_lines: &[
        "PASS: *",
        "SKIP: *",
        "-- Performing*",
        "-- Detecting*",
        "-- Check*",
        "checking *",
        "Start *",
        "*%] Building *",
        "*%] Linking *",
        "*%] Built target*",
        "*...   Passed *",
    ],
    language_servers: &["clangd"],
    language_ids: &[
        ("c", "c"),
        ("h", "c"),
        ("cc", "cpp"),
        ("cpp", "cpp"),
        ("hpp", "cpp"),
    ],
    runner_names: &["ctest"],
    stopping_flags: &["--stop-on-failure"],
    preparations: &[
        "cc",
        "gcc",
        "g++",
        "clang",
        "$(CC)",
        "${CC}",
        "$(CXX)",
        "$(AR)",
        "cmake",
        "autoreconf",
        "./configure",
    ],
    toolchain_places: &[
        "$LD_LIBRARY_PATH",
        "$DYLD_LIBRARY_PATH",
        "$LIBRARY_PATH",
        "$CPATH",
        "$C_INCLUDE_PATH",
        "$CPLUS_INCLUDE_PATH",
        "$PKG_CONFIG_PATH",
        "$PKG_CONFIG_LIBDIR",
        "$CMAKE_PREFIX_PATH",
        "$ACLOCAL_PATH",
        "$OPENSSL_DIR",
        "$LIBCLANG_PATH",
        "$CUDA_HOME",
        "$VCPKG_ROOT",
        "$EMSDK",
        "~/.local/include",
    ],
    layered_caches: &[
        "~/.ccache",
        "$CONAN_HOME/p|~/.conan2/p",
        "$XDG_CACHE_HOME/vcpkg",
        "$CPM_SOURCE_CACHE",
    ],
    path_variables: &[
        "LD_LIBRARY_PATH",
        "LIBRARY_PATH",
        "CPATH",
        "PKG_CONFIG_PATH",
        "CMAKE_PREFIX_PATH",
    ],
    ..BLANK
};

/// The first build system that has tests gives the command, and the second its fallback.
fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    let commands = [cmake(folder), meson(folder), autotools(folder)];
    let mut commands = commands.into_iter().flatten();
    let Some(command) = commands.next() else {
        return Vec::new();
    };
    let mut found = FoundCheck::test(command).with_members();
    found.fallback = commands.next();
    vec![found]
}

fn narrow(selection: &TestSelection) -> Option<String> {
    let TestSelection { command, names, .. } = *selection;
    // CMake's regular expressions have no escapes for other characters.
    let is_plain = |name: &&str| {
        name.chars()
            .all(|c| c.is_alphanumeric() || "_-.".contains(c))
    };
    if !command.starts_with("ctest") || has_word(command, "-R") || !names.iter().all(is_plain) {
        return None;
    }
    Some(format!("{command} -R {}", any_of(names)))
}

/// CMake builds on all cores, unless the user says otherwise.
fn check_variables(_report: &Path, inherited: Inherited) -> VariableList {
    let name = "CMAKE_BUILD_PARALLEL_LEVEL";
    let cores = match std::thread::available_parallelism() {
        Ok(cores) => cores.get(),
        Err(_) => 1,
    };
    vec![variable(name, inherited(name).unwrap_or(cores.to_string()))]
}

/// Whether `file`, in the folder or in its tests or sources, holds one of these lower-case texts.
fn declares(folder: &ProjectFolder, file: &str, signs: &[&str]) -> bool {
    ["", "test/", "tests/", "src/"].iter().any(|place| {
        let text = folder.text(&format!("{place}{file}")).to_lowercase();
        signs.iter().any(|sign| text.contains(sign))
    })
}

fn cmake(folder: &ProjectFolder) -> Option<String> {
    let text = folder.text("CMakeLists.txt").to_lowercase();
    let signs_of_tests = ["enable_testing", "ctest", "add_test"];
    if !text.contains("project") || !declares(folder, "CMakeLists.txt", &signs_of_tests) {
        return None;
    }
    let mut configure = format!("cmake -S . -B {BUILD}");
    for option in cmake_options(folder) {
        configure = format!("{configure} -D{option}=ON");
    }
    Some(format!(
        "{configure} && cmake --build {BUILD} && ctest --test-dir {BUILD} --output-on-failure"
    ))
}

/// The options that are off unless asked for, and that build the tests or that CI turns on.
fn cmake_options(folder: &ProjectFolder) -> BTreeSet<String> {
    let mut options = BTreeSet::new();
    for line in folder.text("CMakeLists.txt").lines() {
        let Some(name) = option_that_is_off(line) else {
            continue;
        };
        let capitals = name.to_uppercase();
        if UNWANTED_OPTIONS.iter().any(|word| capitals.contains(word)) {
            continue;
        }
        let builds_tests = ["_TEST", "_TESTS", "_TESTING"]
            .iter()
            .any(|end| capitals.ends_with(end));
        let is_in_ci = || {
            let mut words = folder.ci_steps().flat_map(|step| &step.words);
            words.any(|word| word.to_uppercase().contains(&format!("-D{capitals}=ON")))
        };
        let is_negated = capitals.split('_').any(|word| NEGATIONS.contains(&word));
        if !is_negated && (builds_tests || is_in_ci()) {
            options.insert(name.to_owned());
        }
    }
    options
}

/// The name in a line such as `option(NAME "what it does" OFF)`.
fn option_that_is_off(line: &str) -> Option<&str> {
    let (command, rest) = line.trim().split_once('(')?;
    let arguments = rest.trim_end_matches([')', ' ']).to_uppercase();
    if !command.trim().eq_ignore_ascii_case("option") || !arguments.ends_with("OFF") {
        return None;
    }
    let mut words = rest.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.find(|word| !word.is_empty())
}

fn meson(folder: &ProjectFolder) -> Option<String> {
    let is_project = folder.mentions("meson.build", "project(");
    if !is_project || !declares(folder, "meson.build", &["test("]) {
        return None;
    }
    Some(format!(
        "{{ test -e {BUILD}/build.ninja || meson setup {BUILD}; }} \
         && meson test -C {BUILD} --print-errorlogs"
    ))
}

fn autotools(folder: &ProjectFolder) -> Option<String> {
    if !folder.has("configure.ac") || !declares(folder, "Makefile.am", &["tests", "check"]) {
        return None;
    }
    // Where CI uses the repository's copy of a library (`=builtin`), it may not be installed here.
    let mut calls = folder
        .ci_steps()
        .filter_map(|step| step.after(&["./configure"]));
    let mut options = calls.next().unwrap_or_default().to_vec();
    options.retain(|option| option.ends_with("=builtin") && !option.contains(['$', ' ', '\'']));
    options.insert(0, "./configure".into());
    let configure = options.join(" ");
    // If the user has configured the project already, that configuration stays.
    Some(format!(
        "{{ test -e Makefile || {{ autoreconf -i && {configure}; }}; }} && make -k check"
    ))
}

fn read_results(output: &str, tally: &mut Tally) {
    read_build_tools(output, tally);
    // The build tools show a test program's own output only when it fails.
    if tally.tests.is_empty() {
        read_test_programs(output, tally);
    }
}

/// GoogleTest, Unity, and the counts that a program of one's own tends to print.
fn read_test_programs(output: &str, tally: &mut Tally) {
    for line in output.lines() {
        let words: Vec<&str> = line.split_whitespace().take(7).collect();
        let number = |word: &str| word.parse::<u32>().map(|number| number as usize);
        match words.as_slice() {
            ["[", verdict, "]", name, ..] if name.contains('.') => {
                let id = name.trim_end_matches(',').replacen('.', "::", 1);
                match *verdict {
                    "OK" => tally.set(id, Passed),
                    "FAILED" => tally.set(id, Failed),
                    "SKIPPED" => tally.set(id, Skipped),
                    _ => {}
                }
            }
            [total, "Tests", failed, "Failures", skipped, "Ignored"] => {
                if let (Ok(total), Ok(failed), Ok(skipped)) =
                    (number(total), number(failed), number(skipped))
                {
                    tally.state(total, failed, skipped);
                }
            }
            [word @ ("PASSED:" | "FAILED:"), count] => {
                let verdict = word.trim_end_matches(':').to_lowercase();
                tally.state_words(&format!("{count} {verdict}"));
            }
            _ => {}
        }
    }
}

/// CTest, Meson and Automake.
fn read_build_tools(output: &str, tally: &mut Tally) {
    let is_automake = output.contains("\n# TOTAL:");
    let is_meson = output.contains("\nOk: ");
    for line in output.lines().map(str::trim) {
        if line == "No tests were found!!!" || line == "No tests defined." {
            tally.state(0, 0, 0);
        } else if let Some((place, rest)) = line.split_once(' ')
            && let Some((number, total)) = place.split_once('/')
            && number.parse::<u32>().is_ok()
            && total.parse::<u32>().is_ok()
        {
            if rest.starts_with("Test ") && rest.ends_with(" sec") {
                read_ctest(rest, tally);
            } else if is_meson {
                read_meson(rest, tally);
            }
        } else if is_automake && let Some((verdict, name)) = line.split_once(": ") {
            match verdict {
                "PASS" => tally.set(name, Passed),
                "FAIL" | "XPASS" | "ERROR" => tally.set(name, Failed),
                "SKIP" | "XFAIL" => tally.set(name, Skipped),
                _ => {}
            }
        }
    }
}

/// `Test #1: name .....***Failed  0.01 sec`
fn read_ctest(line: &str, tally: &mut Tally) {
    let Some((name, result)) = line
        .split_once(": ")
        .and_then(|(_, rest)| rest.split_once(" .."))
    else {
        return;
    };
    let status = if result.contains("Skipped") || result.contains("Disabled") {
        Skipped
    } else if result.contains("***") {
        Failed
    } else {
        Passed
    };
    tally.set(name, status);
}

/// `name   FAIL   0.01s   exit status 1`
fn read_meson(line: &str, tally: &mut Tally) {
    let words: Vec<&str> = line.split_whitespace().collect();
    for (index, word) in words.iter().enumerate().skip(1) {
        let status = match *word {
            "OK" => Passed,
            "FAIL" | "ERROR" | "TIMEOUT" | "UNEXPECTEDPASS" | "INTERRUPT" => Failed,
            "SKIP" | "EXPECTEDFAIL" | "IGNORED" => Skipped,
            _ => continue,
        };
        tally.set(words[..index].join(" "), status);
        return;
    }
}
