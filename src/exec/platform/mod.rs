//! Everything that differs between operating systems.

#[cfg(target_os = "linux")]
mod layers;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
pub use {linux::OsSandbox, processes::*};

#[cfg(not(target_os = "linux"))]
mod macos;
#[cfg(not(target_os = "linux"))]
pub use macos::*;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

mod opens;
pub use opens::{OpenWatch, Opens};

mod unix;
pub use unix::{find_program, ignores, make_fifo};

mod caps;
mod cgroups;
pub use caps::{CapMeans, Caps};
