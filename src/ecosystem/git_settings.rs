//! Reads git's settings, in files and in variables, and writes them again without secrets.

use std::iter::Peekable;
use std::str::Chars;

use super::sieve::{Sieve, fits_any, is_secret_key, normal_key, worth_redacting};
use super::user_setup::UserSetup;
use super::variables::{VariableList, variable};

/// Keys that would lead a command past the proxy, or to a key or a helper that it cannot reach.
const UNUSABLE: &[&str] = &["*.proxy", "http.*sslca*", "credential.*", "*.gpgsign"];

struct GitSetting {
    section: String,
    subsection: Option<String>,
    name: String,
    value: String,
}

impl GitSetting {
    fn key(&self) -> String {
        match &self.subsection {
            Some(subsection) => format!("{}.{subsection}.{}", self.section, self.name),
            None => format!("{}.{}", self.section, self.name),
        }
    }

    /// Whether it turns URLs into those of ssh, which cannot pass the proxy.
    fn leads_to_ssh(&self) -> bool {
        let base = self.subsection.as_deref().unwrap_or_default();
        self.section.eq_ignore_ascii_case("url") && !fits_any(base, &["http*", "file:*", "/*"])
    }
}

/// A repository's settings without their secrets, and those secrets. `None` if it has none. All
/// other keys stay, since git needs many of them to read the repository.
pub fn harmless_git_settings(text: &str) -> Option<(String, Vec<String>)> {
    let mut sieve = Sieve::default();
    let Some(settings) = parse(text) else {
        sieve.clean(text);
        return Some((String::new(), worth_redacting(sieve.secrets)));
    };
    // A comment may hold a URL too.
    let mut has_secret = sieve.clean(text) != text;
    let mut shown = Vec::new();
    for mut setting in settings {
        if note_secret(&setting.key(), &setting.value, &mut sieve) {
            has_secret = true;
            continue;
        }
        let value = sieve.clean(&setting.value);
        has_secret |= value != setting.value;
        setting.value = value;
        shown.push(setting);
    }
    if !has_secret {
        return None;
    }
    let harmless = write(&shown, &mut sieve);
    Some((harmless, worth_redacting(sieve.secrets)))
}

/// For the user's and the system's settings, of which only known keys stay.
pub fn sift_git(text: &str, sieve: &mut Sieve) -> Option<String> {
    let mut shown = Vec::new();
    for mut setting in parse(text)? {
        let key = setting.key();
        sieve.clean(&key);
        note_secret(&key, &setting.value, sieve);
        if let Some(value) = sieve.pass(&key, &setting.value)
            && !setting.leads_to_ssh()
        {
            setting.value = value;
            shown.push(setting);
        }
    }
    Some(write(&shown, sieve))
}

/// New values for the variables that hold settings with secrets.
pub fn harmless_git_variables(setup: &UserSetup) -> VariableList {
    let mut variables = Vec::new();
    let mut sieve = Sieve::default();
    for name in setup.variable_names {
        let Some(number) = name.strip_prefix("GIT_CONFIG_KEY_") else {
            continue;
        };
        let value_name = format!("GIT_CONFIG_VALUE_{number}");
        let key = (setup.variable)(name).unwrap_or_default();
        let value = (setup.variable)(&value_name).unwrap_or_default();
        if note_secret(&key, &value, &mut sieve) || fits_any(&normal_key(&key), UNUSABLE) {
            // Git refuses a gap in the numbers.
            variables.push(variable(name, "codeagent.withheld"));
            variables.push(variable(&value_name, "true"));
        } else if sieve.clean(&key) != key || sieve.clean(&value) != value {
            variables.push(variable(name, sieve.clean(&key)));
            variables.push(variable(&value_name, sieve.clean(&value)));
        }
    }
    // These are the `-c` options of the git that started us, as from a hook or an alias.
    if (setup.variable)("GIT_CONFIG_PARAMETERS").is_some() {
        variables.push(variable("GIT_CONFIG_PARAMETERS", ""));
    }
    variables
}

