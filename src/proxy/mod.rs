//! The sandbox's only way out: a proxy that lets through downloads from known hosts.
//!
//! It ends TLS itself and sends each request anew, so no byte passes unread. `connection` finds
//! what a client asks for, `gateway` judges it, and `upstream` fetches it.

mod authority;
mod authorization;
mod connection;
mod file_hosts;
mod gateway;
mod handle;
mod hosts;
mod messages;
mod queries;
mod refusal;
mod registries;
mod setup;
mod target;
#[cfg(test)]
mod tests;
mod upstream;
mod visits;

pub use handle::Proxy;
pub use setup::ProxySetup;
