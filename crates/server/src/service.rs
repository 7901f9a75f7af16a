use crate::board::Board;
use crate::tokens::{self, Caller};
use crate::uploads::{self, Uploads};
use crate::workers::Workers;
use crate::{attestation, stats, wire};
use gate_api::v1::gate_service_server::GateService;
use gate_api::v1::{self, Wait};
use gate_checks::{Host, SecretKey, Variables};
use gate_engine::{
    Call, Changes, Engine, EngineError, Event, Labels, NewTask, Resumption, RunKind, Task, TaskId,
    Terms, UploadedTests,
};
use std::io::Read;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

const DEFAULT_PAGE_SIZE: u32 = 100;
const DEFAULT_SAMPLE: u32 = 5;
const LARGEST_SAMPLE: u32 = 100;
const CHUNK_BYTES: u64 = 1 << 20;
const LARGEST_PAGE_SIZE: u32 = 1000;
/// A status travels in a header, and clients refuse those beyond 8 KiB.
const LONGEST_CONTRACT_ERROR: usize = 2000;

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(crate) struct Service {
    pub engine: Arc<Engine>,
    pub board: Arc<Board>,
    pub workers: Workers,
    pub key: SecretKey,
    pub uploads: Arc<Uploads>,
    pub admin_token: Arc<str>,
    pub listen_address: Option<SocketAddr>,
    pub is_stopping: watch::Receiver<bool>,
}

impl Service {
    fn caller<T>(&self, request: &Request<T>) -> Result<Caller, Status> {
        Caller::identify(request.metadata(), &tokens::digest(&self.admin_token), &self.engine)
    }

    /// The id, if the caller is the admin.
    fn for_admin<T>(&self, request: &Request<T>, id: &str) -> Result<TaskId, Status> {
        self.caller(request)?.require_admin()?;
        id.parse().map_err(wire::status)
    }

    /// The id, if the caller is the admin or that task's agent.
    fn for_agent<T>(&self, request: &Request<T>, id: &str) -> Result<TaskId, Status> {
        let caller = self.caller(request)?;
        let id = id.parse().map_err(wire::status)?;
        caller.require_access(&id).map(|()| id)
    }

    /// Runs `call` off the runtime's threads. It goes on to its end even if the client hangs up.
    async fn blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Arc<Engine>) -> Result<T, EngineError> + Send + 'static,
    ) -> Result<T, Status> {
        let engine = Arc::clone(&self.engine);
        let result = tokio::task::spawn_blocking(move || call(&engine)).await;
        result
            .map_err(|_| Status::internal("the call crashed; the runner's log has the details"))?
            .map_err(wire::status)
    }

    /// Like [`Self::blocking`], and answers with the whole task.
    async fn task_after(
        &self,
        call: impl FnOnce(&Arc<Engine>) -> Result<Task, EngineError> + Send + 'static,
    ) -> Result<Option<v1::Task>, Status> {
        self.blocking(|engine| wire::whole_task(engine, call(engine)?).map(Some)).await
    }

    async fn unless_stopping<T>(
        &self,
        wait: impl Future<Output = Result<T, EngineError>>,
    ) -> Result<T, Status> {
        let mut is_stopping = self.is_stopping.clone();
        tokio::select! {
            // A verdict that came while the runner drained is still handed out.
            biased;
            result = wait => result.map_err(wire::status),
            _ = is_stopping.wait_for(|is_stopping| *is_stopping) => Err(Status::unavailable("the runner is stopping")),
        }
    }

    async fn wait(&self, id: &TaskId, wait: Wait) -> Result<(), EngineError> {
        let task = self.engine.task(id)?;
        if let Some(ended) = self.engine.baseline_run_ended(id).filter(|_| wait == Wait::Baseline) {
            ended.await;
        }
        if wait == Wait::Verdict && task.state().awaits_verdict() {
            let mut events = self.engine.subscribe(Some(task.id), Some(task.sequence))?;
            while let Some(event) = events.next().await? {
                if matches!(event, Event::Changed(change, _) if !change.state.awaits_verdict()) {
                    break;
                }
            }
        }
        Ok(())
    }
}

/// The warnings would tell an agent where to look for the hidden tests.
fn shown_to(caller: &Caller, task: Option<v1::Task>) -> Option<v1::Task> {
    match caller {
        Caller::Admin => task,
        Caller::Agent(_) => task.map(|task| v1::Task { warnings: Vec::new(), ..task }),
    }
}

