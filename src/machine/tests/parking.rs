//! Detours, rights that change under a run, and hosts.

use serde_json::{Value, json};

use super::{RunBuilder, checkpoint, judged, reply, reply_with, tool_started};
use crate::domain::*;
use crate::machine::Effect;

/// The model makes one call, which asks.
fn ask(run: &mut RunBuilder, arguments: &str) {
    run.add(reply(
        json!([{"id": "a", "name": "shell", "arguments": arguments}]),
    ));
    run.add(judged("a", "ask", "anything"));
}

/// No one answers. Returns whether the model is told.
fn leave_alone(run: &mut RunBuilder) -> bool {
    let Some(event) = run.state.detour() else {
        return false;
    };
    run.add(json!(event));
    true
}

fn answer(answer: &str, rules: &[&str]) -> Value {
    json!({"type": "ask_answered", "call": "a", "answer": answer, "rules": rules})
}

/// The settings files say `rights` now. Returns whether that changes anything.
fn follow(run: &mut RunBuilder, rights: Value) -> bool {
    let rights = serde_json::from_value(rights).unwrap();
    let Some(event) = run.state.follow_rights(rights) else {
        return false;
    };
    run.add(json!(event));
    true
}

fn stamp(text: &str) -> Digest {
    Digest::of(text)
}

