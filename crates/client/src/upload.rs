//! Sends a workspace to a runner on another machine: its list first, and then only the content that the runner lacks.

use crate::address;
use crate::error::{ClientError, ClientResult};
use crate::tasks::get_task;
use gate_api::tree_entries::{ENTRIES_IN_A_MESSAGE, add_entry, entries_of};
use gate_api::{Client, v1};
use gate_engine::Labels;
use gate_sandbox::Scratch;
use gate_snapshot::{
    Delta, Digest, Entry, Outline, RelPath, TreeLimits, TreeStore, describe, open_file,
    write_content,
};
use std::collections::HashMap;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

const CHUNK_BYTES: usize = 1 << 20;
const MOST_TRIES: usize = 3;
/// Those are only for a hint.
const MOST_LEFT_OUT: usize = 200;
/// The runner's own limits are the ones that count.
const NO_LIMITS: TreeLimits = TreeLimits::NONE;

/// What is to be sent.
#[derive(Clone)]
enum Source {
    /// A task's work, against its baseline.
    Work,
    Whole(Outline),
}

/// Makes `request` one for a workspace that the runner can't read. The baseline is the commit `base`, or else the
/// workspace as it is. Returns the ignored files beside the sources that were not sent.
pub async fn baseline(
    client: &mut Client,
    request: &mut v1::CreateTaskRequest,
    base: Option<&str>,
) -> ClientResult<Vec<RelPath>> {
    let workspace = PathBuf::from(&request.workspace);
    let labels = Labels::new(request.labels.clone())
        .map_err(ClientError::usage)?
        .with_project_of(&workspace);
    let (name, (hidden_tests, hidden_tests_warning)) = (
        labels.project().to_owned(),
        hidden_tests(client, &request.contract, &request.contract_path, &workspace).await?,
    );
    let known_files = gate_languages::all().known_files();
    let (mut has_dependencies, mut staying) = (false, Vec::new());
    let scratch = base.map(|_| Scratch::new_in(&std::env::temp_dir())).transpose()?;
    let tree = retrying(async || {
        let (outline, root, dependencies) = match base.zip(scratch.as_ref()) {
            Some((base, scratch)) => {
                let mut trees = TreeStore::open(scratch.path(), known_files)?;
                trees.limits = NO_LIMITS;
                let (tree, dependencies) = trees.freeze_revision(&workspace, base, |path| {
                    !gate_languages::all().steers_a_test_runner(path)
                })?;
                let mut outline = Outline::of(&tree);
                staying = outline.keep_home(known_files);
                (outline, tree.files(), dependencies)
            }
            None => {
                let described = describe(
                    &workspace,
                    None,
                    NO_LIMITS,
                    known_files,
                    cache_file(&workspace, "stats").as_deref(),
                )?;
                staying = described.staying;
                (described.outline, workspace.clone(), described.dependencies)
            }
        };
        has_dependencies = !dependencies.is_empty();
        staying.retain(|path| {
            path.parent()
                .is_some_and(|folder| folder.is_root() || outline.manifest.has_folder(&folder))
        });
        send(
            client,
            v1::UploadTreeRequest { name: name.clone(), ..Default::default() },
            Source::Whole(outline),
            &root,
            &workspace,
        )
        .await
    });
    let tree = tree.await?;
    request.labels = labels.into_map();
    let reserved = gate_languages::all().reserved_variables();
    let contract = gate_languages::all().parse_contract(&request.contract_path, &request.contract);
    let passed = contract.map(|contract| contract.sandbox.pass_env).unwrap_or_default();
    request.environment.retain(|name, _| !reserved.is_tool_variable(name) || passed.contains(name));
    request.upload = Some(v1::Upload {
        tree,
        hidden_tests,
        hidden_tests_warning,
        has_dependencies,
        allows_no_change: base.is_some(),
    });
    Ok(staying)
}

/// The tree of the contract's hidden tests, and the warning that the agent can read them. Either may be empty.
pub async fn hidden_tests(
    client: &mut Client,
    contract: &str,
    contract_path: &str,
    workspace: &Path,
) -> ClientResult<(String, String)> {
    let contract = gate_languages::all()
        .parse_contract(contract_path, contract)
        .map_err(ClientError::usage)?;
    let folder =
        gate_checks::hidden_tests_folder(&contract, Path::new(contract_path).parent(), workspace)
            .map_err(ClientError::usage)?;
    let Some(folder) = folder else { return Ok(Default::default()) };
    // Whoever resumes a task need not have its workspace.
    let warning = if workspace.is_dir() {
        gate_checks::readable_hidden_tests(workspace, &folder, gate_languages::all())?
    } else {
        None
    };
    let first =
        v1::UploadTreeRequest { name: folder.to_string_lossy().into_owned(), ..Default::default() };
    let tree = retrying(async || {
        send(
            client,
            first.clone(),
            Source::Whole(
                describe(&folder, None, NO_LIMITS, gate_languages::all().known_files(), None)?
                    .outline,
            ),
            &folder,
            &folder,
        )
        .await
    });
    Ok((tree.await?, warning.unwrap_or_default()))
}

