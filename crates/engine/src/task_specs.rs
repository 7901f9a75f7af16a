//! Fixes a task's spec at dispatch, renews it when a person asks, and loads it again for each use.

use crate::files::Files;
use crate::store::Store;
use crate::{EngineError, Task, TaskDetails, TaskId, TaskSpecParts, Workspace, variables};
use gate_checks::{Finding, Secrets, TaskRules, TaskSpec, Variables};
use gate_contract::Contract;
use gate_snapshot::{Snapshot, Tree, TreeId};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

const MOST_IGNORED_CODE: usize = 200;
const LONGEST_LISTED_DESCRIPTION: usize = 500;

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

pub(crate) struct TaskSpecs {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    /// Other machines judge, so what this one has installed plays no part.
    pub has_workers: bool,
}

impl TaskSpecs {
    /// The spec as the store has it.
    pub fn load(&self, task: &Task) -> Result<TaskSpec, EngineError> {
        self.assemble(&task.id, &task.details, self.store.contract(&task.id)?)
    }

    /// For a contract or details that the store may not have yet.
    pub fn assemble(
        &self,
        id: &TaskId,
        details: &TaskDetails,
        contract: Contract,
    ) -> Result<TaskSpec, EngineError> {
        let workspace = if details.is_uploaded {
            Workspace::Remote { mount_point: TaskSpec::mount_point(&details.workspace) }
        } else {
            Workspace::Local {
                path: details.workspace.clone(),
                dependencies: details.dependencies.clone(),
                has_committed_baseline: false,
            }
        };
        let baseline = self.files.baseline_of(details)?;
        let hidden_tests = match &details.hidden_tests {
            Some(tree) => Some(self.files.trees.load(tree)?),
            None => None,
        };
        let folder = self.files.folder(id);
        let parts = TaskSpecParts {
            contract,
            workspace,
            baseline,
            hidden_tests,
            host: details.host.clone().passing(variables::read(&folder, details)),
            folder: folder.path().to_owned(),
            cache: self.files.trees.cache(),
        };
        Ok(parts.assemble())
    }

    /// For text that does not come from the checks, which mask their own.
    pub fn secrets(
        &self,
        task: &Task,
        snapshot: Option<&Snapshot>,
    ) -> Result<Secrets, EngineError> {
        Ok(Secrets::of(&self.load(task)?, gate_languages::all(), snapshot))
    }

    /// Takes the contract's part of `details` from `terms`, and freezes its hidden tests.
    pub fn adopt(&self, terms: &Terms, details: &mut TaskDetails) -> Result<(), EngineError> {
        let Terms { contract, folder, .. } = terms;
        let description = contract.description.as_deref().unwrap_or_default();
        details.description = description.chars().take(LONGEST_LISTED_DESCRIPTION).collect();
        details.contract_digest = contract.digest();
        if details.is_uploaded {
            return self.adopt_uploaded_tests(terms, details);
        }
        details.hidden_folder =
            gate_checks::hidden_tests_folder(contract, folder.as_deref(), &details.workspace)
                .map_err(EngineError::Invalid)?;
        self.freeze_hidden_tests(details)
    }

    fn adopt_uploaded_tests(
        &self,
        terms: &Terms,
        details: &mut TaskDetails,
    ) -> Result<(), EngineError> {
        let has_hidden_tests = terms.contract.hidden_tests().is_some();
        if has_hidden_tests != terms.uploaded_tests.is_some() {
            return Err(EngineError::Invalid(
                "hidden tests must be uploaded if, and only if, the contract has `tests.hidden`"
                    .to_owned(),
            ));
        }
        details.hidden_tests = None;
        details.warnings.clear();
        if let Some(UploadedTests { tree, warning }) = &terms.uploaded_tests {
            details.hidden_tests = Some(self.files.uploaded_tree(tree)?.id().clone());
            details.warnings.extend(warning.clone().map(Finding::hidden_tests_readable));
        }
        Ok(())
    }

