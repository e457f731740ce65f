//! The MCP servers and language servers that the tools talk to.

use std::path::Path;

use anyhow::{Result, bail};

use super::Workshop;
use super::reader::desk;
use crate::context::clip;
use crate::domain::*;
use crate::engine::Live;
use crate::exec::{Job, Tier};
use crate::tools::{self, Call};
use crate::{lsp, mcp};

#[derive(Default)]
pub struct Servers {
    mcp: Option<mcp::Servers>,
    /// With the tree whose changes they have heard of.
    lsp: Option<(lsp::Servers, Option<TreeId>)>,
}

impl Servers {
    pub fn use_mcp(&mut self, shop: &mut Workshop, call: &Call) -> Result<ToolResult> {
        let shared = shop.shared;
        let servers = match self.mcp.take() {
            Some(servers) => servers,
            None => {
                let mut definitions = shared.config.file.mcp.clone();
                definitions
                    .retain(|name, _| shared.run.settings.extensions.mcp_servers.contains(name));
                mcp::Servers::new(definitions, |name| {
                    shared.agent.variables.get(name).map(str::to_owned)
                })?
            }
        };
        let servers = self.mcp.insert(servers);
        shop.progress.live(Live::Busy("waiting for the MCP server"));
        // The user chose these programs, and they may need the network and their own files.
        let mut spawn = |server: &McpServer| {
            let script = format!(
                "exec {}",
                shlex::try_join(server.command.iter().map(String::as_str))?
            );
            let job = Job {
                fence: None,
                env: server.env.clone().into_iter().collect(),
                ..shop.commands.job(
                    shared,
                    &script,
                    &shared.run.place.workdir,
                    &Default::default(),
                )
            };
            let log = shared.logs().join(format!("{}.log", job.id));
            Ok((shop.commands.serve(shared, job)?, log))
        };
        let result = match call {
            Call::Mcp { name, arguments } => {
                servers.call(name, arguments.clone(), &mut spawn, &shared.interrupt)
            }
            Call::McpSearch(query) => servers.search(query, &mut spawn, &shared.interrupt),
            _ => bail!("{} is no MCP call", call.name()),
        };
        shop.commands.notes.extend(servers.take_warnings());
        let mut result = result?;
        result.output = clip(
            &shared.secrets.redactor.redact(&result.output),
            shared.output_bytes(),
        )
        .into();
        Ok(result)
    }

    /// What an edit has broken in a file that held `before`.
    pub fn new_errors(&mut self, shop: &mut Workshop, file: &Path, before: &str) -> Option<String> {
        let interrupt = &shop.shared.interrupt;
        let tree = shop.state.timeline.tree().cloned();
        self.with_language_servers(shop, tree, |servers, spawn| {
            servers.new_errors(file, before, spawn, interrupt)
        })
    }

    /// `None` if language servers are off. They hear first of the changes up to `tree`.
    fn with_language_servers<T>(
        &mut self,
        shop: &mut Workshop,
        tree: Option<TreeId>,
        work: impl FnOnce(&mut lsp::Servers, &mut lsp::Spawn) -> T,
    ) -> Option<T> {
        let shared = shop.shared;
        let extensions = &shared.run.settings.extensions;
        if !extensions.language_servers {
            return None;
        }
        let root = &shared.run.place.workdir;
        let (servers, synced) = self.lsp.get_or_insert_with(|| {
            let variables = shop.commands.fencing.variables_for(shared, root);
            (
                lsp::Servers::new(root, shared.search_path(&variables)),
                tree.clone(),
            )
        });
        if let (Some(workspace), Some(from), Some(to)) = (shop.files.if_open(), &*synced, &tree)
            && let Ok(changes) = workspace.objects.changes(from, to)
        {
            servers.files_changed(
                &changes
                    .iter()
                    .map(|change| root.join(&change.path))
                    .collect::<Vec<_>>(),
            );
            *synced = tree;
        }
        let mut spawn = |command: &str| {
            // They run the project's code.
            if !extensions.trusted && shop.commands.tier(shared).ok()? != Tier::Full {
                return None;
            }
            let mut job = shop.commands.job(
                shared,
                &format!("exec {command}"),
                root,
                &Default::default(),
            );
            // Some fail without a cache, and the user's own folder for those is read-only.
            job.env.push((
                "XDG_CACHE_HOME".into(),
                shared.own_cache().display().to_string(),
            ));
            shop.commands.serve(shared, job).ok()
        };
        Some(work(servers, &mut spawn))
    }

    pub fn query(&mut self, shop: &mut Workshop, call: &tools::Symbols) -> ToolResult {
        let (Some(query), Some(path), Some(name)) = (call.query, &call.path, &call.name) else {
            return ToolResult::error("A query needs the path of a file and a name in it.");
        };
        let shared = shop.shared;
        let file = desk(shared, shop.state).locate(path);
        let text = crate::text::read_text(&file).unwrap_or_default();
        let Some(position) = tools::position_of(&text, name, call.line) else {
            let line = call
                .line
                .map(|line| format!(" on line {line}"))
                .unwrap_or_default();
            return ToolResult::error(format!("{name} is not in {path}{line}."));
        };
        let place = &shared.run.place;
        let hides = crate::policy::hides(&shared.run.settings.permissions);
        let show = |path: &Path| {
            if hides(path.strip_prefix(&place.workdir).unwrap_or(path)) {
                return None;
            }
            Some(
                path.strip_prefix(place.cwd())
                    .unwrap_or(path)
                    .display()
                    .to_string(),
            )
        };
        let tree = shop.files.latest_tree(shared, shop.state);
        let answer = self.with_language_servers(shop, tree, |servers, spawn| {
            servers.query(
                query.into(),
                (&file, position),
                &show,
                spawn,
                &shared.interrupt,
            )
        });
        match answer.flatten() {
            Some(text) => ToolResult::ok(clip(&text, shared.output_bytes())),
            None => ToolResult::error(
                "No language server answers for this file. Use `name` without `query`, or grep.",
            ),
        }
    }
}
