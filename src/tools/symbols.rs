//! `symbols`: outlines and definitions, parsed on demand.

use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Desk, Symbols, answer};
use crate::domain::ToolResult;
use crate::syntax::{Definition, Language, SOURCE_BYTES_MAX, Source};
use crate::text::read_text;

/// Beyond this, an outline would be cut anyway.
const OUTLINED_FILES_MAX: usize = 400;
const BODY_LINES_MAX: usize = 60;

fn source_text(path: &Path) -> Option<String> {
    Language::of(path)?;
    if path.metadata().ok()?.len() > SOURCE_BYTES_MAX as u64 {
        return None;
    }
    read_text(path).ok()
}

impl Desk<'_> {
    pub fn symbols(&self, call: &Symbols) -> ToolResult {
        answer(self.existing(call.path.as_deref()).and_then(|root| {
            match call.name.as_deref().filter(|name| !name.is_empty()) {
                Some(name) => self.definitions(&root, name),
                None => self.outline(&root),
            }
        }))
    }

    fn outline(&self, root: &Path) -> Result<ToolResult, String> {
        let one_file = root.is_file();
        let sources = AtomicUsize::new(0);
        let outline = |path: &Path| {
            let text = source_text(path)?;
            if sources.fetch_add(1, Ordering::Relaxed) >= OUTLINED_FILES_MAX {
                return None;
            }
            let definitions = Source::parse(path, &text)?.outline();
            let line = |d: &Definition| {
                format!(
                    "{}-{}\t{}{}\n",
                    d.lines.0,
                    d.lines.1,
                    "  ".repeat(d.depth),
                    d.header
                )
            };
            let mut names: Vec<_> = definitions
                .iter()
                .filter(|d| d.depth == 0)
                .map(|d| d.name.as_str())
                .collect();
            names.dedup();
            Some((
                if one_file {
                    definitions.iter().map(line).collect()
                } else {
                    format!("{}: {}\n", self.show(path), names.join(", "))
                },
                1,
            ))
        };
        let listing = self.survey(root, None, || outline)?;
        if sources.into_inner() > OUTLINED_FILES_MAX {
            return Err(format!(
                "There are over {OUTLINED_FILES_MAX} source files here. Give a smaller folder, or a name."
            ));
        }
        match listing.render(self.output_bytes, "", "Give a smaller path.") {
            text if text.is_empty() => {
                Err("No definitions in Rust, Python, JavaScript, TypeScript or Go here.".into())
            }
            text => Ok(ToolResult::ok(text)),
        }
    }

    /// `name` may be qualified, as in `Type.method` or `Type::method`.
    fn definitions(&self, root: &Path, name: &str) -> Result<ToolResult, String> {
        let mut parts = name.rsplit(['.', ':']).filter(|part| !part.is_empty());
        let last = parts.next().unwrap_or(name);
        let parent = parts.next();
        let find = |path: &Path| {
            let text = source_text(path).filter(|text| text.contains(last))?;
            let in_module = |parent: &str| {
                path.iter().any(|part| {
                    Path::new(part)
                        .file_stem()
                        .is_some_and(|stem| stem == parent)
                })
            };
            let fits = |d: &Definition| {
                d.name == last
                    && parent.is_none_or(|parent| {
                        d.parent.as_deref() == Some(parent) || in_module(parent)
                    })
            };
            let found: Vec<_> = Source::parse(path, &text)?
                .outline()
                .into_iter()
                .filter(fits)
                .collect();
            let mut shown = String::new();
            for Definition {
                lines: (first, end),
                ..
            } in &found
            {
                _ = writeln!(shown, "{}:{first}-{end}", self.show(path));
                let lines = text
                    .lines()
                    .enumerate()
                    .take(*end)
                    .skip(first - 1)
                    .take(BODY_LINES_MAX);
                for (index, line) in lines {
                    _ = writeln!(
                        shown,
                        "{}\t{}",
                        index + 1,
                        &line[..line.floor_char_boundary(300)]
                    );
                }
                if end - first >= BODY_LINES_MAX {
                    _ = writeln!(
                        shown,
                        "[Go on with read_file offset={}.]",
                        first + BODY_LINES_MAX
                    );
                }
            }
            (!found.is_empty()).then_some((shown, found.len()))
        };
        let listing = self.survey(root, None, || find)?;
        if listing.files == 0 {
            return Err(format!("No definition of {name} was found. Try grep."));
        }
        let many = listing.matches > 3;
        let text = listing.render(
            self.output_bytes,
            "{} definitions in ",
            "Give a path, or Type.name.",
        );
        // With many, each place and its first line tell them apart.
        let lines: Vec<&str> = text.lines().collect();
        let brief = lines.iter().enumerate().filter(|(index, line)| {
            !line.contains('\t') || *index > 0 && !lines[index - 1].contains('\t')
        });
        Ok(ToolResult::ok(if many {
            brief.map(|(_, line)| format!("{line}\n")).collect()
        } else {
            text
        }))
    }
}

/// Where `name` stands as a word, on `line` if given: line and UTF-16 column, both from 0.
pub fn position_of(text: &str, name: &str, line: Option<usize>) -> Option<(usize, usize)> {
    let name = name
        .rsplit(['.', ':'])
        .next()
        .filter(|name| !name.is_empty())?;
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    text.lines()
        .enumerate()
        .filter(|(index, _)| line.is_none_or(|line| line == index + 1))
        .find_map(|(index, content)| {
            let stands_alone = |at: &usize| {
                !content[..*at].ends_with(is_word)
                    && !content[at + name.len()..].starts_with(is_word)
            };
            let at = content
                .match_indices(name)
                .map(|(at, _)| at)
                .find(stands_alone)?;
            Some((index, content[..at].encode_utf16().count()))
        })
}
