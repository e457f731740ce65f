//! The driver: it commits what the machine decides, starts the effects, and recovers them.
//! Every front end goes through [`Agent`] and [`Run`].

mod agent;
mod archive;
mod changes;
mod cleanup;
mod conversation;
mod crew;
mod driver;
mod extend;
mod host;
mod journal;
mod models;
mod options;
mod run;

#[cfg(test)]
mod simulation;

pub use agent::{Agent, Exam, Task};
pub use changes::Applied;
pub use conversation::{ATTACHMENT, Conversation, attach, mode_events, mode_notice};
pub use crew::Crew;
pub use extend::{Clock, Frontend, Live, Question, Silent, Tool};
pub use options::Options;
pub use run::Run;
