//! Plans an apply, and stops one that would lose something.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Checkout;
use super::plan::{conflict, isolate};
use crate::domain::*;
use crate::machine::ownership::modes_keeping;
use crate::machine::{OwnChanges, State, Uncommitted};

fn is_usual(bits: u32, usual: u32) -> bool {
    bits == usual || bits == Modes::with_execute(usual)
}

impl State {
    pub(super) fn plan_apply(
        &self,
        options: ApplyOptions,
        disk: &dyn Checkout,
    ) -> Result<Vec<Event>> {
        self.require_undisposed()?;
        let id = &self.run.id;
        let trees = disk.trees();
        if !options.force {
            self.require_a_fit_verdict()?;
        }
        let own = self.own_changes(trees)?.filter(|own| own.base != own.tree);
        let own = own.ok_or_else(|| {
            Problem::failure(
                format!("run {id} has no changes"),
                "there is nothing to apply",
            )
        })?;
        let (from, to) = if self.run.place.in_place() {
            (own.base.clone(), own.tree.clone())
        } else {
            self.merge_into_checkout(&own, options, disk)?
        };
        let mut plan = Move {
            files: isolate(trees, &[])?,
            goal: Goal::Apply,
            commit: None,
            result: Some(to.clone()),
            kept: None,
        };
        if !self.run.place.in_place() {
            let changes = trees.changes(&from, &to)?;
            plan.files = isolate(trees, &changes)?;
            plan.files.bits = self.bits_to_apply(&changes, disk);
        }
        if options.commit {
            disk.can_commit()?;
            let mut withheld = self.withheld(trees, &own)?;
            withheld.extend(self.carried_earlier(&own, disk)?);
            let mark = format!("codeagent apply {id}.{}", self.seq + 1);
            plan.commit = Some(CommitPlan {
                from,
                to,
                withheld,
                mark,
            });
        }
        Ok(vec![Event::MoveStarted { plan }])
    }

    /// The run may have copied uncommitted work that the user has since edited or put away.
    fn carried_earlier(&self, own: &OwnChanges, disk: &dyn Checkout) -> Result<Vec<PathBuf>> {
        let trees = disk.trees();
        let (Some(committed), Some(start)) = (disk.committed(), self.timeline.base()) else {
            return Ok(Vec::new());
        };
        let mut sources = trees.changes(&committed, start)?;
        for pair in self.timeline.checkpoints.windows(2) {
            if self.hands_over(pair[1].cause) {
                continue;
            }
            for edit in trees.changes(&pair[0].tree, &pair[1].tree)? {
                let old = trees.version(&committed, &edit.path)?;
                if old != edit.new {
                    sources.push(Change { old, ..edit });
                }
            }
        }
        let work = Uncommitted {
            trees,
            committed: &committed,
            from: &own.base,
            to: &own.tree,
            is_committed: &|path, version| disk.is_committed(path, version),
        };
        let mut carried = work.carried_from(sources)?;
        carried.retain(|path| path.to_str().is_some());
        Ok(carried)
    }

