//! Judges a shell script, one simple command at a time.

use glob::Pattern;

use super::findings::Findings;
use super::paths::Access;
use super::rules::{self, Only, Operands, RULES, Rule, is_flag};
use super::shell::{self, Command, Scope, Word};
use super::user_rules;
use super::wrappers::{self, Inside, program_name};
use crate::domain::{Reach, Verdict};

const WRAPPING_MAX: usize = 16;
/// Variables that make an ordinary program run other code.
const RISKY_VARIABLES: &[&str] = &[
    "LD_", "DYLD_", "GIT_", "BASH_ENV", "PATH", "PAGER", "EDITOR", "RIPGREP_",
];
const TRUSTED_FOLDERS: &[&str] = &["/usr/", "/bin/", "/opt/homebrew/"];

impl Findings<'_> {
    pub fn judge_script(&mut self, script: &str) -> Reach {
        let table = self.table;
        let known = [
            ("HOME", Some(table.home)),
            ("TMPDIR", table.scratch.first().map(AsRef::as_ref)),
        ];
        let variables = known.into_iter().filter_map(|(name, path)| {
            Some((
                name.to_owned(),
                vec![Word::literal(path?.to_string_lossy())],
            ))
        });
        let scope = Scope {
            cwd: Some(table.place.cwd()),
            variables: variables.collect(),
        };
        self.script(&Word::literal(script), &scope, 0);
        if self.changes {
            Reach::Anything
        } else {
            Reach::Nothing
        }
    }

    fn script(&mut self, script: &Word, scope: &Scope, depth: usize) {
        // A script with unknown parts is judged as it stands, and asks on top of that.
        let commands = shell::parse(&script.text, scope);
        if script.dynamic || commands.is_none() {
            self.unparsable(&script.text);
        }
        for command in commands.into_iter().flatten() {
            for word in &command.reads {
                self.operand(word, &command, Access::Read);
            }
            let changed_before = std::mem::take(&mut self.changes);
            for word in &command.writes {
                self.operand(word, &command, Access::Write);
            }
            if self.changes {
                self.add("write-workspace", "");
                self.add_if_ask_mode(&command);
            }
            self.changes |= changed_before;
            self.command(command, depth);
        }
    }

    fn add_if_ask_mode(&mut self, command: &Command) {
        for word in &command.writes {
            self.add_for_tool("write-workspace", user_rules::WRITE_TOOLS, &word.text);
        }
    }

    fn unparsable(&mut self, text: &str) {
        self.changes = true;
        self.opaque = true;
        self.tighten(&["shell"], text);
        self.add("unparsable", text);
    }

    pub(super) fn command(&mut self, mut command: Command, depth: usize) {
        let risky = |name: &String| RISKY_VARIABLES.iter().any(|start| name.starts_with(start));
        let mut redirected = command.assigned.iter().any(risky);
        let Some(first) = command.words.first().cloned() else {
            return if redirected {
                self.unknown(&command.assigned.join(" "));
            };
        };
        if first.dynamic && !first.text.contains('/')
            || first.glob && first.text != "["
            || depth > WRAPPING_MAX
        {
            return self.unparsable(&first.text);
        }
        let program = program_name(&first.text);
        self.tighten(&["shell"], &text_of(&command.words));
        if wrappers::is_interpreter(&program) && runs_a_download(&command) {
            self.add("download-to-shell", "");
        }
        match wrappers::look_inside(&program, &command) {
            Inside::Nothing => {}
            Inside::Command { inner, downloads } => {
                if downloads {
                    self.add_for_tool("fetch-and-run", &["shell"], &text_of(&command.words));
                }
                if self.allowed_by_user(&command) {
                    return self.strict_rules_only(&inner.words, Verdict::Deny);
                }
                return self.command(*inner, depth + 1);
            }
            Inside::Script(script) => {
                if redirected {
                    self.unknown(&text_of(&command.words));
                }
                return self.script(&script, &command.scope, depth + 1);
            }
            Inside::Input => return self.unparsable(&program),
            Inside::Windows(commands) => return self.windows(&commands),
        }
        if program == "git" {
            redirected |= wrappers::strip_git_options(&mut command);
        }
        if program == "find" {
            self.find(&command, depth);
        }
        self.program(&program, &command, redirected);
    }

    /// An allow rule that names a wrapper covers what it wraps, short of a deny.
    fn allowed_by_user(&self, command: &Command) -> bool {
        let text = text_of(&command.words);
        user_rules::matching(&self.table.permissions.allow, &["shell"], &text)
            .any(|rule| rule.is_specific())
    }

    fn program(&mut self, program: &str, command: &Command, redirected: bool) {
        let words = &command.words[1..];
        let arguments: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
        let text = [program]
            .iter()
            .chain(&arguments)
            .copied()
            .collect::<Vec<_>>()
            .join(" ");
        let written = command.words[0].text.as_str();
        let elsewhere =
            written.contains('/') && !TRUSTED_FOLDERS.iter().any(|f| written.starts_with(f));
        let found = RULES.iter().find_map(|rule| {
            let taken = rule.covers(program, &arguments)?;
            self.applies(rule, command, &words[taken..])
                .then_some((rule, taken))
        });
        let reads_one_setting = match arguments.as_slice() {
            ["config", key] | ["config", "--global" | "--local", key] => !is_flag(key),
            _ => false,
        };
        let found = if program == "git" && reads_one_setting {
            Some((rules::named("git-list"), 1))
        } else {
            found
        };
        match found {
            Some((rule, taken)) => {
                let disguised = redirected
                    || elsewhere && !rule.runs_project_code
                    || has_side_effects(program, &arguments);
                if disguised && rule.decision == Verdict::Allow {
                    self.unknown(&text);
                }
                let narrow = match taken {
                    1.. => format!(
                        "shell({} {} *)",
                        program,
                        Pattern::escape(&arguments[..taken].join(" "))
                    ),
                    0 => user_rules::exactly("shell", &text),
                };
                self.add_amended(rule, &["shell"], &text, narrow);
                self.changes |= !rule.read_only;
                self.opaque |= rule.runs_project_code;
                self.operands(rule.operands, command, &words[taken..]);
            }
            None if words.first().is_some_and(|word| word.dynamic)
                && has_strict_subcommands(program) =>
            {
                self.unparsable(&text);
            }
            None => {
                self.unknown(&text_of(&command.words));
                self.operands(Operands::Read, command, words);
                // It may be a wrapper that we do not know.
                let after_dashes = arguments
                    .iter()
                    .position(|word| *word == "--")
                    .map(|at| at + 1);
                if !has_strict_subcommands(program) || after_dashes.is_some() {
                    self.strict_rules_only(words, Verdict::Ask);
                }
                if let Some(start) = after_dashes {
                    self.strict_rules_only(&words[start..], Verdict::Ask);
                }
            }
        }
        self.outputs(program, command);
        if program == "git" && found.is_some_and(|(rule, _)| !rule.read_only) {
            self.judge_git(&arguments);
        }
        if found.is_none_or(|(rule, _)| !rule.read_only) {
            self.working_folder(program, command, &arguments);
        }
    }

    fn unknown(&mut self, text: &str) {
        self.changes = true;
        self.opaque = true;
        let rule = if self.table.disk.contained() {
            "sandboxed"
        } else {
            "unknown"
        };
        self.add_for_tool(rule, &["shell"], text);
    }

    fn strict_rules_only(&mut self, words: &[Word], least: Verdict) {
        let Some((first, rest)) = words.split_first() else {
            return;
        };
        let mut command = Command {
            words: words.to_vec(),
            ..Command::default()
        };
        let program = program_name(&first.text);
        if program == "git" {
            wrappers::strip_git_options(&mut command);
        }
        let arguments: Vec<&str> = command.words[1..]
            .iter()
            .map(|word| word.text.as_str())
            .collect();
        let covering = RULES.iter().find(|rule| {
            rule.covers(&program, &arguments)
                .is_some_and(|n| self.applies(rule, &command, &rest[n..]))
        });
        if let Some(rule) = covering.filter(|rule| rule.decision >= least) {
            self.add_for_tool(&rule.name, &["shell"], &text_of(words));
        }
        self.changes = true;
        self.opaque = true;
    }

    fn applies(&self, rule: &Rule, command: &Command, rest: &[Word]) -> bool {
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

    fn windows(&mut self, commands: &[Vec<String>]) {
        self.changes = true;
        self.opaque = true;
        self.add("host", "");
        for words in commands {
            let mut words: Vec<Word> = words.iter().map(Word::literal).collect();
            self.strict_rules_only(&words, Verdict::Ask);
            words[0].text = format!("windows:{}", program_name(&words[0].text));
            self.strict_rules_only(&words, Verdict::Deny);
        }
    }
}

