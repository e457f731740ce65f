//! The OpenAPI document, from the routes and the types that they use.

use axum::routing::MethodRouter;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::refusal::Refusal;
use crate::engine::Agent;

/// Gives the schema of one type.
type Describe = fn(&mut SchemaGenerator) -> Schema;

/// One method on one path: its handler, and what the document says of it.
pub struct Route {
    pub path: String,
    pub handler: MethodRouter<Agent>,
    method: &'static str,
    summary: &'static str,
    response: Describe,
    body: Option<Describe>,
    query: Option<Describe>,
}

impl Route {
    /// `Response` is the type that the handler answers with. `()` stands for a stream.
    pub fn new<Response: JsonSchema>(
        method: &'static str,
        path: String,
        summary: &'static str,
        handler: MethodRouter<Agent>,
    ) -> Self {
        Self {
            path,
            handler,
            method,
            summary,
            response: SchemaGenerator::subschema_for::<Response>,
            body: None,
            query: None,
        }
    }

    pub fn body<T: JsonSchema>(self) -> Self {
        Self {
            body: Some(SchemaGenerator::subschema_for::<T>),
            ..self
        }
    }

    pub fn query<T: JsonSchema>(self) -> Self {
        Self {
            query: Some(T::json_schema),
            ..self
        }
    }

    /// The route as an OpenAPI operation.
    fn operation(&self, generator: &mut SchemaGenerator, refusal: &Value) -> Value {
        let parameters = self.parameters(generator);
        let response = (self.response)(generator);
        let is_stream = response.get("type") == Some(&json!("null"));
        let success = if is_stream {
            json!({"text/event-stream": {}})
        } else {
            json_content(response)
        };
        let mut operation = json!({
            "summary": self.summary,
            "parameters": parameters,
            "responses": {
                "200": {"description": "Done", "content": success},
                "default": {"description": "Refused", "content": refusal},
            },
        });
        if let Some(describe) = self.body {
            operation["requestBody"] = json!({"content": json_content(describe(generator))});
        }
        operation
    }

    fn parameters(&self, generator: &mut SchemaGenerator) -> Vec<Value> {
        let mut parameters = Vec::new();
        if self.path.contains("{id}") {
            let schema = json!({"type": "string"});
            parameters
                .push(json!({"name": "id", "in": "path", "required": true, "schema": schema}));
        }
        if let Some(describe) = self.query {
            let query = describe(generator);
            if let Some(Value::Object(properties)) = query.get("properties") {
                for (name, schema) in properties {
                    parameters.push(json!({"name": name, "in": "query", "schema": schema}));
                }
            }
        }
        parameters
    }
}

fn json_content(schema: Schema) -> Value {
    json!({"application/json": {"schema": schema}})
}

/// An enum with documented variants comes out as `oneOf` constants. Generators of clients make far
/// better types of a plain `enum`.
fn list_choices(schema: &mut Value) {
    let Some(variants) = schema.get("oneOf").and_then(Value::as_array) else {
        return;
    };
    let choices: Vec<Value> = variants
        .iter()
        .map(|variant| variant["const"].clone())
        .collect();
    if choices.iter().all(Value::is_string) {
        *schema = json!({"description": schema["description"], "type": "string", "enum": choices});
    }
}

pub fn document(routes: Vec<Route>) -> Value {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let refusal = json_content(generator.subschema_for::<Refusal>());
    let mut paths = json!({});
    for route in routes {
        paths[&route.path][route.method] = route.operation(&mut generator, &refusal);
    }
    for schema in generator.definitions_mut().values_mut() {
        list_choices(schema);
    }
    json!({ "openapi": "3.1.0",
        "info": {"title": "codeagent", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": generator.definitions(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}
