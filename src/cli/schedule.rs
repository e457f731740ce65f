//! `schedule`: adds, lists and removes tasks that are queued at set times.

use anyhow::Result;
use serde_json::json;

use super::arguments::ScheduleCommand;
use super::context::Context;
use super::serve;
use crate::domain::timestamp;
use crate::engine::schedules;
use crate::terminal::say;
use crate::wording::text::{local_time, one_line};

pub fn run(context: &Context, command: ScheduleCommand) -> Result<u8> {
    let agent = &context.agent;
    match command {
        ScheduleCommand::Add {
            cron,
            task,
            timezone,
            options,
        } => {
            let added = schedules::add(agent, &context.dir, (cron, timezone), task, options)?;
            show(context, &added)?;
        }
        ScheduleCommand::List => {
            for schedule in schedules::list(agent, &agent.store()?)? {
                show(context, &schedule)?;
            }
        }
        ScheduleCommand::Remove { id } => {
            let id = schedules::remove(agent, &id)?;
            return context.show_line(json!({"id": id}), format!("Removed schedule {id}."));
        }
    }
    if !context.json && !serve::is_running(context) {
        say("Schedules take effect while `codeagent serve` runs, and it is not running.");
    }
    Ok(0)
}

fn show(context: &Context, schedule: &schedules::ScheduledTask) -> Result<u8> {
    let next = schedule.next();
    let mut data = serde_json::to_value(schedule)?;
    data["next"] = json!(next.map(timestamp));
    let line = format!(
        "{}  {} {}  next {}  {}  {}",
        schedule.id,
        schedule.cron,
        schedule.timezone,
        next.map(local_time).unwrap_or_default(),
        schedule.dir.display(),
        one_line(&schedule.task, 60)
    );
    context.show_line(data, line)
}
