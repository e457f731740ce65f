//! Rate limits and quotas.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use codeagent::domain::{Halt, Phase};
use codeagent::{Agent, Clock, Interrupt, Options, Silent, Task, Variables};

use crate::support::*;

const DAILY: &str = "Rate limit reached for model `m` on tokens per day (TPD): \
                     Limit 200000, Used 199000, Requested 4000. Please try again in 9m38.016s.";

struct TestClock(AtomicI64);

impl Clock for TestClock {
    fn now(&self) -> i64 {
        self.0.load(SeqCst)
    }

    fn sleep(&self, duration: Duration, _: &Interrupt) -> Result<(), Halt> {
        self.0.fetch_add(duration.as_millis() as i64, SeqCst);
        Ok(())
    }
}

fn on_test_clock(rig: &Rig) -> (Agent, Arc<TestClock>) {
    let clock = Arc::new(TestClock(1_800_000_000_000.into()));
    (
        Agent::with_variables(Variables(rig.env.clone()))
            .unwrap()
            .with_keeper(BINARY)
            .with_clock(clock.clone()),
        clock,
    )
}

fn task(rig: &Rig) -> Task {
    let mut task = Task::new("Read it all.", &rig.repo);
    task.options = Options {
        no_verify: true,
        ..Options::default()
    };
    task
}

#[test]
fn thirty_steps_fit_groqs_free_tier_and_the_daily_quota_parks_them() {
    let rig = Rig::new(&[]).with("CODEAGENT_MODEL", "groq/openai/gpt-oss-120b");
    let (agent, clock) = on_test_clock(&rig);
    let refusals = Arc::new(Mutex::new(Vec::new()));
    let script: Vec<_> = (0..30)
        .map(|n| shell(&format!("seq {n} 5000")))
        .chain([done()])
        .collect();
    let time = clock.clone();
    let refused = refusals.clone();
    let start = clock.now();
    let mut tokens = 8000.0;
    let mut last = start;
    let mut today = 0;
    let mut recent = Vec::new();
    rig.model.serve(move |request| {
        let now = time.now();
        tokens = f64::min(
            8000.0,
            tokens + (now - std::mem::replace(&mut last, now)) as f64 * 8000.0 / 60_000.0,
        );
        recent.retain(|at| now - at < 60_000);
        let used = request.tokens() + 20;
        let new_day = now - start > 86_400_000;
        let asked = request.tokens()
            + request.body["max_completion_tokens"]
                .as_u64()
                .unwrap_or(65_536) as usize;
        let response = match () {
            () if asked > 8000 => Response::error(
                413,
                &format!(
                    "Request too large for model `m` on tokens per minute (TPM): \
                     Limit 8000, Requested {asked}"
                ),
            ),
            () if today > 60_000 && !new_day => {
                Response::error(429, DAILY).with("retry-after", 86_400)
            }
            () if asked as f64 > tokens || recent.len() >= 30 => Response::error(
                429,
                "Rate limit reached on tokens per minute (TPM). Please try again in 7.66s.",
            ),
            () => {
                tokens -= used as f64;
                today += used;
                recent.push(now);
                request.follow(&script)
            }
        };
        refused
            .lock()
            .unwrap()
            .extend((response.status != 200).then(|| response.body.clone()));
        let response = response
            .with("x-ratelimit-limit-requests", 1000)
            .with("x-ratelimit-remaining-requests", 900);
        response
            .with("x-ratelimit-limit-tokens", 8000)
            .with("x-ratelimit-remaining-tokens", tokens as u32)
    });
    let mut run = agent.create(task(&rig)).unwrap();
    let parked = run.drive(&mut Silent).unwrap();
    assert_eq!(
        (parked.status, parked.resume_at.unwrap().as_millisecond()),
        (Phase::WaitingQuota, clock.now() + 86_400_000)
    );
    let finished = run
        .drive_waiting(&mut Silent, Duration::from_hours(25))
        .unwrap();
    assert_eq!((finished.exit_code(), finished.steps), (0, 31));
    assert!(finished.work_ms < 1000, "waits do not count as work");
    assert_eq!(
        *refusals.lock().unwrap(),
        [Response::error(429, DAILY).body]
    );
}

