//! Judges a shell script, one simple command at a time.

use std::path::{Path, PathBuf};

use glob::Pattern;

use super::findings::Findings;
use super::paths::{Access, is_secret_name};
use super::rules::{self, Only, Operands, RULES, Rule, has, is_flag};
use super::shell::{self, Command, Scope, Word};
use super::user_rules;
use super::wrappers::{self, Inside, program_name};
use crate::domain::{Reach, Verdict};

const WRAPPING_MAX: usize = 16;
/// Variables that make an ordinary program run other code.
const RISKY_VARIABLES: &[&str] =
    &["LD_", "DYLD_", "GIT_", "BASH_ENV", "PATH", "PAGER", "EDITOR", "RIPGREP_"];
const TRUSTED_FOLDERS: &[&str] = &["/usr/", "/bin/", "/opt/homebrew/"];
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
    pub fn judge_script(&mut self, script: &str) -> Reach {
        let table = self.table;
        let known =
            [("HOME", Some(table.home)), ("TMPDIR", table.scratch.first().map(AsRef::as_ref))];
        let variables = known.into_iter().filter_map(|(name, path)| {
            Some((name.to_owned(), vec![Word::literal(path?.to_string_lossy())]))
        });
        let scope = Scope { cwd: Some(table.place.cwd()), variables: variables.collect() };
        self.script(&Word::literal(script), &scope, 0);
        if self.changes { Reach::Anything } else { Reach::Nothing }
    }

    fn script(&mut self, script: &Word, scope: &Scope, depth: usize) {
        // A script with unknown parts is judged as it stands, and asks on top of that.
        let commands = shell::parse(&script.text, scope);
        if script.dynamic || commands.is_none() {
            self.unparsable(&script.text);
        }
        for command in commands.into_iter().flatten() {
            command.reads.iter().for_each(|word| self.operand(word, &command, Access::Read));
            let changed_before = std::mem::take(&mut self.changes);
            command.writes.iter().for_each(|word| self.operand(word, &command, Access::Write));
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
        (self.changes, self.opaque) = (true, true);
        self.tighten(&["shell"], text);
        self.add("unparsable", text);
    }

    fn command(&mut self, mut command: Command, depth: usize) {
        let risky = |name: &String| RISKY_VARIABLES.iter().any(|start| name.starts_with(start));
        let mut redirected = command.assigned.iter().any(risky);
        let Some(first) = command.words.first().cloned() else {
            return if redirected {
                self.unknown(&command.assigned.join(" "))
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
        let text = [program].iter().chain(&arguments).copied().collect::<Vec<_>>().join(" ");
        let written = command.words[0].text.as_str();
        let elsewhere =
            written.contains('/') && !TRUSTED_FOLDERS.iter().any(|f| written.starts_with(f));
        let found = RULES.iter().find_map(|rule| {
            let taken = rule.covers(program, &arguments)?;
            self.applies(rule, command, &words[taken..]).then_some((rule, taken))
        });
        let reads_one_setting = matches!(arguments.as_slice(), ["config", key] | ["config", "--global" | "--local", key] if !is_flag(key));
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
                let after_dashes = arguments.iter().position(|word| *word == "--").map(|at| at + 1);
                for start in [0]
                    .into_iter()
                    .chain(after_dashes)
                    .filter(|_| !has_strict_subcommands(program) || after_dashes.is_some())
                {
                    self.strict_rules_only(&words[start..], Verdict::Ask);
                }
            }
        }
        self.outputs(program, command);
        if found.is_none_or(|(rule, _)| !rule.read_only) {
            self.working_folder(program, command, &arguments);
        }
    }

    fn unknown(&mut self, text: &str) {
        (self.changes, self.opaque) = (true, true);
        let rule = if self.table.disk.contained() { "sandboxed" } else { "unknown" };
        self.add_for_tool(rule, &["shell"], text);
    }

    fn strict_rules_only(&mut self, words: &[Word], least: Verdict) {
        let Some((first, rest)) = words.split_first() else { return };
        let mut command = Command { words: words.to_vec(), ..Command::default() };
        let program = program_name(&first.text);
        if program == "git" {
            wrappers::strip_git_options(&mut command);
        }
        let arguments: Vec<&str> =
            command.words[1..].iter().map(|word| word.text.as_str()).collect();
        let covering = RULES.iter().find(|rule| {
            rule.covers(&program, &arguments)
                .is_some_and(|n| self.applies(rule, &command, &rest[n..]))
        });
        if let Some(rule) = covering.filter(|rule| rule.decision >= least) {
            self.add_for_tool(&rule.name, &["shell"], &text_of(words));
        }
        (self.changes, self.opaque) = (true, true);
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
        (self.changes, self.opaque) = (true, true);
        self.add("host", "");
        for words in commands {
            let mut words: Vec<Word> = words.iter().map(Word::literal).collect();
            self.strict_rules_only(&words, Verdict::Ask);
            words[0].text = format!("windows:{}", program_name(&words[0].text));
            self.strict_rules_only(&words, Verdict::Deny);
        }
    }

    fn operands(&mut self, role: Operands, command: &Command, words: &[Word]) {
        let takes_pattern = matches!(role, Operands::PatternThenRead | Operands::PatternThenWrite);
        let (mut files, mut flags_ended, mut pattern_pending) = (Vec::new(), false, takes_pattern);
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
            } else if let Some((_, value)) = text.split_once('=').filter(|_| role == Operands::Read)
            {
                files.push(Word { text: value.into(), ..*word });
            }
        }
        let last = files.len().saturating_sub(1);
        let into_folder =
            command.words.iter().any(|w| w.text == "-t" || w.text.starts_with("--target"));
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
            accesses.iter().for_each(|access| self.operand(file, command, *access));
            if let Some(cwd) =
                command.scope.cwd.as_ref().filter(|_| target && role == Operands::Move)
            {
                let replaced = self.table.disk.resolve(&cwd.join(&file.text));
                self.judge_unsaved(&replaced, |path| {
                    path == replaced && path.extension().is_some()
                });
            }
        }
        if role == Operands::PatternThenRead && !self.table.disk.contained() {
            self.recursive_search(command, &files);
        }
    }

    /// Without a sandbox to hide them, `grep -r` reads the secret files that it comes across.
    fn recursive_search(&mut self, command: &Command, folders: &[Word]) {
        let arguments: Vec<&str> = command.words.iter().map(|word| word.text.as_str()).collect();
        let flags: &[&str] = match arguments[0].ends_with("grep") {
            true => &["-r", "-R", "--recursive"],
            false => &["-u", "--hidden", "--no-ignore"],
        };
        let Some(cwd) =
            command.scope.cwd.as_ref().filter(|_| flags.iter().any(|f| has(&arguments, f)))
        else {
            return;
        };
        let here = [Word::literal(".")];
        for folder in if folders.is_empty() { &here } else { folders } {
            let unsaved =
                self.table.disk.unsaved(&self.table.disk.resolve(&cwd.join(&folder.text)));
            if let Some(secret) = unsaved.iter().find(|path| is_secret_name(path)) {
                self.judge_operand(secret, cwd, Access::Read);
            }
        }
    }

    fn operand(&mut self, word: &Word, command: &Command, access: Access) {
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
        let cwd = command.scope.cwd.as_deref().or(path.is_absolute().then_some(Path::new("/")));
        let (Some(cwd), false) = (cwd, word.dynamic) else {
            return self.unknown_operand(word, cwd, access);
        };
        let mut paths =
            if word.glob { self.table.disk.expand(&cwd.join(path)) } else { Vec::new() };
        // Keep each match as relative as the pattern was.
        for found in paths.iter_mut().filter(|_| path.is_relative()) {
            *found = found.strip_prefix(cwd).map_or(found.clone(), PathBuf::from);
        }
        if paths.is_empty() {
            paths.push(path.into());
        }
        paths.iter().for_each(|path| self.judge_operand(path, cwd, access));
    }

    fn unknown_operand(&mut self, word: &Word, cwd: Option<&Path>, access: Access) {
        // The folder before the first unknown part is still worth judging.
        let known = word.text.split(['$', '`']).next().and_then(|start| start.rsplit_once('/'));
        let folder =
            known.zip(cwd).map(|((folder, _), cwd)| (PathBuf::from(format!("{folder}/?")), cwd));
        if access == Access::Read {
            return self.judge_operand(
                Path::new(&word.text),
                cwd.unwrap_or(Path::new("/")),
                access,
            );
        }
        self.changes = true;
        folder.iter().for_each(|(path, cwd)| self.judge_operand(path, cwd, Access::Write));
        let in_scratch =
            folder.is_some_and(|(path, _)| self.table.scratch.iter().any(|s| path.starts_with(s)));
        let contained = self.table.disk.contained();
        if !contained || access == Access::Delete && !in_scratch {
            self.add("unknown-target", &word.text);
        }
    }

    fn outputs(&mut self, program: &str, command: &Command) {
        let flags = OUTPUT_FLAGS.iter().filter(|(name, _)| *name == program).flat_map(|(_, f)| *f);
        for flag in flags {
            for (index, word) in command.words.iter().enumerate() {
                let value = match word.text.strip_prefix(flag) {
                    Some("") => command.words.get(index + 1).cloned(),
                    Some(rest) if rest.starts_with('=') || flag.len() == 2 && is_flag(flag) => {
                        Some(Word { text: rest.trim_start_matches('=').into(), ..*word })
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
    fn working_folder(&mut self, program: &str, command: &Command, arguments: &[&str]) {
        let place = self.table.place;
        let Some(cwd) = &command.scope.cwd else { return };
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

    fn find(&mut self, command: &Command, depth: usize) {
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
            let inner = action.iter().take_while(|word| word.text != ";" && word.text != "+");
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
                    Command { words: inner.clone().map(fill).collect(), ..command.clone() },
                    depth + 1,
                );
            }
        }
        if deletes {
            self.find_deletes(command, roots, expression);
        }
    }

    fn find_deletes(&mut self, command: &Command, roots: &[Word], expression: &[Word]) {
        let negated = expression.iter().any(|word| word.text == "!" || word.text == "-not");
        let names = expression.windows(2).filter(|pair| pair[0].text == "-name" && !negated);
        let names: Vec<Pattern> = names.flat_map(|pair| Pattern::new(&pair[1].text)).collect();
        let affected = |path: &Path| {
            names.is_empty()
                || path
                    .iter()
                    .any(|part| names.iter().any(|name| name.matches(&part.to_string_lossy())))
        };
        self.add_for_tool("delete", &["shell"], &text_of(&command.words));
        for root in roots {
            self.operand(
                &Word { text: format!("{}/found", root.text), ..*root },
                command,
                Access::Delete,
            );
            if let Some(cwd) = &command.scope.cwd {
                self.judge_unsaved(&self.table.disk.resolve(&cwd.join(&root.text)), affected);
            }
        }
    }
}

fn text_of(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

fn has_strict_subcommands(program: &str) -> bool {
    ["git", "npm", "pnpm", "yarn", "bun", "cargo", "go", "uv", "poetry", "make"].contains(&program)
        || program.starts_with("pip")
}

/// An interpreter that takes its program, not just its data, from a download.
fn runs_a_download(command: &Command) -> bool {
    let downloads = |words: &Vec<Word>| {
        words.iter().take(3).any(|word| {
            ["curl", "wget", "http", "xh", "fetch"].contains(&program_name(&word.text).as_str())
        })
    };
    let operand = command.words[1..].iter().position(|word| !is_flag(&word.text));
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
        let address = word.text.split_once("://").map_or(word.text.as_str(), |(_, rest)| rest);
        let authority = address.split(['/', '?']).next().unwrap_or_default();
        let host = authority.rsplit_once(':').filter(|(_, port)| !port.contains(['@', ']']));
        host.map_or(authority, |(host, _)| host).to_owned()
    };
    let is_local = |word: &&Word| {
        ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"].contains(&host(word).as_str())
    };
    let is_address = |(index, word): &(usize, &Word)| {
        let after_flag = index.checked_sub(1).is_some_and(|before| is_flag(&words[before].text));
        let plain = !word.text.contains([' ', '{']) && !is_flag(&word.text);
        is_local(word)
            || plain && (word.text.contains("://") || !after_flag && word.text.contains('.'))
    };
    let mut addresses =
        words.iter().enumerate().filter(is_address).map(|(_, word)| word).peekable();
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
        "sed" => arguments.iter().any(|word| *word == "-f" || script_writes(word)),
        "awk" | "gawk" => arguments.iter().any(|word| {
            let printed =
                word.split("print").skip(1).flat_map(|rest| rest.split([';', '}']).next());
            *word == "-f"
                || word.contains("system")
                || word.contains("getline")
                || printed.into_iter().any(|rest| rest.contains(['>', '|']))
        }),
        _ => false,
    }
}
