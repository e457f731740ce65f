//! Tasks that are queued at set times.

use std::path::{Path, PathBuf};

use anyhow::Result;
use croner::Cron;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::queue::is_under_way;
use super::secrets::Secrets;
use super::{Agent, Options, Task};
use crate::domain::*;
use crate::store::{Filter, Store, Topic};

/// A task, and the times at which to queue a run of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScheduledTask {
    pub id: String,
    pub cron: String,
    pub timezone: String,
    pub task: String,
    pub dir: PathBuf,
    pub options: Options,
    /// Every time up to this one has been dealt with.
    pub settled_until: Millis,
    pub last_run: Option<RunId>,
    /// Why the latest time queued nothing.
    pub last_problem: Option<String>,
}

impl ScheduledTask {
    fn folder(&self, agent: &Agent) -> PathBuf {
        agent.dirs.state.join("schedules").join(&self.id)
    }

    fn secrets(&self, agent: &Agent) -> Result<Secrets> {
        Ok(Secrets::new(
            agent,
            &agent.config(&self.dir)?,
            &self.folder(agent),
        ))
    }

    /// Moves the secrets in the task and its checks to the schedule's vault. Returns whether there
    /// were any.
    fn take_out_secrets(&mut self, agent: &Agent) -> Result<bool> {
        let secrets = self.secrets(agent)?;
        let mut held_any = false;
        for text in self.options.checks.iter_mut().chain([&mut self.task]) {
            let clean = secrets.keep(text)?;
            held_any |= clean != *text;
            *text = clean;
        }
        Ok(held_any)
    }

    /// The first time that has not been dealt with.
    pub fn next(&self) -> Option<Millis> {
        let zone = TimeZone::get(&self.timezone).ok()?;
        let whole_seconds = self.settled_until / 1000 * 1000;
        let after = timestamp(whole_seconds).to_zoned_datetime(zone);
        let cron = self.cron.parse::<Cron>().ok()?;
        let next = cron.find_next_occurrence(&after, false).ok()?;
        Some(next.timestamp().as_millisecond())
    }
}

/// Checks and stores a new schedule. Without a time zone, it uses the system's.
pub fn add(
    agent: &Agent,
    dir: &Path,
    (cron, timezone): (String, Option<String>),
    task: String,
    options: Options,
) -> Result<ScheduledTask> {
    let example = "write minute, hour, day, month and weekday, as in \"0 3 * * MON-FRI\"";
    cron.parse::<Cron>().map_err(|error| {
        Problem::usage(format!("`{cron}` is no cron expression: {error}"), example)
    })?;
    let timezone =
        timezone.unwrap_or_else(|| TimeZone::system().iana_name().unwrap_or("UTC").to_owned());
    TimeZone::get(&timezone).map_err(|_| {
        Problem::usage(
            format!("`{timezone}` is no time zone"),
            "name one such as Europe/Berlin or UTC",
        )
    })?;
    if task.trim().is_empty() {
        return Err(Problem::usage("the task is empty", "say what to do"));
    }
    agent.model_for(&Task {
        options: options.clone(),
        ..Task::new(&task, dir)
    })?;
    let id = format!("{:06x}", fastrand::u32(..1 << 24));
    let dir = dir.canonicalize()?;
    let mut schedule = ScheduledTask {
        id,
        cron,
        timezone,
        task,
        dir,
        options,
        settled_until: agent.now(),
        last_run: None,
        last_problem: None,
    };
    schedule
        .next()
        .ok_or_else(|| Problem::usage(format!("`{}` never comes round", schedule.cron), example))?;
    schedule.take_out_secrets(agent)?;
    agent
        .store()?
        .set_fact(Topic::Schedule, &schedule.id, schedule.clone())?;
    agent.wake_server();
    Ok(schedule)
}

pub fn list(agent: &Agent, store: &Store) -> Result<Vec<ScheduledTask>> {
    let mut schedules: Vec<ScheduledTask> = store.facts(Topic::Schedule)?;
    // Format 1 stored a schedule's secrets as they were, and only the settings know them all.
    for schedule in &mut schedules {
        if schedule.take_out_secrets(agent).unwrap_or(false) {
            store.change_fact(
                Topic::Schedule,
                &schedule.id,
                |slot: &mut Option<ScheduledTask>| {
                    if let Some(stored) = slot {
                        stored.task.clone_from(&schedule.task);
                        stored.options.checks.clone_from(&schedule.options.checks);
                    }
                },
            )?;
        }
    }
    Ok(schedules)
}

