//! A run from its start to each of its ends, as people and scripts see it.

use std::process::Stdio;

use crate::support::*;

#[test]
fn a_fix_goes_from_run_to_branch_to_checkout() {
    let rig = Rig::new(CALCULATOR);
    let before = rig.users_things();
    let run = rig.run([read("calc.py"), fix(), done()], &[]).finishes();
    let id = run.id();
    let result = run.result();
    assert_eq!(
        (&result["files_changed"], &result["checks"][0]["status"]),
        (&json!(["calc.py"]), &json!("pass"))
    );
    assert_eq!(rig.users_things(), before);
    has(rig.sh(&format!("git show codeagent/{id}:calc.py")), "a + b");
    assert_eq!(rig.json(&["status", &id[..5]]).result(), result);
    has(
        rig.text(&["diff", &id]).stdout,
        "-    return a * b\n+    return a + b",
    );
    has(
        rig.text(&["status", &id, "--markdown"]).stdout,
        "- fixed: `test_calc.Calc::test_add`",
    );
    has(
        rig.text(&["apply", &id]).exits(0).stdout,
        "exactly the tree that passed",
    );
    has(rig.get("calc.py"), "return a + b");
    assert!(!run.workdir().exists());
}

#[test]
fn the_trace_alone_rebuilds_the_run() {
    let rig = Rig::new(CALCULATOR);
    let run = rig
        .run([shell("echo hello"), fix(), done()], &[])
        .finishes();
    let trace = rig.json(&["trace", &run.id()]).lines();
    assert_eq!(trace, run.lines()[..trace.len()]);
    let entries: Vec<codeagent::domain::Entry> = serde_json::from_value(trace.into()).unwrap();
    assert_eq!(
        json!(codeagent::State::fold(&entries).unwrap().summary()),
        run.result()
    );
}

