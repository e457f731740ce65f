//! The built-in tools. To add one, write its file and add its name to the list.

use super::description::Description;

/// Declares each module, and gathers the `TOOL` of each in `ALL`.
macro_rules! tools {
    ($($name:ident,)*) => {
        $(pub mod $name;)*
        pub const ALL: &[Description] = &[$($name::TOOL),*];
    };
}

// In the order in which the model is offered them.
tools! {
    shell,
    read_file,
    write_file,
    edit_file,
    apply_patch,
    grep,
    glob,
    symbols,
    job,
    plan,
    run_checks,
    agent,
    remember,
    ask_user,
    web_fetch,
    web_search,
    mcp,
}
