//! A stack machine for scripted puzzles.

mod assemble;
mod machine;
mod optimize;

pub use assemble::assemble;
pub use machine::run;
pub use optimize::optimize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Push(i64),
    Add,
    Dup,
    Nop,
    Halt,
    Jump(usize),
    /// Takes the top value and jumps if it is zero.
    JumpIfZero(usize),
}

#[derive(Debug, PartialEq)]
pub enum Error {
    Syntax(String),
    UnknownLabel(String),
    EmptyStack,
    OutOfFuel,
}
