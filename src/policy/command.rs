//! Judges a shell script, one simple command at a time.

use std::path::Path;

use glob::Pattern;

use super::arguments::is_flag;
use super::downloads::plain_download;
use super::findings::RuleFindings;
use super::git_options::strip_git_options;
use super::paths::PathAccess;
use super::rule_id::RuleId;
use super::rules::{Class, Only, Operands, RULES, Rule, Unless};
use super::shell;
use super::simple_command::{ShellScope, SimpleCommand, Word, program_name, text_of, texts_of};
use super::special_cases::{has_side_effects, only_loopback, package_command, runs_a_download};
use super::user_rules::{self, SHELL};
use super::wrappers::{self, Inside};
use crate::domain::{Reach, Verdict};

/// The most wrappers around one command that are looked through.
const WRAPPING_MAX: usize = 16;
/// Variables that make an ordinary program run other code.
const RISKY_VARIABLES: &[&str] = &[
    "LD_", "DYLD_", "GIT_", "BASH_ENV", "PATH", "PAGER", "EDITOR", "RIPGREP_",
];
/// A program in one of these is taken to be what its name says.
const TRUSTED_FOLDERS: &[&str] = &["/usr/", "/bin/", "/opt/homebrew/"];

impl RuleFindings<'_> {
    /// Judges all that a script would run, and returns whether it may change anything.
    pub fn judge_script(&mut self, script: &str) -> Reach {
        let table = self.table;
        let mut scope = ShellScope {
            cwd: Some(table.place.cwd()),
            ..ShellScope::default()
        };
        let home = Word::literal(table.home.to_string_lossy());
        scope.variables.insert("HOME".to_owned(), vec![home]);
        if let Some(folder) = table.scratch.first() {
            let temporary = Word::literal(folder.to_string_lossy());
            scope.variables.insert("TMPDIR".to_owned(), vec![temporary]);
        }
        self.judge_text(&Word::literal(script), &scope, 0);
        if self.changes {
            Reach::Anything
        } else {
            Reach::Nothing
        }
    }

    /// Judges shell code that lies inside `depth` wrappers.
    fn judge_text(&mut self, script: &Word, scope: &ShellScope, depth: usize) {
        // A script with unknown parts is judged as it stands, and asks on top of that.
        let commands = shell::parse(&script.text, scope);
        if script.dynamic || commands.is_none() {
            self.add_unparsable(&script.text);
        }
        for command in commands.unwrap_or_default() {
            self.judge_redirections(&command);
            self.judge_command(command, depth);
        }
    }

    fn judge_redirections(&mut self, command: &SimpleCommand) {
        for word in &command.reads {
            self.judge_word(word, command, PathAccess::Read);
        }
        // The flag is cleared to see whether these writes set it: `> /dev/null` does not.
        let changed_before = std::mem::take(&mut self.changes);
        for word in &command.writes {
            self.judge_word(word, command, PathAccess::Write);
        }
        if self.changes {
            self.add(RuleId::WriteWorkspace, "");
            self.add_redirected_writes(command);
        }
        self.changes |= changed_before;
    }

    /// Ask mode and the user's rules treat a redirection as they do a file tool's write.
    fn add_redirected_writes(&mut self, command: &SimpleCommand) {
        for word in &command.writes {
            self.add_for_tool(
                RuleId::WriteWorkspace.rule(),
                &self.table.path_tools.writing,
                &word.text,
            );
        }
    }

    /// Records that the table cannot tell what `text` would run.
    fn add_unparsable(&mut self, text: &str) {
        self.changes = true;
        self.opaque = true;
        self.tighten(&[SHELL], text);
        self.add(RuleId::Unparsable, text);
    }

    /// Judges the command that a wrapper runs, or else the program itself.
    pub(super) fn judge_command(&mut self, mut command: SimpleCommand, depth: usize) {
        let risky = |name: &String| RISKY_VARIABLES.iter().any(|start| name.starts_with(start));
        let mut may_run_other_code = command.assigned.iter().any(risky);
        let Some(first) = command.words.first().cloned() else {
            if may_run_other_code {
                self.add_unknown(&command.assigned.join(" "));
            }
            return;
        };
        let is_computed = first.dynamic && !first.text.contains('/');
        let is_pattern = first.glob && first.text != "[";
        if is_computed || is_pattern || depth > WRAPPING_MAX {
            return self.add_unparsable(&first.text);
        }
        let program = program_name(&first.text);
        self.tighten(&[SHELL], &text_of(&command.words));
        if wrappers::is_interpreter(&program) && runs_a_download(&command) {
            self.add(RuleId::DownloadToShell, "");
        }
        match wrappers::look_inside(&program, &command) {
            Inside::Nothing => {}
            Inside::Command { inner, downloads } => {
                if downloads {
                    self.changes = true;
                    self.opaque = true;
                    self.add_for_tool(
                        RuleId::FetchAndRun.rule(),
                        &[SHELL],
                        &text_of(&command.words),
                    );
                }
                if self.allowed_by_user(&command) {
                    return self.strict_rules_only(&inner.words, Verdict::Deny);
                }
                return self.judge_command(*inner, depth + 1);
            }
            Inside::Script(script) => {
                if may_run_other_code {
                    self.add_unknown(&text_of(&command.words));
                }
                return self.judge_text(&script, &command.scope, depth + 1);
            }
            Inside::Input => return self.add_unparsable(&program),
            Inside::Windows(commands) => return self.judge_windows(&commands),
        }
        if program == "git" {
            may_run_other_code |= strip_git_options(&mut command);
        }
        if program == "find" {
            self.judge_find(&command, depth);
        }
        self.judge_program(&program, &command, may_run_other_code);
    }

    /// An allow rule that names a wrapper covers what it wraps, short of a deny.
    fn allowed_by_user(&self, command: &SimpleCommand) -> bool {
        let text = text_of(&command.words);
        user_rules::matching(&self.table.permissions.allow, &[SHELL], &text)
            .any(|rule| rule.is_specific())
    }

    /// Applies the first rule that covers the program, and judges the files that it names.
    /// `may_run_other_code` is set if a variable or an option can change what it runs.
    fn judge_program(&mut self, program: &str, command: &SimpleCommand, may_run_other_code: bool) {
        let words = &command.words[1..];
        let arguments = texts_of(words);
        let text = [&[program], arguments.as_slice()].concat().join(" ");
        let mut found = self.rule_for(program, command);
        if found.is_some_and(|(rule, _)| rule.class == Some(Class::Network)) {
            self.tighten_for_urls(&arguments);
            if !may_run_other_code && self.judge_download(program, words, &text) {
                found = Some((RuleId::Download.rule(), 0));
            }
        }
        if let Some((rule, taken)) = found {
            let is_disguised = may_run_other_code
                || (lies_elsewhere(&command.words[0]) && !rule.runs_project_code)
                || has_side_effects(program, &arguments);
            if is_disguised && rule.decision == Verdict::Allow {
                self.add_unknown(&text);
            }
            let narrow = if taken == 0 {
                user_rules::exactly(SHELL, &text)
            } else {
                let subcommands = Pattern::escape(&arguments[..taken].join(" "));
                format!("{SHELL}({program} {subcommands} *)")
            };
            self.add_amended(rule, &[SHELL], &text, narrow);
            self.changes |= !rule.read_only;
            self.opaque |= rule.runs_project_code;
            self.judge_operands(rule.operands, command, &words[taken..]);
            if let Some(inner) = package_command(program, words, taken) {
                self.strict_rules_only(inner, Verdict::Ask);
            }
        } else if has_strict_subcommands(program) && words.first().is_some_and(|word| word.dynamic)
        {
            self.add_unparsable(&text);
        } else {
            self.judge_unknown_program(program, command);
        }
        self.judge_output_flags(program, command);
        self.judge_clean_install(program, &arguments, command);
        if found.is_some_and(|(rule, _)| rule.read_only) {
            return;
        }
        if program == "git" && found.is_some() {
            self.judge_git(&arguments);
        }
        self.judge_working_folder(program, command, &arguments);
    }

    /// Judges a plain download by its hosts alone. Returns false for any other command, and where
    /// no proxy could hold it to them. `text` is the command as the user's rules match it.
    fn judge_download(&mut self, program: &str, words: &[Word], text: &str) -> bool {
        let Some(hosts) = plain_download(program, words) else {
            return false;
        };
        if self.wants_whole_network || !self.table.disk.contained() {
            return false;
        }
        for host in &hosts {
            self.judge_host(host, Some(text));
        }
        true
    }

    /// Whether git would work on the worktree's own repository, which shares no ref, stash or file
    /// with the user's. Without a git folder there, git would look for one further up.
    fn is_in_own_repository(&self, command: &SimpleCommand) -> bool {
        let table = self.table;
        let workdir = &table.place.workdir;
        let is_inside = |path: &Path| table.disk.resolve(path).starts_with(workdir);
        let git_folder = workdir.join(".git");
        !table.place.in_place()
            && command.scope.cwd.as_deref().is_some_and(is_inside)
            && table.disk.is_folder(&git_folder)
            && is_inside(&git_folder)
    }

    /// The first rule that covers the command, and how many arguments it names as subcommands.
    fn rule_for(&self, program: &str, command: &SimpleCommand) -> Option<(&'static Rule, usize)> {
        let words = &command.words[1..];
        let arguments = texts_of(words);
        let reads_one_setting = match arguments.as_slice() {
            ["config", key] | ["config", "--global" | "--local", key] => !is_flag(key),
            _ => false,
        };
        if program == "git" && reads_one_setting {
            return Some((RuleId::GitList.rule(), 1));
        }
        for rule in RULES.iter() {
            if let Some(taken) = rule.covers(program, &arguments)
                && self.applies(rule, command, &words[taken..])
            {
                if rule.unless == Some(Unless::OwnCopy) && self.is_in_own_repository(command) {
                    return Some((RuleId::OwnCopy.rule(), taken));
                }
                return Some((rule, taken));
            }
        }
        None
    }

    /// It may be a wrapper that we do not know, so its arguments are tried as a command too.
    fn judge_unknown_program(&mut self, program: &str, command: &SimpleCommand) {
        let words = &command.words[1..];
        self.add_unknown(&text_of(&command.words));
        self.judge_operands(Operands::Read, command, words);
        let dashes = words.iter().position(|word| word.text == "--");
        if !has_strict_subcommands(program) || dashes.is_some() {
            self.strict_rules_only(words, Verdict::Ask);
        }
        if let Some(dashes) = dashes {
            self.strict_rules_only(&words[dashes + 1..], Verdict::Ask);
        }
    }

    /// Records a command that no rule vouches for. Only a sandbox lets it run unasked.
    fn add_unknown(&mut self, text: &str) {
        self.changes = true;
        self.opaque = true;
        let rule = if self.table.disk.contained() {
            RuleId::Sandboxed.rule()
        } else {
            RuleId::Unknown.rule()
        };
        self.add_for_tool(rule, &[SHELL], text);
    }

    /// Applies the rule that covers these words only if its verdict is at least as strict as
    /// `least`.
    fn strict_rules_only(&mut self, words: &[Word], least: Verdict) {
        let Some(first) = words.first() else {
            return;
        };
        let mut command = SimpleCommand {
            words: words.to_vec(),
            ..SimpleCommand::default()
        };
        let program = program_name(&first.text);
        if program == "git" {
            strip_git_options(&mut command);
        }
        let rest = &command.words[1..];
        let arguments = texts_of(rest);
        let covering = RULES.iter().find(|rule| {
            rule.covers(&program, &arguments)
                .is_some_and(|n| self.applies(rule, &command, &rest[n..]))
        });
        if let Some(rule) = covering
            && rule.decision >= least
        {
            self.add_for_tool(rule, &[SHELL], &text_of(words));
        }
        self.changes = true;
        self.opaque = true;
    }

    /// Whether the rule's `only` condition holds. `rest` are the words after the subcommands.
    fn applies(&self, rule: &Rule, command: &SimpleCommand, rest: &[Word]) -> bool {
        let mut operands = rest.iter().filter(|word| !is_flag(&word.text));
        match rule.only {
            None => true,
            Some(Only::InPlace) => self.table.place.in_place(),
            Some(Only::Bare) => operands.next().is_none(),
            Some(Only::Loopback) => only_loopback(rest) && self.table.disk.contained(),
            Some(Only::Paths) => {
                let cwd = command.scope.cwd.clone().unwrap_or_default();
                let exists =
                    |word: &Word| !self.table.disk.expand(&cwd.join(&word.text)).is_empty();
                rest.iter().any(|word| word.text == "--") || operands.any(exists)
            }
        }
    }

    /// Judges the commands of a cmd or PowerShell line, also by the rules for `windows:NAME`.
    fn judge_windows(&mut self, commands: &[Vec<String>]) {
        self.changes = true;
        self.opaque = true;
        self.add(RuleId::Host, "");
        for words in commands {
            let mut words: Vec<Word> = words.iter().map(Word::literal).collect();
            self.strict_rules_only(&words, Verdict::Ask);
            words[0].text = format!("windows:{}", program_name(&words[0].text));
            self.strict_rules_only(&words, Verdict::Deny);
        }
    }
}

/// Whether a program is named by a path that need not lead to the usual program of that name.
fn lies_elsewhere(program: &Word) -> bool {
    let is_trusted = |folder: &&str| program.text.starts_with(folder);
    program.text.contains('/') && !TRUSTED_FOLDERS.iter().any(is_trusted)
}

/// Whether the verdict on this program depends on its subcommand.
fn has_strict_subcommands(program: &str) -> bool {
    [
        "git", "npm", "pnpm", "yarn", "bun", "cargo", "go", "uv", "poetry", "make",
    ]
    .contains(&program)
        || program.starts_with("pip")
}
