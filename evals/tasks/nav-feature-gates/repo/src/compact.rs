use crate::sums::{self, preferred::*};
use crate::Checksum;

pub struct Engine;

impl Engine {
    pub fn checksum(&self, data: &[u8]) -> u16 {
        sums::parity(data)
    }
}

#[cfg(not(feature = "strict"))]
impl Checksum for Engine {}

#[cfg(feature = "strict")]
impl Checksum for Engine {
    fn checksum(&self, data: &[u8]) -> u16 {
        if cfg!(debug_assertions) {
            light(data)
        } else {
            strong(data)
        }
    }
}
