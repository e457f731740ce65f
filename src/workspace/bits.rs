//! The permissions of a folder's files and folders, which git's trees do not hold.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use crate::domain::{Bits, Modes};

/// For a project without any file.
const DEFAULT_BITS: u32 = 0o644;

#[derive(Default)]
pub struct BitsTable {
    /// Until it is known what is usual, every path; from then on, only the others.
    entries: BTreeMap<PathBuf, Bits>,
    usual: Option<u32>,
}

fn is_usual(bits: Bits, usual: u32) -> bool {
    match bits {
        Bits::File(bits) => bits == usual || bits == Modes::with_execute(usual),
        Bits::Folder(bits) => bits == Modes::with_execute(usual),
        Bits::EmptyFolder(_) => false,
    }
}

impl BitsTable {
    pub fn set(&mut self, path: &Path, bits: Option<Bits>) {
        // A name that is not UTF-8 cannot be stored.
        let has_name = path.to_str().is_some_and(|name| !name.is_empty());
        match bits {
            Some(bits) if has_name && !self.usual.is_some_and(|usual| is_usual(bits, usual)) => {
                self.entries.insert(path.to_owned(), bits);
            }
            _ => _ = self.entries.remove(path),
        }
    }

    pub fn forget_file(&mut self, path: &Path) {
        if matches!(self.entries.get(path), Some(Bits::File(_))) {
            self.entries.remove(path);
        }
    }

    pub fn forget_folder(&mut self, path: &Path) {
        if !matches!(self.entries.get(path), Some(Bits::File(_))) {
            self.entries.remove(path);
        }
    }

    pub fn forget_folders(&mut self) {
        self.entries.retain(|_, bits| matches!(bits, Bits::File(_)));
    }

    pub fn modes(&mut self, earlier_usual: Option<u32>) -> Modes {
        let usual = self
            .usual
            .or(earlier_usual)
            .unwrap_or_else(|| self.most_common());
        self.usual = Some(usual);
        self.entries.retain(|_, bits| !is_usual(*bits, usual));
        let mut modes = Modes(self.entries.clone());
        modes.0.insert(PathBuf::new(), Bits::File(usual));
        modes
    }

    fn most_common(&self) -> u32 {
        let mut counts = HashMap::new();
        for bits in self.entries.values() {
            if let Bits::File(bits) = bits {
                *counts.entry(bits & 0o666).or_insert(0) += 1;
            }
        }
        let most = counts
            .into_iter()
            .max_by_key(|(bits, count)| (*count, *bits));
        most.map_or(DEFAULT_BITS, |(bits, _)| bits)
    }
}
