//! C and C++, with CMake, Meson or autotools.

use std::collections::BTreeSet;

use super::folder::{Folder, Found};
use super::{BLANK, BuildFolder, Ecosystem, Selection, Spoiler, Tally, any_of, has_word, variable};
use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::Use;

/// Our own, so that the user's `build` keeps its settings.
pub const BUILD: &str = "build-check";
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

const NEGATIONS: &[&str] = &["NO", "WITHOUT", "DISABLE", "SKIP", "OMIT", "EXCLUDE"];

pub static C: Ecosystem = Ecosystem {
    name: "C/C++",
    manifests: &["CMakeLists.txt", "meson.build", "configure.ac"],
    checks,
    read_results,
    narrow: |&Selection { command, names, .. }| {
        let fits = command.starts_with("ctest") && !has_word(command, "-R");
        // CMake's expressions have no escapes for the rest.
        let is_plain = |name: &&str| {
            name.chars()
                .all(|c| c.is_alphanumeric() || "_-.".contains(c))
        };
        (fits && names.iter().all(is_plain)).then(|| format!("{command} -R {}", any_of(names)))
    },
    check_variables: |_, inherited| {
        let name = "CMAKE_BUILD_PARALLEL_LEVEL";
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        vec![variable(name, inherited(name).unwrap_or(cores.to_string()))]
    },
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
    build_folder: |folder| folder.ends_with(BUILD).then_some(BuildFolder::Fixed),
    always_ignored: &[BUILD],
    movable_caches: &[("CCACHE_DIR", ".cache/ccache")],
    spoiler: Spoiler::Last("int spoiled = not_declared;"),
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
    ..BLANK
};

fn checks(folder: &Folder) -> Vec<Found> {
    let commands = [cmake(folder), meson(folder), autotools(folder)];
    let mut commands = commands.into_iter().flatten();
    let Some(command) = commands.next() else {
        return Vec::new();
    };
    let mut found = Found::test(command).with_members();
    found.fallback = commands.next();
    vec![found]
}

/// Whether the top file, or that of the tests' folder, says one of these.
fn declares(folder: &Folder, file: &str, signs: &[&str]) -> bool {
    ["", "test/", "tests/", "src/"].iter().any(|place| {
        let text = folder.text(&format!("{place}{file}")).to_lowercase();
        signs.iter().any(|sign| text.contains(sign))
    })
}

fn cmake(folder: &Folder) -> Option<String> {
    let is_project = folder
        .text("CMakeLists.txt")
        .to_lowercase()
        .contains("project");
    if !is_project
        || !declares(
            folder,
            "CMakeLists.txt",
            &["enable_testing", "ctest", "add_test"],
        )
    {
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
fn cmake_options(folder: &Folder) -> BTreeSet<String> {
    let mut options = BTreeSet::new();
    for line in folder.text("CMakeLists.txt").lines() {
        let line = line.trim().to_owned();
        let Some((command, rest)) = line.split_once('(') else {
            continue;
        };
        let mut words = rest.split(|c: char| !c.is_alphanumeric() && c != '_');
        let name = words.find(|word| !word.is_empty()).unwrap_or_default();
        let capitals = name.to_uppercase();
        let is_off = rest
            .trim_end_matches([')', ' '])
            .to_uppercase()
            .ends_with("OFF");
        if !command.trim().eq_ignore_ascii_case("option")
            || !is_off
            || UNWANTED_OPTIONS.iter().any(|word| capitals.contains(word))
        {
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

fn meson(folder: &Folder) -> Option<String> {
    let is_project = folder.mentions("meson.build", "project(");
    (is_project && declares(folder, "meson.build", &["test("])).then(|| {
        format!(
            "{{ test -e {BUILD}/build.ninja || meson setup {BUILD}; }} && meson test -C {BUILD} --print-errorlogs"
        )
    })
}

fn autotools(folder: &Folder) -> Option<String> {
    if !folder.has("configure.ac") || !declares(folder, "Makefile.am", &["tests", "check"]) {
        return None;
    }
    // A library that CI takes from the repository may not be installed here either.
    let mut calls = folder
        .ci_steps()
        .filter_map(|step| step.after(&["./configure"]));
    let mut options = calls.next().unwrap_or_default().to_vec();
    options.retain(|option| option.ends_with("=builtin") && !option.contains(['$', ' ', '\'']));
    options.insert(0, "./configure".into());
    let configure = options.join(" ");
    // The user's own configuration stays as it is.
    Some(format!(
        "{{ test -e Makefile || {{ autoreconf -i && {configure}; }}; }} && make -k check"
    ))
}

fn read_results(output: &str, tally: &mut Tally) {
    read_build_tools(output, tally);
    // Those show a test program's own output only when it fails.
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
                tally.state_words(&format!(
                    "{count} {}",
                    word.trim_end_matches(':').to_lowercase()
                ));
            }
            _ => {}
        }
    }
}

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