fn terms(
    text: &str,
    path: &str,
    uploaded_tests: Option<UploadedTests>,
    variables: Variables,
) -> Result<Terms, EngineError> {
    let parsed =
        gate_languages::all().parse_contract(if path.is_empty() { "contract" } else { path }, text);
    let contract = parsed.map_err(|error| {
        EngineError::Invalid(error.to_string().chars().take(LONGEST_CONTRACT_ERROR).collect())
    })?;
    Ok(Terms {
        contract,
        variables,
        folder: Path::new(path).parent().map(Path::to_owned),
        uploaded_tests,
    })
}

#[tonic::async_trait]
impl GateService for Service {
    type WatchTasksStream = ReceiverStream<Result<v1::WatchTasksResponse, Status>>;
    type ExportEscapeStream = ReceiverStream<Result<v1::ExportEscapeResponse, Status>>;
    type UploadTreeStream = uploads::Replies;
    type ReadLogsStream =
        tokio_stream::Iter<std::vec::IntoIter<Result<v1::ReadLogsResponse, Status>>>;

    async fn create_task(
        &self,
        request: Request<v1::CreateTaskRequest>,
    ) -> Reply<v1::CreateTaskResponse> {
        let id = self.for_admin(&request, &request.get_ref().task_id)?;
        let v1::CreateTaskRequest {
            contract,
            workspace,
            contract_path,
            environment,
            start,
            request_id,
            submits_on_stop,
            labels,
            validate_only,
            upload,
            withheld_variables,
            ..
        } = request.into_inner();
        if validate_only {
            let checked = self.blocking(move |_| {
                let pass_env = terms(&contract, &contract_path, None, Variables::default())?
                    .contract
                    .sandbox
                    .pass_env;
                Labels::new(labels)?;
                Ok(v1::CreateTaskResponse { pass_env, ..Default::default() })
            });
            return checked.await.map(Response::new);
        }
        let call = Call { id, request_id };
        let task_token = tokens::new_task_token(&call, &self.admin_token)?;
        let token_digest = tokens::digest(&task_token);
        let reserved = gate_languages::all().reserved_variables();
        let host = Host::current(reserved).with(environment.clone(), reserved);
        let variables = wire::variables(environment, withheld_variables);
        let task = self.task_after(move |engine| {
            let hidden_tests = match &upload {
                Some(upload) => {
                    wire::uploaded_tests(&upload.hidden_tests, &upload.hidden_tests_warning)?
                }
                None => None,
            };
            engine.create(
                &call,
                NewTask {
                    terms: terms(&contract, &contract_path, hidden_tests, variables)?,
                    upload: upload.map(wire::upload).transpose()?,
                    workspace: workspace.into(),
                    host,
                    token_digest,
                    start,
                    submits_on_stop,
                    labels: Labels::new(labels)?,
                },
            )
        });
        Ok(Response::new(v1::CreateTaskResponse {
            task: task.await?,
            task_token,
            pass_env: Vec::new(),
        }))
    }

    async fn start_task(
        &self,
        request: Request<v1::StartTaskRequest>,
    ) -> Reply<v1::StartTaskResponse> {
        let call = Call {
            id: self.for_admin(&request, &request.get_ref().task_id)?,
            request_id: request.into_inner().request_id,
        };
        Ok(Response::new(v1::StartTaskResponse {
            task: self.task_after(move |engine| engine.start(&call)).await?,
        }))
    }

    async fn submit_task(
        &self,
        request: Request<v1::SubmitTaskRequest>,
    ) -> Reply<v1::SubmitTaskResponse> {
        let id = self.for_agent(&request, &request.get_ref().task_id)?;
        let caller = self.caller(&request)?;
        let v1::SubmitTaskRequest { request_id, uploaded_tree, .. } = request.into_inner();
        let (task, attempt) = self
            .blocking(move |engine| engine.submit(&Call { id, request_id }, &uploaded_tree))
            .await?;
        let delay = self.workers.fleet.as_ref().and_then(|fleet| fleet.delay()).map(str::to_owned);
        Ok(Response::new(v1::SubmitTaskResponse {
            task: shown_to(&caller, self.task_after(|_| Ok(task)).await?),
            attempt,
            delay,
        }))
    }

    async fn get_task(&self, request: Request<v1::GetTaskRequest>) -> Reply<v1::GetTaskResponse> {
        let id = self.for_agent(&request, &request.get_ref().task_id)?;
        self.unless_stopping(self.wait(&id, request.get_ref().wait())).await?;
        let task = self.task_after(move |engine| engine.task(&id)).await?;
        Ok(Response::new(v1::GetTaskResponse { task: shown_to(&self.caller(&request)?, task) }))
    }

