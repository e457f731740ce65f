//! A run in one file: a tar archive of its journal and a git pack of its checkpoints.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::agent::real_folder;

use super::{Agent, Run, Task};
use crate::domain::*;
use crate::machine::State;
use crate::store::FORMAT_VERSION;
use crate::workspace::{Objects, Origin, write_atomically};

const VERSION: &str = "version";
const JOURNAL: &str = "journal.jsonl";
const PACK: &str = "objects.pack";
const JOURNAL_BYTES_MAX: u64 = 256 << 20;
const PACK_BYTES_MAX: u64 = 2 << 30;

fn is_export(path: &Path) -> bool {
    let first_name = || {
        let mut archive = tar::Archive::new(std::fs::File::open(path).ok()?);
        Some(
            archive
                .entries()
                .ok()?
                .next()?
                .ok()?
                .path()
                .ok()?
                .into_owned(),
        )
    };
    first_name().is_some_and(|name| name == Path::new(VERSION))
}

impl Run {
    pub fn export(&mut self, path: &Path) -> Result<()> {
        if path.exists() && !is_export(path) {
            return Err(Problem::usage(
                format!("{} exists, and is no export", path.display()),
                "name a new file",
            ));
        }
        self.come_to_rest()?;
        let mut journal = String::new();
        for mut entry in self.store.entries(self.id(), 0)? {
            // Addresses and hooks can hold credentials, and an import uses neither.
            if let Event::SettingsChanged { settings } | Event::Imported { settings, .. } =
                &mut entry.event
            {
                strip(settings);
            } else if let Event::RunCreated { run } = &mut entry.event {
                strip(&mut run.settings);
            }
            journal.extend([
                &*self
                    .parts
                    .shared
                    .secrets
                    .redactor
                    .redact(&serde_json::to_string(&entry)?),
                "\n",
            ]);
        }
        let has_trees = self.state.timeline.tree().is_some();
        let pack = if has_trees {
            let origin = Origin::open(&self.state.run.place.origin)?;
            Objects::open_to_look(&self.parts.shared.site().store, &origin)?
                .pack(self.state.trees())?
        } else {
            Vec::new()
        };
        let mut archive = tar::Builder::new(Vec::new());
        for (name, content) in [
            (VERSION, FORMAT_VERSION.to_string().as_bytes()),
            (JOURNAL, journal.as_bytes()),
            (PACK, &pack),
        ] {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o600);
            archive.append_data(&mut header, name, content)?;
        }
        write_atomically(&std::path::absolute(path)?, &archive.into_inner()?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

fn strip(settings: &mut Settings) {
    settings.extensions = Extensions::default();
    for model in settings.models.iter_mut().chain(&mut settings.cheap_model) {
        model.base_url.clear();
    }
}

fn read(path: &Path) -> Result<(Vec<Entry>, Vec<u8>)> {
    let mut entries = Vec::new();
    let mut pack = None;
    for member in tar::Archive::new(std::fs::File::open(path)?).entries()? {
        let mut member = member?;
        let name = member.path()?.to_string_lossy().into_owned();
        let limit = if name == PACK {
            PACK_BYTES_MAX
        } else {
            JOURNAL_BYTES_MAX
        };
        ensure!(
            member.size() <= limit,
            "its {name} is over {} MB",
            limit >> 20
        );
        let mut content = Vec::new();
        member.read_to_end(&mut content)?;
        ensure!(content.len() as u64 == member.size(), "it is cut short");
        match name.as_str() {
            VERSION => ensure!(
                String::from_utf8(content)?.parse::<usize>()? <= FORMAT_VERSION,
                "a newer codeagent wrote it"
            ),
            JOURNAL => {
                entries = serde_json::Deserializer::from_slice(&content)
                    .into_iter()
                    .collect::<Result<_, _>>()?;
            }
            PACK => pack = Some(content),
            _ => bail!("it holds other files"),
        }
    }
    Ok((entries, pack.context("it is cut short")?))
}

impl Agent {
    /// Brings an exported run into the repository around `dir`, under this machine's settings.
    pub fn import(&self, path: &Path, dir: &Path) -> Result<Summary> {
        let unusable = |error: anyhow::Error| {
            Problem::usage(
                format!("{} is not a usable export: {error:#}", path.display()),
                "`codeagent export ID` writes one",
            )
        };
        let (mut entries, pack) = read(path).map_err(unusable)?;
        let foreign = State::fold(&entries).map_err(|error| unusable(error.into()))?;
        let id = foreign.run.id.clone();
        let store = self.store()?;
        let config = self.config(dir)?;
        if store.find(id.as_str()).is_ok_and(|found| found == id) {
            return Err(Problem::failure(
                format!("run {id} is here already"),
                format!("`codeagent resume {id}` continues it"),
            ));
        }
        let (mut settings, _) = self.settings_for(&Task::new("", dir), &config, None)?;
        let theirs = &foreign.run.settings;
        // What only restricts, or only costs what the run was given, comes along.
        settings.dry_run = theirs.dry_run;
        settings.verify.skip = theirs.verify.skip;
        settings.permissions.mode = settings.permissions.mode.min(theirs.permissions.mode);
        settings.budget.steps = theirs.budget.steps;
        // Without its model here, the resume chooses one.
        let model = theirs
            .models
            .first()
            .filter(|model| model.transcript.is_none())
            .map(Model::id);
        _ = model.map(|id| self.choose_models(&config, &store, Some(&id), &mut settings));
        let mut place = self.place(
            &id,
            &config.root,
            &real_folder(dir)?,
            !foreign.keeps_checkpoints() && foreign.read_only(),
        )?;
        place.subdir = crate::policy::normalize(&foreign.run.place.subdir)
            .strip_prefix("/")
            .map_or(
                crate::policy::normalize(&foreign.run.place.subdir),
                Into::into,
            );
        place.head = foreign
            .run
            .place
            .head
            .clone()
            .filter(|head| Origin::open(&place.origin).is_ok_and(|origin| origin.has_commit(head)))
            .or(place.head);
        let claim = self.claim(&id)?;
        if !pack.is_empty() {
            let objects =
                Objects::open(&self.dirs.checkpoints(&id), &Origin::open(&place.origin)?)?;
            objects.unpack(&pack).map_err(unusable)?;
            for tree in foreign.trees() {
                objects.verify(tree).map_err(unusable)?;
            }
        }
        entries.push(Entry {
            event: Event::Imported {
                place,
                settings: Box::new(settings),
            },
            seq: foreign.seq + 1,
            at: self.now(),
        });
        Run::from_entries(self, (store, claim), entries, config)?.save()
    }
}
