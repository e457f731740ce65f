//! Flattens a bash script into its simple commands, following `cd` and plain variables.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tree_sitter::{Node, Parser};

use super::normalize;

pub const SCRIPT_BYTES_MAX: usize = 120_000;
const NESTING_MAX: usize = 200;
const EXPANSIONS_MAX: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    pub text: String,
    /// Part of it is known only when the command runs.
    pub dynamic: bool,
    pub glob: bool,
}

impl Word {
    pub fn literal(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn unknown(text: &str) -> Self {
        Self {
            dynamic: true,
            ..Self::literal(text)
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// The variables set for it.
    pub assigned: Vec<String>,
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
    /// A here-document or here-string.
    pub input: Option<Word>,
    /// The commands whose output reaches its input or its arguments.
    pub fed_by: Vec<Vec<Word>>,
    pub scope: Scope,
}

#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// `None` after a `cd` to an unknown place.
    pub cwd: Option<PathBuf>,
    pub variables: HashMap<String, Vec<Word>>,
}

/// `None` if the script does not parse or is beyond the limits.
pub fn parse(script: &str, scope: &Scope) -> Option<Vec<Command>> {
    // The grammar reads a line continuation inside a word as a space, and bash as nothing.
    let splits_word = script.match_indices("\\\n").any(|(at, _)| {
        let solid = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() || c == '-');
        solid(script[..at].chars().next_back()) && solid(script[at + 2..].chars().next())
    });
    let script = if splits_word {
        &script.replace("\\\n", "")
    } else {
        script
    };
    if script.len() > SCRIPT_BYTES_MAX {
        return None;
    }
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .ok()?;
    let tree = parser
        .parse(script, None)
        .filter(|tree| !tree.root_node().has_error())?;
    let mut walker = Walker {
        script,
        commands: Vec::new(),
        scope: scope.clone(),
        depth: 0,
    };
    walker.statement(tree.root_node())?;
    Some(walker.commands)
}

struct Walker<'a> {
    script: &'a str,
    commands: Vec<Command>,
    scope: Scope,
    depth: usize,
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn field<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk())
        .collect()
}

