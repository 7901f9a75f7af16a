//! `UploadTree`, between a gRPC stream and the engine.

use crate::wire;
use gate_api::tree_entries::{ENTRIES_IN_A_MESSAGE, add_entry, entries_of};
use gate_api::v1::{self, tree_entry::Content};
use gate_engine::{Engine, EngineError, Sender, TaskId};
use gate_snapshot::{Arrival, Baseline, Delta, Outline, SnapshotError, TreeLimits};
use std::collections::HashSet;
use std::io::{self, BufRead, Read};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

const DIGESTS_IN_A_MESSAGE: usize = 10_000;
const MOST_AT_ONCE: usize = 64;
/// The client reads its whole workspace between two messages.
const SILENCE_LIMIT: Duration = Duration::from_secs(600);
/// That of all the paths and links in one upload, for each file that it may have.
const LIST_BYTES_FOR_A_FILE: u64 = 512;

pub(crate) type Replies = ReceiverStream<Result<v1::UploadTreeResponse, Status>>;

pub(crate) struct Uploads {
    places: Arc<Semaphore>,
    /// One at a time for each, so that no task's token can take up every place.
    tasks: Mutex<HashSet<TaskId>>,
}

impl Default for Uploads {
    fn default() -> Self {
        Self { places: Arc::new(Semaphore::new(MOST_AT_ONCE)), tasks: Mutex::default() }
    }
}

impl Uploads {
    /// Without a task, it is a baseline. The caller has checked the token.
    pub fn start(
        self: &Arc<Self>,
        engine: Arc<Engine>,
        task: Option<TaskId>,
        first: v1::UploadTreeRequest,
        requests: Streaming<v1::UploadTreeRequest>,
    ) -> Result<Replies, Status> {
        if task.as_ref().is_some_and(|id| {
            !self.tasks.lock().unwrap_or_else(PoisonError::into_inner).insert(id.clone())
        }) {
            return Err(Status::unavailable("another upload for this task is under way"));
        }
        let ((replies, receiver), uploads) = (mpsc::channel(4), Arc::clone(self));
        let (runtime, limits) = (Handle::current(), engine.tree_limits());
        let mut client = Client {
            requests,
            replies: replies.clone(),
            runtime,
            limits,
            known_tree: first.known_tree,
            unread: Default::default(),
        };
        tokio::spawn(async move {
            let (_place, id) = (Arc::clone(&uploads.places).acquire_owned().await, task.clone());
            let receive = move || match id {
                Some(id) => engine.receive_work(&id, &mut client).map(|digest| digest.to_string()),
                None => {
                    engine.receive_baseline(&first.name, &mut client).map(|tree| tree.to_string())
                }
            };
            let result = tokio::task::spawn_blocking(receive)
                .await
                .unwrap_or_else(|_| Err(EngineError::Internal("the upload crashed".to_owned())));
            task.inspect(|id| {
                _ = uploads.tasks.lock().unwrap_or_else(PoisonError::into_inner).remove(id)
            });
            let _ = replies
                .send(
                    result
                        .map(|tree| v1::UploadTreeResponse {
                            tree,
                            ends_list: true,
                            ..Default::default()
                        })
                        .map_err(wire::status),
                )
                .await;
        });
        Ok(ReceiverStream::new(receiver))
    }
}

struct Client {
    requests: Streaming<v1::UploadTreeRequest>,
    replies: mpsc::Sender<Result<v1::UploadTreeResponse, Status>>,
    runtime: Handle,
    limits: TreeLimits,
    known_tree: String,
    unread: io::Cursor<Vec<u8>>,
}

fn broken_off() -> EngineError {
    EngineError::Interrupted("the upload broke off".to_owned())
}

impl Client {
    fn next(&mut self) -> Result<Option<v1::UploadTreeRequest>, EngineError> {
        let message = self
            .runtime
            .block_on(async { tokio::time::timeout(SILENCE_LIMIT, self.requests.message()).await });
        message.ok().and_then(Result::ok).ok_or_else(broken_off)
    }

    fn reply(&self, reply: v1::UploadTreeResponse) -> Result<(), EngineError> {
        self.runtime
            .block_on(self.replies.send_timeout(Ok(reply), SILENCE_LIMIT))
            .map_err(|_| broken_off())
    }
}

impl Sender for Client {
    fn changes(&mut self, base: Option<&Baseline>) -> Result<Delta, EngineError> {
        let tree = base.map(|base| base.id().to_string()).unwrap_or_default();
        let unknown = base
            .filter(|_| tree != self.known_tree)
            .map(|base| entries_of(&Outline::default().delta_to(&Outline::of(base))));
        for entries in unknown.unwrap_or_default().chunks(ENTRIES_IN_A_MESSAGE) {
            self.reply(v1::UploadTreeResponse { entries: entries.to_vec(), ..Default::default() })?;
        }
        self.reply(v1::UploadTreeResponse { tree, ends_list: true, ..Default::default() })?;

        // Each file may be deleted, and another put in its place.
        let (mut delta, mut room) = (
            Delta::default(),
            self.limits.files.saturating_mul(2).saturating_mul(LIST_BYTES_FOR_A_FILE),
        );
        loop {
            let message = self.next()?.ok_or_else(broken_off)?;
            for entry in message.entries {
                let link = if let Some(Content::LinkTarget(target)) = &entry.content {
                    target.len()
                } else {
                    0
                };
                room = room.checked_sub(((entry.path.len() + link) as u64).max(LIST_BYTES_FOR_A_FILE)).ok_or_else(
                    || {
                        EngineError::Invalid(format!(
                            "the upload lists more than the runner's limit of {} files, which --max-files raises",
                            self.limits.files
                        ))
                    },
                )?;
                add_entry(&mut delta, entry)?;
            }
            if message.ends_list {
                return Ok(delta);
            }
        }
    }

    fn content(&mut self, arrival: &mut Arrival<'_>) -> Result<(), EngineError> {
        let lacking: Vec<Vec<u8>> =
            arrival.lacking().iter().map(|digest| digest.0.to_vec()).collect();
        for lacking in lacking.chunks(DIGESTS_IN_A_MESSAGE) {
            self.reply(v1::UploadTreeResponse { lacking: lacking.to_vec(), ..Default::default() })?;
        }
        self.reply(v1::UploadTreeResponse { ends_list: true, ..Default::default() })?;
        arrival.take_all(self).map_err(|error| match error {
            SnapshotError::Io { cause, .. } if cause.kind() == io::ErrorKind::UnexpectedEof => {
                broken_off()
            }
            other => other.into(),
        })
    }
}

impl BufRead for Client {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.fill_buf()?.is_empty() {
            let Some(message) = self.next().map_err(|_| io::ErrorKind::UnexpectedEof)? else {
                break;
            };
            self.unread = io::Cursor::new(message.content);
        }
        self.unread.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.unread.consume(count);
    }
}

impl Read for Client {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.unread.read(buffer)
    }
}
