//! Tests of a command's arguments that the patterns of `rules.toml` cannot express.

use super::arguments::is_flag;
use super::simple_command::{SimpleCommand, Word, program_name};

const DOWNLOADERS: &[&str] = &["curl", "wget", "http", "xh", "fetch"];
pub const LOCAL_HOSTS: &[&str] = &["localhost", "127.0.0.1", "0.0.0.0", "[::1]"];

/// Whether an interpreter takes its program, not just its data, from a download.
pub fn runs_a_download(interpreter: &SimpleCommand) -> bool {
    let is_a_downloader = |word: &Word| DOWNLOADERS.contains(&program_name(&word.text).as_str());
    // A wrapper may come before the program.
    let downloads = |words: &Vec<Word>| words.iter().take(3).any(is_a_downloader);
    is_fed_its_program(&interpreter.words[1..]) && interpreter.fed_by.iter().any(downloads)
}

/// Whether an interpreter with these arguments runs its input or a substitution, and not a file.
fn is_fed_its_program(arguments: &[Word]) -> bool {
    let Some(at) = arguments.iter().position(|word| !is_flag(&word.text)) else {
        return true;
    };
    let operand = &arguments[at];
    operand.dynamic
        || ["-", "/dev/stdin"].contains(&operand.text.as_str())
        || arguments[..at].iter().any(|flag| flag.text == "-s")
}

/// The command that `uvx` and its like download and run. `taken` of the arguments are subcommands.
pub fn package_command<'a>(
    program: &str,
    arguments: &'a [Word],
    taken: usize,
) -> Option<&'a [Word]> {
    let (subcommands, rest) = arguments.split_at(taken);
    let last = subcommands.last().map(|word| word.text.as_str());
    let runs_a_package = matches!(
        (program, last),
        ("uvx" | "pnpx", None) | ("pnpm" | "yarn", Some("dlx")) | ("pipx" | "uv", Some("run"))
    );
    if !runs_a_package {
        return None;
    }
    let start = rest.iter().position(|word| !is_flag(&word.text))?;
    Some(&rest[start..])
}

/// Whether the arguments name an address, and none but this machine's own.
pub fn only_loopback(arguments: &[Word]) -> bool {
    let mut names_this_machine = false;
    for (index, word) in arguments.iter().enumerate() {
        let text = word.text.as_str();
        if LOCAL_HOSTS.contains(&host_of(text)) {
            names_this_machine = true;
            continue;
        }
        let may_be_a_value = index > 0 && is_flag(&arguments[index - 1].text);
        let is_plain = !text.contains([' ', '{']) && !is_flag(text);
        let looks_like_an_address = text.contains("://") || (!may_be_a_value && text.contains('.'));
        if is_plain && looks_like_an_address {
            return false;
        }
    }
    names_this_machine
}

/// An address without its scheme, port and path.
fn host_of(address: &str) -> &str {
    let without_scheme = match address.split_once("://") {
        Some((_, rest)) => rest,
        None => address,
    };
    let authority = without_scheme.split(['/', '?']).next().unwrap_or_default();
    match authority.rsplit_once(':') {
        // In `user:password@host` and in `[::1]`, the colon starts no port.
        Some((host, port)) if !port.contains(['@', ']']) => host,
        _ => authority,
    }
}

/// Whether a sed or awk program writes files or runs commands. One that `-f` reads from a file may.
pub fn has_side_effects(program: &str, arguments: &[&str]) -> bool {
    let acts: fn(&str) -> bool = match program {
        "sed" => sed_script_acts,
        "awk" | "gawk" => awk_script_acts,
        _ => return false,
    };
    arguments.iter().any(|word| *word == "-f" || acts(word))
}

/// Looks for `w`, which writes, and `e`, which executes, as a command or as a flag of `s`.
fn sed_script_acts(script: &str) -> bool {
    let acts = |rest: &str| rest == "e" || ["w ", "W ", "e "].iter().any(|c| rest.starts_with(c));
    script.split([';', '\n', '{']).any(|part| {
        let after_address =
            part.trim_start_matches(|c: char| c.is_ascii_digit() || " ,$!".contains(c));
        let flags = part.rsplit(['/', '|']).next().unwrap_or_default();
        acts(after_address)
            || acts(flags.trim_start_matches(['g', 'p', 'I', ' ']))
            || ["/w ", "/gw ", "/e "].iter().any(|c| part.contains(c))
    })
}

fn awk_script_acts(script: &str) -> bool {
    let redirects = |after_print: &str| {
        let statement = after_print.split([';', '}']).next().unwrap_or_default();
        statement.contains(['>', '|'])
    };
    script.contains("system")
        || script.contains("getline")
        || script.split("print").skip(1).any(redirects)
}
