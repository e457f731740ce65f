//! The error for an event that the machine refuses.

/// An event that cannot follow the ones before it.
#[derive(Debug, PartialEq)]
pub struct Illegal(pub(super) String);

impl std::fmt::Display for Illegal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "illegal transition: {}", self.0)
    }
}

impl std::error::Error for Illegal {}

/// Refuses the event unless the rule holds.
pub(super) fn require(holds: bool, rule: &str) -> Result<(), Illegal> {
    if holds {
        Ok(())
    } else {
        Err(Illegal(rule.to_owned()))
    }
}
