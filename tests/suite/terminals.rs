//! Jobs on a terminal, what becomes of them when the agent is killed, and the logs of commands.

use crate::support::*;

const PROGRAM: &[(&str, &str)] = &[(
    "sums.py",
    "total = 6 * 7\nbreakpoint()\nprint('total is', total)\n",
)];
const RUN: &[&str] = &["run", "Look into it.", "--no-verify", "--yes"];

fn terminal(command: &str) -> Turn {
    call("shell", json!({"command": command, "terminal": true}))
}

fn input(text: &str) -> Turn {
    call("job", json!({"input": text}))
}

fn wait() -> Turn {
    call("job", json!({"action": "wait", "timeout": 20}))
}

/// The rig's folder is an argument, so that `processes` finds it.
fn debugger(rig: &Rig) -> Turn {
    terminal(&format!("python3 sums.py {}", rig.scratch("debugged")))
}

/// Kills the agent while it waits for the model's reply of this turn.
fn kill_at_turn(rig: &Rig, flags: &[&str], script: &[Turn], turn: usize) {
    let turns = script.to_vec();
    rig.model.serve(move |request| {
        let response = request.follow(&turns);
        if request.turn() < turn {
            return response;
        }
        Response {
            stalls: true,
            ..response.cut()
        }
    });
    rig.signal_when(&[RUN, flags].concat(), Signal::KILL, || {
        let requests = rig.model.requests();
        requests.iter().any(|request| request.turn() == turn)
    });
    rig.model.script(script.to_vec());
}

/// On a busy machine, an answer may come with a later result.
fn all_results(rig: &Rig) -> String {
    rig.model.last().results().join("\n")
}

fn nothing_lingers(rig: &Rig) {
    eventually("the run's processes ended", || {
        processes(&rig.root.to_string_lossy()).is_empty()
    });
}

#[test]
fn a_pdb_prompt_is_answered() {
    Rig::for_each_user(
        || Rig::new(PROGRAM),
        |rig| {
            let script = [debugger(rig), input("p total + 1"), input("c"), wait()];
            rig.results(script, &[]);
            for part in ["(Pdb)", "[running as job", "43\n", "total is 42"] {
                has(all_results(rig), part);
            }
            nothing_lingers(rig);
        },
    );
}

#[test]
fn the_terminal_is_the_jobs_own_and_has_a_size() {
    let script = "echo a > /dev/stderr; echo b > /dev/tty; stty size; test -c \"$(tty)\"";
    let rig = Rig::new(&[("look.sh", script)]);
    let results = rig.results([terminal("sh look.sh")], &[]);
    assert_eq!(results, ["a\nb\n50 200"]);
}

#[test]
fn a_pdb_prompt_is_answered_after_a_kill_and_a_resume() {
    for sandbox in ["os", "off"] {
        let rig = Rig::new(PROGRAM);
        let script = [
            debugger(&rig),
            input("!total += 100"),
            call("job", json!({})),
            input("c"),
            wait(),
            done(),
        ];
        kill_at_turn(&rig, &["--sandbox", sandbox], &script, 2);
        rig.json(&["resume", "--last"]).exits(0);
        has(&rig.model.last().results()[2], "python3 sums.py");
        has(all_results(&rig), "total is 142");
        nothing_lingers(&rig);
    }
}

#[test]
fn a_kill_lets_the_command_in_flight_finish_and_ends_the_other_jobs() {
    let rig = Rig::new(PROGRAM);
    let server = rig.scratch("server");
    let slow = rig.scratch("slow");
    rig.model.script([
        debugger(&rig),
        shell(&format!("(exec -a {server} sleep 600) & echo ok")),
        shell(&format!("(exec -a {slow} sleep 2); echo whole")),
        input("c"),
        wait(),
        done(),
    ]);
    rig.signal_when(RUN, Signal::KILL, || !processes(&slow).is_empty());
    eventually("the server ended", || processes(&server).is_empty());
    rig.json(&["resume", "--last"]).exits(0);
    assert_eq!(rig.model.last().results()[2], "whole");
    has(all_results(&rig), "total is 42");
    nothing_lingers(&rig);
}

#[test]
fn the_model_hears_of_a_terminal_that_died_with_its_keeper() {
    let rig = Rig::new(PROGRAM);
    kill_at_turn(&rig, &[], &[debugger(&rig), input("c"), done()], 1);
    for pid in processes(&format!("__keeper {{\"run\":\"{}", rig.latest())) {
        kill(pid, Signal::KILL);
    }
    rig.json(&["resume", "--last"]).exits(0);
    for part in ["has ended", "No job is running."] {
        has(&rig.model.last().results()[1], part);
    }
    nothing_lingers(&rig);
}

#[test]
fn whatever_ends_a_killed_run_ends_its_terminal() {
    for ending in ["cancel", "discard", "rollback", "resume"] {
        let rig = Rig::new(PROGRAM);
        let script = [write("new.txt", "x"), debugger(&rig), done()];
        kill_at_turn(&rig, &[], &script, 2);
        assert!(!processes(&rig.scratch("debugged")).is_empty());
        rig.json(&[ending, &rig.latest()]);
        nothing_lingers(&rig);
    }
}

#[test]
fn ctrl_c_interrupts_the_program() {
    let rig = Rig::new(&[(
        "nap.py",
        "import time\nprint('asleep', end='', flush=True)\ntime.sleep(600)\n",
    )]);
    let pause = call("job", json!({"action": "wait", "timeout": 1}));
    rig.results(
        [terminal("python3 nap.py"), pause, input("\u{3}"), wait()],
        &[],
    );
    has(all_results(&rig), "KeyboardInterrupt");
}

#[test]
fn input_and_terminals_are_refused_with_a_reason() {
    let plain = call("shell", json!({"command": "sleep 600", "background": true}));
    let open = call(
        "shell",
        json!({"command": "cat", "terminal": true, "network": true}),
    );
    let cases: [(Vec<Turn>, &[&str], &str); 5] = [
        (vec![plain, input("y")], &[], "it has no terminal"),
        (vec![input("y")], &[], "give a job's id"),
        (vec![open], &["--yes"], "never done for a terminal"),
        (
            vec![input("y")],
            &["--sandbox", "off", "--on-ask", "deny"],
            "no sandbox contains it",
        ),
        (
            vec![input("y")],
            &["--permission-mode", "read-only"],
            "Denied",
        ),
    ];
    for (script, flags, reason) in cases {
        let results = Rig::new(&[]).results(script, flags);
        has(results.last().unwrap(), reason);
    }
}

#[test]
fn a_long_log_is_redacted_and_so_are_the_notes() {
    let token = format!("ghp_{}", "Ab3d".repeat(9));
    let kind = "PRIVATE KEY-----";
    let body = "Zx9y".repeat(16);
    let text = format!("{KEY} {token}\n-----BEGIN {kind}\n{body}\n-----END {kind}\n");
    let rig = Rig::new(&[("text.txt", &text.repeat(2000))]);
    rig.results([shell("cat text.txt; printf end")], &[]);
    let log = rig.sh("cat ../state/runs/*/output/*.log");
    assert_eq!(log.matches("[REDACTED:").count(), 6000);
    assert!(log.ends_with("end"));
    let notes = rig.sh("cat ../state/runs/*/keeper/note");
    for secret in [KEY, token.as_str(), body.as_str()] {
        assert!(!log.contains(secret) && !notes.contains(secret), "{secret}");
    }
}
