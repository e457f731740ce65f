//! Sees through programs that run other programs.

use std::path::Path;

use super::normalize;
use super::rules::{has, is_flag};
use super::shell::{Command, Word};

struct Wrapper {
    /// The program, and its subcommand if it has one.
    name: &'static str,
    /// Flags that take the next word as their value.
    valued: &'static [&'static str],
    /// Operands before the wrapped command.
    operands: usize,
}

const fn wrapper(name: &'static str, valued: &'static [&'static str], operands: usize) -> Wrapper {
    Wrapper {
        name,
        valued,
        operands,
    }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper("env", &["-u", "--unset", "-C", "--chdir"], 0),
    wrapper("timeout", &["-s", "--signal", "-k", "--kill-after"], 1),
    wrapper("gtimeout", &["-s", "-k"], 1),
    wrapper("time", &["-f"], 0),
    wrapper("nice", &["-n"], 0),
    wrapper("ionice", &["-c", "-n"], 0),
    wrapper("stdbuf", &["-i", "-o", "-e"], 0),
    wrapper("nohup", &[], 0),
    wrapper("setsid", &[], 0),
    wrapper("exec", &["-a"], 0),
    wrapper("command", &[], 0),
    wrapper("builtin", &[], 0),
    wrapper("busybox", &[], 0),
    wrapper("flock", &["-w"], 1),
    wrapper("watch", &["-n"], 0),
    wrapper(
        "xargs",
        &["-I", "-n", "-P", "-L", "-d", "-s", "-E", "-a"],
        0,
    ),
    wrapper("npx", &["-p", "--package"], 0),
    wrapper("bunx", &["-p", "--package"], 0),
    wrapper("bun x", &["-p", "--package"], 0),
    wrapper("npm exec", &["-p", "--package", "-w"], 0),
    wrapper("pnpm exec", &[], 0),
    wrapper(
        "uv run",
        &[
            "--with",
            "--python",
            "-p",
            "--project",
            "--extra",
            "--group",
            "--package",
        ],
        0,
    ),
    wrapper("poetry run", &[], 0),
    wrapper("pdm run", &[], 0),
    wrapper("pipenv run", &[], 0),
    wrapper("conda run", &["-n", "-p"], 0),
    wrapper("bundle exec", &[], 0),
];
const PACKAGE_RUNNERS: &[&str] = &["npx", "bunx", "bun x", "npm exec", "uv run"];
const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash", "ksh", "fish"];
const GIT_VALUED: &[&str] = &[
    "-C",
    "-c",
    "--git-dir",
    "--work-tree",
    "--namespace",
    "--config-env",
];
/// Settings on git's command line that cannot make it run a program.
const GIT_HARMLESS: &[&str] = &[
    "user.",
    "color.",
    "advice.",
    "core.quotepath",
    "core.pager=cat",
    "commit.gpgsign",
];

pub enum Inside {
    /// It is a program in its own right.
    Nothing,
    Command {
        inner: Box<Command>,
        downloads: bool,
    },
    Script(Word),
    /// A shell that runs whatever its input holds.
    Input,
    /// The commands of a cmd or PowerShell line.
    Windows(Vec<Vec<String>>),
}

/// The program's name as the rules know it.
pub fn program_name(word: &str) -> String {
    let name = word
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(word)
        .to_lowercase();
    name.strip_suffix(".exe")
        .map_or(name.clone(), str::to_owned)
}

pub fn is_interpreter(program: &str) -> bool {
    SHELLS.contains(&program)
        || program.starts_with("python")
        || [
            "node",
            "perl",
            "ruby",
            "php",
            "eval",
            "source",
            ".",
            "pwsh",
            "powershell",
        ]
        .contains(&program)
}

pub fn look_inside(program: &str, command: &Command) -> Inside {
    let words = &command.words[1..];
    let texts: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
    let first_operand = texts.iter().position(|text| !is_flag(text));
    match program {
        "eval" => Inside::Script(joined(words)),
        "trap" | "alias" if !words.is_empty() => {
            let text = match words[0].text.split_once('=') {
                Some((_, code)) if program == "alias" => code.to_owned(),
                _ => words[0].text.clone(),
            };
            Inside::Script(Word { text, ..words[0] })
        }
        "command" if has(&texts, "-v") || has(&texts, "-V") => Inside::Script(Word::default()),
        "env"
            if texts
                .first()
                .is_some_and(|flag| flag.starts_with("-S") || flag.starts_with("--split")) =>
        {
            Inside::Script(Word::unknown("env -S"))
        }
        "cmd" | "powershell" | "pwsh" => Inside::Windows(windows_commands(&texts)),
        _ if SHELLS.contains(&program) => {
            let valued = |index: usize| {
                index > 0 && is_flag(texts[index - 1]) && texts[index - 1].ends_with('o')
            };
            let operand = (0..texts.len()).find(|index| !is_flag(texts[*index]) && !valued(*index));
            match (operand, &command.input) {
                (Some(index), _) if has(&texts[..index], "-c") => {
                    Inside::Script(words[index].clone())
                }
                (Some(index), _) if !has(&texts[..index], "-s") && texts[index] != "-" => {
                    Inside::Nothing
                }
                (_, Some(input)) => Inside::Script(input.clone()),
                _ if has(&texts, "--version") => Inside::Nothing,
                _ => Inside::Input,
            }
        }
        _ if program.starts_with("python") => match first_operand {
            Some(index @ 1..) if texts[index - 1] == "-m" => wrapped(command, index + 1, false),
            _ => Inside::Nothing,
        },
        _ => WRAPPERS
            .iter()
            .find_map(|w| w.unwrap(program, &texts, command))
            .unwrap_or(Inside::Nothing),
    }
}

fn joined(words: &[Word]) -> Word {
    let text = words
        .iter()
        .map(|word| word.text.as_str())
        .collect::<Vec<_>>()
        .join(" ");
    Word {
        text,
        dynamic: words.iter().any(|word| word.dynamic),
        glob: false,
    }
}

fn wrapped(command: &Command, from: usize, downloads: bool) -> Inside {
    let inner = Command {
        words: command.words[from..].to_vec(),
        ..command.clone()
    };
    Inside::Command {
        inner: Box::new(inner),
        downloads,
    }
}

impl Wrapper {
    fn unwrap(&self, program: &str, texts: &[&str], command: &Command) -> Option<Inside> {
        let mut name = self.name.split(' ');
        (name.next()? == program).then_some(())?;
        let mut index = name
            .next()
            .map_or(Some(0), |sub| (texts.first() == Some(&sub)).then_some(1))?;
        let mut operands = self.operands;
        let mut outer = command.clone();
        let mut placeholder = None;
        loop {
            let text = *texts.get(index)?;
            if self.valued.contains(&text) {
                index += 1;
                match text {
                    "-C" | "--chdir" => change_dir(&mut outer, command.words.get(index + 1)?),
                    "-I" => placeholder = texts.get(index).copied(),
                    _ => {}
                }
            } else if program == "env"
                && !is_flag(text)
                && let Some((name, _)) = text.split_once('=')
            {
                outer.assigned.push(name.to_owned());
            } else if !is_flag(text) && text != "-" {
                match operands.checked_sub(1) {
                    Some(left) => operands = left,
                    None => break,
                }
            }
            index += 1;
        }
        if program == "xargs" {
            let placeholder = placeholder.unwrap_or("{}");
            let uses = |word: &Word| word.text.contains(placeholder);
            if !outer.words[index + 1..].iter().any(uses) {
                outer.words.push(Word::unknown("that xargs supplies"));
            }
            // In a script the placeholder is one more word; the script itself stays readable.
            for word in &mut outer.words {
                if uses(word) && !word.text.contains(' ') {
                    word.dynamic = true;
                }
            }
        }
        let flags = &texts[..index];
        let package = texts[index];
        let names_a_package = package.contains('@')
            || package.starts_with("create-")
            || ["-y", "--yes", "--package", "--with"]
                .iter()
                .any(|flag| flags.iter().any(|f| f.starts_with(flag)));
        let downloads = PACKAGE_RUNNERS.contains(&self.name) && names_a_package;
        Some(wrapped(&outer, index + 1, downloads))
    }
}

fn change_dir(command: &mut Command, to: &Word) {
    let cwd = command
        .scope
        .cwd
        .take()
        .or(Path::new(&to.text).is_absolute().then(|| "/".into()));
    command.scope.cwd = if to.dynamic {
        None
    } else {
        cwd.map(|cwd| normalize(&cwd.join(&to.text)))
    };
}

/// Takes git's global options off. Returns whether they can make git run something else.
pub fn strip_git_options(command: &mut Command) -> bool {
    let mut risky = false;
    while command
        .words
        .get(1)
        .is_some_and(|word| is_flag(&word.text) && word.text != "--version")
    {
        let flag = command.words.remove(1).text;
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, Some(Word::literal(value))),
            None if GIT_VALUED.contains(&flag.as_str()) && command.words.len() > 1 => {
                (flag.as_str(), Some(command.words.remove(1)))
            }
            None => (flag.as_str(), None),
        };
        match (name, value) {
            ("-C" | "--work-tree" | "--git-dir", Some(dir)) => change_dir(command, &dir),
            ("-c", Some(setting)) => {
                // An alias is the command that it stands for.
                if let Some((alias, body)) = setting
                    .text
                    .strip_prefix("alias.")
                    .and_then(|s| s.split_once('='))
                {
                    let used = command.words.iter().position(|word| word.text == alias);
                    let body = body.split(' ').map(|w| {
                        if body.starts_with('!') {
                            Word::unknown(w)
                        } else {
                            Word::literal(w)
                        }
                    });
                    if let Some(at) = used {
                        command.words.splice(at..=at, body);
                    }
                }
                risky |= !GIT_HARMLESS
                    .iter()
                    .any(|start| setting.text.to_lowercase().starts_with(start));
            }
            ("--config-env" | "--exec-path", _) => risky = true,
            _ => {}
        }
    }
    risky
}

fn windows_commands(arguments: &[&str]) -> Vec<Vec<String>> {
    let line = arguments
        .join(" ")
        .to_lowercase()
        .replace(['"', '\'', '^', '`'], "");
    let is_option =
        |word: &&str| word.starts_with(['/', '-']) || ["bypass", "hidden"].contains(word);
    let commands = line.split([';', '&', '|', '\n', '(', '{']).map(|part| {
        part.split_whitespace()
            .skip_while(is_option)
            .map(str::to_owned)
            .collect::<Vec<_>>()
    });
    commands.filter(|words| !words.is_empty()).collect()
}
