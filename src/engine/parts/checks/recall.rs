//! What the runs in one checkout tell each other of its checks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::SharedContext;
use crate::domain::*;
use crate::machine::TrialOrder;
use crate::store::{Store, Topic};
use crate::workspace::Surroundings;

/// By a test's id, the command in which it was seen to fail.
type KnownFailures = BTreeMap<String, String>;

fn checkout(shared: &SharedContext) -> String {
    shared.run.place.origin.display().to_string()
}

/// The tests whose failure a person has accepted in this checkout.
pub fn known_failures(shared: &SharedContext) -> Result<BTreeSet<String>> {
    let known: Option<KnownFailures> = shared
        .store()?
        .fact(Topic::KnownFailures, &checkout(shared))?;
    Ok(known.unwrap_or_default().into_keys().collect())
}

/// Stores, and returns, the tests that these results show to fail as they did at the start.
pub fn remember_failures(
    store: &Store,
    origin: &std::path::Path,
    results: &[CheckResult],
) -> Result<Vec<String>> {
    let mut failures = KnownFailures::new();
    for result in results.iter().filter(|result| !result.advisory) {
        for id in &result.already_failing {
            failures.insert(id.clone(), result.command.clone());
        }
    }
    let ids = failures.keys().cloned().collect();
    if !failures.is_empty() {
        let add =
            |known: &mut Option<KnownFailures>| known.get_or_insert_default().extend(failures);
        store.change_fact(Topic::KnownFailures, &origin.display().to_string(), add)?;
    }
    Ok(ids)
}

fn duration_name(shared: &SharedContext, check: &Check) -> String {
    let folder = shared.run.place.origin.join(&check.dir);
    format!("{} {}", folder.display(), check.command)
}

/// How long each check took the last time, in milliseconds, by its name.
pub fn durations(shared: &SharedContext, checks: &[Check]) -> Result<BTreeMap<String, i64>> {
    let mut durations = BTreeMap::new();
    for check in checks {
        if let Some(took) = shared
            .store()?
            .fact(Topic::CheckDuration, &duration_name(shared, check))?
        {
            durations.insert(check.name.clone(), took);
        }
    }
    Ok(durations)
}

/// A digest of all that a trial's result depends on, under which runs share it.
fn shared_name(shared: &SharedContext, around: &Surroundings, order: &TrialOrder) -> String {
    let TrialOrder {
        check, trial, tree, ..
    } = order;
    let settings = &shared.run.settings;
    let inputs = (
        (checkout(shared), tree, around.fingerprint()),
        (trial, &check.dir, &check.command),
        (
            &settings.sandbox,
            &settings.verify.setup,
            shared.agent.variables.get("PATH"),
        ),
    );
    Digest::of(format!("{inputs:?}")).to_string()
}

/// The result that a run has stored for the same trial, if it can be reused.
pub fn shared_result(
    shared: &SharedContext,
    around: &Surroundings,
    order: &TrialOrder,
) -> Result<Option<Event>> {
    if !order.is_shared() || around.installs > 0 {
        return Ok(None);
    }
    let known = shared
        .store()?
        .fact(Topic::CheckRun, &shared_name(shared, around, order))?;
    Ok(known.and_then(|(at, run)| order.recalled(run, at, shared.agent.now())))
}

/// Stores what later runs can use of this result.
pub fn learn(
    shared: &SharedContext,
    around: &Surroundings,
    order: &TrialOrder,
    run: &CheckRun,
) -> Result<()> {
    let store = shared.store()?;
    let is_whole = matches!(order.trial, Trial::Current | Trial::Clean);
    if is_whole && shared.run.kind == RunKind::Conversation {
        store.set_fact(
            Topic::CheckDuration,
            &duration_name(shared, &order.check),
            run.duration_ms,
        )?;
    }
    if order.is_worth_sharing(run) && around.installs == 0 {
        let dated = (shared.agent.now(), run.clone());
        store.set_fact(Topic::CheckRun, &shared_name(shared, around, order), dated)?;
    }
    if is_whole || order.trial == Trial::Baseline {
        forget_passing(shared, &order.check, &run.results)?;
    }
    Ok(())
}

/// A known failure that passes now is no longer excused.
fn forget_passing(shared: &SharedContext, check: &Check, results: &Results) -> Result<()> {
    let store = shared.store()?;
    let passes = |id: &String, command: &String| {
        results.passed(id) || *command == check.command && results.shows_a_pass(id)
    };
    let known: Option<KnownFailures> = store.fact(Topic::KnownFailures, &checkout(shared))?;
    if !known
        .iter()
        .flatten()
        .any(|(id, command)| passes(id, command))
    {
        return Ok(());
    }
    store.change_fact(
        Topic::KnownFailures,
        &checkout(shared),
        |known: &mut Option<KnownFailures>| {
            known
                .get_or_insert_default()
                .retain(|id, command| !passes(id, command));
        },
    )
}
