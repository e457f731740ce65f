//! Checksums that deployed devices still expect.

pub fn fletcher(data: &[u8]) -> u16 {
    match (cfg!(feature = "audited"), cfg!(feature = "fast")) {
        (true, true) => super::fletcher(data),
        (true, false) => rotating(data),
        (false, _) => weighted(data),
    }
}

fn rotating(data: &[u8]) -> u16 {
    data.iter().fold(0, |sum: u16, &b| sum.rotate_right(1).wrapping_add(b.into()))
}

fn weighted(data: &[u8]) -> u16 {
    data.iter().fold(0, |sum: u16, &b| sum.wrapping_mul(31) ^ u16::from(b))
}
