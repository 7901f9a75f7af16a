//! The runner's side: it publishes each run that is due, again if NATS has lost it, and takes the results in.

use crate::bus::{Bus, Nats, PAUSE};
use crate::messages::{Answer, Assignment, Call, Message, News, Presence, VERSION, read_envelope};
use crate::{FleetError, Outcome, Roster, blocking, packs, transient, unusable};
use gate_checks::{GateError, PublicKey, SecretKey};
use gate_engine::{Engine, EngineError, OrderWithFiles, Request, RunId};
use gate_snapshot::{Baseline, Entry, Snapshot, Tree, TreeId, write_content};
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::{AbortHandle, JoinSet};
use tokio_stream::StreamExt;

/// A run that has left the queue this often with no result is not judged.
const MOST_PUBLICATIONS: u32 = 8;
const MOST_AT_ONCE: usize = 16;
const MOST_REMEMBERED_TREES: usize = 1000;
const ROLL_CALL: Duration = Duration::from_secs(2);
const RESULT_BATCH: usize = 32;

pub struct Fleet {
    engine: Arc<Engine>,
    bus: Bus,
    nats: Nats,
    key: SecretKey,
    roster: Arc<Roster>,
    lease: Duration,
    publishing: Semaphore,
    /// The trees that this process has put into the object store.
    published: Mutex<HashMap<TreeId, Arc<OnceCell<()>>>>,
    /// Each run that is out, with the task that watches over it.
    out: Mutex<HashMap<RunId, AbortHandle>>,
    /// By name and instance.
    present: Mutex<BTreeMap<(String, String), (Presence, Instant)>>,
    trouble: Mutex<Option<String>>,
}

