//! `gate worker`: which workers a runner believes.

use crate::exit::{Exit, Failure, Outcome};
use crate::render::{Printer, one_line};
use clap::Subcommand;
use gate_api::v1;
use gate_client::connection::connect;
use serde_json::json;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

#[derive(Subcommand)]
pub enum WorkerCommand {
    /// Make a key whose results the runner accepts, for `gate-runner worker --key`. Several workers may share one
    Add {
        name: String,
        /// The new file for it [default: NAME.key]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Accept no more results that are signed with this key
    Remove { name: String },
    /// List the keys, and the workers that are up
    List,
}

pub async fn run(command: WorkerCommand, printer: Printer) -> Outcome {
    let mut client = connect().await?;
    match command {
        WorkerCommand::Add { name, key } => {
            let path = key.unwrap_or_else(|| format!("{name}.key").into());
            // First, since the runner gives a key out only once.
            let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
            let mut file = file.map_err(|error| {
                Failure::usage(format!("can't create {}: {error}", path.display()))
            })?;
            let added = client
                .add_worker(v1::AddWorkerRequest { name: name.clone() })
                .await
                .inspect_err(|_| drop(fs::remove_file(&path)))?;
            file.write_all(added.into_inner().credential.as_bytes())
                .and_then(|()| file.sync_all())?;
            let shown = one_line(&path.to_string_lossy());
            printer.document(&json!({ "name": name, "key": path }), || {
                format!("Wrote {shown}. Whoever has it can verify any work, so keep it from agents.\nOn the worker's machine: gate-runner worker --nats URL --key {shown}\n")
            });
        }
        WorkerCommand::Remove { name } => {
            client.remove_worker(v1::RemoveWorkerRequest { name: name.clone() }).await?;
            printer.document(&json!({ "name": name }), || {
                format!("Results from {name} are no longer accepted.\n")
            });
        }
        WorkerCommand::List => {
            let v1::GetRunnerResponse { worker_keys, fleet, .. } =
                client.get_runner(v1::GetRunnerRequest {}).await?.into_inner();
            printer.document(&json!({ "keys": worker_keys, "fleet": fleet }), || {
                let workers = fleet.iter().flat_map(|fleet| &fleet.workers);
                let idle = worker_keys
                    .iter()
                    .filter(|name| workers.clone().all(|worker| worker.name != **name));
                let lines =
                    workers.clone().map(describe).chain(idle.map(|name| format!("{name}: not up")));
                let note = if fleet.is_none() {
                    "The runner has no --nats, so it makes its runs itself.\n"
                } else if worker_keys.is_empty() {
                    "No worker has a key. `gate worker add NAME` makes one.\n"
                } else {
                    ""
                };
                lines.map(|line| one_line(&line) + "\n").collect::<String>() + note
            });
        }
    }
    Ok(Exit::Done)
}

pub fn describe(worker: &v1::Worker) -> String {
    let v1::Worker { name, instance, version, isolation, jobs, running } = worker;
    format!(
        "{name} at {instance}: {running} running, --jobs {jobs}, {isolation} isolation, gate {version}"
    )
}
