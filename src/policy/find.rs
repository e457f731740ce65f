//! Judges what `find` runs with `-exec`, and what it deletes.

use std::path::Path;

use glob::Pattern;

use super::findings::RuleFindings;
use super::paths::PathAccess;
use super::rule_id::RuleId;
use super::simple_command::{SimpleCommand, Word, program_name, text_of};
use super::user_rules::SHELL;

/// Each of these is followed by a command to run.
const ACTIONS: &[&str] = &["-exec", "-execdir", "-ok", "-okdir"];
const DELETERS: &[&str] = &["rm", "shred", "unlink"];

impl RuleFindings<'_> {
    pub(super) fn judge_find(&mut self, command: &SimpleCommand, depth: usize) {
        let words = &command.words[1..];
        let expression_start = words.iter().position(starts_the_expression);
        let (roots, expression) = words.split_at(expression_start.unwrap_or(words.len()));
        let here = [Word::literal(".")];
        let roots = if roots.is_empty() { &here } else { roots };
        let mut deletes = expression.iter().any(|word| word.text == "-delete");
        let is_action = |word: &Word| ACTIONS.contains(&word.text.as_str());
        for action in expression.split(is_action).skip(1) {
            if let Some(program) = action.first() {
                deletes |= DELETERS.contains(&program_name(&program.text).as_str());
            }
            for root in roots {
                let inner = SimpleCommand {
                    words: action_words(action, root),
                    ..command.clone()
                };
                self.judge_command(inner, depth + 1);
            }
        }
        if deletes {
            self.judge_find_deletes(command, roots, expression);
        }
    }

    /// Only the `-name` tests narrow down which files below the roots are taken to go.
    fn judge_find_deletes(&mut self, command: &SimpleCommand, roots: &[Word], expression: &[Word]) {
        let negated = expression
            .iter()
            .any(|word| word.text == "!" || word.text == "-not");
        let names = expression
            .windows(2)
            .filter(|pair| pair[0].text == "-name" && !negated);
        let names: Vec<Pattern> = names.flat_map(|pair| Pattern::new(&pair[1].text)).collect();
        let affected = |path: &Path| {
            names.is_empty()
                || path.iter().any(|part| {
                    names
                        .iter()
                        .any(|name| name.matches(&part.to_string_lossy()))
                })
        };
        self.add_for_tool(RuleId::Delete.rule(), &[SHELL], &text_of(&command.words));
        for root in roots {
            self.judge_word(
                &Word {
                    text: format!("{}/found", root.text),
                    ..*root
                },
                command,
                PathAccess::Delete,
            );
            if let Some(cwd) = &command.scope.cwd {
                self.judge_unsaved(&self.table.disk.resolve(&cwd.join(&root.text)), affected);
            }
        }
    }
}

/// The folders to search come first, and then the expression.
fn starts_the_expression(word: &Word) -> bool {
    word.text.starts_with(['-', '(', '!']) && !["-L", "-H", "-P"].contains(&word.text.as_str())
}

/// The command of an action, with a made-up file below `root` in place of `{}`.
fn action_words(action: &[Word], root: &Word) -> Vec<Word> {
    let found = format!("{}/found", root.text);
    let mut words = Vec::new();
    for word in action {
        if word.text == ";" || word.text == "+" {
            break;
        }
        words.push(Word {
            text: word.text.replace("{}", &found),
            dynamic: word.dynamic || (root.dynamic && word.text.contains("{}")),
            glob: false,
        });
    }
    words
}
