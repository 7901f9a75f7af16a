//! `gate export` and `gate import`.

use crate::exit::{Exit, Failure, Outcome};
use crate::render::{Printer, one_line};
use gate_api::{Client, v1};
use gate_client::address;
use gate_client::paths::as_text;
use gate_engine::EngineError;
use gate_server::ServeError;
use serde_json::json;
use std::path::Path;

pub async fn export(mut client: Client, file: &Path, printer: Printer) -> Outcome {
    let path = as_text(std::path::absolute(file)?)?;
    client.export_state(v1::ExportStateRequest { path: path.clone() }).await?;
    printer.document(&json!({ "path": path }), || {
        format!(
            "Exported to {}. It has hidden tests too, so keep it from workers.\n",
            one_line(&path)
        )
    });
    Ok(Exit::Done)
}

/// Not a call, since no call may set a task's state.
pub fn import(file: &Path, printer: Printer) -> Outcome {
    let tasks = gate_server::import(&address::home()?, file).map_err(|error| match error {
        ServeError::AlreadyRunning(_) => {
            Failure::usage(format!("{error}. Stop it first; runner.pid there has its process id"))
        }
        ServeError::Engine(EngineError::Invalid(_)) => Failure::usage(error),
        _ => Failure::could_not_judge(error),
    })?;
    printer.document(&json!({ "tasks": tasks }), || format!("Tasks imported: {tasks}\n"));
    Ok(Exit::Done)
}
