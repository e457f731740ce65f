//! What the state remembers of an operation.

use crate::domain::{Ending, FileMove, Goal, Move, Side, Wish};
use crate::machine::Timeline;

/// An operation that has ended, and can be undone.
#[derive(Clone, Debug, PartialEq)]
pub struct FinishedOperation {
    pub goal: Goal,
    /// `None` if it moved no file.
    pub plan: Option<Move>,
    /// The timeline that it replaced, if it rewound the run.
    pub timeline: Option<Box<Timeline>>,
    /// The run's ending before it, which an undo brings back.
    pub ending: Option<Ending>,
}

/// An operation that has begun, and may have moved some of its files.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingOperation {
    pub plan: Move,
    /// What is to be done now. It differs from the plan's once the user has edited in between.
    pub files: FileMove,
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
