//! Every call in every state.

use crate::support::*;
use gate_api::Client;
use gate_api::v1::TaskState::{self, *};
use gate_api::v1::{self, Wait};
use tonic::{Code, Status};

const STATES: [TaskState; 8] =
    [Pending, Running, Submitted, Verifying, Verified, Rejected, Escalated, Cancelled];
/// The calls that move no task, each with the states in which it is answered.
const READS: [(&str, &[TaskState]); 18] = [
    ("GetTask", &STATES),
    ("ListTasks", &STATES),
    ("ListChanges", STATES.split_at(1).1),
    ("WatchTasks", &STATES),
    ("ReadLogs", &STATES),
    ("GetReport", &STATES),
    ("GetRunner", &STATES),
    ("ExportState", &STATES),
    ("GetStats", &STATES),
    ("SampleTasks", &STATES),
    ("OpenBoard", &STATES),
    ("AddWorker", &STATES),
    ("RemoveWorker", &STATES),
    ("GetDiff", &[Submitted, Verifying, Verified, Rejected]),
    ("GetAttestation", &[Verified]),
    ("AuditTask", &[Verified]),
    // None of these tasks has escaped, or is on another machine.
    ("ExportEscape", &[]),
    ("UploadTree", &[]),
];
const VERBS: [&str; 6] =
    ["CreateTask", "StartTask", "SubmitTask", "DisputeTask", "ResumeTask", "CancelTask"];
const LEGAL: [(TaskState, &str, TaskState); 13] = [
    (Pending, "StartTask", Running),
    (Pending, "CancelTask", Cancelled),
    (Running, "SubmitTask", Submitted),
    (Running, "DisputeTask", Escalated),
    (Running, "CancelTask", Cancelled),
    (Submitted, "CancelTask", Cancelled),
    (Verifying, "CancelTask", Cancelled),
    (Rejected, "StartTask", Running),
    (Rejected, "SubmitTask", Submitted),
    (Rejected, "DisputeTask", Escalated),
    (Rejected, "CancelTask", Cancelled),
    (Escalated, "ResumeTask", Running),
    (Escalated, "CancelTask", Cancelled),
];

struct Driver {
    world: World,
    client: Client,
}

impl Driver {
    /// Returns the state in the reply, where that has a task.
    async fn call(&mut self, call: &str, id: &str) -> Result<Option<TaskState>, Status> {
        let (client, task_id) = (&mut self.client, id.to_owned());
        let task = match call {
            "CreateTask" => {
                let (contract, workspace) = (
                    self.world.read(&format!("{id}/gate.toml")),
                    self.world.path(id).display().to_string(),
                );
                client
                    .create_task(v1::CreateTaskRequest {
                        task_id,
                        contract,
                        workspace,
                        ..Default::default()
                    })
                    .await?
                    .into_inner()
                    .task
            }
            "StartTask" => {
                client
                    .start_task(v1::StartTaskRequest { task_id, ..Default::default() })
                    .await?
                    .into_inner()
                    .task
            }
            "SubmitTask" => {
                client
                    .submit_task(v1::SubmitTaskRequest { task_id, ..Default::default() })
                    .await?
                    .into_inner()
                    .task
            }
            "DisputeTask" => {
                client
                    .dispute_task(v1::DisputeTaskRequest {
                        task_id,
                        reason: "why".into(),
                        ..Default::default()
                    })
                    .await?
                    .into_inner()
                    .task
            }
            "ResumeTask" => {
                client
                    .resume_task(v1::ResumeTaskRequest { task_id, ..Default::default() })
                    .await?
                    .into_inner()
                    .task
            }
            "CancelTask" => {
                client
                    .cancel_task(v1::CancelTaskRequest { task_id, ..Default::default() })
                    .await?
                    .into_inner()
                    .task
            }
            "GetTask" => {
                client.get_task(v1::GetTaskRequest { task_id, wait: 0 }).await?.into_inner().task
            }
            "ListTasks" => {
                client.list_tasks(v1::ListTasksRequest::default()).await.map(|_| None)?
            }
            "WatchTasks" => client
                .watch_tasks(v1::WatchTasksRequest { task_id, ..Default::default() })
                .await
                .map(|_| None)?,
            "ReadLogs" => client
                .read_logs(v1::ReadLogsRequest { task_id, attempt: None })
                .await
                .map(|_| None)?,
            "ListChanges" => client
                .list_changes(v1::ListChangesRequest { task_id, ..Default::default() })
                .await
                .map(|_| None)?,
            "GetReport" => {
                client.get_report(v1::GetReportRequest { task_id }).await.map(|_| None)?
            }
            "GetRunner" => client.get_runner(v1::GetRunnerRequest {}).await.map(|_| None)?,
            "ExportState" => {
                let path = self.world.path(&format!("{id}.export")).display().to_string();
                client.export_state(v1::ExportStateRequest { path }).await.map(|_| None)?
            }
            "GetStats" => client.get_stats(v1::GetStatsRequest::default()).await.map(|_| None)?,
            "SampleTasks" => {
                client.sample_tasks(v1::SampleTasksRequest::default()).await.map(|_| None)?
            }
            "OpenBoard" => {
                client.open_board(v1::OpenBoardRequest::default()).await.map(|_| None)?
            }
            "AddWorker" => {
                client.add_worker(v1::AddWorkerRequest { name: task_id }).await.map(|_| None)?
            }
            "RemoveWorker" => {
                client.add_worker(v1::AddWorkerRequest { name: task_id.clone() }).await?;
                client
                    .remove_worker(v1::RemoveWorkerRequest { name: task_id })
                    .await
                    .map(|_| None)?
            }
            "GetDiff" => client
                .get_diff(v1::GetDiffRequest { task_id, ..Default::default() })
                .await
                .map(|_| None)?,
            "GetAttestation" => {
                client.get_attestation(v1::GetAttestationRequest { task_id }).await.map(|_| None)?
            }
            "AuditTask" => {
                let request = v1::AuditTaskRequest {
                    task_id,
                    result: v1::AuditResult::Sound.into(),
                    ..Default::default()
                };
                client.audit_task(request).await.map(|_| None)?
            }
            "ExportEscape" => client
                .export_escape(v1::ExportEscapeRequest { task_id })
                .await?
                .into_inner()
                .message()
                .await
                .map(|_| None)?,
            "UploadTree" => {
                let requests =
                    tokio_stream::once(v1::UploadTreeRequest { task_id, ..Default::default() });
                client.upload_tree(requests).await?.into_inner().message().await.map(|_| None)?
            }
            _ => unreachable!(),
        };
        Ok(task.map(|task| task.state()))
    }

