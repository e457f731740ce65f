//! Runs a permitted call.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use secrecy::ExposeSecret;

use super::Host;
use super::children::Delegation;
use crate::context::{OUTPUT_PATH, clip};
use crate::domain::*;
use crate::engine::journal::Journal;
use crate::engine::{Live, Tool};
use crate::exec::{Interrupt, Job, Tier, platform};
use crate::machine::{Permit, State};
use crate::tools::{self, Call, Desk, Plan, web};
use crate::{config, lsp, mcp, net, workspace};

const INSTRUCTIONS_BYTES_MAX: usize = 8000;
const PLAN_ITEMS_MAX: usize = 40;

/// All that a call needs if it changes nothing. It can be shared between threads.
struct Reader<'a> {
    desk: Desk<'a>,
    state: &'a State,
    interrupt: &'a Interrupt,
    search_key: Option<secrecy::SecretString>,
    search_address: &'a str,
    delegation: Delegation<'a>,
}

impl Reader<'_> {
    fn run(&self, call: &Call, intent: &Intent) -> Result<ToolResult> {
        let (desk, settings) = (&self.desk, &self.state.run.settings);
        let fetched = |page: Result<String>, bytes_max| {
            page.map_or_else(
                |error| ToolResult::error(format!("{error:#}")),
                |page| ToolResult::ok(clip(&page, bytes_max)),
            )
        };
        Ok(match (call, intent) {
            (Call::ReadFile(read), _) => match read.path.strip_prefix(OUTPUT_PATH) {
                Some(index) => match index
                    .parse()
                    .ok()
                    .and_then(|index: usize| self.state.timeline.messages.get(index))
                    .map(|message| &**message)
                {
                    Some(Message::Tool { output, .. }) => desk.read_text(read, output),
                    _ => ToolResult::error(format!("There is no {}.", read.path)),
                },
                None => desk.read_file(read),
            },
            (Call::Grep(grep), _) => desk.grep(grep),
            (Call::Glob(glob), _) => desk.glob(glob),
            (Call::Symbols(symbols), _) => desk.symbols(symbols),
            (Call::WebFetch(url), _) => fetched(
                net::runtime()?.block_on(
                    self.interrupt
                        .guard(web::fetch(url.clone(), &settings.extensions.private_hosts)),
                )?,
                desk.read_bytes,
            ),
            (Call::WebSearch(search), _) => {
                let key = self
                    .search_key
                    .as_ref()
                    .map_or("", ExposeSecret::expose_secret);
                fetched(
                    net::runtime()?.block_on(self.interrupt.guard(web::search(
                        self.search_address,
                        key,
                        &search.query,
                    )))?,
                    desk.output_bytes,
                )
            }
            (Call::Agent(agent), Intent::Child { run }) => {
                self.delegation
                    .run(self.state, agent, run, desk.output_bytes)?
            }
            _ => bail!("{} does not only read", call.name()),
        })
    }
}

impl Host {
    /// With a small window, one result must leave room for several more.
    fn fitted(&self, state: &State, bytes: usize, share: u64) -> usize {
        let room = state
            .model()
            .map_or(u64::MAX, |model| model.window() * 3 / share);
        bytes.min(room.try_into().unwrap_or(usize::MAX)).max(500)
    }

    pub(super) fn output_bytes(&self, state: &State) -> usize {
        self.fitted(state, state.run.settings.limits.output_bytes, 8)
    }

    fn desk<'a>(&'a self, state: &'a State) -> Desk<'a> {
        let dirs = &self.agent.dirs;
        let credentials = crate::policy::CREDENTIAL_PATHS
            .iter()
            .map(|path| dirs.home.join(path));
        let own = [&dirs.state, &dirs.config]
            .into_iter()
            .chain(&state.run.settings.sandbox.hidden);
        Desk {
            off_limits: own.cloned().chain(credentials).collect(),
            place: &state.run.place,
            home: &self.agent.dirs.home,
            permissions: &state.run.settings.permissions,
            seen: &state.seen,
            redactor: &self.secrets.redactor,
            output_bytes: self.output_bytes(state),
            read_bytes: self.fitted(state, state.run.settings.limits.read_bytes, 5),
            sees_images: state.model().is_some_and(|model| model.images),
        }
    }

