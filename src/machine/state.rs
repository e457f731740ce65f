//! All that is known of a run. The other files of `machine` change it and ask questions of it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use super::batch_budget::BatchBudget;
use super::detour_log::DetourLog;
use super::failure::RequestFailure;
use super::gate::{SetupStage, TrialMemory};
use super::hook_progress::HookProgress;
use super::open_call::OpenCall;
use super::operation::{FinishedOperation, PendingOperation};
use super::streaks::Streaks;
use super::visits::VisitedHosts;
use super::{Ledger, Timeline};
use crate::context::TokenGauge;
use crate::domain::*;

/// A read-only view of a run: what the entries of its journal add up to.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub(crate) run: RunSpec,
    pub(crate) phase: Phase,
    /// Why the run is at rest, while it is.
    pub(crate) ending: Option<Ending>,
    /// The number of entries folded in.
    pub(crate) seq: u64,
    pub(crate) created_at: Millis,
    pub(crate) updated_at: Millis,
    pub(crate) prompt: Option<Arc<Prompt>>,
    /// The checks that were detected when the run was prepared.
    pub(crate) checks: Vec<Check>,
    pub(crate) timeline: Timeline,
    /// Changes whenever requests stop extending the ones before.
    pub(crate) epoch: u32,
    /// All that the run has spent. A rollback refunds nothing.
    pub(crate) spent: Spent,
    /// Commands that go on in the background, by job number.
    pub(crate) jobs: BTreeMap<u64, String>,
    /// The jobs that were started on a terminal.
    pub(crate) terminals: std::collections::BTreeSet<u64>,
    /// Estimates a request's tokens from its bytes.
    pub(crate) gauge: TokenGauge,
    /// The hash of each file as the model last saw it whole.
    pub(crate) seen: HashMap<PathBuf, Digest>,
    pub(crate) ledger: Ledger,
    /// Remarks for the user, which the summary lists.
    pub(crate) notes: Vec<String>,
    /// How many rollbacks there have been.
    pub(crate) rollbacks: u32,
    /// Commands that may have installed packages.
    pub(crate) installs: Vec<Install>,
    /// Whether the run's changes were applied or discarded.
    pub(crate) disposal: Option<Disposal>,
    /// While the run is planning: the mode that follows once a person accepts its plan.
    pub(crate) planning: Option<Mode>,
    /// The commit at which we left the run's branch.
    pub(crate) tip: Option<String>,
    /// The commit of the latest apply. `None` if that did not get as far as a commit.
    pub(crate) commit: Option<Commit>,
    /// The tree whose changes `diff` lists, and the branch holds.
    pub(super) listed: Option<TreeId>,
    pub(super) diff: Vec<DiffStat>,
    /// The changed files that the run's branch does not hold.
    pub(super) not_on_branch: Vec<PathBuf>,
    /// Files that either the run or the user changed.
    pub(super) unclear: Vec<Unclear>,
    /// In a conversation, what was spent before the latest message. The budget counts from there.
    pub(super) spent_before_turn: Spent,
    pub(super) batch: BatchBudget,
    pub(super) hooks: HookProgress,
    pub(super) setup: SetupStage,
    pub(super) memory: TrialMemory,
    /// For each sub-agent, the last entry of its journal whose checkpoints have been taken over.
    pub(super) followed: BTreeMap<RunId, u64>,
    /// Notices that came while the run was at rest. The model gets them with the next message.
    pub(super) asides: Vec<String>,
    /// Which of the models in the settings is in use: 0, or a fallback.
    pub(super) model_index: usize,
    /// The last reply's calls that have no result yet.
    pub(super) calls: VecDeque<OpenCall>,
    /// Messages that join the conversation once every call has its result.
    pub(super) queued: Vec<Message>,
    /// No process has been at work in the workspace since the last rest or crash.
    pub(super) away: bool,
    /// The last entry is a checkpoint that was taken just now, not while the model thought.
    pub(super) just_looked: bool,
    pub(super) failure: Option<RequestFailure>,
    pub(super) streaks: Streaks,
    pub(super) detours: DetourLog,
    pub(super) visited: VisitedHosts,
    /// Why, and on which tree, the gate has sent the model back since a person last spoke.
    pub(super) sent_back: Vec<(Doubt, TreeId)>,
    /// The operations that can be undone, the latest last.
    pub(super) operations: Vec<FinishedOperation>,
    pub(super) pending: Option<PendingOperation>,
}

impl State {
    pub(super) fn new(run: RunSpec, at: Millis) -> Self {
        let mut timeline = Timeline::default();
        timeline.push(Message::User {
            text: run.task.clone(),
            images: run.images.clone(),
        });
        Self {
            run,
            phase: Phase::Queued,
            ending: None,
            seq: 1,
            created_at: at,
            updated_at: at,
            prompt: None,
            checks: Vec::new(),
            timeline,
            epoch: 0,
            spent: Spent::default(),
            seen: HashMap::new(),
            ledger: Ledger::default(),
            notes: Vec::new(),
            rollbacks: 0,
            disposal: None,
            planning: None,
            tip: None,
            commit: None,
            jobs: BTreeMap::new(),
            terminals: Default::default(),
            listed: None,
            diff: Vec::new(),
            not_on_branch: Vec::new(),
            unclear: Vec::new(),
            gauge: TokenGauge::default(),
            spent_before_turn: Spent::default(),
            batch: BatchBudget::Untallied,
            hooks: HookProgress::default(),
            setup: SetupStage::Due,
            memory: TrialMemory::default(),
            installs: Vec::new(),
            followed: BTreeMap::new(),
            asides: Vec::new(),
            model_index: 0,
            calls: VecDeque::new(),
            queued: Vec::new(),
            away: true,
            just_looked: false,
            failure: None,
            streaks: Streaks::default(),
            detours: DetourLog::default(),
            visited: VisitedHosts::default(),
            sent_back: Vec::new(),
            operations: Vec::new(),
            pending: None,
        }
    }
}
