//! The error for a sandbox that cannot be used.

use crate::domain::Problem;

/// Marks an error as a failure of the sandbox, so that the command did not run. Find it with
/// `downcast_ref`.
#[derive(Debug)]
pub struct SandboxError;

impl std::fmt::Display for SandboxError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("sandbox")
    }
}

impl std::error::Error for SandboxError {}

/// An error that prints as `sandbox: {why}` under `{:#}`. It downcasts to [`SandboxError`], and
/// also to [`Problem`], from which the front ends take the hint.
pub(super) fn sandbox_failure(why: String) -> anyhow::Error {
    let hint = "`codeagent doctor` checks the sandbox; nothing ran outside it";
    Problem::failure(why, hint).context(SandboxError)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sandbox_failure_has_its_type_its_text_and_a_hint() {
        let error = sandbox_failure("no namespaces".to_owned());
        assert!(error.is::<SandboxError>() && error.is::<Problem>());
        assert_eq!(format!("{error:#}"), "sandbox: no namespaces");
    }
}