    fn reader<'a>(&'a self, state: &'a State, calls: &[Call]) -> Reader<'a> {
        let children = calls
            .iter()
            .filter(|call| matches!(call, Call::Agent(_)))
            .count();
        Reader {
            desk: self.desk(state),
            state,
            interrupt: &self.interrupt,
            search_key: calls
                .iter()
                .any(|call| matches!(call, Call::WebSearch(_)))
                .then(|| self.config.search_key())
                .flatten(),
            search_address: self
                .config
                .file
                .web
                .search_url
                .as_deref()
                .unwrap_or(web::SEARCH_ADDRESS),
            delegation: self.delegation(children),
        }
    }

    pub(super) fn own_tool(&self, name: &str) -> Result<Arc<dyn Tool>, String> {
        let found = self
            .agent
            .tools
            .iter()
            .find(|tool| tool.schema().name == name);
        found.cloned().ok_or_else(|| {
            format!(
                "The tool {name} belongs to the program that started this run, and is not here now."
            )
        })
    }

    pub(super) fn plan_edit(&self, state: &State, call: &Call) -> Result<Plan, String> {
        self.desk(state)
            .plan(call, &|text, file| self.secrets.restore(text, file))
    }

    pub(super) fn form_intent(&mut self, state: &State, permit: &Permit) -> Result<Intent, String> {
        let call = self.parse(state, permit.call())?;
        Ok(match &call {
            Call::Shell(_) => Intent::Shell {
                job: state.seq + 1,
                boot: platform::boot_id(),
            },
            Call::WriteFile(_) | Call::EditFile(_) | Call::ApplyPatch(_) => {
                let desk = self.desk(state);
                // An approval can be days old, and a link may point elsewhere by now.
                if matches!(&permit.decision().reach, Reach::Files(judged) if !call.paths().iter().map(|path| desk.key(&desk.locate(path))).eq(judged.iter().cloned()))
                {
                    return Err("The path leads to another file than the one that was approved. Call it again.".into());
                }
                self.plan.insert(self.plan_edit(state, &call)?).intent()
            }
            Call::RunChecks => Intent::Checks,
            Call::Agent(_) => Intent::Child {
                run: super::children::child_id(state, permit.call()),
            },
            Call::Mcp { .. } | Call::Custom { .. } => Intent::External,
            _ => Intent::Read,
        })
    }

    pub(super) fn run_calls(
        &mut self,
        journal: &mut Journal,
        started: &[(Permit, Intent)],
    ) -> Vec<Result<ToolResult>> {
        let parse = |(permit, _): &(Permit, Intent)| {
            self.parse(journal.state(), permit.call())
                .map_err(anyhow::Error::msg)
        };
        let calls = match started.iter().map(parse).collect::<Result<Vec<_>>>() {
            Ok(calls) => calls,
            Err(error) => return vec![Err(error)],
        };
        let results = match (started, calls.as_slice()) {
            ([(permit, intent)], [call]) => {
                vec![
                    self.with_hooks(journal, permit.call(), call, |host, journal| {
                        host.run_one(journal, call, permit.decision(), intent)
                    }),
                ]
            }
            _ => {
                let reader = &self.reader(journal.state(), &calls);
                std::thread::scope(|scope| {
                    let threads: Vec<_> = calls
                        .iter()
                        .zip(started)
                        .map(|(call, (_, intent))| scope.spawn(move || reader.run(call, intent)))
                        .collect();
                    threads
                        .into_iter()
                        .map(|thread| {
                            thread
                                .join()
                                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                        })
                        .collect()
                })
            }
        };
        results
            .into_iter()
            .zip(&calls)
            .map(|(result, call)| Ok(self.finish_result(journal, call, result?)))
            .collect()
    }

