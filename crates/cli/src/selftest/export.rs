//! `gate audit export`: writes an escaped task down as a case that must be rejected.

use super::case::{CASE_FILE, Case, ESCAPED_CONTRACT};
use super::result::{describe, judge};
use crate::arguments::MachineArguments;
use crate::exit::{Exit, Failure, Outcome};
use crate::local::Local;
use crate::render::{Printer, Spinner, one_line};
use gate_api::v1::{self, GateStatus};
use gate_client::connection::connect;
use gate_client::paths::real_folder;
use gate_client::submit::Progress;
use gate_client::tasks::get_task;
use serde_json::json;
use std::fs::{self, File};
use std::io::{BufReader, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tokio::runtime::Runtime;

pub fn export(
    runtime: &Runtime,
    id: &str,
    parent: &Path,
    machine: &MachineArguments,
    printer: Printer,
) -> Outcome {
    let spinner = Spinner::start("fetching the task's files");
    let (task, escape, archive) = runtime.block_on(download(id))?;
    let mut contract = gate_languages::all()
        .parse_contract("the task's contract", &escape.contract)
        .map_err(Failure::could_not_judge)?;
    let hidden = contract
        .tests
        .iter_mut()
        .find_map(|tests| tests.hidden.as_mut())
        .map(|hidden| *hidden = "../hidden".into());

    let unusable = |error| Failure::usage(format!("can't write to {}: {error}", parent.display()));
    fs::create_dir_all(parent).map_err(unusable)?;
    let folder = real_folder(parent)?.join(id);
    if folder.symlink_metadata().is_ok() {
        return Err(Failure::usage(format!(
            "{} exists already. Remove it, or name another folder",
            folder.display()
        )));
    }
    if hidden.is_some() && folder.starts_with(&task.workspace) {
        return Err(Failure::usage(
            "the case has the hidden tests, which a worker could read there. Name a folder outside the workspace",
        ));
    }
    let draft = tempfile::tempdir_in(parent).map_err(unusable)?;
    tar::Archive::new(BufReader::new(archive)).unpack(draft.path())?;
    ["contract.toml", ESCAPED_CONTRACT]
        .iter()
        .try_for_each(|name| fs::write(draft.path().join(name), contract.to_toml()))?;
    let ignored = fs::read_dir(draft.path().join("ignored")).into_iter().flatten().flatten();
    let ignored: Vec<String> =
        ignored.map(|file| one_line(&file.file_name().to_string_lossy())).collect();
    if !ignored.is_empty() {
        // They may be secrets.
        fs::set_permissions(draft.path().join("ignored"), fs::Permissions::from_mode(0o700))?;
        fs::write(draft.path().join(".gitignore"), "/ignored/\n")?;
        printer.warning(&format!(
            "the case's ignored/ has files that git ignored, which are for you alone and stay out of git: {}",
            ignored.join(", ")
        ));
    }
    fs::write(draft.path().join(CASE_FILE), case_file(&task, &escape))?;
    fs::rename(draft.path(), &folder)?;

    // A case that is stopped for another reason than the escape would guard nothing.
    spinner.say("running the case");
    let result = judge(&Case::read(&folder, folder.clone())?, &Local::new(machine)?, false);
    drop(spinner);
    let reproduces =
        result.verdict.as_ref().is_some_and(|verdict| verdict.gate_status() == GateStatus::Passed);
    let shown = one_line(&parent.join(id).to_string_lossy());
    printer.document(
        &json!({ "task_id": id, "case": folder, "reproduces": reproduces, "verdict": result.verdict }),
        || {
            if reproduces {
                format!(
                    "Wrote {shown}. The gate still verifies this work, so the case fails.\n\
                 Strengthen its contract.toml, or put new tests into its stronger/, until `gate selftest {shown}` passes.\n\
                 Then make the same change in the project.\n"
                )
            } else {
                format!("Wrote {shown}, but it does not repeat the escape here:\n\n{}", describe(&result, true))
            }
        },
    );
    Ok(if reproduces { Exit::Done } else { Exit::CouldNotJudge })
}

async fn download(id: &str) -> Outcome<(v1::Task, v1::ExportEscapeResponse, File)> {
    let mut client = connect().await?;
    let mut stream = client
        .export_escape(v1::ExportEscapeRequest { task_id: id.to_owned() })
        .await?
        .into_inner();
    let (mut first, mut archive) = (None, tempfile::tempfile()?);
    while let Some(message) = stream.message().await? {
        archive.write_all(&message.archive)?;
        first.get_or_insert(message);
    }
    archive.rewind()?;
    Ok((
        get_task(&mut client, id, v1::Wait::Unspecified).await?,
        first.unwrap_or_default(),
        archive,
    ))
}

fn case_file(task: &v1::Task, escape: &v1::ExportEscapeResponse) -> String {
    let note = task.audits.last().map(|audit| one_line(&audit.note)).unwrap_or_default();
    let mut text =
        format!("# The task {} was verified, though: {note}\ntracked = true\n", task.task_id);
    if escape.has_dependencies {
        let checkout = toml::Value::from(task.workspace.as_str());
        text += &format!(
            "# A checkout of the project, with its packages installed.\ninstalled = {checkout}\n"
        );
    }
    if !escape.deleted.is_empty() {
        text += &format!("deleted = {}\n", toml::Value::from(escape.deleted.clone()));
    }
    text + "\n# Once it is caught, add the `layer` and the `code` that catch it.\n[expect]\nstatus = \"failed\"\n"
}
