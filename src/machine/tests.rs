//! Events go in through `State::apply`, and `State::next` has to name the right effect.

mod parking;

use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::{Effect, Illegal, State, phases};
use crate::domain::*;

/// A run in a worktree, built up from events in their stored form.
struct RunBuilder {
    state: State,
}

impl RunBuilder {
    /// A run that is about to make its first request.
    fn new() -> Self {
        Self::with(json!({}), json!([]))
    }

    fn with(settings: Value, checks: Value) -> Self {
        let place = json!({"origin": "/project", "workdir": "/worktree", "subdir": ""});
        let spec = json!({"id": "run", "task": "Fix it.", "place": place, "settings": settings});
        let mut run = Self {
            state: State::new(serde_json::from_value(spec).unwrap(), 0),
        };
        run.add(json!({"type": "started"}));
        run.add(prepared(checks));
        run.add(checkpoint("start"));
        run
    }

    fn try_add(&mut self, event: Value) -> Result<(), Illegal> {
        let entry = Entry {
            event: serde_json::from_value(event).unwrap(),
            seq: self.state.seq + 1,
            at: 0,
        };
        self.state.apply(&entry)
    }

    fn add(&mut self, event: Value) {
        self.try_add(event).unwrap();
    }

    /// Records what the machine decides by itself, and finds no change at any look. Returns the
    /// first effect that needs more than that, or `None` at rest.
    fn advance(&mut self) -> Option<Effect> {
        for _ in 0..20 {
            match self.state.next()? {
                Effect::Record(event) => self.add(json!(event)),
                Effect::Checkpoint(_) => {
                    let tree = self.state.timeline.tree().cloned();
                    self.add(json!({"type": "checkpointed", "tree": tree}));
                }
                effect => return Some(effect),
            }
        }
        panic!("the machine goes round in circles");
    }

    /// The id and the output of each result that the model has been given.
    fn results(&self) -> Vec<(&str, &str)> {
        let mut results = Vec::new();
        for message in self.state.messages() {
            if let Message::Tool { call, output, .. } = message {
                results.push((call.as_str(), output.as_str()));
            }
        }
        results
    }
}

/// A new run, followed by `events`.
fn fold(events: &[Value]) -> Result<State, Illegal> {
    let mut run = RunBuilder::new();
    for event in events {
        run.try_add(event.clone())?;
    }
    Ok(run.state)
}

