//! The MCP servers and language servers that the tools talk to. Each starts when it is first needed.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Map, Value};

use super::commands::Commands;
use super::shared::SharedContext;
use super::tool_context::{ToolContext, file_view};
use crate::context::clip;
use crate::domain::{McpServer, ToolResult, TreeId, Trees};
use crate::engine::Live;
use crate::exec::Job;
use crate::tools::{self, SymbolQuery, SymbolQuestion};
use crate::{lsp, mcp, policy};

#[derive(Default)]
pub struct ToolServers {
    mcp: Option<mcp::McpServers>,
    lsp: Option<lsp::LanguageServers>,
    /// The language servers have heard of all changes up to this tree.
    lsp_tree: Option<TreeId>,
}

impl ToolServers {
    pub fn search_mcp(&mut self, context: &mut ToolContext, words: &str) -> Result<ToolResult> {
        let interrupt = &context.shared.interrupt;
        self.with_mcp_servers(context, |servers, spawn| {
            servers.search(words, spawn, interrupt)
        })
    }

    pub fn call_mcp(
        &mut self,
        context: &mut ToolContext,
        name: &str,
        arguments: &Map<String, Value>,
    ) -> Result<ToolResult> {
        let interrupt = &context.shared.interrupt;
        self.with_mcp_servers(context, |servers, spawn| {
            servers.call(name, arguments.clone(), spawn, interrupt)
        })
    }

    fn with_mcp_servers(
        &mut self,
        context: &mut ToolContext,
        work: impl FnOnce(&mut mcp::McpServers, &mut mcp::SpawnMcpServer) -> Result<ToolResult>,
    ) -> Result<ToolResult> {
        let shared = context.shared;
        let servers = match &mut self.mcp {
            Some(servers) => servers,
            None => self.mcp.insert(mcp_servers_of(shared)?),
        };
        context
            .progress
            .live(Live::Busy("waiting for the MCP server"));
        let mut spawn = |server: &McpServer| {
            let job = mcp_job(shared, context.commands, server)?;
            let log = shared.logs().join(format!("{}.log", job.id));
            Ok((context.commands.serve(shared, job)?, log))
        };
        let result = work(servers, &mut spawn);
        context.commands.notes.extend(servers.take_warnings());
        let mut result = result?;
        let output = shared.secrets.redactor.redact(&result.output);
        result.output = clip(&output, shared.output_bytes()).into();
        Ok(result)
    }

    /// What an edit has broken in a file that held `before`.
    pub fn new_errors(
        &mut self,
        context: &mut ToolContext,
        file: &Path,
        before: &str,
    ) -> Option<String> {
        let interrupt = &context.shared.interrupt;
        let tree = context.state.timeline.tree().cloned();
        self.with_language_servers(context, tree, |servers, spawn| {
            servers.new_errors(file, before, spawn, interrupt)
        })
    }

    pub fn query(&mut self, context: &mut ToolContext, question: &SymbolQuestion) -> ToolResult {
        let (Some(path), Some(name)) = (&question.path, &question.name) else {
            return ToolResult::error("A query needs the path of a file and a name in it.");
        };
        let shared = context.shared;
        let file = file_view(shared, context.state).locate(path);
        let text = crate::text::read_text(&file).unwrap_or_default();
        let Some(position) = position_of(&text, name, question.line) else {
            return ToolResult::error(match question.line {
                Some(line) => format!("{name} is not in {path} on line {line}."),
                None => format!("{name} is not in {path}."),
            });
        };
        let place = &shared.run.place;
        let hides = policy::hides(&shared.run.settings.permissions, tools::path_tools());
        let show = |path: &Path| {
            if hides(path.strip_prefix(&place.workdir).unwrap_or(path)) {
                return None;
            }
            let relative = path.strip_prefix(place.cwd()).unwrap_or(path);
            Some(relative.display().to_string())
        };
        let tree = context.files.latest_tree(shared, context.state);
        let query = match question.query {
            SymbolQuery::Definition => lsp::SymbolLookup::Definition,
            SymbolQuery::References => lsp::SymbolLookup::References,
            SymbolQuery::Hover => lsp::SymbolLookup::Hover,
        };
        let answer = self.with_language_servers(context, tree, |servers, spawn| {
            servers.query(query, (&file, position), &show, spawn, &shared.interrupt)
        });
        match answer.flatten() {
            Some(text) => ToolResult::ok(clip(&text, shared.output_bytes())),
            None => ToolResult::error(
                "No language server answers for this file. Use `name` without `query`, or grep.",
            ),
        }
    }

