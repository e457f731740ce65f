//! Builds a run's prompt and fixes its checks. It reads the user's checkout, so that the first
//! request need not wait for the worktree.

use std::path::Path;

use super::{Commands, Shared};
use crate::config::{self, Skill};
use crate::context::{FirstLook, clip, system_prompt};
use crate::domain::*;
use crate::machine::given_checks;
use crate::tools::Offer;
use crate::{ecosystem, lsp};

const LISTED_MAX: usize = 2000;

const SKILL_DESCRIPTION_BYTES_MAX: usize = 300;

fn entries(folder: &Path) -> Vec<String> {
    let name = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let is_noise =
            || ecosystem::is_cache(&entry.path()) || ecosystem::is_rebuilt(&entry.path());
        if name.starts_with('.') || entry.file_type().ok()?.is_dir() && is_noise() {
            return None;
        }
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

fn skill_line(skill: &Skill, place: &Place) -> String {
    let path = match skill.path.strip_prefix(&place.origin) {
        Ok(inner) if place.subdir.as_os_str().is_empty() => inner,
        _ => &skill.path,
    };
    let description = clip(&skill.description, SKILL_DESCRIPTION_BYTES_MAX);
    format!("- {}: {description} ({})", skill.name, path.display())
}

fn choose_checks(
    run: &RunSpec,
    project: &ecosystem::Project,
    notes: &mut Vec<String>,
) -> Vec<Check> {
    let settings = &run.settings;
    if !settings.verify.checks.is_empty() {
        return given_checks(&settings.verify.checks);
    }
    let mut checks = project.checks.clone();
    // An image has its own programs, and a set-up command installs some.
    if settings.sandbox.kind == SandboxKind::Docker || settings.verify.setup.is_some() {
        return checks;
    }
    checks.retain(|check| !project.uninstalled.contains(check));
    let mut missing: Vec<_> = project
        .uninstalled
        .iter()
        .map(|check| format!("`{}`", check.command))
        .collect();
    missing.dedup();
    let is_gated = !matches!(run.kind, RunKind::Child { .. })
        && !settings.verify.skip
        && settings.permissions.mode != Mode::ReadOnly;
    if is_gated && !missing.is_empty() {
        notes.push(format!(
            "Configured but not installed, so left out of the checks: {}.",
            first_few(&missing, 4)
        ));
    }
    checks
}

pub fn first_look(
    shared: &Shared,
    commands: &mut Commands,
    attended: bool,
) -> (Prompt, Vec<Check>) {
    let run = &shared.run;
    let RunSpec {
        settings, place, ..
    } = run;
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
    let project = ecosystem::detect(root, &shared.search_path(&[]));
    commands.fencing.packages = Some(
        project
            .checks
            .iter()
            .map(|check| check.dir.clone())
            .collect(),
    );
    let checks = choose_checks(run, &project, &mut commands.notes);
    let look = FirstLook {
        subdir: place.subdir.clone(),
        entries: entries(&root.join(&place.subdir)),
        toolchains: project.toolchains,
        instructions: config::standing_instructions(
            &shared.agent.dirs,
            &place.origin,
            &place.subdir,
        ),
        skills: shared
            .skills()
            .iter()
            .map(|skill| skill_line(skill, place))
            .collect(),
        attended,
    };
    let read_only =
        settings.permissions.mode == Mode::ReadOnly && run.kind != RunKind::Conversation;
    let roles: Vec<_> = shared
        .roles()
        .into_iter()
        .filter(|other| role.is_none() && (other.read_only || !read_only))
        .collect();
    let model = settings.models.first().cloned().unwrap_or_default();
    let own_environment = ecosystem::every(|one| one.own_programs)
        .map(|folder| root.join(folder))
        .chain(shared.search_path(&[]));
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
        may_search_web: shared.config.search_key().is_some(),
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
        shared
            .agent
            .tools
            .iter()
            .filter(|tool| tool.read_only() || !read_only)
            .map(|tool| tool.schema()),
    );
    tools.retain(|tool| role.is_none_or(|role| role.permits(&tool.name)));
    let system = shared
        .secrets
        .redactor
        .redact(&system_prompt(&look, &checks, run))
        .into_owned();
    (Prompt { system, tools }, checks)
}
