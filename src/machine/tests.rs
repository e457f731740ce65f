use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::*;

/// A run that is about to make its first request, followed by `events`.
fn fold(events: &[Value]) -> Result<State, Illegal> {
    let place = json!({"origin": "/project", "workdir": "/worktree", "subdir": ""});
    let run = json!({"id": "run", "task": "Fix it.", "place": place, "settings": {}});
    let opening = [
        json!({"type": "run_created", "run": run}),
        json!({"type": "started"}),
        json!({"type": "prepared", "prompt": {"system": "", "tools": []}, "checks": []}),
        checkpoint("start"),
    ];
    let entry = |(event, seq): (&Value, u64)| Entry {
        event: serde_json::from_value(event.clone()).unwrap(),
        seq,
        at: 0,
    };
    State::fold(
        &opening
            .iter()
            .chain(events)
            .zip(1..)
            .map(entry)
            .collect::<Vec<_>>(),
    )
}

fn checkpoint(tree: &str) -> Value {
    json!({"type": "checkpointed", "tree": tree})
}

fn reply(calls: Value) -> Value {
    json!({"type": "model_replied", "calls": calls, "usage": Usage::default()})
}

fn gate(tree: &str, status: &str) -> Value {
    json!({"type": "gate_closed", "tree": tree, "changed": true, "checks": [{"status": status}]})
}

#[test]
fn a_journal_cannot_claim_a_finish_that_it_does_not_bear_out() {
    let finished = |before: &[Value], tree: &str| {
        let ended = json!({"type": "ended", "status": "finished", "tree": tree});
        fold(&[&[reply(json!([]))], before, &[ended]].concat()).is_ok()
    };
    assert!(finished(&[checkpoint("a"), gate("a", "pass")], "a"));
    assert!(!finished(&[checkpoint("a")], "a"));
    assert!(!finished(&[gate("start", "pass")], "start"));
    assert!(!finished(&[checkpoint("a"), gate("b", "pass")], "b"));
    for status in ["fail", "skipped", "unavailable"] {
        assert!(!finished(&[checkpoint("a"), gate("a", status)], "a"));
    }
    for tree in ["a", "b"] {
        assert!(!finished(
            &[checkpoint("a"), gate("a", "pass"), checkpoint("b")],
            tree
        ));
    }
}

#[test]
fn a_tool_starts_once_and_only_after_it_was_allowed() {
    let decided = |verdict| json!({"type": "tool_decided", "call": "c", "decision": verdict, "rule": "", "reason": ""});
    let approved = json!({"type": "ask_answered", "call": "c", "answer": "approve", "rules": []});
    let started = json!({"type": "tool_started", "call": "c", "effect": "external"});
    for (before, legal) in [
        (vec![], false),
        (vec![decided("allow")], true),
        (vec![decided("allow"), started.clone()], false),
        (vec![decided("ask")], false),
        (vec![decided("ask"), approved.clone()], true),
        (vec![decided("deny")], false),
        (vec![decided("deny"), approved], false),
    ] {
        let called = reply(json!([{"id": "c", "name": "shell", "arguments": "{}"}]));
        let events = [vec![called], before.clone(), vec![started.clone()]].concat();
        assert_eq!(fold(&events).is_ok(), legal, "{before:?}");
    }
}

#[test]
fn finished_follows_only_the_gate_and_cancelled_is_final() {
    let others = |phase| Phase::iter().filter(move |other| *other != phase);
    let before: Vec<_> = others(Phase::Finished)
        .filter(|from| phases::is_legal(*from, Phase::Finished))
        .collect();
    assert_eq!(before, [Phase::Verifying, Phase::Unverified]);
    assert!(others(Phase::Cancelled).all(|to| !phases::is_legal(Phase::Cancelled, to)));
}

#[test]
fn a_message_after_an_interrupt_ends_the_sub_agent_instead_of_restarting_it() {
    let intent = json!({"effect": "child", "run": "child"});
    let mut state = fold(&[
        reply(json!([{"id": "c", "name": "agent", "arguments": "{}"}])),
        json!({"type": "tool_decided", "call": "c", "decision": "allow", "rule": "", "reason": ""}),
        json!({"type": "tool_started", "call": "c", "effect": "child", "run": "child"}),
        json!({"type": "ended", "status": "interrupted"}),
    ])
    .unwrap();
    state.run.kind = RunKind::Conversation;
    let intent = serde_json::from_value(intent).unwrap();
    let spent = Spent {
        steps: 3,
        ..Spent::default()
    };
    let recovery = |state: &State| state.recover("c", &intent, Evidence::Child(spent));
    assert_eq!(recovery(&state), Event::ToolReset { call: "c".into() });
    let add = |state: &mut State, event| {
        state
            .apply(&Entry {
                event,
                seq: state.seq + 1,
                at: 0,
            })
            .unwrap();
    };
    add(
        &mut state,
        Event::MessageSent {
            text: "Stop.".into(),
            images: Vec::new(),
        },
    );
    let ended = recovery(&state);
    add(&mut state, ended);
    add(&mut state, Event::Started);
    assert_eq!(
        (state.next(), state.spent.steps),
        (Some(Effect::CallModel), 4)
    );
    assert!(matches!(
        **state.timeline.messages.last().unwrap(),
        Message::User { .. }
    ));
}
