//! Commands about the settings that hold in a repository: `trust`, `config` and `system-prompt`.

use anyhow::Result;
use serde_json::json;

use super::context::Context;
use crate::config;
use crate::engine::Options;
use crate::wording::text::{dim, safe};

pub fn trust(context: &Context, revoke: bool) -> Result<u8> {
    let dirs = &context.agent.dirs;
    let before = context.config()?;
    config::trust(dirs, &before.root, !revoke)?;
    let after = match context.config() {
        Ok(after) => after,
        Err(error) => {
            // Settings that do not load must not stay trusted.
            _ = config::trust(dirs, &before.root, false);
            return Err(error);
        }
    };
    let settings = after.explain()?;
    let root = after.root.to_string_lossy();
    let data = json!({"root": after.root, "trusted": after.trusted});
    if revoke {
        return context.show_line(data, format!("{root} is no longer trusted."));
    }
    let mut lines = vec![format!(
        "Trusted {root}: its skills and roles, provider keys in its .env, \
         and these settings, until they change."
    )];
    for (key, value, source) in settings {
        if source.contains(&*root) {
            lines.push(safe(&format!("  {key} = {value}")).into_owned());
        }
    }
    context.show(data, || lines)
}

/// Each setting, and where it comes from.
pub fn show(context: &Context) -> Result<u8> {
    let config = context.config()?;
    if config.file.model.is_none() {
        let line = format!(
            "# model is not set; `codeagent doctor` shows which is chosen. Your settings: {}",
            context.agent.dirs.settings().display()
        );
        context.show_line(
            json!({"key": "model", "value": null, "source": "default"}),
            line,
        )?;
    }
    for (key, value, source) in config.explain()? {
        let setting = format!("{key} = {value}");
        let line = format!("{:<48} {}", safe(&setting), dim(format!("# {source}")));
        context.show_line(json!({"key": key, "value": value, "source": source}), line)?;
    }
    for key in &config.withheld {
        let line = format!(
            "# {} is set by this repository, and waits for `codeagent trust`",
            safe(key)
        );
        context.show_line(json!({"key": key, "source": "withheld"}), line)?;
    }
    Ok(0)
}

pub fn system_prompt(context: &Context, options: Options) -> Result<u8> {
    let prompt = context.agent.prompt_for(&context.task("", options))?;
    context.show(&prompt, || {
        let mut lines = vec![safe(&prompt.system).into_owned(), "# Tools".to_owned()];
        for tool in &prompt.tools {
            let parameters = dim(&tool.parameters);
            lines.push(format!(
                "{}: {}\n  {parameters}",
                tool.name, tool.description
            ));
        }
        lines
    })
}
