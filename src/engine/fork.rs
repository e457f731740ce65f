//! A new run from a step of another.

use anyhow::Result;

use super::secrets::Secrets;
use super::{Agent, Options, Run};
use crate::domain::*;
use crate::machine::{OwnChanges, State, require_step};
use crate::workspace::{Objects, Origin};

impl Agent {
    /// It gets a worktree of its own. The other run may be at work.
    pub fn fork(&self, source: &State, step: Option<u32>, options: &Options) -> Result<Run> {
        let answered = source.timeline.step - u32::from(source.has_open_calls());
        let step = step.unwrap_or(answered);
        require_step(step, answered)?;
        let (id, claim) = self.new_id()?;
        let root = &source.run.place.origin;
        let own = self.place(&id, root, root, !source.keeps_checkpoints())?;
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
                    copies.extend(theirs.version(tree, &path)?.map(|version| (path, version)));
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
        let mut run = Run::create(self, (self.store()?, claim), spec, events, None)?;
        run.adjust(options, root)?;
        Ok(run)
    }
}
