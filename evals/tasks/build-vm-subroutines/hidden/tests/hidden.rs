use vm_subroutines::{Error, assemble, optimize, run};

fn check(source: &str, expected: Result<Vec<i64>, Error>) {
    let program = assemble(source).unwrap();
    assert_eq!(run(&program), expected, "{source}");
    assert_eq!(run(&optimize(&program)), expected, "optimized: {source}");
}

#[test]
fn calls_nest_and_share_the_stack() {
    let library = "twice:; nop; dup; add; ret; four:; call twice; call twice; ret";
    check(&format!("nop; push 3; call four; push 1; halt; push 9; {library}"), Ok(vec![12, 1]));
    check(&format!("jump main; {library}; main:; push 5; call twice"), Ok(vec![10]));
}

#[test]
fn at_most_64_calls_are_open() {
    let down = "call down; halt; down:; push -1; add; dup; jz out; call down; out:; ret";
    check(&format!("push 64; {down}"), Ok(vec![0]));
    check(&format!("push 65; {down}"), Err(Error::CallDepth));
    check(&format!("{} halt; f:; ret", "call f;".repeat(70)), Ok(vec![]));
}

#[test]
fn reports_errors() {
    check("push 0; ret", Err(Error::StrayReturn));
    assert_eq!(assemble("call away"), Err(Error::UnknownLabel("away".into())));
}

#[test]
fn removes_what_no_call_reaches() {
    let program = assemble("call f; halt; f:; nop; ret; push 1; unused:; push 2; ret").unwrap();
    assert_eq!(optimize(&program), assemble("call f; halt; f:; ret").unwrap());
}
