//! The calls that take a task forward: creating it, starting it and submitting work.

use crate::calls::Calls;
use crate::files::Files;
use crate::run_queue::RunQueue;
use crate::runs::Runs;
use crate::state::Move;
use crate::store::{Store, Transaction};
use crate::task_specs::{TaskSpecs, require_environment};
use crate::{Call, EngineError, Labels, State, Task, TaskDetails, Terms, variables};
use gate_checks::Host;
use gate_snapshot::TreeId;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// A baseline that a client has sent.
pub struct Upload {
    pub tree: TreeId,
    /// The workspace has installed packages, which were not sent.
    pub has_dependencies: bool,
    /// The baseline is a commit, which the work may equal.
    pub allows_no_change: bool,
}

pub struct NewTask {
    pub terms: Terms,
    pub workspace: PathBuf,
    pub host: Host,
    pub token_digest: String,
    pub start: bool,
    pub submits_on_stop: bool,
    pub labels: Labels,
    pub upload: Option<Upload>,
}

pub(crate) struct Lifecycle {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    pub calls: Arc<Calls>,
    pub task_specs: Arc<TaskSpecs>,
    pub queue: Arc<RunQueue>,
    pub runs: Arc<Runs>,
}

impl Lifecycle {
    pub fn create(&self, call: &Call, new: NewTask) -> Result<Task, EngineError> {
        let (id, contract) = (&call.id, &new.terms.contract);
        self.calls.once(call, "create", |remember| {
            self.store.refuse_existing(id)?;
            self.files.refuse_when_full()?;
            let mut details = self.details_of(&new)?;
            let folder = self.files.folder(id);
            // A call that was never acknowledged may have left one.
            let _ = fs::remove_dir_all(folder.path());
            // The collector learns from the tasks' folders which trees are in use.
            fs::create_dir_all(folder.path())?;
            variables::keep(&folder, &mut details, contract, new.terms.variables.clone())?;
            let brief = if new.start {
                Some(self.task_specs.freeze_baseline(id, &mut details, contract.clone())?)
            } else {
                None
            };
            let task = self.store.create(id, details, contract, |transaction| {
                if let Some(brief) = &brief {
                    begin(transaction, brief)?;
                }
                remember(transaction)
            })?;
            self.runs.queue_baseline_run(&task);
            Ok(task)
        })
    }

    fn details_of(&self, new: &NewTask) -> Result<TaskDetails, EngineError> {
        let Some(workspace) = real_workspace(&new.workspace, new.upload.is_some()) else {
            return Err(EngineError::Invalid(format!(
                "the workspace {:?} is not the absolute path of a folder",
                new.workspace
            )));
        };
        let mut details = TaskDetails {
            labels: new.labels.clone().with_project_of(&workspace),
            workspace,
            token_digest: new.token_digest.clone(),
            host: new.host.clone(),
            submits_on_stop: new.submits_on_stop,
            ..TaskDetails::default()
        };
        if let Some(upload) = &new.upload {
            if upload.has_dependencies {
                require_environment(&new.terms.contract)?;
            }
            details.is_uploaded = true;
            // The client's tools are not this machine's.
            details.host = Host::current(gate_languages::all().reserved_variables());
            details.baseline = Some(self.files.uploaded_tree(&upload.tree)?.id().clone());
            details.allows_no_change = upload.allows_no_change;
        }
        self.task_specs.adopt(&new.terms, &mut details)?;
        Ok(details)
    }

    pub fn start(&self, call: &Call) -> Result<Task, EngineError> {
        let id = &call.id;
        self.calls.once(call, "start", |remember| {
            let mut task = self.store.task(id)?;
            task.check(Move::Start)?;
            if task.state() != State::Pending {
                return self.store.update(id, |transaction| {
                    transaction.make(Move::Start)?;
                    remember(transaction)
                });
            }
            self.files.refuse_when_full()?;
            let contract = self.store.contract(id)?;
            let brief = self.task_specs.freeze_baseline(id, &mut task.details, contract)?;
            let task = self.store.update(id, |transaction| {
                *transaction.details() = task.details;
                begin(transaction, &brief)?;
                remember(transaction)
            })?;
            self.runs.queue_baseline_run(&task);
            Ok(task)
        })
    }

    pub fn submit(&self, call: &Call, uploaded: &str) -> Result<(Task, u32), EngineError> {
        self.calls.once_with_attempt(call, "submit", |remember| {
            let task = self.store.task(&call.id)?;
            if task.state() != State::Rejected {
                task.check(Move::Submit)?;
            }
            self.files.refuse_when_full()?;
            let place = self.queue.reserve()?;
            let tree_digest = self.files.freeze_next_attempt(&task, uploaded)?;
            let task = self.store.update(&call.id, |transaction| {
                if transaction.task().state() == State::Rejected {
                    transaction.make(Move::Start)?;
                }
                transaction.details().attempt += 1;
                transaction.details().tree_digest = tree_digest.to_string();
                transaction.make(Move::Submit)?;
                remember(transaction)
            })?;
            self.runs.queue_verification(&task);
            drop(place);
            Ok(task)
        })
    }
}

/// The path of an uploaded workspace is another machine's, so only its form can be checked.
fn real_workspace(given: &Path, is_uploaded: bool) -> Option<PathBuf> {
    if !given.is_absolute() {
        return None;
    }
    if !is_uploaded {
        return given.canonicalize().ok().filter(|real| real.is_dir());
    }
    if given.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    Some(given.components().collect())
}

fn begin(transaction: &mut Transaction, brief: &str) -> Result<(), EngineError> {
    transaction.set_brief(brief)?;
    transaction.make(Move::Start)
}
