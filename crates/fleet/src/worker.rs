//! A worker's side: it takes runs from the queue, keeps each one's lease alive, and signs what it finds.

use crate::bus::{Bus, KINDS, Nats, PAUSE};
use crate::execution::Machine;
use crate::messages::{Answer, Assignment, Call, Message, News, Presence, VERSION, read_envelope};
use crate::{Credential, FleetError, Outcome, WorkerSettings, blocking, transient, unusable};
use async_nats::jetstream::{self, AckKind};
use gate_checks::GateError;
use gate_engine::RunId;
use gate_sandbox::Cancel;
use std::io::BufReader;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio_stream::StreamExt;

const PULL_TIME: Duration = Duration::from_secs(2);
/// A run that has been taken up this often may be what ends the workers.
const MOST_DELIVERIES: i64 = 10;

struct Worker {
    nats: Nats,
    bus: Bus,
    credential: Credential,
    machine: Machine,
    presence: Presence,
    running: Mutex<Vec<(RunId, Cancel)>>,
    news: mpsc::UnboundedSender<News>,
}

/// Works until `stop` completes. Runs that don't end within the drain then go back to the queue.
pub async fn work(settings: WorkerSettings, stop: impl Future<Output = ()>) -> Outcome {
    let machine = Machine::open(&settings)?;
    let bus = Bus::new(
        settings.nats.connect().await?,
        &settings.credential.runner,
        settings.folder.clone(),
    );
    let instance =
        format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), std::process::id());
    let (jobs, isolation) = (settings.jobs as u32, settings.confinement.isolation.to_string());
    let presence = Presence { instance, version: VERSION.to_owned(), isolation, jobs, running: 0 };
    let (news, unsent) = mpsc::unbounded_channel();
    let worker = Arc::new(Worker {
        nats: settings.nats.clone(),
        bus,
        credential: settings.credential,
        machine,
        presence,
        running: Mutex::default(),
        news,
    });
    tracing::info!(nats = settings.nats.address(), jobs, "working");

    let (stopping, is_stopping) = watch::channel(false);
    let (mut background, mut slots) = (JoinSet::new(), JoinSet::new());
    background.spawn(Arc::clone(&worker).send_news(unsent));
    // As in the runner, slow baselines can't hold up a quick rejection.
    for (kind, index) in
        KINDS.into_iter().flat_map(|kind| (0..settings.jobs).map(move |index| (kind, index)))
    {
        slots.spawn(Arc::clone(&worker).take_runs(
            kind,
            kind == KINDS[0] && index == 0,
            is_stopping.clone(),
        ));
    }
    let drain = async {
        stop.await;
        tracing::info!("draining");
        stopping.send_replace(true);
        let _ = tokio::time::timeout(settings.drain, async {
            while slots.join_next().await.is_some() {}
        })
        .await;
    };
    let ended = tokio::select! {
        () = drain => Ok(()),
        dismissal = worker.heed_calls() => Err(dismissal),
    };
    stopping.send_replace(true);
    worker.running().iter().for_each(|(_, cancel)| cancel.cancel());
    let farewell = async {
        while slots.join_next().await.is_some() {}
        background.abort_all();
        worker.tell(&News::Gone(worker.presence.instance.clone())).await;
        worker.bus.client.flush().await
    };
    let _ = tokio::time::timeout(PULL_TIME * 2, farewell).await;
    ended
}