/// Removes the one schedule whose id starts with `prefix`, and returns that id.
pub fn remove(agent: &Agent, prefix: &str) -> Result<String> {
    let store = agent.store()?;
    let mut fitting = list(agent, &store)?
        .into_iter()
        .filter(|schedule| !prefix.is_empty() && schedule.id.starts_with(prefix));
    let (Some(schedule), None) = (fitting.next(), fitting.next()) else {
        return Err(Problem::usage(
            format!("`{prefix}` does not name one schedule"),
            "`codeagent schedule list` shows them",
        ));
    };
    crate::workspace::remove_tree(&schedule.folder(agent))?;
    let id = schedule.id;
    store.change_fact(Topic::Schedule, &id, |slot: &mut Option<ScheduledTask>| {
        *slot = None;
    })?;
    Ok(id)
}

/// Queues what is due, once however many times were missed. Returns the next time.
pub fn fire_due(agent: &Agent, store: &Store) -> Result<Option<Millis>> {
    let now = agent.now();
    for schedule in list(agent, store)? {
        let due = match schedule.next() {
            Some(due) if due <= now => due,
            _ => continue,
        };
        let (run, problem) = match queue(agent, store, &schedule, due) {
            Ok(run) => (Some(run), None),
            Err(error) => (None, Some(format!("{error:#}"))),
        };
        store.change_fact(
            Topic::Schedule,
            &schedule.id,
            |slot: &mut Option<ScheduledTask>| {
                *slot = slot.take().map(|schedule| ScheduledTask {
                    settled_until: now,
                    last_run: run.or(schedule.last_run),
                    last_problem: problem,
                    ..schedule
                });
            },
        )?;
    }
    Ok(list(agent, store)?
        .iter()
        .filter_map(ScheduledTask::next)
        .min())
}

/// Queues the run for the time `due`, unless the one before is still under way.
fn queue(agent: &Agent, store: &Store, schedule: &ScheduledTask, due: Millis) -> Result<RunId> {
    // The name shows a run that was queued just before a crash.
    let name = format!("schedule-{}-{due}", schedule.id);
    let same_name = Filter {
        batch: Some(&name),
        ..Filter::default()
    };
    if let Some(queued) = store.list(&same_name)?.pop() {
        return Ok(queued.id);
    }
    if let Some(id) = &schedule.last_run {
        let phase = agent.view(store, id)?.phase;
        let open =
            is_under_way(phase) || store.fact::<RunId>(Topic::Wanted, id.as_str())?.is_some();
        anyhow::ensure!(!open, "run {id} had not ended yet");
    }
    let secrets = schedule.secrets(agent)?;
    let mut options = schedule.options.clone();
    for check in &mut options.checks {
        *check = secrets.restore(check, "");
    }
    let batch = Some(Batch {
        name,
        ..Batch::default()
    });
    let text = secrets.restore(&schedule.task, "");
    let task = Task {
        kind: RunKind::Queued,
        batch,
        options,
        ..Task::new(text, &schedule.dir)
    };
    let summary = agent.create(task)?.save()?;
    Ok(summary.run_id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_time_follows_the_zones_clock() {
        let next = |cron: &str, after: &str| {
            let settled_until = after.parse::<jiff::Timestamp>().unwrap().as_millisecond();
            let schedule = ScheduledTask {
                id: Default::default(),
                cron: cron.into(),
                timezone: "Europe/Berlin".into(),
                task: Default::default(),
                dir: Default::default(),
                options: Default::default(),
                settled_until,
                last_run: Default::default(),
                last_problem: Default::default(),
            };
            timestamp(schedule.next().unwrap()).to_string()
        };
        assert_eq!(
            next("0 9 * * *", "2027-03-27T08:00:00.5Z"),
            "2027-03-28T07:00:00Z"
        );
        assert_eq!(
            next("0 3 * * MON-FRI", "2027-01-02T00:00:00Z"),
            "2027-01-04T02:00:00Z"
        );
    }
}
