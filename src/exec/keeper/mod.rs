//! The keeper: one small process per run that starts every command and outlives the agent just
//! long enough to record the result of the one in flight.

mod background;
mod capture;
mod host;
mod process;

pub use process::serve;