    async fn task(&mut self, id: &str, wait: Wait) -> v1::Task {
        self.client
            .get_task(v1::GetTaskRequest { task_id: id.into(), wait: wait.into() })
            .await
            .unwrap()
            .into_inner()
            .task
            .unwrap()
    }

    /// Only a task that is to be verified gets work that passes.
    async fn bring_about(&mut self, state: TaskState, id: &str) {
        let contract = if state == Verifying {
            waiting_contract(&self.world.path("signals"))
        } else {
            NOTES_CONTRACT.to_owned()
        };
        let project = self.world.project(id, &contract);
        let calls: &[&str] = match state {
            Pending => &[],
            Running => &["StartTask"],
            Escalated => &["StartTask", "DisputeTask"],
            Cancelled => &["StartTask", "CancelTask"],
            _ => &["StartTask", "SubmitTask"],
        };
        self.call("CreateTask", id).await.unwrap();
        for call in calls {
            self.call(call, id).await.unwrap();
            project.write("notes.txt", if state == Verified { "text" } else { "" });
        }
        eventually("the task is in its state", || self.world.state(id) == state.to_string());
    }
}

#[tokio::test]
async fn every_state_answers_every_call_as_the_table_says() {
    let proto = std::fs::read_to_string(repository().join("proto/gate/v1/gate.proto")).unwrap();
    assert_eq!(proto.matches("\n  rpc ").count(), READS.len() + VERBS.len(), "a call is not tried");
    assert_eq!(proto.matches("\n  TASK_STATE_").count(), STATES.len() + 1, "a state is not tried");

    let world = World::with_jobs(1);
    let mut driver = Driver { client: world.client().await, world };
    for state in STATES {
        if state == Submitted {
            driver.bring_about(Verifying, "holds-the-only-place").await;
        }
        for call in READS.map(|(call, _)| call).into_iter().chain(VERBS) {
            let id = format!("{state}-{call}");
            driver.bring_about(state, &id).await;
            let before = driver.task(&id, Wait::Unspecified).await;
            let result = driver.call(call, &id).await.map_err(|status| status.code());
            if let Some((.., next)) =
                LEGAL.iter().find(|(from, legal, _)| (*from, *legal) == (state, call))
            {
                assert_eq!(result, Ok(Some(*next)), "{id}");
                if *next == Submitted {
                    assert_eq!(driver.task(&id, Wait::Verdict).await.state(), Rejected, "{id}");
                }
                continue;
            }
            match READS.iter().find(|(read, _)| *read == call) {
                Some((_, states)) => {
                    assert_eq!(
                        result.err(),
                        (!states.contains(&state)).then_some(Code::FailedPrecondition),
                        "{id}"
                    )
                }
                None if call == "CreateTask" => {
                    assert_eq!(result, Err(Code::AlreadyExists), "{id}")
                }
                _ => {
                    assert_eq!(result, Err(Code::FailedPrecondition), "{id}");
                    let log = driver.world.read("runner.log");
                    assert!(
                        log.contains(&format!(
                            "refused an illegal move task={id} attempt={} state={state}",
                            before.attempt
                        )),
                        "{id}: {log}"
                    );
                }
            }
            assert_eq!(
                v1::Task { audits: Vec::new(), ..driver.task(&id, Wait::Unspecified).await },
                before,
                "{id}"
            );
            if before.state() == Verifying || before.state() == Submitted {
                driver.call("CancelTask", &id).await.unwrap();
            }
        }
        if state == Submitted {
            driver.call("CancelTask", "holds-the-only-place").await.unwrap();
        }
    }

    let (mut verified, mut page_token) = (Vec::new(), String::new());
    loop {
        let request = v1::ListTasksRequest { state: Verified.into(), page_size: 3, page_token };
        let page = driver.client.list_tasks(request).await.unwrap().into_inner();
        verified.extend(page.tasks.into_iter().map(|task| task.task_id));
        page_token = page.next_page_token;
        if page_token.is_empty() {
            break;
        }
    }
    verified.reverse();
    assert_eq!(
        verified,
        READS
            .map(|(call, _)| call)
            .into_iter()
            .chain(VERBS)
            .map(|call| format!("verified-{call}"))
            .collect::<Vec<_>>()
    );
    driver.world.assert_nothing_is_left();
}