impl<'a> Walker<'a> {
    fn text(&self, node: Node) -> &'a str {
        &self.script[node.byte_range()]
    }

    fn statement(&mut self, node: Node) -> Option<()> {
        self.depth += 1;
        if self.depth > NESTING_MAX {
            return None;
        }
        match node.kind() {
            "command" => self.command(node)?,
            "redirected_statement" => self.redirected(node)?,
            "variable_assignment" => {
                let name = self.assign(node)?;
                self.push(Command {
                    assigned: vec![name],
                    ..Command::default()
                });
            }
            "pipeline" => self.pipeline(node, self.commands.len())?,
            "subshell" | "command_substitution" | "process_substitution" => self.subshell(node)?,
            "file_redirect" => {
                let mut command = Command::default();
                self.redirect(node, &mut command)?;
                self.push(command);
            }
            "for_statement" => {
                let values = self.words(&field(node, "value"))?;
                let name = self.text(node.child_by_field_name("variable")?);
                self.scope.variables.insert(name.to_owned(), values);
                self.statement(node.child_by_field_name("body")?)?;
            }
            _ => {
                for child in children(node) {
                    self.statement(child)?;
                }
            }
        }
        self.depth -= 1;
        Some(())
    }

    fn push(&mut self, command: Command) {
        self.commands.push(Command {
            scope: self.scope.clone(),
            ..command
        });
    }

    fn subshell(&mut self, node: Node) -> Option<()> {
        let outer = self.scope.clone();
        for child in children(node) {
            self.statement(child)?;
        }
        self.scope = outer;
        Some(())
    }

    fn words_since(&self, first: usize) -> Vec<Vec<Word>> {
        let recent = self.commands[first..]
            .iter()
            .rev()
            .take(EXPANSIONS_MAX)
            .rev();
        recent.map(|command| command.words.clone()).collect()
    }

    fn pipeline(&mut self, node: Node, first: usize) -> Option<()> {
        for stage in children(node) {
            let outer = self.scope.clone();
            let upstream = self.words_since(first);
            let start = self.commands.len();
            self.statement(stage)?;
            for command in &mut self.commands[start..] {
                command.fed_by.extend(upstream.clone());
            }
            // The grammar puts `cd x && a > f` before a pipe into the first stage; bash does not.
            if !matches!(stage.kind(), "redirected_statement" | "list") {
                self.scope = outer;
            }
        }
        Some(())
    }

    fn command(&mut self, node: Node) -> Option<()> {
        let first = self.commands.len();
        let mut command = Command::default();
        for child in children(node) {
            match child.kind() {
                "variable_assignment" => {
                    let outer = self.scope.variables.clone();
                    command.assigned.push(self.assign(child)?);
                    self.scope.variables = outer;
                }
                "file_redirect" | "herestring_redirect" => self.redirect(child, &mut command)?,
                "subshell" => self.subshell(child)?,
                _ => command.words.extend(self.word(child)?),
            }
        }
        command.fed_by = self.words_since(first);
        let words = command.words.clone();
        self.push(command);
        self.follow(&words);
        Some(())
    }

    /// Tracks what a builtin does to the scope.
    fn follow(&mut self, words: &[Word]) {
        let operands = || {
            words
                .iter()
                .skip(1)
                .filter(|word| !super::rules::is_flag(&word.text))
        };
        match words.first().map(|word| word.text.as_str()) {
            Some("cd" | "pushd") => {
                let home = self
                    .scope
                    .variables
                    .get("HOME")
                    .and_then(|home| home.first());
                let target = operands()
                    .next()
                    .or(home)
                    .filter(|w| !w.dynamic && w.text != "-");
                self.scope.cwd = target.and_then(|target| {
                    let target = Path::new(&target.text);
                    let base = if target.is_absolute() {
                        target
                    } else {
                        self.scope.cwd.as_ref()?
                    };
                    Some(normalize(&base.join(target)))
                });
            }
            Some("popd") => self.scope.cwd = None,
            Some("read" | "mapfile" | "printf" | "getopts") => {
                for name in operands() {
                    self.scope.variables.remove(&name.text);
                }
            }
            _ => {}
        }
    }

    fn assign(&mut self, node: Node) -> Option<String> {
        let name = self.text(node.child_by_field_name("name")?).to_owned();
        let mut values = self.words(&field(node, "value"))?;
        if self.text(node)[name.len()..].starts_with("+=") {
            values = vec![Word::unknown(&name)];
        } else if values.is_empty() {
            values.push(Word::default());
        }
        self.scope.variables.insert(name.clone(), values);
        Some(name)
    }

    fn redirected(&mut self, node: Node) -> Option<()> {
        let first = self.commands.len();
        let body = node.child_by_field_name("body");
        if let Some(body) = body {
            self.statement(body)?;
        }
        if self.commands.len() == first {
            self.push(Command::default());
        }
        let last = self.commands.len() - 1;
        let mut command = std::mem::take(&mut self.commands[last]);
        let mut after = Vec::new();
        for redirect in children(node)
            .into_iter()
            .filter(|child| Some(*child) != body)
        {
            match redirect.kind() {
                "heredoc_redirect" => after.extend(self.heredoc(redirect, &mut command)?),
                _ => self.redirect(redirect, &mut command)?,
            }
        }
        command.fed_by.extend(self.words_since(last + 1));
        self.commands[last] = command;
        for node in after {
            match node.kind() {
                "pipeline" => self.pipeline(node, last)?,
                _ => self.statement(node)?,
            }
        }
        Some(())
    }

    fn redirect(&mut self, node: Node, command: &mut Command) -> Option<()> {
        let targets: Vec<_> = children(node)
            .into_iter()
            .filter(|c| c.kind() != "file_descriptor")
            .collect();
        let Some((target, arguments)) = targets.split_first() else {
            return Some(());
        };
        let words = self.word(*target)?;
        let operator = self.script[node.start_byte()..target.start_byte()].trim();
        let duplicates = operator.ends_with('&')
            && words
                .iter()
                .all(|w| w.text.parse::<u8>().is_ok() || w.text == "-");
        match operator {
            _ if duplicates => {}
            _ if operator.ends_with("<<<") => command.input = words.into_iter().next(),
            _ if operator.contains('>') => command.writes.extend(words),
            _ => command.reads.extend(words),
        }
        // The grammar counts the arguments after a redirection as its targets.
        command.words.extend(self.words(arguments)?);
        Some(())
    }

    /// Returns the statements that the grammar nests in the here-document's first line.
    fn heredoc<'t>(&mut self, node: Node<'t>, command: &mut Command) -> Option<Vec<Node<'t>>> {
        let mut quoted = false;
        let mut after = field(node, "right");
        command.words.extend(self.words(&field(node, "argument"))?);
        for child in children(node) {
            match child.kind() {
                "heredoc_start" => quoted = self.text(child).contains(['\'', '"', '\\']),
                "file_redirect" | "herestring_redirect" => self.redirect(child, command)?,
                "pipeline" if !after.contains(&child) => after.push(child),
                "heredoc_body" => {
                    let body = self.text(child);
                    let live = if quoted {
                        String::new()
                    } else {
                        body.replace("\\\\", "")
                            .replace("\\`", "")
                            .replace("\\$", "")
                    };
                    let before = self.commands.len();
                    self.statement(child)?;
                    // The grammar misses some substitutions in a here-document.
                    if live.contains('`')
                        || live.replace("$((", "").contains("$(") && self.commands.len() == before
                    {
                        return None;
                    }
                    command.input = Some(Word::literal(body));
                }
                _ => {}
            }
        }
        Some(after)
    }

    fn words(&mut self, nodes: &[Node]) -> Option<Vec<Word>> {
        let words: Option<Vec<_>> = nodes.iter().map(|node| self.word(*node)).collect();
        Some(words?.concat())
    }

    /// One word of the script can stand for several: through braces, or a loop's variable.
    fn word(&mut self, node: Node) -> Option<Vec<Word>> {
        let mut words = self.expand(node)?;
        let source = self.text(node);
        if source.starts_with("~/") || source == "~" {
            let home = self.variable("HOME", "~");
            for word in &mut words {
                word.text.replace_range(..1, &home[0].text);
            }
        } else if source.starts_with('~') {
            for word in &mut words {
                word.text.replace_range(..1, "/home/");
            }
        }
        let parts = if node.kind() == "command_name" {
            children(children(node)[0])
        } else {
            children(node)
        };
        if parts
            .iter()
            .any(|part| part.kind() == "word" && self.text(*part) == "{")
        {
            words = words
                .into_iter()
                .flat_map(|word| expand_braces(word, 0))
                .collect();
        }
        if matches!(
            node.kind(),
            "simple_expansion" | "expansion" | "command_name"
        ) && source.starts_with('$')
        {
            let split = |word: &Word| -> Vec<Word> {
                word.text
                    .split_whitespace()
                    .map(|text| Word {
                        text: text.into(),
                        ..*word
                    })
                    .collect()
            };
            words = words
                .iter()
                .flat_map(|w| if w.dynamic { vec![w.clone()] } else { split(w) })
                .collect();
        }
        Some(words)
    }

    fn expand(&mut self, node: Node) -> Option<Vec<Word>> {
        let text = self.text(node);
        let word = match node.kind() {
            "word" | "number" if node.named_child_count() == 0 => Word {
                text: shlex::split(&format!("x{text}"))
                    .map_or(text.into(), |w| w.join(" ")[1..].into()),
                glob: text.contains(['*', '?', '[']),
                dynamic: false,
            },
            "raw_string" => Word::literal(&text[1..text.len() - 1]),
            "ansi_c_string" if !text.contains('\\') => Word::literal(&text[2..text.len() - 1]),
            "string" | "concatenation" | "command_name" => return self.join(node),
            "simple_expansion" | "expansion" if node.named_child_count() == 1 => {
                let name = text
                    .trim()
                    .trim_start_matches(['$', '{'])
                    .trim_end_matches('}');
                for child in children(node) {
                    self.statement(child)?;
                }
                return Some(self.variable(name, text));
            }
            _ => {
                let first = self.commands.len();
                self.statement(node)?;
                self.known_output(node, first)
                    .unwrap_or_else(|| Word::unknown(text))
            }
        };
        Some(vec![word])
    }

    /// Concatenates the parts of a word, with the plain text between them.
    fn join(&mut self, node: Node) -> Option<Vec<Word>> {
        let quote = usize::from(node.kind() == "string");
        let mut words = vec![Word::default()];
        let mut done = node.start_byte() + quote;
        let mut append = |parts: &[Word]| {
            let joined = words.iter().flat_map(|start| {
                parts.iter().map(move |part| Word {
                    text: format!("{}{}", start.text, part.text),
                    dynamic: start.dynamic || part.dynamic,
                    glob: start.glob || part.glob,
                })
            });
            words = joined.take(EXPANSIONS_MAX + 1).collect();
        };
        let plain = |text: &str| {
            let unquoted = shlex::split(&format!("\"{text}\"")).and_then(|w| w.into_iter().next());
            [Word::literal(unquoted.unwrap_or_else(|| text.to_owned()))]
        };
        for child in children(node)
            .into_iter()
            .filter(|child| child.kind() != "string_content")
        {
            // An expansion's node can begin with the spaces before it.
            let start = child.end_byte() - self.text(child).trim_start().len();
            append(&plain(self.script.get(done..start)?));
            append(&self.expand(child)?);
            done = child.end_byte();
        }
        append(&plain(self.script.get(done..node.end_byte() - quote)?));
        Some(if words.len() > EXPANSIONS_MAX {
            vec![Word::unknown(self.text(node))]
        } else {
            words
        })
    }

    fn variable(&self, name: &str, source: &str) -> Vec<Word> {
        match (self.scope.variables.get(name), &self.scope.cwd) {
            (Some(values), _) if (1..=EXPANSIONS_MAX).contains(&values.len()) => values.clone(),
            (None, Some(cwd)) if name == "PWD" => vec![Word::literal(cwd.to_string_lossy())],
            _ if name == "$" || name == "RANDOM" || source == "$$" => vec![Word::literal("0")],
            _ => vec![Word::unknown(source)],
        }
    }

    /// The substitutions whose result is known well enough to judge a path.
    fn known_output(&self, node: Node, first: usize) -> Option<Word> {
        let [only] = &self.commands[first..] else {
            return None;
        };
        let words: Vec<&str> = only.words.iter().map(|word| word.text.as_str()).collect();
        match (node.kind(), words.as_slice()) {
            ("command_substitution", ["pwd"]) => self.variable("PWD", "$(pwd)").pop(),
            ("command_substitution", ["mktemp"] | ["mktemp", "-d"]) => {
                Some(Word::literal("/tmp/tmp.new"))
            }
            _ => None,
        }
    }
}

fn expand_braces(word: Word, depth: usize) -> Vec<Word> {
    let parts = word
        .text
        .split_once('}')
        .and_then(|(before, end)| Some((before.rsplit_once('{')?, end)));
    match parts {
        Some(((start, choices), end)) if choices.contains(',') => {
            if depth > 3 || choices.matches(',').count() > 16 {
                return vec![Word::unknown(&word.text)];
            }
            let choose = |choice| Word {
                text: format!("{start}{choice}{end}"),
                ..word
            };
            choices
                .split(',')
                .flat_map(|choice| expand_braces(choose(choice), depth + 1))
                .collect()
        }
        _ => vec![word],
    }
}
