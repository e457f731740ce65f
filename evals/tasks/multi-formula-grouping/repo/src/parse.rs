use crate::{precedence, Expr};

pub fn parse(mut text: &str) -> Option<Expr> {
    let expr = expression(&mut text, 0)?;
    text.trim().is_empty().then_some(expr)
}

fn expression(rest: &mut &str, weakest: u8) -> Option<Expr> {
    let mut left = atom(rest)?;
    while let Some(op) = rest.trim_start().chars().next() {
        let Some(level) = precedence(op).filter(|&level| level >= weakest) else {
            break;
        };
        *rest = &rest.trim_start()[1..];
        let right = expression(rest, level)?;
        left = Expr::Binary(Box::new(left), op, Box::new(right));
    }
    Some(left)
}

fn atom(rest: &mut &str) -> Option<Expr> {
    let text = rest.trim_start();
    if let Some(mut inner) = text.strip_prefix('(') {
        let expr = expression(&mut inner, 0)?;
        *rest = inner.trim_start().strip_prefix(')')?;
        return Some(expr);
    }
    *rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &text[..text.len() - rest.len()];
    digits.parse().ok().map(Expr::Number)
}
