//! Arithmetic formulas.

mod parse;
mod print;

pub use parse::parse;

#[derive(Debug, PartialEq)]
pub enum Expr {
    Number(u32),
    Binary(Box<Expr>, char, Box<Expr>),
}

/// How tightly an operator binds, or `None` for any other character.
fn precedence(op: char) -> Option<u8> {
    match op {
        '+' | '-' => Some(1),
        '*' | '/' => Some(2),
        '^' => Some(3),
        _ => None,
    }
}

impl Expr {
    pub fn value(&self) -> f64 {
        match self {
            Expr::Number(number) => f64::from(*number),
            Expr::Binary(left, op, right) => match op {
                '+' => left.value() + right.value(),
                '-' => left.value() - right.value(),
                '*' => left.value() * right.value(),
                '/' => left.value() / right.value(),
                _ => left.value().powf(right.value()),
            },
        }
    }
}

/// The formula in its standard spelling, or `None` if it is malformed.
pub fn tidy(text: &str) -> Option<String> {
    parse(text).map(|expr| print::render(&expr))
}
