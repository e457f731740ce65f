//! Keeps secrets out of the journal.
//!
//! A key that a person or the model wrote has to reach the file or command that it was meant for,
//! so its text goes to a file beside the journal, which no export includes.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::Config;
use crate::context::{PLACEHOLDER, Redactor};
use crate::domain::*;
use crate::engine::Agent;
use crate::exec::is_credential;

/// The file that keeps the texts from which secrets were taken out.
const VAULT: &str = "secrets";

/// The secrets known to one run or schedule, and its vault.
#[derive(Clone, Default)]
pub struct Secrets {
    pub redactor: Redactor,
    vault: PathBuf,
}

impl Secrets {
    /// The vault lies in `folder`.
    pub fn new(agent: &Agent, config: &Config, folder: &Path) -> Self {
        let keys = config.key_variables();
        // `AUTH_MODE=disabled` and a socket's path are named like secrets, and are none.
        let looks_random = |value: &str| {
            !value.starts_with('/')
                && (value.len() >= 16 || value.contains(|c: char| c.is_ascii_digit()))
        };
        let variables = agent
            .variables
            .0
            .clone()
            .into_iter()
            .chain(config.dot_env());
        let known = variables.filter(|(name, value)| {
            keys.contains(name) || is_credential(name, value) && looks_random(value)
        });
        Self {
            redactor: Redactor::new(known.map(|(_, value)| value.trim().to_owned())),
            vault: folder.join(VAULT),
        }
    }

    /// Gives a fork or a sub-agent the secrets of the run that it comes from.
    pub fn copy(agent: &Agent, from: &RunId, to: &RunId) -> Result<()> {
        let vault = agent.dirs.run(from).join(VAULT);
        if vault.exists() {
            fs::copy(vault, agent.dirs.run(to).join(VAULT))?;
        }
        Ok(())
    }

