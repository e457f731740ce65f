//! The facts that decide which tools a run is offered, and the making of their schemas. Every byte
//! of a schema is paid for in every request.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::domain::{Role, ToolSchema};

/// These tell the model nothing, and some providers refuse them.
const NEEDLESS_KEYS: &[&str] = &[
    "title",
    "default",
    "format",
    "minimum",
    "additionalProperties",
];

#[derive(Default)]
pub struct Offer<'a> {
    pub read_only: bool,
    /// The model is small, and gets only the tools that no task can do without.
    pub lean: bool,
    /// The model was trained to edit with patches.
    pub patches: bool,
    pub has_checks: bool,
    pub has_language_server: bool,
    /// A person is there to answer.
    pub attended: bool,
    pub may_use_web: bool,
    pub may_search_web: bool,
    pub remembers: bool,
    pub roles: &'a [Role],
    pub mcp_servers: &'a [String],
}

/// The schema of a tool whose arguments are a `T`. The model reads the doc comments of `T` and of
/// its fields as the descriptions.
pub fn schema<T: JsonSchema>(name: &str) -> ToolSchema {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let root = settings.into_generator().into_root_schema_for::<T>();
    let mut parameters = root.to_value();
    let mut description = String::new();
    if let Some(fields) = parameters.as_object_mut()
        && let Some(Value::String(text)) = fields.shift_remove("description")
    {
        description = text;
    }
    trim(&mut parameters);
    if parameters.get("properties").is_none() {
        parameters["properties"] = json!({});
    }
    ToolSchema {
        name: name.to_owned(),
        description,
        parameters,
    }
}

pub fn hide_parameters(tool: &mut ToolSchema, hidden: &[&str]) {
    if let Some(properties) = tool.parameters["properties"].as_object_mut() {
        properties.retain(|name, _| !hidden.contains(&name.as_str()));
    }
}

fn trim(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };
    fields.retain(|key, _| !NEEDLESS_KEYS.contains(&key.as_str()));
    // An optional parameter is left out, so it needs no `null` among its types or choices.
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
