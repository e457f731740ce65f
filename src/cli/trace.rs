//! `trace`: shows a run's journal step by step, or in another tool's form.

use std::io::{BufWriter, Write};
use std::time::Duration;

use anyhow::Result;

use super::arguments::{TraceArgs, TraceFormat};
use super::context::Context;
use crate::domain::{Entry, Event};
use crate::machine::State;
use crate::terminal::{Narrator, say};
use crate::{eval, provider};

const FOLLOW_EVERY: Duration = Duration::from_millis(50);

pub fn run(context: &Context, arguments: TraceArgs) -> Result<u8> {
    let agent = &context.agent;
    let store = agent.store()?;
    let id = store.find(&arguments.id)?;
    if let Some(format) = arguments.format {
        let entries = store.entries(&id, 0)?;
        say(convert(context, &entries, format, arguments.instance)?);
        return Ok(0);
    }
    let mut narrator = Narrator::for_trace();
    let mut seen = 0;
    let mut is_queued = true;
    loop {
        // Asked before the entries are read, so that those of a run that ends meanwhile are shown.
        let is_live = agent.is_live(&id);
        let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
        for entry in store.entries(&id, seen)? {
            seen = entry.seq;
            if matches!(entry.event, Event::Started | Event::Ended { .. }) {
                is_queued = false;
            }
            let lines = if context.json {
                vec![serde_json::to_string(&entry)?]
            } else {
                narrator.narrate(&entry)
            };
            for line in &lines {
                // The reader has gone, as `head` does.
                if writeln!(out, "{line}").is_err() {
                    return Ok(0);
                }
            }
        }
        drop(out);
        if !arguments.follow {
            return Ok(0);
        }
        if !is_live && !is_queued {
            context.conclude(&agent.summary(&store, &id)?)?;
            return Ok(0);
        }
        std::thread::sleep(FOLLOW_EVERY);
    }
}

/// `instance` names the SWE-bench instance that a prediction is for.
fn convert(
    context: &Context,
    entries: &[Entry],
    format: TraceFormat,
    instance: Option<String>,
) -> Result<String> {
    let state = State::fold(entries)?;
    Ok(match format {
        TraceFormat::Atif => serde_json::to_string_pretty(&eval::trajectory(entries, &state))?,
        TraceFormat::Transcript => {
            serde_json::to_string_pretty(&provider::transcript_of(&state.timeline.messages))?
        }
        TraceFormat::SweBench => {
            let patch = context.agent.diff(&state)?.0;
            eval::prediction(&state, instance, &patch).to_string()
        }
    })
}
