//! Puts a call to the permission table, and an ask to the person.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Host, LOGS};
use crate::context::Redactor;
use crate::domain::*;
use crate::engine::Question;
use crate::engine::journal::Journal;
use crate::exec::Tier;
use crate::policy::{Disk, Request, Table};
use crate::tools::{self, Call};
use crate::workspace;

const EXPANDED_MAX: usize = 100_000;

struct RealDisk<'a> {
    root: &'a Path,
    /// Starts the keeper, so it is asked only when the answer matters.
    contained: RefCell<&'a mut dyn FnMut() -> bool>,
}

impl Disk for RealDisk<'_> {
    fn resolve(&self, path: &Path) -> PathBuf {
        workspace::resolve(path)
    }

    fn expand(&self, pattern: &Path) -> Vec<PathBuf> {
        let options = glob::MatchOptions {
            require_literal_leading_dot: !pattern.to_string_lossy().contains("/."),
            ..glob::MatchOptions::new()
        };
        // Without `globstar`, which is off, two stars are one.
        let pattern = pattern.to_string_lossy().replace("**", "*");
        let pattern = pattern
            .strip_prefix(&*self.root.to_string_lossy())
            .map_or(pattern.clone(), |rest| {
                glob::Pattern::escape(&self.root.to_string_lossy()) + rest
            });
        let dotted = pattern
            .rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with('.'));
        let visible = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| dotted || !name.to_string_lossy().starts_with('.'))
                && !path.to_string_lossy().ends_with("/.")
                || !pattern.contains(['*', '?', '['])
        };
        glob::glob_with(&pattern, options)
            .into_iter()
            .flatten()
            .flatten()
            .filter(visible)
            .take(EXPANDED_MAX)
            .collect()
    }

    fn unsaved(&self, path: &Path) -> Vec<PathBuf> {
        if path.starts_with(self.root) {
            workspace::unsaved(self.root, path)
        } else {
            Vec::new()
        }
    }

    fn contained(&self) -> bool {
        (self.contained.borrow_mut())()
    }
}

impl Host {
    /// `in_place` may differ from the run's own place, for a decision that is only explained.
    pub(super) fn consult_table(
        &mut self,
        journal: &mut Journal,
        (permissions, place): (&Permissions, &Place),
        tool: &str,
        request: &Request,
    ) -> Result<Decision> {
        let dirs = self.agent.dirs.clone();
        let scratch = [
            self.temporary_folders(),
            self.run.settings.sandbox.writable.clone(),
        ]
        .concat();
        let scripts = self.hook_scripts();
        let hidden = self
            .run
            .settings
            .sandbox
            .hidden
            .iter()
            .filter(|path| !path.starts_with(&place.origin));
        let own: Vec<_> = [&dirs.state, &dirs.config]
            .into_iter()
            .chain(&scripts)
            .chain(hidden)
            .cloned()
            .collect();
        let mut readable = [vec![self.folder().join(LOGS)], scripts].concat();
        let outside = |path: &Path| path.is_absolute() && !path.starts_with(&place.workdir);
        if matches!(request, Request::Read(path) if outside(path))
            || matches!(request, Request::Shell { command, .. } if command.contains("skills/"))
        {
            readable.extend(
                self.skills()
                    .iter()
                    .filter_map(|skill| Some(workspace::resolve(skill.path.parent()?))),
            );
        }
        let mut failure = None;
        let mut contained =
            || self.tier(journal).map_err(|error| failure = Some(error)) == Ok(Tier::Full);
        let disk = RealDisk {
            root: &place.workdir,
            contained: RefCell::new(&mut contained),
        };
        let table = Table {
            permissions,
            place,
            home: &dirs.home,
            scratch: &scratch,
            own: &own,
            readable: &readable,
            disk: &disk,
        };
        let decision = table.decide(tool, request);
        failure.map_or(Ok(decision), Err)
    }

    pub(super) fn judge_call(
        &mut self,
        journal: &mut Journal,
        call: &ToolCall,
    ) -> Result<Result<Decision, String>> {
        let state = journal.state();
        let (permissions, place) = (
            state.run.settings.permissions.clone(),
            state.run.place.clone(),
        );
        let checked = self
            .parse(state, call)
            .and_then(|parsed| Ok((self.only_reads(&parsed)?, parsed)));
        let (only_reads, parsed) = match checked {
            Ok(checked) => checked,
            Err(error) => return Ok(Err(error)),
        };
        let mut request = parsed.request(only_reads);
        // Looking at jobs and asking for the checks change nothing of themselves.
        if let (Call::Job(_), Request::Other { reach, .. }, Mode::ReadOnly) =
            (&parsed, &mut request, permissions.mode)
        {
            *reach = Reach::Nothing;
        }
        let mut decision =
            self.consult_table(journal, (&permissions, &place), parsed.name(), &request)?;
        let hooked = self.tool_hooks(&parsed).next().is_some();
        decision.reach = match (decision.reach, &parsed) {
            // A hook can change any file.
            (Reach::Files(_), _) if hooked => Reach::Anything,
            (Reach::Reads, Call::Symbols(tools::Symbols { query: Some(_), .. })) => Reach::Nothing,
            (Reach::Reads, _) if hooked => Reach::Nothing,
            (reach, _) => reach,
        };
        decision.reason = self.secrets.redactor.redact(&decision.reason).into_owned();
        decision
            .narrow_rules
            .retain(|rule| self.secrets.redactor.secrets_in(rule).is_empty());
        Ok(Ok(decision))
    }

    /// The error is written for the model.
    pub(super) fn parse(
        &self,
        state: &crate::machine::State,
        call: &ToolCall,
    ) -> Result<Call, String> {
        let mut parsed = Call::parse(call, &state.prompt.clone().unwrap_or_default())?;
        if let Call::Shell(shell) = &mut parsed {
            shell.command = self.secrets.restore(&shell.command, "");
            if let Some(placeholder) = Redactor::placeholder_in(&shell.command).next() {
                return Err(format!(
                    "{placeholder} stands for a secret, and a command would get the placeholder itself. edit_file keeps a file's secrets intact."
                ));
            }
        }
        match &state.run.kind {
            RunKind::Child { role, .. }
                if !role.permits(parsed.name())
                    || matches!(parsed, Call::Agent(_) | Call::RunChecks | Call::Remember(_)) =>
            {
                Err(format!(
                    "A sub-agent in the role {} has no tool {}.",
                    role.name,
                    parsed.name()
                ))
            }
            _ if matches!(parsed, Call::Remember(_)) && state.read_only() => {
                Err("This run may only read.".into())
            }
            _ => Ok(parsed),
        }
    }

    fn only_reads(&self, call: &Call) -> Result<bool, String> {
        match call {
            Call::Agent(agent) => Ok(self.role(agent.role())?.read_only),
            Call::Custom { name, .. } => Ok(self.own_tool(name)?.read_only()),
            _ => Ok(false),
        }
    }

    pub(super) fn put_question(
        &mut self,
        journal: &mut Journal,
        call: &ToolCall,
        decision: &Decision,
    ) -> Option<Answer> {
        let (state, frontend) = journal.split();
        let (tool, subject) = tools::describe(call, state.prompt.as_deref()?);
        let plan = self
            .parse(state, call)
            .and_then(|parsed| self.plan_edit(state, &parsed));
        let diff = plan
            .ok()
            .map(|plan| self.secrets.redactor.redact(&plan.preview()).into_owned());
        frontend.approve(&Question {
            call,
            decision,
            tool,
            subject,
            diff,
            interrupt: &self.interrupt,
        })
    }
}