impl Worker {
    fn running(&self) -> MutexGuard<'_, Vec<(RunId, Cancel)>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn here(&self) -> News {
        News::Here(Presence { running: self.running().len() as u32, ..self.presence.clone() })
    }

    async fn tell(&self, news: &News) {
        if let Some(signed) =
            news.signed(&self.credential.key).ok().filter(|_| self.bus.is_connected())
        {
            let _ = self.bus.client.publish(self.bus.subject("news"), signed.into()).await;
        }
    }

    async fn send_news(self: Arc<Self>, mut unsent: mpsc::UnboundedReceiver<News>) {
        while let Some(news) = unsent.recv().await {
            self.tell(&news).await;
        }
    }

    /// Returns why the worker can't go on.
    async fn heed_calls(&self) -> FleetError {
        let mut calls = match self.bus.client.subscribe(self.bus.subject("calls")).await {
            Ok(calls) => calls,
            Err(error) => return transient(error),
        };
        self.tell(&self.here()).await;
        while let Some(message) = calls.next().await {
            match read_envelope(&mut &message.payload[..])
                .and_then(|envelope| Call::open(&envelope, &self.credential.runner))
            {
                Ok(Call::WhoIsThere) => self.tell(&self.here()).await,
                Ok(Call::Cancel(run)) => self
                    .running()
                    .iter()
                    .filter(|(own, _)| *own == run)
                    .for_each(|(_, cancel)| cancel.cancel()),
                Ok(Call::Dismiss(key)) if key == self.credential.key.public().id() => {
                    return unusable(
                        "the runner no longer knows this worker's key. `gate worker add` makes a new one",
                    );
                }
                Ok(Call::Dismiss(_)) => {}
                Err(error) => tracing::debug!(%error, "refused a call"),
            }
        }
        transient("the connection has ended")
    }

    /// One run at a time, so that no run waits here while another worker is idle.
    async fn take_runs(
        self: Arc<Self>,
        kind: &'static str,
        tells_trouble: bool,
        is_stopping: watch::Receiver<bool>,
    ) {
        let mut told = None;
        while !*is_stopping.borrow() {
            if tells_trouble && !self.bus.is_connected() {
                let refusal = self.nats.refusal().await.map(|refusal| refusal.to_string());
                if let Some(error) = refusal.filter(|refusal| {
                    told.replace(Some(refusal.clone())) != Some(Some(refusal.clone()))
                }) {
                    tracing::warn!(error, "waiting for NATS");
                }
                tokio::time::sleep(PAUSE).await;
                continue;
            }
            let result = self.take_run(kind, &is_stopping).await;
            let trouble = result.as_ref().err().map(ToString::to_string);
            if told.replace(trouble.clone()) != Some(trouble.clone()) && tells_trouble {
                trouble.map_or_else(
                    || tracing::info!("taking runs"),
                    |error| {
                        tracing::warn!(
                            error,
                            "waiting for the queue of the runner that made this key"
                        )
                    },
                );
            }
            if result.is_err() {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    async fn take_run(
        self: &Arc<Self>,
        kind: &str,
        is_stopping: &watch::Receiver<bool>,
    ) -> Outcome {
        if !self.bus.is_connected() {
            return Err(transient("it does not answer"));
        }
        let consumer = self.bus.consumer("runs", kind).await?;
        let mut batch = consumer
            .batch()
            .max_messages(1)
            .expires(PULL_TIME)
            .messages()
            .await
            .map_err(transient)?;
        let Some(message) = batch.next().await.transpose().map_err(transient)? else {
            return Ok(());
        };
        if *is_stopping.borrow() {
            return message.ack_with(AckKind::Nak(None)).await.map_err(transient);
        }
        let keep_leased = async {
            loop {
                tokio::time::sleep(consumer.cached_info().config.ack_wait / 4).await;
                let _ = message.ack_with(AckKind::Progress).await;
            }
        };
        let handled = tokio::select! {
            handled = self.handle(&message) => handled,
            never = keep_leased => never,
        };
        let reply = match handled {
            Ok(true) => AckKind::Ack,
            Ok(false) => AckKind::Nak(None),
            Err(error @ (FleetError::Transient(_) | FleetError::Io(_))) => {
                tracing::warn!(%error, "a run goes back to the queue");
                AckKind::Nak(Some(PULL_TIME))
            }
            // It leaves the queue, and if it is the runner's, that publishes it anew.
            Err(error) => {
                tracing::warn!(reason = ?error.to_string(), "dropped a run");
                AckKind::Ack
            }
        };
        message.ack_with(reply).await.map_err(transient)
    }

    /// Returns whether the run has its result, which it hasn't if it was cancelled.
    async fn handle(self: &Arc<Self>, message: &jetstream::Message) -> Outcome<bool> {
        let (mut parcel, runner) = (
            BufReader::new(self.bus.unwrap(&message.payload).await?),
            self.credential.runner.clone(),
        );
        let read = move || Ok((Assignment::open(&read_envelope(&mut parcel)?, &runner)?, parcel));
        let (Assignment { version, order }, parcel) = blocking(read).await?;
        let (run, cancel, deliveries) =
            (order.run.clone(), Cancel::default(), message.info().map_err(unusable)?.delivered);
        let obstacle = if version != VERSION {
            Some(format!(
                "the runner is gate {version}, and the worker {} is {VERSION}. Upgrade both",
                self.presence.instance
            ))
        } else {
            (deliveries > MOST_DELIVERIES).then(|| {
                format!(
                    "workers have begun this run {MOST_DELIVERIES} times, and none has finished it"
                )
            })
        };
        tracing::info!(task = %run.task, attempt = run.kind.number(), "running");
        self.running().push((run.clone(), cancel.clone()));
        let _ = self.news.send(News::Progress(run.clone(), None));

        // A sandbox dies with the thread that started it, so each run has one of its own.
        let (worker, runtime, own_cancel, (finished, result)) =
            (Arc::clone(self), Handle::current(), cancel.clone(), oneshot::channel());
        std::thread::spawn(move || {
            let Self { machine, bus, credential, news, .. } = &*worker;
            let run = order.run.clone();
            let tell = |progress| drop(news.send(News::Progress(run.clone(), Some(progress))));
            let files = obstacle.map_or_else(
                || machine.fetch(bus, &runtime, &order, parcel).map(Ok),
                |why| Ok(Err(GateError::internal(why))),
            );
            let result = files.and_then(|files| {
                machine.execute(order, files, &own_cancel, &tell, &credential.key)
            });
            let _ = finished
                .send(result.and_then(|result| {
                    Answer { run: run.clone(), result }.signed(&credential.key)
                }));
            machine.collect();
        });
        let answer = result.await.map_err(|_| unusable("it crashed")).and_then(|answer| answer);
        let sent = match answer {
            Ok(answer) => self.deliver(&answer, &cancel).await,
            Err(error) => Err(error),
        };
        self.running().retain(|(_, other)| *other != cancel);
        sent
    }

    /// The run may have been long, so its result waits for NATS to come back.
    async fn deliver(&self, answer: &[u8], cancel: &Cancel) -> Outcome<bool> {
        while !cancel.is_cancelled() {
            match if self.bus.is_connected() {
                self.bus.answer(answer).await
            } else {
                Err(transient("it does not answer"))
            } {
                Err(FleetError::Transient(_)) => tokio::time::sleep(PAUSE).await,
                sent => return sent.map(|()| true),
            }
        }
        Ok(false)
    }
}
