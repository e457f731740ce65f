//! Each ecosystem, with its real toolchain: what is detected runs, and its results are read.

use crate::support::*;

/// The project has a bug in `stock`, a test that shows it, and a file `unused` that nothing loads.
fn judges(project: &str, probe: &str) {
    if !available(project, probe) {
        return;
    }
    let rig = Rig::without_git(&[]);
    let source = fixture("ecosystems").join(project);
    rig.sh(&format!(
        "cp -r {}/. . && mv _gitignore .gitignore && git init -q && git add -A && git commit -qm start",
        source.display()
    ));
    let stock = rig.sh("git grep -l 'had + .*sold' | grep -i stock");
    let unused = rig.sh("git ls-files | grep -i unused");
    let change = |sign: &str| shell(&format!("sed -i 's/had + /had {sign} /' {stock}"));
    let is_some_sold = |names: &Value| {
        let name = names[0].as_str().unwrap_or_default().to_lowercase();
        names.as_array().is_some_and(|names| names.len() == 1)
            && name.replace('_', "").contains("somesold")
    };

    let spoil = shell(&format!("echo 'not code (' >> {unused}"));
    let run = rig
        .run([change("-"), spoil, done()], &[])
        .ends("unverified not_covered", 3);
    let result = run.result();
    let test = result["checks"].as_array().unwrap().last().unwrap();
    assert_eq!(result["not_covered"], json!([unused]));
    assert_eq!(
        result["files_changed"].as_array().unwrap().len(),
        2,
        "{result}"
    );
    assert_eq!(
        test["counts"],
        json!({"passed": 2, "failed": 0, "skipped": 0})
    );
    assert!(is_some_sold(&test["fixed"]), "{test}");

    // Five minus nothing is still five.
    let run = rig
        .run([change("- 2 *"), done()], &[])
        .ends("unverified already_failing", 3);
    let result = run.result();
    let test = result["checks"].as_array().unwrap().last().unwrap();
    assert!(is_some_sold(&test["already_failing"]), "{test}");
    assert_eq!(result["not_covered"], json!([]));

    let run = rig
        .run([change("* 0 +"), done()], &[])
        .ends("unverified checks_failed", 3);
    let trials = run.events("check_finished");
    let retry = trials
        .iter()
        .find(|event| event["trial"] == "retry")
        .unwrap();
    let failures = if retry["run"]["can_narrow"] == true {
        1
    } else {
        2
    };
    assert_eq!(retry["counts"]["failed"], failures, "{retry}");
}

#[test]
fn cmake() {
    judges("cmake", "ctest --version");
}

#[test]
fn meson() {
    judges("meson", "meson --version");
}

#[test]
fn autotools() {
    judges("autotools", "automake --version");
}

#[test]
fn minitest() {
    judges("minitest", "rake --version");
}

#[test]
fn test_unit_with_bundler() {
    judges("testunit", "bundle --version");
}

#[test]
fn rspec() {
    judges("rspec", "rspec --version");
}

#[test]
fn phpunit() {
    judges("phpunit", "phpunit --version");
}

#[test]
fn mix() {
    judges("mix", "mix --version");
}

#[test]
fn dotnet() {
    judges("dotnet", "command -v dotnet");
}

#[test]
fn just() {
    judges("just", "just --version");
}

#[test]
fn task() {
    judges("task", "task --version");
}

#[test]
fn tox() {
    judges("tox", "tox --version");
}

#[test]
fn nox() {
    judges("nox", "nox --version");
}

#[test]
fn a_go_file_for_another_system_is_read_and_not_built() {
    if !available("go", "go version") {
        return;
    }
    let test = "package p\n\nimport \"testing\"\n\nfunc TestNothing(t *testing.T) {}\n";
    let rig = Rig::new(&[("go.mod", "module p\n\ngo 1.19\n"), ("p_test.go", test)]);
    let only_for = |system: &str| format!("//go:build {system}\n\npackage p\n");
    let files = write("here.go", &only_for("!plan9"))
        .and(write("there.go", &only_for("plan9")))
        .and(write("there_test.go", &only_for("slow")));
    let run = rig
        .run([files, done()], &[])
        .ends("unverified not_covered", 3);
    assert_eq!(
        run.result()["not_covered"],
        json!(["there.go", "there_test.go"])
    );
}

#[test]
fn a_cargo_feature_is_built_if_ci_builds_it() {
    let manifest = "[package]\nname = 'p'\nedition = '2021'\n[features]\nmore = []\n[workspace]\n";
    let rig = Rig::new(&[
        ("Cargo.toml", manifest),
        (".gitignore", "target\nCargo.lock\n"),
        (
            "src/lib.rs",
            "#[cfg(feature = \"more\")]\nmod more;\n#[test]\nfn nothing() {}\n",
        ),
        ("src/more.rs", ""),
    ]);
    let script = |code: &str| [shell(&format!("echo '{code}' > src/more.rs")), done()];
    let broken = "pub const A: u8 = missing;";
    rig.run(script(broken), &[])
        .ends("unverified not_covered", 3);
    rig.put(
        ".github/workflows/ci.yml",
        "jobs: {a: {steps: [{run: cargo check --features more}]}}",
    );
    rig.run(script(broken), &[])
        .ends("unverified checks_failed", 3);
    rig.run(script("pub const A: u8 = 1;"), &[]).finishes();
}
