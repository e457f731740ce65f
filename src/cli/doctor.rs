//! `doctor`: tries each thing that a run depends on.

use anyhow::{Result, bail};
use console::style;
use serde_json::json;

use super::apparmor;
use super::context::Context;
use super::failure::FAILED_EXIT;
use crate::domain::{SandboxKind, first_few, with_hint};
use crate::engine::Task;
use crate::exec::platform::{CapMeans, Caps};
use crate::exec::{self, Exit, SandboxTier, platform};
use crate::wording::text::{one_line, safe};
use crate::workspace::Origin;

/// What was found out about one thing. If runs cannot work with it, that is an error instead.
enum Diagnosis {
    Fine(String),
    /// Runs work, with less.
    Warning(String),
}

type Examination = fn(&Context) -> Result<Diagnosis>;

pub fn run(context: &Context) -> Result<u8> {
    let examinations: [(&str, Examination); 8] = [
        ("settings", settings),
        ("state", state),
        ("model", model),
        ("sandbox", sandbox),
        ("caps", caps),
        ("docker", docker),
        ("git", git),
        ("checks", checks),
    ];
    let mut code = 0;
    for (name, examine) in examinations {
        let (status, sign, detail) = match examine(context) {
            Ok(Diagnosis::Fine(detail)) => ("ok", style("✓").green(), detail),
            Ok(Diagnosis::Warning(detail)) => ("warning", style("!").yellow(), detail),
            Err(error) => {
                code = FAILED_EXIT;
                ("error", style("✗").red(), with_hint(&error))
            }
        };
        context.show_line(
            json!({"name": name, "status": status, "detail": detail}),
            format!("{sign} {name:<9}{}", safe(&detail)),
        )?;
    }
    Ok(code)
}

fn settings(context: &Context) -> Result<Diagnosis> {
    let config = context.config()?;
    if !config.withheld.is_empty() {
        let keys = first_few(&config.withheld, 6);
        return Ok(Diagnosis::Warning(format!(
            "waiting for `codeagent trust`: {keys}"
        )));
    }
    let file = context.agent.dirs.settings();
    Ok(Diagnosis::Fine(file.display().to_string()))
}

fn state(context: &Context) -> Result<Diagnosis> {
    context.agent.store()?;
    Ok(Diagnosis::Fine(
        context.agent.dirs.state.display().to_string(),
    ))
}

fn model(context: &Context) -> Result<Diagnosis> {
    let (id, answer) = context.agent.try_model(&context.config()?, None)?;
    let answer = one_line(&answer, 40);
    Ok(Diagnosis::Fine(format!(
        "{id} takes the key and answers: {answer}"
    )))
}

fn sandbox(context: &Context) -> Result<Diagnosis> {
    let task = Task::new("", &context.dir);
    let (tier, outcome) = context.agent.sandboxed(&task, "true", &[])?;
    if outcome.exit != Exit::Code(0) {
        bail!("a command does not run in it: {}", outcome.head);
    }
    Ok(match tier {
        SandboxTier::Full => Diagnosis::Fine("writes, network and credentials are fenced".into()),
        tier => {
            let turned_off = "it is turned off, so unknown commands ask";
            let mut detail = tier.warning().unwrap_or(turned_off.into());
            if tier != SandboxTier::Off
                && let Some(remedy) = apparmor::remedy()
            {
                detail.push('\n');
                detail.push_str(&remedy);
            }
            Diagnosis::Warning(detail)
        }
    })
}

fn caps(context: &Context) -> Result<Diagnosis> {
    let sandbox = context.config()?.settings().sandbox;
    match sandbox.kind {
        SandboxKind::Os => {}
        SandboxKind::Docker => {
            let detail = "Docker is asked to cap memory and processes";
            return Ok(Diagnosis::Fine(detail.into()));
        }
        SandboxKind::Off => return Ok(Diagnosis::Warning("none, without a sandbox".into())),
    }
    let task = Task::new("", &context.dir);
    let tier = match context.agent.sandboxed(&task, "true", &[]) {
        Ok((tier, _)) => tier,
        Err(_) => SandboxTier::Off,
    };
    let held = Caps::available(&sandbox, &tier);
    let memory = match held.memory {
        Some(CapMeans::Cgroup) => format!("{} MB of memory", held.memory_mb),
        Some(CapMeans::Rlimit) => format!("{} MB of data for each process", held.memory_mb),
        None => "no cap on memory".to_owned(),
    };
    let processes = match held.processes {
        Some(_) => format!("{} processes and threads", held.process_count),
        None => "no cap on processes".to_owned(),
    };
    let detail = format!("{memory}; {processes}");
    if held.memory.is_some() && held.processes.is_some() {
        return Ok(Diagnosis::Fine(detail));
    }
    Ok(Diagnosis::Warning(format!(
        "{detail} (this user can create no cgroup for that here)"
    )))
}

fn docker(_: &Context) -> Result<Diagnosis> {
    Ok(match exec::docker_version() {
        Ok(version) => Diagnosis::Fine(format!("engine {version}")),
        Err(error) if cfg!(not(feature = "docker")) => Diagnosis::Warning(format!("{error:#}")),
        Err(_) => Diagnosis::Warning("no daemon answers; only --sandbox docker needs one".into()),
    })
}

fn git(context: &Context) -> Result<Diagnosis> {
    let origin = Origin::open(&context.config()?.root)?;
    if !origin.is_repository() {
        let detail = "this is no repository: runs work, with undo, but get no branch";
        return Ok(Diagnosis::Warning(detail.into()));
    }
    if platform::find_program("git").is_none() {
        let detail = "the git program is missing: `apply --commit`, `verify` and \
                      filters such as LFS need it";
        return Ok(Diagnosis::Warning(detail.into()));
    }
    Ok(Diagnosis::Fine(origin.root.display().to_string()))
}

fn checks(context: &Context) -> Result<Diagnosis> {
    let checks = context.agent.checks_of(&context.config()?);
    if checks.is_empty() {
        let detail = "none found, so no run can finish; `codeagent init` shows how to name them";
        return Ok(Diagnosis::Warning(detail.into()));
    }
    let commands: Vec<String> = checks.into_iter().map(|check| check.command).collect();
    let commands = first_few(&commands, 5);
    Ok(Diagnosis::Fine(format!(
        "{commands}; `codeagent verify` runs them"
    )))
}
