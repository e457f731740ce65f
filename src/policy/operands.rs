//! Finds the files that a command reads, writes or deletes.

use std::path::{Path, PathBuf};

use glob::Pattern;

use super::command::text_of;
use super::findings::Findings;
use super::paths::{Access, is_secret_name};
use super::rules::{Operands, has, is_flag};
use super::shell::{Command, Word};
use super::wrappers::program_name;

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

impl Findings<'_> {
    pub(super) fn operands(&mut self, role: Operands, command: &Command, words: &[Word]) {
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
        let last = files.len().saturating_sub(1);
        let into_folder = command
            .words
            .iter()
            .any(|w| w.text == "-t" || w.text.starts_with("--target"));
        for (index, file) in files.iter().enumerate() {
            let target = index == last && index > 0 && !into_folder;
            let accesses: &[Access] = match role {
                Operands::Data => &[],
                Operands::Read | Operands::PatternThenRead => &[Access::Read],
                Operands::Write | Operands::PatternThenWrite => &[Access::Write],
                Operands::Delete => &[Access::Delete],
                Operands::Copy | Operands::Move if target => &[Access::Write],
                Operands::Copy => &[Access::Read],
                Operands::Move => &[Access::Read, Access::Write],
            };
            for access in accesses {
                self.operand(file, command, *access);
            }
            if target
                && role == Operands::Move
                && let Some(cwd) = &command.scope.cwd
            {
                let replaced = self.table.disk.resolve(&cwd.join(&file.text));
                self.judge_unsaved(&replaced, |path| {
                    path == replaced && path.extension().is_some()
                });
            }
        }
        if matches!(role, Operands::Copy | Operands::Move) && !into_folder {
            self.judge_transfer(role, command, &files);
        }
        if role == Operands::PatternThenRead && !self.table.disk.contained() {
            self.recursive_search(command, &files);
        }
    }

    /// Without a sandbox to hide them, `grep -r` reads the secret files that it comes across.
    pub(super) fn recursive_search(&mut self, command: &Command, folders: &[Word]) {
        let arguments: Vec<&str> = command
            .words
            .iter()
            .map(|word| word.text.as_str())
            .collect();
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
            let ignored = self
                .table
                .disk
                .ignored(&self.table.disk.resolve(&cwd.join(&folder.text)));
            if let Some(secret) = ignored.iter().find(|path| is_secret_name(path)) {
                self.judge_operand(secret, cwd, Access::Read);
            }
        }
    }

    pub(super) fn operand(&mut self, word: &Word, command: &Command, access: Access) {
        // `git show REV:PATH` and `curl -d @PATH` read files too.
        let text = match access {
            Access::Read => word.text.rsplit([':', '@']).next().unwrap_or_default(),
            _ => &word.text,
        };
        if access == Access::Read && (text.contains(['\n', '(', ';']) || word.text.contains("://"))
        {
            return;
        }
        let path = Path::new(text);
        let cwd = command
            .scope
            .cwd
            .as_deref()
            .or(path.is_absolute().then_some(Path::new("/")));
        let (Some(cwd), false) = (cwd, word.dynamic) else {
            return self.unknown_operand(word, cwd, access);
        };
        let mut paths = if word.glob {
            self.table.disk.expand(&cwd.join(path))
        } else {
            Vec::new()
        };
        // Keep each match as relative as the pattern was.
        if path.is_relative() {
            for found in &mut paths {
                *found = found.strip_prefix(cwd).map_or(found.clone(), PathBuf::from);
            }
        }
        if paths.is_empty() {
            paths.push(path.into());
        }
        for path in &paths {
            self.judge_operand(path, cwd, access);
        }
    }

    fn unknown_operand(&mut self, word: &Word, cwd: Option<&Path>, access: Access) {
        // The folder before the first unknown part is still worth judging.
        let known = word
            .text
            .split(['$', '`'])
            .next()
            .and_then(|start| start.rsplit_once('/'));
        let folder = known
            .zip(cwd)
            .map(|((folder, _), cwd)| (PathBuf::from(format!("{folder}/?")), cwd));
        if access == Access::Read {
            return self.judge_operand(
                Path::new(&word.text),
                cwd.unwrap_or(Path::new("/")),
                access,
            );
        }
        self.changes = true;
        if let Some((path, cwd)) = &folder {
            self.judge_operand(path, cwd, Access::Write);
        }
        let in_scratch =
            folder.is_some_and(|(path, _)| self.table.scratch.iter().any(|s| path.starts_with(s)));
        let contained = self.table.disk.contained();
        if !contained || access == Access::Delete && !in_scratch {
            self.add("unknown-target", &word.text);
        }
    }

    pub(super) fn outputs(&mut self, program: &str, command: &Command) {
        let flags = OUTPUT_FLAGS
            .iter()
            .filter(|(name, _)| *name == program)
            .flat_map(|(_, f)| *f);
        for flag in flags {
            for (index, word) in command.words.iter().enumerate() {
                let value = match word.text.strip_prefix(flag) {
                    Some("") => command.words.get(index + 1).cloned(),
                    Some(rest) if rest.starts_with('=') || flag.len() == 2 && is_flag(flag) => {
                        Some(Word {
                            text: rest.trim_start_matches('=').into(),
                            ..*word
                        })
                    }
                    _ => None,
                };
                if let Some(value) = value.filter(|value| value.text != "-") {
                    self.operand(&value, command, Access::Write);
                }
            }
        }
    }

    /// A command that may change things is judged by where it runs, too.
    pub(super) fn working_folder(&mut self, program: &str, command: &Command, arguments: &[&str]) {
        let place = self.table.place;
        let Some(cwd) = &command.scope.cwd else {
            return;
        };
        if program == "git"
            && arguments.contains(&"config")
            && (has(arguments, "--global") || has(arguments, "--system"))
        {
            self.add("write-outside", "~/.gitconfig");
        } else if !cwd.starts_with(&place.workdir)
            && (program == "git" || cwd.starts_with(&place.origin))
        {
            self.judge_operand(cwd, cwd, Access::Write);
        }
    }

    pub(super) fn find(&mut self, command: &Command, depth: usize) {
        let words = &command.words[1..];
        let is_expression = |word: &Word| {
            word.text.starts_with(['-', '(', '!'])
                && !["-L", "-H", "-P"].contains(&word.text.as_str())
        };
        let (roots, expression) =
            words.split_at(words.iter().position(is_expression).unwrap_or(words.len()));
        let here = [Word::literal(".")];
        let roots = if roots.is_empty() { &here } else { roots };
        let mut deletes = expression.iter().any(|word| word.text == "-delete");
        let is_action =
            |word: &Word| ["-exec", "-execdir", "-ok", "-okdir"].contains(&word.text.as_str());
        for action in expression.split(is_action).skip(1) {
            let inner = action
                .iter()
                .take_while(|word| word.text != ";" && word.text != "+");
            deletes |= action.first().is_some_and(|word| {
                ["rm", "shred", "unlink"].contains(&program_name(&word.text).as_str())
            });
            for root in roots {
                let fill = |word: &Word| Word {
                    text: word.text.replace("{}", &format!("{}/found", root.text)),
                    dynamic: word.dynamic || root.dynamic && word.text.contains("{}"),
                    glob: false,
                };
                self.command(
                    Command {
                        words: inner.clone().map(fill).collect(),
                        ..command.clone()
                    },
                    depth + 1,
                );
            }
        }
        if deletes {
            self.find_deletes(command, roots, expression);
        }
    }

    fn find_deletes(&mut self, command: &Command, roots: &[Word], expression: &[Word]) {
        let negated = expression
            .iter()
            .any(|word| word.text == "!" || word.text == "-not");
        let names = expression
            .windows(2)
            .filter(|pair| pair[0].text == "-name" && !negated);
        let names: Vec<Pattern> = names.flat_map(|pair| Pattern::new(&pair[1].text)).collect();
        let affected = |path: &Path| {
            names.is_empty()
                || path.iter().any(|part| {
                    names
                        .iter()
                        .any(|name| name.matches(&part.to_string_lossy()))
                })
        };
        self.add_for_tool("delete", &["shell"], &text_of(&command.words));
        for root in roots {
            self.operand(
                &Word {
                    text: format!("{}/found", root.text),
                    ..*root
                },
                command,
                Access::Delete,
            );
            if let Some(cwd) = &command.scope.cwd {
                self.judge_unsaved(&self.table.disk.resolve(&cwd.join(&root.text)), affected);
            }
        }
    }
}
