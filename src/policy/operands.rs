//! Finds the files that a command reads, writes or deletes.

use std::path::{Path, PathBuf};

use super::arguments::{has, is_flag};
use super::findings::RuleFindings;
use super::paths::PathAccess;
use super::rule_id::RuleId;
use super::rules::Operands;
use super::secrets::is_secret_name;
use super::simple_command::{SimpleCommand, Word, texts_of};

/// Flags whose value is not a file, for the programs that take a pattern or a message.
const TEXT_FLAGS: &[&str] = &[
    "-e",
    "--expression",
    "--regexp",
    "-g",
    "--glob",
    "--include",
    "--exclude",
    "-A",
    "-B",
    "-C",
    "-m",
    "-k",
];
/// Programs, and the flags whose value they write to.
const OUTPUT_FLAGS: &[(&str, &[&str])] = &[
    ("sort", &["-o", "--output"]),
    ("tree", &["-o"]),
    ("curl", &["-o", "--output"]),
    ("wget", &["-O", "--output-document", "-P"]),
    ("dd", &["of"]),
    ("cp", &["-t", "--target-directory"]),
    ("mv", &["-t", "--target-directory"]),
    ("find", &["-fprint", "-fprint0", "-fprintf", "-fls"]),
    ("git", &["--output"]),
];

impl RuleFindings<'_> {
    /// Judges the files among `words`, with which the command does what `role` says.
    pub(super) fn judge_operands(
        &mut self,
        role: Operands,
        command: &SimpleCommand,
        words: &[Word],
    ) {
        let files = files_among(words, role);
        let names_a_target = |word: &Word| word.text == "-t" || word.text.starts_with("--target");
        let has_target_flag = command.words.iter().any(names_a_target);
        for (index, file) in files.iter().enumerate() {
            // Where a copy or a move goes.
            let is_target = index > 0 && index + 1 == files.len() && !has_target_flag;
            let accesses: &[PathAccess] = match role {
                Operands::Data => &[],
                Operands::Read | Operands::PatternThenRead => &[PathAccess::Read],
                Operands::Write | Operands::PatternThenWrite => &[PathAccess::Write],
                Operands::Delete => &[PathAccess::Delete],
                Operands::Copy | Operands::Move if is_target => &[PathAccess::Write],
                Operands::Copy => &[PathAccess::Read],
                Operands::Move => &[PathAccess::Read, PathAccess::Write],
            };
            for access in accesses {
                self.judge_word(file, command, *access);
            }
            if is_target
                && role == Operands::Move
                && let Some(cwd) = &command.scope.cwd
            {
                let replaced = self.table.disk.resolve(&cwd.join(&file.text));
                self.judge_unsaved(&replaced, |path| {
                    path == replaced && path.extension().is_some()
                });
            }
        }
        if matches!(role, Operands::Copy | Operands::Move) && !has_target_flag {
            self.judge_transfer(role, command, &files);
        }
        if role == Operands::PatternThenRead && !self.table.disk.contained() {
            self.judge_recursive_search(command, &files);
        }
    }

    /// Without a sandbox to hide them, `grep -r` reads the secret files that it comes across.
    fn judge_recursive_search(&mut self, command: &SimpleCommand, folders: &[Word]) {
        let arguments = texts_of(&command.words);
        let flags: &[&str] = if arguments[0].ends_with("grep") {
            &["-r", "-R", "--recursive"]
        } else {
            &["-u", "--hidden", "--no-ignore"]
        };
        let Some(cwd) = &command.scope.cwd else {
            return;
        };
        if !flags.iter().any(|flag| has(&arguments, flag)) {
            return;
        }
        let here = [Word::literal(".")];
        for folder in if folders.is_empty() { &here } else { folders } {
            let real = self.table.disk.resolve(&cwd.join(&folder.text));
            let ignored = self.table.disk.ignored(&real);
            if let Some(secret) = ignored.iter().find(|path| is_secret_name(path)) {
                self.judge_operand(secret, cwd, PathAccess::Read);
            }
        }
    }

    /// Judges the paths that one word of the command stands for.
    pub(super) fn judge_word(&mut self, word: &Word, command: &SimpleCommand, access: PathAccess) {
        let mut text = word.text.as_str();
        if access == PathAccess::Read {
            // `git show REV:PATH` and `curl -d @PATH` read files too.
            text = text.rsplit([':', '@']).next().unwrap_or_default();
            let is_code_or_url = text.contains(['\n', '(', ';']) || word.text.contains("://");
            if is_code_or_url {
                return;
            }
        }
        let path = Path::new(text);
        let cwd = match &command.scope.cwd {
            Some(cwd) => cwd.as_path(),
            None if path.is_absolute() => Path::new("/"),
            None => return self.judge_unknown_word(word, None, access),
        };
        if word.dynamic {
            return self.judge_unknown_word(word, Some(cwd), access);
        }
        let matches = if word.glob {
            self.table.disk.expand(&cwd.join(path))
        } else {
            Vec::new()
        };
        if matches.is_empty() {
            self.judge_operand(path, cwd, access);
        }
        for found in &matches {
            // Keep each match as relative as the pattern was.
            let written = match found.strip_prefix(cwd) {
                Ok(relative) if path.is_relative() => relative,
                _ => found.as_path(),
            };
            self.judge_operand(written, cwd, access);
        }
    }

    /// Judges a path that is known only when the command runs.
    fn judge_unknown_word(&mut self, word: &Word, cwd: Option<&Path>, access: PathAccess) {
        if access == PathAccess::Read {
            let cwd = cwd.unwrap_or(Path::new("/"));
            return self.judge_operand(Path::new(&word.text), cwd, access);
        }
        self.changes = true;
        // The folder before the first unknown part is still worth judging.
        let known_start = word.text.split(['$', '`']).next().unwrap_or_default();
        let mut in_scratch = false;
        if let Some((folder, _)) = known_start.rsplit_once('/')
            && let Some(cwd) = cwd
        {
            let path = PathBuf::from(format!("{folder}/?"));
            self.judge_operand(&path, cwd, PathAccess::Write);
            in_scratch = self
                .table
                .scratch
                .iter()
                .any(|scratch| path.starts_with(scratch));
        }
        // From a worktree, a contained command can delete only what is the run's.
        let table = self.table;
        let reaches_the_user = table.place.in_place() || !table.writable.is_empty();
        let may_destroy = access == PathAccess::Delete && !in_scratch && reaches_the_user;
        if may_destroy || !table.disk.contained() {
            self.add(RuleId::UnknownTarget, &word.text);
        }
    }

    /// Judges the files that flags such as `sort -o` write to.
    pub(super) fn judge_output_flags(&mut self, program: &str, command: &SimpleCommand) {
        let Some((_, flags)) = OUTPUT_FLAGS.iter().find(|(name, _)| *name == program) else {
            return;
        };
        for flag in *flags {
            for index in 0..command.words.len() {
                if let Some(value) = flag_value(&command.words, index, flag)
                    && value.text != "-"
                {
                    self.judge_word(&value, command, PathAccess::Write);
                }
            }
        }
    }

    /// A command that may change things is judged by where it runs, too.
    pub(super) fn judge_working_folder(
        &mut self,
        program: &str,
        command: &SimpleCommand,
        arguments: &[&str],
    ) {
        let place = self.table.place;
        let Some(cwd) = &command.scope.cwd else {
            return;
        };
        if program == "git"
            && arguments.contains(&"config")
            && (has(arguments, "--global") || has(arguments, "--system"))
        {
            self.add(RuleId::WriteOutside, "~/.gitconfig");
        } else if !cwd.starts_with(&place.workdir)
            && (program == "git" || cwd.starts_with(&place.origin))
        {
            self.judge_operand(cwd, cwd, PathAccess::Write);
        }
    }
}

