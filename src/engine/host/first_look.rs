//! Builds a run's prompt and fixes its checks. It reads the user's checkout, so that the first
//! request need not wait for the worktree.

use std::path::{Path, PathBuf};

use super::Host;
use crate::config::{self, Skill};
use crate::context::{FirstLook, clip, system_prompt};
use crate::domain::*;
use crate::tools::Offer;
use crate::{lsp, verify};

const LISTED_MAX: usize = 2000;
const NOISE: &[&str] = &["node_modules", "target", "__pycache__", "venv"];
const SKILL_DESCRIPTION_BYTES_MAX: usize = 300;

fn entries(folder: &Path) -> Vec<String> {
    let name = |entry: std::fs::DirEntry| {
        let name = entry
            .file_name()
            .into_string()
            .ok()
            .filter(|name| !name.starts_with('.') && !NOISE.contains(&name.as_str()))?;
        Some(if entry.file_type().ok()?.is_dir() {
            name + "/"
        } else {
            name
        })
    };
    let mut names: Vec<_> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .take(LISTED_MAX)
        .filter_map(name)
        .collect();
    names.sort_by_key(|name| (!name.ends_with('/'), name.clone()));
    names
}

impl Host {
    /// A repository's skills and roles count once it is trusted.
    fn trusted_root(&self) -> Option<&Path> {
        self.run
            .settings
            .extensions
            .trusted
            .then_some(&self.run.place.origin)
    }

    pub(super) fn skills(&self) -> Vec<Skill> {
        config::skills(&self.agent.dirs, self.trusted_root())
    }

    pub(super) fn roles(&self) -> Vec<Role> {
        config::roles(&self.agent.dirs, self.trusted_root())
    }

    /// The folders in which a command finds its programs.
    pub(super) fn search_path(&self, variables: &[(String, String)]) -> Vec<PathBuf> {
        let path = variables
            .iter()
            .rfind(|(name, _)| name == "PATH")
            .map(|(_, path)| path.as_str())
            .or(self.agent.variables.get("PATH"));
        std::env::split_paths(path.unwrap_or_default()).collect()
    }

    pub(super) fn first_look(&mut self, run: &RunSpec, attended: bool) -> (Prompt, Vec<Check>) {
        let (settings, place) = (&run.settings, &run.place);
        let role = if let RunKind::Child { role, .. } = &run.kind {
            Some(role)
        } else {
            None
        };
        let root = if role.is_some() {
            &place.workdir
        } else {
            &place.origin
        };
        let project = verify::detect(root);
        self.packages = Some(
            project
                .checks
                .iter()
                .map(|check| check.dir.clone())
                .collect(),
        );
        let checks = if settings.verify.checks.is_empty() {
            project.checks
        } else {
            verify::given(&settings.verify.checks)
        };
        let skill = |skill: Skill| {
            let path = skill
                .path
                .strip_prefix(&place.origin)
                .ok()
                .filter(|_| place.subdir.as_os_str().is_empty())
                .unwrap_or(&skill.path);
            format!(
                "- {}: {} ({})",
                skill.name,
                clip(&skill.description, SKILL_DESCRIPTION_BYTES_MAX),
                path.display()
            )
        };
        let look = FirstLook {
            subdir: place.subdir.clone(),
            entries: entries(&root.join(&place.subdir)),
            toolchains: project.toolchains,
            instructions: config::standing_instructions(
                &self.agent.dirs,
                &place.origin,
                &place.subdir,
            ),
            skills: self.skills().into_iter().map(skill).collect(),
            attended,
        };
        let read_only =
            settings.permissions.mode == Mode::ReadOnly && run.kind != RunKind::Conversation;
        let roles: Vec<_> = self
            .roles()
            .into_iter()
            .filter(|other| role.is_none() && (other.read_only || !read_only))
            .collect();
        let model = settings.models.first().cloned().unwrap_or_default();
        let own_environment = [root.join(".venv/bin")]
            .into_iter()
            .chain(self.search_path(&[]));
        let offer = Offer {
            read_only,
            lean: model.is_lean(),
            patches: model.patches,
            has_checks: !checks.is_empty() && !settings.verify.skip && role.is_none(),
            has_language_server: settings.extensions.language_servers
                && lsp::any_installed(&own_environment.collect::<Vec<_>>()),
            attended,
            may_use_web: settings.permissions.on_ask != OnAsk::Deny
                || settings.permissions.yes
                || settings
                    .permissions
                    .allow
                    .iter()
                    .any(|rule| rule.starts_with("web_")),
            may_search_web: self.config.search_key().is_some(),
            remembers: role.is_none() && !read_only,
            roles: &roles,
            mcp_servers: if read_only {
                &[]
            } else {
                &settings.extensions.mcp_servers
            },
        };
        let mut tools = offer.schemas();
        tools.extend(
            self.agent
                .tools
                .iter()
                .filter(|tool| tool.read_only() || !read_only)
                .map(|tool| tool.schema()),
        );
        tools.retain(|tool| role.is_none_or(|role| role.permits(&tool.name)));
        let system = self
            .secrets
            .redactor
            .redact(&system_prompt(&look, &checks, run))
            .into_owned();
        (Prompt { system, tools }, checks)
    }
}
