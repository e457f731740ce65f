//! What a call means once its arguments are read: what it reaches, and how it is carried out.

use std::fmt::Debug;
use std::sync::Arc;

use anyhow::Result;
use secrecy::SecretString;
use serde_json::{Map, Value};

use super::edit_plan::Editing;
use super::file_view::FileView;
use crate::context::clip;
use crate::domain::{Message, Reach, ToolResult};
use crate::exec::Interrupt;
use crate::net;
use crate::policy::{AccessRequest, ToolRule};

#[derive(Debug)]
pub struct Meaning {
    /// What a person is shown beside the tool's name.
    pub subject: String,
    /// The files and folders that the call names, as the model wrote them.
    pub paths: Vec<String>,
    /// What the permission table judges.
    pub access: AccessRequest,
    pub action: Action,
}

/// How the engine carries out a call, and so also how it recovers one that a crash cut off.
///
/// Most tools are a `Read` or an `Edit`, and bring their own code. The other variants each ask for
/// something that only the engine has.
#[derive(Debug)]
pub enum Action {
    /// Changes nothing, so it is repeated after a crash.
    Read(Box<dyn Reading>),
    /// Planned in memory before it is written. After a crash, hashes show whether it landed.
    Edit(Box<dyn Editing>),
    /// Runs in the keeper, which outlives a crash. It is never repeated once it has started.
    Command(ShellCommand),
    /// Repeated after a crash.
    AttendJob(JobRequest),
    /// No one can tell whether the job got the input, so it is never repeated.
    TypeIntoJob(JobInput),
    /// The gate runs the checks. Repeated after a crash.
    RunChecks,
    /// A sub-agent, which resumes from its own journal.
    Delegate(SubTask),
    /// Saves a note for later runs. Repeated after a crash.
    Remember(String),
    /// Repeated after a crash.
    AskUser(String),
    /// Repeated after a crash.
    AskLanguageServer(SymbolQuestion),
    /// Finds MCP tools by these words. Repeated after a crash.
    SearchMcp(String),
    /// Its effects cannot be seen, so it is never repeated.
    CallMcp {
        name: String,
        arguments: Map<String, Value>,
    },
    /// A tool of the program that embeds us. It is never repeated either.
    CallEmbedded { name: String, arguments: Value },
}

/// A call that changes nothing. Several can run side by side, each on a thread.
pub trait Reading: Debug + Send + Sync {
    /// An `Err` stops the run. What the model can mend is a failed `ToolResult`.
    fn run(&self, context: &ReadContext) -> Result<ToolResult>;
}

/// All that a [`Reading`] can use.
pub struct ReadContext<'a> {
    pub files: FileView<'a>,
    /// The conversation so far, with every result in full.
    pub messages: &'a [Arc<Message>],
    pub interrupt: &'a Interrupt,
    /// The hosts that may be fetched although they are not on the public internet.
    pub private_hosts: &'a [String],
    /// In place of the search service's own address.
    pub search_address: Option<&'a str>,
    /// A function, because the keyring is slow and may ask for a password.
    pub search_key: &'a (dyn Fn() -> Option<SecretString> + Sync),
}

#[derive(Debug)]
pub struct ShellCommand {
    pub script: String,
    pub timeout_seconds: Option<u64>,
    pub background: bool,
    pub terminal: bool,
    pub network: bool,
    /// The hosts to download from, besides those that are allowed already.
    pub hosts: Vec<String>,
}

#[derive(Debug)]
pub struct JobInput {
    pub id: Option<u64>,
    pub text: String,
    pub timeout_seconds: Option<u64>,
}

#[derive(Debug)]
pub struct JobRequest {
    pub id: Option<u64>,
    pub verb: JobVerb,
    pub timeout_seconds: Option<u64>,
}

// The model reads this type's schema, so a doc comment on it would cost tokens.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobVerb {
    #[default]
    #[serde(alias = "list")]
    Read,
    Wait,
    #[serde(alias = "kill")]
    Stop,
}

#[derive(Debug)]
pub struct SubTask {
    pub role: String,
    pub task: String,
}

#[derive(Debug)]
pub struct SymbolQuestion {
    pub query: SymbolQuery,
    pub path: Option<String>,
    pub name: Option<String>,
    /// Counted from 1.
    pub line: Option<usize>,
}

// The model reads this type's schema too.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SymbolQuery {
    Definition,
    References,
    Hover,
}

impl Meaning {
    /// A call that reads at or below `path`.
    pub fn reading(subject: String, path: String, reading: impl Reading + 'static) -> Self {
        Self {
            subject,
            access: AccessRequest::Read(path.clone().into()),
            paths: vec![path],
            action: Action::Read(Box::new(reading)),
        }
    }

    /// A call that writes or removes `paths`, and no other file.
    pub fn editing(paths: Vec<String>, editing: impl Editing + 'static) -> Self {
        Self {
            subject: paths.join(", "),
            access: AccessRequest::Write(paths.iter().map(Into::into).collect()),
            paths,
            action: Action::Edit(Box::new(editing)),
        }
    }

    /// A call that names no file.
    pub fn pathless(subject: String, access: AccessRequest, action: Action) -> Self {
        Self {
            subject,
            paths: Vec::new(),
            access,
            action,
        }
    }

    pub fn mcp_call(name: String, arguments: Map<String, Value>) -> Self {
        let subject = Value::from(arguments.clone()).to_string();
        let access = by_rule(ToolRule::ExternalTool, "", Reach::Anything);
        Self::pathless(subject, access, Action::CallMcp { name, arguments })
    }
}

/// The access of a call that one built-in rule covers. The user's rules match on `subject`.
pub fn by_rule(rule: ToolRule, subject: &str, reach: Reach) -> AccessRequest {
    AccessRequest::Other {
        rule,
        subject: subject.to_owned(),
        reach,
    }
}

/// The access of a call that touches nothing outside the run.
pub fn within_the_run() -> AccessRequest {
    by_rule(ToolRule::Internal, "", Reach::Nothing)
}

pub(super) fn answer(result: Result<String, String>) -> ToolResult {
    match result {
        Ok(text) => ToolResult::ok(text),
        Err(text) => ToolResult::error(text),
    }
}

impl ShellCommand {
    pub fn access(&self) -> AccessRequest {
        AccessRequest::Shell {
            command: self.script.clone(),
            network: self.network,
            hosts: self.hosts.clone(),
        }
    }
}

impl JobInput {
    /// Typing can make a job do anything, so it is judged as an unknown command is. `rule` says
    /// whether a sandbox contains it.
    pub fn access(&self, rule: ToolRule) -> AccessRequest {
        by_rule(rule, &self.text, Reach::Anything)
    }

    /// What a keyboard would send. Its Enter key is a carriage return, and programs that read
    /// single keys know no other.
    pub fn keys(&self) -> String {
        let mut keys = self.text.replace("\r\n", "\r").replace('\n', "\r");
        if !keys.ends_with(|last: char| last.is_ascii_control()) {
            keys.push('\r');
        }
        keys
    }
}

impl ReadContext<'_> {
    /// Waits for a web request, unless the run is interrupted.
    pub(super) fn download(
        &self,
        request: impl Future<Output = Result<String>>,
        bytes_max: usize,
    ) -> Result<ToolResult> {
        match net::runtime()?.block_on(self.interrupt.guard(request))? {
            Ok(page) => Ok(ToolResult::ok(clip(&page, bytes_max))),
            Err(error) => Ok(ToolResult::error(format!("{error:#}"))),
        }
    }
}
