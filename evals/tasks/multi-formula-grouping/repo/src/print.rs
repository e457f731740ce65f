use crate::{precedence, Expr};

pub fn render(expr: &Expr) -> String {
    match expr {
        Expr::Number(number) => number.to_string(),
        Expr::Binary(left, op, right) => {
            let (left, right) = (operand(left, *op), operand(right, *op));
            format!("{left} {op} {right}")
        }
    }
}

fn operand(expr: &Expr, parent: char) -> String {
    let bracket = match expr {
        Expr::Number(_) => false,
        Expr::Binary(_, op, _) => precedence(*op) < precedence(parent),
    };
    if bracket {
        format!("({})", render(expr))
    } else {
        render(expr)
    }
}
