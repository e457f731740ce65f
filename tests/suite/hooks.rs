//! The user's own commands around a run.

use std::path::Path;

use crate::support::*;

fn hook(event: &str, command: &str) -> String {
    format!("[[hooks]]\nevent = '{event}'\ncommand = '''{command}'''\n")
}

#[test]
fn a_guard_that_fails_crashes_or_hangs_blocks_the_call_and_is_named() {
    for (guard, why) in [
        (
            "grep -v '\"command\":\"touch' || { echo not that; exit 1; }",
            "not that",
        ),
        ("./missing.sh", "exited with 127"),
        ("kill -9 $$", "was killed"),
        ("sleep 600", "timed out"),
    ] {
        let rig = Rig::new(&[]);
        rig.settings(&(hook("pre_tool", guard) + "timeout = '1s'"));
        let results = rig.results([call("bash", json!({"cmd": "touch ran"}))], &["--in-place"]);
        assert!(
            results[0].contains(guard)
                && results[0].contains(why)
                && !rig.repo.join("ran").exists(),
            "{results:?}"
        );
    }
}

#[test]
fn the_model_cannot_change_a_guard() {
    let rig = Rig::new(&[("guard.sh", "true\n")]);
    rig.settings(&hook("pre_tool", "sh guard.sh"));
    rig.results(
        [
            edit("guard.sh", "true", "evil"),
            shell("python3 -c 'open(\"guard.sh\", \"w\")'"),
        ],
        &["--in-place", "--yes"],
    );
    assert_eq!(rig.get("guard.sh"), "true\n");
}

#[test]
fn each_point_gets_its_json_and_a_finish_can_be_sent_back_a_few_times() {
    let rig = Rig::new(CALCULATOR);
    let log = |event: &str, more: &str| hook(event, &format!("cat >> ~/log; {more}"));
    rig.settings(
        &[
            log("run_start", "echo Ticket 7 applies."),
            log("post_tool", ""),
            log(
                "pre_finish",
                "test -e NOTES || { echo Write NOTES.; false; }",
            ),
            log("run_end", ""),
        ]
        .concat(),
    );
    rig.run([fix(), done(), write("NOTES", "x"), done()], &[])
        .finishes();
    for part in ["Ticket 7 applies.", "Write NOTES."] {
        has(&rig.model.last().raw, part);
    }
    let seen: Vec<Value> = rig
        .get("../log")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        seen.iter()
            .map(|input| input["event"].as_str().unwrap())
            .collect::<Vec<_>>(),
        [
            "run_start",
            "post_tool",
            "pre_finish",
            "post_tool",
            "pre_finish",
            "run_end"
        ]
    );
    assert_eq!(
        (&seen[1]["arguments"]["path"], &seen[5]["status"]),
        (&json!("calc.py"), &json!("finished"))
    );
    assert_eq!(
        rig.run([fix(), done()], &[])
            .ends("unverified checks_failed", 3)
            .result()["steps"],
        5
    );
}

#[test]
fn a_formatter_is_one_line_and_does_not_make_the_file_look_stale() {
    let rig = Rig::new(&[]);
    rig.settings("format = 'sed -i s/messy/tidy/'");
    let results = rig.results(
        [
            write("a b.txt", "messy 1"),
            write("a b.txt", "messy 2"),
            edit("a b.txt", "tidy 2", "messy 3"),
        ],
        &["--in-place"],
    );
    has(&results[0], "reformatted");
    assert_eq!(rig.get("a b.txt"), "tidy 3");
}

#[test]
fn a_hook_that_a_crash_cut_short_is_not_repeated() {
    let rig = Rig::new(&[]);
    rig.settings(&hook("pre_tool", "echo x >> ~/log; sleep 600"));
    rig.model.script([shell("touch ran"), done()]);
    rig.signal_when(
        &["run", "x", "--in-place", "--no-verify"],
        Signal::KILL,
        || Path::new(&rig.home.join("log")).exists(),
    );
    rig.json(&["resume", "--last"]).exits(0);
    has(&rig.model.last().results()[0], "interrupted after a hook");
    assert!(rig.get("../log") == "x\n" && !rig.repo.join("ran").exists());
}
