use std::collections::HashMap;

use crate::{Error, Op};

/// Statements end at a line break or a semicolon. `name:` is a statement that defines a label.
pub fn assemble(source: &str) -> Result<Vec<Op>, Error> {
    let mut labels = HashMap::new();
    let mut statements = Vec::new();
    for text in source.split(['\n', ';']).map(str::trim).filter(|text| !text.is_empty()) {
        match text.strip_suffix(':') {
            Some(label) => _ = labels.insert(label, statements.len()),
            None => statements.push(text),
        }
    }
    statements.into_iter().map(|text| instruction(text, &labels)).collect()
}

fn instruction(text: &str, labels: &HashMap<&str, usize>) -> Result<Op, Error> {
    let syntax = || Error::Syntax(text.to_owned());
    let target = |name: &str| labels.get(name).copied().ok_or(Error::UnknownLabel(name.to_owned()));
    Ok(match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["push", number] => Op::Push(number.parse().map_err(|_| syntax())?),
        ["add"] => Op::Add,
        ["dup"] => Op::Dup,
        ["nop"] => Op::Nop,
        ["halt"] => Op::Halt,
        ["jump", label] => Op::Jump(target(label)?),
        ["jz", label] => Op::JumpIfZero(target(label)?),
        _ => return Err(syntax()),
    })
}