/// Whether the value as a whole has to stay out of sight. If so, the sieve learns its secrets.
fn note_secret(key: &str, value: &str, sieve: &mut Sieve) -> bool {
    let key = normal_key(key);
    if key.ends_with(".extraheader") {
        let last_word = value.rsplit([' ', ':']).next().unwrap_or(value);
        sieve.secrets.push(last_word.to_owned());
        return true;
    }
    if fits_any(&key, &["credential.*helper"]) && value.contains([' ', '!']) {
        for rest in value.split("password=").skip(1) {
            let password = rest.split([' ', ';', '"', '\'', '\\', '\n']).next();
            if let Some(password) = password
                && !password.starts_with('$')
            {
                sieve.secrets.push(password.to_owned());
            }
        }
        return true;
    }
    if key.ends_with(".proxy") && value.contains('@') {
        sieve.clean(&format!("http://{value}"));
        return true;
    }
    if is_secret_key(&key) || key.ends_with(".smtppass") {
        sieve.secrets.push(value.to_owned());
        return true;
    }
    false
}

fn write(settings: &[GitSetting], sieve: &mut Sieve) -> String {
    let mut text = String::new();
    let mut last_header = String::new();
    for setting in settings {
        let header = match &setting.subsection {
            Some(name) => format!("[{} {}]\n", setting.section, in_quotes(&sieve.clean(name))),
            None => format!("[{}]\n", setting.section),
        };
        if header != last_header {
            text.push_str(&header);
            last_header = header;
        }
        let is_plain = |c: char| c.is_alphanumeric() || "+-*/:.@_~".contains(c);
        let value = if setting.value.chars().all(is_plain) {
            setting.value.clone()
        } else {
            in_quotes(&setting.value)
        };
        text.push_str(&format!("\t{} = {value}\n", setting.name));
    }
    text
}

fn in_quotes(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", text.replace('\n', "\\n"))
}

fn parse(text: &str) -> Option<Vec<GitSetting>> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut letters = text.chars().peekable();
    let mut settings = Vec::new();
    let mut header = None;
    while let Some(first) = letters.next() {
        if first == '#' || first == ';' {
            while letters.next_if(|c| *c != '\n').is_some() {}
        } else if first == '[' {
            header = Some(parse_header(&mut letters)?);
        } else if first.is_ascii_alphabetic() {
            let mut name = String::from(first);
            while let Some(next) = letters.next_if(|c| c.is_ascii_alphanumeric() || *c == '-') {
                name.push(next);
            }
            while letters.next_if(|c| *c == ' ' || *c == '\t').is_some() {}
            let value = match letters.peek().copied() {
                Some('=') => {
                    letters.next();
                    parse_value(&mut letters)?
                }
                None | Some('\n' | '#' | ';') => "true".to_owned(),
                Some(_) => return None,
            };
            let (section, subsection) = header.clone()?;
            settings.push(GitSetting {
                section,
                subsection,
                name,
                value,
            });
        } else if !first.is_whitespace() {
            return None;
        }
    }
    Some(settings)
}

/// Reads `section]` or `section "subsection"]`.
fn parse_header(letters: &mut Peekable<Chars>) -> Option<(String, Option<String>)> {
    let mut section = String::new();
    while let Some(next) = letters.next_if(|c| c.is_ascii_alphanumeric() || "-.".contains(*c)) {
        section.push(next);
    }
    while letters.next_if(|c| *c == ' ' || *c == '\t').is_some() {}
    let mut subsection = None;
    if letters.next_if_eq(&'"').is_some() {
        let mut name = String::new();
        loop {
            match letters.next()? {
                '"' => break,
                '\n' => return None,
                '\\' => name.push(letters.next()?),
                other => name.push(other),
            }
        }
        subsection = Some(name);
    }
    letters.next_if_eq(&']')?;
    Some((section, subsection))
}

/// Reads up to the end of the line, or to a comment.
fn parse_value(letters: &mut Peekable<Chars>) -> Option<String> {
    let mut value = String::new();
    let mut length = 0;
    let mut is_quoted = false;
    while let Some(next) = letters.next_if(|c| *c != '\n' && (is_quoted || !"#;".contains(*c))) {
        match next {
            '"' => is_quoted = !is_quoted,
            '\\' => match letters.next()? {
                '\n' => {}
                'n' => value.push('\n'),
                't' => value.push('\t'),
                'b' => value.push('\u{8}'),
                other => value.push(other),
            },
            ' ' | '\t' if !is_quoted => {
                if !value.is_empty() {
                    value.push(next);
                }
                continue;
            }
            other => value.push(other),
        }
        length = value.len();
    }
    value.truncate(length);
    if is_quoted { None } else { Some(value) }
}
