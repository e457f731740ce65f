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

/// Runs `first`, then `docker {verb}` on the run's container, then `second`.
fn results_around(rig: &Rig, first: &str, verb: &str, second: &str) -> Vec<String> {
    let script = vec![shell(first), shell(second), done()];
    let mut disturb = rig.command("bash");
    let label = "--filter label=codeagent.run";
    let volume = format!("--filter volume={}", rig.repo.display());
    disturb.args([
        "-ec",
        &format!("docker {verb} $(docker ps -q {label} {volume})"),
    ]);
    rig.model.serve(move |request| {
        if request.results().len() == 1 {
            assert!(disturb.output().unwrap().status.success());
        }
        request.follow(&script)
    });
    rig.json(&["run", "x", "--in-place", "--no-verify"])
        .exits(0);
    rig.model.last().results()
}

#[test]
fn a_container_that_is_removed_or_stopped_is_replaced() {
    for verb in ["rm -f", "stop -t 0"] {
        let Some(rig) = rig() else { return };
        let first = "echo kept > /tmp/note; cat /etc/hostname";
        let results = results_around(&rig, first, verb, "cat /tmp/note /etc/hostname");
        has(&results[1], "kept\n");
        lacks(&results[1], &results[0]);
        assert_eq!(containers(&rig), "");
    }
}

#[test]
fn a_container_downloads_through_the_proxy_also_after_a_restart() {
    let Some(rig) = rig() else { return };
    let registry = Model::start();
    registry.serve(|_| Response {
        status: 200,
        body: "the-package".into(),
        ..Response::default()
    });
    let host = registry.origin.replace("http://127.0.0.1", "localhost");
    rig.settings(&format!(
        "network.allow = ['{host}']\n[sandbox]\nkind = 'docker'\nimage = 'codeagent-test'"
    ));
    rig.put(
        "fetch.py",
        format!(
            "import urllib.request as r\nprint(r.urlopen('http://{host}/a').read().decode())\n"
        ),
    );
    let fetch = "ls /sys/class/net; python3 fetch.py";
    let results = results_around(&rig, fetch, "restart -t 0", fetch);
    assert_eq!(results, ["lo\nthe-package", "lo\nthe-package"]);
    assert_eq!(registry.requests().len(), 2);
}

#[test]
fn a_pull_sends_the_users_login() {
    let Some(rig) = rig() else { return };
    let registry = Model::start();
    registry.serve(|_| Response::error(401, "who?").with("www-authenticate", "Basic realm=\"x\""));
    let host = registry.origin.trim_start_matches("http://");
    // `me:fake`, in Base64.
    let login = "bWU6ZmFrZQ==";
    let stored = json!({"auths": {host: {"auth": login}}});
    rig.put("../.docker/config.json", stored.to_string());
    rig.settings(&format!(
        "[sandbox]\nkind = 'docker'\nimage = '{host}/private'"
    ));
    rig.run([shell("true"), done()], &[])
        .ends("failed sandbox", 1);
    has(registry.last().head, &format!("Basic {login}"));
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
