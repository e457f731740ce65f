//! The commands that start with a slash.

use anyhow::Result;

use super::session::{Session, View, dim};
use crate::domain::*;
use crate::store::Filter;
use crate::terminal::receipt::{self, stat_lines};
use crate::terminal::text::{self, diff_line, one_line, safe, thousands};

pub const COMMANDS: &[(&str, &str)] = &[
    ("help", "show the commands and keys"),
    (
        "model",
        "show the model, or change it: /model PROVIDER/MODEL",
    ),
    ("plan", "only read, until you accept a plan"),
    ("undo", "take back the last message and its changes"),
    ("rewind", "go back to before any message"),
    ("diff", "show what this conversation has changed"),
    ("verify", "run every check now; off or on for each turn"),
    ("tokens", "show what was used, and what it cost"),
    ("compact", "shorten the history now"),
    ("new", "start another conversation"),
    ("resume", "pick up an earlier conversation"),
    ("permissions", "show the rules, or change the mode"),
    ("mcp", "list the MCP servers"),
    ("init", "write settings and AGENTS.md for this repository"),
    ("exit", "leave; `codeagent --continue` comes back"),
];
const KEYS: &[(&str, &str)] = &[
    ("@path", "attach a file or an image"),
    ("!command", "run it yourself; the model sees the output"),
    ("Esc", "interrupt"),
    ("Shift-Tab", "change the permission mode"),
    ("Ctrl-J", "new line (also Alt-Enter)"),
    ("Ctrl-R", "search your earlier messages"),
    ("Ctrl-G", "write in $EDITOR"),
];
pub const MODES: [Mode; 3] = [Mode::WorkspaceWrite, Mode::Ask, Mode::ReadOnly];
const PICKED_FROM_MAX: usize = 50;

impl Session {
    pub(super) fn command(
        &mut self,
        name: &str,
        argument: &str,
        view: &mut dyn View,
    ) -> Result<()> {
        let lines = match name {
            "help" => {
                let commands = COMMANDS
                    .iter()
                    .map(|(name, what)| (format!("/{name}"), *what));
                commands
                    .chain(KEYS.iter().map(|(key, what)| (key.to_string(), *what)))
                    .map(|(name, what)| format!("  {name:<13} {}", dim(what)[0]))
                    .collect()
            }
            "model" if argument.is_empty() => {
                let model = self
                    .talk
                    .run
                    .as_ref()
                    .and_then(|run| run.state().model().cloned())
                    .map_or_else(|| self.talk.agent.model_for(&self.talk.template), Ok)?;
                dim(format!(
                    "{}, with a window of {} tokens. /model PROVIDER/MODEL changes it.",
                    model.id(),
                    thousands(model.window())
                ))
            }
            "model" => self
                .talk
                .set_model(argument)
                .map(|()| dim(format!("The model is now {argument}.")))?,
            "plan" => return self.plan(argument, view),
            "undo" | "rewind" => self.rewind(name == "rewind", view)?,
            "diff" => match self.run()?.diff()?.0 {
                patch if patch.is_empty() => dim("Nothing has changed."),
                patch => String::from_utf8_lossy(&patch)
                    .lines()
                    .map(diff_line)
                    .collect(),
            },
            "verify" if argument.is_empty() => return self.verify(view),
            "verify" if argument == "off" => {
                self.talk.set_verifying(false)?;
                dim("Checks now run only on /verify.")
            }
            "verify" if argument == "on" => {
                self.talk.set_verifying(true)?;
                dim("Checks now run after each change.")
            }
            "verify" => dim("Write /verify, /verify off or /verify on."),
            "tokens" => {
                let state = self.run()?.state();
                let window = state.model().map_or(0, Model::window);
                dim(format!(
                    "{}\nThe next request takes about {} of {} tokens.",
                    receipt::spending(&state.summary()),
                    thousands(state.request_tokens()),
                    thousands(window)
                ))
            }
            "compact" => {
                let run = self.run()?;
                view.begin(run.interrupt(), Some(run.state()));
                if run.compact(view.frontend())? {
                    Vec::new()
                } else {
                    dim("There is nothing to shorten yet.")
                }
            }
            "new" => {
                self.talk.run = None;
                dim("This is a new conversation.")
            }
            "resume" => return self.resume(view),
            "permissions" => self.permissions(view)?,
            "mcp" => {
                let listed = self.config.file.mcp.iter().flat_map(|(name, server)| {
                    dim(format!(
                        "{name}  {}",
                        server.url.clone().unwrap_or(server.command.join(" "))
                    ))
                });
                listed
                    .chain(dim(
                        "`codeagent mcp add NAME -- COMMAND` adds one, for new conversations.",
                    ))
                    .collect()
            }
            "init" => (self.init)(&self.talk.agent, &self.config.root)?,
            "exit" | "quit" => {
                self.done = true;
                Vec::new()
            }
            _ => return self.skill(name, argument, view),
        };
        view.print(lines);
        Ok(())
    }