fn prepared(checks: Value) -> Value {
    json!({"type": "prepared", "prompt": {"system": "", "tools": []}, "checks": checks})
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

/// A reply with a call for each id. With none, the model claims to be done.
fn reply_with(ids: &[&str]) -> Value {
    let mut calls = Vec::new();
    for id in ids {
        calls.push(json!({"id": id, "name": "tool", "arguments": "{}"}));
    }
    reply(json!(calls))
}

fn judged(call: &str, verdict: &str, reach: &str) -> Value {
    json!({
        "type": "tool_decided", "call": call, "decision": verdict, "reach": reach,
        "rule": "rule", "reason": "reason",
    })
}

fn tool_started(call: &str, effect: &str) -> Value {
    json!({"type": "tool_started", "call": call, "effect": effect})
}

fn tool_finished(call: &str) -> Value {
    json!({"type": "tool_finished", "call": call, "output": "ok"})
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
    let decided = |verdict| judged("c", verdict, "anything");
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
            paths: Vec::new(),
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

#[test]
fn results_reach_the_model_in_the_order_of_the_calls() {
    let mut run = RunBuilder::new();
    run.add(reply_with(&["a", "b"]));
    for call in ["a", "b"] {
        run.add(judged(call, "allow", "reads"));
        run.add(tool_started(call, "read"));
    }
    run.add(tool_finished("b"));
    assert!(run.results().is_empty());
    assert_eq!(run.state.phase(), Phase::Acting);
    run.add(tool_finished("a"));
    assert_eq!(run.results(), [("a", "ok"), ("b", "ok")]);
    assert_eq!(run.state.next(), Some(Effect::CallModel));
}

#[test]
fn a_call_gets_only_one_result() {
    // The second call's result is still waiting for the first's.
    for call in ["a", "b"] {
        let mut run = RunBuilder::new();
        run.add(reply_with(&["a", "b"]));
        run.add(judged(call, "allow", "reads"));
        run.add(tool_started(call, "read"));
        run.add(tool_finished(call));
        assert!(run.try_add(tool_finished(call)).is_err(), "{call}");
    }
}

#[test]
fn only_reads_run_side_by_side() {
    for (first, second, together) in [
        ("reads", "reads", 2),
        ("reads", "nothing", 1),
        ("reads", "anything", 1),
        ("anything", "reads", 1),
        ("anything", "anything", 1),
    ] {
        let mut run = RunBuilder::new();
        run.add(reply_with(&["a", "b"]));
        run.add(judged("a", "allow", first));
        run.add(judged("b", "allow", second));
        let Some(Effect::Intend(permits)) = run.state.next() else {
            panic!("nothing starts for {first} and {second}");
        };
        assert_eq!(permits.len(), together, "{first} and {second}");
        assert_eq!(permits[0].call().id, "a");
    }
}

#[test]
fn a_change_cannot_start_before_its_turn() {
    for (reach, is_legal) in [("reads", true), ("nothing", false), ("anything", false)] {
        let mut run = RunBuilder::new();
        run.add(reply_with(&["a", "b"]));
        run.add(judged("b", "allow", reach));
        let outcome = run.try_add(tool_started("b", "external"));
        assert_eq!(outcome.is_ok(), is_legal, "{reach}");
    }
}

#[test]
fn a_message_waits_until_every_call_has_its_result() {
    let mut run = RunBuilder::new();
    run.add(reply_with(&["a"]));
    run.add(json!({"type": "message_sent", "text": "Also this."}));
    assert!(matches!(
        run.state.messages().last(),
        Some(Message::Assistant(_))
    ));
    run.add(judged("a", "deny", "anything"));
    assert_eq!(run.results().len(), 1);
    assert!(matches!(
        run.state.messages().last(),
        Some(Message::User { .. })
    ));
}

#[test]
fn a_denied_call_is_answered_and_five_in_a_row_stop_the_run() {
    let mut run = RunBuilder::new();
    for _ in 0..5 {
        assert_eq!(run.advance(), Some(Effect::CallModel));
        run.add(reply_with(&["a"]));
        run.add(judged("a", "deny", "anything"));
    }
    assert_eq!(run.results()[0], ("a", "Denied, not run (rule: reason)."));
    assert_eq!(run.advance(), None);
    let reason = Guard::Denials;
    assert_eq!(run.state.ending(), Some(&Ending::Stopped { reason }));
}

#[test]
fn a_call_that_asks_runs_only_if_a_person_approves() {
    for (answer, phase) in [("approve", Phase::Acting), ("deny", Phase::Thinking)] {
        let mut run = RunBuilder::new();
        run.add(reply_with(&["a"]));
        run.add(judged("a", "ask", "anything"));
        assert!(matches!(run.state.next(), Some(Effect::Ask(..))));
        run.add(json!({"type": "ended", "status": "waiting_approval"}));
        assert_eq!(run.state.next(), None);
        assert!(run.state.question().is_some());

        run.add(json!({"type": "ask_answered", "call": "a", "answer": answer, "rules": []}));
        run.add(json!({"type": "started"}));
        assert_eq!(run.state.phase(), phase);
        let starts = matches!(run.state.next(), Some(Effect::Intend(_)));
        assert_eq!(starts, answer == "approve");
    }
}

#[test]
fn a_pre_tool_hook_can_block_a_call() {
    for passed in [true, false] {
        let hooks = json!([{"event": "pre_tool", "command": "guard"}]);
        let mut run = RunBuilder::with(json!({"extensions": {"hooks": hooks}}), json!([]));
        run.add(reply_with(&["a"]));
        run.add(judged("a", "allow", "anything"));
        assert!(matches!(run.advance(), Some(Effect::RunHook(_))));
        run.add(
            json!({"type": "hook_finished", "event": "pre_tool", "passed": passed, "said": "No."}),
        );
        if passed {
            assert!(matches!(run.advance(), Some(Effect::Intend(_))));
        } else {
            assert_eq!(run.advance(), Some(Effect::CallModel));
            assert_eq!(run.results(), [("a", "Blocked, not run. No.")]);
        }
    }
}

#[test]
fn a_spent_budget_forbids_the_next_request() {
    let usage = Usage {
        input: 100,
        ..Usage::default()
    };
    for (budget, guard) in [
        (json!({"steps": 1}), Some(Guard::Steps)),
        (json!({"tokens": 100}), Some(Guard::Tokens)),
        (json!({"cost": 0.5}), Some(Guard::Cost)),
        (json!({"time": "0s"}), Some(Guard::Time)),
        (json!({"steps": 2, "tokens": 101, "cost": 0.6}), None),
    ] {
        let mut run = RunBuilder::with(json!({"budget": budget}), json!([]));
        let mut paid = reply_with(&["a"]);
        paid["usage"] = json!(usage);
        paid["cost_usd"] = json!(0.5);
        run.add(paid);
        run.add(judged("a", "deny", "anything"));
        run.advance();
        let ending = guard.map(|reason| Ending::Stopped { reason });
        assert_eq!(run.state.ending, ending, "{budget}");
    }
}

#[test]
fn a_spent_budget_of_calls_stops_the_run_between_two_calls() {
    let mut run = RunBuilder::with(json!({"budget": {"tool_calls": 1}}), json!([]));
    run.add(reply_with(&["a", "b"]));
    run.add(judged("a", "allow", "reads"));
    run.add(tool_started("a", "read"));
    run.add(tool_finished("a"));
    assert_eq!(run.advance(), None);
    let reason = Guard::ToolCalls;
    assert_eq!(run.state.ending(), Some(&Ending::Stopped { reason }));
    assert!(run.state.open_call("b").is_some());
}

#[test]
fn a_failed_request_is_repeated_only_if_that_can_help() {
    for (class, phase) in [
        ("network", Phase::Thinking),
        ("rate_limit", Phase::Thinking),
        ("empty_reply", Phase::Thinking),
        ("daily_quota", Phase::WaitingQuota),
        ("auth", Phase::Failed),
        ("no_credit", Phase::Failed),
    ] {
        let mut run = RunBuilder::new();
        run.add(json!({"type": "model_failed", "class": class, "message": ""}));
        run.advance();
        assert_eq!(run.state.phase(), phase, "{class}");
    }
}

#[test]
fn after_a_crash_a_call_is_repeated_only_if_that_is_safe() {
    #[derive(Debug, PartialEq)]
    enum Recovered {
        Repeated,
        Done,
        Failed,
    }
    use Recovered::{Done, Failed, Repeated};

    let files = |content: &str| Evidence::Files(vec![Some(Digest::of(content))]);
    let lost = Evidence::Lost {
        files_changed: None,
    };
    let shell = Intent::Shell {
        job: 1,
        boot: String::new(),
    };
    let child: Intent = serde_json::from_value(json!({"effect": "child", "run": "child"})).unwrap();
    let write = Intent::Write {
        files: vec![FileChange {
            path: "file".into(),
            before: Some(Digest::of("old")),
            after: Some(Digest::of("new")),
        }],
        report: String::new(),
    };
    for (intent, evidence, expected) in [
        (&Intent::Read, Evidence::None, Repeated),
        (&Intent::Checks, Evidence::None, Repeated),
        (&child, Evidence::None, Repeated),
        (&Intent::External, Evidence::None, Failed),
        (&shell, Evidence::NeverStarted, Repeated),
        (&shell, Evidence::Finished(ToolResult::ok("ok")), Done),
        (&shell, lost, Failed),
        (&write, files("old"), Repeated),
        (&write, files("new"), Done),
        (&write, files("other"), Failed),
    ] {
        let mut run = RunBuilder::new();
        run.add(reply_with(&["a"]));
        run.add(judged("a", "allow", "anything"));
        let started = Event::ToolStarted {
            call: "a".into(),
            intent: intent.clone(),
        };
        run.add(json!(started));
        run.add(json!({"type": "recovered"}));
        assert!(matches!(run.state.next(), Some(Effect::Recover(..))));

        let event = run.state.recover("a", intent, evidence);
        run.add(json!(event));
        let recovered = match event {
            Event::ToolReset { .. } => Repeated,
            Event::ToolFinished { result, .. } if result.failed => Failed,
            Event::ToolFinished { .. } => Done,
            other => panic!("{other:?} settles no call"),
        };
        assert_eq!(recovered, expected, "{intent:?}");
    }
}

#[test]
fn the_gate_tries_the_change_then_the_baseline_and_then_finishes() {
    let checks = json!([{
        "name": "test", "kind": "test", "command": "test-all", "dir": "",
        "detected": true, "trusted": true,
    }]);
    let mut run = RunBuilder::with(json!({}), checks);
    run.add(json!({"type": "baselines_started", "checks": []}));
    run.add(reply_with(&[]));
    run.add(checkpoint("a"));
    assert_eq!(run.state.next(), Some(Effect::Survey { checked: None }));
    run.add(json!({"type": "gate_opened", "base": "start", "tree": "a", "files": ["a.rs"]}));
    for trial in [Trial::Current, Trial::Baseline] {
        let Some(Effect::PlanTrial(order)) = run.state.next() else {
            panic!("{trial:?} is not planned");
        };
        assert_eq!(order.trial, trial);
        let pass = CheckRun {
            status: CheckStatus::Pass,
            ..CheckRun::default()
        };
        run.add(json!(order.settled(pass)));
    }
    assert!(matches!(run.state.next(), Some(Effect::ReadTests(_))));
    run.add(json!({
        "type": "tests_read", "old_tests": "a", "new_tests": null, "definitions": [],
        "only_follows": false, "changed_expectations": [], "no_longer_run": {},
    }));
    assert_eq!(run.advance(), None);
    assert_eq!(run.state.phase(), Phase::Finished);
}

#[test]
fn a_passing_gate_finishes_the_run_and_a_failing_one_sends_the_model_back() {
    for (status, phase) in [
        ("pass", Phase::Finished),
        ("fail", Phase::Thinking),
        ("unavailable", Phase::Unverified),
    ] {
        let mut run = RunBuilder::new();
        run.add(reply_with(&[]));
        run.add(checkpoint("a"));
        run.add(gate("a", status));
        run.advance();
        assert_eq!(run.state.phase(), phase, "{status}");
    }
}

#[test]
fn the_model_is_sent_back_three_times_and_never_twice_for_one_tree() {
    for trees in [vec!["a", "a"], vec!["a", "b", "c", "d"]] {
        let mut run = RunBuilder::new();
        for tree in trees {
            assert_eq!(run.advance(), Some(Effect::CallModel), "{tree}");
            run.add(reply_with(&[]));
            run.add(checkpoint(tree));
            run.add(gate(tree, "fail"));
        }
        assert_eq!(run.advance(), None);
        let reason = Doubt::ChecksFailed;
        assert_eq!(run.state.ending(), Some(&Ending::Unverified { reason }));
    }
}

#[test]
fn an_event_out_of_place_is_refused() {
    let cancelled = json!({"type": "ended", "status": "cancelled"});
    let sent_back = json!({"type": "sent_back", "reason": "checks_failed"});
    for (before, event) in [
        (vec![], prepared(json!([]))),
        (vec![], tool_finished("a")),
        (vec![], json!({"type": "move_finished"})),
        (vec![reply_with(&[])], sent_back),
        (vec![reply_with(&["a"])], reply_with(&[])),
        (
            vec![reply_with(&["a"])],
            json!({"type": "verify_requested"}),
        ),
        (vec![cancelled], json!({"type": "started"})),
    ] {
        let mut run = RunBuilder::new();
        for earlier in before {
            run.add(earlier);
        }
        assert!(run.try_add(event.clone()).is_err(), "{event}");
    }
}
