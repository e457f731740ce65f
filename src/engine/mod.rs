//! Runs tasks: commits what the machine decides, performs the effects, and recovers them.
//! Every front end goes through [`Agent`] and [`Run`]. Start reading at `driver.rs`, the loop.

mod adjust;
mod agent;
mod approvals;
mod archive;
mod attachments;
mod batch;
mod changes;
mod checkout_gate;
mod choose;
mod cleanup;
mod control;
mod conversation;
mod create;
mod driver;
mod extend;
mod find;
mod fork;
mod journal;
mod look;
mod named_paths;
mod operate;
mod options;
mod parts;
mod pool;
mod queue;
mod run;
pub mod schedules;
mod secrets;
mod settings;
mod standalone;
mod task;
mod world;

#[cfg(test)]
mod simulation;

pub use agent::Agent;
pub use attachments::{ATTACHMENT, attach};
pub use batch::{BatchOrder, Pick, pick};
pub use changes::{Applied, Moved};
pub use conversation::{Conversation, mode_events};
pub use extend::{Clock, Frontend, Live, Question, Silent, Tool};
pub use options::Options;
pub use pool::RunPool;
pub use run::Run;
pub use task::{EvalConditions, Task};
