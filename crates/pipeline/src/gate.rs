//! The calls to the daemon, made from a run's own thread.

use crate::checkpoint::{TICK, random_name};
use crate::error::{Outcome, Trouble};
use gate_api::Client;
use gate_api::v1::{self, TaskState, Wait};
use std::path::PathBuf;
use tokio::runtime::Handle;
use tonic::{Response, Status};

/// How the program that hosts the pipeline reaches its daemon.
pub struct Runner {
    /// For agents, as their `GATE_ADDR`.
    pub address: String,
    /// One with worker threads.
    pub runtime: Handle,
    pub link: Box<dyn Link>,
}

/// These block.
pub trait Link: Sync {
    fn connect(&self) -> Result<Client, Trouble>;
    /// Gives `request` the variables that say where tools are, and those that its contract names.
    fn add_variables(&self, request: &mut v1::CreateTaskRequest) -> Result<(), Trouble>;
    /// If the daemon is on another machine, sends it the baseline, and has `request` name that.
    fn upload_baseline(&self, request: &mut v1::CreateTaskRequest) -> Result<(), Trouble>;
    /// The same for a task's work. Returns what names the upload, which is empty if none was needed.
    fn upload_work(&self, task_id: &str) -> Result<String, Trouble>;
}

#[derive(Clone)]
pub(crate) struct Gate<'a> {
    pub runner: &'a Runner,
    pub cancel_request: Option<PathBuf>,
}

impl Gate<'_> {
    /// Each call connects anew, since hours may lie between two.
    fn call<T>(&self, call: impl AsyncFnOnce(Client) -> Result<Response<T>, Status>) -> Outcome<T> {
        let client = self.runner.link.connect()?;
        self.runner.runtime.block_on(async { Ok(call(client).await?.into_inner()) })
    }

    pub fn create(&self, mut request: v1::CreateTaskRequest) -> Outcome<v1::CreateTaskResponse> {
        if !request.validate_only {
            self.runner.link.add_variables(&mut request)?;
            self.runner.link.upload_baseline(&mut request)?;
        }
        self.call(async |mut client| client.create_task(request).await)
    }

    /// Once no attempt of it awaits a verdict.
    pub fn settled_task(&self, id: &str) -> Outcome<v1::Task> {
        self.task_after(id, Wait::Verdict)
    }

    pub fn task_after(&self, id: &str, wait: Wait) -> Outcome<v1::Task> {
        let request = v1::GetTaskRequest { task_id: id.to_owned(), wait: wait.into() };
        let is_cancelled = || self.cancel_request.as_ref().is_some_and(|file| file.exists());
        let reply = self.call(async |mut client| {
            let mut reply = std::pin::pin!(client.get_task(request));
            while !is_cancelled() {
                if let Ok(reply) = tokio::time::timeout(TICK, &mut reply).await {
                    return reply;
                }
            }
            Ok(Response::new(Default::default()))
        });
        reply?.task.ok_or(Trouble::Cancelled)
    }

    pub fn submit(&self, id: &str) -> Outcome {
        let request = v1::SubmitTaskRequest {
            task_id: id.to_owned(),
            request_id: random_name()?,
            uploaded_tree: self.runner.link.upload_work(id)?,
        };
        self.call(async |mut client| client.submit_task(request).await).map(drop)
    }

    pub fn changes(&self, id: &str) -> Outcome<v1::ListChangesResponse> {
        let request = v1::ListChangesRequest {
            task_id: id.to_owned(),
            all: true,
            uploaded_tree: self.runner.link.upload_work(id)?,
        };
        self.call(async |mut client| client.list_changes(request).await)
    }

    /// Cancels it if it exists and is open. With `keeps_escalated`, such a one stays for people to see on the board.
    pub fn close(&self, id: &str, keeps_escalated: bool) -> Outcome {
        let closed = self.call(async |mut client| {
            let state =
                match client.get_task(v1::GetTaskRequest { task_id: id.to_owned(), wait: 0 }).await
                {
                    Err(status) if status.code() == tonic::Code::NotFound => TaskState::Cancelled,
                    reply => reply?.into_inner().task.unwrap_or_default().state(),
                };
            if matches!(state, TaskState::Verified | TaskState::Cancelled)
                || keeps_escalated && state == TaskState::Escalated
            {
                return Ok(Response::new(Default::default()));
            }
            client
                .cancel_task(v1::CancelTaskRequest {
                    task_id: id.to_owned(),
                    by: "the pipeline".to_owned(),
                    ..Default::default()
                })
                .await
        });
        closed.map(drop)
    }
}

/// For an agent and for people.
pub(crate) fn in_words(verdict: &v1::Verdict) -> String {
    let mut lines =
        vec![format!("{}, attempt {}: {}", verdict.task_id, verdict.attempt, gist(verdict))];
    for it in &verdict.layers {
        lines.push(format!(
            "{} {}: {}, {}",
            it.layer(),
            it.layer().subject(),
            it.status(),
            it.summary
        ));
        lines.extend(
            it.suites
                .iter()
                .map(|suite| format!("  {}: {}, {}", suite.name, suite.status(), suite.summary)),
        );
    }
    let warnings =
        verdict.findings.iter().filter(|finding| finding.severity() == v1::Severity::Warning);
    lines.extend(warnings.map(|finding| format!("warning[{}]: {}", finding.code, finding.message)));
    if verdict.code.is_some() {
        lines.push(format!(
            "\nEvidence:\n{}\n\nHint: {}",
            verdict.evidence.trim_end(),
            verdict.retry_hint
        ));
    } else {
        lines.push(format!(
            "tree {}\ncontract {}\nisolation {}",
            verdict.tree_digest, verdict.contract_digest, verdict.isolation
        ));
    }
    lines.join("\n")
}

pub(crate) fn gist(verdict: &v1::Verdict) -> String {
    match verdict.gate_status() {
        v1::GateStatus::Passed => {
            format!("verified ({})", verdict.layers.last().map_or("", |layer| &layer.summary))
        }
        v1::GateStatus::Failed => {
            format!(
                "rejected at {} ({}): {}",
                verdict.failed_layer(),
                verdict.code(),
                verdict.reason
            )
        }
        _ => format!("not judged ({}): {}", verdict.code(), verdict.reason),
    }
}
