//! Language servers: diagnostics after an edit, and definitions, references and hover on request.

mod answers;
mod client;
mod handshake;
mod servers;
mod transport;

pub use servers::{LanguageServers, SpawnLanguageServer, SymbolLookup, any_installed};