    /// `text` without its secrets, which [`Secrets::restore`] can put back.
    pub fn keep(&self, text: &str) -> Result<String> {
        let clean = self.redactor.redact(text);
        if clean != text {
            fs::create_dir_all(self.vault.parent().unwrap_or(&self.vault))?;
            let mut vault = File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&self.vault)?;
            writeln!(vault, "{text}")?;
            vault.sync_data()?;
        }
        Ok(clean.into_owned())
    }

    /// Deletes the vault in `folder`.
    pub fn forget(folder: &Path) {
        _ = fs::remove_file(folder.join(VAULT));
    }

    /// Takes the secrets out, and keeps them in the vault.
    fn keep_in(&self, text: &mut String) -> Result<()> {
        *text = self.keep(text)?;
        Ok(())
    }

    /// Takes the secrets out for good.
    fn hide_in(&self, text: &mut String) {
        if let std::borrow::Cow::Owned(clean) = self.redactor.redact(text) {
            *text = clean;
        }
    }

    /// Every event passes through here on its way to a journal or an inbox. A secret that may have
    /// to reach a file or a command goes to the vault, and any other is dropped.
    pub fn take_out_of(&self, event: &mut Event) -> Result<()> {
        match event {
            Event::RunCreated { run } => {
                self.keep_in(&mut run.task)?;
                self.keep_commands(&mut run.settings)?;
            }
            Event::Imported { settings, .. } | Event::SettingsChanged { settings } => {
                self.keep_commands(settings)?;
            }
            Event::Prepared { prompt, checks } => self.clean_preparation(prompt, checks)?,
            Event::MessageSent { text, .. }
            | Event::AskAnswered {
                answer: Answer::Deny { note: Some(text) },
                ..
            } => self.keep_in(text)?,
            Event::ModelReplied { reply, .. } => self.clean_reply(reply)?,
            Event::ToolDecided { decision, .. } | Event::CheckStarted { decision, .. } => {
                self.clean_decision(decision);
            }
            Event::ToolRan { result, .. } | Event::ToolFinished { result, .. } => {
                self.clean_result(result);
            }
            Event::Told { text }
            | Event::Noted { text }
            | Event::HookFinished { said: text, .. }
            | Event::ToolRejected { error: text, .. }
            | Event::ModelFailed {
                error: ModelError { message: text, .. },
            }
            | Event::Compacted {
                compaction: Compaction { summary: text, .. },
                ..
            }
            | Event::CheckSettled {
                run: CheckRun { evidence: text, .. },
                ..
            }
            | Event::CheckFinished {
                run: CheckRun { evidence: text, .. },
                ..
            }
            | Event::Ended {
                ending: Ending::Failed { message: text, .. },
            } => self.hide_in(text),
            Event::BaselinesStarted { checks } => {
                for (_, decision) in checks {
                    self.hide_in(&mut decision.reason);
                }
            }
            Event::HostsVisited { visits } => self.clean_visits(visits),
            Event::TestsRead { reading } => {
                for (_, name) in &mut reading.changed_expectations {
                    self.hide_in(name);
                }
            }
            // These hold no text, or only text whose secrets were taken out earlier.
            Event::Forked { .. }
            | Event::Relocated { .. }
            | Event::RightsChanged { .. }
            | Event::ModeChanged { .. }
            | Event::PlanRequested { .. }
            | Event::Started
            | Event::Recovered
            | Event::BatchTallied { .. }
            | Event::BatchLeft
            | Event::VerifyRequested
            | Event::HookStarted { .. }
            | Event::HooksFinished { .. }
            | Event::LimitsLearned { .. }
            | Event::ModelSwitched { .. }
            | Event::Waited
            | Event::AskAnswered { .. }
            | Event::DetourOffered { .. }
            | Event::DetourDropped
            | Event::ToolStarted { .. }
            | Event::ToolReset { .. }
            | Event::Checkpointed { .. }
            | Event::CheckpointsDropped
            | Event::ChildFollowed { .. }
            | Event::ByproductsFound { .. }
            | Event::CopiesFound { .. }
            | Event::CheckoutShared
            | Event::GateOpened { .. }
            | Event::GateClosed { .. }
            | Event::SentBack { .. }
            | Event::TestChangesAccepted
            | Event::GapsAccepted
            | Event::ByproductsTaken { .. }
            | Event::ChangesListed { .. }
            | Event::Ended { .. }
            | Event::MoveStarted { .. }
            | Event::MoveResumed { .. }
            | Event::Committed { .. }
            | Event::MoveFinished
            | Event::MoveAbandoned
            | Event::Discarded => {}
        }
        Ok(())
    }

    fn clean_preparation(&self, prompt: &mut Prompt, checks: &mut [Check]) -> Result<()> {
        self.hide_in(&mut prompt.system);
        for check in checks {
            self.keep_in(&mut check.command)?;
        }
        Ok(())
    }

    fn clean_reply(&self, reply: &mut Reply) -> Result<()> {
        self.hide_in(&mut reply.text);
        for call in &mut reply.calls {
            self.keep_in(&mut call.arguments)?;
        }
        Ok(())
    }

    fn clean_decision(&self, decision: &mut Decision) {
        self.hide_in(&mut decision.reason);
        for host in &mut decision.hosts {
            self.hide_in(host);
        }
        decision
            .narrow_rules
            .retain(|rule| self.redactor.secrets_in(rule).is_empty());
    }

    fn clean_visits(&self, visits: &mut [HostVisit]) {
        for visit in visits {
            self.hide_in(&mut visit.host);
        }
    }

    fn clean_result(&self, result: &mut ToolResult) {
        self.hide_in(&mut result.output);
        for memo in &mut result.memos {
            if let Memo::JobStarted(_, text)
            | Memo::Instructions(_, text)
            | Memo::Installed(Install {
                command: Some(text),
                ..
            }) = memo
            {
                self.hide_in(text);
            }
        }
    }

    fn keep_commands(&self, settings: &mut Settings) -> Result<()> {
        let verify = &mut settings.verify;
        for check in verify.checks.iter_mut().chain(&mut verify.setup) {
            self.keep_in(&mut check.command)?;
        }
        for hook in &mut settings.extensions.hooks {
            self.keep_in(&mut hook.command)?;
        }
        Ok(())
    }

    /// Puts back the secrets that were kept, and those that `file` holds.
    pub fn restore(&self, text: &str, file: &str) -> String {
        if !text.contains(PLACEHOLDER) {
            return text.to_owned();
        }
        let restored = self.redactor.restore(text, file);
        let vault = fs::read_to_string(&self.vault).unwrap_or_default();
        self.redactor.restore(&restored, &vault)
    }
}
