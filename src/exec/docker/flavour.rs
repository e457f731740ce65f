//! What differs between Docker and Podman, with root or without: where each listens, and what a
//! container needs in order to write to the workspace.

use std::path::Path;

/// The kind of daemon that answers. The default is Docker, run by root.
#[derive(Clone, Copy, Debug, Default)]
pub struct DaemonFlavour {
    pub is_podman: bool,
    is_rootless: bool,
    has_selinux: bool,
}

impl DaemonFlavour {
    /// `components` are the names in the daemon's version, and `security` is from its info.
    /// `storage_owner` is the uid that owns its images.
    pub fn new(components: &[String], security: &[String], storage_owner: u32) -> Self {
        let has = |name: &str| {
            let mut options = security.iter();
            options.any(|option| option.split(',').next() == Some(name))
        };
        let is_podman = components.iter().any(|name| name.starts_with("Podman"));
        Self {
            is_podman,
            // Podman 4.3 does not list the option.
            is_rootless: has("name=rootless") || (is_podman && storage_owner != 0),
            has_selinux: has("name=selinux"),
        }
    }

    /// Who a container's processes have to be, to be the user `uid` on the host.
    pub fn user(self, uid: u32, gid: u32) -> String {
        // Rootless Docker maps the user to root, and every other id to a stranger.
        if self.is_rootless && !self.is_podman {
            return "0:0".to_owned();
        }
        format!("{uid}:{gid}")
    }

    pub fn user_namespace(self) -> Option<String> {
        // Podman run by root refuses this mode.
        if self.is_rootless && self.is_podman {
            return Some("keep-id".to_owned());
        }
        None
    }

    pub fn security_options(self) -> Vec<String> {
        let mut options = vec!["no-new-privileges".to_owned()];
        // The other way to reach the workspace would relabel the user's files for good.
        if self.has_selinux {
            options.push("label=disable".to_owned());
        }
        options
    }
}

/// The addresses to try, in order. A daemon that the user has `chosen` is the only one.
pub fn addresses(chosen: &str, runtime_folder: &Path) -> Vec<String> {
    if !chosen.is_empty() {
        return vec![chosen.to_owned()];
    }
    let runtime_folder = runtime_folder.display();
    vec![
        "unix:///var/run/docker.sock".to_owned(),
        format!("unix://{runtime_folder}/docker.sock"),
        format!("unix://{runtime_folder}/podman/podman.sock"),
        "unix:///run/podman/podman.sock".to_owned(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_podman_with_a_users_storage_is_rootless_though_it_does_not_say_so() {
        let flavour = DaemonFlavour::new(&["Podman Engine".to_owned()], &[], 7);
        assert_eq!(flavour.user_namespace().as_deref(), Some("keep-id"));
    }

    #[test]
    fn each_daemon_gets_what_makes_the_workspace_writable() {
        let plain = "no-new-privileges";
        let unlabelled = "no-new-privileges label=disable";
        for (component, security, user, namespace, options) in [
            ("Engine", "name=seccomp,profile=default", "7:8", None, plain),
            ("Engine", "name=cgroupns name=rootless", "0:0", None, plain),
            ("Engine", "name=selinux", "7:8", None, unlabelled),
            ("Podman Engine", "name=apparmor", "7:8", None, plain),
            (
                "Podman Engine",
                "name=rootless name=selinux",
                "7:8",
                Some("keep-id"),
                unlabelled,
            ),
        ] {
            let security: Vec<String> = security.split(' ').map(String::from).collect();
            let flavour = DaemonFlavour::new(&[component.to_owned()], &security, 0);
            assert_eq!(flavour.user(7, 8), user, "{flavour:?}");
            assert_eq!(flavour.user_namespace().as_deref(), namespace);
            assert_eq!(flavour.security_options().join(" "), options);
        }
    }

    #[test]
    fn other_sockets_are_tried_only_if_none_is_chosen() {
        let folder = Path::new("/run/user/7");
        assert_eq!(addresses("unix:///mine", folder), ["unix:///mine"]);
        let usual = [
            "unix:///var/run/docker.sock",
            "unix:///run/user/7/docker.sock",
            "unix:///run/user/7/podman/podman.sock",
            "unix:///run/podman/podman.sock",
        ];
        assert_eq!(addresses("", folder), usual);
    }
}
