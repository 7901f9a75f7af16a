//! A person's second look at verified work. It is recorded beside the verdict, which it never changes.

use crate::announcer::Announcer;
use crate::calls::Calls;
use crate::files::Files;
use crate::store::Store;
use crate::task::signed;
use crate::task_specs::TaskSpecs;
use crate::{Audit, Call, EngineError, Selection, State, Task, TaskId};
use gate_contract::Contract;
use gate_snapshot::{Change, Digest, RelPath, Tree};
use std::fs::File;
use std::io::{self, BufWriter, Seek};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

/// All that it takes to judge a task's verified attempt again.
pub struct TaskFiles {
    pub contract: Contract,
    pub deleted: Vec<String>,
    pub has_dependencies: bool,
    /// A tar file, with the folders `base`, `ignored`, `delivery` and `hidden`.
    pub archive: File,
}

pub(crate) struct Audits {
    pub store: Arc<Store>,
    pub files: Arc<Files>,
    pub announcer: Arc<Announcer>,
    pub calls: Arc<Calls>,
    pub task_specs: Arc<TaskSpecs>,
}

impl Audits {
    pub fn sample(
        &self,
        selection: &Selection,
        count: usize,
        seed: u64,
    ) -> Result<(Vec<Task>, usize), EngineError> {
        let mut candidates = Vec::new();
        // Only a task with a folder can have a diff, and there may be far fewer of those.
        for folder in self.files.task_folders() {
            let Ok(task) =
                folder.file_name().to_string_lossy().parse().and_then(|id| self.store.task(&id))
            else {
                continue;
            };
            let (id, details) = (&task.id, &task.details);
            let is_wanted =
                selection.covers(task.updated) && details.labels.include(&selection.labels);
            let is_kept = || self.files.folder(id).snapshot(details.attempt).exists();
            if task.state() == State::Verified
                && details.audits.is_empty()
                && is_wanted
                && is_kept()
            {
                let is_plain = self
                    .store
                    .latest_verdict(id)?
                    .is_none_or(|record| record.verdict.warnings().count() == 0);
                candidates.push(((is_plain, Digest::of(format!("{seed} {id}"))), task.id));
            }
        }
        candidates.sort_by_key(|(place, _)| *place);
        let drawn = candidates.iter().take(count).map(|(_, id)| self.store.task(id));
        Ok((drawn.collect::<Result<_, _>>()?, candidates.len()))
    }

    pub fn record(
        &self,
        call: &Call,
        escaped: bool,
        by: &str,
        note: &str,
    ) -> Result<Task, EngineError> {
        let (by, note) = signed(by, note)?;
        if escaped && note.is_empty() {
            return Err(EngineError::Invalid(
                "an escape needs a note that says what is wrong with the work".to_owned(),
            ));
        }
        let task = self.calls.once(call, "audit", |remember| {
            self.store.update(&call.id, |task| {
                let state = task.task().state();
                if state != State::Verified {
                    let id = &call.id;
                    return Err(EngineError::Unready(format!(
                        "the task `{id}` is {state}, and only verified work is audited"
                    )));
                }
                task.details().audits.push(Audit { escaped, by, note, time: SystemTime::now() });
                remember(task)
            })
        })?;
        tracing::info!(task = %task.id, attempt = task.details.attempt, escaped, "audited");
        self.announcer.announce_activity();
        Ok(task)
    }

    pub fn escaped_files(&self, id: &TaskId) -> Result<TaskFiles, EngineError> {
        let _no_collection = self.files.hold();
        let task = self.store.task(id)?;
        if !task.details.has_escaped() {
            return Err(EngineError::Unready(format!(
                "no audit says that the task `{id}` escaped. If it did, run `gate audit escaped {id} --note TEXT` first"
            )));
        }
        let snapshot = self.files.kept_snapshot(&task, task.details.attempt)?;
        let task_spec = self.task_specs.load(&task)?;
        let (deleted, written): (Vec<_>, Vec<_>) =
            snapshot.changes().iter().partition(|(_, change)| **change == Change::Deleted);

        let mut archive =
            tar::Builder::new(BufWriter::new(tempfile::tempfile_in(self.files.home())?));
        archive.follow_symlinks(false);
        let mut add = |folder: &str, tree: &dyn Tree, paths: Vec<&RelPath>| {
            let name = |path| Path::new(folder).join(path);
            paths
                .into_iter()
                .try_for_each(|path| archive.append_path_with_name(tree.location(path), name(path)))
        };
        let baseline = &*task_spec.baseline;
        add("base", baseline, baseline.manifest().paths().collect())?;
        add("ignored", baseline, baseline.ignored().paths().collect())?;
        add("delivery", &snapshot, written.into_iter().map(|(path, _)| path).collect())?;
        if let Some(hidden) = &task_spec.hidden_tests {
            add(
                "hidden",
                &**hidden,
                hidden.manifest().paths().chain(hidden.ignored().paths()).collect(),
            )?;
        }
        let mut archive = archive.into_inner()?.into_inner().map_err(io::Error::from)?;
        archive.rewind()?;
        Ok(TaskFiles {
            deleted: deleted.into_iter().map(|(path, _)| path.to_string()).collect(),
            has_dependencies: !snapshot.dependencies().is_empty()
                && task_spec.contract.environment.is_none(),
            contract: task_spec.contract,
            archive,
        })
    }
}
