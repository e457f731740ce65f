//! The Docker sandbox, against the real engine. `scripts/test-image` builds the image.

use std::path::Path;

use crate::support::*;

fn rig() -> Option<Rig> {
    available(
        "Docker and the image from scripts/test-image",
        "docker image inspect codeagent-test",
    )
    .then(|| {
        let rig = Rig::new(CALCULATOR);
        rig.settings("[sandbox]\nkind = 'docker'\nimage = 'codeagent-test'\nmemory_mb = 100");
        rig
    })
}

fn containers(rig: &Rig) -> String {
    rig.sh(&format!(
        "docker ps -aq --filter label=codeagent.run={}",
        rig.latest()
    ))
}

#[test]
fn commands_and_checks_run_confined_in_one_container() {
    let Some(rig) = rig() else { return };
    let look = "test -e /.dockerenv && id -u; grep CapEff /proc/self/status; ls /sys/class/net; env; ls ~/.gitconfig";
    let slow = call(
        "shell",
        json!({"command": "echo early; sleep 600", "timeout": 1}),
    );
    let script = [
        shell("touch /tmp/kept made.txt"),
        shell(look),
        slow,
        shell("cat /proc/*/cmdline | grep -ac 'sleep.60[0]'; ls /tmp/kept"),
        shell("python3 -c 'x = b\"a\" * 900_000_000'"),
        fix(),
        done(),
    ];
    let run = rig.run(script, &[]).finishes();
    let results = rig.model.last().results();
    assert!(
        results[1].starts_with(&format!(
            "{}\nCapEff:\t0000000000000000\nlo\n",
            rig.sh("id -u")
        )) && !results[1].contains(KEY),
        "{}",
        results[1]
    );
    has(&results[2], "early\n[timed out");
    assert_eq!(results[3], "0\n/tmp/kept");
    has(&results[4], "out of memory");
    assert_eq!(
        rig.sh(&format!(
            "cd {}; git status --short --ignored; stat -c %u made.txt",
            run.workdir().display()
        ))
        .replace("!! __pycache__/\n", ""),
        format!(" M calc.py\n?? made.txt\n{}", rig.sh("id -u"))
    );
    assert_eq!(containers(&rig), "");
}

#[test]
fn a_command_in_a_container_survives_a_kill_and_leftovers_are_removed() {
    for keeper_too in [false, true] {
        let Some(rig) = rig() else { return };
        rig.model.script([
            shell("echo x >> started; until [ -e go ]; do sleep 0.05; done; echo whole"),
            done(),
        ]);
        rig.signal_when(
            &["run", "x", "--in-place", "--no-verify"],
            Signal::KILL,
            || Path::new(&rig.repo.join("started")).exists(),
        );
        if keeper_too {
            for pid in processes(&format!("__keeper {{\"run\":\"{}", rig.latest())) {
                kill(pid, Signal::KILL);
            }
        }
        rig.put("go", "");
        rig.json(&["resume", "--last"]).exits(0);
        has(
            &rig.model.last().results()[0],
            if keeper_too {
                "outcome is unknown"
            } else {
                "whole"
            },
        );
        assert_eq!(
            (rig.get("started"), containers(&rig)),
            ("x\n".into(), String::new())
        );
    }
}

#[test]
fn a_daemon_that_is_down_is_an_error_and_never_a_run_on_the_host() {
    let rig = Rig::new(&[]);
    let nowhere = format!("unix://{}", rig.scratch("no.sock"));
    let rig = rig.with("DOCKER_HOST", nowhere);
    let run = rig
        .run(
            [shell("touch ran"), done()],
            &["--sandbox", "docker", "--in-place"],
        )
        .ends("failed sandbox", 1);
    has(
        run.result()["message"].to_string(),
        "Docker daemon does not answer",
    );
    assert!(!rig.repo.join("ran").exists());
}

#[test]
fn a_missing_image_is_pulled_and_a_failed_pull_is_named() {
    let Some(rig) = rig() else { return };
    // The test's own server stands in for a registry that lacks the image.
    let registry = Model::start();
    registry.serve(|request| Response {
        status: if request.path == "/v2/" { 200 } else { 404 },
        ..Response::default()
    });
    rig.settings(&format!(
        "[sandbox]\nkind = 'docker'\nimage = '{}/absent'",
        registry.origin.trim_start_matches("http://")
    ));
    has(
        rig.run([shell("true"), done()], &[])
            .ends("failed sandbox", 1)
            .result()["message"]
            .to_string(),
        "cannot pull",
    );
}