pub(super) fn text_of(words: &[Word]) -> String {
    words
        .iter()
        .map(|word| word.text.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

fn has_strict_subcommands(program: &str) -> bool {
    [
        "git", "npm", "pnpm", "yarn", "bun", "cargo", "go", "uv", "poetry", "make",
    ]
    .contains(&program)
        || program.starts_with("pip")
}

/// An interpreter that takes its program, not just its data, from a download.
fn runs_a_download(command: &Command) -> bool {
    let downloads = |words: &Vec<Word>| {
        words.iter().take(3).any(|word| {
            ["curl", "wget", "http", "xh", "fetch"].contains(&program_name(&word.text).as_str())
        })
    };
    let operand = command.words[1..]
        .iter()
        .position(|word| !is_flag(&word.text));
    let from_input = operand.is_none_or(|at| {
        let word = &command.words[at + 1];
        word.dynamic
            || ["-", "/dev/stdin"].contains(&word.text.as_str())
            || command.words[1..=at].iter().any(|w| w.text == "-s")
    });
    from_input && command.fed_by.iter().any(downloads)
}

fn only_loopback(words: &[Word]) -> bool {
    let host = |word: &Word| {
        let address = word
            .text
            .split_once("://")
            .map_or(word.text.as_str(), |(_, rest)| rest);
        let authority = address.split(['/', '?']).next().unwrap_or_default();
        let host = authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.contains(['@', ']']));
        host.map_or(authority, |(host, _)| host).to_owned()
    };
    let is_local = |word: &&Word| {
        ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"].contains(&host(word).as_str())
    };
    let is_address = |(index, word): &(usize, &Word)| {
        let after_flag = index
            .checked_sub(1)
            .is_some_and(|before| is_flag(&words[before].text));
        let plain = !word.text.contains([' ', '{']) && !is_flag(&word.text);
        is_local(word)
            || plain && (word.text.contains("://") || !after_flag && word.text.contains('.'))
    };
    let mut addresses = words
        .iter()
        .enumerate()
        .filter(is_address)
        .map(|(_, word)| word)
        .peekable();
    addresses.peek().is_some() && addresses.all(|word| is_local(&word))
}

/// Whether a sed or awk program writes files or runs commands.
fn has_side_effects(program: &str, arguments: &[&str]) -> bool {
    let script_writes = |script: &str| {
        script.split([';', '\n', '{']).any(|part| {
            let after_address =
                part.trim_start_matches(|c: char| c.is_ascii_digit() || " ,$!".contains(c));
            let flags = part
                .rsplit(['/', '|'])
                .next()
                .unwrap_or_default()
                .trim_start_matches(['g', 'p', 'I', ' ']);
            let writes =
                |rest: &str| rest == "e" || ["w ", "W ", "e "].iter().any(|c| rest.starts_with(c));
            writes(after_address)
                || writes(flags)
                || ["/w ", "/gw ", "/e "].iter().any(|c| part.contains(c))
        })
    };
    match program {
        "sed" => arguments
            .iter()
            .any(|word| *word == "-f" || script_writes(word)),
        "awk" | "gawk" => arguments.iter().any(|word| {
            let printed = word
                .split("print")
                .skip(1)
                .flat_map(|rest| rest.split([';', '}']).next());
            *word == "-f"
                || word.contains("system")
                || word.contains("getline")
                || printed.into_iter().any(|rest| rest.contains(['>', '|']))
        }),
        _ => false,
    }
}
