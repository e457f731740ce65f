use crate::{Error, Op};

const FUEL: usize = 10_000;

/// Runs until `halt` or the end of the program, and returns the stack.
pub fn run(program: &[Op]) -> Result<Vec<i64>, Error> {
    let mut stack: Vec<i64> = Vec::new();
    let mut next = 0;
    for _ in 0..FUEL {
        let op = program.get(next).copied().unwrap_or(Op::Halt);
        next += 1;
        match op {
            Op::Push(value) => stack.push(value),
            Op::Add => {
                let sum = pop(&mut stack)?.wrapping_add(pop(&mut stack)?);
                stack.push(sum);
            }
            Op::Dup => stack.push(*stack.last().ok_or(Error::EmptyStack)?),
            Op::Nop => {}
            Op::Halt => return Ok(stack),
            Op::Jump(target) => next = target,
            Op::JumpIfZero(target) => {
                if pop(&mut stack)? == 0 {
                    next = target;
                }
            }
        }
    }
    Err(Error::OutOfFuel)
}

fn pop(stack: &mut Vec<i64>) -> Result<i64, Error> {
    stack.pop().ok_or(Error::EmptyStack)
}
