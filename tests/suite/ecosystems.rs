//! Projects build in their worktree, from their own code, without touching the user's copies.

use crate::support::*;

fn copies(rig: &Rig, folder: &str) -> String {
    rig.sh(&format!(
        "find {folder} -type f -printf '%p %s %T@\\n' | sort | cksum"
    ))
}

#[test]
fn an_editable_install_means_the_worktrees_code() {
    for environment in [".venv", "../environment"] {
        let mut rig = Rig::new(&[
            ("pyproject.toml", ""),
            ("src/calc.py", CALCULATOR[1].1),
            ("tests/test_calc.py", CALCULATOR[2].1),
        ]);
        rig.sh(&format!(
            "python3 -m venv --without-pip {environment}; \
             echo $PWD/src > $(echo {environment}/lib/*/site-packages)/calc.pth"
        ));
        rig.env.insert(
            "PATH".into(),
            format!(
                "{}:{}",
                rig.repo.join("../environment/bin").display(),
                rig.env["PATH"]
            ),
        );
        let before = copies(&rig, environment);
        for sandbox in ["os", "off"] {
            rig.run(
                [edit("src/calc.py", "a * b", "a + b"), done()],
                &["--sandbox", sandbox],
            )
            .finishes();
        }
        rig.sh("sed -i 's/a \\* b/a + b/' src/calc.py");
        rig.run(
            [edit("src/calc.py", "a + b", "a - b"), done()],
            &["--sandbox", "off"],
        )
        .ends("unverified checks_failed", 3);
        assert_eq!(copies(&rig, environment), before);
    }
}

#[test]
fn node_modules_is_copied_with_its_links_put_right() {
    if !available("node and npm", "npm --version") {
        return;
    }
    let test = concat!(
        "const { test } = require('node:test');\n",
        "test('adds', () => require('assert').equal(require('own')(require('dep')), 2));\n",
    );
    let rig = Rig::new(&[
        ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
        ("own/index.js", "module.exports = (n) => n - 1;\n"),
        ("a.test.js", test),
    ]);
    rig.sh(
        "mkdir -p node_modules/dep; echo 'module.exports = 1' > node_modules/dep/index.js; \
         ln -s $PWD/own node_modules/own",
    );
    let before = copies(&rig, "node_modules");
    let run = rig
        .run(
            [
                edit("own/index.js", "-", "+"),
                shell("echo >> node_modules/dep/index.js"),
                done(),
            ],
            &[],
        )
        .finishes();
    assert_eq!(
        (
            &run.result()["checks"][0]["fixed"],
            copies(&rig, "node_modules")
        ),
        (&json!(["adds"]), before)
    );
}

#[test]
fn cargo_builds_start_warm_in_a_target_folder_of_their_own() {
    let manifest = "[package]\nname = 'p'\nedition = '2021'\n[workspace]\n";
    let rig = Rig::new(&[
        ("Cargo.toml", manifest),
        (".gitignore", "target\nCargo.lock\n"),
        (
            "src/lib.rs",
            "pub fn two() -> u8 { 3 }\n#[test]\nfn is_two() { assert_eq!(two(), 2) }\n",
        ),
    ]);
    rig.sh("cargo test -q --no-run");
    let before = copies(&rig, "target");
    let script = [
        shell("ls target/debug/deps"),
        edit("src/lib.rs", "{ 3 }", "{ 2 }"),
        done(),
    ];
    rig.run(script.clone(), &[]).finishes();
    has(&rig.model.last().results()[0], "p-");
    let target = rig.repo.join("target").display().to_string();
    let rig = rig.with("CARGO_TARGET_DIR", target);
    rig.run(script, &["--sandbox", "off"]).finishes();
    assert_eq!(copies(&rig, "target"), before);
}

#[test]
fn go_builds_in_the_sandbox_with_no_cache_of_the_users() {
    if available("go", "go version") {
        let test = concat!(
            "package p\n",
            "\n",
            "import \"testing\"\n",
            "\n",
            "func TestTwo(t *testing.T) {\n",
            "\tif Two() != 2 {\n",
            "\t\tt.Fatal()\n",
            "\t}\n",
            "}\n",
        );
        let rig = Rig::new(&[
            ("go.mod", "module p\n\ngo 1.19\n"),
            ("p.go", "package p\n\nfunc Two() int { return 3 }\n"),
            ("p_test.go", test),
        ]);
        assert_eq!(
            rig.run([edit("p.go", "3", "2"), done()], &[])
                .finishes()
                .result()["checks"][2]["fixed"],
            json!(["p::TestTwo"])
        );
    }
}