    fn run_one(
        &mut self,
        journal: &mut Journal,
        call: &Call,
        decision: &Decision,
        intent: &Intent,
    ) -> Result<ToolResult> {
        Ok(match call {
            Call::Shell(shell) => self.run_shell(journal, shell, decision, intent)?,
            Call::Job(job) => self.attend_job(journal, job)?,
            Call::WriteFile(_) | Call::EditFile(_) | Call::ApplyPatch(_) => {
                let plan = self.plan.as_ref().context("no edit is planned")?;
                plan.write().map_or_else(|error| ToolResult::error(format!("Nothing was changed: {error}.")), |()| ToolResult::ok(plan.report()))
            }
            Call::Plan(plan) if plan.items.len() > PLAN_ITEMS_MAX => ToolResult::error(format!("A plan has at most {PLAN_ITEMS_MAX} steps.")),
            Call::Plan(plan) => ToolResult::ok("Saved.").with(Memo::Plan(plan.items.clone())),
            Call::RunChecks => self.run_checks_early(journal)?,
            Call::Remember(note) => match config::remember(&self.agent.dirs, &self.run.place.origin, &note.text) {
                Ok(path) => ToolResult::ok(format!("Saved in {}.", path.display())),
                Err(error) => ToolResult::error(format!("Not saved: {error}.")),
            },
            Call::AskUser(ask) => match journal.frontend.ask(&ask.question, &self.interrupt) {
                Some(answer) => ToolResult::ok(format!("The user says: {}", self.secrets.keep(&answer)?)),
                None => self.interrupt.check().map(|()| ToolResult::ok("No one is there to answer. Decide, and state your assumption in your last reply."))?,
            },
            Call::McpSearch(_) | Call::Mcp { .. } => self.use_mcp(journal, call)?,
            Call::Custom { name, arguments } => {
                let result = self.own_tool(name).and_then(|tool| tool.call(arguments.clone(), &self.run.place.cwd()));
                ToolResult { failed: result.is_err(), ..ToolResult::ok(clip(&result.unwrap_or_else(|error| error), self.output_bytes(journal.state()))) }
            }
            Call::Symbols(symbols @ tools::Symbols { query: Some(_), .. }) => self.query_language_server(journal, symbols)?,
            _ => self.reader(journal.state(), std::slice::from_ref(call)).run(call, intent)?,
        })
    }

    fn finish_result(
        &mut self,
        journal: &mut Journal,
        call: &Call,
        mut result: ToolResult,
    ) -> ToolResult {
        if let Some(plan) = self.plan.take().filter(|_| !result.failed) {
            result.memos.extend(plan.memos());
            for (file, before) in plan
                .written()
                .filter(|(file, _)| lsp::Servers::serves(file))
            {
                let errors = self.with_language_servers(journal, |servers, spawn, interrupt| {
                    servers.new_errors(file, before, spawn, interrupt)
                });
                result.output.push_str(&errors.unwrap_or_default());
            }
        }
        let (state, place) = (journal.state(), &self.run.place);
        let desk = self.desk(state);
        for path in call
            .paths()
            .into_iter()
            .map(|path| desk.key(&desk.locate(path)))
            .filter(|path| path.is_relative())
        {
            // Those at and above the working folder are in the system prompt.
            let unseen = path.ancestors().filter(|folder| {
                !place.subdir.starts_with(folder)
                    && state
                        .timeline
                        .instructions
                        .keys()
                        .all(|known| known.parent() != Some(folder))
            });
            let found = unseen
                .filter_map(|folder| config::instructions_in(&place.workdir, folder))
                .collect::<Vec<_>>();
            let bytes_max = self.fitted(state, INSTRUCTIONS_BYTES_MAX, 16);
            result
                .memos
                .extend(found.into_iter().rev().map(|(path, text)| {
                    Memo::Instructions(
                        path,
                        clip(&self.secrets.redactor.redact(text.trim()), bytes_max).into(),
                    )
                }));
        }
        result.images.retain(|_| desk.sees_images);
        result.output = self.secrets.redactor.redact(&result.output).into_owned();
        result
    }

    #[expect(clippy::disallowed_methods)]
    fn use_mcp(&mut self, journal: &mut Journal, call: &Call) -> Result<ToolResult> {
        let mut servers = match self.mcp.take() {
            Some(servers) => servers,
            None => {
                let mut definitions = self.config.file.mcp.clone();
                definitions
                    .retain(|name, _| self.run.settings.extensions.mcp_servers.contains(name));
                mcp::Servers::new(definitions, |name| {
                    self.agent.variables.get(name).map(str::to_owned)
                })?
            }
        };
        journal
            .frontend
            .live(Live::Busy("waiting for the MCP server"));
        let (interrupt, bytes_max) = (self.interrupt.clone(), self.output_bytes(journal.state()));
        // The user chose these programs, and they may need the network and their own files.
        let mut spawn = |server: &McpServer| {
            let script = format!(
                "exec {}",
                shlex::try_join(server.command.iter().map(String::as_str))?
            );
            let root = self.run.place.workdir.clone();
            let job = Job {
                fence: None,
                env: server.env.clone().into_iter().collect(),
                ..self.job(journal.state(), &script, &root, &Default::default())
            };
            let log = self
                .folder()
                .join(super::LOGS)
                .join(format!("{}.log", job.id));
            Ok((self.start_server(journal, job)?, log))
        };
        let result = match call {
            Call::Mcp { name, arguments } => {
                servers.call(name, arguments.clone(), &mut spawn, &interrupt)
            }
            Call::McpSearch(query) => servers.search(query, &mut spawn, &interrupt),
            _ => bail!("{} is no MCP call", call.name()),
        };
        let warnings = self.mcp.insert(servers).take_warnings();
        warnings.iter().try_for_each(|text| {
            journal.record(Event::Noted {
                text: self.secrets.redactor.redact(text).into_owned(),
            })
        })?;
        result.map(|result| ToolResult {
            output: clip(&self.secrets.redactor.redact(&result.output), bytes_max).into(),
            ..result
        })
    }

