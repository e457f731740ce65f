//! Finds what `docker login` or `podman login` has stored for an image's registry.

use bollard::auth::DockerCredentials;
use docker_credential::{DockerCredential, get_credential, get_podman_credential};

/// The name under which Docker keeps the login for Docker Hub.
const HUB: &str = "https://index.docker.io/v1/";

/// This may run the user's credential helper.
pub fn for_image(image: &str) -> Option<DockerCredentials> {
    let registry = registry_of(image);
    let for_podman = if registry == HUB {
        "docker.io"
    } else {
        registry
    };
    let stored = get_credential(registry).or_else(|_| get_podman_credential(for_podman));
    let mut login = DockerCredentials {
        serveraddress: Some(registry.to_owned()),
        ..Default::default()
    };
    match stored.ok()? {
        DockerCredential::IdentityToken(token) => login.identitytoken = Some(token),
        DockerCredential::UsernamePassword(user, password) => {
            login.username = Some(user);
            login.password = Some(password);
        }
    }
    Some(login)
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some(("docker.io" | "index.docker.io", _)) => HUB,
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => HUB,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_names_its_registry() {
        for (image, registry) in [
            ("rust:1.95", HUB),
            ("team/app:1.0", HUB),
            ("docker.io/library/rust", HUB),
            ("ghcr.io/team/app@sha256:00", "ghcr.io"),
            ("localhost/app", "localhost"),
            ("registry:5000/app:1", "registry:5000"),
        ] {
            assert_eq!(registry_of(image), registry, "{image}");
        }
    }
}
