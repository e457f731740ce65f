//! Tries each thing that a run depends on.

use anyhow::{Result, bail};
use console::style;
use serde_json::json;

use super::Context;
use crate::domain::{Problem, first_few};
use crate::engine::Task;
use crate::exec::{self, Exit, Tier, platform};
use crate::terminal::text::{one_line, safe};
use crate::workspace::Origin;

/// `Ok(Err(_))` is a warning: runs work, with less.
type Finding = Result<Result<String, String>>;
type Probe = fn(&Context) -> Finding;

pub fn run(context: &Context) -> Result<u8> {
    let probes: [(&str, Probe); 7] = [
        ("settings", settings),
        ("state", state),
        ("model", model),
        ("sandbox", sandbox),
        ("docker", docker),
        ("git", git),
        ("checks", checks),
    ];
    let mut code = 0;
    for (name, probe) in probes {
        let (status, sign, detail) = match probe(context) {
            Ok(Ok(detail)) => ("ok", style("✓").green(), detail),
            Ok(Err(detail)) => ("warning", style("!").yellow(), detail),
            Err(error) => {
                code = 1;
                let hint = error
                    .downcast_ref::<Problem>()
                    .map(|problem| format!("; {}", problem.hint))
                    .unwrap_or_default();
                ("error", style("✗").red(), format!("{error:#}{hint}"))
            }
        };
        context.show(
            json!({"name": name, "status": status, "detail": detail}),
            || vec![format!("{sign} {name:<9}{}", safe(&detail))],
        )?;
    }
    Ok(code)
}

fn settings(context: &Context) -> Finding {
    let config = context.agent.config(&context.dir)?;
    Ok(if config.withheld.is_empty() {
        Ok(context.agent.dirs.settings().display().to_string())
    } else {
        Err(format!(
            "waiting for `codeagent trust`: {}",
            first_few(&config.withheld, 6)
        ))
    })
}

fn state(context: &Context) -> Finding {
    context
        .agent
        .store()
        .map(|_| Ok(context.agent.dirs.state.display().to_string()))
}

fn model(context: &Context) -> Finding {
    let (id, answer) = context
        .agent
        .try_model(&context.agent.config(&context.dir)?, None)?;
    Ok(Ok(format!(
        "{id} takes the key and answers: {}",
        one_line(&answer, 40)
    )))
}

fn sandbox(context: &Context) -> Finding {
    let (tier, outcome) = context
        .agent
        .sandboxed(&Task::new("", &context.dir), "true", &[])?;
    if outcome.exit != Exit::Code(0) {
        bail!("a command does not run in it: {}", outcome.head);
    }
    Ok(match tier {
        Tier::Full => Ok("writes, network and credentials are fenced".into()),
        tier => Err(tier
            .warning()
            .unwrap_or("it is turned off, so unknown commands ask".into())),
    })
}

fn docker(_: &Context) -> Finding {
    Ok(exec::docker_version()
        .map(|version| format!("engine {version}"))
        .map_err(|_| "no daemon answers; only --sandbox docker needs one".into()))
}

fn git(context: &Context) -> Finding {
    let origin = Origin::open(&context.agent.config(&context.dir)?.root)?;
    let program = platform::find_program("git");
    Ok(match (origin.is_repository(), program) {
        (false, _) => Err("this is no repository: runs work, with undo, but get no branch".into()),
        (true, None) => Err(
            "the git program is missing: `apply --commit`, `verify` and \
             filters such as LFS need it"
                .into(),
        ),
        (true, Some(_)) => Ok(origin.root.display().to_string()),
    })
}

fn checks(context: &Context) -> Finding {
    let config = context.agent.config(&context.dir)?;
    let checks = context.agent.checks_of(&config).into_iter();
    let commands: Vec<String> = checks.map(|check| check.command).collect();
    Ok(if commands.is_empty() {
        Err("none found, so no run can finish; `codeagent init` shows how to name them".into())
    } else {
        Ok(format!(
            "{}; `codeagent verify` runs them",
            first_few(&commands, 5)
        ))
    })
}
