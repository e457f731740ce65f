//! Asks before a command destroys something of the user's that nothing could bring back.

use std::path::Path;

use super::arguments::has;
use super::findings::RuleFindings;
use super::path_names::normalize;
use super::rule_id::RuleId;
use super::rules::Operands;
use super::simple_command::{SimpleCommand, Word};
use crate::domain::first_paths;

/// Git commands that replace what is staged with what is on disk.
const STAGING: &[&str] = &["add", "apply"];
/// Git commands that drop what is staged, and can overwrite tracked files.
const RESETTING: &[&str] = &["reset", "restore", "checkout", "rm", "mv"];

/// Whether a git command can touch this file. It errs towards yes, and needs no working folder.
fn may_reach(arguments: &[&str], file: &Path) -> bool {
    let operands = match arguments {
        ["add" | "rm" | "mv" | "restore", rest @ ..] => rest,
        _ => match arguments.iter().position(|word| *word == "--") {
            Some(end) => &arguments[end..],
            None => return true,
        },
    };
    let mut names = operands
        .iter()
        .filter(|word| !word.starts_with('-'))
        .peekable();
    let is_vague = |word: &str| {
        word.starts_with(['/', '~'])
            || word.contains("..")
            || word.contains(['*', '?', '[', '{', ':', '$', '`'])
    };
    let has_list = operands.iter().any(|word| word.starts_with("--pathspec"));
    has_list
        || names.peek().is_none()
        || names.any(|word| {
            let name = Path::new(word).file_name();
            is_vague(word) || name.is_none_or(|name| file.iter().any(|part| part == name))
        })
}

fn is_clean_install(npm_arguments: &[&str]) -> bool {
    for word in npm_arguments {
        match *word {
            "ci" | "clean-install" | "install-ci-test" | "cit" => return true,
            "run" | "run-script" | "test" | "t" | "exec" | "x" | "--" => return false,
            _ => {}
        }
    }
    false
}

/// The folder that npm is told to work in, which is empty if there is none.
fn npm_prefix<'a>(arguments: &[&'a str]) -> &'a str {
    for (index, word) in arguments.iter().enumerate() {
        if let Some(folder) = word.strip_prefix("--prefix=") {
            return folder;
        }
        if ["--prefix", "-C"].contains(word) {
            return arguments.get(index + 1).copied().unwrap_or_default();
        }
    }
    ""
}

impl RuleFindings<'_> {
    /// What a worktree holds is a copy or the run's own, so only the user's rules guard it.
    fn add_unsaved(&mut self, path: &Path) {
        let shown = self.shown(path);
        if self.table.place.in_place() {
            self.add_for_tool(RuleId::DeleteUnsaved.rule(), &["delete"], &shown);
        } else {
            self.tighten(&["delete"], &shown);
        }
    }

    /// Asks if a deletion takes a file in `folder` that no checkpoint holds. `affected` tells which
    /// files it takes.
    pub fn judge_unsaved(&mut self, folder: &Path, affected: impl Fn(&Path) -> bool) {
        let unsaved = self.table.disk.unsaved(folder);
        if let Some(path) = unsaved.iter().find(|path| affected(path)) {
            self.add_unsaved(path);
        }
    }

    /// Asks before a file of which there is no copy is overwritten. A run in a worktree need not
    /// ask, as the user's checkout still has the original.
    pub(super) fn judge_overwrite(&mut self, real: &Path) {
        if self.table.place.in_place()
            && let Some(path) = self.table.disk.unprotected(real).first()
        {
            self.add_unsaved(path);
        }
    }

    /// `npm ci` starts by deleting `node_modules`, and with it whatever the user has patched there.
    pub(super) fn judge_clean_install(
        &mut self,
        program: &str,
        arguments: &[&str],
        command: &SimpleCommand,
    ) {
        let place = self.table.place;
        if program != "npm" || !place.in_place() || !is_clean_install(arguments) {
            return;
        }
        let cwd = command.scope.cwd.as_ref().unwrap_or(&place.workdir);
        let package = normalize(&cwd.join(npm_prefix(arguments)));
        // npm looks for the project's root above the package.
        for folder in package.ancestors() {
            if folder.starts_with(&place.workdir) {
                self.judge_unsaved(&folder.join("node_modules"), |_| true);
            }
        }
    }

    /// A copy or a move into a folder replaces what has the same name there.
    pub(super) fn judge_transfer(
        &mut self,
        role: Operands,
        command: &SimpleCommand,
        files: &[Word],
    ) {
        let (Some(cwd), Some((target, sources))) = (&command.scope.cwd, files.split_last()) else {
            return;
        };
        let disk = self.table.disk;
        let folder = disk.resolve(&cwd.join(&target.text));
        for word in sources {
            let named = cwd.join(&word.text);
            let paths = if word.glob {
                disk.expand(&named)
            } else {
                vec![named]
            };
            for source in paths {
                if disk.is_folder(&folder) {
                    // `cp -r src/. dest` copies the contents, into `dest` itself.
                    let name = if word.text.ends_with('.') {
                        None
                    } else {
                        source.file_name()
                    };
                    self.judge_overwrite(&folder.join(name.unwrap_or_default()));
                }
                if role == Operands::Move && disk.is_folder(&source) {
                    self.judge_overwrite(&disk.resolve(&source));
                }
            }
        }
    }

    /// In place, git works on the user's own files and index.
    pub(super) fn judge_git(&mut self, arguments: &[&str]) {
        let Some(verb) = arguments.first() else {
            return;
        };
        let table = self.table;
        if !table.place.in_place() {
            return;
        }
        let resets = RESETTING.contains(verb);
        let cleans = *verb == "clean" && !has(arguments, "-n") && !has(arguments, "--dry-run");
        if resets || cleans {
            let mut exposed = table.disk.unprotected(&table.place.workdir);
            // A folder that checkpoints leave out has no tracked file to reset.
            exposed.retain(|path| {
                !table.disk.git_ignores(path) && (cleans || !table.disk.is_folder(path))
            });
            if let Some(path) = exposed.first() {
                self.add_unsaved(path);
            }
        }
        if resets || STAGING.contains(verb) {
            self.judge_git_index(verb, arguments);
        }
    }

    /// Asks before git overwrites what the user has staged, which no checkpoint holds.
    fn judge_git_index(&mut self, verb: &str, arguments: &[&str]) {
        let staging = self.table.disk.staging();
        let mut exposed = staging.only_staged;
        if RESETTING.contains(&verb) {
            exposed.extend(staging.staged);
        }
        exposed.retain(|path| may_reach(arguments, path));
        if staging.is_merging {
            self.add(RuleId::GitIndex, "the merge that you have under way");
        } else if !exposed.is_empty() {
            let subject = format!("what you have staged of {}", first_paths(&exposed, 3));
            self.add(RuleId::GitIndex, &subject);
        }
    }
}