    /// `None` if language servers are off.
    fn with_language_servers<T>(
        &mut self,
        journal: &mut Journal,
        work: impl FnOnce(&mut lsp::Servers, &mut lsp::Spawn, &Interrupt) -> T,
    ) -> Option<T> {
        self.run
            .settings
            .extensions
            .language_servers
            .then_some(())?;
        let (root, tree) = (
            self.run.place.workdir.clone(),
            journal.state().timeline.tree().cloned(),
        );
        let (mut servers, synced) = self.lsp.take().unwrap_or_else(|| {
            let variables = self.variables_for(&root);
            (
                lsp::Servers::new(&root, self.search_path(&variables)),
                tree.clone(),
            )
        });
        let changes = self
            .open_workspace()
            .zip(synced.as_ref().zip(tree.as_ref()))
            .and_then(|(workspace, (from, to))| workspace.objects.changes(from, to).ok());
        let synced = if changes.is_some() { tree } else { synced };
        servers.files_changed(
            &changes
                .into_iter()
                .flatten()
                .map(|change| root.join(change.path))
                .collect::<Vec<_>>(),
        );
        let interrupt = self.interrupt.clone();
        let mut spawn = |command: &str| {
            // They run the project's code.
            (self.run.settings.extensions.trusted || self.tier(journal).ok()? == Tier::Full)
                .then_some(())?;
            let mut job = self.job(
                journal.state(),
                &format!("exec {command}"),
                &root,
                &Default::default(),
            );
            // Some fail without a cache, and the user's own folder for those is read-only.
            job.env.push((
                "XDG_CACHE_HOME".into(),
                self.own_cache().display().to_string(),
            ));
            self.start_server(journal, job).ok()
        };
        let value = work(&mut servers, &mut spawn, &interrupt);
        self.lsp = Some((servers, synced));
        Some(value)
    }

    fn query_language_server(
        &mut self,
        journal: &mut Journal,
        call: &tools::Symbols,
    ) -> Result<ToolResult> {
        let (Some(query), Some(path), Some(name)) = (call.query, &call.path, &call.name) else {
            return Ok(ToolResult::error(
                "A query needs the path of a file and a name in it.",
            ));
        };
        if let Some(scope) = journal.state().checkpoint_due() {
            let tree = self.collect_checkpoint(journal, &scope)?;
            journal.record(Event::Checkpointed { tree })?;
        }
        let (file, place) = (
            self.desk(journal.state()).locate(path),
            self.run.place.clone(),
        );
        let Some(position) = workspace::read_text(&file)
            .ok()
            .and_then(|text| tools::position_of(&text, name, call.line))
        else {
            return Ok(ToolResult::error(format!(
                "{name} is not in {path}{}.",
                call.line
                    .map(|line| format!(" on line {line}"))
                    .unwrap_or_default()
            )));
        };
        let permissions = journal.state().run.settings.permissions.clone();
        let hides = crate::policy::hides(&permissions);
        let show = |path: &Path| {
            Some(
                path.strip_prefix(place.cwd())
                    .unwrap_or(path)
                    .display()
                    .to_string(),
            )
            .filter(|_| !hides(path.strip_prefix(&place.workdir).unwrap_or(path)))
        };
        let answer = self.with_language_servers(journal, |servers, spawn, interrupt| {
            servers.query(query.into(), (&file, position), &show, spawn, interrupt)
        });
        Ok(match answer.flatten() {
            Some(text) => ToolResult::ok(clip(&text, self.output_bytes(journal.state()))),
            None => ToolResult::error(
                "No language server answers for this file. Use `name` without `query`, or grep.",
            ),
        })
    }
}
