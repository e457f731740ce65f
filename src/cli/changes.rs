//! Commands about a run's files.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::context::Context;
use crate::domain::{ApplyOptions, DiffStat, Goal, Overlap, count, first_few, first_paths};
use crate::engine::{Applied, Moved, Run};
use crate::terminal::say;
use crate::wording::receipt;
use crate::wording::text::{diff_line, safe};

/// Opens the run, and follows its checkout if that has been moved.
fn open(context: &Context, id: &str) -> Result<Run> {
    let mut run = context.agent.open(id)?;
    run.relocate(&context.dir)?;
    Ok(run)
}

/// For an operation that moves files in the run's checkout.
fn open_here(context: &Context, id: &str) -> Result<Run> {
    let run = open(context, id)?;
    run.require_own_checkout(&context.dir)?;
    Ok(run)
}

/// For an operation that moves files in the run's checkout only if the run is in place.
fn open_workspace(context: &Context, id: &str) -> Result<Run> {
    let run = open(context, id)?;
    if run.state().run.place.in_place() {
        run.require_own_checkout(&context.dir)?;
    }
    Ok(run)
}

/// A line for each file. They go one at a time, as the receipt cuts a long list short.
fn file_lines(files: &[DiffStat]) -> Vec<String> {
    files.chunks(1).flat_map(receipt::stat_lines).collect()
}

/// What an operation did.
fn account(headline: String, files: &[DiffStat], notes: &[String]) -> Vec<String> {
    let mut lines = vec![headline];
    lines.extend(file_lines(files));
    lines.extend(notes.iter().map(|note| safe(note).into_owned()));
    lines
}

pub fn diff(context: &Context, id: &str, stat: bool) -> Result<u8> {
    let agent = &context.agent;
    let store = agent.store()?;
    let id = store.find(id)?;
    let (patch, files) = agent.diff_from(agent.view(&store, &id)?, &context.dir)?;
    if context.json || stat {
        return context.show(
            json!({"run_id": id, "files": files, "patch": String::from_utf8_lossy(&patch)}),
            || file_lines(&files),
        );
    }
    if std::io::stdout().is_terminal() {
        for line in String::from_utf8_lossy(&patch).lines() {
            say(diff_line(line));
        }
    } else {
        _ = std::io::stdout().write_all(&patch);
    }
    Ok(0)
}

pub fn apply(context: &Context, id: &str, options: ApplyOptions) -> Result<u8> {
    let mut run = open_here(context, id)?;
    let applied = run.apply(options)?;
    context.show(&applied, || applied_lines(&run, &applied))
}

fn applied_lines(run: &Run, applied: &Applied) -> Vec<String> {
    let checkout = run.state().run.place.origin.display();
    let files = count(applied.files.len(), "file");
    let headline = match applied.committed_files {
        0 => format!("Applied, uncommitted: {files} in {checkout}"),
        all if all == applied.files.len() => format!("Committed {files} in {checkout}"),
        some => format!("Applied {files} in {checkout}, and committed {some}"),
    };
    let mut lines = account(headline, &applied.files, &applied.notes);
    let standing = if !applied.verified {
        "These changes are not verified. `codeagent verify` runs the checks here."
    } else if applied.matches_verified_tree {
        "Your checkout is now exactly the tree that passed the checks."
    } else {
        "Your checkout has changed since the run began, so the result differs from the \
         tree that passed. `codeagent verify` checks it."
    };
    lines.push(standing.into());
    if !applied.installs.is_empty() {
        lines.push("The run installed packages in its worktree only. Here, run:".into());
        for command in &applied.installs {
            lines.push(format!("  {}", safe(command)));
        }
    }
    if !applied.left_uncommitted.is_empty() {
        lines.push(format!(
            "Left uncommitted, as they build on files of yours that git does not hold, \
             or lie in a submodule: {}",
            safe(&first_paths(&applied.left_uncommitted, 8))
        ));
        if applied.committed {
            let risk = "No check has seen the commit without them, so it may not work alone.";
            lines.push(risk.into());
        }
    }
    lines.push(format!("`codeagent undo {}` takes it back.", run.id()));
    lines
}

