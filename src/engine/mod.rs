//! It commits what the machine decides, performs the effects, and recovers them.
//! Every front end goes through [`Agent`] and [`Run`].

mod agent;
mod archive;
mod batch;
mod changes;
mod choose;
mod cleanup;
mod conversation;
mod crew;
mod driver;
mod extend;
mod fork;
mod journal;
mod look;
mod operate;
mod options;
mod parts;
mod queue;
mod run;
pub mod schedules;
mod secrets;
mod standalone;
mod world;

#[cfg(test)]
mod simulation;

pub use agent::{Agent, Exam, Task};
pub use batch::{BatchOrder, Pick, pick};
pub use changes::{Applied, Moved};
pub use conversation::{ATTACHMENT, Conversation, attach, mode_events};
pub use crew::Crew;
pub use extend::{Clock, Frontend, Live, Question, Silent, Tool};
pub use options::Options;
pub use run::Run;
