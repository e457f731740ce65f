// Runs a task with a tool of its own: cargo run --example embed -- "TASK"

use codeagent::domain::{Answer, Entry, Event, ToolSchema};
use codeagent::{Agent, Frontend, Question, State, Task, Tool};
use serde_json::{Value, json};

struct Ticket;

impl Tool for Ticket {
    fn schema(&self) -> ToolSchema {
        let parameters = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
        ToolSchema {
            name: "ticket".into(),
            description: "Read a ticket.".into(),
            parameters,
        }
    }

    fn call(&self, arguments: Value, _: &std::path::Path) -> Result<String, String> {
        Ok(format!(
            "Ticket {}: an expired card should give 402.",
            arguments["id"]
        ))
    }
}

struct Console;

impl Frontend for Console {
    fn event(&mut self, entry: &Entry, _: &State) {
        if let Event::ToolFinished { result, .. } = &entry.event {
            println!("{}", result.output.escape_debug());
        }
    }

    fn approve(&mut self, question: &Question) -> Option<Answer> {
        (question.tool == "ticket").then_some(Answer::Approve { rules: Vec::new() })
    }
}

fn main() -> anyhow::Result<()> {
    codeagent::init();
    let task = Task::new(std::env::args().nth(1).unwrap_or_default(), ".");
    let summary = Agent::from_env()?
        .with_tool(Ticket)
        .create(task)?
        .drive(&mut Console)?;
    println!("{} on {:?}", summary.status, summary.branch);
    Ok(())
}
