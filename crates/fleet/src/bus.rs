//! One runner's streams, subjects and objects in NATS. All are named after its key, so runners can share a server.

use crate::{FleetError, Outcome, transient, unusable};
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::object_store::{self, GetErrorKind, InfoErrorKind, ObjectStore};
use async_nats::jetstream::stream::{
    self, DiscardPolicy, LastRawMessageErrorKind, RetentionPolicy, Stream,
};
use async_nats::{Client, ConnectOptions, ServerAddr, jetstream};
use gate_checks::PublicKey;
use gate_engine::RunId;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Anything larger goes into the object store, and its message only names it.
const LARGEST_INLINE: u64 = 256 << 10;
const OBJECT_MARK: &[u8] = b"object ";
/// The runner sends again whatever a run needs after this.
const OBJECT_AGE: Duration = Duration::from_secs(24 * 3600);
/// How long a read may make no headway. A cluster that has lost a node can leave one hanging.
const READ_LIMIT: Duration = Duration::from_secs(10);
const READ_TRIES: usize = 3;
pub(crate) const PAUSE: Duration = Duration::from_millis(500);
pub(crate) const KINDS: [&str; 2] = ["verify", "baseline"];

/// How to reach NATS.
#[derive(Clone)]
pub struct Nats {
    servers: Vec<ServerAddr>,
    /// A `.creds` file.
    pub credentials: Option<PathBuf>,
    /// Certificates to trust, in place of the system's.
    pub authority: Option<PathBuf>,
}

impl std::str::FromStr for Nats {
    type Err = String;

    /// One URL, or those of a cluster with commas between them.
    fn from_str(text: &str) -> Result<Self, String> {
        let servers: Vec<ServerAddr> = text
            .split(',')
            .map(|url| url.trim().parse())
            .collect::<Result<_, _>>()
            .map_err(|_| "write nats://127.0.0.1:4222 or tls://HOST:4222, with any `/`, `#`, `?` or `,` in a password percent-encoded")?;
        let is_loopback = |host: &str| {
            host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        };
        if servers.iter().any(|server| !server.tls_required() && !is_loopback(server.host())) {
            return Err("source code and hidden tests pass through NATS, so off this machine it needs TLS: write tls://HOST:4222".to_owned());
        }
        Ok(Self { servers, credentials: None, authority: None })
    }
}

impl Nats {
    /// Without any password.
    pub fn address(&self) -> String {
        self.servers
            .iter()
            .map(|server| format!("{}:{}", server.host(), server.port()))
            .collect::<Vec<_>>()
            .join(",")
    }

    async fn options(&self) -> Outcome<ConnectOptions> {
        let mut options =
            ConnectOptions::new().name("gate").require_tls(self.servers[0].tls_required());
        let decoded = |text: &str| {
            percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
        };
        options = match (self.servers[0].username(), self.servers[0].password()) {
            (Some(user), Some(password)) => {
                options.user_and_password(decoded(user), decoded(password))
            }
            (Some(token), None) => options.token(decoded(token)),
            _ => options,
        };
        if let Some(file) = &self.credentials {
            options = options
                .credentials_file(file)
                .await
                .map_err(|error| unusable(format!("can't use {}: {error}", file.display())))?;
        }
        Ok(self.authority.clone().into_iter().fold(options, ConnectOptions::add_root_certificates))
    }

    /// Why there is no connection, which a client that keeps trying does not tell.
    pub(crate) async fn refusal(&self) -> Option<FleetError> {
        let connect =
            async { self.options().await?.connect(&self.servers).await.map_err(transient) };
        connect.await.err()
    }

    /// Returns at once. It keeps connecting, for as long as the client lives.
    pub(crate) async fn connect(&self) -> Outcome<Client> {
        let options = self.options().await?.retry_on_initial_connect().max_reconnects(None);
        let options = options.reconnect_delay_callback(|tries| PAUSE * u32::from(tries > 1));
        let told = std::sync::Arc::new(std::sync::Mutex::new(String::new()));
        let tell_changes = move |event: async_nats::Event| {
            if told.lock().is_ok_and(|mut told| {
                std::mem::replace(&mut *told, event.to_string()) != event.to_string()
            }) {
                tracing::info!("NATS: {event}");
            }
            async {}
        };
        options.event_callback(tell_changes).connect(&self.servers).await.map_err(transient)
    }
}

#[derive(Clone)]
pub(crate) struct Bus {
    pub client: Client,
    context: jetstream::Context,
    name: String,
    /// For temporary files.
    scratch: PathBuf,
}

