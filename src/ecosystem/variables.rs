//! What an ecosystem is told when it sets environment variables, and what it returns.

use std::path::{Path, PathBuf};

/// The hosts that are reached without the proxy.
pub const LOOPBACK_NAMES: &str = "localhost,127.0.0.1,::1";

/// Names and values of variables to set.
pub type VariableList = Vec<(String, String)>;

/// Looks up the value that a variable has unless an ecosystem sets it.
pub type Inherited<'a> = &'a dyn Fn(&str) -> Option<String>;

/// One item of a [`VariableList`].
pub fn variable(name: &str, value: impl ToString) -> (String, String) {
    (name.to_owned(), value.to_string())
}

/// The URL of the proxy, as a command sees it.
pub fn proxy_address(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

/// A copy of the project, such as a worktree, in which commands are to run.
pub struct ProjectCopy<'a> {
    /// The user's checkout. It is `root` for a run in place.
    pub origin: &'a Path,
    pub root: &'a Path,
    /// The absolute folders that hold a package.
    pub packages: &'a [PathBuf],
    /// The user's variables, with paths into the checkout moved to the copy.
    pub inherited: Inherited<'a>,
}

impl ProjectCopy<'_> {
    /// A search path such as `PATH`, with these folders before the inherited ones.
    pub(super) fn prepend(&self, name: &str, folders: &[PathBuf]) -> (String, String) {
        let mut list = Vec::new();
        for folder in folders {
            list.push(folder.display().to_string());
        }
        if let Some(inherited) = (self.inherited)(name) {
            list.push(inherited);
        }
        variable(name, list.join(":"))
    }
}
