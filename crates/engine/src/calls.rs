//! What clients can ask of the engine. These calls block, since they copy files and wait for the disk.

use crate::folders::TaskFolder;
use crate::state::Move;
use crate::store::Transaction;
use crate::{AttemptRecord, Engine, EngineError, Labels, Log, State, Task, TaskDetails, TaskId};
use gate_checks::{Finding, Host, TaskSpec, Variables};
use gate_contract::Contract;
use gate_snapshot::{Tree, TreeId};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

const LONGEST_REQUEST_ID: usize = 128;
const MOST_IGNORED_CODE: usize = 200;
const LONGEST_LISTED_DESCRIPTION: usize = 500;

/// A call that changes a task. One that repeats an earlier `request_id` changes nothing.
pub struct Call {
    pub id: TaskId,
    pub request_id: String,
}

/// A contract, and the folder that its hidden tests are relative to.
pub struct Terms {
    pub contract: Contract,
    pub folder: Option<PathBuf>,
    /// In place of that folder's, for a workspace on another machine.
    pub uploaded_tests: Option<UploadedTests>,
    /// Those of whoever gives the contract. Only the values that it names are kept.
    pub variables: Variables,
}

/// Hidden tests that a client has sent.
pub struct UploadedTests {
    pub tree: TreeId,
    /// Only the client can tell whether the agent can read them.
    pub warning: Option<String>,
}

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

pub struct Page {
    pub tasks: Vec<Task>,
    /// Pass it as `before` for the next page.
    pub next: Option<u64>,
}

impl Engine {
    pub fn create(self: &Arc<Self>, call: &Call, new: NewTask) -> Result<Task, EngineError> {
        let NewTask {
            terms,
            workspace,
            host,
            token_digest,
            start,
            submits_on_stop,
            labels,
            upload,
        } = new;
        let created = self.once(call, "create", |remember| {
            self.store.refuse_existing(&call.id)?;
            self.refuse_when_full()?;
            let is_plain =
                workspace.components().all(|part| part != std::path::Component::ParentDir);
            let real = match upload {
                Some(_) => Some(workspace.components().collect()).filter(|_| is_plain),
                None => workspace.canonicalize().ok().filter(|real| real.is_dir()),
            };
            let real = real.filter(|_| workspace.is_absolute());
            let workspace = real.ok_or_else(|| {
                EngineError::Invalid(format!(
                    "the workspace {workspace:?} is not the absolute path of a folder"
                ))
            })?;
            let labels = labels.with_project_of(&workspace);
            let mut details = TaskDetails {
                workspace,
                token_digest,
                host,
                submits_on_stop,
                labels,
                ..TaskDetails::default()
            };
            if let Some(upload) = &upload {
                refuse_lost_packages(&terms.contract, upload.has_dependencies)?;
                // The client's tools are not this machine's.
                (details.is_uploaded, details.host) = (true, Host::current());
                (details.baseline, details.allows_no_change) =
                    (Some(self.uploaded_tree(&upload.tree)?.id().clone()), upload.allows_no_change);
            }
            self.adopt(&terms, &mut details)?;
            let folder = TaskFolder::new(&self.home, &call.id);
            // A call that was never acknowledged may have left one.
            let _ = fs::remove_dir_all(folder.path());
            // The collector learns from the tasks' folders which trees are in use.
            fs::create_dir_all(folder.path())?;
            self.keep_variables(&call.id, &mut details, &terms.contract, terms.variables.clone())?;
            let brief = start
                .then(|| self.freeze_baseline(&call.id, &mut details, terms.contract.clone()))
                .transpose()?;
            let task = self.store.create(&call.id, details, &terms.contract, |task| {
                brief.map_or(Ok(()), |brief| begin(task, &brief))?;
                remember(task)
            })?;
            self.queue_baseline_run(&task);
            Ok(task)
        });
        created.map(|(task, _)| task)
    }