#[test]
fn the_demo_needs_no_model_and_says_that_it_is_replayed() {
    let mut rig = Rig::without_git(&[]);
    rig.env
        .retain(|name, _| !name.starts_with("CODEAGENT_") || name == "CODEAGENT_HOME");
    let output = rig.text(&["demo"]).exits(0).stdout;
    let folder = output
        .split("Project: ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    let id = &output.split("\nrun ").nth(1).unwrap()[..6];
    let timeless = regex::Regex::new(r"\d+(\.\d)?s\b")
        .unwrap()
        .replace_all(&output, "TIME")
        .replace(folder, "FOLDER")
        .replace(id, "ID");
    std::fs::remove_dir_all(folder.trim_end_matches("/payments")).unwrap();
    insta::assert_snapshot!(timeless);
}

#[test]
fn ask_answers_on_standard_output_and_changes_nothing() {
    let rig = Rig::new(CALCULATOR);
    rig.model
        .script([shell("echo x > calc.py").and(fix()), say("It multiplies.")]);
    assert_eq!(
        rig.text(&["ask", "What does add do?", "--yes"])
            .exits(0)
            .stdout,
        "It multiplies.\n"
    );
    assert!(
        rig.model
            .last()
            .results()
            .iter()
            .all(|result| result.starts_with("Denied"))
    );
    assert!(!rig.model.last().tools().contains(&"edit_file"));
    rig.run([fix(), say("I would edit calc.py.")], &["--dry-run"])
        .ends("answered", 0);
    assert_eq!(
        rig.sh("git status --porcelain; git branch --list 'codeagent/*'"),
        ""
    );
}

#[test]
fn each_budget_stops_the_run_and_a_larger_one_lets_it_go_on() {
    let script: Vec<_> = (0..4)
        .map(|n| shell(&format!("sleep 0.1; echo {n}")))
        .chain([fix(), done()])
        .collect();
    for (flag, small, large, reason) in [
        ("--max-steps", "2", "20", "steps"),
        ("--max-tool-calls", "2", "20", "tool_calls"),
        ("--max-tokens", "2000", "900000", "tokens"),
        ("--max-cost", "0.01", "5", "cost"),
        ("--max-time", "150ms", "1h", "time"),
    ] {
        let rig = Rig::new(CALCULATOR);
        rig.settings("[models.'custom/mock']\nprice = { input = 5, output = 5 }");
        let id = rig
            .run(script.clone(), &[flag, small])
            .ends(&format!("stopped {reason}"), 4)
            .id();
        has(
            rig.text(&["status", &id]).stdout,
            &format!("codeagent resume {id} {flag}"),
        );
        let requests = rig.model.requests().len();
        rig.json(&["resume", &id]).exits(4);
        assert_eq!(rig.model.requests().len(), requests);
        rig.json(&["resume", &id, flag, large]).finishes();
    }
}

#[test]
fn a_model_that_repeats_itself_is_nudged_and_then_stopped() {
    for (turn, outcome) in [
        (shell("ls"), "stopped loop"),
        (call("nothing", json!({})), "stopped loop"),
        (shell("sudo ls"), "stopped denials"),
    ] {
        let rig = Rig::new(CALCULATOR);
        rig.run([turn], &[]).ends(outcome, 4);
        assert_eq!(
            rig.model
                .last()
                .results()
                .iter()
                .filter(|result| result.contains("Change your approach"))
                .count(),
            1
        );
    }
}

#[test]
fn similar_calls_that_make_progress_are_no_loop() {
    let rig = Rig::new(CALCULATOR);
    let edits = (0..50)
        .map(|n| write(&format!("file{n}.txt"), "same"))
        .chain((0..10).map(|_| shell("echo x >> log.txt")));
    assert!(
        rig.results(edits.collect::<Vec<_>>(), &[])
            .iter()
            .all(|result| !result.contains("Change your approach"))
    );
}

#[test]
fn without_a_terminal_an_ask_parks_and_an_approval_is_used_once() {
    let rig = Rig::new(CALCULATOR);
    let ask = call(
        "shell",
        json!({"command": "echo ran >> ran.txt", "network": true}),
    );
    rig.model.script([ask.clone(), ask.clone(), ask, done()]);
    // Standard input stays open and silent.
    let mut child = rig
        .codeagent(&["run", "Do it.", "--no-verify"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let _silent = child.stdin.take();
    has(
        Output::from(child.wait_with_output().unwrap())
            .exits(5)
            .stdout,
        "echo ran >> ran.txt",
    );
    let id = rig.latest();
    rig.json(&["resume", &id]).ends("waiting_approval", 5);
    rig.json(&["approve", &id]).exits(0);
    rig.json(&["approve", &id]).exits(1);
    rig.json(&["resume", &id]).ends("waiting_approval", 5);
    rig.json(&["deny", &id, "once is enough"]).exits(0);
    assert_eq!(
        rig.get(
            rig.json(&["resume", &id])
                .exits(0)
                .workdir()
                .join("ran.txt")
        ),
        "ran\n"
    );
    has(&rig.model.last().results()[2], "once is enough");
}

#[test]
fn json_output_ends_in_a_result_whatever_goes_wrong() {
    let rig = Rig::new(CALCULATOR);
    for arguments in [
        &["run", " "][..],
        &["run", "x", "--bogus"],
        &["run", "x", "--model", "nobody/x"],
        &["resume", "zzz"],
        &["run", "x", "--approve", "instal"],
    ] {
        assert_eq!(rig.json(arguments).exits(2).result()["type"], "result");
    }
    let huge = rig
        .command("sh")
        .args(["-c", &format!("yes | {BINARY} run - --json")])
        .output()
        .unwrap();
    has(Output::from(huge).exits(2).stderr, "over 1 MB");
    assert!(rig.model.requests().is_empty() && rig.json(&["status"]).stdout.is_empty());
}

#[test]
fn terminal_escapes_from_the_model_and_from_tools_are_shown_as_text() {
    let rig = Rig::new(CALCULATOR);
    rig.model.script([
        shell("printf '\\033]0;title\\007x'; false # \x1b[2J"),
        say("\x1b]52;c;AAAA\x07 &#27;[2J"),
    ]);
    let run = rig.text(&["run", "\x1b[31m red", "--no-verify"]).exits(0);
    for shown in [
        run.stdout,
        rig.text(&["trace", &rig.latest()]).stdout,
        rig.text(&["status", &rig.latest()]).stdout,
        rig.text(&["status"]).stdout,
    ] {
        assert!(
            shown.contains("\\e") && !shown.contains(['\x1b', '\x07']),
            "{shown}"
        );
    }
}
