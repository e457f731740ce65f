//! Flattens a bash script into its simple commands, following `cd` and plain variables.

use tree_sitter::{Node, Parser};

use super::arguments::is_flag;
use super::simple_command::{ShellScope, SimpleCommand, Word, texts_of};

pub const SCRIPT_BYTES_MAX: usize = 120_000;
const NESTING_MAX: usize = 200;
/// The most words that one word may stand for, and the most commands remembered as feeding another.
const EXPANSIONS_MAX: usize = 64;

/// `None` if the script does not parse or is beyond the limits.
pub fn parse(script: &str, scope: &ShellScope) -> Option<Vec<SimpleCommand>> {
    // The grammar reads a line continuation inside a word as a space, and bash as nothing.
    let script = if continues_inside_a_word(script) {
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
    let tree = parser.parse(script, None)?;
    if tree.root_node().has_error() {
        return None;
    }
    let mut walker = Walker {
        script,
        commands: Vec::new(),
        scope: scope.clone(),
        depth: 0,
    };
    walker.statement(tree.root_node())?;
    Some(walker.commands)
}

fn continues_inside_a_word(script: &str) -> bool {
    let is_in_a_word = |c: char| c.is_alphanumeric() || c == '-';
    script.match_indices("\\\n").any(|(at, _)| {
        script[..at].ends_with(is_in_a_word) && script[at + 2..].starts_with(is_in_a_word)
    })
}

/// Walks the syntax tree in the order in which bash would run it. A method returns `None` when the
/// script cannot be followed, which makes all of it unparsable.
struct Walker<'a> {
    script: &'a str,
    commands: Vec<SimpleCommand>,
    scope: ShellScope,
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
                self.push(SimpleCommand {
                    assigned: vec![name],
                    ..SimpleCommand::default()
                });
            }
            "pipeline" => self.pipeline(node, self.commands.len())?,
            "subshell" | "command_substitution" | "process_substitution" => self.subshell(node)?,
            "file_redirect" => {
                let mut command = SimpleCommand::default();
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

    fn push(&mut self, command: SimpleCommand) {
        self.commands.push(SimpleCommand {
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

    /// The words of the latest commands, from the one at index `first` on.
    fn words_since(&self, first: usize) -> Vec<Vec<Word>> {
        let recent = self.commands[first..]
            .iter()
            .rev()
            .take(EXPANSIONS_MAX)
            .rev();
        recent.map(|command| command.words.clone()).collect()
    }

    /// Each stage is fed by the commands from index `first` on.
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
        let mut command = SimpleCommand::default();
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
        let Some((builtin, arguments)) = words.split_first() else {
            return;
        };
        let mut operands = arguments.iter().filter(|word| !is_flag(&word.text));
        match builtin.text.as_str() {
            "cd" | "pushd" => {
                let home = self
                    .scope
                    .variables
                    .get("HOME")
                    .and_then(|home| home.first());
                match operands.next().or(home).cloned() {
                    Some(target) if target.text != "-" => self.scope.change_dir(&target),
                    _ => self.scope.cwd = None,
                }
            }
            "popd" => self.scope.cwd = None,
            // These can set the variables that they name.
            "read" | "mapfile" | "printf" | "getopts" => {
                for name in operands {
                    self.scope.variables.remove(&name.text);
                }
            }
            _ => {}
        }
    }

    /// Records a variable's value, and returns its name.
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

    /// A statement with redirections, which are put on its last command.
    fn redirected(&mut self, node: Node) -> Option<()> {
        let first = self.commands.len();
        let body = node.child_by_field_name("body");
        if let Some(body) = body {
            self.statement(body)?;
        }
        if self.commands.len() == first {
            self.push(SimpleCommand::default());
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

    /// Adds one redirection's file to what the command reads or writes.
    fn redirect(&mut self, node: Node, command: &mut SimpleCommand) -> Option<()> {
        let targets: Vec<_> = children(node)
            .into_iter()
            .filter(|c| c.kind() != "file_descriptor")
            .collect();
        let Some((target, arguments)) = targets.split_first() else {
            return Some(());
        };
        let words = self.word(*target)?;
        let operator = self.script[node.start_byte()..target.start_byte()].trim();
        let copies_a_descriptor = operator.ends_with('&')
            && words
                .iter()
                .all(|w| w.text.parse::<u8>().is_ok() || w.text == "-");
        match operator {
            _ if copies_a_descriptor => {}
            _ if operator.ends_with("<<<") => command.input = words.into_iter().next(),
            _ if operator.contains('>') => command.writes.extend(words),
            _ => command.reads.extend(words),
        }
        // The grammar counts the arguments after a redirection as its targets.
        command.words.extend(self.words(arguments)?);
        Some(())
    }

    /// Returns the statements that the grammar nests in the here-document's first line.
    fn heredoc<'t>(
        &mut self,
        node: Node<'t>,
        command: &mut SimpleCommand,
    ) -> Option<Vec<Node<'t>>> {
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
                    let before = self.commands.len();
                    self.statement(child)?;
                    let found_commands = self.commands.len() > before;
                    if !quoted && hides_a_substitution(body, found_commands) {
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
        let mut words = Vec::new();
        for node in nodes {
            words.extend(self.word(*node)?);
        }
        Some(words)
    }

    /// One word of the script can stand for several: through braces, or a loop's variable.
    fn word(&mut self, node: Node) -> Option<Vec<Word>> {
        let mut words = self.expand(node)?;
        let source = self.text(node);
        self.expand_tilde(source, &mut words);
        if self.has_braces(node) {
            words = words
                .into_iter()
                .flat_map(|word| expand_braces(word, 0))
                .collect();
        }
        let may_be_a_variable = matches!(
            node.kind(),
            "simple_expansion" | "expansion" | "command_name"
        );
        if may_be_a_variable && source.starts_with('$') {
            words = split_at_spaces(words);
        }
        Some(words)
    }

    /// `source` is the word as the script has it, where a quoted `~` is no tilde.
    fn expand_tilde(&self, source: &str, words: &mut [Word]) {
        if source.starts_with("~/") || source == "~" {
            let home = self.variable("HOME", "~");
            for word in words {
                word.text.replace_range(..1, &home[0].text);
            }
        } else if source.starts_with('~') {
            for word in words {
                word.text.replace_range(..1, "/home/");
            }
        }
    }

    fn has_braces(&self, node: Node) -> bool {
        let parts = if node.kind() == "command_name" {
            children(children(node)[0])
        } else {
            children(node)
        };
        parts
            .iter()
            .any(|part| part.kind() == "word" && self.text(*part) == "{")
    }

    /// The values of a word, with quotes removed and variables filled in. Commands that it
    /// substitutes are recorded on the way.
    fn expand(&mut self, node: Node) -> Option<Vec<Word>> {
        let text = self.text(node);
        let word = match node.kind() {
            "word" | "number" if node.named_child_count() == 0 => Word {
                text: unescape_bare(text),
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
        let quote_bytes = usize::from(node.kind() == "string");
        let mut words = vec![Word::default()];
        let mut done = node.start_byte() + quote_bytes;
        for child in children(node) {
            if child.kind() == "string_content" {
                continue;
            }
            // An expansion's node can begin with the spaces before it.
            let start = child.end_byte() - self.text(child).trim_start().len();
            let between = unescape_quoted(self.script.get(done..start)?);
            words = append_each(&words, &[between]);
            words = append_each(&words, &self.expand(child)?);
            done = child.end_byte();
        }
        let rest = unescape_quoted(self.script.get(done..node.end_byte() - quote_bytes)?);
        words = append_each(&words, &[rest]);
        if words.len() > EXPANSIONS_MAX {
            return Some(vec![Word::unknown(self.text(node))]);
        }
        Some(words)
    }

    /// The values of a variable. If they are unknown, `source` stands in for them.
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
        let words = texts_of(&only.words);
        match (node.kind(), words.as_slice()) {
            ("command_substitution", ["pwd"]) => self.variable("PWD", "$(pwd)").pop(),
            ("command_substitution", ["mktemp"] | ["mktemp", "-d"]) => {
                Some(Word::literal("/tmp/tmp.new"))
            }
            _ => None,
        }
    }
}

/// Whether an unquoted here-document runs a command that the grammar has missed.
fn hides_a_substitution(body: &str, found_commands: bool) -> bool {
    let unescaped = body
        .replace("\\\\", "")
        .replace("\\`", "")
        .replace("\\$", "");
    let substitutes = unescaped.replace("$((", "").contains("$(");
    unescaped.contains('`') || (substitutes && !found_commands)
}

/// Removes the backslashes of an unquoted word.
fn unescape_bare(text: &str) -> String {
    // The `x` keeps a leading `#` from starting a comment.
    match shlex::split(&format!("x{text}")) {
        Some(parts) => parts.join(" ")[1..].to_owned(),
        None => text.to_owned(),
    }
}

/// Removes the backslashes of text inside double quotes.
fn unescape_quoted(text: &str) -> Word {
    let parts = shlex::split(&format!("\"{text}\"")).unwrap_or_default();
    match parts.into_iter().next() {
        Some(unescaped) => Word::literal(unescaped),
        None => Word::literal(text),
    }
}

/// Each start followed by each end. It stops as soon as there are more than `EXPANSIONS_MAX`.
fn append_each(starts: &[Word], ends: &[Word]) -> Vec<Word> {
    let mut words = Vec::new();
    for start in starts {
        for end in ends {
            words.push(Word {
                text: format!("{}{}", start.text, end.text),
                dynamic: start.dynamic || end.dynamic,
                glob: start.glob || end.glob,
            });
            if words.len() > EXPANSIONS_MAX {
                return words;
            }
        }
    }
    words
}

/// Bash splits the value of an unquoted variable into words.
fn split_at_spaces(words: Vec<Word>) -> Vec<Word> {
    let mut split = Vec::new();
    for word in words {
        if word.dynamic {
            split.push(word);
            continue;
        }
        for text in word.text.split_whitespace() {
            split.push(Word {
                text: text.into(),
                ..word
            });
        }
    }
    split
}

/// Turns `a{b,c}` into `ab` and `ac`.
fn expand_braces(word: Word, depth: usize) -> Vec<Word> {
    let Some((before, end)) = word.text.split_once('}') else {
        return vec![word];
    };
    let Some((start, choices)) = before.rsplit_once('{') else {
        return vec![word];
    };
    if !choices.contains(',') {
        return vec![word];
    }
    if depth > 3 || choices.matches(',').count() > 16 {
        return vec![Word::unknown(&word.text)];
    }
    let mut words = Vec::new();
    for choice in choices.split(',') {
        let chosen = Word {
            text: format!("{start}{choice}{end}"),
            ..word
        };
        words.extend(expand_braces(chosen, depth + 1));
    }
    words
}