    pub fn start(self: &Arc<Self>, call: &Call) -> Result<Task, EngineError> {
        let started = self.once(call, "start", |remember| {
            let mut task = self.store.task(&call.id)?;
            task.check(Move::Start)?;
            if task.state() != State::Pending {
                return self
                    .store
                    .update(&call.id, |task| task.make(Move::Start).and_then(|()| remember(task)));
            }
            self.refuse_when_full()?;
            let brief =
                self.freeze_baseline(&call.id, &mut task.details, self.store.contract(&call.id)?)?;
            let task = self.store.update(&call.id, |transaction| {
                *transaction.details() = task.details;
                begin(transaction, &brief).and_then(|()| remember(transaction))
            })?;
            self.queue_baseline_run(&task);
            Ok(task)
        });
        started.map(|(task, _)| task)
    }

    /// Also returns the submission's number, which for a repeated call may not be the task's latest.
    pub fn submit(
        self: &Arc<Self>,
        call: &Call,
        uploaded: &str,
    ) -> Result<(Task, u32), EngineError> {
        self.once(call, "submit", |remember| {
            let task = self.store.task(&call.id)?;
            if task.state() != State::Rejected {
                task.check(Move::Submit)?;
            }
            self.refuse_when_full()?;
            let place = self.runs.reserve(self.settings.queue)?;
            let destination =
                TaskFolder::new(&self.home, &call.id).snapshot(task.details.attempt + 1);
            let tree_digest = self.freeze_work(&task, uploaded, &destination)?.to_string();
            let task = self.store.update(&call.id, |transaction| {
                if transaction.task().state() == State::Rejected {
                    transaction.make(Move::Start)?;
                }
                let details = transaction.details();
                (details.attempt, details.tree_digest) = (details.attempt + 1, tree_digest);
                transaction.make(Move::Submit).and_then(|()| remember(transaction))
            })?;
            self.queue_verification(&task);
            drop(place);
            Ok(task)
        })
    }

    /// Carries out `act` unless this call has been, and returns the task with the attempt that was the latest then.
    /// `act` must hand its transaction to the function that it is given.
    pub(crate) fn once(
        &self,
        call: &Call,
        verb: &str,
        act: impl FnOnce(
            &dyn Fn(&mut Transaction) -> Result<(), EngineError>,
        ) -> Result<Task, EngineError>,
    ) -> Result<(Task, u32), EngineError> {
        if call.request_id.len() > LONGEST_REQUEST_ID {
            return Err(EngineError::Invalid(format!(
                "a request id has at most {LONGEST_REQUEST_ID} bytes"
            )));
        }
        let _turn = self.take_turn(&call.id);
        let _trees = self.trees_in_use.read().unwrap_or_else(PoisonError::into_inner);
        match self.store.request(&call.id, &call.request_id)? {
            Some((done, attempt)) if done == verb => Ok((self.store.task(&call.id)?, attempt)),
            Some((done, _)) => Err(EngineError::Invalid(format!(
                "this request id was used to {done} the task. Give each call its own"
            ))),
            None => act(&|task| task.remember(&call.request_id, verb))
                .map(|task| (task.clone(), task.details.attempt)),
        }
    }

    /// Takes the contract's part of `details` from `terms`, and freezes its hidden tests.
    pub(crate) fn adopt(
        &self,
        terms: &Terms,
        details: &mut TaskDetails,
    ) -> Result<(), EngineError> {
        let Terms { contract, folder, uploaded_tests, .. } = terms;
        details.description = contract
            .description
            .iter()
            .flat_map(|text| text.chars())
            .take(LONGEST_LISTED_DESCRIPTION)
            .collect();
        details.contract_digest = contract.digest();
        if details.is_uploaded {
            if contract.tests.as_ref().is_some_and(|tests| tests.hidden.is_some())
                != uploaded_tests.is_some()
            {
                return Err(EngineError::Invalid(
                    "hidden tests must be uploaded if, and only if, the contract has `tests.hidden`".to_owned(),
                ));
            }
            (details.hidden_tests, details.warnings) = (None, Vec::new());
            if let Some(UploadedTests { tree, warning }) = uploaded_tests {
                details.hidden_tests = Some(self.uploaded_tree(tree)?.id().clone());
                details.warnings.extend(warning.clone().map(Finding::hidden_tests_readable));
            }
            return Ok(());
        }
        details.hidden_folder =
            gate_checks::hidden_tests_folder(contract, folder.as_deref(), &details.workspace)
                .map_err(EngineError::Invalid)?;
        self.freeze_hidden_tests(details)
    }

