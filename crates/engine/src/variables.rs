//! Keeps a task's variables. Their values lie in a file of the task's folder, so that neither the store nor an export
//! has them, and so that they go when the task's files are collected.

use crate::folders::{TaskFolder, VALUES_FILE};
use crate::task::VariableNames;
use crate::{Engine, EngineError, Task, TaskDetails, TaskId};
use gate_checks::{Code, GateError, Secrets, Variables};
use gate_contract::Contract;
use gate_snapshot::Snapshot;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

impl Engine {
    /// Lays `offered` over the task's variables, and keeps what `contract` names.
    pub(crate) fn keep_variables(
        &self,
        id: &TaskId,
        details: &mut TaskDetails,
        contract: &Contract,
        offered: Variables,
    ) -> Result<(), EngineError> {
        let Variables { passed, withheld } =
            self.variables(id, details).updated_by(offered).narrowed_to(contract);
        if let Some((name, _)) = passed.iter().find(|(_, value)| value.contains('\0')) {
            return Err(EngineError::Invalid(format!(
                "the value of {name} has a NUL, which no program can be given"
            )));
        }
        let mut version = details.variables.version;
        if !passed.is_empty() {
            version += 1;
            self.write_values(id, version, &passed)?;
        }
        details.variables =
            VariableNames { passed: passed.into_keys().collect(), withheld, version };
        Ok(())
    }

    /// A value that is no longer kept is absent.
    pub(crate) fn variables(&self, id: &TaskId, details: &TaskDetails) -> Variables {
        let names = &details.variables;
        let passed = if names.passed.is_empty() {
            BTreeMap::new()
        } else {
            self.read_values(id, names.version)
        };
        Variables { passed, withheld: names.withheld.clone() }
    }

    /// Without its values, the task's tests would fail through no fault of the work.
    pub(crate) fn require_variables(
        &self,
        id: &TaskId,
        details: &TaskDetails,
    ) -> Result<(), GateError> {
        let (named, kept) = (&details.variables.passed, self.variables(id, details).passed);
        let lost: Vec<&str> =
            named.iter().filter(|name| !kept.contains_key(*name)).map(String::as_str).collect();
        if lost.is_empty() {
            return Ok(());
        }
        let reason = format!(
            "the task has lost {}, since no export has the values of `sandbox.pass_env`",
            lost.join(", ")
        );
        let fix = format!(
            "That is not the work's doing. Run `gate dispute {id} --reason TEXT`. A person then sets the variables, and \
             runs `gate resume {id} --contract FILE`."
        );
        Err(GateError::new(Code::EnvironmentMissing, reason, fix))
    }

    /// For text that does not come from the checks, which mask their own.
    pub(crate) fn secrets(
        &self,
        task: &Task,
        snapshot: Option<&Snapshot>,
    ) -> Result<Secrets, EngineError> {
        let task_spec = self.task_spec(&task.id, &task.details, self.store.contract(&task.id)?)?;
        Ok(Secrets::of(&task_spec, snapshot))
    }

    fn values_file(&self, id: &TaskId, version: u32) -> PathBuf {
        TaskFolder::new(&self.home, id).path().join(format!("{VALUES_FILE}{version}.json"))
    }

    fn read_values(&self, id: &TaskId, version: u32) -> BTreeMap<String, String> {
        let bytes = fs::read(self.values_file(id, version)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    fn write_values(
        &self,
        id: &TaskId,
        version: u32,
        values: &BTreeMap<String, String>,
    ) -> io::Result<()> {
        let path = self.values_file(id, version);
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        file.write_all(&serde_json::to_vec(values)?)?;
        file.sync_all()?;
        for folder in path.ancestors().skip(1).take(2) {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    }
}
