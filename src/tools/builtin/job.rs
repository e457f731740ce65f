//! `job`: follows or stops a command that runs in the background.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{Reach, ToolSchema};
use crate::policy::ToolRule;
use crate::tools::action::{Action, JobInput, JobRequest, JobVerb, Meaning, by_rule};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "job",
    aliases: &[],
    replaces: None,
    kind: ToolKind::Process,
    rules: RuleUse::OwnCalls,
    availability: Availability::Everyone,
    offer,
    parse,
};

const INPUT_BYTES_MAX: usize = 16_000;

/// Get a background job's new output, wait for its end, or stop it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JobCall {
    #[serde(alias = "job")]
    id: Option<u64>,
    #[serde(default)]
    action: JobVerb,
    /// A line to type, or a control character
    input: Option<String>,
    #[schemars(skip)]
    timeout: Option<u64>,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean || run.read_only {
        return None;
    }
    Some(schema::<JobCall>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: JobCall = arguments.read()?;
    let id = call.id.map(|id| id.to_string()).unwrap_or_default();
    // Some models fill in every parameter. Only by itself does an empty input mean Enter.
    if let Some(text) = call.input
        && (!text.is_empty() || call.action == JobVerb::Read)
    {
        if call.action == JobVerb::Stop {
            return Err("Give either input or action=stop.".into());
        }
        if text.len() > INPUT_BYTES_MAX {
            return Err(format!(
                "input is over {INPUT_BYTES_MAX} bytes. Use write_file for long text."
            ));
        }
        let subject = format!("input {id} {text:?}");
        let input = JobInput {
            id: call.id,
            text,
            timeout_seconds: call.timeout,
        };
        let access = input.access(ToolRule::Unknown);
        return Ok(Meaning::pathless(
            subject,
            access,
            Action::TypeIntoJob(input),
        ));
    }
    let subject = format!("{} {id}", call.action);
    // The job may have changed any file since it was last looked at.
    let access = by_rule(ToolRule::Delegate, "", Reach::Anything);
    let action = Action::AttendJob(JobRequest {
        id: call.id,
        verb: call.action,
        timeout_seconds: call.timeout,
    });
    Ok(Meaning::pathless(subject, access, action))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_becomes_the_keys_that_a_person_would_press() {
        for (text, expected) in [
            (r#"{"input": "p x"}"#, Some("p x\r")),
            (r#"{"input": "a\r\nb\n"}"#, Some("a\rb\r")),
            (r#"{"input": "\u0003"}"#, Some("\x03")),
            (r#"{"input": ""}"#, Some("\r")),
            (r#"{"input": "", "action": "wait"}"#, None),
            ("{}", None),
        ] {
            let keys = match parse(&Arguments { text }).unwrap().action {
                Action::TypeIntoJob(input) => Some(input.keys()),
                _ => None,
            };
            assert_eq!(keys.as_deref(), expected, "{text}");
        }
    }
}