/// Sends the work of `task`, from `workspace` or else from where it was dispatched. Returns what names the upload.
pub async fn work(
    client: &mut Client,
    task: &v1::Task,
    workspace: Option<&Path>,
) -> ClientResult<String> {
    let folder = workspace
        .unwrap_or(task.workspace.as_ref())
        .canonicalize()
        .ok()
        .filter(|folder| folder.is_dir());
    let missing = || {
        format!(
            "there is no folder {} here. Name the task's workspace with --workspace",
            workspace.unwrap_or(task.workspace.as_ref()).display()
        )
    };
    let (folder, first) = (
        folder.ok_or_else(|| ClientError::usage(missing()))?,
        v1::UploadTreeRequest { task_id: task.task_id.clone(), ..Default::default() },
    );
    retrying(async || send(client, first.clone(), Source::Work, &folder, &folder).await).await
}

/// Makes a call that needs the task's work. The runner refuses it if that has to be uploaded, and then it is.
pub async fn with_work<T>(
    client: &mut Client,
    id: &str,
    workspace: Option<&Path>,
    mut call: impl AsyncFnMut(&mut Client, String) -> Result<T, Status>,
) -> ClientResult<Result<T, Status>> {
    let refusal = match call(client, String::new()).await {
        Err(status)
            if status.code() == Code::FailedPrecondition
                && status.metadata().contains_key(gate_api::NEEDS_UPLOAD) =>
        {
            status
        }
        other => return Ok(other),
    };
    let task = get_task(client, id, v1::Wait::Unspecified)
        .await
        .map_err(|_| ClientError::from(refusal))?;
    let uploaded = work(client, &task, workspace).await?;
    Ok(call(client, uploaded).await)
}

/// The inner error is a file that has changed meanwhile.
async fn retrying(
    mut send: impl AsyncFnMut() -> ClientResult<Result<String, Status>>,
) -> ClientResult<String> {
    for _ in 1..MOST_TRIES {
        if let Ok(tree) = send().await? {
            return Ok(tree);
        }
    }
    send().await?.map_err(|status| {
        ClientError::could_not_judge(format!(
            "{}. Stop what writes to the workspace, and try again",
            status.message()
        ))
    })
}

/// A file in which this machine remembers something of a workspace, if it can.
fn cache_file(workspace: &Path, kind: &str) -> Option<PathBuf> {
    let home = address::home().ok().filter(|home| !home.path().starts_with(workspace))?;
    let folder = home.path().join("uploads");
    home.create().and_then(|()| fs::create_dir_all(&folder)).ok()?;
    Some(folder.join(format!(
        "{}.{kind}",
        &Digest::of(workspace.as_os_str().as_encoded_bytes()).hex()[..32]
    )))
}

/// `root` has the files, and `workspace` is what they belong to.
async fn send(
    client: &mut Client,
    first: v1::UploadTreeRequest,
    source: Source,
    root: &Path,
    workspace: &Path,
) -> ClientResult<Result<String, Status>> {
    let known = cache_file(workspace, "outline")
        .and_then(|file| postcard::from_bytes::<Outline>(&fs::read(file).ok()?).ok());
    let (requests, receiver) = mpsc::channel(4);
    let _ = requests
        .send(v1::UploadTreeRequest {
            known_tree: known.as_ref().map(|known| known.id().to_string()).unwrap_or_default(),
            ..first
        })
        .await;
    let replies = client.upload_tree(ReceiverStream::new(receiver)).await?.into_inner();
    let exchange = Exchange {
        requests: Some(requests),
        replies,
        runtime: Handle::current(),
        root: root.to_owned(),
        workspace: workspace.to_owned(),
    };
    // Off this thread, which must go on answering the connection's pings.
    match tokio::task::spawn_blocking(move || exchange.run(source, known))
        .await
        .map_err(ClientError::could_not_judge)?
    {
        Err(ExchangeError::Status(status)) if status.code() == Code::Aborted => Ok(Err(status)),
        Err(ExchangeError::Status(status)) => Err(status.into()),
        Err(ExchangeError::Own(failure)) => Err(failure),
        Ok(tree) => Ok(Ok(tree)),
    }
}

enum ExchangeError {
    Status(Status),
    Own(ClientError),
}

impl From<gate_snapshot::SnapshotError> for ExchangeError {
    fn from(error: gate_snapshot::SnapshotError) -> Self {
        Self::Own(error.into())
    }
}

