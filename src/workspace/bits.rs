//! The permissions of a folder's files and folders, which git's trees do not hold.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::domain::{Bits, ModeChanges, Modes};

/// For a project without any file.
const DEFAULT_BITS: u32 = 0o644;

/// The permissions that a scanner has seen.
#[derive(Default)]
pub struct BitsTable {
    /// Until it is known what is usual, every path; from then on, only the others.
    entries: Modes,
    /// The permissions of most plain files.
    usual: Option<u32>,
}

fn is_usual(bits: Bits, usual: u32) -> bool {
    match bits {
        Bits::File(bits) => crate::machine::is_usual_permissions(bits, usual),
        Bits::Folder(bits) => bits == Modes::with_execute(usual),
        Bits::EmptyFolder(_) => false,
    }
}

impl BitsTable {
    /// `None` takes the path out of the table.
    pub fn set(&mut self, path: &Path, bits: Option<Bits>) {
        // A name that is not UTF-8 cannot be stored.
        if path.to_str().is_none_or(str::is_empty) {
            return;
        }
        match bits {
            Some(bits) if !self.usual.is_some_and(|usual| is_usual(bits, usual)) => {
                self.entries.0.insert(path.to_owned(), bits);
            }
            _ => _ = self.entries.0.remove(path),
        }
    }

    pub fn forget_file(&mut self, path: &Path) {
        if matches!(self.entries.0.get(path), Some(Bits::File(_))) {
            self.entries.0.remove(path);
        }
    }

    pub fn forget_folder(&mut self, path: &Path) {
        if !matches!(self.entries.0.get(path), Some(Bits::File(_))) {
            self.entries.0.remove(path);
        }
    }

    pub fn forget_folders(&mut self) {
        self.entries
            .0
            .retain(|_, bits| matches!(bits, Bits::File(_)));
    }

    /// What has changed since the `earlier` table. The first call settles what is usual.
    pub fn changes_since(&mut self, earlier: &Modes) -> ModeChanges {
        if self.usual.is_none() {
            let usual = earlier.usual().unwrap_or_else(|| self.most_common());
            self.usual = Some(usual);
            self.entries.0.retain(|_, bits| !is_usual(*bits, usual));
            self.entries.0.insert(PathBuf::new(), Bits::File(usual));
        }
        earlier.changes_to(&self.entries)
    }

    fn most_common(&self) -> u32 {
        let mut counts = HashMap::new();
        for bits in self.entries.0.values() {
            if let Bits::File(bits) = bits {
                *counts.entry(bits & 0o666).or_insert(0) += 1;
            }
        }
        let most = counts
            .into_iter()
            .max_by_key(|(bits, count)| (*count, *bits));
        match most {
            Some((bits, _)) => bits,
            None => DEFAULT_BITS,
        }
    }
}