    pub(crate) fn freeze_hidden_tests(&self, details: &mut TaskDetails) -> Result<(), EngineError> {
        if details.is_uploaded {
            let refusal = "the runner can't read the hidden tests, which a relock takes anew. Give --contract too, and they are uploaded";
            return details
                .hidden_tests
                .as_ref()
                .map_or(Ok(()), |_| Err(EngineError::Invalid(refusal.to_owned())));
        }
        let frozen =
            details.hidden_folder.as_ref().map(|folder| self.trees.freeze(folder)).transpose()?;
        details.hidden_tests = frozen.map(|(tree, _)| tree.id().clone());
        details.warnings.clear();
        if let Some(folder) = &details.hidden_folder {
            let warning = gate_checks::readable_hidden_tests(&details.workspace, folder)?;
            details.warnings.extend(warning.map(Finding::hidden_tests_readable));
        }
        Ok(())
    }

    pub(crate) fn refuse_when_full(&self) -> Result<(), EngineError> {
        if gate_sandbox::free_disk(&self.home) < gate_sandbox::RESERVED_DISK {
            Err(EngineError::disk_full())
        } else {
            Ok(())
        }
    }

    pub fn task(&self, id: &TaskId) -> Result<Task, EngineError> {
        self.store.task(id)
    }

    pub fn brief(&self, id: &TaskId) -> Result<Option<String>, EngineError> {
        self.store.brief(id)
    }

    /// The verdicts that `task` had when it was read, though it may have moved on since.
    pub fn attempts(&self, task: &Task) -> Result<Vec<AttemptRecord>, EngineError> {
        self.store
            .attempts(&task.id, 0..=task.details.attempt - u32::from(task.state().awaits_verdict()))
            .collect()
    }

    pub fn logs(&self, id: &TaskId, attempt: u32) -> Vec<Log> {
        TaskFolder::new(&self.home, id).read_logs(attempt)
    }

    /// How many tasks are in each state.
    pub fn counts(&self) -> Result<Vec<(State, u64)>, EngineError> {
        self.store.counts()
    }

    pub fn latest_verdict(&self, id: &TaskId) -> Result<Option<AttemptRecord>, EngineError> {
        self.store.attempts(id, 0..=u32::MAX).next_back().transpose()
    }

    /// Up to `size` tasks, newest first.
    pub fn list(
        &self,
        state: Option<State>,
        size: usize,
        before: Option<u64>,
    ) -> Result<Page, EngineError> {
        let mut tasks = Vec::new();
        for entry in self.store.ids_by_age(state, before.unwrap_or(u64::MAX)) {
            let (created, id) = entry?;
            let task = self.store.task(&id)?;
            if state.is_some_and(|state| task.state() != state) {
                continue;
            }
            if tasks.len() == size {
                return Ok(Page { tasks, next: Some(created + 1) });
            }
            tasks.push(task);
        }
        Ok(Page { tasks, next: None })
    }

    /// Freezes the workspace into `details`, and returns the brief.
    fn freeze_baseline(
        &self,
        id: &TaskId,
        details: &mut TaskDetails,
        contract: Contract,
    ) -> Result<String, EngineError> {
        if !details.is_uploaded {
            let (baseline, dependencies) = self.trees.freeze(&details.workspace)?;
            let baseline = if self.settings.workers.is_some() {
                self.trees.for_travel(&baseline)?
            } else {
                baseline
            };
            (details.baseline, details.dependencies) = (Some(baseline.id().clone()), dependencies);
        }
        details.awaits_baseline_run = contract.tests.is_some();

        let task_spec = self.task_spec(id, details, contract)?;
        self.check_task_spec(&task_spec, details)?;
        TaskFolder::new(&self.home, id).clear()?;
        if self.settings.workers.is_none() {
            task_spec.record_environment().map_err(|fault| EngineError::Internal(fault.reason))?;
        }
        gate_snapshot::make_durable(&task_spec.folder)?;
        task_spec.folder.parent().map_or(Ok(()), |tasks| fs::File::open(tasks)?.sync_all())?;
        Ok(task_spec.brief(id.as_str(), details.submits_on_stop))
    }