pub struct FleetStatus {
    pub address: String,
    /// Why no run can be handed out.
    pub trouble: Option<String>,
    /// Each with the name of its key.
    pub workers: Vec<(String, Presence)>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Fleet {
    /// It works for as long as the tasks that it returns are kept. NATS need not be up yet.
    pub async fn start(
        engine: Arc<Engine>,
        requests: UnboundedReceiver<Request>,
        nats: &Nats,
        key: SecretKey,
        roster: Arc<Roster>,
        lease: Duration,
    ) -> Outcome<(Arc<Self>, JoinSet<()>)> {
        let bus = Bus::new(nats.connect().await?, &key.public(), engine.scratch());
        let (published, out, present, trouble) = Default::default();
        let publishing = Semaphore::new(MOST_AT_ONCE);
        let fleet = Arc::new(Self {
            engine,
            bus,
            nats: nats.clone(),
            key,
            roster,
            lease,
            publishing,
            published,
            out,
            present,
            trouble,
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(Arc::clone(&fleet).follow(requests));
        tasks.spawn(Arc::clone(&fleet).take_results());
        tasks.spawn(Arc::clone(&fleet).take_news());
        tasks.spawn(Arc::clone(&fleet).call_roll());
        Ok((fleet, tasks))
    }

    pub fn status(&self) -> FleetStatus {
        let silence = || (!self.bus.is_connected()).then(|| "NATS does not answer".to_owned());
        let trouble = locked(&self.trouble).clone().or_else(silence);
        let workers = locked(&self.present)
            .iter()
            .map(|((name, _), (presence, _))| (name.clone(), presence.clone()))
            .collect();
        FleetStatus { address: self.nats.address(), trouble, workers }
    }

    /// Why a run would not begin now.
    pub fn delay(&self) -> Option<&'static str> {
        if self.bus.is_connected() {
            locked(&self.present).is_empty().then_some("no worker is up")
        } else {
            Some("NATS is out of reach")
        }
    }

    async fn follow(self: Arc<Self>, mut requests: UnboundedReceiver<Request>) {
        let mut watchers = JoinSet::new();
        while let Some(request) = requests.recv().await {
            while watchers.try_join_next().is_some() {}
            let mut out = locked(&self.out);
            match request {
                Request::Hand(run) => {
                    out.insert(run.clone(), watchers.spawn(Arc::clone(&self).watch_over(run)))
                        .inspect(AbortHandle::abort);
                }
                Request::Withdraw(task) => {
                    for (run, watcher) in out.extract_if(|run, _| run.task == task) {
                        watcher.abort();
                        watchers.spawn(Arc::clone(&self).withdraw(run));
                    }
                }
            }
        }
    }

    /// If this fails, the run's result is refused all the same.
    async fn withdraw(self: Arc<Self>, run: RunId) {
        // A resumed task may want the very same run again.
        if !self.engine.awaits(&run).unwrap_or(true) {
            let _ = self.bus.dequeue(&run).await;
            self.call(&Call::Cancel(run)).await;
        }
    }

    async fn call(&self, call: &Call) {
        if let Some(signed) = call.signed(&self.key).ok().filter(|_| self.bus.is_connected()) {
            let _ = self.bus.client.publish(self.bus.subject("calls"), signed.into()).await;
        }
    }

    /// Keeps the run in the queue until it has a result.
    async fn watch_over(self: Arc<Self>, run: RunId) {
        let (mut publications, (task, attempt)) = (0, (&run.task, run.kind.number()));
        while self.engine.awaits(&run).unwrap_or(true) {
            let gate_error = match self.publish_if_absent(&run, publications).await {
                Ok(is_published) => {
                    publications += u32::from(is_published);
                    // A finished run is out of the queue too, so its result gets time to be taken in.
                    tokio::time::sleep(self.lease).await;
                    continue;
                }
                Err(FleetError::Transient(trouble)) => {
                    tracing::debug!(%task, attempt, trouble, "a run was not published");
                    tokio::time::sleep(PAUSE).await;
                    continue;
                }
                Err(error) => GateError::internal(error),
            };
            let (engine, run) = (Arc::clone(&self.engine), run.clone());
            if let Err(error) = blocking(move || Ok(engine.give_up(&run, gate_error)?)).await {
                tracing::error!(%task, attempt, %error, "a run's result was not recorded");
                tokio::time::sleep(self.lease).await;
            }
        }
        locked(&self.out).remove(&run);
    }

    async fn publish_if_absent(&self, run: &RunId, publications: u32) -> Outcome<bool> {
        let _place = self.publishing.acquire().await;
        if !self.bus.is_connected() {
            return Err(transient("it does not answer"));
        } else if publications > 0
            && (self.bus.is_queued(run).await? || self.has_unread_results().await?)
        {
            return Ok(false);
        } else if publications >= MOST_PUBLICATIONS {
            return Err(unusable(format!(
                "workers have dropped the run {MOST_PUBLICATIONS} times. Their logs say why"
            )));
        }
        let (engine, wanted, key, file) =
            (Arc::clone(&self.engine), run.clone(), self.key.clone(), self.bus.new_file()?);
        let write = move || {
            let Some(OrderWithFiles { order, trees, snapshot }) = engine.order_for(&wanted)? else {
                return Ok(None);
            };
            let signed = Assignment { version: VERSION.to_owned(), order }.signed(&key)?;
            Ok(Some((trees, write_parcel(file, &signed, snapshot.as_ref())?)))
        };
        let Some((trees, parcel)) = blocking(write).await? else { return Ok(false) };
        if publications > 0 {
            tracing::warn!(task = %run.task, attempt = run.kind.number(), "publishing an overdue run again");
        }
        for tree in &trees {
            self.publish_tree(tree, publications).await?;
        }
        self.bus.enqueue(run, parcel).await.map(|()| true)
    }

    async fn has_unread_results(&self) -> Outcome<bool> {
        Ok(self.bus.consumer("results", "runner").await?.cached_info().num_pending > 0)
    }

    /// The first time, it trusts that what it has put is there. Then it looks, and after that it puts all of it again.
    async fn publish_tree(&self, tree: &Arc<Baseline>, publications: u32) -> Outcome {
        if publications > 0 {
            return packs::publish(&self.bus, tree, publications > 1).await;
        }
        let once = {
            let mut published = locked(&self.published);
            if published.len() >= MOST_REMEMBERED_TREES {
                published.clear();
            }
            Arc::clone(published.entry(tree.id().clone()).or_default())
        };
        once.get_or_try_init(|| packs::publish(&self.bus, tree, false)).await.copied()
    }

    /// Also makes the streams, at first and whenever they are gone.
    async fn take_results(self: Arc<Self>) {
        loop {
            let Err(error) = self.take_results_while_possible().await;
            if locked(&self.trouble).replace(error.to_string()) != Some(error.to_string()) {
                tracing::warn!(%error, "the workers are out of reach");
            }
            locked(&self.published).clear();
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn take_results_while_possible(&self) -> Outcome<std::convert::Infallible> {
        if !self.bus.is_connected() {
            self.nats.refusal().await.map_or(Ok(()), Err)?;
        }
        self.bus.prepare(self.lease).await?;
        *locked(&self.trouble) = None;
        loop {
            let consumer = self.bus.consumer("results", "runner").await?;
            let mut batch = consumer
                .batch()
                .max_messages(RESULT_BATCH)
                .expires(ROLL_CALL)
                .messages()
                .await
                .map_err(transient)?;
            while let Some(message) = batch.next().await {
                let message = message.map_err(transient)?;
                match self.take_result(&message.payload).await {
                    Ok(()) => {}
                    Err(
                        refusal @ (FleetError::Unusable(_)
                        | FleetError::Engine(EngineError::Unready(_))),
                    ) => {
                        tracing::warn!(reason = ?refusal.to_string(), "refused a result");
                    }
                    // It comes again when its lease has run out.
                    Err(error) => {
                        tracing::error!(%error, "a run's result was not recorded");
                        continue;
                    }
                }
                message.ack().await.map_err(transient)?;
            }
        }
    }

    async fn take_result(&self, payload: &[u8]) -> Outcome {
        let (parcel, engine, roster) =
            (self.bus.unwrap(payload).await?, Arc::clone(&self.engine), Arc::clone(&self.roster));
        let accept = move || {
            let (Answer { run, result }, name, key) =
                from_a_worker(&roster, &mut BufReader::new(parcel))?;
            match engine.accept(&run, result, &name, &key) {
                Err(EngineError::Unready(why)) => Err(unusable(format!(
                    "attempt {} of {}, from {name}: {why}",
                    run.kind.number(),
                    run.task
                ))),
                accepted => Ok(accepted.map(|()| run)?),
            }
        };
        let run = blocking(accept).await?;
        locked(&self.out).remove(&run).inspect(AbortHandle::abort);
        Ok(())
    }

    async fn take_news(self: Arc<Self>) {
        let Ok(mut news) = self.bus.client.subscribe(self.bus.subject("news")).await else {
            return;
        };
        while let Some(message) = news.next().await {
            match from_a_worker(&self.roster, &mut &message.payload[..]) {
                Ok((News::Progress(run, progress), ..)) => {
                    let engine = Arc::clone(&self.engine);
                    let _ = blocking(move || Ok(engine.note_progress(&run, progress)?)).await;
                }
                Ok((News::Here(presence), name, _)) => {
                    let (running, place) = (presence.running, (name, presence.instance.clone()));
                    if locked(&self.present)
                        .insert(place, (presence, Instant::now()))
                        .is_none_or(|(old, _)| old.running != running)
                    {
                        self.engine.announce_activity();
                    }
                }
                Ok((News::Gone(instance), name, _)) => drop(
                    locked(&self.present)
                        .remove(&(name, instance))
                        .inspect(|_| self.engine.announce_activity()),
                ),
                Err(error) => {
                    tracing::debug!(%error, "refused a worker's news");
                    let key = read_envelope(&mut &message.payload[..])
                        .map(|envelope| envelope.key_id().to_owned());
                    if let Some(key) = key.ok().filter(|key| self.roster.find(key).is_none()) {
                        self.call(&Call::Dismiss(key)).await;
                    }
                }
            }
        }
    }

    /// Only for people to see who is there. No run depends on it.
    async fn call_roll(self: Arc<Self>) {
        loop {
            self.call(&Call::WhoIsThere).await;
            tokio::time::sleep(ROLL_CALL).await;
            if locked(&self.present)
                .extract_if(.., |_, (_, seen)| seen.elapsed() > ROLL_CALL * 3)
                .count()
                > 0
            {
                self.engine.announce_activity();
            }
        }
    }
}

fn from_a_worker<T: Message>(
    roster: &Roster,
    source: &mut impl BufRead,
) -> Outcome<(T, String, PublicKey)> {
    let envelope = read_envelope(source)?;
    let (name, key) = roster
        .find(envelope.key_id())
        .ok_or_else(|| unusable("it is signed by no worker that this runner knows"))?;
    Ok((T::open(&envelope, &key)?, name, key))
}

/// The signed order, and for an attempt the length of its changes, those changes and their content.
fn write_parcel(file: File, signed: &[u8], snapshot: Option<&Snapshot>) -> Outcome<File> {
    let mut parcel = BufWriter::new(file);
    parcel.write_all(signed)?;
    if let Some(snapshot) = snapshot {
        let delta = snapshot.delta();
        let encoded = postcard::to_stdvec(&delta).map_err(unusable)?;
        parcel
            .write_all(&(encoded.len() as u64).to_be_bytes())
            .and_then(|()| parcel.write_all(&encoded))?;
        for (path, entry) in &delta.written {
            if let Some(Entry::File { digest, .. }) = entry {
                write_content(&mut parcel, *digest, File::open(snapshot.location(path))?)?;
            }
        }
    }
    Ok(parcel.into_inner().map_err(std::io::Error::from)?)
}
