//! The public API, as another program uses it.

use codeagent::domain::{
    Answer, Entry, Event, Message, ModelError, Phase, Reply, ToolCall, ToolSchema,
};
use codeagent::{
    Agent, Completion, Delta, Frontend, Provider, Question, State, Task, Tool, Variables,
};

use crate::support::*;

/// With its name.
struct Oracle(&'static str);

impl Tool for Oracle {
    fn schema(&self) -> ToolSchema {
        ToolSchema {
            name: self.0.into(),
            description: "Knows.".into(),
            parameters: json!({"type": "object"}),
        }
    }

    fn call(&self, _: Value, _: &std::path::Path) -> Result<String, String> {
        Ok("a + b".into())
    }
}

/// Asks the oracle, and writes down what it says.
struct Obedient(&'static str);

impl Provider for Obedient {
    fn complete(
        &mut self,
        request: &codeagent::Request,
        _: &mut dyn FnMut(Delta),
    ) -> Result<Completion, ModelError> {
        let turn = match request.messages().last().as_deref() {
            Some(Message::User { .. }) => call(self.0, json!({})),
            Some(Message::Tool { output, .. }) if output.len() < 9 => {
                edit("calc.py", "a * b", output)
            }
            _ => done(),
        };
        let calls = turn
            .calls
            .into_iter()
            .map(|(name, arguments)| ToolCall {
                id: String::new(),
                name,
                arguments,
            })
            .collect();
        Ok(Completion {
            reply: Reply {
                text: turn.text,
                calls,
                reasoning: None,
            },
            usage: None,
        })
    }
}

#[derive(Default)]
struct Watcher(Vec<String>);

impl Frontend for Watcher {
    fn event(&mut self, entry: &Entry, _: &State) {
        self.0
            .extend(matches!(entry.event, Event::ToolFinished { .. }).then(|| "finished".into()));
    }

    fn approve(&mut self, question: &Question) -> Option<Answer> {
        self.0.push(format!("asked {}", question.tool));
        Some(Answer::Approve { rules: Vec::new() })
    }
}

#[test]
fn a_program_brings_its_own_model_tool_and_approvals() {
    // The others are also aliases of our own tools.
    for name in ["oracle", "read", "write", "edit", "task"] {
        let rig = Rig::new(CALCULATOR);
        let mut watcher = Watcher::default();
        let agent = Agent::with_variables(Variables(rig.env.clone()))
            .unwrap()
            .with_keeper(BINARY)
            .with_tool(Oracle(name))
            .with_provider("obedient", move || Obedient(name));
        let mut run = agent.create(Task::new("Fix add.", &rig.repo)).unwrap();
        assert_eq!(run.drive(&mut watcher).unwrap().status, Phase::Finished);
        assert_eq!(
            watcher.0,
            [&format!("asked {name}"), "finished", "finished"]
        );
    }
}

#[test]
fn the_example_runs() {
    let rig = Rig::new(CALCULATOR);
    rig.model
        .script([call("ticket", json!({"id": 7})), fix(), done()]);
    let example = std::path::Path::new(BINARY).with_file_name("examples/embed");
    let output = Output::from(
        rig.command(example)
            .arg("Do ticket 7.")
            .output()
            .expect("`cargo test` builds the example"),
    )
    .exits(0);
    for part in ["Ticket 7:", "finished on Some(\"codeagent/"] {
        has(&output.stdout, part);
    }
}
