//! `status`: lists the runs, or shows one with its evidence.

use std::io::{BufWriter, Write};

use anyhow::Result;

use super::arguments::StatusArgs;
use super::context::Context;
use crate::domain::{Millis, Phase, Summary};
use crate::store::Filter;
use crate::wording::receipt::{self, ReceiptDetail};
use crate::wording::text::{self, dim, one_line};

const LISTED_MAX: usize = 20;
/// What a row takes before the task.
const ROW_START_COLUMNS: usize = 51;

pub fn run(context: &Context, arguments: StatusArgs) -> Result<u8> {
    let Some(id) = &arguments.id else {
        return list(context, &arguments);
    };
    let store = context.agent.store()?;
    let summary = context.agent.summary(&store, &store.find(id)?)?;
    context.show(&summary, || {
        if arguments.markdown {
            vec![receipt::markdown(&summary)]
        } else {
            receipt::lines(&summary, ReceiptDetail::Full)
        }
    })
}

fn list(context: &Context, arguments: &StatusArgs) -> Result<u8> {
    let agent = &context.agent;
    let store = agent.store()?;
    let is_limited = !arguments.all && !context.json;
    let filter = Filter {
        // One more shows whether there are more.
        limit: if is_limited {
            Some(LISTED_MAX + 1)
        } else {
            None
        },
        ..Filter::default()
    };
    let rows = agent.list(&store, &filter)?;
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let now = agent.now();
    let width = text::columns();
    for (index, row) in rows.iter().enumerate() {
        if context.json {
            _ = writeln!(out, "{}", row.json);
        } else if is_limited && index == LISTED_MAX {
            _ = writeln!(out, "{}", dim("There are more; --all lists them."));
        } else {
            _ = writeln!(out, "{}", row_line(&row.summary()?, now, width));
        }
    }
    if rows.is_empty() && !context.json {
        _ = writeln!(
            out,
            "There are no runs yet. `codeagent demo` shows one, \
             and `codeagent run \"TASK\"` starts one."
        );
    }
    Ok(0)
}

/// A run on one line: its id, status, age, folder and task.
pub fn row_line(summary: &Summary, now: Millis, width: usize) -> String {
    let status = if let Some(unfinished) = &summary.unfinished {
        format!("in mid-{}", unfinished.operation)
    } else if let Some(disposal) = summary.disposal {
        disposal.to_string()
    } else {
        summary.status.to_string()
    };
    // A run that was applied or discarded needs no more attention than a cancelled one.
    let coloured_as = if summary.disposal.is_some() {
        Phase::Cancelled
    } else {
        summary.status
    };
    let age = rough_age(now - summary.updated_at.as_millisecond());
    let folder = summary.dir.file_name().unwrap_or_default();
    let folder = one_line(&folder.to_string_lossy(), 16);
    format!(
        "{}  {}  {}  {}",
        summary.run_id,
        receipt::styled_status(coloured_as, format!("{status:<16}")),
        dim(format!("{age:>4}  {folder:<16}")),
        one_line(
            &summary.task,
            width.saturating_sub(ROW_START_COLUMNS).max(12)
        )
    )
}

/// Only the largest unit, and no fraction: "2h" for "2h 5m", and "1s" for "1.5s".
fn rough_age(ms: i64) -> String {
    let span = text::span(ms);
    let largest = span.split(' ').next().unwrap_or_default();
    match largest.split_once('.') {
        Some((seconds, _)) => format!("{seconds}s"),
        None => largest.to_owned(),
    }
}
