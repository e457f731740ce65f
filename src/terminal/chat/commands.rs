//! What each command that starts with a slash does.

use anyhow::Result;

use super::input::{LISTED_COMMANDS, SlashCommand};
use super::session::{ChatSession, ending_lines};
use super::view::{Picker, View, remark};
use crate::domain::*;
use crate::engine::ATTACHMENT;
use crate::exec::Interrupt;
use crate::store::Filter;
use crate::wording::receipt::{self, stat_lines};
use crate::wording::text::{self, diff_line, one_line, safe, thousands};

/// What `/help` lists below the commands.
const KEYS: &[(&str, &str)] = &[
    ("@path", "attach a file or an image"),
    ("!command", "run it yourself; the model sees the output"),
    ("Esc", "interrupt"),
    ("Shift-Tab", "change the permission mode"),
    ("Ctrl-J", "new line (also Alt-Enter)"),
    ("Ctrl-R", "search your earlier messages"),
    ("Ctrl-G", "write in $EDITOR"),
];
/// The modes that a person can choose, in the order in which Shift-Tab goes through them.
pub const MODES: [Mode; 3] = [Mode::WorkspaceWrite, Mode::Ask, Mode::ReadOnly];
const CONVERSATIONS_LISTED_MAX: usize = 50;

impl ChatSession {
    pub(super) fn command(
        &mut self,
        command: SlashCommand,
        argument: &str,
        view: &mut dyn View,
    ) -> Result<()> {
        match command {
            SlashCommand::Help => view.print(help_lines()),
            SlashCommand::Model if argument.is_empty() => self.show_model(view)?,
            SlashCommand::Model => {
                self.conversation.set_model(argument)?;
                view.remark(&format!("The model is now {argument}."));
            }
            SlashCommand::Plan => self.plan(argument, view)?,
            SlashCommand::Undo => self.undo(view)?,
            SlashCommand::Rewind => self.rewind(view)?,
            SlashCommand::Diff => self.show_diff(view)?,
            SlashCommand::Verify => self.verify(argument, view)?,
            SlashCommand::Tokens => self.show_tokens(view)?,
            SlashCommand::Compact => self.compact(view)?,
            SlashCommand::New => {
                self.conversation.run = None;
                view.remark("This is a new conversation.");
            }
            SlashCommand::Resume => self.resume(view)?,
            SlashCommand::Permissions => self.choose_mode(view)?,
            SlashCommand::Mcp => self.show_servers(view),
            SlashCommand::Init => {
                let lines = (self.init)(&self.conversation.agent, &self.config.root)?;
                view.print(lines);
            }
            SlashCommand::Exit | SlashCommand::Quit => self.done = true,
        }
        Ok(())
    }

    /// Sends the skill's instructions as a message.
    pub(super) fn skill(&mut self, name: &str, argument: &str, view: &mut dyn View) -> Result<()> {
        let skills = self.skills();
        let Some(skill) = skills.iter().find(|skill| skill.name == name) else {
            let mut known: Vec<&str> = Vec::new();
            for (command, _) in LISTED_COMMANDS {
                known.push(command.name());
            }
            for skill in &skills {
                known.push(&skill.name);
            }
            let hint = match nearest(name, known) {
                Some(meant) => format!("did you mean /{meant}?"),
                None => "/help lists the commands".to_owned(),
            };
            return Err(Problem::usage(format!("there is no /{name}"), hint));
        };
        let body = crate::text::read_text(&skill.path)?;
        let message = format!(
            "Use the skill {name}. {argument}{ATTACHMENT}path={:?}>\n{body}\n</attached>",
            skill.path
        );
        self.say(&message, view)
    }

    fn show_model(&self, view: &mut dyn View) -> Result<()> {
        let run = self.conversation.run.as_ref();
        let model = match run.and_then(|run| run.state().model()) {
            Some(model) => model.clone(),
            None => self
                .conversation
                .agent
                .model_for(&self.conversation.template)?,
        };
        view.remark(&format!(
            "{}, with a window of {} tokens. /model PROVIDER/MODEL changes it.",
            model.id(),
            thousands(model.window())
        ));
        Ok(())
    }

    fn plan(&mut self, task: &str, view: &mut dyn View) -> Result<()> {
        self.conversation.plan()?;
        view.remark("Planning: nothing changes until you accept a plan.");
        if !task.is_empty() {
            self.say(task, view)?;
        }
        Ok(())
    }

    fn undo(&mut self, view: &mut dyn View) -> Result<()> {
        match self.sent_messages()?.first() {
            Some(latest) => self.go_back_before(latest, view),
            None => Ok(()),
        }
    }

    fn rewind(&mut self, view: &mut dyn View) -> Result<()> {
        let messages = self.sent_messages()?;
        let choices = messages.iter().map(|sent| sent.label.clone()).collect();
        if let Some(index) = view.pick(Picker::Message, choices)
            && let Some(chosen) = messages.get(index)
        {
            self.go_back_before(chosen, view)?;
        }
        Ok(())
    }

    /// The latest first. It fails if nothing has been said yet.
    fn sent_messages(&mut self) -> Result<Vec<SentMessage>> {
        self.run()?;
        let mut messages = Vec::new();
        for (step, text) in self.conversation.turns() {
            let label = one_line(&text, 70);
            messages.push(SentMessage { step, label });
        }
        Ok(messages)
    }

