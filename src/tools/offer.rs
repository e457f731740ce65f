//! Which tools a run is offered, as schemas. Every byte here is paid for in every request.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::arguments::*;
use super::call::Call;
use crate::domain::{Prompt, Role, ToolCall, ToolSchema};

#[derive(Default)]
pub struct Offer<'a> {
    pub read_only: bool,
    /// Only the tools that no task can do without.
    pub lean: bool,
    pub patches: bool,
    pub has_checks: bool,
    pub has_language_server: bool,
    pub attended: bool,
    pub may_use_web: bool,
    pub may_search_web: bool,
    pub remembers: bool,
    pub roles: &'a [Role],
    pub mcp_servers: &'a [String],
}

fn schema<T: JsonSchema>(name: &str) -> ToolSchema {
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut parameters = settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value();
    let description = parameters
        .as_object_mut()
        .and_then(|schema| schema.shift_remove("description"));
    trim(&mut parameters);
    if parameters.get("properties").is_none() {
        parameters["properties"] = serde_json::json!({});
    }
    ToolSchema {
        name: name.to_owned(),
        description: description
            .as_ref()
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_owned(),
        parameters,
    }
}

/// Drops what tells the model nothing, and what some providers refuse.
fn trim(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };
    fields.retain(|key, _| {
        ![
            "title",
            "default",
            "format",
            "minimum",
            "additionalProperties",
        ]
        .contains(&key.as_str())
    });
    if let Some(Value::Array(types)) = fields.get("type") {
        fields["type"] = types[0].clone();
    }
    if let Some(Value::Array(choices)) = fields.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(items) = fields.get_mut("items") {
        trim(items);
    }
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        for property in properties.values_mut() {
            trim(property);
        }
    }
}

fn without(mut tool: ToolSchema, leave_out: bool, parameters: &[&str]) -> ToolSchema {
    if let Some(properties) = tool.parameters["properties"].as_object_mut()
        && leave_out
    {
        properties.retain(|name, _| !parameters.contains(&name.as_str()));
    }
    tool
}

impl Offer<'_> {
    pub fn schemas(&self) -> Vec<ToolSchema> {
        let full = !self.lean;
        let writes = !self.read_only;
        let agent = || {
            let mut tool = schema::<Agent>("agent");
            let roles = self.roles.iter().map(|role| {
                format!(
                    "{}: {}",
                    role.name,
                    crate::context::clip(&role.description, 200)
                )
            });
            tool.parameters["properties"]["role"]["description"] =
                roles.collect::<Vec<_>>().join("; ").into();
            tool
        };
        let mcp = || {
            let tool = schema::<Mcp>("mcp");
            let names: Vec<_> = self
                .mcp_servers
                .iter()
                .map(|server| format!("mcp__{server}__*"))
                .collect();
            ToolSchema {
                description: format!("{} There are: {}", tool.description, names.join(", ")),
                ..tool
            }
        };
        let tools = [
            Some(without(
                schema::<Shell>("shell"),
                self.lean || self.read_only,
                &["background", "network"],
            )),
            Some(schema::<ReadFile>("read_file")),
            writes.then(|| schema::<WriteFile>("write_file")),
            (writes && !self.patches)
                .then(|| without(schema::<EditFile>("edit_file"), self.lean, &["edits"])),
            (writes && self.patches).then(|| schema::<ApplyPatch>("apply_patch")),
            Some(without(
                schema::<Grep>("grep"),
                self.lean,
                &["mode", "context", "ignore_case"],
            )),
            Some(schema::<Glob>("glob")),
            full.then(|| {
                without(
                    schema::<Symbols>("symbols"),
                    !self.has_language_server,
                    &["query", "line"],
                )
            }),
            (full && writes).then(|| schema::<JobCall>("job")),
            (full && writes).then(|| schema::<SetPlan>("plan")),
            (full && writes && self.has_checks).then(|| schema::<RunChecks>("run_checks")),
            (full && !self.roles.is_empty()).then(agent),
            (full && self.remembers).then(|| schema::<Remember>("remember")),
            (full && self.attended).then(|| schema::<AskUser>("ask_user")),
            (full && self.may_use_web).then(|| schema::<WebFetch>("web_fetch")),
            (full && self.may_search_web).then(|| schema::<WebSearch>("web_search")),
            (!self.mcp_servers.is_empty()).then(mcp),
        ];
        tools.into_iter().flatten().collect()
    }
}

/// A call for a person: its tool, and what it is about.
pub fn describe(call: &ToolCall, prompt: &Prompt) -> (String, String) {
    let Ok(parsed) = Call::parse(call, prompt) else {
        return (call.name.clone(), call.arguments.clone());
    };
    let subject = match &parsed {
        Call::Shell(shell) => shell.command.clone(),
        Call::ReadFile(ReadFile {
            path,
            offset: Some(line),
            ..
        }) => format!("{path}:{line}"),
        Call::ReadFile(read) => read.path.clone(),
        Call::Grep(Grep { pattern, path, .. }) | Call::Glob(Glob { pattern, path }) => path
            .as_ref()
            .map_or(pattern.clone(), |path| format!("{pattern} in {path}")),
        Call::Symbols(Symbols {
            name: Some(name), ..
        }) => name.clone(),
        Call::Job(job) => format!(
            "{:?} {}",
            job.action,
            job.id.map(|id| id.to_string()).unwrap_or_default()
        )
        .to_lowercase(),
        Call::Agent(agent) => format!("{}: {}", agent.role(), agent.task),
        Call::Remember(Remember { text })
        | Call::AskUser(AskUser { question: text })
        | Call::WebSearch(WebSearch { query: text })
        | Call::McpSearch(text) => text.clone(),
        Call::WebFetch(url) => url.to_string(),
        Call::Mcp { arguments, .. } => Value::from(arguments.clone()).to_string(),
        Call::Custom { arguments, .. } => arguments.to_string(),
        _ => parsed.paths().join(", "),
    };
    (parsed.name().to_owned(), subject)
}
