//! Processes: the keeper that runs every command, and the fences around them.
//! It knows nothing of runs, tools or permissions; callers say what each job may reach.

mod client;
mod docker;
mod environment;
mod interrupt;
mod job;
mod keeper;
pub mod platform;

pub use client::{Keeper, Record};
pub use docker::docker_version;
pub use environment::{Environment, is_credential};
pub use interrupt::Interrupt;
pub use job::*;
pub use keeper::{KEEPER_ARGUMENT, serve};
