//! A run in one file: a tar archive of its journal and a git pack of its checkpoints.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::agent::real_folder;
use super::create::Placement;
use super::{Agent, Run, Task};
use crate::config::Config;
use crate::domain::*;
use crate::machine::State;
use crate::store::{FORMAT_VERSION, Store};
use crate::workspace::{Objects, Origin, write_atomically};

const VERSION: &str = "version";
const JOURNAL: &str = "journal.jsonl";
const PACK: &str = "objects.pack";
const JOURNAL_BYTES_MAX: u64 = 256 << 20;
const PACK_BYTES_MAX: u64 = 2 << 30;

/// Whether the file is a tar archive that starts as ours do.
fn is_export(path: &Path) -> bool {
    first_member(path).is_some_and(|name| name == Path::new(VERSION))
}

fn first_member(path: &Path) -> Option<PathBuf> {
    let file = std::fs::File::open(path).ok()?;
    let mut archive = tar::Archive::new(file);
    let member = archive.entries().ok()?.next()?.ok()?;
    let name = member.path().ok()?.into_owned();
    Some(name)
}

impl Run {
    /// Writes the run to `path`, without its secrets. Only an earlier export is overwritten.
    pub(crate) fn export(&mut self, path: &Path) -> Result<()> {
        if path.exists() && !is_export(path) {
            return Err(Problem::usage(
                format!("{} exists, and is no export", path.display()),
                "name a new file",
            ));
        }
        self.come_to_rest()?;
        let journal = self.exported_journal()?;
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

    /// One line of JSON for each entry.
    fn exported_journal(&self) -> Result<String> {
        let redactor = &self.parts.shared.secrets.redactor;
        let mut journal = String::new();
        for mut entry in self.store.entries(self.id(), 0)? {
            match &mut entry.event {
                Event::RunCreated { run } => strip(&mut run.settings),
                Event::SettingsChanged { settings } | Event::Imported { settings, .. } => {
                    strip(settings);
                }
                _ => {}
            }
            let line = serde_json::to_string(&entry)?;
            journal.push_str(&redactor.redact(&line));
            journal.push('\n');
        }
        Ok(journal)
    }
}

/// Removes addresses and hooks. They can hold credentials, and an import uses neither.
fn strip(settings: &mut Settings) {
    settings.extensions = Extensions::default();
    for model in settings.models.iter_mut().chain(&mut settings.cheap_model) {
        model.base_url.clear();
    }
}

/// The journal and the pack of an export.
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
    pub(crate) fn import(&self, path: &Path, dir: &Path) -> Result<Summary> {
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
        let settings = self.imported_settings(&foreign.run.settings, dir, &config, &store)?;
        let place = self.imported_place(&foreign, dir, &config)?;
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

    /// This machine's settings, with those of `theirs` that only restrict the run, or only let it
    /// spend what it was given.
    fn imported_settings(
        &self,
        theirs: &Settings,
        dir: &Path,
        config: &Config,
        store: &Store,
    ) -> Result<Settings> {
        let (mut settings, _) = self.settings_for(&Task::new("", dir), config, None)?;
        settings.dry_run = theirs.dry_run;
        settings.verify.skip = theirs.verify.skip;
        settings.permissions.mode = settings.permissions.mode.min(theirs.permissions.mode);
        settings.budget.steps = theirs.budget.steps;
        if let Some(model) = theirs.models.first()
            && model.transcript.is_none()
        {
            // If that model cannot be had here, the resume chooses one.
            _ = self.choose_models(config, store, Some(&model.id()), &mut settings);
        }
        Ok(settings)
    }

    /// A place in this repository, with the run's own subfolder and, if it is here, its commit.
    fn imported_place(&self, foreign: &State, dir: &Path, config: &Config) -> Result<Place> {
        let placement = if !foreign.keeps_checkpoints() && foreign.read_only() {
            Placement::InPlace
        } else {
            Placement::Worktree
        };
        let mut place = self.place(&foreign.run.id, &config.root, &real_folder(dir)?, placement)?;
        let theirs = &foreign.run.place;
        let subdir = crate::policy::normalize(&theirs.subdir);
        place.subdir = subdir.strip_prefix("/").unwrap_or(&subdir).to_owned();
        if let Some(head) = &theirs.head
            && Origin::open(&place.origin).is_ok_and(|origin| origin.has_commit(head))
        {
            place.head = Some(head.clone());
        }
        Ok(place)
    }
}
