//! The part of a run that a rollback rewinds: the conversation and the files, step by step.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::context;
use crate::domain::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    pub messages: Vec<Arc<Message>>,
    /// The number of model turns in `messages`.
    pub step: u32,
    /// The first is the starting tree. Neighbours differ.
    pub checkpoints: Vec<Checkpoint>,
    pub compaction: Compaction,
    /// The gate's latest report.
    pub report: Option<Report>,
    /// Whether `report` answers the model's latest claim.
    pub(super) judged: bool,
    pub test_changes_accepted: bool,
    /// The checks have to run in full, and even if nothing changed.
    pub verify_requested: bool,
    /// The run has changed files since a person last spoke.
    pub changed_this_turn: bool,
    pub plan: Vec<PlanItem>,
    pub instructions: BTreeMap<PathBuf, String>,
    /// The size of the history as requests show it.
    pub view_bytes: usize,
    pub(super) hooks_consulted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub tree: TreeId,
    /// The last model turn whose changes it holds.
    pub step: u32,
    /// What it adds to the one before was not the run's doing.
    pub outside: bool,
}

impl Timeline {
    pub fn base(&self) -> Option<&TreeId> {
        self.checkpoints.first().map(|point| &point.tree)
    }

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
        let end = self.messages.iter().skip(1).position(|message| {
            turns += u32::from(matches!(**message, Message::Assistant(_)));
            turns > step
                || turns == step
                    && matches!(**message, Message::User { .. } | Message::Notice { .. })
        });
        &self.messages[..end.map_or(self.messages.len(), |index| index + 1)]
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
        self.report
            .as_ref()
            .filter(|report| Some(&report.tree) == self.tree())
    }

    pub(super) fn push(&mut self, message: Message) {
        self.step += u32::from(matches!(message, Message::Assistant(_)));
        (self.judged, self.hooks_consulted, self.verify_requested) = (false, false, false);
        self.changed_this_turn &= !matches!(message, Message::User { .. });
        self.messages.push(Arc::new(message));
        self.view_bytes +=
            context::view_bytes(&self.messages, &self.compaction, self.messages.len() - 1);
    }

    pub(super) fn compact(&mut self, compaction: Compaction) {
        self.view_bytes = context::view_bytes(&self.messages, &compaction, 0);
        self.compaction = compaction;
    }

    /// Returns whether the files differ from the last checkpoint.
    pub(super) fn save(&mut self, tree: &TreeId, step: u32, outside: bool) -> bool {
        let differs = self.tree() != Some(tree);
        if differs {
            let step = self
                .checkpoints
                .last()
                .map_or(0, |last| step.max(last.step));
            self.checkpoints.push(Checkpoint {
                tree: tree.clone(),
                step,
                outside,
            });
            self.test_changes_accepted = false;
            self.changed_this_turn |= !outside && self.checkpoints.len() > 1;
        }
        differs
    }

    /// `tree` is that step's tree with the user's later edits kept.
    pub(super) fn rewound(&self, step: u32, tree: &TreeId) -> Self {
        let mut rewound = Self {
            checkpoints: self.split_at(step).0.to_vec(),
            ..Self::default()
        };
        (rewound.messages, rewound.step) = (self.messages_until(step).to_vec(), step);
        let still_fits = self.compaction.reasoning_from <= rewound.messages.len();
        let afresh = Compaction {
            reasoning_from: rewound.messages.len(),
            ..Compaction::default()
        };
        rewound.compact(if still_fits {
            self.compaction.clone()
        } else {
            afresh
        });
        rewound.save(tree, step, true);
        rewound
    }
}
