//! Builds a run's prompt and fixes its checks. It reads the user's checkout, so that the first
//! request need not wait for the worktree.

use std::path::Path;

use super::{Commands, SharedContext};
use crate::config::{self, Skill};
use crate::context::{FirstLook, clip, system_prompt};
use crate::domain::*;
use crate::engine::Frontend;
use crate::machine::given_checks;
use crate::tools::{self, Offer};
use crate::{ecosystem, lsp};

const LISTED_MAX: usize = 2000;
const SKILL_DESCRIPTION_BYTES_MAX: usize = 300;

/// Whether a person is there to answer the model's questions.
#[derive(Clone, Copy, PartialEq)]
pub enum Attendance {
    Attended,
    Unattended,
}

impl Attendance {
    pub fn of(frontend: &dyn Frontend) -> Self {
        if frontend.attended() {
            Self::Attended
        } else {
            Self::Unattended
        }
    }
}

/// The names in a folder, subfolders first, without hidden files, caches and build output.
fn entries(folder: &Path) -> Vec<String> {
    let Ok(listing) = folder.read_dir() else {
        return Vec::new();
    };
    let mut names = Vec::new();
    for entry in listing.flatten().take(LISTED_MAX) {
        let Ok(name) = entry.file_name().into_string() else {
            continue;
        };
        if name.starts_with('.') {
            continue;
        }
        let Ok(kind) = entry.file_type() else {
            continue;
        };
        if !kind.is_dir() {
            names.push(name);
        } else if !ecosystem::is_cache(&entry.path()) && !ecosystem::is_rebuilt(&entry.path()) {
            names.push(name + "/");
        }
    }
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

/// The checks that were given, or else the detected ones that are installed.
fn choose_checks(
    run: &RunSpec,
    project: &ecosystem::DetectedProject,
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

/// The prompt and the checks of a new run.
pub fn first_look(
    shared: &SharedContext,
    commands: &mut Commands,
    attendance: Attendance,
) -> (Prompt, Vec<Check>) {
    let run = &shared.run;
    let place = &run.place;
    // A sub-agent starts on its parent's files, which exist by then.
    let root = match sub_agent_role(run) {
        Some(_) => &place.workdir,
        None => &place.origin,
    };
    let project = ecosystem::detect(root, &shared.search_path(&[]));
    let packages = project.checks.iter().map(|check| check.dir.clone());
    commands.fencing.packages = Some(packages.collect());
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
        attended: attendance == Attendance::Attended,
    };
    let tools = offered_tools(shared, root, &checks, attendance);
    let system = system_prompt(&look, &checks, run);
    let system = shared.secrets.redactor.redact(&system).into_owned();
    (Prompt { system, tools }, checks)
}

fn sub_agent_role(run: &RunSpec) -> Option<&Role> {
    match &run.kind {
        RunKind::Child { role, .. } => Some(role),
        RunKind::Task | RunKind::Queued | RunKind::Conversation => None,
    }
}

/// Our tools and the embedding program's, as far as this run can use them.
fn offered_tools(
    shared: &SharedContext,
    root: &Path,
    checks: &[Check],
    attendance: Attendance,
) -> Vec<ToolSchema> {
    let run = &shared.run;
    let settings = &run.settings;
    let permissions = &settings.permissions;
    let role = sub_agent_role(run);
    let read_only = permissions.mode == Mode::ReadOnly && run.kind != RunKind::Conversation;
    let mut roles = shared.roles();
    roles.retain(|other| role.is_none() && (other.read_only || !read_only));
    let model = settings.models.first().cloned().unwrap_or_default();
    let program_folders: Vec<_> = ecosystem::every(|one| one.own_programs)
        .map(|folder| root.join(folder))
        .chain(shared.search_path(&[]))
        .collect();
    let offer = Offer {
        read_only,
        lean: model.is_lean(),
        patches: model.patches,
        has_checks: !checks.is_empty() && !settings.verify.skip && role.is_none(),
        has_language_server: settings.extensions.language_servers
            && lsp::any_installed(&program_folders),
        attended: attendance == Attendance::Attended,
        may_use_web: permissions.on_ask != OnAsk::Deny
            || permissions.yes
            || permissions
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
    let mut tools = tools::offered(&offer);
    for tool in &shared.agent.tools {
        if tool.read_only() || !read_only {
            tools.push(tool.schema());
        }
    }
    if let Some(role) = role {
        tools.retain(|tool| tools::role_permits(role, &tool.name));
    }
    tools
}
