//! A fence as arguments for macOS's `sandbox-exec`. Paths go in as parameters, never as source.

use std::fmt::Write;
use std::path::PathBuf;

use crate::exec::fence::FenceAccess;

/// In a profile, the last rule that matches wins.
const BASE: &str = "\
(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal \"/dev/null\") (literal \"/dev/zero\") (literal \"/dev/ptmx\") \
    (subpath \"/dev/fd\"))
(deny signal)
(allow signal (target same-sandbox))
(deny lsopen appleevent-send job-creation)
(deny mach-lookup (global-name \"com.apple.SecurityServer\"))
(deny network-outbound)
(allow network-outbound (remote ip \"localhost:*\"))
";
/// Added for a fence that allows the network.
const NETWORK: &str = "\
(allow network-outbound (remote ip) (literal \"/private/var/run/mDNSResponder\"))
(allow mach-lookup (global-name \"com.apple.SecurityServer\"))
";

/// `paths` come parents first.
pub fn arguments(paths: &[(PathBuf, FenceAccess)], network: bool) -> Vec<String> {
    let mut profile = BASE.to_owned();
    if network {
        profile.push_str(NETWORK);
    }
    let mut arguments = Vec::new();
    for (index, (path, access)) in paths.iter().enumerate() {
        let verdict = |is_allowed| if is_allowed { "allow" } else { "deny" };
        let read = verdict(*access != FenceAccess::Hide);
        let write = verdict(access.is_writable());
        let below = format!("(subpath (param \"P{index}\"))");
        _ = writeln!(
            profile,
            "({read} file-read-data {below}) ({write} file-write* {below})"
        );
        // The project's own servers may listen on sockets in the workspace.
        if *access == FenceAccess::Write {
            _ = writeln!(
                profile,
                "(allow network-outbound (remote unix-socket {below}))"
            );
        }
        arguments.push(format!("-DP{index}={}", path.display()));
    }
    arguments.extend(["-p".to_owned(), profile]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_stay_out_of_the_profile_and_inner_ones_come_last() {
        let paths = [
            ("/w\")(allow".into(), FenceAccess::Write),
            ("/w/.env".into(), FenceAccess::Hide),
        ];
        let found = arguments(&paths, false);
        assert_eq!(found[..3], ["-DP0=/w\")(allow", "-DP1=/w/.env", "-p"]);
        assert!(found[3].ends_with(
            "(deny file-read-data (subpath (param \"P1\"))) \
             (deny file-write* (subpath (param \"P1\")))\n"
        ));
        assert!(!found[3].contains("/w") && !found[3].contains("(remote ip)"));
    }
}
