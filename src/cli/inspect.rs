//! `status` and `trace`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use console::style;

use super::Context;
use super::arguments::{Status, Trace, TraceFormat};
use crate::domain::*;
use crate::machine::State;
use crate::store::Filter;
use crate::terminal::text::{self, one_line};
use crate::terminal::{Narrator, receipt, say};
use crate::{eval, provider};

const LISTED_MAX: usize = 20;
const FOLLOW_EVERY: Duration = Duration::from_millis(50);

pub fn status(context: &Context, status: Status) -> Result<u8> {
    let agent = &context.agent;
    let store = context.agent.store()?;
    if let Some(id) = status.id {
        let summary = agent.summary(&store, &store.find(&id)?)?;
        return context.show(&summary, || {
            if status.markdown {
                vec![receipt::markdown(&summary)]
            } else {
                receipt::lines(&summary, true)
            }
        });
    }
    let limit = (!status.all && !context.json).then_some(LISTED_MAX + 1);
    let rows = agent.list(
        &store,
        &Filter {
            limit,
            ..Filter::default()
        },
    )?;
    let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let now = agent.now();
    let width = text::columns();
    for (index, row) in rows.iter().enumerate() {
        _ = match () {
            () if context.json => writeln!(out, "{}", row.json),
            () if limit.is_some() && index == LISTED_MAX => {
                writeln!(out, "{}", style("There are more; --all lists them.").dim())
            }
            () => writeln!(out, "{}", row_line(&row.summary()?, now, width)),
        };
    }
    if rows.is_empty() && !context.json {
        _ = writeln!(
            out,
            "There are no runs yet. `codeagent demo` shows one, and `codeagent run \"TASK\"` starts one."
        );
    }
    Ok(0)
}

pub fn row_line(summary: &Summary, now: Millis, width: usize) -> String {
    let status = summary
        .disposal
        .map_or(summary.status.to_string(), |how| how.to_string());
    let status = summary.unfinished.as_ref().map_or(status, |unfinished| {
        format!("in mid-{}", unfinished.operation)
    });
    let age = text::span(now - summary.updated_at.as_millisecond());
    let age = age
        .split(' ')
        .next()
        .map(|age| {
            age.split_once('.')
                .map_or(age.to_owned(), |(whole, _)| format!("{whole}s"))
        })
        .unwrap_or_default();
    let folder = one_line(
        &summary
            .dir
            .file_name()
            .unwrap_or_default()
            .to_string_lossy(),
        16,
    );
    let shade = if summary.disposal.is_some() {
        Phase::Cancelled
    } else {
        summary.status
    };
    let place = style(format!("{age:>4}  {folder:<16}")).dim();
    format!(
        "{}  {}  {place}  {}",
        summary.run_id,
        receipt::styled_status(shade, format!("{status:<16}")),
        one_line(&summary.task, width.saturating_sub(51).max(12))
    )
}

pub fn trace(context: &Context, trace: Trace) -> Result<u8> {
    let agent = &context.agent;
    let store = context.agent.store()?;
    let id = store.find(&trace.id)?;
    if let Some(format) = trace.format {
        let entries = store.entries(&id, 0)?;
        let state = State::fold(&entries)?;
        say(match format {
            TraceFormat::Atif => serde_json::to_string_pretty(&eval::trajectory(&entries, &state))?,
            TraceFormat::Transcript => {
                serde_json::to_string_pretty(&provider::transcript_of(&state.timeline.messages))?
            }
            TraceFormat::SweBench => {
                eval::prediction(&state, trace.instance, &agent.diff(&state)?.0).to_string()
            }
        });
        return Ok(0);
    }
    let mut narrator = Narrator::default();
    (
        narrator.complete,
        narrator.shows_messages,
        narrator.shows_diffs,
    ) = (true, true, true);
    let mut seen = 0;
    let mut queued = true;
    loop {
        // In this order, so that the entries of a run that ends meanwhile are not missed.
        let live = agent.is_live(&id);
        let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
        for entry in store.entries(&id, seen)? {
            seen = entry.seq;
            queued = queued && !matches!(entry.event, Event::Started | Event::Ended { .. });
            let lines = if context.json {
                vec![serde_json::to_string(&entry)?]
            } else {
                narrator.narrate(&entry)
            };
            for line in &lines {
                if writeln!(out, "{line}").is_err() {
                    return Ok(0);
                }
            }
        }
        drop(out);
        if !trace.follow {
            return Ok(0);
        }
        if !live && !queued {
            return super::work::conclude(context, &agent.summary(&store, &id)?).map(|_| 0);
        }
        std::thread::sleep(FOLLOW_EVERY);
    }
}
