//! A new run from a step of another.

use anyhow::Result;

use super::create::Placement;
use super::secrets::Secrets;
use super::{Agent, Options, Run};
use crate::domain::*;
use crate::machine::{OwnChanges, State, require_step};
use crate::workspace::{Objects, Origin};

impl Agent {
    /// A new run with the conversation and files of `source` after `step`, in a worktree of its
    /// own. `source` may be at work.
    pub(crate) fn fork(&self, source: &State, step: Option<u32>, options: &Options) -> Result<Run> {
        let answered = source.timeline.step - u32::from(source.has_open_calls());
        let step = step.unwrap_or(answered);
        require_step(step, answered)?;
        let (id, claim) = self.new_id()?;
        let root = &source.run.place.origin;
        let placement = if source.keeps_checkpoints() {
            Placement::Worktree
        } else {
            Placement::InPlace
        };
        let own = self.place(&id, root, root, placement)?;
        let place = Place {
            workdir: own.workdir,
            branch: own.branch,
            ..source.run.place.clone()
        };
        let spec = RunSpec {
            id,
            kind: RunKind::Task,
            batch: None,
            place,
            ..source.run.clone()
        };
        let mut trees = None;
        let mut copies = Vec::new();
        if source.timeline.tree().is_some() {
            let origin = Origin::open(root)?;
            let theirs = Objects::open_to_look(&self.site_of(&source.run).store, &origin)?;
            trees = source.changes_to_fork(&theirs, step)?;
            if let Some((base, tree)) = &trees {
                let ours = Objects::open(&self.site_of(&spec).store, &origin)?;
                ours.unpack(&theirs.pack([base, tree].into_iter())?)?;
                let own = OwnChanges {
                    base: base.clone(),
                    tree: tree.clone(),
                    mixed: Vec::new(),
                };
                for path in source.withheld(&theirs, &own)? {
                    if let Some(version) = theirs.version(tree, &path)? {
                        copies.push((path, version));
                    }
                }
            }
        }
        Secrets::copy(self, &source.run.id, &spec.id)?;
        let messages = source.timeline.messages_until(step).to_vec();
        let mut events = vec![Event::Forked {
            from: source.run.id.clone(),
            messages,
            trees,
        }];
        if !copies.is_empty() {
            events.push(Event::CopiesFound { files: copies });
        }
        if let Some(prompt) = &source.prompt {
            events.push(Event::Prepared {
                prompt: (**prompt).clone(),
                checks: source.checks.clone(),
            });
        }
        let store = self.store()?;
        let config = self.config_of(&spec)?;
        let mut run = Run::create(self, (store, claim), spec, events, config)?;
        run.adjust(options, root)?;
        Ok(run)
    }
}
