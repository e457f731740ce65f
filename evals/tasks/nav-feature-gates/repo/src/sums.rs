pub mod legacy;

pub mod preferred {
    pub use super::additive as light;
    #[cfg(not(feature = "embedded"))]
    pub use super::fletcher as strong;
    #[cfg(feature = "embedded")]
    pub use super::legacy::fletcher as strong;
}

pub fn additive(data: &[u8]) -> u16 {
    data.iter().fold(0, |sum, &b| sum.wrapping_add(b.into()))
}

pub fn parity(data: &[u8]) -> u16 {
    data.iter().fold(0, |sum, &b| sum ^ u16::from(b))
}

pub fn fletcher(data: &[u8]) -> u16 {
    let (mut low, mut high) = (0, 0);
    for &byte in data {
        low = (low + u16::from(byte)) % 255;
        high = (high + low) % 255;
    }
    (high << 8) | low
}
