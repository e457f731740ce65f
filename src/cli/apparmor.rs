//! The remedy that `doctor` names where AppArmor keeps user namespaces from us, as on Ubuntu 24.04.

const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PROFILE: &str = "/etc/apparmor.d/codeagent";

/// `None` if AppArmor is not in the way.
pub fn remedy() -> Option<String> {
    if std::fs::read_to_string(RESTRICTION).ok()?.trim() != "1" {
        return None;
    }
    // AppArmor knows a program by its path with links resolved.
    let program = std::env::current_exe().ok()?.canonicalize().ok()?;
    Some(instructions(&program.to_string_lossy()))
}

/// Not indented, so that it can be pasted into a shell.
fn instructions(program: &str) -> String {
    let mut pattern = String::new();
    for character in program.chars() {
        if "\\\"*?[]{}^".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    format!(
        "AppArmor restricts user namespaces here. This allows them for this program, and for \
         what it starts:\n\n\
         sudo tee {PROFILE} <<'EOF'\n\
         abi <abi/4.0>,\n\
         include <tunables/global>\n\
         profile codeagent \"{pattern}\" flags=(unconfined) {{\n  userns,\n}}\n\
         EOF\n\
         sudo apparmor_parser -r {PROFILE}\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_names_the_program_and_no_other() {
        let text = instructions("/my [bin]/codeagent");
        let commands = r#"sudo tee /etc/apparmor.d/codeagent <<'EOF'
abi <abi/4.0>,
include <tunables/global>
profile codeagent "/my \[bin\]/codeagent" flags=(unconfined) {
  userns,
}
EOF
sudo apparmor_parser -r /etc/apparmor.d/codeagent
"#;
        assert_eq!(text.split_once("\n\n").unwrap().1, commands);
    }
}