#[test]
fn the_model_is_told_once_and_a_repeat_parks() {
    let mut run = RunBuilder::new();
    ask(&mut run, r#"{"command": "git push", "timeout": 5}"#);
    assert!(leave_alone(&mut run));
    assert!(
        run.results()[0]
            .1
            .starts_with("Not run: it needs approval (reason)")
    );
    assert_eq!(run.advance(), Some(Effect::CallModel));
    assert_eq!(run.state.streaks, Default::default());

    run.add(reply_with(&["b"]));
    run.add(judged("b", "deny", "anything"));
    ask(&mut run, r#"{"timeout":5,"command":"git push"}"#);
    assert!(!leave_alone(&mut run));
}

#[test]
fn a_dead_end_leaves_the_run_as_if_the_model_had_not_been_told() {
    let mut run = RunBuilder::new();
    run.add(reply_with(&["a", "b"]));
    run.add(judged("a", "ask", "anything"));
    let before = run.state.clone();
    assert!(leave_alone(&mut run));
    assert_eq!(
        run.results()[1],
        ("b", "Not run: an earlier call needs approval.")
    );
    run.add(json!({"type": "model_failed", "class": "truncated", "message": ""}));
    run.add(json!({"type": "message_sent", "text": "Also this."}));
    run.add(json!({"type": "recovered"}));
    run.add(reply_with(&[]));

    assert!(matches!(run.advance(), Some(Effect::Ask(..))));
    assert!(!leave_alone(&mut run));
    assert_eq!(run.state.timeline, before.timeline);
    assert_eq!(run.state.calls, before.calls);
    assert_eq!(run.state.spent.steps, 2);
    assert_ne!(run.state.epoch, before.epoch);
    assert!(matches!(run.state.queued[..], [Message::User { .. }]));
}

#[test]
fn after_another_way_the_model_may_finish() {
    let mut run = RunBuilder::new();
    ask(&mut run, "{}");
    assert!(leave_alone(&mut run));
    run.add(reply_with(&["b"]));
    run.add(judged("b", "deny", "anything"));
    run.add(reply_with(&[]));
    assert_eq!(run.state.phase(), Phase::Verifying);
    assert!(run.try_add(json!({"type": "detour_dropped"})).is_err());
}

#[test]
fn detours_are_few_until_a_person_answers() {
    let mut run = RunBuilder::new();
    for (arguments, is_told) in [("1", true), ("2", true), ("3", true), ("4", false)] {
        ask(&mut run, arguments);
        assert_eq!(leave_alone(&mut run), is_told, "{arguments}");
    }
    run.add(answer("deny", &[]));
    for (arguments, is_told) in [("5", true), ("4", false)] {
        ask(&mut run, arguments);
        assert_eq!(leave_alone(&mut run), is_told, "{arguments}");
    }
}

#[test]
fn some_runs_park_at_once() {
    for (settings, kind) in [
        (json!({"permissions": {"mode": "ask"}}), RunKind::Task),
        (json!({"budget": {"steps": 1}}), RunKind::Task),
        (json!({}), RunKind::Conversation),
    ] {
        let mut run = RunBuilder::with(settings.clone(), json!([]));
        run.state.run.kind = kind;
        ask(&mut run, "{}");
        assert!(!leave_alone(&mut run), "{settings}");
    }

    let mut run = RunBuilder::new();
    ask(&mut run, "{}");
    run.add(json!({"type": "ended", "status": "waiting_approval"}));
    run.add(json!({"type": "started"}));
    assert!(!leave_alone(&mut run));
}

#[test]
fn new_rights_replace_those_of_the_files_and_keep_the_runs_own() {
    let permissions = json!({"allow": ["old"], "deny": ["old"], "yes": true});
    let settings = json!({"permissions": permissions, "rights_stamp": stamp("a")});
    let mut run = RunBuilder::with(settings, json!([]));
    run.add(json!({"type": "message_sent", "text": "See /named.", "paths": ["/named"]}));
    ask(&mut run, "{}");
    run.add(answer("approve", &["own"]));
    let same = json!({"allow": ["old"], "deny": ["old"], "stamp": stamp("a")});
    assert!(!follow(&mut run, same));

    let rights = json!({"allow": ["new"], "readable": ["/new"], "stamp": stamp("b")});
    assert!(follow(&mut run, rights));
    let settings = &run.state.run.settings;
    assert_eq!(settings.permissions.allow, ["new", "own"]);
    assert!(settings.permissions.deny.is_empty() && settings.permissions.yes);
    assert_eq!(json!(settings.sandbox.readable), json!(["/new", "/named"]));

    assert!(!follow(&mut RunBuilder::new(), json!({"allow": ["new"]})));
}

#[test]
fn an_approval_outlasts_new_rights_unless_they_deny_the_call() {
    for (is_approved, verdict, starts) in [
        (true, "ask", true),
        (true, "deny", false),
        (false, "ask", false),
        (false, "allow", true),
    ] {
        let mut run = RunBuilder::with(json!({"rights_stamp": stamp("a")}), json!([]));
        ask(&mut run, "{}");
        if is_approved {
            run.add(answer("approve", &[]));
        }
        assert!(follow(
            &mut run,
            json!({"hosts": ["a.test"], "stamp": stamp("a")})
        ));
        assert!(matches!(run.advance(), Some(Effect::Decide(_))));
        run.add(judged("a", verdict, "anything"));
        let has_started = matches!(run.advance(), Some(Effect::Intend(_)));
        assert_eq!(has_started, starts, "{is_approved} {verdict}");
    }
}

#[test]
fn in_place_a_changed_repository_lifts_nothing_until_it_is_trusted() {
    let settings = json!({
        "permissions": {"deny": ["rule"]}, "sandbox": {"hidden": ["/x"]},
        "rights_stamp": stamp("a"),
    });
    let mut run = RunBuilder::with(settings, json!([]));
    run.state.run.place.workdir = "/project".into();
    for is_news in [true, false] {
        let rights = json!({"deny": ["more"], "stamp": stamp("b")});
        assert_eq!(follow(&mut run, rights), is_news);
        assert_eq!(run.state.run.settings.permissions.deny, ["rule", "more"]);
        assert_eq!(run.state.run.settings.sandbox.hidden.len(), 1);
    }
    assert!(follow(
        &mut run,
        json!({"trusted": true, "stamp": stamp("c")})
    ));
    assert!(run.state.run.settings.permissions.deny.is_empty());
}

#[test]
fn a_host_opens_when_its_call_starts_and_a_download_counts_as_an_install() {
    let mut run = RunBuilder::new();
    run.add(reply_with(&["a"]));
    let mut decided = judged("a", "ask", "anything");
    decided["hosts"] = json!(["a.test"]);
    run.add(decided);
    run.add(answer("approve", &[]));
    assert!(run.state.run.settings.network.approved.is_empty());
    run.add(tool_started("a", "external"));
    assert_eq!(run.state.run.settings.network.approved, ["a.test"]);

    let install = json!({"command": null, "began": 1, "ended": 2});
    let memos = json!([{"installed": install}]);
    run.add(json!({"type": "tool_finished", "call": "a", "output": "", "memos": memos}));
    assert_eq!(json!(run.state.installs), json!([install]));
    assert!(run.state.summary().installs.is_empty());
}

#[test]
fn visits_are_listed_once_and_reach_the_parent() {
    let mut visits = Vec::new();
    for (host, outcome) in [
        ("b", "contacted"),
        ("a", "contacted"),
        ("b", "upload"),
        ("b", "private"),
    ] {
        visits.push(json!({"host": host, "outcome": outcome}));
    }
    let mut child = RunBuilder::new();
    child.add(checkpoint("start"));
    child.add(json!({"type": "hosts_visited", "visits": visits}));
    assert!(child.state.just_looked);

    let mut parent = RunBuilder::new();
    parent.add(reply_with(&["a"]));
    parent.add(judged("a", "allow", "anything"));
    parent.add(tool_started("a", "external"));
    let result = child.state.report_to_parent(100).unwrap();
    let finished = parent.state.result_event("a", result);
    parent.add(json!(finished));
    assert_eq!(parent.state.summary().hosts_contacted, ["a", "b"]);
    assert_eq!(parent.state.summary().hosts_refused, ["b"]);

    for number in 0..300 {
        let visit = json!({"host": number.to_string(), "outcome": "unlisted"});
        parent.add(json!({"type": "hosts_visited", "visits": [visit]}));
    }
    assert_eq!(parent.state.summary().hosts_refused.len(), 101);
}
