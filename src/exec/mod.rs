//! Runs commands, each inside the sandbox that its caller asks for.
//!
//! The agent starts no command itself. It hands a [`Job`] to the run's *keeper*, a second process
//! that survives a crash of the agent. A job's [`Fence`] says what the command may reach. This
//! module knows nothing of tools or permissions.

mod client;
mod container_downloads;
#[cfg(feature = "docker")]
mod docker;
#[cfg(not(feature = "docker"))]
#[path = "no_docker.rs"]
mod docker;
mod environment;
mod error;
mod fence;
mod interrupt;
mod job;
mod keeper;
mod launcher;
mod notes;
pub mod platform;
mod protocol;
mod sight;
mod toolchains;

pub use client::Keeper;
pub use container_downloads::{LISTEN_ARGUMENT, pass_listeners};
pub use docker::docker_version;
pub use environment::{Environment, is_credential};
pub use error::SandboxError;
pub use fence::{Fence, FenceAccess, Mounting, SandboxTier, layer_changes};
pub use interrupt::Interrupt;
pub use job::{CommandOutcome, Exit, Job, JobAction, LOG_BYTES_MAX};
pub use keeper::serve;
pub use notes::Record;
pub use protocol::{KEEPER_ARGUMENT, KeeperSetup};
pub use sight::Sight;
pub use toolchains::{LinkAuthor, ToolchainFinder};
