//! `grep` and `glob`: in-process, in parallel, and in a stable order.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkState;

use super::{Desk, Glob, Grep, GrepMode, answer};
use crate::domain::{ToolResult, count};
use crate::policy;
use crate::workspace::walker;

const LINE_BYTES_MAX: usize = 300;
const CONTEXT_MAX: usize = 30;
/// A file with a longer line is data, and is skipped from there on.
const BUFFER_BYTES_MAX: usize = 64 << 20;

/// The first texts by path, as many as fit, however many are added in whatever order.
#[derive(Default)]
pub(super) struct Listing {
    texts: BTreeMap<PathBuf, String>,
    bytes: usize,
    pub files: usize,
    pub matches: usize,
}

impl Listing {
    fn add(&mut self, path: &Path, text: String, matches: usize, bytes_max: usize) {
        self.files += 1;
        self.matches += matches;
        self.bytes += text.len();
        self.texts.insert(path.to_owned(), text);
        while let Some(last) = self
            .texts
            .last_entry()
            .filter(|last| self.bytes - last.get().len() > bytes_max)
        {
            self.bytes -= last.remove().len();
        }
    }

    pub fn render(self, bytes_max: usize, what: &str, advice: &str) -> String {
        let mut text: String = self.texts.into_values().collect();
        if text.len() > bytes_max {
            text.truncate(
                text[..text.floor_char_boundary(bytes_max)]
                    .rfind('\n')
                    .map_or(0, |end| end + 1),
            );
            _ = write!(
                text,
                "[Cut. In all: {}{}. {advice}]",
                what.replace("{}", &self.matches.to_string()),
                count(self.files, "file")
            );
        }
        text
    }
}

impl Desk<'_> {
    /// Calls a worker from each thread on every file at or below `root` that may be read. A worker
    /// returns a text and its number of matches.
    pub(super) fn survey<W>(
        &self,
        root: &Path,
        glob: Option<&str>,
        new_worker: impl Fn() -> W,
    ) -> Result<Listing, String>
    where
        W: FnMut(&Path) -> Option<(String, usize)> + Send,
    {
        let wanted = glob.map(|glob| matcher(glob, root)).transpose()?;
        let hides = policy::hides(self.permissions);
        let listing = Mutex::new(Listing::default());
        walker(root).build_parallel().run(|| {
            let mut worker = new_worker();
            let wanted = &wanted;
            let hides = &hides;
            let listing = &listing;
            Box::new(move |entry| {
                if entry.as_ref().is_ok_and(|entry| {
                    entry.depth() > 0
                        && self
                            .off_limits
                            .iter()
                            .any(|path| path.as_os_str() == entry.path())
                }) {
                    return WalkState::Skip;
                }
                let Some(entry) = entry
                    .ok()
                    .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
                else {
                    return WalkState::Continue;
                };
                let path = entry.path();
                // A file that was named outright has been judged already.
                let allowed = entry.depth() == 0
                    || !hides(path.strip_prefix(&self.place.workdir).unwrap_or(path));
                if allowed
                    && wanted.as_ref().is_none_or(|wanted| wanted(path))
                    && let Some((text, matches)) = worker(path)
                {
                    listing
                        .lock()
                        .unwrap_or_else(|poisoned| poisoned.into_inner())
                        .add(path, text, matches, self.output_bytes);
                }
                WalkState::Continue
            })
        });
        Ok(listing
            .into_inner()
            .unwrap_or_else(|poisoned| poisoned.into_inner()))
    }

    pub(super) fn existing(&self, path: Option<&str>) -> Result<PathBuf, String> {
        let path = path.unwrap_or(".");
        let real = self.locate(path);
        real.metadata()
            .map_err(|error| self.explain(path, &real, &error))?;
        Ok(real)
    }

    pub fn grep(&self, call: &Grep) -> ToolResult {
        answer(self.search(call))
    }

    fn search(&self, call: &Grep) -> Result<ToolResult, String> {
        let root = self.existing(call.path.as_deref())?;
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_insensitive(call.ignore_case)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'));
        // `parse(` is far more often meant as text than as a broken expression.
        let (matcher, invalid) = match builder.build(&call.pattern) {
            Ok(matcher) => (matcher, None),
            Err(error) => (
                builder
                    .fixed_strings(true)
                    .build(&call.pattern)
                    .map_err(|_| error.to_string())?,
                Some(error),
            ),
        };
        let context = call.context.min(CONTEXT_MAX);
        let mut searcher = SearcherBuilder::new();
        searcher
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(BUFFER_BYTES_MAX))
            .before_context(context)
            .after_context(context);
        let listing = self.survey(&root, call.glob.as_deref(), || {
            let mut searcher = searcher.build();
            let matcher = matcher.clone();
            move |path: &Path| self.search_file(&mut searcher, &matcher, path, call.mode)
        })?;
        match (listing.files, invalid) {
            (0, Some(error)) => Err(format!(
                "No matches as plain text, and it is not a valid regular expression: {error}"
            )),
            (0, None) => Ok(ToolResult::ok("No matches.")),
            _ => {
                let matches = if call.mode == GrepMode::Files {
                    ""
                } else {
                    "{} matches in "
                };
                Ok(ToolResult::ok(listing.render(
                    self.output_bytes,
                    matches,
                    "Narrow the pattern, path or glob.",
                )))
            }
        }
    }

    fn search_file(
        &self,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        path: &Path,
        mode: GrepMode,
    ) -> Option<(String, usize)> {
        let mut lines = Lines {
            desk: self,
            path,
            name: None,
            mode,
            text: String::new(),
            matches: 0,
        };
        _ = searcher.search_path(matcher, path, &mut lines);
        let text = match mode {
            _ if lines.matches == 0 => return None,
            GrepMode::Lines => lines.text,
            GrepMode::Files => format!("{}\n", self.show(path)),
            GrepMode::Count => format!("{}:{}\n", self.show(path), lines.matches),
        };
        Some((text, lines.matches))
    }

    pub fn glob(&self, call: &Glob) -> ToolResult {
        let list = || {
            let root = self.existing(call.path.as_deref())?;
            let pattern = Path::new(&call.pattern)
                .strip_prefix(&self.place.origin)
                .map(|inner| self.place.workdir.join(inner));
            let pattern = pattern.map_or(call.pattern.clone(), |path| {
                path.to_string_lossy().into_owned()
            });
            let listing = self.survey(&root, Some(&pattern), || {
                |path: &Path| Some((self.show(path) + "\n", 1))
            })?;
            Ok(ToolResult::ok(if listing.files == 0 {
                "No files match. Ignored folders are searched only when given as `path`.".into()
            } else {
                listing.render(self.output_bytes, "", "Narrow the pattern.")
            }))
        };
        answer(list())
    }
}

