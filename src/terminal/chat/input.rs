//! What a line that a person has entered means.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChatInput<'a> {
    /// Enter alone, which goes on with whatever was cut short.
    Empty,
    /// `!command`, without the mark.
    Shell(&'a str),
    /// `/command`, and the rest of the line.
    Command(SlashCommand, &'a str),
    /// Any other `/name`.
    Skill { name: &'a str, argument: &'a str },
    /// Words for the model.
    Message(&'a str),
}

impl<'a> ChatInput<'a> {
    /// `text` has been trimmed.
    pub fn parse(text: &'a str) -> Self {
        if text.is_empty() {
            return Self::Empty;
        }
        if let Some(command) = text.strip_prefix('!') {
            return Self::Shell(command.trim());
        }
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let argument = rest.trim();
        match word.strip_prefix('/') {
            // With a second slash, the word is a path.
            Some(name) if !name.contains('/') => match name.parse::<SlashCommand>() {
                Ok(command) => Self::Command(command, argument),
                Err(_) => Self::Skill { name, argument },
            },
            _ => Self::Message(text),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum SlashCommand {
    Help,
    Model,
    Plan,
    Undo,
    Rewind,
    Diff,
    Verify,
    Tokens,
    Compact,
    New,
    Resume,
    Permissions,
    Mcp,
    Init,
    Exit,
    /// Another word for `Exit`, which is not listed.
    Quit,
}

impl SlashCommand {
    /// What follows the slash.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The commands that `/help` and completion list, each with what it does.
pub const LISTED_COMMANDS: &[(SlashCommand, &str)] = &[
    (SlashCommand::Help, "show the commands and keys"),
    (
        SlashCommand::Model,
        "show the model, or change it: /model PROVIDER/MODEL",
    ),
    (SlashCommand::Plan, "only read, until you accept a plan"),
    (
        SlashCommand::Undo,
        "take back the last message and its changes",
    ),
    (SlashCommand::Rewind, "go back to before any message"),
    (
        SlashCommand::Diff,
        "show what this conversation has changed",
    ),
    (
        SlashCommand::Verify,
        "run every check now; off or on for each turn",
    ),
    (SlashCommand::Tokens, "show what was used, and what it cost"),
    (SlashCommand::Compact, "shorten the history now"),
    (SlashCommand::New, "start another conversation"),
    (SlashCommand::Resume, "pick up an earlier conversation"),
    (
        SlashCommand::Permissions,
        "show the rules, or change the mode",
    ),
    (SlashCommand::Mcp, "list the MCP servers"),
    (
        SlashCommand::Init,
        "write settings and AGENTS.md for this repository",
    ),
    (
        SlashCommand::Exit,
        "leave; `codeagent --continue` comes back",
    ),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_commands_from_skills_and_paths() {
        let skill = ChatInput::Skill {
            name: "review",
            argument: "it",
        };
        for (text, expected) in [
            ("", ChatInput::Empty),
            ("! ls", ChatInput::Shell("ls")),
            (
                "/verify  off",
                ChatInput::Command(SlashCommand::Verify, "off"),
            ),
            ("/review it", skill),
            ("/bin/sh fails", ChatInput::Message("/bin/sh fails")),
        ] {
            assert_eq!(ChatInput::parse(text), expected);
        }
    }
}
