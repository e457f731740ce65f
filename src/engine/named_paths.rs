//! Finds the paths outside the checkout that a person names, so that the run may read them.

use std::path::{Component, Path, PathBuf};

use super::attachments::ATTACHMENT;
use crate::config::Dirs;
use crate::policy::normalize;
use crate::workspace::resolve;

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// Besides spaces and quotes, what may stand before a path.
const OPENERS: [char; 8] = ['(', '[', '<', '=', '@', ',', '“', '‘'];
const CLOSERS: [char; 14] = [
    '.', ',', ':', ';', '?', '!', ')', ']', '>', '"', '\'', '`', '”', '’',
];
/// A pasted log can name thousands, and each that counts is a mount for every command.
const MENTIONS_MAX: usize = 1000;
const PATHS_MAX: usize = 32;
/// The sandbox has its own of these, and of all that they hold.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// Naming one of these says where to put something, not that all in it may be read.
const SHARED_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/run"];

/// The same in the home folder. Every program keeps its logins in these.
const SHARED_HOME_FOLDERS: [&str; 6] = [
    ".config",
    ".cache",
    ".local",
    ".local/share",
    ".local/state",
    "Library",
];

/// A path that leads through a link is listed as it was named, and as it really is. `../` starts
/// from `cwd`.
pub fn named_paths(text: &str, dirs: &Dirs, checkout: &Path, cwd: &Path) -> Vec<PathBuf> {
    let typed = text.split(ATTACHMENT).next().unwrap_or_default();
    let mut paths = Vec::new();
    for start in starts(typed).take(MENTIONS_MAX) {
        let Some(named) = existing_path_at(typed, start, &dirs.home, cwd) else {
            continue;
        };
        let real = resolve(&named);
        let goes_up = named.components().any(|part| part == Component::ParentDir);
        // A link in the checkout may be the model's or a stranger's.
        let passes_checkout = named
            .ancestors()
            .any(|folder| resolve(folder).starts_with(checkout));
        // A bare `../` is talk about paths, and would open every project beside this one.
        let only_goes_up = typed[start..].starts_with("../") && checkout.starts_with(&real);
        if passes_checkout || only_goes_up || !may_be_opened(&real, dirs) {
            continue;
        }
        if !goes_up && named != real && !paths.contains(&named) {
            paths.push(named);
        }
        if !paths.contains(&real) {
            paths.push(real);
        }
        if paths.len() >= PATHS_MAX {
            break;
        }
    }
    paths
}

/// Where a word starts with `/`, `~/` or `../`.
fn starts(text: &str) -> impl Iterator<Item = usize> {
    let marks = text.match_indices(['/', '~', '.']).map(|(at, _)| at);
    marks.filter(move |at| {
        let opens = |c: char| c.is_whitespace() || QUOTES.contains(&c) || OPENERS.contains(&c);
        let rest = &text[*at..];
        (*at == 0 || text[..*at].ends_with(opens))
            && ["/", "~/", "../"]
                .iter()
                .any(|start| rest.starts_with(start))
    })
}

/// The longest reading that exists: all that is quoted, the word, or the word without what follows
/// a path, such as a full stop or a line's number.
fn existing_path_at(text: &str, start: usize, home: &Path, cwd: &Path) -> Option<PathBuf> {
    let rest = &text[start..];
    let mut readings = Vec::new();
    if let Some(quote) = text[..start].chars().next_back()
        && QUOTES.contains(&quote)
        && let Some((quoted, _)) = rest.split_once(quote)
    {
        readings.push(quoted);
    }
    let word = rest.split(char::is_whitespace).next()?;
    // `folder/..` exists, and is not what a sentence that ends in `folder/...` means.
    if !word.ends_with('.') {
        readings.push(word);
    }
    readings.push(word.trim_end_matches(CLOSERS));
    readings.extend(word.split_once([':', ',']).map(|(path, _)| path));
    for reading in readings {
        let path = match reading.strip_prefix("~/") {
            Some(inside) => home.join(inside),
            None if reading.starts_with("../") => normalize(&cwd.join(reading)),
            None => PathBuf::from(reading),
        };
        if path.is_file() || path.is_dir() {
            return Some(path.components().collect());
        }
    }
    None
}

fn may_be_opened(real: &Path, dirs: &Dirs) -> bool {
    let holds_home = resolve(&dirs.home).starts_with(real);
    let is_ours = real.starts_with(resolve(&dirs.state)) || real.starts_with(resolve(&dirs.config));
    let is_kernels = KERNEL_FOLDERS.iter().any(|folder| real.starts_with(folder));
    let is_shared = SHARED_FOLDERS
        .iter()
        .any(|folder| real == resolve(Path::new(folder)));
    let is_every_programs = SHARED_HOME_FOLDERS
        .iter()
        .any(|folder| real == resolve(&dirs.home.join(folder)));
    // The journal holds only UTF-8.
    real.to_str().is_some()
        && !holds_home
        && !is_ours
        && !is_kernels
        && !is_shared
        && !is_every_programs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_existing_paths_that_a_person_typed_are_opened() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let home = base.join("home");
        for name in ["project/src", "data", "my notes", "state/runs", ".config"] {
            std::fs::create_dir_all(home.join(name)).unwrap();
        }
        std::fs::write(home.join("data/a.csv"), "").unwrap();
        for (link, target) in [("link", "data"), ("project/out", "data"), ("up", "")] {
            std::os::unix::fs::symlink(home.join(target), home.join(link)).unwrap();
        }
        let dirs = Dirs {
            state: home.join("state"),
            config: home.join("state"),
            home: home.clone(),
            documents: None,
        };
        for (text, expected) in [
            ("Read ~/data/a.csv.", vec!["data/a.csv"]),
            ("BASE/home/data, then (~/data/)", vec!["data"]),
            (
                "See `~/data/a.csv:12` and \"~/my notes\"!",
                vec!["data/a.csv", "my notes"],
            ),
            ("Use ~/data/...", vec!["data"]),
            ("Follow ../data/a.csv.", vec!["data/a.csv"]),
            ("Keep it in ~/.config", vec![]),
            ("--from=~/link", vec!["link", "data"]),
            (
                "~/missing data/a.csv x~/data https://BASE/home/data",
                vec![],
            ),
            ("/ ~/ ~ BASE BASE/home ~/data/../ ~/up", vec![]),
            ("~/project ~/project/src ~/project/out ~/state/runs", vec![]),
            ("/tmp /dev/null /proc/self", vec![]),
            (
                "Do @a\n\n<attached path=\"a\">\n~/data\n</attached>",
                vec![],
            ),
        ] {
            let text = text.replace("BASE", base.to_str().unwrap());
            let expected: Vec<PathBuf> = expected.iter().map(|name| home.join(name)).collect();
            assert_eq!(
                named_paths(&text, &dirs, &home.join("project"), &home.join("project")),
                expected,
                "{text}"
            );
        }
        let checkout = home.join("code/app");
        for name in ["code/app/docs", "code/app/pkg", "code/docs", "code/data"] {
            std::fs::create_dir_all(home.join(name)).unwrap();
        }
        let text = "Update ../docs from ../../data, and refuse `../../` and ../ in names";
        let found = named_paths(text, &dirs, &checkout, &checkout.join("pkg"));
        assert_eq!(found, [home.join("code/data")]);
    }
}
