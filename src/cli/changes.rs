//! Commands about a run's files.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::domain::{count, first_few};
use crate::engine::Run;
use crate::terminal::text::{diff_line, safe};
use crate::terminal::{receipt, say};

fn open(context: &Context, id: &str) -> Result<Run> {
    let mut run = context.agent.open(id)?;
    run.relocate(&context.dir)?;
    Ok(run)
}

#[expect(clippy::disallowed_methods)]
pub fn diff(context: &Context, id: &str, stat: bool) -> Result<u8> {
    let (agent, store) = (&context.agent, context.agent.store()?);
    let id = store.find(id)?;
    let state = agent.view(&store, &id)?;
    // While anything is still at work in there, the last checkpoint is what there is to show.
    let at_work = agent.is_live(&id) || state.in_flight().is_some();
    let (patch, files) = if at_work {
        agent.diff(&state)?
    } else {
        open(context, id.as_str())?.diff()?
    };
    if context.json || stat {
        return context.show(
            json!({"run_id": id, "files": files, "patch": String::from_utf8_lossy(&patch)}),
            || files.chunks(1).flat_map(receipt::stat_lines).collect(),
        );
    }
    if std::io::stdout().is_terminal() {
        String::from_utf8_lossy(&patch)
            .lines()
            .map(diff_line)
            .for_each(say);
    } else {
        _ = std::io::stdout().write_all(&patch);
    }
    Ok(0)
}

#[expect(clippy::fn_params_excessive_bools)]
pub fn apply(context: &Context, id: &str, commit: bool, force: bool) -> Result<u8> {
    let mut run = open(context, id)?;
    let applied = run.apply(commit, force)?;
    context.show(&applied, || {
        let how = if applied.committed { "Committed" } else { "Applied, uncommitted:" };
        let mut lines = [vec![format!("{how} {} in {}", count(applied.files.len(), "file"), run.state().run.place.origin.display())], receipt::stat_lines(&applied.files)].concat();
        lines.push(match (applied.verified, applied.matches_verified_tree) {
            (true, true) => "Your checkout is now exactly the tree that passed the checks.".into(),
            (true, false) => "Your checkout has changed since the run began, so the result differs from the tree that passed. `codeagent verify` checks it.".into(),
            (false, _) => "These changes are not verified. `codeagent verify` runs the checks here.".into(),
        });
        let left: Vec<_> = applied.left_uncommitted.iter().map(|path| path.to_string_lossy()).collect();
        lines.extend((!left.is_empty()).then(|| format!("Left uncommitted, as they build on uncommitted work of yours: {}", safe(&first_few(&left, 8)))));
        lines
    })
}

pub fn discard(context: &Context, id: &str) -> Result<u8> {
    let mut run = context.agent.open(id)?;
    run.discard()?;
    context.show(run.state().summary(), || vec![format!("Discarded run {0}. Until `codeagent gc`, `codeagent diff {0}` still shows its changes.", run.id())])
}

pub fn rollback(context: &Context, id: &str, step: u32, undo: bool) -> Result<u8> {
    let mut run = open(context, id)?;
    let files = if undo {
        run.undo_rollback()?
    } else {
        run.rollback(step)?
    };
    let (id, step) = (run.id(), run.state().timeline.step);
    context.show(json!({"run_id": id, "step": step, "files": files}), || {
        let next = if undo {
            String::new()
        } else {
            format!(" `codeagent rollback {id} --undo` brings it back.")
        };
        [
            vec![format!(
                "Run {id} is at step {step}; that changed {}.{next}",
                count(files.len(), "file")
            )],
            receipt::stat_lines(&files),
        ]
        .concat()
    })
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
        let kept = (!freed.kept.is_empty()).then(|| {
            format!(
                "Kept until you apply or discard them: {}",
                first_few(&freed.kept, 20)
            )
        });
        [format!("Freed {}.", indicatif::HumanBytes(freed.bytes))]
            .into_iter()
            .chain(kept)
            .collect()
    })
}
