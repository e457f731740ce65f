//! What a run knows of the budget that it shares with the other runs of its batch.

/// What is known of the budget that the run shares with others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchBudget {
    /// What the others have spent has to be added up before the next request.
    Untallied,
    /// What the others had spent, since this run's last request.
    Tallied { tokens: u64, cost_usd: f64 },
    /// The run has a budget of its own.
    Left,
}

impl BatchBudget {
    /// The other runs go on spending, so each request needs a new tally.
    pub fn go_stale(&mut self) {
        if *self != Self::Left {
            *self = Self::Untallied;
        }
    }
}