    /// Also notes its digests in `details`.
    pub(crate) fn check_task_spec(
        &self,
        task_spec: &TaskSpec,
        details: &mut TaskDetails,
    ) -> Result<(), EngineError> {
        refuse_lost_packages(
            &task_spec.contract,
            self.settings.workers.is_some() && !details.dependencies.is_empty(),
        )?;
        details.digests = Some((
            task_spec.baseline.manifest().digest().to_string(),
            task_spec.tests_digest().to_string(),
        ));
        details.ignored_code = task_spec.ignored_code().iter().map(ToString::to_string).collect();
        if details.ignored_code.len() > MOST_IGNORED_CODE {
            details.ignored_code = vec!["**".to_owned()];
        }
        let lack = task_spec.lack().filter(|_| self.settings.workers.is_none());
        lack.or_else(|| task_spec.mistake())
            .map_or(Ok(()), |mistake| Err(EngineError::Invalid(mistake)))
    }

    /// For temporary files, which each start clears.
    pub fn scratch(&self) -> PathBuf {
        self.home.join("scratch")
    }

    pub(crate) fn task_spec(
        &self,
        id: &TaskId,
        details: &TaskDetails,
        contract: Contract,
    ) -> Result<TaskSpec, EngineError> {
        Ok(TaskSpec {
            workspace: if details.is_uploaded {
                TaskSpec::mount_point(&details.workspace)
            } else {
                details.workspace.clone()
            },
            is_remote: details.is_uploaded,
            installed: None,
            has_committed_baseline: false,
            baseline: self.baseline_of(details)?,
            dependencies: if contract.environment.is_some() {
                Vec::new()
            } else {
                details.dependencies.clone()
            },
            contract,
            hidden_tests: details
                .hidden_tests
                .as_ref()
                .map(|tree| self.trees.load(tree))
                .transpose()?,
            approved: Vec::new(),
            cache: self.trees.cache(),
            host: details.host.clone().passing(self.variables(id, details)),
            folder: TaskFolder::new(&self.home, id).path().to_owned(),
        })
    }

    pub(crate) fn baseline_of(
        &self,
        details: &TaskDetails,
    ) -> Result<Arc<gate_snapshot::Baseline>, EngineError> {
        Ok(self.trees.load(
            details
                .baseline
                .as_ref()
                .ok_or_else(|| EngineError::Internal("the task has no baseline".to_owned()))?,
        )?)
    }

    pub(crate) fn take_turn<'a>(&'a self, id: &'a TaskId) -> Turn<'a> {
        let (changing, freed) = &self.changing;
        let changing = changing.lock().unwrap_or_else(PoisonError::into_inner);
        freed
            .wait_while(changing, |changing| changing.contains(id))
            .unwrap_or_else(PoisonError::into_inner)
            .insert(id.clone());
        Turn(self, id)
    }
}

/// Without its packages, honest work would be rejected.
fn refuse_lost_packages(contract: &Contract, are_left_behind: bool) -> Result<(), EngineError> {
    if !are_left_behind || contract.environment.is_some() {
        return Ok(());
    }
    Err(EngineError::Invalid(
        "the workspace has a virtual environment or a node_modules, and those don't travel to the machine that judges. \
         Add [environment] to the contract, with a `setup` command such as \"uv sync\" or \"npm ci\". \
         `setup = \"true\"` uses that machine's own tools"
            .to_owned(),
    ))
}

fn begin(task: &mut Transaction, brief: &str) -> Result<(), EngineError> {
    task.set_brief(brief)?;
    task.make(Move::Start)
}

pub(crate) struct Turn<'a>(&'a Engine, &'a TaskId);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (changing, freed) = &self.0.changing;
        changing.lock().unwrap_or_else(PoisonError::into_inner).remove(self.1);
        freed.notify_all();
    }
}