    fn skill(&mut self, name: &str, argument: &str, view: &mut dyn View) -> Result<()> {
        let skills = self.skills();
        let Some(skill) = skills.iter().find(|skill| skill.name == name) else {
            let known = COMMANDS
                .iter()
                .map(|(name, _)| *name)
                .chain(skills.iter().map(|skill| skill.name.as_str()));
            return Err(Problem::usage(
                format!("there is no /{name}"),
                nearest(name, known).map_or("/help lists the commands".into(), |meant| {
                    format!("did you mean /{meant}?")
                }),
            ));
        };
        let body = crate::text::read_text(&skill.path)?;
        self.say(
            &format!(
                "Use the skill {name}. {argument}{}path={:?}>\n{body}\n</attached>",
                crate::engine::ATTACHMENT,
                skill.path
            ),
            view,
        )
    }

    fn plan(&mut self, task: &str, view: &mut dyn View) -> Result<()> {
        self.talk.plan()?;
        view.print(dim("Planning: nothing changes until you accept a plan."));
        if task.is_empty() {
            Ok(())
        } else {
            self.say(task, view)
        }
    }

    fn verify(&mut self, view: &mut dyn View) -> Result<()> {
        let summary = match &mut self.talk.run {
            Some(run) => {
                view.begin(run.interrupt(), Some(run.state()));
                run.verify(view.frontend())?
            }
            None => {
                let interrupt = crate::exec::Interrupt::unnamed()?;
                view.begin(&interrupt, None);
                self.talk
                    .agent
                    .verify_checkout(&self.talk.template, &interrupt, view.frontend())?
            }
        };
        self.report(&summary, view);
        Ok(())
    }

    fn rewind(&mut self, choose: bool, view: &mut dyn View) -> Result<Vec<String>> {
        self.run()?;
        let mut turns = self.talk.turns();
        for (_, text) in &mut turns {
            *text = one_line(text, 70);
        }
        let mut chosen = Some(0);
        if choose {
            let choices = turns.iter().map(|(_, text)| text.clone()).collect();
            chosen = view.pick("Go back to before which message?", choices);
        }
        let Some((step, text)) = chosen.and_then(|index| turns.get(index)) else {
            return Ok(Vec::new());
        };
        let moved = self.talk.rewind(*step)?;
        let mut lines = dim(format!(
            "Went back to before “{text}”; that changed {}.",
            count(moved.files.len(), "file")
        ));
        lines.extend(stat_lines(&moved.files));
        lines.extend(moved.notes.iter().flat_map(dim));
        Ok(lines)
    }

    fn resume(&mut self, view: &mut dyn View) -> Result<()> {
        let agent = &self.talk.agent;
        let filter = Filter {
            dir: Some(&self.config.root),
            limit: Some(PICKED_FROM_MAX),
            ..Filter::default()
        };
        let mut earlier = agent
            .store()?
            .list(&Filter {
                kind: Some("conversation"),
                ..filter
            })?
            .iter()
            .map(|row| row.summary())
            .collect::<Result<Vec<_>>>()?;
        earlier.retain(|summary| {
            summary.disposal.is_none()
                && summary.status != Phase::Cancelled
                && !agent.is_live(&summary.run_id)
        });
        anyhow::ensure!(
            !earlier.is_empty(),
            "there is no other conversation in this repository"
        );
        let label = |summary: &Summary| {
            format!(
                "{:>7} ago  {}",
                text::span(agent.now() - summary.updated_at.as_millisecond()),
                one_line(&summary.task, 60)
            )
        };
        let Some(index) = view.pick(
            "Pick up which conversation?",
            earlier.iter().map(label).collect(),
        ) else {
            return Ok(());
        };
        self.talk.open(earlier[index].run_id.as_str())?;
        self.pick_up(view)
    }

    fn permissions(&mut self, view: &mut dyn View) -> Result<Vec<String>> {
        let own = self.talk.run.as_ref().map_or_else(
            || self.config.settings().permissions,
            |run| run.state().run.settings.permissions.clone(),
        );
        let lists = [("allow", own.allow), ("ask", own.ask), ("deny", own.deny)]
            .into_iter()
            .filter(|(_, rules)| !rules.is_empty());
        view.print(
            lists
                .map(|(verdict, rules)| format!("  {verdict:<6}{}", safe(&rules.join(", "))))
                .chain(dim(
                    "`codeagent permissions list` shows the built-in rules too.",
                ))
                .collect(),
        );
        if let Some(index) = view.pick("Which mode?", MODES.iter().map(Mode::to_string).collect()) {
            self.talk.set_mode(MODES[index])?;
        }
        Ok(Vec::new())
    }
}
