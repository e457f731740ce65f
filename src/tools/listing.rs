//! Walks the files below a folder in parallel, and lists what was found in them in a stable order.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{WalkBuilder, WalkState};

use super::file_view::FileView;
use crate::domain::count;
use crate::policy;
use crate::workspace::walker;

/// What a search found in one file.
pub struct FileMatches {
    /// Whole lines, ready to be shown.
    pub text: String,
    pub matches: usize,
}

/// The texts of the first files by path: as many as fit, in whatever order they were found.
pub struct Listing {
    texts: BTreeMap<PathBuf, String>,
    bytes: usize,
    bytes_max: usize,
    /// Both counts include what did not fit.
    pub files: usize,
    pub matches: usize,
}

impl Listing {
    fn new(bytes_max: usize) -> Self {
        Self {
            texts: BTreeMap::new(),
            bytes: 0,
            bytes_max,
            files: 0,
            matches: 0,
        }
    }

    fn add(&mut self, path: &Path, found: FileMatches) {
        self.files += 1;
        self.matches += found.matches;
        self.bytes += found.text.len();
        self.texts.insert(path.to_owned(), found.text);
        while let Some(last) = self.texts.last_entry()
            && self.bytes - last.get().len() > self.bytes_max
        {
            self.bytes -= last.remove().len();
        }
    }

    /// A listing that is cut ends with its totals and `advice`. `matches_are` is the plural noun for
    /// the matches, and without it only the files are counted.
    pub fn render(self, matches_are: Option<&str>, advice: &str) -> String {
        let mut text: String = self.texts.into_values().collect();
        if text.len() <= self.bytes_max {
            return text;
        }
        let fitting = &text[..text.floor_char_boundary(self.bytes_max)];
        match fitting.rfind('\n') {
            Some(last_break) => text.truncate(last_break + 1),
            None => text.clear(),
        }
        text.push_str("[Cut. In all: ");
        if let Some(noun) = matches_are {
            _ = write!(text, "{} {noun} in ", self.matches);
        }
        _ = write!(text, "{}. {advice}]", count(self.files, "file"));
        text
    }
}

impl FileView<'_> {
    /// Looks into every file at or below `root` that may be read and fits `glob`. Each thread gets
    /// a searcher of its own from `new_searcher`.
    pub(super) fn search_files<S>(
        &self,
        root: &Path,
        glob: Option<&str>,
        new_searcher: impl Fn() -> S,
    ) -> Result<Listing, String>
    where
        S: FnMut(&Path) -> Option<FileMatches> + Send,
    {
        let filter = match glob {
            Some(glob) => Some(GlobFilter::new(glob, root)?),
            None => None,
        };
        let hides = policy::hides(self.permissions, self.path_tools);
        let is_wanted = |entry: &ignore::DirEntry| {
            let path = entry.path();
            let inside = path.strip_prefix(&self.place.workdir).unwrap_or(path);
            // A file that was named outright has been judged by the permission table already.
            let is_named = entry.depth() == 0;
            entry.file_type().is_some_and(|kind| kind.is_file())
                && (is_named || !hides(inside))
                && filter.as_ref().is_none_or(|filter| filter.admits(path))
        };
        let listing = Mutex::new(Listing::new(self.output_bytes));
        self.walker_at(root).build_parallel().run(|| {
            let mut search = new_searcher();
            let is_wanted = &is_wanted;
            let listing = &listing;
            Box::new(move |entry| {
                let Ok(entry) = entry else {
                    return WalkState::Continue;
                };
                if entry.depth() > 0 && self.is_off_limits(entry.path()) {
                    return WalkState::Skip;
                }
                if is_wanted(&entry)
                    && let Some(found) = search(entry.path())
                {
                    let mut listing = listing.lock().unwrap_or_else(PoisonError::into_inner);
                    listing.add(entry.path(), found);
                }
                WalkState::Continue
            })
        });
        Ok(listing.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Ignored files are left out, unless the model has asked for a folder that is itself ignored.
    fn walker_at(&self, root: &Path) -> WalkBuilder {
        let mut builder = walker(root);
        if !root.starts_with(&self.place.workdir) {
            // The rules above a dependency's source, as in a version manager's clone, ignore it all.
            builder.parents(false);
        } else if is_ignored(&self.place.workdir, root) {
            builder.standard_filters(false);
        }
        if let Some(additions) = self.sight.and_then(|sight| sight.additions_to(root)) {
            builder.add(additions);
        }
        builder
    }

    fn is_off_limits(&self, path: &Path) -> bool {
        let mut barred = self.off_limits.iter();
        barred.any(|barred| barred.as_os_str() == path)
    }
}

/// Whether a search of the whole workspace would pass over `folder`, or over all that it holds.
fn is_ignored(workdir: &Path, folder: &Path) -> bool {
    if folder == workdir || !folder.is_dir() {
        return false;
    }
    let target = folder.to_owned();
    let mut builder = walker(workdir);
    builder.filter_entry(move |entry| {
        target.starts_with(entry.path()) || entry.path().parent() == Some(&target)
    });
    let mut entries = builder.build().flatten();
    !entries.any(|entry| entry.path().parent() == Some(folder))
}

/// A pattern such as `src/**/*.{rs,py}`. As in an ignore file, one without a slash matches at any
/// depth, and `!` turns it round.
struct GlobFilter<'a> {
    root: &'a Path,
    pattern: Gitignore,
    has_folders: bool,
    negated: bool,
}

impl<'a> GlobFilter<'a> {
    fn new(glob: &str, root: &'a Path) -> Result<Self, String> {
        let negated = glob.starts_with('!');
        let glob = glob.strip_prefix('!').unwrap_or(glob);
        let glob = match Path::new(glob).strip_prefix(root) {
            Ok(inside) => inside.to_string_lossy(),
            Err(_) => glob.trim_start_matches("./").into(),
        };
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        // After a slash, a first `#` or `!` is an ordinary character.
        let pattern = builder
            .add_line(None, &format!("/{glob}"))
            .and_then(|builder| builder.build())
            .map_err(|error| error.to_string().replacen("'/", "'", 1))?;
        Ok(Self {
            root,
            pattern,
            has_folders: glob.contains('/'),
            negated,
        })
    }

    fn admits(&self, path: &Path) -> bool {
        let subject = if self.has_folders {
            path.strip_prefix(self.root).ok()
        } else {
            path.file_name().map(Path::new)
        };
        let is_folder = false;
        let fits = subject.is_some_and(|path| self.pattern.matched(path, is_folder).is_ignore());
        fits != self.negated
    }
}

/// How a search for `pattern` is shown to a person.
pub fn search_subject(pattern: &str, path: Option<&str>) -> String {
    match path {
        Some(path) => format!("{pattern} in {path}"),
        None => pattern.to_owned(),
    }
}