/// The words that name files, without the flags and without the pattern of a search.
fn files_among(words: &[Word], role: Operands) -> Vec<Word> {
    let takes_pattern = matches!(role, Operands::PatternThenRead | Operands::PatternThenWrite);
    let mut files = Vec::new();
    let mut flags_ended = false;
    let mut pattern_pending = takes_pattern;
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let text = word.text.as_str();
        if flags_ended || !is_flag(text) {
            // BSD sed takes an empty suffix after -i.
            if !text.is_empty() && !std::mem::take(&mut pattern_pending) {
                files.push(word.clone());
            }
        } else if text == "--" {
            flags_ended = true;
        } else if (takes_pattern || role == Operands::Read) && TEXT_FLAGS.contains(&text) {
            pattern_pending &= !["-e", "--expression", "--regexp"].contains(&text);
            // Some programs use the same letter as a switch.
            if takes_pattern || words.len() > 1 {
                words.next();
            }
        } else if takes_pattern && text == "-f" {
            pattern_pending = false;
        } else if role == Operands::Read
            && let Some((_, value)) = text.split_once('=')
        {
            files.push(Word {
                text: value.into(),
                ..*word
            });
        }
    }
    files
}

/// The value of `flag`, if the word at `index` is that flag: `-o x`, `-ox` or `--output=x`.
fn flag_value(words: &[Word], index: usize, flag: &str) -> Option<Word> {
    let word = &words[index];
    let rest = word.text.strip_prefix(flag)?;
    if rest.is_empty() {
        return words.get(index + 1).cloned();
    }
    let is_short = flag.len() == 2 && is_flag(flag);
    if !rest.starts_with('=') && !is_short {
        return None;
    }
    Some(Word {
        text: rest.trim_start_matches('=').into(),
        ..*word
    })
}