    async fn list_tasks(
        &self,
        request: Request<v1::ListTasksRequest>,
    ) -> Reply<v1::ListTasksResponse> {
        self.caller(&request)?.require_admin()?;
        let request = request.into_inner();
        let before = Some(&request.page_token)
            .filter(|token| !token.is_empty())
            .map(|token| token.parse())
            .transpose();
        let before = before.map_err(|_| {
            Status::invalid_argument("the page token is not one that ListTasks gave out")
        })?;
        let size = if request.page_size == 0 {
            DEFAULT_PAGE_SIZE
        } else {
            request.page_size.min(LARGEST_PAGE_SIZE)
        };
        let page = self
            .blocking(move |engine| {
                engine.list(wire::parse_state(request.state()), size as usize, before)
            })
            .await?;
        Ok(Response::new(v1::ListTasksResponse {
            tasks: page.tasks.into_iter().map(|task| wire::task(task, Vec::new(), None)).collect(),
            next_page_token: page.next.map(|next| next.to_string()).unwrap_or_default(),
        }))
    }

    async fn watch_tasks(
        &self,
        request: Request<v1::WatchTasksRequest>,
    ) -> Reply<Self::WatchTasksStream> {
        let v1::WatchTasksRequest { task_id, after_sequence, only_new } = request.get_ref();
        let id = match task_id.as_str() {
            "" => self.caller(&request)?.require_admin().map(|()| None)?,
            id => Some(self.for_agent(&request, id)?),
        };
        let mut events = self
            .engine
            .subscribe(id, (!only_new).then_some(*after_sequence))
            .map_err(wire::status)?;
        let (sender, receiver) = mpsc::channel(16);
        let service = self.clone();
        tokio::spawn(async move {
            loop {
                let next = tokio::select! {
                    next = service.unless_stopping(events.next()) => next.transpose(),
                    () = sender.closed() => None,
                };
                let Some(next) = next else { return };
                let is_error = next.is_err();
                if sender.send(next.map(wire::event)).await.is_err() || is_error {
                    return;
                }
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn list_changes(
        &self,
        request: Request<v1::ListChangesRequest>,
    ) -> Reply<v1::ListChangesResponse> {
        let id = self.for_agent(&request, &request.get_ref().task_id)?;
        let v1::ListChangesRequest { all, uploaded_tree, .. } = request.into_inner();
        let Changes { mut paths, mut test_paths, left_out, tree_digest, has_changed_environment } =
            self.blocking(move |engine| engine.changes(&id, &uploaded_tree)).await?;
        let count = paths.len() as u32;
        if !all {
            paths.truncate(LARGEST_PAGE_SIZE as usize);
            test_paths.retain(|path| paths.contains(path));
        }
        Ok(Response::new(v1::ListChangesResponse {
            paths,
            test_paths,
            left_out,
            count,
            tree_digest,
            has_changed_surroundings: has_changed_environment,
        }))
    }

    async fn read_logs(
        &self,
        request: Request<v1::ReadLogsRequest>,
    ) -> Reply<Self::ReadLogsStream> {
        let id = self.for_agent(&request, &request.get_ref().task_id)?;
        let wanted = request.get_ref().attempt;
        let logs = self.blocking(move |engine| {
            let latest = engine.task(&id)?.details.attempt;
            let attempt = wanted.unwrap_or(latest);
            if attempt > latest {
                return Err(EngineError::Invalid(format!(
                    "the task `{id}` has no attempt {attempt}; its latest is {latest}"
                )));
            }
            Ok(engine
                .logs(&id, RunKind::from(attempt))
                .into_iter()
                .map(|log| Ok(v1::ReadLogsResponse { attempt, name: log.name, text: log.text }))
                .collect::<Vec<_>>())
        });
        Ok(Response::new(tokio_stream::iter(logs.await?)))
    }

    async fn dispute_task(
        &self,
        request: Request<v1::DisputeTaskRequest>,
    ) -> Reply<v1::DisputeTaskResponse> {
        let id = self.for_agent(&request, &request.get_ref().task_id)?;
        let caller = self.caller(&request)?;
        let v1::DisputeTaskRequest { reason, request_id, .. } = request.into_inner();
        let task = self.task_after(move |engine| engine.dispute(&Call { id, request_id }, &reason));
        Ok(Response::new(v1::DisputeTaskResponse { task: shown_to(&caller, task.await?) }))
    }

    async fn resume_task(
        &self,
        request: Request<v1::ResumeTaskRequest>,
    ) -> Reply<v1::ResumeTaskResponse> {
        let id = self.for_admin(&request, &request.get_ref().task_id)?;
        let v1::ResumeTaskRequest {
            request_id,
            by,
            contract,
            contract_path,
            relock,
            uploaded_tree,
            uploaded_hidden_tests,
            hidden_tests_warning,
            environment,
            withheld_variables,
            ..
        } = request.into_inner();
        let variables = wire::variables(environment, withheld_variables);
        let task = self.task_after(move |engine| {
            let hidden_tests = wire::uploaded_tests(&uploaded_hidden_tests, &hidden_tests_warning)?;
            let terms = contract
                .map(|contract| terms(&contract, &contract_path, hidden_tests, variables))
                .transpose()?;
            engine.resume(
                &Call { id, request_id },
                Resumption { by, terms, relock, uploaded: uploaded_tree },
            )
        });
        Ok(Response::new(v1::ResumeTaskResponse { task: task.await? }))
    }

    async fn cancel_task(
        &self,
        request: Request<v1::CancelTaskRequest>,
    ) -> Reply<v1::CancelTaskResponse> {
        let id = self.for_admin(&request, &request.get_ref().task_id)?;
        let v1::CancelTaskRequest { request_id, by, .. } = request.into_inner();
        let task = self.task_after(move |engine| engine.cancel(&Call { id, request_id }, &by));
        Ok(Response::new(v1::CancelTaskResponse { task: task.await? }))
    }

    async fn get_report(
        &self,
        request: Request<v1::GetReportRequest>,
    ) -> Reply<v1::GetReportResponse> {
        let id = self.for_agent(&request, &request.get_ref().task_id)?;
        Ok(Response::new(v1::GetReportResponse {
            markdown: self.blocking(move |engine| engine.report(&id)).await?,
        }))
    }

    async fn upload_tree(
        &self,
        request: Request<tonic::Streaming<v1::UploadTreeRequest>>,
    ) -> Reply<uploads::Replies> {
        let (caller, mut requests) = (self.caller(&request)?, request.into_inner());
        let first = requests
            .message()
            .await?
            .ok_or_else(|| Status::invalid_argument("the upload is empty"))?;
        let task = (!first.task_id.is_empty())
            .then(|| first.task_id.parse())
            .transpose()
            .map_err(wire::status)?;
        task.as_ref().map_or_else(|| caller.require_admin(), |id| caller.require_access(id))?;
        self.uploads.start(Arc::clone(&self.engine), task, first, requests).map(Response::new)
    }

    async fn get_attestation(
        &self,
        request: Request<v1::GetAttestationRequest>,
    ) -> Reply<v1::GetAttestationResponse> {
        let (id, key) = (self.for_agent(&request, &request.get_ref().task_id)?, self.key.clone());
        Ok(Response::new(v1::GetAttestationResponse {
            envelope: self.blocking(move |engine| attestation::sign(engine, &id, &key)).await?,
        }))
    }

    async fn add_worker(
        &self,
        request: Request<v1::AddWorkerRequest>,
    ) -> Reply<v1::AddWorkerResponse> {
        self.caller(&request)?.require_admin()?;
        let (roster, name) = (Arc::clone(&self.workers.roster), request.into_inner().name);
        Ok(Response::new(v1::AddWorkerResponse {
            credential: self.blocking(move |_| roster.add(&name)).await?,
        }))
    }

    async fn remove_worker(
        &self,
        request: Request<v1::RemoveWorkerRequest>,
    ) -> Reply<v1::RemoveWorkerResponse> {
        self.caller(&request)?.require_admin()?;
        let (roster, name) = (Arc::clone(&self.workers.roster), request.into_inner().name);
        self.blocking(move |_| roster.remove(&name))
            .await
            .map(|()| Response::new(v1::RemoveWorkerResponse {}))
    }

    async fn get_diff(&self, request: Request<v1::GetDiffRequest>) -> Reply<v1::GetDiffResponse> {
        let (id, attempt) =
            (self.for_agent(&request, &request.get_ref().task_id)?, request.get_ref().attempt);
        self.blocking(move |engine| engine.diff(&id, attempt).map(wire::diff))
            .await
            .map(Response::new)
    }

    async fn get_stats(
        &self,
        request: Request<v1::GetStatsRequest>,
    ) -> Reply<v1::GetStatsResponse> {
        self.caller(&request)?.require_admin()?;
        let selection = request.into_inner().selection;
        self.blocking(move |engine| stats::gather(engine, &wire::selection(selection)?))
            .await
            .map(Response::new)
    }

    async fn sample_tasks(
        &self,
        request: Request<v1::SampleTasksRequest>,
    ) -> Reply<v1::SampleTasksResponse> {
        self.caller(&request)?.require_admin()?;
        let v1::SampleTasksRequest { selection, count, seed } = request.into_inner();
        let count = if count == 0 { DEFAULT_SAMPLE } else { count.min(LARGEST_SAMPLE) };
        let seed = seed
            .map_or_else(getrandom::u64, Ok)
            .map_err(|error| Status::internal(error.to_string()))?;
        let sample = self.blocking(move |engine| {
            let (tasks, candidates) =
                engine.sample(&wire::selection(selection)?, count as usize, seed)?;
            let tasks = tasks
                .into_iter()
                .map(|task| wire::whole_task(engine, task))
                .collect::<Result<_, _>>()?;
            Ok(v1::SampleTasksResponse { tasks, candidates: candidates as u64 })
        });
        sample.await.map(Response::new)
    }

    async fn audit_task(
        &self,
        request: Request<v1::AuditTaskRequest>,
    ) -> Reply<v1::AuditTaskResponse> {
        let id = self.for_admin(&request, &request.get_ref().task_id)?;
        let escaped = match request.get_ref().result() {
            v1::AuditResult::Unspecified => {
                return Err(Status::invalid_argument("an audit needs a result"));
            }
            result => result == v1::AuditResult::Escaped,
        };
        let v1::AuditTaskRequest { note, by, request_id, .. } = request.into_inner();
        let task = self
            .task_after(move |engine| engine.audit(&Call { id, request_id }, escaped, &by, &note));
        Ok(Response::new(v1::AuditTaskResponse { task: task.await? }))
    }

    async fn export_escape(
        &self,
        request: Request<v1::ExportEscapeRequest>,
    ) -> Reply<Self::ExportEscapeStream> {
        let id = self.for_admin(&request, &request.get_ref().task_id)?;
        let files = self.blocking(move |engine| engine.escaped_files(&id)).await?;
        let (contract, deleted) = (serde_json::json!(files.contract).to_string(), files.deleted);
        let first = v1::ExportEscapeResponse {
            contract,
            deleted,
            has_dependencies: files.has_dependencies,
            archive: Vec::new(),
        };
        let chunks = std::iter::from_fn(move || {
            let mut archive = Vec::new();
            let read = (&files.archive).take(CHUNK_BYTES).read_to_end(&mut archive);
            read.map(|count| {
                (count > 0).then(|| v1::ExportEscapeResponse { archive, ..Default::default() })
            })
            .map_err(Status::from)
            .transpose()
        });
        let (sender, receiver) = mpsc::channel(2);
        std::thread::spawn(move || {
            [Ok(first)].into_iter().chain(chunks).all(|next| sender.blocking_send(next).is_ok())
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn open_board(
        &self,
        request: Request<v1::OpenBoardRequest>,
    ) -> Reply<v1::OpenBoardResponse> {
        self.caller(&request)?.require_admin()?;
        self.board
            .open()
            .await
            .map(Response::new)
            .map_err(|error| Status::internal(format!("the board can't be served: {error}")))
    }

    async fn get_runner(
        &self,
        request: Request<v1::GetRunnerRequest>,
    ) -> Reply<v1::GetRunnerResponse> {
        self.caller(&request)?.require_admin()?;
        Ok(Response::new(v1::GetRunnerResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            public_key: self.key.public().to_pem(),
            worker_keys: self.workers.roster.names(),
            fleet: self.workers.status(),
            listen_address: self
                .listen_address
                .map(|address| address.to_string())
                .unwrap_or_default(),
            isolation: self.engine.isolation().to_string(),
            failing_checkers: self
                .engine
                .failing_checkers()
                .into_iter()
                .map(wire::failing_checker)
                .collect(),
        }))
    }

    async fn export_state(
        &self,
        request: Request<v1::ExportStateRequest>,
    ) -> Reply<v1::ExportStateResponse> {
        self.caller(&request)?.require_admin()?;
        let path = Some(PathBuf::from(request.into_inner().path)).filter(|path| path.is_absolute());
        let path =
            path.ok_or_else(|| Status::invalid_argument("the export's path must be absolute"))?;
        self.blocking(move |engine| engine.export(&path))
            .await
            .map(|()| Response::new(v1::ExportStateResponse {}))
    }
}