struct Exchange {
    requests: Option<mpsc::Sender<v1::UploadTreeRequest>>,
    replies: Streaming<v1::UploadTreeResponse>,
    runtime: Handle,
    root: PathBuf,
    workspace: PathBuf,
}

impl Exchange {
    fn run(mut self, source: Source, known: Option<Outline>) -> Result<String, ExchangeError> {
        let (listed, mut whole) = (self.list()?, Delta::default());
        listed.entries.into_iter().try_for_each(|entry| add_entry(&mut whole, entry))?;
        let base = known
            .filter(|known| known.id().to_string() == listed.tree)
            .unwrap_or_else(|| Outline::default().with(&whole));
        let (delta, remembered) = match source {
            Source::Whole(outline) => (base.delta_to(&outline), Some(outline)),
            Source::Work => {
                (self.work_against(&base)?, (!whole.written.is_empty()).then_some(base))
            }
        };
        let entries = entries_of(&delta);
        let messages = entries.chunks(ENTRIES_IN_A_MESSAGE).map(|entries| v1::UploadTreeRequest {
            entries: entries.to_vec(),
            ..Default::default()
        });
        // If the runner has stopped listening, its next reply says why.
        let _ = messages
            .chain([v1::UploadTreeRequest { ends_list: true, ..Default::default() }])
            .try_for_each(|message| self.request(message));

        let files = delta.written.iter().chain(&delta.ignored);
        let files: HashMap<&[u8], (Digest, &RelPath)> = files
            .filter_map(|(path, entry)| {
                if let Some(Entry::File { digest, .. }) = entry {
                    Some((&digest.0[..], (*digest, path)))
                } else {
                    None
                }
            })
            .collect();
        let (lacking, root) = (self.list()?.lacking, self.root.clone());
        let mut content = BufWriter::with_capacity(CHUNK_BYTES, &mut self);
        for (digest, path) in lacking.iter().filter_map(|digest| files.get(&digest[..])) {
            let file = open_file(&root, path).map_err(|error| {
                ExchangeError::Status(Status::aborted(format!("{path} can't be sent: {error}")))
            })?;
            if write_content(&mut content, *digest, file).is_err() {
                break;
            }
        }
        drop(content);
        self.requests = None;
        let tree = self.list()?.tree;
        if let Some((outline, file)) = remembered.zip(cache_file(&self.workspace, "outline")) {
            // One that is cut short is only fetched again.
            let _ = postcard::to_stdvec(&outline).map(|bytes| fs::write(file, bytes));
        }
        Ok(tree)
    }

    fn work_against(&self, base: &Outline) -> Result<Delta, ExchangeError> {
        let now = describe(
            &self.root,
            Some(&base.manifest),
            NO_LIMITS,
            gate_languages::all().known_files(),
            cache_file(&self.workspace, "stats").as_deref(),
        )?;
        let Delta { written, ignored, .. } = base.delta_to(&now.outline);
        let mut left_out: Vec<RelPath> = ignored
            .into_iter()
            .filter(|(_, entry)| entry.is_some())
            .map(|(path, _)| path)
            .collect();
        // Those in ignored folders were never sent. The newest are the likeliest to be work in the wrong place.
        let mut staying: Vec<RelPath> = now
            .staying
            .into_iter()
            .filter(|path| path.parent().is_some_and(|folder| !folder.is_root()))
            .collect();
        staying.sort_by_cached_key(|path| {
            std::cmp::Reverse(
                self.root.join(path).symlink_metadata().and_then(|found| found.modified()).ok(),
            )
        });
        left_out.extend(staying);
        Ok(Delta {
            written,
            ignored: Default::default(),
            left_out: left_out.into_iter().take(MOST_LEFT_OUT).collect(),
        })
    }

    fn request(&self, message: v1::UploadTreeRequest) -> io::Result<()> {
        self.requests
            .as_ref()
            .and_then(|requests| requests.blocking_send(message).ok())
            .ok_or(io::ErrorKind::BrokenPipe.into())
    }

    /// The runner's replies up to the end of a list, as one.
    fn list(&mut self) -> Result<v1::UploadTreeResponse, ExchangeError> {
        let mut all = v1::UploadTreeResponse::default();
        loop {
            let reply =
                self.runtime.block_on(self.replies.message()).map_err(ExchangeError::Status)?;
            let reply = reply.ok_or_else(|| {
                ExchangeError::Own(ClientError::transient("the runner ended the upload early"))
            })?;
            all.entries.extend(reply.entries);
            all.lacking.extend(reply.lacking);
            if reply.ends_list {
                return Ok(v1::UploadTreeResponse { tree: reply.tree, ..all });
            }
        }
    }
}

impl Write for Exchange {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let content = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.request(v1::UploadTreeRequest { content: content.to_vec(), ..Default::default() })
            .map(|()| content.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
