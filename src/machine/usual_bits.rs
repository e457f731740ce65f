//! The permissions that a file has when the table of modes does not list it.

use crate::domain::{Bits, EXECUTABLE, FILE, Modes, Version};

/// Whether these are the `usual` permissions of a plain file, or those of a program.
pub fn is_usual_permissions(permissions: u32, usual: u32) -> bool {
    permissions == usual || permissions == Modes::with_execute(usual)
}

/// The usual bits for this version. `None` if they are not known, or if it is no regular file.
pub(super) fn usual_bits(modes: &Modes, version: &Version) -> Option<Bits> {
    let usual = modes.usual()?;
    match version.mode {
        FILE => Some(Bits::File(usual)),
        EXECUTABLE => Some(Bits::File(Modes::with_execute(usual))),
        _ => None,
    }
}
