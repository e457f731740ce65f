//! Reads a call's arguments, and forgives the habits that models bring from other agents.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::context::clip;

const ARGUMENT_BYTES_MAX: usize = 8 << 20;
/// Other agents' tools take these parameters, and they change nothing.
const COMMENTARY: &[&str] = &["description", "explanation", "justification", "reason"];

/// A call's arguments as the model wrote them, which should be a JSON object.
pub struct Arguments<'a> {
    pub text: &'a str,
}

impl<'a> Arguments<'a> {
    pub fn new(text: &'a str) -> Result<Self, String> {
        if text.len() > ARGUMENT_BYTES_MAX {
            return Err(format!(
                "The arguments are over {} MB. Work in smaller parts.",
                ARGUMENT_BYTES_MAX >> 20
            ));
        }
        Ok(Self { text })
    }

    pub fn object(&self) -> Result<Map<String, Value>, String> {
        match serde_json::from_str(self.text) {
            Ok(Value::Object(object)) => Ok(object),
            Ok(_) => Err("The arguments must be a JSON object.".into()),
            Err(error) => Err(format!("The arguments are not valid JSON: {error}.")),
        }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, String> {
        let mut object = self.object()?;
        // Models send null for what they mean to leave out.
        object.retain(|name, value| !value.is_null() && !COMMENTARY.contains(&name.as_str()));
        join_command_words(&mut object)?;
        loop {
            let error = match serde_path_to_error::deserialize::<_, T>(&object) {
                Ok(typed) => return Ok(typed),
                Err(error) => error,
            };
            let field = error.path().to_string();
            // serde tells its kinds of error apart by their text only.
            let problem = error.inner().to_string();
            if problem.starts_with("invalid type")
                && let Some(value) = object.get(&field).and_then(unquoted)
            {
                object[&field] = value;
            } else {
                return Err(explain(&field, &problem));
            }
        }
    }
}

/// Some models give a command as a list of words.
fn join_command_words(object: &mut Map<String, Value>) -> Result<(), String> {
    if let Some(command) = object.get_mut("command")
        && let Ok(words) = Vec::<String>::deserialize(&*command)
    {
        let joined = shlex::try_join(words.iter().map(String::as_str));
        *command = joined.map_err(|error| error.to_string())?.into();
    }
    Ok(())
}

/// The number, flag or list that a model has put in quotes.
fn unquoted(value: &Value) -> Option<Value> {
    match serde_json::from_str(value.as_str()?) {
        Ok(Value::String(_)) | Err(_) => None,
        Ok(inner) => Some(inner),
    }
}

fn explain(field: &str, problem: &str) -> String {
    if problem.starts_with("unknown field") {
        format!("There is no parameter `{field}`; see the tool's schema.")
    } else if field == "." {
        format!("Bad arguments: {problem}.")
    } else {
        format!("Bad argument `{field}`: {}.", clip(problem, 300))
    }
}