impl Bus {
    pub fn new(client: Client, runner: &PublicKey, scratch: PathBuf) -> Self {
        Self {
            context: jetstream::new(client.clone()),
            client,
            name: format!("gate-{}", &runner.id()[..12]),
            scratch,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == async_nats::connection::State::Connected
    }

    pub fn subject(&self, topic: &str) -> String {
        format!("{}.{topic}", self.name)
    }

    fn run_subject(&self, run: &RunId) -> String {
        self.subject(&format!("runs.{}.{}", KINDS[usize::from(run.is_baseline_run())], run.digest))
    }

    async fn stream(&self, topic: &str) -> Outcome<Stream<()>> {
        self.context.get_stream_no_info(format!("{}-{topic}", self.name)).await.map_err(transient)
    }

    /// Makes whatever is missing. Streams that exist keep their settings, such as an operator's replicas.
    pub async fn prepare(&self, lease: Duration) -> Outcome {
        let queue = |topic: &str, subject: &str| stream::Config {
            name: format!("{}-{topic}", self.name),
            subjects: vec![self.subject(subject)],
            retention: RetentionPolicy::WorkQueue,
            ..Default::default()
        };
        let consumer = |name: &str, filter_subject: String| pull::Config {
            durable_name: Some(name.to_owned()),
            filter_subject,
            ack_policy: AckPolicy::Explicit,
            ack_wait: lease,
            max_ack_pending: -1,
            max_waiting: 100_000,
            ..Default::default()
        };
        // Each run has a subject of its own that holds one message, so publishing it again adds none.
        let runs = stream::Config {
            max_messages_per_subject: 1,
            discard: DiscardPolicy::New,
            discard_new_per_subject: true,
            ..queue("runs", "runs.>")
        };
        let runs = self.context.get_or_create_stream(runs).await.map_err(transient)?;
        for kind in KINDS {
            runs.create_consumer(consumer(kind, self.subject(&format!("runs.{kind}.*"))))
                .await
                .map_err(transient)?;
        }
        let results = self
            .context
            .get_or_create_stream(queue("results", "results"))
            .await
            .map_err(transient)?;
        results
            .create_consumer(consumer("runner", self.subject("results")))
            .await
            .map_err(transient)?;
        if self.objects().await.is_err() {
            let objects = object_store::Config {
                bucket: self.name.clone(),
                max_age: OBJECT_AGE,
                ..Default::default()
            };
            self.context.create_object_store(objects).await.map_err(transient)?;
        }
        Ok(())
    }

    pub async fn consumer(&self, topic: &str, name: &str) -> Outcome<PullConsumer> {
        self.stream(topic).await?.get_consumer(name).await.map_err(transient)
    }

    pub async fn is_queued(&self, run: &RunId) -> Outcome<bool> {
        match self
            .stream("runs")
            .await?
            .get_last_raw_message_by_subject(&self.run_subject(run))
            .await
        {
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(false),
            found => found.map(|_| true).map_err(transient),
        }
    }

    pub async fn enqueue(&self, run: &RunId, parcel: File) -> Outcome {
        match self.publish(self.run_subject(run), parcel).await? {
            Err(error)
                if error.kind() == PublishErrorKind::Other && self.is_queued(run).await? =>
            {
                Ok(())
            }
            stored => stored.map_err(transient),
        }
    }

    pub async fn dequeue(&self, run: &RunId) -> Outcome {
        self.stream("runs")
            .await?
            .purge()
            .filter(self.run_subject(run))
            .await
            .map(drop)
            .map_err(transient)
    }

    pub async fn answer(&self, result: &[u8]) -> Outcome {
        let mut parcel = self.new_file()?;
        parcel.write_all(result)?;
        self.publish(self.subject("results"), parcel).await?.map_err(transient)
    }

    async fn publish(
        &self,
        subject: String,
        mut parcel: File,
    ) -> Outcome<Result<(), jetstream::context::PublishError>> {
        let mut payload = Vec::new();
        if parcel.metadata()?.len() <= LARGEST_INLINE {
            parcel.rewind().and_then(|()| parcel.read_to_end(&mut payload))?;
        } else {
            let name = format!("parcel-{:016x}", getrandom::u64().map_err(unusable)?);
            self.put(&name, parcel).await?;
            payload = [OBJECT_MARK, name.as_bytes()].concat();
        }
        Ok(self.context.publish(subject, payload.into()).await.map_err(transient)?.await.map(drop))
    }

    /// What was published, wherever it is.
    pub async fn unwrap(&self, payload: &[u8]) -> Outcome<Box<dyn Read + Send>> {
        match payload.strip_prefix(OBJECT_MARK) {
            Some(name) => Ok(Box::new(self.get(&String::from_utf8_lossy(name)).await?)),
            None => Ok(Box::new(std::io::Cursor::new(payload.to_vec()))),
        }
    }

    pub fn new_file(&self) -> std::io::Result<File> {
        tempfile::tempfile_in(&self.scratch)
    }

    async fn objects(&self) -> Outcome<ObjectStore> {
        self.context.get_object_store(&self.name).await.map_err(transient)
    }

    pub async fn has(&self, name: &str) -> Outcome<bool> {
        match self.objects().await?.info(name).await {
            Err(error) if matches!(error.kind(), InfoErrorKind::NotFound) => Ok(false),
            found => found.map(|info| !info.deleted).map_err(transient),
        }
    }

    pub async fn put(&self, name: &str, mut file: File) -> Outcome {
        file.rewind()?;
        self.objects()
            .await?
            .put(name, &mut tokio::fs::File::from_std(file))
            .await
            .map(drop)
            .map_err(transient)
    }

    pub async fn get(&self, name: &str) -> Outcome<File> {
        let mut result = self.get_once(name).await;
        for _ in 1..READ_TRIES {
            if let Err(FleetError::Transient(_)) = result {
                result = self.get_once(name).await;
            }
        }
        // With the server there, an object that can't be read has lost a part.
        result.map_err(|error| {
            if self.is_connected() {
                unusable(format!("the object {name} can't be read: {error}"))
            } else {
                error
            }
        })
    }

    async fn get_once(&self, name: &str) -> Outcome<File> {
        let mut object = match self.objects().await?.get(name).await {
            Err(error)
                if matches!(error.kind(), GetErrorKind::NotFound | GetErrorKind::InvalidName) =>
            {
                return Err(unusable("it is gone"));
            }
            object => object.map_err(transient)?,
        };
        let (mut copy, mut buffer) =
            (tokio::fs::File::from_std(self.new_file()?), vec![0; 128 << 10]);
        loop {
            match tokio::time::timeout(READ_LIMIT, object.read(&mut buffer))
                .await
                .map_err(transient)?
                .map_err(transient)?
            {
                0 => break,
                count => copy.write_all(&buffer[..count]).await?,
            }
        }
        copy.flush().await?;
        let mut copy = copy.into_std().await;
        Ok(copy.rewind().map(|()| copy)?)
    }
}
