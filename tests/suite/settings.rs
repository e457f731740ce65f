//! Settings, trust and the commands around them.

use crate::support::*;

fn decision(rig: &Rig, command: &str) -> String {
    rig.json(&["permissions", "check", "--", command])
        .exits(0)
        .result()["decision"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn a_repository_can_only_tighten_until_it_is_trusted_as_it_is() {
    let rig = Rig::new(&[]);
    let ran = rig.scratch("ran");
    let settings = format!(
        concat!(
            "[permissions]\n",
            "allow = ['shell(npm i -g *)']\n",
            "deny = ['shell(make *)']\n",
            "[sandbox]\n",
            "kind = 'off'\n",
            "[providers.custom]\n",
            "wire = 'messages'\n",
            "[[hooks]]\n",
            "event = 'run_start'\n",
            "command = 'touch {ran}'\n",
        ),
        ran = ran
    );
    rig.put(".codeagent/config.toml", &settings);
    let decisions = || {
        [
            decision(&rig, "npm i -g x"),
            decision(&rig, "make"),
            decision(&rig, "./unknown"),
        ]
    };
    assert_eq!(decisions(), ["ask", "deny", "allow"]);
    has(
        rig.run([done()], &["--no-verify"]).exits(0).result()["notes"].to_string(),
        "codeagent trust",
    );
    assert!(!std::path::Path::new(&ran).exists());
    has(rig.text(&["trust"]).exits(0).stdout, "hooks");
    assert_eq!(decisions(), ["allow", "deny", "ask"]);
    rig.put(".codeagent/config.toml", settings + "# changed\n");
    assert_eq!(decisions(), ["ask", "deny", "allow"]);
}

#[test]
fn an_untrusted_repositorys_checks_are_judged_like_any_command() {
    let rig = Rig::new(&[(
        ".codeagent/config.toml",
        "verify.checks = ['curl https://example.invalid']",
    )]);
    let run = rig
        .run([write("a", "x"), done()], &[])
        .ends("unverified no_checks", 3);
    assert!(run.events("check_started").is_empty());
}

#[test]
fn init_shows_the_checks_and_writes_files_that_load_and_are_trusted() {
    let rig = Rig::new(CALCULATOR);
    has(
        rig.text(&["init"]).exits(0).stdout,
        "python3 -m unittest discover -v",
    );
    has(rig.get("AGENTS.md"), "unittest");
    rig.put("AGENTS.md", "Mine.");
    has(rig.text(&["init"]).exits(0).stdout, "left as they are");
    assert_eq!(
        rig.run([fix(), done()], &[])
            .finishes()
            .events("run_created")[0]["run"]["settings"]["extensions"]["trusted"],
        true
    );
    rig.sh("sed -i -E 's/^# (\\[\\[|[a-z]+ = )/\\1/' .codeagent/config.toml");
    has(rig.text(&["trust"]).exits(0).stdout, "guard.sh");
}

#[test]
fn config_names_each_settings_source_and_state_follows_xdg() {
    let mut rig = Rig::new(&[(".codeagent/config.toml", "budget.steps = 5")]);
    rig.env.remove("CODEAGENT_HOME");
    rig.put(
        "../.config/codeagent/config.toml",
        "model = 'ollama/x'\nbudget = { steps = 9, cost = 1 }",
    );
    let listed = rig.json(&["config"]).lines();
    let source = |key: &str| {
        listed.iter().find(|line| line["key"] == key).unwrap()["source"]
            .as_str()
            .unwrap()
            .replace(&*rig.home.to_string_lossy(), "~")
    };
    assert_eq!(
        ["model", "budget.steps", "budget.cost", "budget.time"].map(source),
        [
            "CODEAGENT_MODEL",
            "~/project/.codeagent/config.toml",
            "~/.config/codeagent/config.toml",
            "default"
        ]
    );
    rig.run([done()], &["--no-verify"]).exits(0);
    assert_eq!(rig.sh("stat -c %a ../.local/state/codeagent"), "700");
}

#[test]
fn doctor_tries_each_part() {
    let rig = Rig::new(CALCULATOR);
    let names: Vec<_> = rig
        .json(&["doctor"])
        .exits(0)
        .lines()
        .into_iter()
        .filter(|line| line["status"] == "ok")
        .map(|line| line["name"].clone())
        .collect();
    for name in ["model", "sandbox", "git", "checks"] {
        assert!(names.contains(&json!(name)));
    }
    rig.model.serve(|_| Response::error(401, "bad key"));
    has(rig.text(&["doctor"]).exits(1).stdout, "bad key");
}
