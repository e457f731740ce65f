//! The keeper: one small process per run that starts every command. It outlives the agent long
//! enough to record the result of the one in flight, and to hand its terminals to the next agent.

mod adoption;
mod background;
mod capture;
mod downloads;
mod host;
mod keyboard;
mod link;
mod log;
mod process;
mod terminal;

pub use adoption::call_waiting_keeper;
pub use process::serve;
