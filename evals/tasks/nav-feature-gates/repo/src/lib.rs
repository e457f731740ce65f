//! Appends a checksum to each record.

#[cfg_attr(all(feature = "tiny", not(feature = "fast")), path = "compact.rs")]
mod engine;
pub mod sums;

pub use engine::Engine;

pub trait Checksum {
    fn checksum(&self, data: &[u8]) -> u16 {
        sums::additive(data)
    }
}

fn append<C: Checksum>(engine: &C, data: &[u8]) -> Vec<u8> {
    [data, &engine.checksum(data).to_be_bytes()].concat()
}

/// The record followed by its checksum.
pub fn seal(data: &[u8]) -> Vec<u8> {
    append(&Engine, data)
}

/// A fingerprint for log lines.
pub fn fingerprint(data: &[u8]) -> u16 {
    Engine.checksum(data)
}
