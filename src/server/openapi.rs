//! The OpenAPI document, from the routes and the types that they use.

use axum::routing::MethodRouter;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::api::Refusal;
use crate::engine::Agent;

type Describe = fn(&mut SchemaGenerator) -> Schema;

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
    /// `()` stands for a stream.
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
}

pub fn document(routes: Vec<Route>) -> Value {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let content = |schema: Schema| json!({"application/json": {"schema": schema}});
    let mut paths = json!({});
    let refusal = content(generator.subschema_for::<Refusal>());
    for route in routes {
        let id = route.path.contains("{id}").then(
            || json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}),
        );
        let query = route
            .query
            .and_then(|describe| {
                describe(&mut generator)
                    .get("properties")?
                    .as_object()
                    .cloned()
            })
            .unwrap_or_default();
        let parameters: Vec<_> = id
            .into_iter()
            .chain(
                query
                    .iter()
                    .map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})),
            )
            .collect();
        let response = (route.response)(&mut generator);
        let success = if response.get("type") == Some(&json!("null")) {
            json!({"text/event-stream": {}})
        } else {
            content(response)
        };
        let responses = json!({
            "200": {"description": "Done", "content": success},
            "default": {"description": "Refused", "content": refusal},
        });
        let mut operation =
            json!({"summary": route.summary, "parameters": parameters, "responses": responses});
        if let Some(describe) = route.body {
            operation["requestBody"] = json!({"content": content(describe(&mut generator))});
        }
        paths[&route.path][route.method] = operation;
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "codeagent", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": generator.definitions(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}