pub fn discard(context: &Context, id: &str, overlap: Overlap) -> Result<u8> {
    let mut run = context.agent.open(id)?;
    // A run whose checkout is gone for good can be discarded too.
    if run.relocate(&context.dir).is_ok() && run.state().run.place.in_place() {
        run.require_own_checkout(&context.dir)?;
    }
    let moved = run.discard_with(overlap)?;
    let summary = run.state().summary();
    let id = run.id();
    let what = if summary.in_place() {
        "that took back"
    } else {
        "it had changed"
    };
    let headline = format!(
        "Discarded run {id}; {what} {}. `codeagent undo {id}` brings it back.",
        count(moved.files.len(), "file")
    );
    let mut data = serde_json::to_value(&summary)?;
    data["files"] = json!(moved.files);
    context.show(data, || account(headline, &moved.files, &moved.notes))
}

pub fn rollback(context: &Context, id: &str, step: u32, overlap: Overlap) -> Result<u8> {
    let mut run = open_workspace(context, id)?;
    let moved = run.rollback_with(step, overlap)?;
    let advice = format!(" `codeagent undo {}` brings it back.", run.id());
    show_step(context, &run, moved, &advice)
}

pub fn undo_rollback(context: &Context, id: &str) -> Result<u8> {
    let mut run = open_workspace(context, id)?;
    let moved = run.undo_rollback()?;
    show_step(context, &run, moved, "")
}

/// Says which step the run has been moved to. `advice` follows on the same line.
fn show_step(context: &Context, run: &Run, moved: Moved, advice: &str) -> Result<u8> {
    let Moved { files, notes } = moved;
    let id = run.id();
    let step = run.state().timeline.step;
    let changed = count(files.len(), "file");
    let headline = format!("Run {id} is at step {step}; that changed {changed}.{advice}");
    let data = json!({"run_id": id, "step": step, "files": files, "notes": notes});
    context.show(data, || account(headline, &files, &notes))
}

pub fn undo(context: &Context, id: &str, overlap: Overlap) -> Result<u8> {
    let mut run = open_workspace(context, id)?;
    let goal = run.state().undoable();
    if goal == Some(Goal::Apply) {
        run.require_own_checkout(&context.dir)?;
    }
    let Moved { files, notes } = run.undo(overlap)?;
    let id = run.id();
    let undone = goal.map(|goal| goal.to_string()).unwrap_or_default();
    let headline = format!(
        "Took back the {undone} of run {id}; that changed {}.",
        count(files.len(), "file")
    );
    let data = json!({"run_id": id, "undone": undone, "files": files, "notes": notes});
    context.show(data, || account(headline, &files, &notes))
}

pub fn export(context: &Context, id: &str, file: Option<PathBuf>) -> Result<u8> {
    let mut run = open(context, id)?;
    let file = file.unwrap_or_else(|| format!("{}.codeagent.tar", run.id()).into());
    run.export(&file)?;
    context.show(json!({"run_id": run.id(), "file": file}), || {
        vec![format!(
            "Wrote {}. It holds the conversation and your files, uncommitted ones too.",
            file.display()
        )]
    })
}

pub fn import(context: &Context, file: &Path) -> Result<u8> {
    let summary = context.agent.import(file, &context.dir)?;
    context.show(&summary, || {
        vec![format!(
            "Imported run {0}, under this machine's settings. `codeagent resume {0}` continues it.",
            summary.run_id
        )]
    })
}

pub fn gc(context: &Context) -> Result<u8> {
    let freed = context.agent.gc()?;
    context.show(&freed, || {
        let mut lines = vec![format!("Freed {}.", indicatif::HumanBytes(freed.bytes))];
        if !freed.kept.is_empty() {
            let kept = first_few(&freed.kept, 20);
            lines.push(format!("Kept until you apply or discard them: {kept}"));
        }
        lines
    })
}
