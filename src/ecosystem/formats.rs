//! Reads the common formats of settings, and writes again what a [`Sieve`] lets through. Comments
//! are always dropped, as old tokens linger in them.

use roxmltree::{Document, Node};
use serde_json::{Map, Value};
use yaml_rust2::{Yaml, YamlLoader};

use super::sieve::Sieve;

/// For a file that cannot hold a secret.
pub fn verbatim(text: &str, _: &mut Sieve) -> Option<String> {
    Some(text.to_owned())
}

/// Lines of `key=value`, perhaps under `[sections]`.
pub fn sift_assignments(text: &str, sieve: &mut Sieve) -> Option<String> {
    Some(sift_lines(text, &['='], sieve))
}

/// Lines of a key, one of the separators and a value. The first separator is the one written.
pub fn sift_lines(text: &str, separators: &[char], sieve: &mut Sieve) -> String {
    let mut result = String::new();
    let mut section = String::new();
    for line in text.lines() {
        let line = line.trim();
        let line = line.split(" #").next().unwrap_or(line);
        let line = line.split(" ;").next().unwrap_or(line);
        if line.starts_with(['#', ';', '!']) {
            continue;
        }
        if let Some(rest) = line.strip_prefix('[')
            && let Some((name, _)) = rest.split_once(']')
        {
            section = format!("{name}.");
            result.push_str(&format!("[{}]\n", sieve.clean(name)));
            continue;
        }
        let Some((name, value)) = line.split_once(separators) else {
            continue;
        };
        let name = name.trim();
        let value = value.trim();
        let key = format!("{section}{}", unquoted(name));
        let plain = unquoted(value);
        if let Some(shown) = sieve.pass(&key, plain) {
            let quote = &value[..(value.len() - plain.len()) / 2];
            result.push_str(&format!("{name}{}{quote}{shown}{quote}\n", separators[0]));
        }
    }
    result
}

fn unquoted(text: &str) -> &str {
    for quote in ['"', '\''] {
        if let Some(rest) = text.strip_prefix(quote)
            && let Some(inner) = rest.strip_suffix(quote)
        {
            return inner;
        }
    }
    text
}

pub fn sift_toml(text: &str, sieve: &mut Sieve) -> Option<String> {
    let tree: Value = toml::from_str(text).ok()?;
    toml::to_string(&sift_table("", tree.as_object()?, sieve)).ok()
}

pub fn sift_json(text: &str, sieve: &mut Sieve) -> Option<String> {
    let tree: Value = serde_json::from_str(text).ok()?;
    Some(Value::Object(sift_table("", tree.as_object()?, sieve)).to_string())
}

/// It writes one line for each key at the top, which even tools with half a YAML parser can read.
pub fn sift_yaml(text: &str, sieve: &mut Sieve) -> Option<String> {
    let documents = YamlLoader::load_from_str(text).ok()?;
    let tree = from_yaml(documents.first()?);
    let mut result = String::new();
    for (name, value) in sift_table("", tree.as_object()?, sieve) {
        result.push_str(&format!("{name}: {value}\n"));
    }
    Some(result)
}

fn from_yaml(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::String(text) | Yaml::Real(text) => Value::from(text.as_str()),
        Yaml::Integer(number) => Value::from(*number),
        Yaml::Boolean(flag) => Value::from(*flag),
        Yaml::Array(items) => Value::Array(items.iter().map(from_yaml).collect()),
        Yaml::Hash(pairs) => {
            let mut table = Map::new();
            for (name, value) in pairs {
                if let Some(name) = name.as_str() {
                    table.insert(name.to_owned(), from_yaml(value));
                }
            }
            Value::Object(table)
        }
        _ => Value::Null,
    }
}

/// `prefix` is empty, or a key and a dot.
fn sift_table(prefix: &str, table: &Map<String, Value>, sieve: &mut Sieve) -> Map<String, Value> {
    let mut result = Map::new();
    for (name, value) in table {
        if let Some(shown) = sift_value(&format!("{prefix}{name}"), value, sieve) {
            result.insert(sieve.clean(name), shown);
        }
    }
    result
}

/// A table in a list has its index in its key. Other items have the key of the list.
fn sift_value(key: &str, value: &Value, sieve: &mut Sieve) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) => sieve.pass(key, text).map(Value::String),
        Value::Bool(_) | Value::Number(_) => {
            sieve.pass(key, &value.to_string())?;
            if sieve.keeps(key) {
                Some(value.clone())
            } else {
                None
            }
        }
        Value::Array(items) => {
            let mut shown = Vec::new();
            for (index, item) in items.iter().enumerate() {
                if item.is_object() {
                    shown.extend(sift_value(&format!("{key}.{index}"), item, sieve));
                } else {
                    shown.extend(sift_value(key, item, sieve));
                }
            }
            if shown.is_empty() && !sieve.keeps(key) {
                return None;
            }
            Some(Value::Array(shown))
        }
        Value::Object(table) => {
            let shown = sift_table(&format!("{key}."), table, sieve);
            if shown.is_empty() {
                return None;
            }
            Some(Value::Object(shown))
        }
    }
}

/// Keys leave out the root element. `<add key="k" value="v"/>` counts as `<k>v</k>`.
pub fn sift_xml(text: &str, sieve: &mut Sieve) -> Option<String> {
    let document = Document::parse(text).ok()?;
    let root = document.root_element();
    let name = root.tag_name().name();
    let inner = sift_children("", root, sieve);
    Some(format!("<{name}>\n{inner}</{name}>\n"))
}

fn sift_children(prefix: &str, parent: Node, sieve: &mut Sieve) -> String {
    let mut result = String::new();
    for element in parent.children().filter(|node| node.is_element()) {
        let tag = element.tag_name().name();
        let key = format!("{prefix}{}", element.attribute("key").unwrap_or(tag));
        let inner = if element.first_element_child().is_some() {
            let children = sift_children(&format!("{key}."), element, sieve);
            if children.is_empty() {
                continue;
            }
            format!("\n{children}")
        } else {
            let text = element.text().unwrap_or_default().trim();
            let value = element.attribute("value").unwrap_or(text);
            if sieve.pass(&key, value).is_none() {
                continue;
            }
            escaped(&sieve.clean(text))
        };
        result.push_str(&format!("<{tag}"));
        for attribute in element.attributes() {
            if sieve.keeps(&key) || attribute.name() == "key" {
                let value = escaped(&sieve.clean(attribute.value()));
                result.push_str(&format!(" {}=\"{value}\"", attribute.name()));
            }
        }
        result.push_str(&format!(">{inner}</{tag}>\n"));
    }
    result
}

fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('"', "&quot;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}