/// As in an ignore file, a pattern without a slash matches at any depth.
fn matcher(glob: &str, root: &Path) -> Result<impl Fn(&Path) -> bool + Sync + use<>, String> {
    let (negated, glob) = glob
        .strip_prefix('!')
        .map_or((false, glob), |rest| (true, rest));
    let glob = Path::new(glob)
        .strip_prefix(root)
        .map_or(glob.trim_start_matches("./").to_owned(), |inner| {
            inner.to_string_lossy().into_owned()
        });
    let anywhere = !glob.contains('/');
    let compiled = globset::GlobBuilder::new(&glob)
        .literal_separator(true)
        .build()
        .map_err(|error| error.to_string())?
        .compile_matcher();
    let root = root.to_owned();
    Ok(move |path: &Path| {
        let subject = if anywhere {
            path.file_name().map(Path::new)
        } else {
            path.strip_prefix(&root).ok()
        };
        subject.is_some_and(|subject| compiled.is_match(subject)) != negated
    })
}

struct Lines<'a> {
    desk: &'a Desk<'a>,
    path: &'a Path,
    name: Option<String>,
    mode: GrepMode,
    text: String,
    matches: usize,
}

impl Lines<'_> {
    fn push(&mut self, number: Option<u64>, separator: char, line: &[u8]) {
        if self.mode == GrepMode::Lines && self.text.len() <= self.desk.output_bytes {
            let name = self.name.get_or_insert_with(|| self.desk.show(self.path));
            let line = String::from_utf8_lossy(line);
            let line = if line.len() > LINE_BYTES_MAX {
                self.desk.redactor.redact(&line).into_owned().into()
            } else {
                line
            };
            let end = line.floor_char_boundary(LINE_BYTES_MAX);
            let cut = if end < line.trim_end().len() {
                " [line cut]"
            } else {
                ""
            };
            _ = writeln!(
                self.text,
                "{name}{separator}{}{separator}{}{cut}",
                number.unwrap_or(0),
                line[..end].trim_end()
            );
        }
    }
}

impl Sink for Lines<'_> {
    type Error = std::io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> std::io::Result<bool> {
        self.matches += 1;
        self.push(found.line_number(), ':', found.bytes());
        Ok(self.mode != GrepMode::Files)
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext<'_>) -> std::io::Result<bool> {
        self.push(around.line_number(), '-', around.bytes());
        Ok(true)
    }
}