    pub fn freeze_hidden_tests(&self, details: &mut TaskDetails) -> Result<(), EngineError> {
        if details.is_uploaded {
            if details.hidden_tests.is_none() {
                return Ok(());
            }
            let refusal = "the runner can't read the hidden tests, which a relock takes anew. Give --contract too, and they are uploaded";
            return Err(EngineError::Invalid(refusal.to_owned()));
        }
        details.hidden_tests = None;
        details.warnings.clear();
        if let Some(folder) = &details.hidden_folder {
            let (tree, _) = self.files.trees.freeze(folder)?;
            details.hidden_tests = Some(tree.id().clone());
            let warning = gate_checks::readable_hidden_tests(
                &details.workspace,
                folder,
                gate_languages::all(),
            )?;
            details.warnings.extend(warning.map(Finding::hidden_tests_readable));
        }
        Ok(())
    }

    /// Freezes the workspace into `details`, and returns the brief.
    pub fn freeze_baseline(
        &self,
        id: &TaskId,
        details: &mut TaskDetails,
        contract: Contract,
    ) -> Result<String, EngineError> {
        if !details.is_uploaded {
            let (mut baseline, dependencies) = self.files.trees.freeze(&details.workspace)?;
            if self.has_workers {
                baseline = self.files.trees.for_travel(&baseline)?;
            }
            details.baseline = Some(baseline.id().clone());
            details.dependencies = dependencies;
        }
        details.awaits_baseline_run = !contract.tests.is_empty();

        let task_spec = self.assemble(id, details, contract)?;
        self.check(&task_spec, details)?;
        self.files.folder(id).clear()?;
        if !self.has_workers {
            rules_of(&task_spec)
                .record_environment()
                .map_err(|gate_error| EngineError::Internal(gate_error.reason))?;
        }
        gate_snapshot::make_durable(&task_spec.folder)?;
        if let Some(tasks) = task_spec.folder.parent() {
            fs::File::open(tasks)?.sync_all()?;
        }
        Ok(rules_of(&task_spec).brief(id.as_str(), details.submits_on_stop))
    }

    /// Moves what judges the work from `now` into the baseline, and returns those files. The agent's code stays a
    /// change, and is still judged as one.
    pub fn relock(
        &self,
        id: &TaskId,
        details: &mut TaskDetails,
        contract: &Contract,
        now: &Snapshot,
    ) -> Result<Vec<String>, EngineError> {
        let task_spec = self.assemble(id, details, contract.clone())?;
        let rules = rules_of(&task_spec);
        let judges = rules.judges(now);
        details.earlier_baselines.push((details.attempt, task_spec.baseline.id().clone()));
        details.baseline = Some(self.files.trees.rebase(now, &judges)?.id().clone());
        Ok(now.changes().keys().filter(|path| judges(path)).map(ToString::to_string).collect())
    }

    /// Refuses a spec that no work could meet. Also notes its digests in `details`.
    pub fn check(
        &self,
        task_spec: &TaskSpec,
        details: &mut TaskDetails,
    ) -> Result<(), EngineError> {
        if self.has_workers && !details.dependencies.is_empty() {
            require_environment(&task_spec.contract)?;
        }
        let rules = rules_of(task_spec);
        details.digests = Some((
            task_spec.baseline.manifest().digest().to_string(),
            rules.tests_digest().to_string(),
        ));
        details.ignored_code = rules.ignored_code().iter().map(ToString::to_string).collect();
        if details.ignored_code.len() > MOST_IGNORED_CODE {
            details.ignored_code = vec!["**".to_owned()];
        }
        if !self.has_workers
            && let Some(lack) = task_spec.lack()
        {
            return Err(EngineError::Invalid(lack));
        }
        match rules.mistake() {
            Some(mistake) => Err(EngineError::Invalid(mistake)),
            None => Ok(()),
        }
    }
}

pub(crate) fn rules_of(task_spec: &TaskSpec) -> TaskRules<'_> {
    TaskRules::of(task_spec, gate_languages::all())
}

/// For a workspace whose installed packages stay behind. Without them, honest work would be rejected.
pub(crate) fn require_environment(contract: &Contract) -> Result<(), EngineError> {
    if contract.environment.is_none() {
        return Err(EngineError::PackagesLeftBehind);
    }
    Ok(())
}
