//! The part of a run that a rollback rewinds: the conversation and the files, step by step.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::gate::Gate;
use crate::context;
use crate::domain::*;

/// A step is one turn of the model, with its calls. Step 0 is the start.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    pub messages: Vec<Arc<Message>>,
    /// The number of model turns in `messages`.
    pub step: u32,
    /// The first is the starting tree. Each differs from the one before.
    pub checkpoints: Vec<Checkpoint>,
    /// How requests shorten `messages`.
    pub compaction: Compaction,
    /// The gate's latest report.
    pub report: Option<Report>,
    pub(super) gate: Gate,
    /// What the run did to files outside the checkpoints, and in which step.
    pub(super) displaced: Vec<(u32, Displaced)>,
    /// Files that the run made by copying ignored ones of the user's.
    pub copies: Vec<(PathBuf, Version)>,
    /// The first step that can be rolled back to. `gc` has removed the earlier checkpoints.
    pub(super) held_from: u32,
    pub test_changes_accepted: bool,
    /// Changed files that a person has accepted as they are, with no check to exercise them.
    pub(super) waived: Vec<PathBuf>,
    /// The commands that the model has added to the checks.
    pub(super) added_checks: Vec<String>,
    /// Those of them that have run.
    pub(super) kept_checks: Vec<String>,
    /// The checks have to run in full, and even if nothing changed.
    pub verify_requested: bool,
    /// The run has changed files since a person last spoke.
    pub changed_this_turn: bool,
    pub plan: Vec<PlanItem>,
    /// The AGENTS.md files below the root that the model has been shown.
    pub instructions: BTreeMap<PathBuf, String>,
    /// The size of the history as requests show it.
    pub view_bytes: usize,
    /// The `pre_finish` hooks have seen the model's latest claim to be done.
    pub(super) hooks_consulted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub tree: TreeId,
    /// The last model turn whose changes it holds.
    pub step: u32,
    /// Who made the changes since the checkpoint before.
    pub cause: Cause,
    pub modes: Arc<Modes>,
}

impl Timeline {
    /// The starting tree.
    pub fn base(&self) -> Option<&TreeId> {
        self.checkpoints.first().map(|point| &point.tree)
    }

    /// The tree of the latest checkpoint.
    pub fn tree(&self) -> Option<&TreeId> {
        self.checkpoints.last().map(|point| &point.tree)
    }

    /// The checkpoints up to the end of a step, and the later ones.
    pub fn split_at(&self, step: u32) -> (&[Checkpoint], &[Checkpoint]) {
        self.checkpoints
            .split_at(self.checkpoints.partition_point(|point| point.step <= step))
    }

    /// The conversation up to the end of a step, its tool results included.
    pub fn messages_until(&self, step: u32) -> &[Arc<Message>] {
        let mut turns = 0;
        // The first message is the task, which every step has.
        for (index, message) in self.messages.iter().enumerate().skip(1) {
            if matches!(**message, Message::Assistant(_)) {
                turns += 1;
            }
            let prompts_a_turn = matches!(**message, Message::User { .. } | Message::Notice { .. });
            if turns > step || (turns == step && prompts_a_turn) {
                return &self.messages[..index];
            }
        }
        &self.messages
    }

    /// The model's closing words, if its last turn claimed that the task is done.
    pub fn claim(&self) -> Option<&str> {
        match &**self.messages.last()? {
            Message::Assistant(reply) if reply.calls.is_empty() => Some(&reply.text),
            _ => None,
        }
    }

    /// The gate's report, unless the files have changed since.
    pub fn current_report(&self) -> Option<&Report> {
        let report = self.report.as_ref()?;
        if self.tree() == Some(&report.tree) {
            Some(report)
        } else {
            None
        }
    }

    pub(super) fn push(&mut self, message: Message) {
        match message {
            Message::Assistant(_) => self.step += 1,
            Message::User { .. } => self.changed_this_turn = false,
            Message::Notice { .. } | Message::Tool { .. } => {}
        }
        self.gate = Gate::Idle;
        self.hooks_consulted = false;
        self.verify_requested = false;

        self.messages.push(Arc::new(message));
        self.view_bytes +=
            context::view_bytes(&self.messages, &self.compaction, self.messages.len() - 1);
    }

