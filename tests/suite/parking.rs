//! When a run that is left alone parks, and what reaches it while it waits.

use crate::support::*;

const ASKS: &str = "permissions.ask = ['shell(touch *)']";

fn parked(rig: &Rig, flags: &[&str]) -> String {
    let flags = [&["--no-verify"], flags].concat();
    rig.run([shell("touch a"), done()], &flags)
        .ends("waiting_approval", 5)
        .id()
}

#[test]
fn a_model_that_finds_another_way_does_not_park() {
    let rig = Rig::new(&[]);
    rig.settings(ASKS);
    let script = [
        shell("touch a").and(write("b", "x")),
        write("c", "x"),
        done(),
    ];
    let run = rig.run(script, &["--no-verify"]).exits(0);
    assert_eq!(run.result()["files_changed"], json!(["c"]));
    let results = rig.model.last().results();
    has(&results[0], "Find another way");
    has(&results[1], "Not run");
}

#[test]
fn a_model_that_insists_or_gives_up_waits_for_a_person() {
    let both = || shell("touch a").and(write("b", "x"));
    for (script, results) in [(vec![both(), done()], 2), (vec![both(), both(), done()], 4)] {
        let rig = Rig::new(&[]);
        rig.settings(ASKS);
        let id = rig
            .run(script, &["--no-verify"])
            .ends("waiting_approval", 5)
            .id();
        rig.json(&["resume", &id]).ends("waiting_approval", 5);
        assert_eq!(rig.model.requests().len(), 2);

        rig.json(&["approve", &id]).exits(0);
        let run = rig.json(&["resume", &id]).exits(0);
        assert_eq!(run.result()["files_changed"], json!(["a", "b"]));
        assert_eq!(rig.model.last().results().len(), results);
    }
}

#[test]
fn changed_rules_reach_a_parked_run() {
    for (settings, is_approved, changed) in [
        ("", false, json!(["a"])),
        ("permissions.ask = ['shell']", true, json!(["a"])),
        ("permissions.deny = ['shell(touch *)']", true, json!([])),
    ] {
        let rig = Rig::new(&[]);
        rig.settings(ASKS);
        let id = parked(&rig, &[]);
        if is_approved {
            rig.json(&["approve", &id]).exits(0);
        }
        rig.settings(settings);
        let run = rig.json(&["resume", &id]).exits(0);
        assert_eq!(run.result()["files_changed"], changed, "{settings}");
    }
}

#[test]
fn trust_reaches_a_parked_run() {
    let rig = Rig::new(&[(
        ".codeagent/config.toml",
        "permissions.allow = ['shell(git push *)']",
    )]);
    let id = rig
        .run([shell("git push nowhere"), done()], &["--no-verify"])
        .ends("waiting_approval", 5)
        .id();
    rig.json(&["resume", &id]).ends("waiting_approval", 5);
    rig.text(&["trust"]).exits(0);
    rig.json(&["resume", &id]).exits(0);
}

#[test]
fn in_place_an_edit_of_the_repositorys_settings_lifts_no_rule_without_trust() {
    let rig = Rig::new(&[(".codeagent/config.toml", ASKS)]);
    let id = parked(&rig, &["--in-place"]);
    rig.put(".codeagent/config.toml", "");
    rig.json(&["resume", &id]).ends("waiting_approval", 5);
    rig.text(&["trust"]).exits(0);
    rig.json(&["resume", &id]).exits(0);
}

#[test]
fn a_path_that_the_user_names_can_be_read_for_the_rest_of_the_run() {
    let rig = Rig::new(&[]);
    rig.put("../first/a.txt", "in the task");
    rig.put("../second/a.txt", "in a message");
    let look = shell("cat ~/first/a.txt ~/second/a.txt");
    rig.model.script([done(), look, done()]);
    let id = rig
        .json(&["run", "Look at ~/first.", "--no-verify"])
        .exits(0)
        .id();
    rig.json(&["resume", &id, "And at `~/second/a.txt`."])
        .exits(0);
    has(&rig.model.last().results()[0], "in the taskin a message");
}
