//! Reads the options that come before git's subcommand, so that the rules see `git push` in
//! `git -C src push`.

use super::arguments::is_flag;
use super::simple_command::{SimpleCommand, Word};

/// Options that take the next word as their value.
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

/// Takes git's global options off. Returns whether they can make git run something else.
pub fn strip_git_options(command: &mut SimpleCommand) -> bool {
    let is_an_option = |word: &Word| is_flag(&word.text) && word.text != "--version";
    let mut risky = false;
    let mut names_a_git_folder = false;
    while command.words.get(1).is_some_and(is_an_option) {
        let flag = command.words.remove(1).text;
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, Some(Word::literal(value))),
            None if GIT_VALUED.contains(&flag.as_str()) && command.words.len() > 1 => {
                (flag.as_str(), Some(command.words.remove(1)))
            }
            None => (flag.as_str(), None),
        };
        match (name, value) {
            ("-C" | "--work-tree" | "--git-dir", Some(dir)) => {
                // Only the last folder is judged, and the repository would be elsewhere.
                risky |= names_a_git_folder;
                names_a_git_folder |= name == "--git-dir";
                command.scope.change_dir(&dir);
            }
            ("-c", Some(setting)) => {
                expand_alias(command, &setting.text);
                let lowercase = setting.text.to_lowercase();
                risky |= !GIT_HARMLESS
                    .iter()
                    .any(|start| lowercase.starts_with(start));
            }
            ("--config-env" | "--exec-path", _) => risky = true,
            _ => {}
        }
    }
    risky
}

/// If the setting defines an alias that the command uses, puts what it stands for in its place.
fn expand_alias(command: &mut SimpleCommand, setting: &str) {
    let Some(definition) = setting.strip_prefix("alias.") else {
        return;
    };
    let Some((alias, body)) = definition.split_once('=') else {
        return;
    };
    let Some(at) = command.words.iter().position(|word| word.text == alias) else {
        return;
    };
    let runs_a_shell = body.starts_with('!');
    let words = body.split(' ').map(|text| Word {
        dynamic: runs_a_shell,
        ..Word::literal(text)
    });
    command.words.splice(at..=at, words);
}
