use crate::{sums, Checksum};

pub struct Engine;

impl Checksum for Engine {
    fn checksum(&self, data: &[u8]) -> u16 {
        sums::fletcher(data)
    }
}
