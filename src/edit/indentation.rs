//! Carries the model's new lines over into the file's own indentation.

use std::collections::BTreeMap;

const TAB_COLUMNS: usize = 4;

/// The spaces and tabs at the start of a line.
pub fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// In columns.
fn width(indent: &str) -> usize {
    indent
        .chars()
        .map(|c| if c == '\t' { TAB_COLUMNS } else { 1 })
        .sum()
}

/// How the model's indentation maps to the file's.
pub struct Indents<'a> {
    /// For the width of each indentation that the model quoted, the file's own.
    levels: BTreeMap<usize, &'a str>,
    file_uses_tabs: bool,
}

impl<'a> Indents<'a> {
    /// Learns from the quoted lines and those `found` in the file. `None` if they nest differently,
    /// which in some languages is another program.
    pub fn learn(quoted: &[&str], found: &[&'a str]) -> Option<Self> {
        let mut levels: BTreeMap<usize, &'a str> = BTreeMap::new();
        for (&quoted, &found) in quoted.iter().zip(found) {
            if quoted.trim().is_empty() {
                continue;
            }
            let known = *levels.entry(width(indent(quoted))).or_insert(indent(found));
            if known != indent(found) {
                return None;
            }
        }
        if !levels
            .values()
            .is_sorted_by(|outer, inner| width(outer) < width(inner))
        {
            return None;
        }
        let file_uses_tabs = levels.values().any(|indent| indent.contains('\t'));
        Some(Self {
            levels,
            file_uses_tabs,
        })
    }

    /// The file's indentation for one of the model's. A level that the quote did not show is
    /// worked out from the nearest that it did.
    pub fn translate(&self, indent: &str) -> String {
        let wanted = width(indent);
        let below = self.levels.range(..=wanted).next_back();
        let Some((&known, &in_file)) = below.or(self.levels.first_key_value()) else {
            return indent.to_owned();
        };
        if known == wanted {
            return in_file.to_owned();
        }
        let (model_step, file_step) = self.steps();
        let shift = (wanted as i64 - known as i64) * file_step / model_step;
        let columns = (width(in_file) as i64 + shift).max(0) as usize;
        if self.file_uses_tabs {
            "\t".repeat(columns / TAB_COLUMNS) + &" ".repeat(columns % TAB_COLUMNS)
        } else {
            " ".repeat(columns)
        }
    }

    /// The columns by which the model indents one level, and those by which the file does.
    fn steps(&self) -> (i64, i64) {
        let mut levels = self
            .levels
            .iter()
            .map(|(model, file)| (*model as i64, width(file) as i64));
        match (levels.next(), levels.next()) {
            (Some(outer), Some(inner)) => (inner.0 - outer.0, inner.1 - outer.1),
            (Some((model @ 1.., file)), None) if self.file_uses_tabs => (model, file),
            _ => (1, 1),
        }
    }
}