    fn require_a_fit_verdict(&self) -> Result<()> {
        let id = &self.run.id;
        // The last report counts even if it is stale: nothing has shown the failure to be gone.
        match self
            .timeline
            .report
            .as_ref()
            .map(|report| self.verdict(report))
        {
            Some(Err(Doubt::ChecksFailed)) => Err(Problem::failure(
                format!("checks that passed before fail with the changes of run {id}"),
                format!(
                    "go on with `codeagent resume {id} \"…\"`, or take them anyway with --force"
                ),
            )),
            Some(Err(Doubt::TestsChanged)) => Err(Problem::failure(
                format!("run {id} changed tests, and no one has accepted that"),
                format!(
                    "see them with `codeagent status {id}`, then `codeagent approve {id}`, or use --force"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// The checkout as it is, and as it would be with the run's changes.
    fn merge_into_checkout(
        &self,
        own: &OwnChanges,
        options: ApplyOptions,
        disk: &dyn Checkout,
    ) -> Result<(TreeId, TreeId)> {
        let id = &self.run.id;
        let trees = disk.trees();
        let changes = trees.changes(&own.base, &own.tree)?;
        let snapshot = disk.snapshot()?;
        // That a file is not in the snapshot does not mean that it does not exist.
        let mut unseen = Vec::new();
        for change in &changes {
            if trees.version(&snapshot, &change.path)?.is_none()
                && let Some(version) = disk.read(Side::Checkout, &change.path)?
            {
                unseen.push((change.path.clone(), Some(version)));
            }
        }
        let from = trees.update(&snapshot, &unseen)?;
        let merged = trees.merge(&own.base, &from, &own.tree)?;
        if !merged.conflicts.is_empty() {
            let hint = format!(
                "undo your edits to them, or merge by hand with `codeagent diff {id} | git apply --reject`"
            );
            return Err(conflict(&merged.conflicts, hint));
        }
        if !options.force {
            self.require_the_judged_tree(trees, own)?;
            self.require_whole_moves(&changes, disk)?;
            self.require_uncommitted_work_kept(&from, &merged.tree, disk)?;
        }
        Ok((from, merged.tree))
    }

    fn require_the_judged_tree(&self, trees: &dyn Trees, own: &OwnChanges) -> Result<()> {
        let Some(report) = &self.timeline.report else {
            return Ok(());
        };
        let checkpoints = &self.timeline.checkpoints;
        let mut since = checkpoints
            .iter()
            .rev()
            .take_while(|point| point.tree != report.tree);
        if since.all(|point| point.cause == Cause::Revealed) || self.verdict_was_waived() {
            return Ok(());
        }
        let id = &self.run.id;
        let changes = trees.changes(&report.tree, &own.tree)?;
        let names = first_paths(changes.iter().map(|change| &change.path), 20);
        Err(Problem::failure(
            format!(
                "the worktree has changed since the checks ran, in {names}; nothing was applied"
            ),
            format!("`codeagent verify {id}` runs them again; --force takes it as it is"),
        ))
    }

    fn verdict_was_waived(&self) -> bool {
        self.ending
            == Some(Ending::Unverified {
                reason: Doubt::Skipped,
            })
    }

    fn require_whole_moves(&self, changes: &[Change], disk: &dyn Checkout) -> Result<()> {
        let arrived: BTreeSet<&BlobId> = changes
            .iter()
            .flat_map(|change| &change.new)
            .map(|new| &new.id)
            .collect();
        let is_gone = |change: &&Change| {
            change.new.is_none()
                && change
                    .old
                    .as_ref()
                    .is_some_and(|old| !arrived.contains(&old.id))
        };
        let deleted: Vec<&Change> = changes.iter().filter(is_gone).collect();
        if deleted.is_empty() {
            return Ok(());
        }
        let mut moves = Vec::new();
        for (old, new) in disk.find_unheld(&deleted)? {
            moves.push(format!("{} (now {})", old.display(), new.display()));
        }
        if moves.is_empty() {
            return Ok(());
        }
        Err(Problem::failure(
            format!(
                "the run moved files to ignored places, which apply does not bring along, so it \
                 would only delete them: {}; nothing was applied",
                first_few(&moves, 20)
            ),
            format!(
                "move them yourself first, or copy them from {}; --force deletes them",
                self.run.place.workdir.display()
            ),
        ))
    }

    fn require_uncommitted_work_kept(
        &self,
        from: &TreeId,
        to: &TreeId,
        disk: &dyn Checkout,
    ) -> Result<()> {
        // Without a commit, nothing sets work in progress apart from the project.
        let Some(committed) = disk.committed() else {
            return Ok(());
        };
        let work = Uncommitted {
            trees: disk.trees(),
            committed: &committed,
            from,
            to,
            is_committed: &|path, version| disk.is_committed(path, version),
        };
        let lost = work.lost()?;
        if lost.is_empty() {
            return Ok(());
        }
        let id = &self.run.id;
        Err(Problem::failure(
            format!(
                "the run's changes would remove uncommitted work of yours in {}; nothing was applied",
                first_paths(&lost, 20)
            ),
            format!(
                "see them with `codeagent diff {id}`. `codeagent resume {id} \"…\"` can have your \
                 work put back; --force applies them anyway, and `codeagent undo {id}` reverses that"
            ),
        ))
    }

    /// The run's own changes of mode, and whatever an undo needs to put modes and folders back.
    fn bits_to_apply(&self, changes: &[Change], disk: &dyn Checkout) -> Vec<BitsMove> {
        let Some((start, later)) = self.timeline.checkpoints.split_first() else {
            return Vec::new();
        };
        let base = modes_keeping(start, later, |cause| !self.hands_over(cause));
        let now = &later.last().unwrap_or(start).modes;
        let own = base.changes_to(now);
        let mut paths: BTreeSet<&Path> = own.keys().map(AsRef::as_ref).collect();
        let mut deleted = BTreeSet::new();
        for change in changes {
            let [old, new] =
                [&change.old, &change.new].map(|side| side.as_ref().map(|file| file.mode));
            if old != new {
                paths.extend(change.path.ancestors());
            }
            if new.is_none() {
                deleted.insert(change.path.as_path());
            }
        }
        let mut moves = Vec::new();
        for path in paths {
            if path.to_str().is_none_or(str::is_empty) {
                continue;
            }
            let from = disk.bits(Side::Checkout, path);
            let was_changed = match (from, base.0.get(path)) {
                (Some(now), Some(then)) => now.permissions() != then.permissions(),
                (Some(now), None) => !base
                    .usual()
                    .is_some_and(|usual| is_usual(now.permissions(), usual)),
                (None, _) => false,
            };
            // A mode that the user has set meanwhile stays.
            let own_bits = if was_changed { None } else { own.get(path) };
            let to = match (own_bits, from) {
                (Some(Some(bits)), _) => Some(*bits),
                (_, Some(Bits::Folder(bits) | Bits::EmptyFolder(bits))) => Some(Bits::Folder(bits)),
                (Some(None), Some(Bits::File(_))) if !deleted.contains(path) => {
                    self.usual_bits(disk.trees(), path)
                }
                _ => None,
            };
            if from.is_some() || to.is_some() {
                moves.push(BitsMove {
                    path: path.to_owned(),
                    from,
                    to,
                });
            }
        }
        moves
    }

    fn usual_bits(&self, trees: &dyn Trees, path: &Path) -> Option<Bits> {
        let latest = self.timeline.checkpoints.last()?;
        let version = trees.version(&latest.tree, path).ok()??;
        super::rewind::usual_bits(&latest.modes, &version)
    }
}
