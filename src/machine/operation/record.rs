//! What a run's state remembers of an *operation* (an apply, discard, rollback or undo), so that it
//! can be completed after a crash, or undone. Its `Goal` says which of those it is, its `Move` is
//! the plan for the files, and a `Wish` is what the person asked for before planning.

use crate::domain::{Ending, FileMove, Goal, Move, Side, Wish};
use crate::machine::Timeline;

/// An operation that has ended, and can be undone.
#[derive(Clone, Debug, PartialEq)]
pub struct FinishedOperation {
    pub goal: Goal,
    /// `None` if it moved no file.
    pub plan: Option<Move>,
    /// For a rollback: the conversation and checkpoints that it replaced.
    pub timeline: Option<Box<Timeline>>,
    /// How the run had ended before the operation, which an undo brings back.
    pub ending: Option<Ending>,
}

/// An operation that has begun, and may have moved some of its files.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingOperation {
    pub plan: Move,
    /// What is to be done now. It differs from the plan's once the user has edited in between.
    pub files: FileMove,
    /// Whether the files move in the user's checkout or in the run's workspace.
    pub side: Side,
    /// If this undoes an operation that never ended, that operation.
    pub replaces: Option<Box<PendingOperation>>,
}

/// The folder in which an operation, or its undoing, moves files.
pub(super) fn side_of(goal: Goal) -> Side {
    if goal == Goal::Apply {
        Side::Checkout
    } else {
        Side::Workspace
    }
}

impl Wish {
    /// Whether an operation with this goal is what the wish asks for.
    pub(super) fn is_served_by(self, goal: Goal) -> bool {
        match (self, goal) {
            (Self::Rollback { step }, Goal::Rollback { step: begun }) => step == begun,
            (Self::Apply(_), Goal::Apply)
            | (Self::Discard, Goal::Discard)
            | (Self::Undo, Goal::Undo | Goal::UndoRollback) => true,
            _ => false,
        }
    }
}
