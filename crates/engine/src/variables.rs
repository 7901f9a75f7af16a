//! Keeps a task's variables. Their values lie in a file of the task's folder, so that neither the store nor an export
//! has them, and so that they go when the task's files are collected.

use crate::folders::{TaskFolder, VALUES_FILE};
use crate::task::VariableNames;
use crate::{EngineError, Task, TaskDetails};
use gate_checks::{Code, GateError, Variables};
use gate_contract::Contract;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

/// Lays `offered` over the task's variables, and keeps what `contract` names.
pub(crate) fn keep(
    folder: &TaskFolder,
    details: &mut TaskDetails,
    contract: &Contract,
    offered: Variables,
) -> Result<(), EngineError> {
    let reserved = gate_languages::all().reserved_variables();
    let Variables { passed, withheld } =
        read(folder, details).updated_by(offered).narrowed_to(contract, reserved);
    if let Some((name, _)) = passed.iter().find(|(_, value)| value.contains('\0')) {
        return Err(EngineError::Invalid(format!(
            "the value of {name} has a NUL, which no program can be given"
        )));
    }
    let mut version = details.variables.version;
    if !passed.is_empty() {
        version += 1;
        write_values(folder, version, &passed)?;
    }
    details.variables = VariableNames { passed: passed.into_keys().collect(), withheld, version };
    Ok(())
}

/// A value that is no longer kept is absent.
pub(crate) fn read(folder: &TaskFolder, details: &TaskDetails) -> Variables {
    let names = &details.variables;
    let passed =
        if names.passed.is_empty() { BTreeMap::new() } else { read_values(folder, names.version) };
    Variables { passed, withheld: names.withheld.clone() }
}

/// Without its values, the task's tests would fail through no fault of the work.
pub(crate) fn require(folder: &TaskFolder, task: &Task) -> Result<(), GateError> {
    let Task { id, details, .. } = task;
    let (named, kept) = (&details.variables.passed, read(folder, details).passed);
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

fn values_file(folder: &TaskFolder, version: u32) -> PathBuf {
    folder.path().join(format!("{VALUES_FILE}{version}.json"))
}

fn read_values(folder: &TaskFolder, version: u32) -> BTreeMap<String, String> {
    let bytes = fs::read(values_file(folder, version)).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

fn write_values(
    folder: &TaskFolder,
    version: u32,
    values: &BTreeMap<String, String>,
) -> io::Result<()> {
    let path = values_file(folder, version);
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
    file.write_all(&serde_json::to_vec(values)?)?;
    file.sync_all()?;
    for parent in path.ancestors().skip(1).take(2) {
        File::open(parent)?.sync_all()?;
    }
    Ok(())
}