    /// Keeps a check that the model added once it has run. One that cannot be started the first
    /// time was mistyped, and is dropped.
    pub(super) fn settle_added_check(&mut self, command: &String, status: CheckStatus) {
        if !self.added_checks.contains(command) || self.kept_checks.contains(command) {
            return;
        }
        if status == CheckStatus::Unavailable {
            self.added_checks.retain(|added| added != command);
        } else {
            self.kept_checks.push(command.clone());
        }
    }

    pub(super) fn compact(&mut self, compaction: Compaction) {
        self.view_bytes = context::view_bytes(&self.messages, &compaction, 0);
        self.compaction = compaction;
    }

    pub fn modes(&self) -> Arc<Modes> {
        self.checkpoints
            .last()
            .map(|point| point.modes.clone())
            .unwrap_or_default()
    }

    /// The user's latest version of each file outside the checkpoints that the run has overwritten.
    pub fn users_versions(&self) -> BTreeMap<PathBuf, Version> {
        let mut versions = BTreeMap::new();
        for (_, file) in &self.displaced {
            if let Some(version) = &file.saved
                && version.folder_bits().is_none()
            {
                versions.insert(file.path.clone(), version.clone());
            }
        }
        versions
    }

    /// The user's latest version of a file outside the checkpoints that the run has overwritten.
    pub(super) fn last_saved(&self, path: &Path) -> Option<&Version> {
        for (_, file) in self.displaced.iter().rev() {
            if file.path == path && file.saved.is_some() {
                return file.saved.as_ref();
            }
        }
        None
    }

    /// Adds a checkpoint that changes no modes.
    pub(super) fn save_tree(&mut self, tree: &TreeId, cause: Cause, step: u32) {
        let layer = Layer {
            tree: tree.clone(),
            cause,
            modes: ModeChanges::new(),
        };
        self.save(&layer, step);
    }

    /// Adds a layer as a checkpoint, unless it changes nothing.
    pub(super) fn save(&mut self, layer: &Layer, step: u32) {
        let differs = self.tree() != Some(&layer.tree);
        if !differs && layer.modes.is_empty() {
            return;
        }
        let mut modes = self.modes();
        if !layer.modes.is_empty() {
            Arc::make_mut(&mut modes).change(&layer.modes);
        }
        let step = match self.checkpoints.last() {
            Some(last) => step.max(last.step),
            None => 0,
        };
        if differs && layer.cause == Cause::Run && !self.checkpoints.is_empty() {
            self.changed_this_turn = true;
        }
        if differs {
            self.test_changes_accepted = false;
            self.waived.clear();
        }
        self.checkpoints.push(Checkpoint {
            tree: layer.tree.clone(),
            step,
            cause: layer.cause,
            modes,
        });
    }

    pub(super) fn drop_checkpoints(&mut self) {
        self.checkpoints.clear();
        self.displaced.clear();
        self.copies.clear();
        self.held_from = self.step;
    }

    /// The timeline as it was at the end of a step.
    pub(super) fn until(&self, step: u32) -> Self {
        let mut rewound = Self {
            messages: self.messages_until(step).to_vec(),
            step,
            checkpoints: self.split_at(step).0.to_vec(),
            copies: self.copies.clone(),
            held_from: self.held_from,
            ..Self::default()
        };
        let mut restored = BTreeSet::new();
        for (at, file) in &self.displaced {
            if *at > step && file.saved.is_some() {
                restored.insert(&file.path);
            }
        }
        for (at, file) in &self.displaced {
            // A file without a copy stays as the later steps left it.
            if *at <= step || !restored.contains(&file.path) {
                rewound.displaced.push((step.min(*at), file.clone()));
            }
        }
        if self.compaction.reasoning_from <= rewound.messages.len() {
            rewound.compact(self.compaction.clone());
        } else {
            rewound.compact(Compaction {
                reasoning_from: rewound.messages.len(),
                ..Compaction::default()
            });
        }
        rewound
    }
}