    fn go_back_before(&mut self, message: &SentMessage, view: &mut dyn View) -> Result<()> {
        let moved = self.conversation.rewind(message.step)?;
        let mut lines = vec![remark(&format!(
            "Went back to before “{}”; that changed {}.",
            message.label,
            count(moved.files.len(), "file")
        ))];
        lines.extend(stat_lines(&moved.files));
        for note in &moved.notes {
            lines.push(remark(note));
        }
        view.print(lines);
        Ok(())
    }

    fn show_diff(&mut self, view: &mut dyn View) -> Result<()> {
        let patch = self.run()?.diff()?.0;
        if patch.is_empty() {
            view.remark("Nothing has changed.");
        } else {
            let patch = String::from_utf8_lossy(&patch);
            view.print(patch.lines().map(diff_line).collect());
        }
        Ok(())
    }

    fn verify(&mut self, argument: &str, view: &mut dyn View) -> Result<()> {
        match argument {
            "" => self.verify_now(view)?,
            "off" => {
                self.conversation.set_verifying(false)?;
                view.remark("Checks now run only on /verify.");
            }
            "on" => {
                self.conversation.set_verifying(true)?;
                view.remark("Checks now run after each change.");
            }
            _ => view.remark("Write /verify, /verify off or /verify on."),
        }
        Ok(())
    }

    fn verify_now(&mut self, view: &mut dyn View) -> Result<()> {
        let summary = match &mut self.conversation.run {
            Some(run) => {
                view.begin(run.interrupt(), Some(run.state()));
                run.verify(view.frontend())?
            }
            None => {
                let interrupt = Interrupt::unnamed()?;
                view.begin(&interrupt, None);
                let agent = &self.conversation.agent;
                agent.verify_checkout(&self.conversation.template, &interrupt, view.frontend())?
            }
        };
        view.print(ending_lines(&summary));
        Ok(())
    }

    fn show_tokens(&mut self, view: &mut dyn View) -> Result<()> {
        let state = self.run()?.state();
        let window = state.model().map(Model::window).unwrap_or_default();
        view.remark(&format!(
            "{}\nThe next request takes about {} of {} tokens.",
            receipt::spending(&state.summary()),
            thousands(state.request_tokens()),
            thousands(window)
        ));
        Ok(())
    }

    fn compact(&mut self, view: &mut dyn View) -> Result<()> {
        let run = self.run()?;
        view.begin(run.interrupt(), Some(run.state()));
        let shortened = run.compact(view.frontend())?;
        if !shortened {
            view.remark("There is nothing to shorten yet.");
        }
        Ok(())
    }

    fn resume(&mut self, view: &mut dyn View) -> Result<()> {
        let earlier = self.other_conversations()?;
        anyhow::ensure!(
            !earlier.is_empty(),
            "there is no other conversation in this repository"
        );
        let now = self.conversation.agent.now();
        let mut choices = Vec::new();
        for summary in &earlier {
            let age = text::span(now - summary.updated_at.as_millisecond());
            choices.push(format!("{age:>7} ago  {}", one_line(&summary.task, 60)));
        }
        let Some(index) = view.pick(Picker::Conversation, choices) else {
            return Ok(());
        };
        self.conversation.open(earlier[index].run_id.as_str())?;
        self.pick_up(view)
    }

    /// This repository's conversations that can go on, and that no process has open.
    fn other_conversations(&self) -> Result<Vec<Summary>> {
        let agent = &self.conversation.agent;
        let filter = Filter {
            dir: Some(&self.config.root),
            kind: Some(RunCategory::Conversation),
            limit: Some(CONVERSATIONS_LISTED_MAX),
            ..Filter::default()
        };
        let rows = agent.store()?.list(&filter)?;
        let mut others = Vec::new();
        for row in &rows {
            let summary = row.summary()?;
            let is_over = summary.disposal.is_some() || summary.status == Phase::Cancelled;
            if !is_over && !agent.is_live(&summary.run_id) {
                others.push(summary);
            }
        }
        Ok(others)
    }

    /// Shows the person's own rules first.
    fn choose_mode(&mut self, view: &mut dyn View) -> Result<()> {
        let own = self.permissions();
        let mut lines = Vec::new();
        for (verdict, rules) in [("allow", own.allow), ("ask", own.ask), ("deny", own.deny)] {
            if !rules.is_empty() {
                lines.push(format!("  {verdict:<6}{}", safe(&rules.join(", "))));
            }
        }
        lines.push(remark(
            "`codeagent permissions list` shows the built-in rules too.",
        ));
        view.print(lines);
        let choices = MODES.iter().map(Mode::to_string).collect();
        if let Some(index) = view.pick(Picker::Mode, choices) {
            self.conversation.set_mode(MODES[index])?;
        }
        Ok(())
    }

    fn show_servers(&self, view: &mut dyn View) {
        let mut lines = Vec::new();
        for (name, server) in &self.config.file.mcp {
            let address = server.url.clone().unwrap_or(server.command.join(" "));
            lines.push(remark(&format!("{name}  {address}")));
        }
        lines.push(remark(
            "`codeagent mcp add NAME -- COMMAND` adds one, for new conversations.",
        ));
        view.print(lines);
    }
}

/// A message of the person's that `/undo` and `/rewind` can take back.
struct SentMessage {
    /// The step that the run had reached before the message.
    step: u32,
    label: String,
}

fn help_lines() -> Vec<String> {
    let line = |typed: &str, what: &str| format!("  {typed:<13} {}", remark(what));
    let mut lines = Vec::new();
    for &(command, what) in LISTED_COMMANDS {
        lines.push(line(&format!("/{}", command.name()), what));
    }
    for &(key, what) in KEYS {
        lines.push(line(key, what));
    }
    lines
}
