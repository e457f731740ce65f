//! The database: journals, their index, and what runs share. A commit is on disk when it returns.

mod claim;
mod connection;
mod facts;
mod inbox;
mod index;
mod journal;
mod open;

#[cfg(test)]
mod tests;

pub use claim::Claim;
pub use connection::{Notice, Store};
pub(crate) use facts::Topic;
pub use index::{Filter, Row};
pub use journal::{JournalCommit, Survives};
pub use open::FORMAT_VERSION;