    /// `None` if language servers are off. They hear first of the changes up to `tree`.
    fn with_language_servers<T>(
        &mut self,
        context: &mut ToolContext,
        tree: Option<TreeId>,
        work: impl FnOnce(&mut lsp::LanguageServers, &mut lsp::SpawnLanguageServer) -> T,
    ) -> Option<T> {
        let shared = context.shared;
        let extensions = &shared.run.settings.extensions;
        if !extensions.language_servers {
            return None;
        }
        let root = &shared.run.place.workdir;
        if self.lsp.is_none() {
            let variables = context.commands.fencing.variables_for(shared, root);
            self.lsp = Some(lsp::LanguageServers::new(
                root,
                shared.search_path(&variables),
            ));
            self.lsp_tree = tree.clone();
        }
        let servers = self.lsp.as_mut()?;
        if let Some(workspace) = context.files.if_open()
            && let (Some(from), Some(to)) = (&self.lsp_tree, &tree)
            && let Ok(changes) = workspace.objects.changes(from, to)
        {
            let paths: Vec<PathBuf> = changes.iter().map(|one| root.join(&one.path)).collect();
            servers.files_changed(&paths);
            self.lsp_tree = tree;
        }
        let commands = &mut *context.commands;
        let mut spawn = |command: &str| {
            // A language server runs the project's code, so it needs trust or the full sandbox.
            if !extensions.trusted && !commands.tier(shared).ok()?.contains_commands() {
                return None;
            }
            let script = format!("exec {command}");
            let mut job = commands.job(shared, &script, root, &Default::default());
            // Some fail without a cache, and the user's own folder for those is read-only.
            let cache = shared.own_cache().display().to_string();
            job.env.push(("XDG_CACHE_HOME".into(), cache));
            commands.serve(shared, job).ok()
        };
        Some(work(servers, &mut spawn))
    }
}

/// The servers that the settings define and this run was started with.
fn mcp_servers_of(shared: &SharedContext) -> Result<mcp::McpServers> {
    let mut definitions = shared.config.file.mcp.clone();
    definitions.retain(|name, _| shared.run.settings.extensions.mcp_servers.contains(name));
    let variable = |name: &str| shared.agent.variables.get(name).map(str::to_owned);
    mcp::McpServers::new(definitions, variable)
}

fn mcp_job(shared: &SharedContext, commands: &mut Commands, server: &McpServer) -> Result<Job> {
    let command = shlex::try_join(server.command.iter().map(String::as_str))?;
    let script = format!("exec {command}");
    let mut job = commands.job(
        shared,
        &script,
        &shared.run.place.workdir,
        &Default::default(),
    );
    // The user chose this program, and it may need the network and its own files.
    job.fence = None;
    job.env = server.env.clone().into_iter().collect();
    Ok(job)
}

/// Where `name` first stands as a word: its line and UTF-16 column, both from 0. `only_line` counts
/// from 1.
fn position_of(text: &str, name: &str, only_line: Option<usize>) -> Option<(usize, usize)> {
    let name = name.rsplit(['.', ':']).next()?;
    if name.is_empty() {
        return None;
    }
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    for (index, line) in text.lines().enumerate() {
        if only_line.is_some_and(|number| number != index + 1) {
            continue;
        }
        for (at, _) in line.match_indices(name) {
            let before = &line[..at];
            let after = &line[at + name.len()..];
            if !before.ends_with(is_word) && !after.starts_with(is_word) {
                return Some((index, before.encode_utf16().count()));
            }
        }
    }
    None
}