#[test]
fn retries_are_bounded_and_never_come_before_retry_after() {
    for (status, phase) in [(429, Phase::WaitingQuota), (503, Phase::Failed)] {
        let rig = Rig::new(&[]);
        let (agent, clock) = on_test_clock(&rig);
        let times = Arc::new(Mutex::new(Vec::new()));
        let seen = times.clone();
        rig.model.serve(move |_| {
            seen.lock().unwrap().push(clock.now());
            Response::error(status, "later").with("retry-after", 45)
        });
        assert_eq!(
            agent
                .create(task(&rig))
                .unwrap()
                .drive(&mut Silent)
                .unwrap()
                .status,
            phase
        );
        let times = times.lock().unwrap();
        assert!(
            times.len() == 7 && times.windows(2).all(|pair| pair[1] - pair[0] >= 45_000),
            "{times:?}"
        );
    }
}

#[test]
fn configured_limits_are_shared_by_all_runs() {
    let rig = Rig::new(&[]);
    rig.settings("[models.'custom/mock']\nrequests_per_minute = 2");
    let (agent, clock) = on_test_clock(&rig);
    let start = clock.now();
    for _ in 0..4 {
        _ = agent
            .create(task(&rig))
            .unwrap()
            .drive(&mut Silent)
            .unwrap();
    }
    assert_eq!((clock.now() - start) / 1000, 60);
}

#[test]
fn a_spent_quota_parks_every_run_and_nothing_wakes_unasked() {
    let rig = Rig::new(CALCULATOR);
    rig.model.serve(|request| {
        if request.turn() == 1 {
            Response::error(429, DAILY)
        } else {
            request.follow(&[fix()])
        }
    });
    let run = rig
        .json(&["run", "x", "--wait=5m"])
        .ends("waiting_quota", 75);
    let wake: jiff::Timestamp = run.result()["resume_at"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        wake.as_millisecond() - run.events("model_failed")[0]["at"].as_i64().unwrap(),
        578_016
    );
    rig.json(&["run", "another"]).ends("waiting_quota", 75);
    rig.json(&["resume", "--due"]).exits(0);
    rig.json(&["status"]).exits(0);
    assert_eq!(rig.model.requests().len(), 2);
    let waiting = || {
        rig.model.requests().len() == 3
            && rig.json(&["status", &run.id()]).result()["status"] == "waiting_quota"
    };
    assert_eq!(
        rig.signal_when(&["resume", &run.id(), "--wait"], Signal::INT, waiting),
        Some(130)
    );
    rig.model.script([fix(), done()]);
    rig.json(&["resume", &run.id()]).finishes();
    assert_eq!(rig.model.requests()[1].raw, rig.model.last().raw);
}

#[test]
fn resume_due_wakes_what_is_due() {
    let rig = Rig::new(CALCULATOR);
    rig.model
        .serve(|_| Response::error(429, DAILY).with("retry-after-ms", 1));
    rig.json(&["run", "x"]).ends("waiting_quota", 75);
    rig.model.script([fix(), done()]);
    rig.json(&["resume", "--due"]).finishes();
}

#[test]
fn a_fallback_model_takes_over_from_a_daily_quota() {
    let rig = Rig::new(CALCULATOR);
    rig.settings("fallback_models = ['custom/spare']");
    rig.model.serve(|request| {
        if request.turn() == 1 && request.body["model"] == "mock" {
            Response::error(429, DAILY)
        } else {
            request.follow(&[fix(), done()])
        }
    });
    assert_eq!(
        rig.json(&["run", "x"]).finishes().result()["model"],
        "custom/spare"
    );
}

#[test]
fn no_credit_or_a_bad_key_stops_at_once_and_resumes() {
    for (response, outcome) in [
        (
            Response::error(401, &format!("bad key {KEY}")),
            "failed auth",
        ),
        (
            Response::error(429, "insufficient_quota"),
            "failed no_credit",
        ),
    ] {
        let rig = Rig::new(CALCULATOR);
        rig.model.serve(move |_| response.clone());
        lacks(rig.json(&["run", "x"]).ends(outcome, 1).stdout, KEY);
        assert_eq!(rig.model.requests().len(), 1);
        rig.model.script([fix(), done()]);
        rig.json(&["resume", "--last"]).finishes();
    }
}
