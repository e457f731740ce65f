//! Sees through programs that run other programs.

use super::arguments::{has, is_flag};
use super::simple_command::{SimpleCommand, Word, text_of, texts_of};

/// A program that runs the rest of its command line, as `timeout 5 make` does.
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
/// Wrappers that can download the program that they run.
const PACKAGE_RUNNERS: &[&str] = &["npx", "bunx", "bun x", "npm exec", "uv run"];
const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash", "ksh", "fish"];

/// What a command runs in its turn.
pub enum Inside {
    /// It is a program in its own right.
    Nothing,
    /// A wrapper runs another command.
    Command {
        inner: Box<SimpleCommand>,
        /// The wrapper downloads the program first.
        downloads: bool,
    },
    /// Shell code, as after `sh -c` or `eval`.
    Script(Word),
    /// A shell that runs whatever its input holds.
    Input,
    /// The commands of a cmd or PowerShell line.
    Windows(Vec<Vec<String>>),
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

pub fn look_inside(program: &str, command: &SimpleCommand) -> Inside {
    let words = &command.words[1..];
    let texts = texts_of(words);
    let splits_a_string = |flag: &&str| flag.starts_with("-S") || flag.starts_with("--split");
    match program {
        "eval" => Inside::Script(Word {
            text: text_of(words),
            dynamic: words.iter().any(|word| word.dynamic),
            glob: false,
        }),
        "trap" | "alias" if !words.is_empty() => {
            let text = match words[0].text.split_once('=') {
                Some((_, code)) if program == "alias" => code.to_owned(),
                _ => words[0].text.clone(),
            };
            Inside::Script(Word { text, ..words[0] })
        }
        // It only looks a name up.
        "command" if has(&texts, "-v") || has(&texts, "-V") => Inside::Script(Word::default()),
        "env" if texts.first().is_some_and(splits_a_string) => {
            Inside::Script(Word::unknown("env -S"))
        }
        "cmd" | "powershell" | "pwsh" => Inside::Windows(windows_commands(&texts)),
        _ if SHELLS.contains(&program) => inside_shell(command, &texts),
        _ if program.starts_with("python") => inside_python(command, &texts),
        _ => WRAPPERS
            .iter()
            .find_map(|wrapper| wrapper.look_inside(program, &texts, command))
            .unwrap_or(Inside::Nothing),
    }
}

/// A shell runs the code after `-c`, a script file, or its input. `texts` are its arguments.
fn inside_shell(command: &SimpleCommand, texts: &[&str]) -> Inside {
    // As `pipefail` is in `-euo pipefail`.
    let is_a_value =
        |index: usize| index > 0 && is_flag(texts[index - 1]) && texts[index - 1].ends_with('o');
    let operand = (0..texts.len()).find(|index| !is_flag(texts[*index]) && !is_a_value(*index));
    if let Some(index) = operand {
        let flags = &texts[..index];
        if has(flags, "-c") {
            return Inside::Script(command.words[index + 1].clone());
        }
        let is_a_file = !has(flags, "-s") && texts[index] != "-";
        if is_a_file {
            return Inside::Nothing;
        }
    }
    match &command.input {
        Some(input) => Inside::Script(input.clone()),
        None if has(texts, "--version") => Inside::Nothing,
        None => Inside::Input,
    }
}

/// `python -m pip install` is judged as `pip install`.
fn inside_python(command: &SimpleCommand, texts: &[&str]) -> Inside {
    match texts.iter().position(|text| !is_flag(text)) {
        Some(index @ 1..) if texts[index - 1] == "-m" => Inside::Command {
            inner: starting_at(command, index + 1),
            downloads: false,
        },
        _ => Inside::Nothing,
    }
}

/// The command without the words before index `from`.
fn starting_at(command: &SimpleCommand, from: usize) -> Box<SimpleCommand> {
    Box::new(SimpleCommand {
        words: command.words[from..].to_vec(),
        ..command.clone()
    })
}

/// Marks what xargs fills in when it runs. The wrapped command begins at index `from`.
fn mark_xargs_input(command: &mut SimpleCommand, from: usize, placeholder: &str) {
    let has_placeholder = |word: &Word| word.text.contains(placeholder);
    if !command.words[from..].iter().any(has_placeholder) {
        command.words.push(Word::unknown("that xargs supplies"));
    }
    // In a script the placeholder is one more word; the script itself stays readable.
    for word in &mut command.words {
        if has_placeholder(word) && !word.text.contains(' ') {
            word.dynamic = true;
        }
    }
}

/// Whether a package runner is asked for a package that the project may not have.
fn names_a_package(flags: &[&str], program: &str) -> bool {
    let asks_for_one = |flag: &&str| {
        ["-y", "--yes", "--package", "--with"]
            .iter()
            .any(|start| flag.starts_with(start))
    };
    program.contains('@') || program.starts_with("create-") || flags.iter().any(asks_for_one)
}

impl Wrapper {
    /// How many of the arguments its subcommand takes up. `None` if it is another program.
    fn match_name(&self, program: &str, texts: &[&str]) -> Option<usize> {
        match self.name.split_once(' ') {
            None if self.name == program => Some(0),
            Some((name, subcommand)) if name == program && texts.first() == Some(&subcommand) => {
                Some(1)
            }
            _ => None,
        }
    }

    /// `texts` are the command's arguments, so `texts[i]` is `command.words[i + 1]`.
    fn look_inside(
        &self,
        program: &str,
        texts: &[&str],
        command: &SimpleCommand,
    ) -> Option<Inside> {
        let mut index = self.match_name(program, texts)?;
        let mut operands_left = self.operands;
        let mut outer = command.clone();
        let mut placeholder = None;
        // Skips the wrapper's own arguments, up to the wrapped program.
        loop {
            let text = *texts.get(index)?;
            if self.valued.contains(&text) {
                index += 1;
                match text {
                    "-C" | "--chdir" => outer.scope.change_dir(command.words.get(index + 1)?),
                    "-I" => placeholder = texts.get(index).copied(),
                    _ => {}
                }
            } else if program == "env"
                && !is_flag(text)
                && let Some((name, _)) = text.split_once('=')
            {
                outer.assigned.push(name.to_owned());
            } else if !is_flag(text) && text != "-" {
                if operands_left == 0 {
                    break;
                }
                operands_left -= 1;
            }
            index += 1;
        }
        if program == "xargs" {
            mark_xargs_input(&mut outer, index + 1, placeholder.unwrap_or("{}"));
        }
        let downloads =
            PACKAGE_RUNNERS.contains(&self.name) && names_a_package(&texts[..index], texts[index]);
        Some(Inside::Command {
            inner: starting_at(&outer, index + 1),
            downloads,
        })
    }
}

/// Roughly splits a cmd or PowerShell line into its commands, in lowercase.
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
